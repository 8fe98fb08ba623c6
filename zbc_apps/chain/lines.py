"""Files that are kept level with a ledger: JSON lines in ascending height, which grow and are cut back at a fork."""

import json
import mmap
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from zbc_apps.chain import values
from zbc_apps.chain.chain_files import block_record, genesis_record, json_line, read_genesis_record
from zbc_apps.chain.output import Output, check_output, is_stream, open_for_writing, writing
from zbc_apps.chain.source import FilePath, open_stream, parse_json
from zbc_apps.errors import ErrorCode, InputError, NotFound
from zbc_apps.host.module import Module
from zbc_apps.ledger.stored_genesis import check_same_chain
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.events import Event
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.limits import LIFTED
from zbc_apps.wire.primitives import MAX, check_integer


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


class _Line(NamedTuple):
    height: int
    hash: bytes
    end: int


class _Contents(NamedTuple):
    genesis: Genesis
    start: _Line
    """The genesis's line."""
    first_height: int
    """Its first block's, or `MAX` if it has none."""
    last: _Line


def check_appendable(path: str, genesis: Genesis) -> _Contents | None:
    """Raises unless a writer of that chain could open it. Gives what it holds, if anything, and changes nothing."""
    check_output(path, Output.CHAIN, force=True)  # reading it is what shows that it is a chain
    if os.path.exists(path) and os.path.getsize(path):
        held = _scan(path)
        check_same_chain(path, held.genesis, _with_balances_of(held.genesis, genesis), held.last.height)
        return held
    if not os.access(os.path.dirname(path) or ".", os.W_OK):
        raise InputError(f"cannot write {path}: its directory is missing, or may not be written")
    return None


class ChainWriter:
    """Appends to a JSON Lines chain file, across forks, restarts and failed writes."""

    def __init__(self, path: FilePath, genesis: Genesis) -> None:
        self._path, self._wanted, self._highest = os.fspath(path), genesis, 0
        if not (held := check_appendable(self._path, genesis)):
            with writing(path, Output.CHAIN) as out:
                out.write(json_line(genesis_record(genesis)))
        self._open(held or _scan(self._path))
        # A genesis that lacks an upgrade may only be old. It is believed once a node has run with it.
        if set(self._genesis.upgrades) <= set(genesis.upgrades):
            self._rewrite()

    @property
    def height(self) -> int:
        """Of the last block in the file."""
        return self._last.height

    def keep_level(self, apps: Module) -> None:
        """Call it when the host starts, and after each commit, rollback or switch.

        It drops the blocks that the ledger has undone, and adds those that the file lacks. A file that is ahead of a
        lost or rebuilt ledger is left whole until the ledger catches up.
        """
        self._refresh()
        reader, self._wanted = apps.read(), apps.genesis
        shared = top = min(self.height, reader.tip.height)
        try:
            while (line := self._line_at(shared)).end > self._start.end and line.hash != reader.tip_at(shared).hash:
                shared -= 1
            if shared < top or self.height <= apps.highest_height:
                self._cut(shared)
            first = self._first_height
            is_late = reader.first_height < first <= shared and self._start.height + 1 < first
            self._rewrite(takewhile(lambda block: block.header.height < first, reader.blocks()) if is_late else None)
            self._add(reader.blocks(reader.first_height if self._last == self._start else self.height + 1))
        except NotFound as error:
            raise InputError(f"{self._path} cannot be continued from block {shared}: {error}") from None

    def append(self, block: Block) -> None:
        """One that the file holds is skipped. Another at that height replaces it, and all after it.

        If the disk fails, this raises `OSError` and leaves the file whole, so it can be called again.
        """
        self._refresh()
        header = block.header
        if self._line_at(header.height)[:2] == (header.height, header.hash):
            return
        parent = self._line_at(header.height - 1)
        # A node that began from a snapshot has no blocks from before it.
        starts_late = parent == self._start and self._start.height < header.height - 1
        starts_late = starts_late and self._first_height in (header.height, MAX)
        if not starts_late and parent[:2] != (header.height - 1, header.previous_hash):
            raise InputError(f"block {header.height} cannot follow the chain file, which ends at {self.height}")
        self._cut(header.height - 1)
        self._rewrite()
        self._add([block])

    def truncate(self, height: int) -> None:
        """Drop the blocks above `height`, as long as a rollback could reach it."""
        self._refresh()
        self._cut(check_integer("height", height))

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _open(self, held: _Contents) -> None:
        self._genesis, self._start, self._first_height, self._last = held
        self._highest = max(self._highest, self.height)
        self._file = open_for_writing(self._path, "r+b")
        self._opened = os.fstat(self._file.fileno())
        self._file.truncate(self._last.end)
        if os.pread(self._file.fileno(), 1, self._last.end - 1) != b"\n":
            os.pwrite(self._file.fileno(), b"\n", self._last.end - 1)

    def _refresh(self) -> None:
        """Open the file again if it has grown, shrunk or been replaced."""
        named = os.stat(self._path)
        if named.st_size != self._last.end or not os.path.samestat(named, self._opened):
            held = _scan(self._path)
            self.close()
            self._open(held)

    def _cut(self, height: int) -> None:
        if height >= self.height:
            return
        kept, depth = self._line_at(height), self._genesis.rules.rollback_depth
        if max(height, self._first_height - 1) < self._highest - depth:
            raise InputError(
                f"cutting {self._path} from block {self._highest} to {height} is deeper than the rollback_depth of "
                f"{depth:,}, so it would lose blocks that no fork has undone. Call keep_level(apps) instead",
                code=ErrorCode.ROLLBACK_TOO_DEEP,
            )
        self._file.truncate(kept.end)
        self._last, self._first_height = kept, MAX if kept == self._start else self._first_height

    def _rewrite(self, earlier: Iterable[Block] | None = None) -> None:
        """If the upgrades to come have changed, or there are blocks to put before its first."""
        genesis = _with_balances_of(self._genesis, self._wanted)
        if genesis != self._genesis or earlier is not None:
            check_same_chain(self._path, self._genesis, genesis, self.height)
            with open_stream(self._path) as existing, writing(self._path, Output.CHAIN, force=True) as out:
                existing.readline()
                out.write(json_line(genesis_record(genesis)))
                out.writelines(json_line(block_record(block)) for block in earlier or ())
                shutil.copyfileobj(existing, out)
            self._refresh()

    def _add(self, blocks: Iterable[Block]) -> None:
        descriptor, first, last = self._file.fileno(), self._first_height, self._last
        try:
            for block in blocks:
                line, written = json_line(block_record(block)), 0
                while written < len(line):
                    written += os.pwrite(descriptor, line[written:], last.end + written)
                last = _Line(block.header.height, block.header.hash, last.end + len(line))
                first = min(first, last.height)
            if last is not self._last:
                os.fsync(descriptor)
        except BaseException:
            with suppress(OSError):
                os.ftruncate(descriptor, self._last.end)
            raise
        self._first_height, self._last, self._highest = first, last, max(self._highest, last.height)

    def _line_at(self, height: int) -> _Line:
        """The last one that is not above that height, or else the genesis's."""
        if height >= self.height:
            return self._last
        with open_stream(self._path) as file:
            line, end = find_boundary(file, self._start.end, lambda line: _parse(self._path, line, 0).height > height)
        return _parse(self._path, line, end) if line else self._start


