"""Seeds as people paste them, the commitments made to them, and Andar Bahar dealt from a pair of them."""

import hmac
from collections.abc import Iterator, Sized
from contextlib import suppress
from itertools import count
from typing import Literal, NamedTuple

from zbc_apps.chain import values
from zbc_apps.errors import InputError, VerificationFailed
from zbc_apps.games.andar_bahar import BOOSTS, BUCKETS, Round
from zbc_apps.wire.hashes import sha256
from zbc_apps.wire.text import tidy

Form = Literal["text", "bytes"]
"""Whether a commitment hashes the seed's characters, or the bytes that its hex digits spell."""

DECK = tuple(rank + suit for suit in "SHDC" for rank in "A23456789TJQK")


class Seed(NamedTuple):
    text: str
    form: Form

    @property
    def commitment(self) -> bytes:
        return sha256(encode_text(self.text) if self.form == "text" else bytes.fromhex(self.text))


def encode_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def tidy_hash_text(pasted: str) -> str:
    """For a server seed or a salt: operators print 64 hex digits in lower case with no `0x`."""
    with suppress(InputError):
        return values.sized_data(32)(pasted).hex()
    return tidy(pasted)


def seed_stream(server_seed: str, message: str) -> bytes:
    return hmac.digest(encode_text(server_seed), encode_text(message), "sha256")


def spellings(pasted: str) -> Iterator[Seed]:
    """Every way in which the operator may have hashed this seed, the likeliest first."""
    yield from (Seed(text, "text") for text in dict.fromkeys([tidy_hash_text(pasted), tidy(pasted), pasted]))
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


def pick(server_seed: str, client_seed: str, nonce: int, cursor: int, choices: int) -> int:
    """`floor(u * choices)` for the stream's draw number `cursor`."""
    return int.from_bytes(seed_stream(server_seed, f"{client_seed}-{nonce}-{cursor}")[:8]) * choices >> 64


def deal(server_seed: str, client_seed: str, nonce: int) -> tuple[str, list[str], Round]:
    """The joker, the race and the round, on Betkyo's stream. It does not publish how a draw picks a card."""
    cursors, buckets, deck = count(), list(BUCKETS), list(DECK)

    def among(choices: Sized) -> int:
        return pick(server_seed, client_seed, nonce, next(cursors), len(choices))

    boosted = buckets.pop(among(buckets)), buckets.pop(among(buckets))
    boosts = {bucket: BOOSTS[among(BOOSTS)] for bucket in boosted}
    joker, race = deck.pop(among(deck)), list[str]()
    while not race or race[-1][0] != joker[0]:
        race.append(deck.pop(among(deck)))
    return joker, race, Round(len(race), boosts)
