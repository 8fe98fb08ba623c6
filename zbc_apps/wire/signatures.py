"""Which account type signs by which scheme; Ed25519, by libsodium's rules; and sr25519."""

from dataclasses import dataclass
from functools import cache
from typing import Protocol

import sr25519
from nacl import bindings as sodium
from nacl.exceptions import BadSignatureError

from zbc_apps.errors import InputError
from zbc_apps.wire.accounts import AccountType
from zbc_apps.wire.hashes import blake2b

_SIGNATURE_SIZE = 64


class Scheme(Protocol):
    """What an account type needs in order to sign."""

    def payload(self, key: bytes) -> bytes:
        """The account payload of a 32-byte private key."""

    def sign(self, key: bytes, digest: bytes) -> bytes: ...

    def verify(self, payload: bytes, digest: bytes, signature: bytes) -> bool:
        """Never raises, whatever the signature's bytes."""


class Ed25519:
    """The payload is the public key."""

    def payload(self, key: bytes) -> bytes:
        return sodium.crypto_sign_seed_keypair(key)[0]

    def sign(self, key: bytes, digest: bytes) -> bytes:
        return sodium.crypto_sign(digest, sodium.crypto_sign_seed_keypair(key)[1])[:_SIGNATURE_SIZE]

    def verify(self, payload: bytes, digest: bytes, signature: bytes) -> bool:
        if len(signature) != _SIGNATURE_SIZE:
            return False
        try:
            sodium.crypto_sign_open(signature + digest, payload)
        except BadSignatureError:
            return False
        return True


ED25519 = Ed25519()


@dataclass(frozen=True, slots=True)
class HashedEd25519:
    """The payload is a hash of the public key, so the signature carries the key."""

    payload_size: int
    KEY_LENGTH = b"\x20\x00"

    def payload(self, key: bytes) -> bytes:
        return blake2b(ED25519.payload(key), self.payload_size)

    def sign(self, key: bytes, digest: bytes) -> bytes:
        return self.KEY_LENGTH + ED25519.payload(key) + ED25519.sign(key, digest)

    def verify(self, payload: bytes, digest: bytes, signature: bytes) -> bool:
        public_key = signature[2:34]
        return (
            signature.startswith(self.KEY_LENGTH)
            and blake2b(public_key, self.payload_size) == payload
            and ED25519.verify(public_key, digest, signature[34:])
        )


class Sr25519:
    """The library fixes the context as `substrate`. Its signatures are randomised."""

    def payload(self, key: bytes) -> bytes:
        return bytes(sr25519.pair_from_seed(key)[0])

    def sign(self, key: bytes, digest: bytes) -> bytes:
        return bytes(sr25519.sign(sr25519.pair_from_seed(key), digest))

    def verify(self, payload: bytes, digest: bytes, signature: bytes) -> bool:
        if not any(payload):  # the identity, for which anyone can sign
            return False
        try:
            return len(signature) == _SIGNATURE_SIZE and bool(sr25519.verify(signature, digest, payload))
        except ValueError:
            return False


@cache
def scheme_of(account_type: int) -> Scheme | None:
    """None for the types that cannot sign."""
    match account_type:
        case AccountType.ZBC | AccountType.SOLANA:
            return ED25519
        case AccountType.CARDANO:
            return HashedEd25519(28)
        case AccountType.TEZOS:
            return HashedEd25519(20)
        case AccountType.POLKADOT:
            return Sr25519()

    from zbc_apps.wire import secp256k1  # slow to load, and most commands never need it

    match account_type:
        case AccountType.ETHEREUM | AccountType.TRON:
            return secp256k1.Ethereum()
        case AccountType.BITCOIN_LEGACY | AccountType.P2PKH | AccountType.P2WPKH | AccountType.XRP:
            return secp256k1.Bitcoin()
        case AccountType.P2SH:
            return secp256k1.BitcoinScriptHash()
        case AccountType.TAPROOT:
            return secp256k1.Taproot()
    return None


def verify_signature(account: bytes, digest: bytes, signature: bytes) -> bool:
    scheme = scheme_of(account[0])
    return scheme is not None and scheme.verify(account[4:], digest, signature)


class Signer:
    """A 32-byte private key under one account type. No message or `repr` shows the key."""

    def __init__(self, key: bytes, account_type: AccountType = AccountType.ZBC) -> None:
        scheme = scheme_of(account_type)
        if scheme is None:
            raise InputError(f"accounts of type {account_type} cannot sign")
        if len(key) != 32:
            raise InputError("a private key is 32 bytes (64 hex digits)")
        try:
            self.account = AccountType(account_type).account(scheme.payload(key))
        except ValueError:
            raise InputError("the key is outside the range of secp256k1 private keys") from None
        self._scheme = scheme
        self._key = key

    def sign(self, digest: bytes) -> bytes:
        return self._scheme.sign(self._key, digest)
