"""Keeping a chain file in step with a node."""

import json
import mmap
import os
import shutil
from contextlib import suppress
from typing import Self

from zbc_apps.chain.atomic import open_for_writing, replacing
from zbc_apps.chain.chain_files import json_line, read_genesis, write_chain
from zbc_apps.chain.chain_records import block_record, genesis_record
from zbc_apps.chain.source import open_stream
from zbc_apps.chain.values import Fields, integer
from zbc_apps.errors import InputError
from zbc_apps.ledger.pool_ledger import check_same_chain
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.integers import MAX


class ChainWriter:
    """Appends to a JSON Lines chain file, across forks, restarts and failed writes."""

    def __init__(self, path: str | os.PathLike[str], genesis: Genesis) -> None:
        self.height = genesis.height
        """Of the last block in the file. After a crash it can be behind the ledger: append what it lacks."""
        self._start = genesis.height
        self._name = os.fspath(path)
        if not os.path.exists(path) or not os.path.getsize(path):
            write_chain(path, genesis, [])
        with open_stream(path) as existing:
            if existing.read(2) != b'{"' or not existing.readline().endswith(b"}\n"):
                raise InputError(f"{self._name}: only a plain JSON Lines chain can be appended to")
            written = read_genesis(path, limits=False)
            check_same_chain(self._name, written, genesis, height=-1)  # its upgrades are replaced
            if written != genesis:
                with replacing(path) as out:
                    out.write(json_line(genesis_record(genesis)))
                    shutil.copyfileobj(existing, out)
        self._file = open_for_writing(path, "r+b")
        try:
            self.truncate(MAX)
        except BaseException:
            self.close()
            raise

    def append(self, block: Block) -> None:
        """A block at a height that the file has replaces that one and all after it.

        If the disk fails, this raises `OSError` and leaves the file whole, so it can be called again.
        """
        height = block.header.height
        if not self._start < height <= self.height + 1:
            raise InputError(f"block {height} cannot follow the chain file, which ends at {self.height}")
        descriptor = self._file.fileno()
        if height <= self.height or os.fstat(descriptor).st_size != self._end:
            self.truncate(height - 1)
        line, written = json_line(block_record(block)), 0
        try:
            while written < len(line):
                written += os.pwrite(descriptor, line[written:], self._end + written)
        except BaseException:
            with suppress(OSError):  # if this fails too, the next call tries again
                os.ftruncate(descriptor, self._end)
            raise
        self._end += len(line)
        self.height = height

    def truncate(self, height: int) -> None:
        """Drop the blocks above `height`, and any line that a crash cut short."""
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            end, last = text.rfind(b"\n") + 1, self._start
            while start := text.rfind(b"\n", 0, end - 1) + 1:
                if (found := self._height_of(text[start:end], start)) <= height:
                    last = found
                    break
                end = start
        self._file.truncate(end)
        self._end: int = end
        self.height = last

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _height_of(self, line: bytes, offset: int) -> int:
        """No limit on size applies here: the file holds whatever the node accepted."""
        try:
            return Fields(json.loads(line)).get("height", integer)
        except (ValueError, RecursionError, InputError):
            raise InputError(f"{self._name}: the line at byte {offset:,} is not a block") from None
