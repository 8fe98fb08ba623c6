"""Typed reads of the ledger at one block."""

import struct
from collections.abc import Iterator
from functools import cached_property

from zbc_apps.errors import StorageError
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import HeightRange, Pool, SealedBlock
from zbc_apps.ledger.store import View
from zbc_apps.ledger.tables import KeyPart, Table, Value, key_integer
from zbc_apps.protocol.events import Event, unpack_events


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

    def block(self, height: int) -> SealedBlock:
        return self.require(schema.BLOCKS, height)

    def transactions(self, height: int) -> list[bytes]:
        return self.get(schema.TRANSACTIONS, height) or []

    def events(self, height: int) -> Iterator[Event]:
        """Without their accounts, which are not stored with them."""
        try:
            yield from unpack_events(self.get(schema.EVENTS, height) or b"")
        except (KeyError, struct.error):
            raise StorageError.damage(f"the events of block {height} do not decode") from None

    def trusted_runs(self) -> list[HeightRange]:
        return self.get(schema.TRUSTED) or []

    def pool(self, token: int) -> Pool:
        return self.get(schema.POOLS, token) or Pool()

    def pools(self) -> dict[int, Pool]:
        """Of each token that has had a deposit."""
        return {key_integer(key): pool for key, pool in self.scan(schema.POOLS)}
