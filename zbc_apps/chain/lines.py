"""Files of JSON lines in ascending height, which grow at the end and are cut back at a fork."""

import json
import os
from collections.abc import Callable, Iterable
from typing import BinaryIO, NamedTuple

from zbc_apps.chain.output import Output, check_output, is_stream, open_for_writing
from zbc_apps.chain.source import FilePath
from zbc_apps.errors import InputError
from zbc_apps.protocol.events import Event
from zbc_apps.wire.integers import MAX


class Boundary(NamedTuple):
    line: bytes
    """The last line before it; empty if there is none."""
    end: int
    """Where that line ends."""


def find_boundary(file: BinaryIO, start: int, is_past: Callable[[bytes], bool]) -> Boundary:
    """Between the whole lines from `start` on that are not past, and the rest. It reads a few dozen of them."""
    found, high = Boundary(b"", start), file.seek(0, os.SEEK_END)
    while found.end < high:
        file.seek((found.end + high) // 2)
        file.readline()
        at = file.seek(file.tell() if file.tell() < high else found.end)
        line = next((each for each in file if each.strip()), b"")
        if line.endswith(b"\n") and not is_past(line):
            found = Boundary(line, file.tell())
        else:
            high = at
    return found


class EventsFile:
    """It is written ahead of the ledger, so whatever stops a replay, the next one only has to cut it back."""

    def __init__(self, path: FilePath, inputs: Iterable[FilePath | None] = (), force: bool = False) -> None:
        others = [each for each in inputs if each and os.path.exists(each)]
        if not _holds_events(path) or any(os.path.samefile(each, path) for each in others):
            check_output(path, Output.REPORT, inputs=others, force=force)
            if os.path.isfile(path) and os.stat(path).st_nlink > 1:  # it is cut in place
                raise InputError(f"{path} is a hard link to another file; give the output another name")
        self._path = path
        self._file = open_for_writing(path, "ab")
        self._is_plain = not is_stream(path)
        self._height: int | None = None

    def continue_from(self, height: int | None, blocks: Iterable[tuple[int, list[Event]]]) -> None:
        """Keep the events up to that height, or with None, none; and add those of the blocks, each with its height."""
        if self._is_plain and (height is None or height != self._height):
            with open(self._path, "rb") as file:
                self._file.truncate(
                    0 if height is None else find_boundary(file, 0, lambda line: _is_past(line, height)).end
                )
        self._height = height
        for self._height, events in blocks:
            self._file.write("".join(json.dumps(event.to_json(self._height)) + "\n" for event in events).encode())
        self._file.flush()
        if self._is_plain:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def _holds_events(path: FilePath) -> bool:
    if is_stream(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return not _is_past(file.readline(2**10), MAX)


def _is_past(line: bytes, height: int) -> bool:
    """So is a line that is no event."""
    try:
        record = json.loads(line)
        return not ("event" in record and record["height"] <= height)
    except (ValueError, TypeError, LookupError, RecursionError):
        return True
