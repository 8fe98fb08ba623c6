"""Typed reads of the ledger at one block."""

from collections.abc import Iterator
from functools import cached_property

from zbc_apps.errors import StorageError
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import HeightRange, OpenBet, Pool, SealedBlock
from zbc_apps.ledger.store import View
from zbc_apps.ledger.tables import KeyPart, Table, Value, key_integer
from zbc_apps.protocol.events import EVENT_SIZE, Draws, Event, read_draws, read_entries, unpack_events


class State:
    def __init__(self, view: View) -> None:
        self.view = view

    def get(self, table: Table[Value], *parts: KeyPart) -> Value | None:
        packed = self.view.get(table.key(*parts))
        return None if packed is None else table.decode(packed)

    def require(self, table: Table[Value], *parts: KeyPart) -> Value:
        value = self.get(table, *parts)
        if value is None:
            raise StorageError.damage(f"record {table.letter.decode()} {list(parts)} is missing")
        return value

    def scan(self, table: Table[Value], *parts: KeyPart) -> Iterator[tuple[bytes, Value]]:
        """The records whose keys start with these parts, in order."""
        for key, packed in self.view.scan(table.key(*parts), table.end(*parts)):
            yield key, table.decode(packed)

    @cached_property
    def tip(self) -> SealedBlock:
        return self.block(self.require(schema.TIP))

    @cached_property
    def pruned_through(self) -> int:
        """The last block whose history is gone; -1 in an archive."""
        horizon = self.get(schema.HORIZON)
        return horizon.through if horizon else -1

    def block(self, height: int) -> SealedBlock:
        return self.require(schema.BLOCKS, height)

    def transactions(self, height: int) -> list[bytes]:
        return self.get(schema.TRANSACTIONS, height) or []

    def place(self, app_id: int) -> tuple[int, int, int]:
        """The height and position at which a bet was placed, and its app id."""
        for sighting in self.require(schema.SIGHTINGS, app_id):
            if sighting.placed:
                return sighting.height, sighting.position, app_id
        raise StorageError.damage(f"bet {app_id} was never placed")

    def events(self, height: int) -> Iterator[Event]:
        """Without their accounts, which are not stored with them."""
        try:
            yield from unpack_events(self._packed_events(height))
        except KeyError:
            raise StorageError.damage(f"the events of block {height} do not decode") from None

    def entries(self, height: int) -> list[tuple[int, int | None]]:
        return read_entries(self._packed_events(height))

    def placed_in(self, height: int) -> dict[int, int]:
        """The position of each bet that the block placed, by app id."""
        return {app_id: position for position, (app_id, reason) in enumerate(self.entries(height)) if reason is None}

    def draws(self, height: int) -> Draws:
        return read_draws(self._packed_events(height))

    def _packed_events(self, height: int) -> bytes:
        if len(packed := self.get(schema.EVENTS, height) or b"") % EVENT_SIZE:
            raise StorageError.damage(f"the events of block {height} do not decode")
        return packed

    def scan_from(self, table: Table[Value], height: int) -> Iterator[tuple[int, Value]]:
        """For a table keyed by height. Starting higher up saves LevelDB a walk over the keys that have been deleted."""
        for key, packed in self.view.scan(table.key(height), table.end()):
            yield key_integer(key), table.decode(packed)

    def open_bets(self) -> Iterator[OpenBet]:
        tip = self.get(schema.TIP)
        return (bet for _, due in self.scan_from(schema.DUE, tip or 0) for bet in due)

    @property
    def writes(self) -> int:
        """How many writes have made it."""
        return self.get(schema.WRITES) or 0

    @property
    def sequence(self) -> int:
        """The number of the latest step of the host's bank."""
        link = self.get(schema.BANK)
        return link.sequence if link else 0

    def trusted_runs(self) -> list[HeightRange]:
        return self.get(schema.TRUSTED) or []

    def pool(self, token: int) -> Pool:
        return self.get(schema.POOLS, token) or Pool()

    def pools(self) -> dict[int, Pool]:
        """Of each token that has had a deposit."""
        return {key_integer(key): pool for key, pool in self.scan(schema.POOLS)}
