"""Chain files: a genesis record, then one record a block."""

import gzip
import json
import mmap
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import msgpack

from zbc_apps.consensus.validator import HOSTS_OWN, inspect, trust_signature
from zbc_apps.errors import InputError
from zbc_apps.formats.atomic import open_for_writing, replacing
from zbc_apps.formats.chain_records import block_record, genesis_record, read_block_record, read_genesis_record
from zbc_apps.formats.parsed import located
from zbc_apps.formats.source import Source, open_stream
from zbc_apps.formats.stream import parse_json, read_records
from zbc_apps.primitives import limits
from zbc_apps.primitives.integers import MAX
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.genesis import Genesis


class ChainReader:
    """Streams a chain in any of its forms."""

    def __init__(self, source: Source) -> None:
        self._name = source.name
        with located(self._name):
            self._records = read_records(source.chunks())
            first = next(filter(None, self._records), None)
            if first is None:
                raise InputError("it is empty: a chain starts with its genesis record")
            with located(first.place):
                self.genesis = read_genesis_record(first.value)

    def blocks(self) -> Iterator[Block | None]:
        """None marks a pause in a pipe's input."""
        with located(self._name):
            for record in self._records:
                if record is None:
                    yield None
                    continue
                with located(record.place):
                    block = read_block_record(record.value)
                    self._check_bet_sizes(block)
                yield block

    def _check_bet_sizes(self, block: Block) -> None:
        games = self.genesis.rules_at(block.header.height).games
        for transaction in block.transactions:
            if len(transaction) > limits.BET_BYTES and inspect(transaction, games, trust_signature) is not HOSTS_OWN:
                limits.check_bet_size(transaction)


def read_genesis(path: str | os.PathLike[str]) -> Genesis:
    """The genesis of a chain file."""
    with Source(path) as source:
        return ChainReader(source).genesis


def read_blocks(path: str | os.PathLike[str]) -> Iterator[Block]:
    """The blocks of a chain file, one at a time."""
    with Source(path) as source:
        yield from filter(None, ChainReader(source).blocks())


def chain_lines(genesis: Genesis, blocks: Iterable[Block]) -> Iterator[bytes]:
    """A chain as JSON Lines."""
    yield _json_line(genesis_record(genesis))
    for block in blocks:
        yield _json_line(block_record(block))


def write_chain(path: str | os.PathLike[str], genesis: Genesis, blocks: Iterable[Block]) -> None:
    """JSON Lines, or msgpack if the name has `.msgpack`; gzipped if it ends in `.gz`."""
    suffixes = Path(path).suffixes
    with ExitStack() as stack:
        out: Any = stack.enter_context(replacing(path))
        if suffixes[-1:] == [".gz"]:
            out = stack.enter_context(gzip.GzipFile("", "wb", 6, out, mtime=0))  # no name or time: same bytes each run
        if ".msgpack" in suffixes:
            out.write(msgpack.packb(genesis_record(genesis, binary=True)))
            out.writelines(msgpack.packb(block_record(block, binary=True)) for block in blocks)
        else:
            out.writelines(chain_lines(genesis, blocks))


class ChainWriter:
    """Keeps a JSON Lines chain file in step with a node, across forks and restarts."""

    def __init__(self, path: str | os.PathLike[str], genesis: Genesis) -> None:
        self.height = genesis.height
        """Of the last block in the file. After a crash it can be behind the ledger: append what it lacks."""
        self._start = genesis.height
        if not os.path.exists(path) or not os.path.getsize(path):
            write_chain(path, genesis, [])
        with open_stream(path) as existing, located(os.fspath(path)):
            first_line = existing.readline(limits.RECORD_BYTES)
            if not (first_line.startswith(b'{"') and first_line.endswith(b"}\n")):
                raise InputError("only a plain JSON Lines chain can be appended to")
            written = read_genesis_record(parse_json(first_line))
            if differences := set(written.differences(genesis)) - {"upgrades"}:
                raise InputError(f"it is of another chain: its genesis differs in {', '.join(sorted(differences))}")
            if written != genesis:  # an upgrade has been scheduled since
                with replacing(path) as out:
                    out.write(_json_line(genesis_record(genesis)))
                    shutil.copyfileobj(existing, out)
        self._file = open_for_writing(path, "a+b")
        self.truncate(MAX)

    def append(self, block: Block) -> None:
        """A block at a height that the file has replaces that one and all after it."""
        height = block.header.height
        if not self._start < height <= self.height + 1:
            raise InputError(f"block {height} cannot follow the chain file, which ends at {self.height}")
        if height <= self.height:
            self.truncate(height - 1)
        self._file.write(_json_line(block_record(block)))
        self._file.flush()
        self.height = height

    def truncate(self, height: int) -> None:
        """Drop the blocks above `height`, and any line that a crash cut short."""
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            end, last = text.rfind(b"\n") + 1, self._start
            while start := text.rfind(b"\n", 0, end - 1) + 1:
                found = read_block_record(parse_json(text[start:end])).header.height
                if found <= height:
                    last = found
                    break
                end = start
        self._file.truncate(end)
        self.height = last

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


def _json_line(record: dict[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"
