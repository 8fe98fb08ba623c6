"""The host's write batch. The module fills it and the host writes it, so a step in one is only pending."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

from zbc_apps.errors import ErrorCode, InputError
from zbc_apps.ledger.binding import Gate
from zbc_apps.ledger.database import Changes, LevelWriter, WriteBatch, fill

HOSTS_KEYS = b"\xff"
"""No key of a ledger starts with it, so a host's records in a ledger's own directory do."""

_PROBE = b"?"
_ADVICE = "A batch holds one block or one rollback: write it, or clear it, before the next"


class Batch:
    """The host's records and the module's, written as one when the `with` block ends without an error."""

    def __init__(self, database: LevelWriter, hosts_prefix: bytes) -> None:
        self._database, self._hosts_prefix = database, hosts_prefix
        self._changes: dict[bytes, bytes | None] = {}
        self._operations = 0
        self.is_overtaken = False
        """Whether another step has been taken from the tip that its own step builds on."""

    def put(self, key: bytes, value: bytes, /) -> None:
        self.add({key: value}, self._hosts_prefix)

    def delete(self, key: bytes, /) -> None:
        self.add({key: None}, self._hosts_prefix)

    def add(self, changes: Changes, prefix: bytes) -> None:
        self._changes.update((prefix + key, value) for key, value in changes.items())
        self._operations += len(changes)

    def clear(self) -> None:
        self._changes, self._operations, self.is_overtaken = {}, 0, False

    def approximate_size(self) -> int:
        """As with plyvel's, each put or delete raises it."""
        return self._operations

    def is_of(self, database: LevelWriter) -> bool:
        return database is self._database

    def write(self) -> None:
        with self._database.lock:
            if self.is_overtaken:
                raise misuse("the ledger has moved on since this batch was filled")
            self._database.prepare(self._database.gate, self._changes)()
            self.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_details: object) -> None:
        self.clear() if error else self.write()


class _Pending(NamedTuple):
    batch: Any
    size: int
    """The batch's, once it was filled."""
    writes_before: int
    tip_hash: bytes
    """What the tip will be."""

    @property
    def is_cleared(self) -> bool:
        return bool(self.batch.approximate_size() < self.size)


def misuse(cause: str) -> InputError:
    return InputError(cause, code=ErrorCode.BATCH_MISUSED)


class HostBatches:
    """Call it under the database's lock. `writes` is always the number of writes that the ledger holds."""

    def __init__(self, database: LevelWriter, gate: Gate, prefix: bytes) -> None:
        self._database = database
        self._gate = gate
        self._prefix = prefix

    def new(self) -> Batch:
        return Batch(self._database, b"" if self._prefix else HOSTS_KEYS)

    def check_parent(self, writes: int, previous_hash: bytes) -> None:
        """A block on top of an unwritten step is the host's mistake, and must not be blamed on the block."""
        if (pending := self._unwritten(writes)) and pending.tip_hash == previous_hash and not pending.is_cleared:
            raise misuse(f"this block follows a step whose write batch has not been written. {_ADVICE}")

    def check(self, writes: int, batch: WriteBatch | None, is_step: bool) -> None:
        """Raises unless a write may be made now, in that batch if there is one."""
        pending = self._unwritten(writes)
        if pending and not pending.is_cleared and (batch is pending.batch or not is_step):
            raise misuse(f"a write batch already holds a step that has not been written. {_ADVICE}")
        self._database.check_writable(self._gate)
        if isinstance(batch, Batch):
            if not batch.is_of(self._database):
                raise misuse("the write batch is of another database than the ledger's")
        elif batch is not None:
            self._prove(batch)

    def give_way(self, writes: int) -> None:
        """Another write is to be made from the same tip, so the pending step must never land."""
        if pending := self._unwritten(writes):
            if isinstance(pending.batch, Batch):
                pending.batch.is_overtaken = not pending.is_cleared
            else:
                self._database.log_is_in_doubt = True
                if not pending.is_cleared:
                    pending.batch.clear()
            del self._database.pending[self._prefix]
        if self._database.log_is_in_doubt:
            self._database.compact(self._gate, self._prefix, self._prefix)

    def put(self, writes: int, batch: Any, changes: Changes, tip_hash: bytes, then: Callable[[], None]) -> None:
        try:
            if isinstance(batch, Batch):
                batch.add(changes, self._prefix)
            else:
                self._gate.call(fill, batch, changes, self._prefix)
            then()
        except BaseException:
            batch.clear()  # one of plyvel's, unless it was made with transaction=True, would be written half filled
            raise
        self._database.pending[self._prefix] = _Pending(batch, batch.approximate_size(), writes, tip_hash)

    def _unwritten(self, writes: int) -> _Pending | None:
        pending: _Pending | None = self._database.pending.get(self._prefix)
        return pending if pending and pending.writes_before >= writes else None

    def _prove(self, batch: Any) -> None:
        """A batch of plyvel's does not say where it writes. So, with its contents set aside, it must delete a probe."""
        database, gate, probe = self._database, self._gate, self._prefix + _PROBE
        try:
            contents = gate.call(database.leveldb.write_batch)
            gate.call(contents.append, batch)
        except (TypeError, InputError):
            raise misuse("the write batch is neither from apps.batch() nor one of the database's own") from None
        database.prepare(gate, {probe: b""})()
        batch.clear()
        try:
            batch.delete(probe)
            database.write(gate, batch)
        finally:
            batch.clear()
            batch.append(contents)
        if gate.call(database.leveldb.get, probe) is not None:
            database.prepare(gate, {probe: None})()
            raise misuse("the write batch is of another database than the ledger's, or of a prefixed part of it")
