from hypothesis import given
from hypothesis import strategies as st

from zbc_apps.crypto import vrf
from zbc_apps.crypto.curve25519 import ED25519


@given(st.binary(min_size=32, max_size=32), st.binary(max_size=40), st.integers(0, 80 * 8 - 1))
def test_a_proof_verifies_and_no_bit_of_it_can_change(key, alpha, bit):
    proof = vrf.prove(key, alpha)
    assert vrf.verify(ED25519.payload(key), alpha, proof) == vrf.output(proof)
    assert vrf.verify(ED25519.payload(key), alpha, (int.from_bytes(proof) ^ 1 << bit).to_bytes(80)) is None


def test_zoobcs_vectors(shared_json):
    document = shared_json("zoobc/vrf.json")

    def verify(vector):
        return vrf.verify(*(bytes.fromhex(vector[key]) for key in ("public_key", "alpha", "proof")))

    assert [verify(vector).hex() for vector in document["vectors"]] == [
        vector["output"] for vector in document["vectors"]
    ]
    assert not any(map(verify, document["refused"]))
    for vector in document["vectors"][:-1]:  # the last was proved with a nonce of its own
        assert vrf.prove(bytes.fromhex(vector["key"]), bytes.fromhex(vector["alpha"])).hex() == vector["proof"]
