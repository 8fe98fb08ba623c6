from itertools import accumulate

from hypothesis import given
from hypothesis import strategies as st

from tests.kit import flip
from zbc_apps.wire import vrf
from zbc_apps.wire.hashes import sha512
from zbc_apps.wire.signatures import ED25519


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


POINTS = st.binary(min_size=32, max_size=32)
# A point of order 8. Adding its multiples to a valid point gives every other kind of point on the curve.
TORSION = bytes.fromhex("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a")
EDGES = [
    (number % 2**256).to_bytes(32, "little")
    for base in (0, 2**255 - 19, 2**255, -19)
    for number in range(base - 2, base + 19)
]


def test_the_filter_never_discards_a_valid_point_and_discards_three_quarters_of_the_rest():
    strings = [sha512(b"%d" % number)[:32] for number in range(8000)] + EDGES
    valid = [each for each in strings if vrf.is_valid_point(each)]
    assert (len(valid) > 400, all(map(vrf.could_be_valid, valid))) == (True, True)
    assert 0.23 < sum(map(vrf.could_be_valid, strings)) / len(strings) < 0.27


@given(POINTS, st.integers(1, vrf.ORDER - 1))
def test_multiplication_refuses_exactly_the_points_that_the_check_does(key, scalar):
    points = list(accumulate([TORSION] * 8, vrf.add, initial=ED25519.payload(key)))
    for point in (*points, *accumulate([TORSION] * 8, vrf.add), key, *EDGES):
        assert (vrf._product(scalar.to_bytes(32, "little"), point) is not None) == vrf.is_valid_point(point)


@given(POINTS, st.binary(max_size=40), st.integers(0, 79), st.sampled_from(EDGES))
def test_the_fast_verifier_agrees_with_the_plain_one(key, alpha, at, edge):
    public_key, proof = ED25519.payload(key), vrf.prove(key, alpha)
    assert vrf.verify(public_key, alpha, proof) == vrf.verify_plainly(public_key, alpha, proof) == vrf.output(proof)
    for changed_key, changed_proof in (
        (public_key, flip(proof, at)),
        (flip(public_key, at % 32), proof),
        (vrf.add(public_key, TORSION), proof),
        (public_key, vrf.add(proof[:32], TORSION) + proof[32:]),
        (edge, proof),
        (public_key, edge + proof[32:]),
    ):
        assert (
            vrf.verify(changed_key, alpha, changed_proof)
            is vrf.verify_plainly(changed_key, alpha, changed_proof)
            is None
        )
