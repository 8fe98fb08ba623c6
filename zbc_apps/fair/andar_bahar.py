"""Andar Bahar from a seed pair, on Betkyo's random stream.

Betkyo does not publish how a draw picks a card, so these deals follow this project's rule, and are
not claimed to be Betkyo's: take position `floor(u * remaining)` among the cards left, in `DECK` order.
"""

from itertools import count
from typing import NamedTuple

from zbc_apps.fair.seeds import seed_stream
from zbc_apps.games.andar_bahar import BOOSTS, BUCKETS, Round, choose_boosts

DECK = tuple(rank + suit for suit in "SHDC" for rank in "A23456789TJQK")


class Deal(NamedTuple):
    joker: str
    race: list[str]
    round: Round


def pick(server_seed: str, client_seed: str, nonce: int, cursor: int, choices: int) -> int:
    """`floor(u * choices)` for the stream's draw number `cursor`."""
    return int.from_bytes(seed_stream(server_seed, f"{client_seed}-{nonce}-{cursor}")[:8]) * choices >> 64


def deal(server_seed: str, client_seed: str, nonce: int) -> Deal:
    cursors, deck = count(), list(DECK)

    def among(choices: int) -> int:
        return pick(server_seed, client_seed, nonce, next(cursors), choices)

    boosts = choose_boosts(among(len(BUCKETS)), among(len(BUCKETS) - 1), among(len(BOOSTS)), among(len(BOOSTS)))
    joker, race = deck.pop(among(len(deck))), list[str]()
    while not race or race[-1][0] != joker[0]:
        race.append(deck.pop(among(len(deck))))
    return Deal(joker, race, Round(len(race), boosts))
