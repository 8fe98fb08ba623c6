"""Every key of format 1. `docs/ledger.md` has the same layout as a table.

A key is a letter, then its parts. An integer is 8 big-endian bytes with the sign bit flipped, so
that byte order is signed order; an account is its typed bytes.
"""

from collections.abc import Callable
from dataclasses import astuple
from typing import Any, Generic, TypeVar

from zbc_apps.errors import InputError, StorageError
from zbc_apps.ledger.codec import unpack
from zbc_apps.ledger.records import Debt, OpenBet, Pool, SealedBlock, Sighting, Undo, WindowShare
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import Rules, Upgrade

FORMAT_VERSION = 1

Value = TypeVar("Value")
KeyPart = int | bytes
_SIGN_BIT = 2**63


class Table(Generic[Value]):
    def __init__(self, letter: bytes, load: Callable[[Any], Value]) -> None:
        self.letter = letter
        self.load = load

    def key(self, *parts: KeyPart) -> bytes:
        key = self.letter
        for part in parts:
            key += part if isinstance(part, bytes) else key_part(part)
        return key

    def end(self, *parts: KeyPart) -> bytes:
        """A key above all those that start with these parts."""
        return self.key(*parts) + b"\xff" * 32

    def decode(self, packed: bytes) -> Value:
        try:
            return self.load(unpack(packed))
        except (TypeError, ValueError, AttributeError, InputError) as error:
            raise StorageError.damage(f"a record of table {self.letter.decode()} has the wrong shape") from error


def key_part(number: int) -> bytes:
    return (number + _SIGN_BIT).to_bytes(8)


def key_integer(key: bytes, start: int = -8) -> int:
    """An integer part of a key; by default the last."""
    return int.from_bytes(key[start:][:8]) - _SIGN_BIT


def _exactly(kind: type[Value]) -> Callable[[Any], Value]:
    def load(value: Any) -> Value:
        if not isinstance(value, kind):
            raise TypeError(value)
        return value

    return load


def _list_of(load: Callable[[Any], Value]) -> Callable[[Any], list[Value]]:
    return lambda values: list(map(load, _exactly(list)(values)))


def _load_range(ends: Any) -> tuple[int, int]:
    first, last = _list_of(_exactly(int))(ends)
    return first, last


def dump_genesis(genesis: Genesis) -> list[object]:
    def with_games_as_pairs(record: Rules | Upgrade) -> list[object]:
        return [*astuple(record)[:-1], list(record.extra_games.items())]

    balances = genesis.balances
    return [
        genesis.genesis_hash,
        genesis.height,
        genesis.hash,
        genesis.timestamp,
        genesis.seed,
        list(genesis.pool.items()),
        None if balances is None else [[account, list(held.items())] for account, held in balances.items()],
        with_games_as_pairs(genesis.rules),
        [with_games_as_pairs(upgrade) for upgrade in genesis.upgrades],
    ]


def _load_genesis(fields: Any) -> Genesis:
    def with_games_as_map(record: Any) -> list[Any]:
        *values, games = record
        return [*values, dict(games)]

    genesis_hash, height, block_hash, timestamp, seed, pool, balances, rules, upgrades = fields
    return Genesis(
        genesis_hash=genesis_hash,
        height=height,
        hash=block_hash,
        timestamp=timestamp,
        seed=seed,
        pool=dict(pool),
        balances=None if balances is None else {account: dict(held) for account, held in balances},
        rules=Rules(*with_games_as_map(rules)),
        upgrades=[Upgrade(*with_games_as_map(upgrade)) for upgrade in upgrades],
    )


# The state: the same on every node at a height. The comments give each key's parts.
TIP = Table(b"t", _exactly(int))
BLOCKS = Table(b"h", SealedBlock._make)  # height
TRANSACTIONS = Table(b"x", _list_of(_exactly(bytes)))  # height: the solo ones, no-ops included
EVENTS = Table(b"e", _exactly(bytes))  # height: packed, as in the root
SIGHTINGS = Table(b"i", _list_of(Sighting._make))  # app id
ACCOUNT_BETS = Table(b"a", _list_of(_exactly(int)))  # account, height: positions
DUE = Table(b"q", _list_of(OpenBet._make))  # the height of their next chance to be drawn
POOLS = Table(b"p", lambda totals: Pool(*_list_of(_exactly(int))(totals)))  # token
WINDOW = Table(b"w", _list_of(WindowShare._make))  # height
INDEBTED = Table(b"o", _list_of(_exactly(int)))  # the tokens that have debts
DEBTS = Table(b"d", Debt._make)  # token, app id
INSTALMENTS = Table(b"n", _exactly(int))  # app id, height: payments after the draw's own block
BALANCES = Table(b"b", _exactly(int))  # account, token: the built-in bank
HELD = Table(b"s", _exactly(int))  # token: the sum of its built-in balances

STATE_TABLES: tuple[Table[Any], ...] = (
    *(TIP, BLOCKS, TRANSACTIONS, EVENTS, SIGHTINGS, ACCOUNT_BETS, DUE),
    *(POOLS, WINDOW, INDEBTED, DEBTS, INSTALMENTS, BALANCES, HELD),
)

# This node's own records, which may differ from another's.
FORMAT = Table(b"F", _exactly(int))
GENESIS = Table(b"G", _load_genesis)
IMPORTING = Table(b"I", _exactly(bool))  # present while a snapshot is half written
PROOFS = Table(b"P", _exactly(bytes))  # height; a trusted block may lack one
TRUSTED = Table(b"T", _list_of(_load_range))  # the first and last of each run of unverified heights
FLOOR = Table(b"L", _exactly(int))  # the lowest height that a rollback can reach
UNDO = Table(b"U", Undo._make)  # height
