"""Signatures, VRF proofs and address text."""

from collections.abc import Iterator

import base58
from btclib_secp256k1 import dsa, keys

from tests.kit import ALICE, BOB, FEE, GENESIS_HASH, NOW, app, bet, flip, with_high_s
from tests.make_vectors.recording import Case, simple_case
from zbc_apps.wire import secp256k1, vrf
from zbc_apps.wire.accounts import ACCOUNT_SIZES, EMPTY_ACCOUNT, AccountType, format_address, zoobc_text
from zbc_apps.wire.hashes import blake2b, hash160, sha3, sha256
from zbc_apps.wire.signatures import ED25519, Signer, scheme_of
from zbc_apps.wire.transaction import CREATE_APP, Escrow, Head, Tail, encode_transaction, signing_digest

_KEY = sha3(b"signer")
_IDENTITY = (1).to_bytes(32, "little")
# sr25519 signs with fresh randomness, so one signature is pinned.
_POLKADOT_SIGNATURE = bytes.fromhex(
    "b6528ffaf6bb36a2410a64c45de7cc77584a6723fd72fc020ef212673922e722"
    "d66eeec164a8bd7c6b58efdbcb97b7d23d29aa23429ffcf5fc1690e32b851e8c"
)


def _unsigned(sender: bytes) -> bytes:
    return encode_transaction(Head(CREATE_APP, 1, NOW, sender, EMPTY_ACCOUNT, app().encode(), FEE), Tail())


def _signature(name: str, transaction: bytes, valid: bool, basis: str = "published") -> Case:
    given = {"genesis_hash": GENESIS_HASH.hex(), "transaction": transaction.hex()}
    return simple_case(name, "signature", basis, given, valid=valid)


def signers() -> Iterator[Case]:
    for kind in AccountType:
        name = kind.name.lower()
        if scheme_of(kind):
            signer = Signer(_KEY, kind)
            good = (
                _unsigned(signer.account) + _POLKADOT_SIGNATURE if kind is AccountType.POLKADOT else bet(signer=signer)
            )
            yield _signature(f"{name}: valid", good, True)
            yield _signature(f"{name}: a changed timestamp", flip(good, 5), False)
            yield _signature(f"{name}: one byte short", good[:-1], False)
            yield _signature(f"{name}: one byte long", good + b"\0", False)
            if kind is not AccountType.POLKADOT:
                yield _signature(f"{name}: another's account", bet(signer=signer, sender=flip(signer.account)), False)
        elif kind is not AccountType.EMPTY:
            yield _signature(f"{name}: cannot sign", bet(sender=kind.account(ALICE.account[4:])), False)
    yield _signature("envelope version 2", bet(version=2, survival=-5), True)
    yield _signature("envelope version 3", bet(version=3, survival=7, expiry=60, nonce=1), True)
    yield _signature("a multi-party escrow", bet(escrow=Escrow(BOB.account, 1, 2, b"terms", b"co", -3)), True)
    yield _signature("signed for another chain", bet(chain=sha3(b"other")), False)
    yield from _malleable()


def _malleable() -> Iterator[Case]:
    good = bet()
    s_plus_order = (int.from_bytes(good[-32:], "little") + vrf.ORDER).to_bytes(32, "little")
    yield _signature("ed25519: s + L", good[:-32] + s_plus_order, False)
    # Under lax rules this signature would hold for any message.
    yield _signature(
        "ed25519: a small-order key", _unsigned(AccountType.ZBC.account(_IDENTITY)) + _IDENTITY + bytes(32), False
    )
    good = bet(signer=BOB)
    yield _signature("ethereum: high s", with_high_s(good), False)
    yield _signature("ethereum: v as 0 or 1", good[:-1] + bytes([good[-1] - 27]), False)
    good = bet(signer=Signer(_KEY, AccountType.P2WPKH))
    yield _signature("bitcoin: high s", good[:-32] + (secp256k1.ORDER - int.from_bytes(good[-32:])).to_bytes(32), False)
    uncompressed = keys.pubkey_from_prvkey(_KEY, compressed=False)
    hybrid = bytes([6 + uncompressed[-1] % 2]) + uncompressed[1:]
    for name, public_key, valid, basis in (
        ("an uncompressed", uncompressed, True, "published"),
        ("a hybrid", hybrid, True, "published"),
        ("a hybrid, with the wrong parity,", bytes([hybrid[0] ^ 1]) + hybrid[1:], False, "published"),
    ):
        unsigned = _unsigned(AccountType.P2PKH.account(hash160(public_key)))
        r_and_s = dsa.sign(sha256(sha256(signing_digest(GENESIS_HASH, unsigned))), _KEY, compact=True)
        yield _signature(f"bitcoin: {name} key", unsigned + b"\x41\x00" + public_key + r_and_s, valid, basis)
    # With the identity as the key, R = s * B for any message. The top bit of s marks a signature as sr25519's.
    base_point = bytes.fromhex("e2f2ae0a6abc4e71a884a961c500515f58e30b6aa582dd8db6a65945e08d2d76")
    forged = base_point + (1 + 2**255).to_bytes(32, "little")
    yield _signature("sr25519: the all-zero key", _unsigned(AccountType.POLKADOT.account(bytes(32))) + forged, False)