def _scan(path: str) -> _Contents:
    with open_stream(path) as file:
        line = file.readline()
        if not (line.startswith(b'{"') and line.endswith(b"}\n")):
            raise InputError(f"{path}: only a plain JSON Lines chain can be appended to")
        with values.located(path):
            genesis = read_genesis_record(parse_json(line, LIFTED))
        start = _Line(genesis.height, genesis.hash, len(line))
        if not (last := _last_block(path, file, start.end)):
            return _Contents(genesis, start, MAX, start)
        return _Contents(genesis, start, _parse(path, next(filter(bytes.strip, file)), 0).height, last)


def _last_block(path: str, file: BinaryIO, after: int) -> _Line | None:
    """A crash may have cut the last line short, or left zeros in it."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        end = text.rfind(b"\n") + 1
        with suppress(InputError):  # a block may lack only its line feed
            return _parse(path, text[end:], len(text) + 1)
        while end > after:
            line = text[(start := text.rfind(b"\n", 0, end - 1) + 1) : end]
            if line.strip() and (b"\0" not in line or end < len(text)):
                return _parse(path, line, end)
            end = start
    return None


def _parse(path: str, line: bytes, end: int) -> _Line:
    """No limit on size applies here: the file holds whatever the node accepted."""
    try:
        fields = values.Fields(json.loads(line))
        return _Line(fields.get("height", values.integer), fields.get("hash", values.data), end)
    except (ValueError, RecursionError, InputError):
        raise InputError(f"{path}: the line that starts {line[:40]!r} is not a block") from None


def _with_balances_of(held: Genesis, given: Genesis) -> Genesis:
    """A ledger forgets its opening balances when it hands them over, and the file keeps them."""
    return replace(given, balances=held.balances) if given.balances is None and held.balances is not None else given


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
        self._waiting = -1, _event_lines([(height, events)])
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
        self._waiting = height, (lines := _event_lines(blocks))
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


def _event_lines(blocks: Iterable[tuple[int, list[Event]]]) -> bytes:
    return "".join(json.dumps(event.to_json(height)) + "\n" for height, events in blocks for event in events).encode()


def _is_past(line: bytes, height: int) -> bool:
    """So is a line that is no event."""
    try:
        record = json.loads(line)
        return not ("event" in record and record["height"] <= height)
    except (ValueError, TypeError, LookupError, RecursionError):
        return True
