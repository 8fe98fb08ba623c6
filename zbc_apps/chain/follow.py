"""Following a chain file that a `ChainWriter` appends to, cuts back at a fork, and replaces at a new upgrade."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from zbc_apps.chain.chain_files import check_bet_sizes
from zbc_apps.chain.chain_records import read_block_record
from zbc_apps.chain.parsed import located
from zbc_apps.chain.source import open_stream
from zbc_apps.chain.stream import parse_json
from zbc_apps.errors import ErrorCode, InputError
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.limits import Limits, liftable, too_large

_POLL_SECONDS = 0.05
_MARK_SIZE = 160
"""A block's line starts with its height and its hash."""


class Rewind(NamedTuple):
    """The file has been cut back to this height."""

    height: int


Pause = Rewind | None
"""The input has nothing more for now."""


class _Line(NamedTuple):
    start: int
    end: int
    mark: bytes
    height: int


def follow(path: str, genesis: Genesis, limits: Limits, stop: threading.Event) -> Iterator[Block | Pause]:
    """It ends when it is stopped, or when another file takes this one's name, as its genesis may then differ."""
    with open_stream(path) as file, liftable(), located(path):
        descriptor, first = file.fileno(), file.readline(limits.record_bytes)
        if not (first.startswith(b'{"') and first.endswith(b"\n")):
            raise InputError("only a plain JSON Lines chain can be followed")
        start = _Line(0, len(first), first[:_MARK_SIZE], genesis.height)
        lines, is_idle = deque([start], maxlen=genesis.rules.rollback_depth + 2), False
        while not stop.is_set() and (not is_idle or _is_still(path, descriptor)):
            text = _read_line(descriptor, lines[-1].end, limits)
            # Checked after the read, so that a line is never taken from a file that was cut back meanwhile.
            if not _holds(descriptor, lines[-1]):
                while lines and not _holds(descriptor, lines[-1]):
                    lines.pop()
                if not lines:
                    raise InputError(
                        "it was cut back further than a rollback can reach", code=ErrorCode.ROLLBACK_TOO_DEEP
                    )
                yield Rewind(lines[-1].height)
            elif text:
                with located(f"the line after block {lines[-1].height}"):
                    block = check_bet_sizes(read_block_record(parse_json(text, limits), limits), genesis, limits)
                lines.append(_Line(lines[-1].end, lines[-1].end + len(text), text[:_MARK_SIZE], block.header.height))
                is_idle = False
                yield block
            else:
                if not is_idle:
                    yield None
                is_idle = True
                stop.wait(_POLL_SECONDS)


def _read_line(descriptor: int, offset: int, limits: Limits) -> bytes:
    """Empty until the whole line is there. It is one read, so it cannot join the halves of two different lines."""
    size = 4096
    while (end := (data := os.pread(descriptor, size, offset)).find(b"\n")) < 0 and len(data) == size:
        if size > limits.record_bytes:
            raise too_large()
        size *= 4
    return data[: end + 1]


def _holds(descriptor: int, line: _Line) -> bool:
    return (
        os.pread(descriptor, len(line.mark), line.start) == line.mark and os.pread(descriptor, 1, line.end - 1) == b"\n"
    )


def _is_still(path: str, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except FileNotFoundError:
        return True
