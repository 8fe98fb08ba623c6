"""What an account type needs in order to sign."""

from typing import Protocol


class Scheme(Protocol):
    def payload(self, key: bytes) -> bytes:
        """The account payload of a 32-byte private key."""

    def sign(self, key: bytes, digest: bytes) -> bytes: ...

    def verify(self, payload: bytes, digest: bytes, signature: bytes) -> bool:
        """Never raises, whatever the signature's bytes."""
