"""The one way to write a file: check what it would replace, write beside it, sync and rename."""

import filecmp
import os
import re
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from zbc_apps.chain.source import FilePath, Source, as_utf8, read_file
from zbc_apps.chain.values import Fields
from zbc_apps.errors import InputError
from zbc_apps.ledger.snapshot import MAGIC as SNAPSHOT_MAGIC

_OPEN_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)")
_LEVELDB_NAME = re.compile(r"\d+\.(log|ldb|sst)|MANIFEST-\d+")
_SECRET = re.compile(rb'\W*(0x)?([0-9a-f]\s*){64,128}$|(?s:.{,1000})"priv_key"', re.IGNORECASE | re.MULTILINE)
"""The start of a key file or a crash chain, or one of CometBFT's keys."""
_EVENT = re.compile(rb'\{"height": \d+, "event": ')
_FORCE = "Give another name, or --force (in Python, force=True) to replace it"

_unfinished: dict[Path, int] = {}
"""Each partial file, and the process that writes it: a forked worker inherits this, and must leave them alone."""


class Output(Enum):
    """What a file holds, which decides what it may replace."""

    CHAIN = "a chain file"
    SNAPSHOT = "a snapshot"
    SECRET = "a secret"
    VECTORS = "a vector file"
    EVENTS = "events"
    """A report that is cut and continued in place."""
    REPORT = "other content"


@contextmanager
def writing(
    path: FilePath, kind: Output, *, inputs: Iterable[FilePath | None] = (), force: bool = False
) -> Iterator[BinaryIO]:
    """A file that appears whole when the block ends, or not at all. `-` is standard output."""
    if path == "-":
        yield sys.stdout.buffer
        return
    check_output(path, kind, inputs=inputs, force=force)
    if is_stream(path):
        with open_for_writing(path, "ab") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    with _partial_beside(target) as partial:
        with _create(partial, target, kind) as out:
            yield out
            out.flush()
            os.fsync(out.fileno())
        may_differ = force or kind is not Output.CHAIN or not _has_content(target)
        if not may_differ and not filecmp.cmp(partial, target, shallow=False):
            raise InputError(f"{path} holds a different chain file. {_FORCE}")
        partial.replace(target)
    sync_directory(target.parent)


def check_output(path: FilePath, kind: Output, *, inputs: Iterable[FilePath | None] = (), force: bool = False) -> None:
    """Refuse a path whose file must not be lost. `force` never gives up one of `inputs`, or a ledger's file."""
    if path == "-" or is_stream(path):
        return
    target = Path(os.path.realpath(path))
    if any(_is_same_file(target, each) for each in inputs if each is not None):
        raise InputError(f"{path} is also one of this command's other files; give the output another name")
    if kind is Output.EVENTS and os.path.exists(target):
        if os.access(target, os.R_OK) and _kind_of(target) is kind:
            return  # an earlier run's, which may lie beside its ledger
        if target.stat().st_nlink > 1:
            raise InputError(f"{path} is a hard link to another file; give the output another name")
    if _is_ledger(target.parent) and (os.path.exists(target) or _LEVELDB_NAME.fullmatch(target.name)):
        raise InputError(f"{path} is in a ledger's directory; give the output a name outside it")
    if force or not _has_content(target):
        return
    held = _kind_of(target)
    if kind is Output.SECRET or (held is not kind and {held, kind} != {Output.EVENTS, Output.REPORT}):
        raise InputError(f"{path} holds {held.value}. {_FORCE}")


def open_for_writing(path: FilePath, mode: str) -> BinaryIO:
    """For a file that grows in place, such as the events file. Call `check_output` first."""
    try:
        return open(path, mode)  # type: ignore[return-value]  # every mode used is binary
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def sync_directory(directory: FilePath) -> None:
    """Until this is done, a power cut can undo a new name in it."""
    with suppress(PermissionError):  # a drop box can be written to, and not opened
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_stream(path: FilePath) -> bool:
    return bool(_OPEN_DESCRIPTOR.fullmatch(os.fspath(path))) or (os.path.exists(path) and not os.path.isfile(path))


def _has_content(target: Path) -> bool:
    return os.path.exists(target) and target.stat().st_size > 0


def _is_same_file(target: Path, other: FilePath) -> bool:
    try:
        return os.path.samestat(target.stat(), os.stat(0 if other == "-" else other))
    except OSError:
        return os.path.realpath(other) == str(target)  # two outputs, neither of them written yet


def _is_ledger(directory: Path) -> bool:
    return any(directory.glob("MANIFEST-" + "[0-9]" * 6 + "*"))


def _kind_of(target: Path) -> Output:
    """Told from the content, since a name proves nothing."""
    with Source(target) as source, suppress(InputError):
        start = next(as_utf8(source.chunks()), b"")
        if start.startswith(SNAPSHOT_MAGIC):
            return Output.SNAPSHOT
        if _SECRET.match(start):
            return Output.SECRET
        if _EVENT.match(start):
            return Output.EVENTS
        if b"genesis_hash" in start[:20]:  # even if its first record is damaged, or over a limit
            return Output.CHAIN
        for _, first in islice(read_file(str(target)), 1):
            keys = {str(key).lower().replace("_", "") for key in Fields(first).values}
            if keys >= {"genesishash", "pool"} or keys >= {"previoushash", "producerkey"}:
                return Output.CHAIN
    return Output.REPORT


def _create(partial: Path, target: Path, kind: Output) -> BinaryIO:
    """It has its final mode before it has any content."""
    allowed = 0o700 if kind is Output.SECRET else 0o777
    try:
        kept = stat.S_IMODE(target.stat().st_mode) & allowed if os.path.lexists(target) else None
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 & allowed if kept is None else kept)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from None
    if kept is not None:
        with suppress(PermissionError):  # a file system such as FAT has no modes
            os.fchmod(descriptor, kept)  # the umask may have taken some away
    return open(descriptor, "wb")


@contextmanager
def on_fatal_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Handle those that would end the process without unwinding the stack, unless something else already does."""
    may_handle = threading.current_thread() is threading.main_thread()
    fatal = [
        each for each in (signal.SIGTERM, signal.SIGHUP) if may_handle and signal.getsignal(each) is signal.SIG_DFL
    ]
    try:
        for number in fatal:
            signal.signal(number, handler)
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def _partial_beside(target: Path) -> Iterator[Path]:
    """A name that is removed at the end, even if that comes by a signal."""
    partial = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.partial")
    with on_fatal_signals(_clean_up_and_die):
        _unfinished[partial] = os.getpid()
        try:
            yield partial
        finally:
            with suppress(OSError):
                partial.unlink()
            del _unfinished[partial]


def _clean_up_and_die(number: int, _frame: object) -> None:
    for partial, writer in list(_unfinished.items()):
        if writer == os.getpid():
            partial.unlink(missing_ok=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
