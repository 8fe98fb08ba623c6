"""The store on LevelDB: in a directory of its own, or under a prefix of the host's database."""

import fcntl
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from zbc_apps.errors import AppsError, InputError, LedgerBusy, NotFound, StorageError
from zbc_apps.ledger.binding import error_classes, plyvel
from zbc_apps.ledger.store import Changes, View, WriteBatch

_OPTIONS = {
    # Without this, a flipped byte in the log silently loses records.
    "paranoid_checks": True,
    # Most reads ask after an app id that is not there.
    "bloom_filter_bits": 12,
    # Signatures and hashes barely compress, and trying tripled the cost of compaction.
    "compression": None,
    "write_buffer_size": 16 * 2**20,
    # LevelDB maps every open table into memory, so this bounds the resident size.
    "max_open_files": 120,
}
_FILES_BEFORE_ANY_DATA = re.compile(r"LOCK|LOG(\.old)?|MANIFEST-000001|\d+\.dbtmp|lost\+found")
_DATA_FILES = re.compile(r"\d+\.(ldb|log|sst)|MANIFEST-\d+")
_LEVELDB_FILES = re.compile(f"{_FILES_BEFORE_ANY_DATA.pattern}|{_DATA_FILES.pattern}")


class SharedLevelDB:
    """Part of a database that the host opened and will close."""

    def __init__(self, database: Any, prefix: bytes) -> None:
        self._database = database
        self._prefix = prefix
        self._process_id = os.getpid()
        self._closed = False
        self._write_failed = False

    def view(self) -> View:
        self._check_usable()
        return _Snapshot(self._database.snapshot(), self._prefix)

    def write(self, changes: Changes, batch: WriteBatch | None = None) -> None:
        if batch is None:
            self.prepare(changes)()
        else:
            self._check_writable()
            self._fill(batch, changes)

    def prepare(self, changes: Changes) -> Callable[[], None]:
        self._check_writable()
        batch = self._database.write_batch(transaction=True, sync=True)
        self._fill(batch, changes)

        def write() -> None:
            self._check_writable()
            try:
                batch.write()
            except error_classes() as error:
                self._write_failed = True
                raise _translate(error) from error

        return write

    def close(self) -> None:
        self._closed = True

    def _fill(self, batch: WriteBatch, changes: Changes) -> None:
        prefix, put = self._prefix, batch.put
        for key, value in changes.items():
            if value is None:
                batch.delete(prefix + key)
            else:
                put(prefix + key, value)

    def _check_writable(self) -> None:
        self._check_usable()
        if self._write_failed:
            # LevelDB would report success, and lose the write on reopening.
            raise StorageError("an earlier write failed; fix the disk, then reopen the ledger")

    def _check_usable(self) -> None:
        if os.getpid() != self._process_id:
            raise LedgerBusy("the ledger belongs to the process that opened it, not to a forked child")
        if self._closed:
            raise InputError("the ledger is closed")


class OwnLevelDB(SharedLevelDB):
    """A directory that holds one ledger, locked while it is open."""

    def __init__(self, directory: str | os.PathLike[str], *, create: bool) -> None:
        path = Path(directory)
        with ExitStack() as on_failure:
            self._lock = _open_directory(path, create)
            on_failure.callback(os.close, self._lock)
            try:
                # LevelDB's own lock is lost when a second open in the same process is refused.
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise _busy(path) from None
            _check_contents(path, create)
            try:
                database = plyvel.DB(os.fsencode(path.resolve()), create_if_missing=create, **_OPTIONS)
            except error_classes() as error:
                raise (_busy(path) if _text(error).startswith("IO error: lock") else _translate(error)) from error
            on_failure.pop_all()
        super().__init__(database, b"")

    def close(self) -> None:
        if not self._closed and os.getpid() == self._process_id:
            self._database.close()
            fcntl.flock(self._lock, fcntl.LOCK_UN)  # a forked child may still hold the descriptor
            os.close(self._lock)
        super().close()


@contextmanager
def new_directory(directory: str | os.PathLike[str]) -> Iterator[OwnLevelDB]:
    """A store that, if the caller fails, leaves behind no file or directory that was not there before."""
    path = Path(directory)
    missing = [folder for folder in (path, *path.parents) if not folder.exists()]
    existed = (path / "CURRENT").exists()
    store = OwnLevelDB(path, create=True)
    with ExitStack() as on_failure:
        if not existed:
            on_failure.callback(_destroy, path, missing)
        with closing(store):
            yield store
        on_failure.pop_all()


def _destroy(path: Path, made_folders: list[Path]) -> None:
    for file in path.iterdir():
        if file.is_file() and (file.name == "CURRENT" or _LEVELDB_FILES.fullmatch(file.name)):
            file.unlink()
    for folder in made_folders:
        folder.rmdir()


class _Snapshot:
    def __init__(self, snapshot: Any, prefix: bytes) -> None:
        self._snapshot = snapshot
        self._prefix = prefix

    def get(self, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._snapshot.get(self._prefix + key, verify_checksums=True)
        except _read_errors() as error:
            raise _translate(error) from error
        return value

    def scan(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[tuple[bytes, bytes]]:
        prefix = self._prefix
        try:
            records = self._snapshot.iterator(
                start=prefix + start, stop=prefix + stop, reverse=reverse, verify_checksums=True
            )
            with records:
                for key, value in records:
                    yield key[len(prefix) :], value
        except _read_errors() as error:
            raise _translate(error) from error


def _open_directory(path: Path, create: bool) -> int:
    try:
        if create:
            path.mkdir(parents=True, exist_ok=True)
        return os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not create:
            raise NotFound(f"there is no ledger at {path}") from None
        raise InputError(f"{path} cannot be a ledger's directory: {error.strerror}") from None


def _check_contents(path: Path, create: bool) -> None:
    """Asked to create a database, LevelDB deletes the files it finds that look like its own."""
    names = [name for name in os.listdir(path) if not _FILES_BEFORE_ANY_DATA.fullmatch(name) and name[0] != "."]
    if "CURRENT" in names:
        return
    if any(_DATA_FILES.fullmatch(name) for name in names):
        raise StorageError.damage(f"{path} has data files but no CURRENT file")
    if not create:
        raise NotFound(f"there is no ledger at {path}")
    if names:
        raise InputError(f"{path} holds other files and no ledger; give a new or empty directory")


def _busy(path: Path) -> LedgerBusy:
    return LedgerBusy(f"the ledger at {path} is open elsewhere; stop that process, or ask it with --api")


def _text(error: Exception) -> str:
    (cause,) = error.args
    return cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)


def _translate(error: Exception) -> AppsError:
    if isinstance(error, RuntimeError):
        return InputError("the ledger is closed")
    if isinstance(error, error_classes("IOError")):
        return StorageError(f"the disk failed ({_text(error)}). Committed blocks are safe: fix it, then reopen")
    return StorageError.damage(_text(error))


def _read_errors() -> tuple[type[Exception], ...]:
    return (*error_classes(), RuntimeError)
