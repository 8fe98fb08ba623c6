"""Files of JSON lines in ascending height, which grow at the end and are cut back at a fork."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from zbc_apps.chain.output import Output, check_output, is_stream, open_for_writing, writing
from zbc_apps.chain.source import FilePath
from zbc_apps.protocol.events import Event


def find_boundary(file: BinaryIO, start: int, is_past: Callable[[bytes], bool]) -> tuple[bytes, int]:
    """The last whole line from `start` on that is not past, if there is one, and its end. It reads a few dozen."""
    found, low, high = b"", start, file.seek(0, os.SEEK_END)
    while low < high:
        file.seek((low + high) // 2)
        file.readline()
        at = file.seek(file.tell() if file.tell() < high else low)
        line = next(filter(bytes.strip, file), b"")
        if line.endswith(b"\n") and not is_past(line):
            found, low = line, file.tell()
        else:
            high = at
    return found, low


class EventsFile:
    """A block's events join it once the block is durable. Until then they wait in a file beside it, so that whatever
    stops a replay, the next one can finish.
    """

    def __init__(self, path: FilePath, inputs: Iterable[FilePath | None] = (), force: bool = False) -> None:
        check_output(path, Output.EVENTS, inputs=inputs, force=force)
        self._path = path
        self._file = open_for_writing(path, "ab")
        self._is_plain = not is_stream(path)
        self._waiting_path = Path(f"{os.path.realpath(path)}.waiting")
        self._waiting = 0, b""
        """The height that the next events follow, and their lines."""

    def start(self, height: int, events: list[Event]) -> None:
        """For a new ledger, with its starting block."""
        self._waiting = -1, _lines([(height, events)])
        self.add_waiting()

    def resume(self, tip_hash: bytes) -> None:
        if self._is_plain and self._waiting_path.is_file():
            heading, _, lines = self._waiting_path.read_bytes().partition(b"\n")
            if heading.startswith(_heading(tip_hash)):
                self._waiting = int(heading.split()[-1]), lines
                self.add_waiting()
            self._waiting_path.unlink(missing_ok=True)

    def hold(self, height: int, blocks: Iterable[tuple[int, list[Event]]], tip_hash: bytes) -> None:
        """Before a write that puts these blocks on top of that height, and leaves that tip."""
        self._waiting = height, (lines := _lines(blocks))
        if self._is_plain:
            with writing(self._waiting_path, Output.REPORT) as out:
                out.writelines([_heading(tip_hash), b"%d\n" % height, lines])

    def add_waiting(self) -> None:
        height, lines = self._waiting
        self.cut_back(height)
        self._file.write(lines)
        self._file.flush()
        if self._is_plain:
            os.fsync(self._file.fileno())
            self._waiting_path.unlink(missing_ok=True)

    def cut_back(self, height: int) -> None:
        if self._is_plain:
            self._file.flush()
            with open(self._path, "rb") as file:
                _, end = find_boundary(file, 0, lambda line: _is_past(line, height))
            self._file.truncate(end)

    def close(self) -> None:
        self._file.close()


def _heading(tip_hash: bytes) -> bytes:
    return b"events that lead to %b from height " % tip_hash.hex().encode()


def _lines(blocks: Iterable[tuple[int, list[Event]]]) -> bytes:
    return "".join(json.dumps(event.to_json(height)) + "\n" for height, events in blocks for event in events).encode()


def _is_past(line: bytes, height: int) -> bool:
    """So is a line that is no event."""
    try:
        record = json.loads(line)
        return not ("event" in record and record["height"] <= height)
    except (ValueError, TypeError, LookupError, RecursionError):
        return True
