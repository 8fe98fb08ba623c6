"""Seeds as text, and the commitments made to them."""

import hmac
from contextlib import suppress

from zbc_apps.errors import InputError, VerificationFailed
from zbc_apps.formats import values
from zbc_apps.primitives.hashes import sha256


def encode_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def tidy_seed(pasted: str) -> str:
    """A seed is hashed as text, so only the white space that pasting adds can safely go."""
    return pasted.replace("\ufeff", "").strip()


def tidy_hash_text(pasted: str) -> str:
    """For a server seed or a salt: operators print 64 hex digits in lower case with no `0x`."""
    with suppress(InputError):
        return values.sized_data(32)(pasted).hex()
    return tidy_seed(pasted)


def seed_stream(server_seed: str, message: str) -> bytes:
    return hmac.digest(encode_text(server_seed), encode_text(message), "sha256")


def commitment_to(seed: str) -> bytes:
    return sha256(encode_text(seed))


def committed_seed(pasted: str, commitment: bytes | None) -> str:
    """The seed's text. A commitment says which spelling the operator used; without one, it is tidied."""
    if commitment is None:
        return tidy_hash_text(pasted)
    for seed in (tidy_seed(pasted), tidy_hash_text(pasted)):
        if commitment_to(seed) == commitment:
            return seed
    found = commitment_to(tidy_hash_text(pasted)).hex()
    raise VerificationFailed(f"the seed does not match the commitment: its SHA-256 is {found}")
