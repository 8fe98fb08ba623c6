"""Following a chain file that a host appends to, cuts back at a fork, and may replace or write again."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

from zbc_apps.chain.ahead import Pause
from zbc_apps.chain.chain_files import ChainReader
from zbc_apps.chain.lines import find_boundary
from zbc_apps.chain.replay import Replica
from zbc_apps.chain.source import open_stream, parse_json
from zbc_apps.chain.values import located
from zbc_apps.errors import ErrorCode, InputError, InvalidBlock
from zbc_apps.protocol.blocks import Block
from zbc_apps.wire.limits import Limits, liftable, too_large

_POLL_SECONDS = 0.05
_POLLS_UNTIL_STILL = 20
"""A host cuts the file back before it writes a rival's blocks, so a file's end counts only once it has stayed put."""
_MARK_SIZE = 160
"""A block's line starts with its height and its hash."""


def check_followable(path: str) -> None:
    if path == "-" or os.path.exists(path) != os.path.isfile(path):
        raise InputError("only a plain file can be followed, as it must be seen being cut back")
    with open_stream(path) as file:
        if file.read(2) not in (b'{"', b"{", b""):
            raise InputError(f"{path}: only a plain JSON Lines chain can be followed")


def follow(replica: Replica, path: str, limits: Limits, stop: threading.Event, warn: Callable[[str], None]) -> None:
    """Until it is stopped. Whatever is wrong with the file, the replica keeps what it has, and waits for a change."""
    is_first_reading, warned = True, ""
    while not stop.is_set():
        seen = _signature(path)
        try:
            with open_stream(path) as file:
                _Reading(replica, path, file, limits, stop).run(is_first_reading)
            warned = ""
        except (InvalidBlock, InputError) as error:
            if error.code == ErrorCode.BANK_REQUIRED:
                raise
            replica.report("invalid_block" if isinstance(error, InvalidBlock) else "chain_file", str(error))
            if warned != str(error):
                warn(f"{(warned := str(error))}. Waiting for the file to change")
            while not stop.wait(5 * _POLL_SECONDS) and _signature(path) == seen:
                pass
        is_first_reading = False


class _Reading:
    """One pass, which ends when the file is cut back or replaced."""

    def __init__(self, replica: Replica, path: str, file: BinaryIO, limits: Limits, stop: threading.Event) -> None:
        self._replica, self._path, self._file, self._limits, self._stop = replica, path, file, limits, stop
        self._first = self._line_at(0)
        self._chain = ChainReader(path, iter([self._first]), limits)

    def run(self, from_the_top: bool) -> None:
        start, end_of_file = len(self._first), Pause.END
        if not from_the_top:  # but from the last block that the file shares with the ledger
            line, end = find_boundary(self._file, start, lambda line: not self._is_held(line))
            start, end_of_file = end - len(line), Pause.END_AFTER_A_CUT
        with liftable(), located(self._path):
            self._replica.replay(self._chain.genesis, self._blocks(start, end_of_file))

    def _blocks(self, start: int, end_of_file: Pause) -> Iterator[Block | Pause]:
        marks, idle_polls = [(0, self._first, len(self._first))], 0
        while not self._stop.is_set():
            line = self._line_at(start)
            # Checked after the read, so that a line is never taken from a file that was cut back meanwhile.
            if not all(self._holds(*mark) for mark in (marks[-1:] if line else marks)):
                break
            if line:
                start += len(line)
                if line.strip():
                    marks, idle_polls = [marks[0], (start - len(line), line[:_MARK_SIZE], start)], 0
                    with located(f"the line at byte {start - len(line):,}"):
                        block = self._parse(line)
                    yield block
                continue
            if _signature(self._path)[0] != os.fstat(self._file.fileno()).st_ino:  # it has been replaced
                break
            if idle_polls in (0, _POLLS_UNTIL_STILL):
                yield end_of_file if idle_polls else Pause.FOR_NOW
            idle_polls += 1
            self._stop.wait(_POLL_SECONDS)
        yield Pause.INTERRUPTED

    def _parse(self, line: bytes) -> Block:
        return self._chain.read_block(parse_json(line, self._limits))

    def _is_held(self, line: bytes) -> bool:
        with suppress(InputError):
            return self._replica.holds(self._parse(line).header)
        return False

    def _line_at(self, offset: int) -> bytes:
        """Empty until the whole line is there. It is one read, so it cannot join the halves of two different lines."""
        size = 4096
        while (end := (data := os.pread(self._file.fileno(), size, offset)).find(b"\n")) < 0 and len(data) == size:
            if size > self._limits.record_bytes:
                raise too_large()
            size *= 4
        return data[: end + 1]

    def _holds(self, start: int, mark: bytes, end: int) -> bool:
        descriptor = self._file.fileno()
        return os.pread(descriptor, len(mark), start) == mark and os.pread(descriptor, 1, end - 1) == b"\n"


def _signature(path: str) -> tuple[int, int, int]:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns
    return 0, 0, 0
