"""One node's machine: crashes, power cuts and failures, placed around each of its durable writes."""

import os
import random
import stat
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from zbc_apps.ledger import database, directory
from zbc_apps.ledger.binding import plyvel

_PAGE = 512


class Violation(Exception):
    """Something happened that the module promises cannot."""


class Crash(BaseException):
    """The process has died. Nothing that it does from here on reaches a disk."""


class BankFailure(Exception):
    pass


class Machine:
    """The files are real. It remembers what has not been synced, and a power cut then loses or tears that."""

    def __init__(self, draw: random.Random, counts: Counter[str], chain_file: Path) -> None:
        self.chain_file = chain_file
        self._draw = draw
        self._counts = counts
        self._rate = draw.choice([0.001, 0.005, 0.015])
        self.is_dead = False
        self.leveldb: Any = None
        """The latest handle."""
        self._unsynced: dict[Path, int] = {}
        """By file, the size up to which it is safe."""
        self._renamed: dict[Path, bytes | None] = {}
        """By new name, what that name held before."""
        self._old_notes: list[bytes] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(mock.patch.object(database, "plyvel", SimpleNamespace(DB=partial(_LevelDB, self))))
            for name in ("fsync", "pwrite", "replace"):
                stack.enter_context(mock.patch.object(os, name, partial(getattr(self, f"_{name}"), getattr(os, name))))
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        rate, self._rate = self._rate, 0
        try:
            yield
        finally:
            self._rate = rate

    def may_crash(self, moment: str) -> None:
        if not self.is_dead and self.strikes():
            self.is_dead = True
            self._counts["crashes"] += 1
            self._counts[f"crashes {moment}"] += 1
        if self.is_dead:
            raise Crash

    def write(self, store: str, write: Callable[[], object], failure: Exception) -> None:
        """A write that fails may have reached the disk all the same."""
        self.may_crash(f"before a {store} write")
        if self.strikes():
            self._counts[f"failed {store} writes"] += 1
            if self._draw.random() < 0.3:
                write()
            raise failure
        write()
        self.may_crash(f"after a {store} write")

    def write_to_log(self, handle: "_LevelDB", batch: Any, sync: bool) -> None:
        log = max(handle.path.glob("*.log"))
        if (note := handle.path / directory.NOTE).exists():
            self._old_notes = [*self._old_notes[-2:], note.read_bytes()]
        self._unsynced.setdefault(log, log.stat().st_size)
        batch.write()
        self.may_crash("during a LevelDB write")
        if sync:
            del self._unsynced[log]

    def restart(self, ledger: Path) -> None:
        """Once the node has stopped. Half of all crashes are power cuts."""
        if self.is_dead and self._draw.random() < 0.5:
            self._counts["power cuts"] += 1
            self._cut_the_power(ledger)
        self.is_dead = False
        self.forget_files()

    def forget_files(self) -> None:
        self._unsynced, self._renamed, self._old_notes = {}, {}, []

    def _cut_the_power(self, ledger: Path) -> None:
        draw = self._draw
        for path, safe in self._unsynced.items():
            if path.exists() and len(data := path.read_bytes()) > safe:
                kept = draw.randint(safe, len(data))
                zeros = data[: max(safe, kept // _PAGE * _PAGE)].ljust(len(data), b"\0")
                path.write_bytes(draw.choice([data[:safe], data[:kept], zeros]))
                self._counts["power cuts that lost or tore a write"] += 1
        for path, before in self._renamed.items():
            path.unlink(missing_ok=True) if before is None else path.write_bytes(before)
            self._counts["power cuts that lost a rename"] += 1
        note_to_keep, tear = draw.choice([b"", *self._old_notes, None]), draw.randbytes(draw.choice([0, 0, 5, 40]))
        if (note := ledger / directory.NOTE).exists() and note_to_keep is not None:
            note.write_bytes(note_to_keep)
        for manifest in ledger.glob("MANIFEST-*"):  # as if a compaction had been recording its result
            manifest.write_bytes(manifest.read_bytes() + tear)

    def _fsync(self, _real: Callable[[int], None], descriptor: int) -> None:
        self.may_crash("before a sync")
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            self._renamed = {path: old for path, old in self._renamed.items() if not _is(path.parent, status)}
        else:
            self._unsynced = {path: size for path, size in self._unsynced.items() if not _is(path, status)}

    def _pwrite(self, real: Callable[[int, bytes, int], int], descriptor: int, data: bytes, offset: int) -> int:
        self.may_crash("before a write to a chain file")
        self._unsynced.setdefault(self.chain_file, offset)
        return real(descriptor, data, offset)

    def _replace(self, real: Callable[[Path, Path], None], source: Path, target: Path) -> None:
        self.may_crash("before a rename")
        self._renamed.setdefault(Path(target), Path(target).read_bytes() if os.path.exists(target) else None)
        real(source, target)

    def strikes(self) -> bool:
        return self._draw.random() < self._rate


def _is(path: Path, status: os.stat_result) -> bool:
    return path.exists() and os.path.samestat(path.stat(), status)


class _LevelDB:
    """A real one, whose batches go through the machine."""

    def __init__(self, machine: Machine, name: bytes, **options: Any) -> None:
        self.machine, self.path, self.has_failed = machine, Path(os.fsdecode(name)), False
        self._real = machine.leveldb = plyvel.DB(name, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def write_batch(self, transaction: bool, sync: bool) -> Any:
        batch = self._real.write_batch(transaction=transaction)  # the machine does the syncing
        return SimpleNamespace(put=batch.put, delete=batch.delete, write=partial(self._write, batch, sync))

    def _write(self, batch: Any, sync: bool) -> None:
        if self.has_failed and not self.machine.is_dead:
            raise Violation("a write followed a failed one, and LevelDB would lose it")
        self.has_failed = True
        failure = plyvel.IOError(b"IO error: No space left on device")
        self.machine.write("LevelDB", partial(self.machine.write_to_log, self, batch, sync), failure)
        self.has_failed = False