def proofs() -> Iterator[Case]:
    def case(name: str, public_key: bytes, alpha: bytes, proof: bytes, valid: bool = False) -> Case:
        given = {"public_key": public_key.hex(), "alpha": alpha.hex(), "proof": proof.hex()}
        return simple_case(name, "vrf", "published", given, valid=valid)

    public_key = ED25519.payload(_KEY)
    for alpha in (b"", b"\0", sha3(b"a previous seed"), bytes(200)):
        yield case(f"valid, over {len(alpha)} bytes", public_key, alpha, vrf.prove(_KEY, alpha), valid=True)
    proof = vrf.prove(_KEY, b"")
    for name, changed in {
        "a changed Gamma": flip(proof, 0),
        "a changed c": flip(proof, 32),
        "a changed s": flip(proof, 48),
        "c of zero": proof[:32] + bytes(16) + proof[48:],
        "s of zero": proof[:48] + bytes(32),
        "s + L": proof[:48] + (int.from_bytes(proof[48:], "little") + vrf.ORDER).to_bytes(32, "little"),
        "Gamma of small order": _IDENTITY + proof[32:],
        "79 bytes": proof[:-1],
        "81 bytes": proof + b"\0",
    }.items():
        yield case(name, public_key, b"", changed)
    yield case("another input", public_key, b"\0", proof)
    yield case("another key", ALICE.account[4:], b"", proof)
    yield case("a key of small order", _IDENTITY, b"", proof)


def addresses() -> Iterator[Case]:
    def case(name: str, text: str, **intended: object) -> Case:
        recorded = simple_case(name, "address", "published", {"text": text}, **intended)
        recorded["expect"].pop("text", None)  # which form to write is not a published rule
        return recorded

    for kind in (kind for kind in AccountType if kind is not AccountType.EMPTY):
        account = kind.account(_KEY)[: ACCOUNT_SIZES[kind.account(b"")]]
        yield case(f"{kind.name.lower()}: text", format_address(account), account=account.hex())
        yield case(f"{kind.name.lower()}: typed hex", account.hex(), account=account.hex())
    text, account = zoobc_text(_KEY, "ZBC"), AccountType.ZBC.account(_KEY).hex()
    yield case("zbc: lower case, with dashes", text.lower().replace("_", "-"), account=account)
    yield case("zbc: a node key", zoobc_text(_KEY, "ZNK"), account=account)
    yield case("zbc: a bare key", _KEY.hex(), account=account)
    yield case("zbc: the checksum of another prefix", "ZNK" + text[3:], valid=False)
    yield case("zbc: a group missing", text[:-9], valid=False)
    yield case("forty hex digits without 0x", "00" * 20, valid=False)
    for network, is_valid in (
        (b"\x3f", True),
        (b"\x40\x01", True),
        (b"\x7f\xff", True),
        (b"\x40", False),
        (b"\xc8", False),
    ):
        text = base58.b58encode(network + _KEY + blake2b(b"SS58PRE" + network + _KEY, 64)[:2]).decode()
        intended = {"account": AccountType.POLKADOT.account(_KEY).hex()} if is_valid else {"valid": False}
        yield case(f"ss58: the network {network.hex()}", text, **intended)
