"""The binding of libsecp256k1, held to BIP-340's vectors and to coincurve, which release e803259 used.

`fixtures/bip-340.csv` has the numbers of the BIP's published vectors whose message is 32 bytes long.
"""

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.commands import PROJECT
from tests.kit import flip
from zbc_apps.wire.hashes import hash160, keccak, sha256
from zbc_apps.wire.secp256k1 import ORDER, Bitcoin, Ethereum, Taproot

BIP_340 = list(csv.DictReader((PROJECT / "tests" / "fixtures" / "bip-340.csv").read_text().splitlines()))
FIELD = 2**256 - 2**32 - 977
KEYS = st.integers(1, ORDER - 1).map(lambda number: number.to_bytes(32))
DIGESTS = st.binary(min_size=32, max_size=32)
EDGES = st.sampled_from([0, 1, ORDER // 2, ORDER // 2 + 1, ORDER - 1, ORDER, FIELD - 1, FIELD, 2**256 - 1])


@pytest.mark.parametrize("row", BIP_340, ids=lambda row: row["index"])
def test_bip_340(row):
    private_key, public_key, auxiliary, message, signature = map(bytes.fromhex, list(row.values())[1:6])
    assert Taproot().verify(public_key, message, signature) == (row["valid"] == "true")
    if private_key:
        assert Taproot().payload(private_key) == public_key
    if auxiliary == bytes(32):
        assert Taproot().sign(private_key, message) == signature


@pytest.fixture(scope="module")
def old():
    return pytest.importorskip("coincurve", reason="coincurve has no wheel for this Python")


def variations(signature, start, edge):
    """The signature itself, with a bit changed in each byte, with r or s at an edge, and with s negated."""
    head, r, s, tail = signature[:start], signature[start:][:32], signature[start:][32:64], signature[start + 64 :]
    mirrored = head + r + (ORDER - int.from_bytes(s)).to_bytes(32) + tail
    flips = [flip(signature, at) for at in range(len(signature))]
    edges = [head + edge.to_bytes(32) + s + tail, head + r + edge.to_bytes(32) + tail]
    return [signature, mirrored, flip(mirrored), mirrored[:-1] + bytes([(55 - mirrored[-1]) % 256]), *flips, *edges]


def holds(check, signature):
    try:
        return check(signature)
    except ValueError:
        return False


@given(KEYS, DIGESTS, EDGES)
def test_ethereum_agrees_with_the_old_binding(old, key, digest, edge):
    def check(signature):
        recoverable = signature[:64] + bytes([signature[64] - 27])
        found = old.PublicKey.from_signature_and_message(recoverable, digest, hasher=keccak)
        return signature[64] < 29 and int.from_bytes(signature[32:64]) <= ORDER // 2 and found == private.public_key

    private, signature, payload = old.PrivateKey(key), Ethereum().sign(key, digest), Ethereum().payload(key)
    assert payload == keccak(private.public_key.format(compressed=False)[1:])[-20:]
    assert signature[:64] + bytes([signature[64] - 27]) == private.sign_recoverable(digest, hasher=keccak)
    for each in variations(signature, 0, edge):
        assert Ethereum().verify(payload, digest, each) == holds(check, each)


@given(KEYS, DIGESTS, EDGES)
def test_bitcoin_agrees_with_the_old_binding(old, key, digest, edge):
    def check(signature):
        der = old.ecdsa.cdata_to_der(old.ecdsa.deserialize_compact(signature[-64:]))
        return signature[:2] == b"\x21\0" and old.PublicKey(signature[2:-64]).verify(der, sha256(digest))

    private, signature = old.PrivateKey(key), Bitcoin().sign(key, digest)
    assert signature[2:] == private.public_key.format() + private.sign_recoverable(sha256(digest))[:64]
    for each in variations(signature, 35, edge):
        assert Bitcoin().verify(hash160(each[2:-64]), digest, each) == holds(check, each)


@given(KEYS, DIGESTS, EDGES)
def test_taproot_agrees_with_the_old_binding(old, key, digest, edge):
    def check(both):
        return old.PublicKeyXOnly(both[:32]).verify(both[32:], digest)

    signature, payload = Taproot().sign(key, digest), Taproot().payload(key)
    assert payload == old.PublicKeyXOnly.from_secret(key).format()
    assert signature == old.PrivateKey(key).sign_schnorr(digest, aux_randomness=bytes(32))
    for each in [*variations(payload + signature, 32, edge), edge.to_bytes(32) + signature]:
        assert Taproot().verify(each[:32], digest, each[32:]) == holds(check, each)
