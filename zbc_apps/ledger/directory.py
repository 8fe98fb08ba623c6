"""A database's directory: its lock, and what must hold of its files before LevelDB may touch them.

LevelDB cannot tell a write that a power cut tore from one that was damaged later, and on opening it deletes what it
cannot account for. So after each synced write, the end of the log is noted in a file of our own. Whatever is lost below
that point is damage. Whatever is torn above it was never promised, and is cut off.
"""

import fcntl
import os
import re
import weakref
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zbc_apps.errors import InputError, LedgerBusy, NotFound, StorageError
from zbc_apps.ledger.logs import read_log, read_manifest

NOTE = "ACKNOWLEDGED"

_FILES_WITHOUT_DATA = re.compile(r"LOCK|LOG(\.old)?|\d+\.dbtmp")
_DATA_FILES = re.compile(r"\d+\.(ldb|log|sst)")
_OWN_FILES = re.compile(rf"CURRENT|MANIFEST-\d+|{NOTE}|{_FILES_WITHOUT_DATA.pattern}|{_DATA_FILES.pattern}")


class LogEnd(NamedTuple):
    number: int
    size: int


class Directory:
    """Locked until it is closed. LevelDB's own lock is lost when a second open in the same process is refused."""

    def __init__(self, path: Path, create: bool) -> None:
        self.path = path
        self._create = create
        self._is_new = False
        self._made = [folder for folder in (path, *path.parents) if create and not os.path.exists(folder)]
        self._acknowledged: LogEnd | None = None
        try:
            if create:
                path.mkdir(parents=True, exist_ok=True)
            self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError, FileExistsError) as error:
            if not create:
                raise NotFound(f"there is no ledger at {path}") from None
            raise InputError(f"{path} cannot be a ledger's directory: {error.strerror}") from None
        self._let_go = weakref.finalize(self, os.close, self._descriptor)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._let_go()
            raise self.busy() from None
        self.absolute = path.resolve()

    def busy(self) -> LedgerBusy:
        return LedgerBusy(f"the ledger at {self.path} is open elsewhere; stop that process, or ask it with --api")

    def prepare(self) -> None:
        """Refuse damage, with every file left as it is; or else cut off what a power cut tore."""
        if not (self.absolute / "LOCK").exists():
            return self._prepare()
        with open(self.absolute / "LOCK", "r+b") as lock:  # all that a host holds if it opened the database itself
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise self.busy() from None
            return self._prepare()

    def sync(self) -> None:
        """LevelDB renames a file into place as it opens, and syncs neither that nor the names of its logs."""
        _sync(self.absolute, os.O_RDONLY)
        for folder in self._made if self._acknowledged is None else ():
            _sync(folder.parent, os.O_RDONLY)

    def acknowledge(self) -> None:
        """After a synced write. The note needs no sync of its own: one that is lost or old only promises less."""
        known = self._acknowledged
        end = known and self._end_of_log(known.number)
        if known is None or end is None or end <= known:  # the write went to a new log
            end = self._end_of_log(max(self._log_numbers()))
            self.sync()
        if end is not None:
            text = b"%020d %020d " % end
            descriptor = os.open(self.absolute / NOTE, os.O_WRONLY | os.O_CREAT, 0o644)
            try:
                os.write(descriptor, b"%b%08x\n" % (text, zlib.crc32(text)))
            finally:
                os.close(descriptor)
        self._acknowledged = end

    def close(self, discard: bool = False) -> None:
        """`discard` removes a database that this opening made, and the folders that it made for it."""
        if discard and self._is_new:
            self._remove_own_files()
        for folder in self._made if discard else ():
            with suppress(OSError):  # somebody else has put something there
                folder.rmdir()
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # a forked child may still hold the descriptor
        self._let_go()

    def _prepare(self) -> None:
        names = [name for name in os.listdir(self.absolute) if name[0] != "." and name != "lost+found"]
        current = (self.absolute / "CURRENT").read_bytes() if "CURRENT" in names else None
        has_data = NOTE in names or any(
            (self.absolute / name).stat().st_size for name in filter(_DATA_FILES.fullmatch, names)
        )
        if has_data or current not in (None, b"MANIFEST-000001\n"):  # LevelDB never syncs that first manifest
            if not re.fullmatch(rb"MANIFEST-\d+\n", current or b""):
                raise StorageError.damage("its CURRENT file is missing, or names no manifest")
            for path, size in self._torn_files(self.absolute / (current or b"").decode().strip()):
                os.truncate(path, size)
                _sync(path, os.O_WRONLY)
        elif not self._create:
            raise NotFound(f"there is no ledger at {self.path}")
        elif not all(map(_OWN_FILES.fullmatch, names)):
            raise InputError(f"{self.path} holds other files and no ledger; give a new or empty directory")
        else:
            self._remove_own_files(keep="LOCK")
            self._is_new = True

    def _torn_files(self, manifest: Path) -> list[tuple[Path, int]]:
        """Each, with the size of its whole part.

        LevelDB deletes a file only once the manifest has stopped naming it. So if the manifest's whole records name a
        file that is gone, the broken record after them had been acted on, and was not torn.
        """
        try:
            content = read_log(data := manifest.read_bytes())
            oldest_log, table_sizes = read_manifest(content.records)
            if content.is_followed or oldest_log is None:
                raise LookupError
            for number, size in table_sizes.items():
                table = self.absolute / f"{number:06}.ldb"
                if (
                    table if not table.with_suffix(".sst").exists() else table.with_suffix(".sst")
                ).stat().st_size < size:
                    raise StorageError.damage(f"{table.name} is cut short")
            torn = [(manifest, content.end)] if content.end < len(data) else []
            promised = self._read_note()
            for number in sorted({oldest_log, promised.number, *self._log_numbers()} - {0}):
                if number >= oldest_log:
                    torn += self._torn_log(number, promised)
            return torn
        except FileNotFoundError as error:
            cause = f"{Path(error.filename).name} is missing, or the manifest has lost its last record"
            raise StorageError.damage(cause) from None
        except LookupError:
            raise StorageError.damage("its manifest does not parse") from None

    def _torn_log(self, number: int, promised: LogEnd) -> list[tuple[Path, int]]:
        path = self.absolute / f"{number:06}.log"
        log = read_log(data := path.read_bytes())
        end, is_broken = LogEnd(number, log.end), log.end < len(data)
        # A transaction's bytes may look like a record, so what follows counts only where the note cannot decide.
        if (end < promised and (is_broken or number == promised.number)) or (end != promised and log.is_followed):
            raise StorageError.damage(f"{path.name} has lost a write that had been acknowledged")
        return [(path, log.end)] if is_broken else []

    def _read_note(self) -> LogEnd:
        """Without a sound one, as from a release that kept none, nothing was promised."""
        with suppress(FileNotFoundError):
            note = re.fullmatch(rb"((\d+) (\d+) )([0-9a-f]{8})\n", (self.absolute / NOTE).read_bytes())
            if note and zlib.crc32(note[1]) == int(note[4], 16):
                return LogEnd(int(note[2]), int(note[3]))
        return LogEnd(0, 0)

    def _log_numbers(self) -> list[int]:
        return [int(name[:-4]) for name in os.listdir(self.absolute) if re.fullmatch(r"\d+\.log", name)]

    def _end_of_log(self, number: int) -> LogEnd | None:
        try:
            return LogEnd(number, os.stat(f"{self.absolute}/{number:06}.log").st_size)
        except FileNotFoundError:
            return None

    def _remove_own_files(self, keep: str = "") -> None:
        for name in filter(_OWN_FILES.fullmatch, os.listdir(self.absolute)):
            if name != keep:
                (self.absolute / name).unlink()


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
