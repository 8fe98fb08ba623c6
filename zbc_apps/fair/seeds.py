"""Seeds as people paste them, and the commitments made to them."""

import hmac
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from zbc_apps.chain import values
from zbc_apps.errors import InputError, VerificationFailed
from zbc_apps.wire.hashes import sha256

Form = Literal["text", "bytes"]
"""Whether a commitment hashes the seed's characters, or the bytes that its hex digits spell."""


class Seed(NamedTuple):
    text: str
    form: Form

    @property
    def commitment(self) -> bytes:
        return sha256(encode_text(self.text) if self.form == "text" else bytes.fromhex(self.text))


def encode_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def tidy_seed(pasted: str) -> str:
    """A seed is hashed as text, so only the white space that pasting adds can safely go."""
    return pasted.replace("\ufeff", "").replace("\u200b", "").strip()


def tidy_hash_text(pasted: str) -> str:
    """For a server seed or a salt: operators print 64 hex digits in lower case with no `0x`."""
    with suppress(InputError):
        return values.sized_data(32)(pasted).hex()
    return tidy_seed(pasted)


def seed_stream(server_seed: str, message: str) -> bytes:
    return hmac.digest(encode_text(server_seed), encode_text(message), "sha256")


def spellings(pasted: str) -> Iterator[Seed]:
    """Every way in which the operator may have hashed this seed, the likeliest first."""
    yield from (Seed(text, "text") for text in dict.fromkeys([tidy_hash_text(pasted), tidy_seed(pasted), pasted]))
    with suppress(InputError):
        if digits := values.data(pasted).hex():
            yield from (Seed(digits, "text"), Seed(digits, "bytes"))


def committed_seed(pasted: str, commitment: bytes) -> Seed:
    seed = next((each for each in spellings(pasted) if each.commitment == commitment), None)
    if seed is None:
        found = Seed(tidy_hash_text(pasted), "text").commitment.hex()
        raise VerificationFailed(
            f"the seed does not match the commitment, as text or as bytes: its text's SHA-256 is {found}"
        )
    return seed
