"""Ed25519 by libsodium's rules, and sr25519."""

from dataclasses import dataclass

import sr25519
from nacl import bindings as sodium
from nacl.exceptions import BadSignatureError

from zbc_apps.wire.hashes import blake2b

_SIGNATURE_SIZE = 64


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
