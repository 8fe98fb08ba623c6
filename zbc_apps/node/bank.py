"""The host's records. They lie in the ledger's own LevelDB, and are written in their block's batch."""

from collections.abc import Iterable, Iterator
from hashlib import sha3_256
from typing import Any, NamedTuple

import msgpack

from zbc_apps import BalanceChanges, Database, Tip, WriteBatch

_OPENING, _TIP = b"opening", b"tip"
_BALANCE = b"balance/%b/%d"  # by account and token
_TRANSFER = b"transfer/%b"  # by hash
_STANDING = b"standing/%d"  # by height, for as far as a rollback reaches


class MinedTransfer(NamedTuple):
    transaction: bytes
    height: int
    position: int


class Standing(NamedTuple):
    """What the host works out after each block."""

    app_hash: bytes
    supply: dict[int, int]
    """By token, what the pool and the balances must add up to."""


class LedgerBank:
    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def opening(self) -> bytes | None:
        """A digest of the genesis's balances, which the ledger does not keep. None until the bank is opened."""
        return self._database.get(_OPENING)

    @property
    def at(self) -> tuple[int, bytes]:
        height, block_hash = self._read(_TIP)
        return height, block_hash

    def balance(self, account: bytes, token: int) -> int:
        return int(self._database.get(_BALANCE % (account, token)) or 0)

    def balances(self, account: bytes) -> dict[int, int]:
        """Empty for an account that has never held anything."""
        return {token: amount for (_, token), amount in self.holdings(account)}

    def holdings(self, account: bytes = b"") -> Iterator[tuple[tuple[bytes, int], int]]:
        """One account's or everyone's, as they are at this call, however late they are read."""
        records = self._database.scan(b"balance/" + account)
        split = ((key.removeprefix(b"balance/").rpartition(b"/"), amount) for key, amount in records)
        return (((holder, int(token)), int(amount)) for (holder, _, token), amount in split)

    def find(self, transaction_hash: bytes) -> MinedTransfer | None:
        return (found := self._read(_TRANSFER % transaction_hash)) and MinedTransfer(*found)

    def transfers(self) -> Iterator[MinedTransfer]:
        return (MinedTransfer(*msgpack.unpackb(value)) for _, value in self._database.scan(_TRANSFER % b""))

    def standing(self, height: int) -> Standing | None:
        return (found := self._read(_STANDING % height)) and Standing(*found)

    def open(self, batch: WriteBatch, balances: BalanceChanges, opening: bytes) -> None:
        batch.put(_OPENING, opening)
        for holding, amount in balances.items():
            batch.put(_BALANCE % holding, b"%d" % amount)

    def apply(self, changes: BalanceChanges, batch: Any) -> None:
        for holding, amount in changes.items():
            batch.put(_BALANCE % holding, b"%d" % (self.balance(*holding) + amount))

    def advance(self, batch: WriteBatch, height: int, block_hash: bytes, transfers: Iterable[MinedTransfer]) -> None:
        batch.put(_TIP, msgpack.packb([height, block_hash]))
        for transfer in transfers:
            batch.put(_TRANSFER % sha3_256(transfer.transaction).digest(), msgpack.packb(transfer))

    def retreat(self, batch: WriteBatch, tip: Tip) -> None:
        self.advance(batch, tip.height, tip.hash, [])
        for transfer in self.transfers():
            if transfer.height > tip.height:
                batch.delete(_TRANSFER % sha3_256(transfer.transaction).digest())

    def put_standing(self, batch: WriteBatch, height: int, standing: Standing, rollback_depth: int) -> None:
        batch.put(_STANDING % height, msgpack.packb(standing))
        batch.delete(_STANDING % (height - rollback_depth - 1))

    def _read(self, key: bytes) -> Any:
        return (value := self._database.get(key)) and msgpack.unpackb(value, strict_map_key=False)
