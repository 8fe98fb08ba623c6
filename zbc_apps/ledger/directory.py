"""A ledger's own directory: its lock, and what must hold of its files before LevelDB may touch them."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zbc_apps.errors import InputError, LedgerBusy, NotFound, StorageError
from zbc_apps.ledger.manifest import check_manifest

_FILES_BEFORE_ANY_DATA = re.compile(r"LOCK|LOG(\.old)?|MANIFEST-000001|\d+\.dbtmp|lost\+found")
_DATA_FILES = re.compile(r"\d+\.(ldb|log|sst)|MANIFEST-\d+")
_LEVELDB_FILES = re.compile(f"CURRENT|{_FILES_BEFORE_ANY_DATA.pattern}|{_DATA_FILES.pattern}")


@contextmanager
def locked(path: Path, create: bool) -> Iterator[None]:
    """LevelDB's own lock is not enough: it is lost when a second open in the same process is refused."""
    try:
        if create:
            path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not create:
            raise NotFound(f"there is no ledger at {path}") from None
        raise InputError(f"{path} cannot be a ledger's directory: {error.strerror}") from None
    owner = os.getpid()
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy(path) from None
        yield
    finally:
        if os.getpid() == owner:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may still hold the descriptor
        os.close(descriptor)


def check_contents(path: Path, create: bool) -> None:
    """On opening, LevelDB deletes every file that looks like its own and that its manifest does not name."""
    names = [name for name in os.listdir(path) if not _FILES_BEFORE_ANY_DATA.fullmatch(name) and name[0] != "."]
    if "CURRENT" in names:
        check_manifest(path)
    elif any(_DATA_FILES.fullmatch(name) for name in names):
        raise StorageError.damage(f"{path} has data files but no CURRENT file")
    elif not create:
        raise NotFound(f"there is no ledger at {path}")
    elif names:
        raise InputError(f"{path} holds other files and no ledger; give a new or empty directory")


def destroy(path: Path, made_folders: list[Path]) -> None:
    for file in path.iterdir():
        if file.is_file() and _LEVELDB_FILES.fullmatch(file.name):
            file.unlink()
    for folder in made_folders:
        folder.rmdir()


def busy(path: Path) -> LedgerBusy:
    return LedgerBusy(f"the ledger at {path} is open elsewhere; stop that process, or ask it with --api")
