"""Chain files: a genesis record, then one record a block."""

import gzip
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgpack

from zbc_apps.chain.chain_records import (
    block_record,
    genesis_record,
    is_genesis_record,
    read_block_record,
    read_genesis_record,
)
from zbc_apps.chain.output import Output, writing
from zbc_apps.chain.source import Chunks, FilePath, Source
from zbc_apps.chain.stream import only_record, read_records
from zbc_apps.chain.values import located
from zbc_apps.consensus.validator import HOSTS_OWN, inspect, trust_signature
from zbc_apps.errors import InputError
from zbc_apps.protocol.blocks import Block, check_bytes
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.limits import USUAL, Limits, check_bet_size, choose, liftable


class ChainReader:
    """Streams a chain in any of its forms."""

    def __init__(self, name: str, chunks: Chunks, limits: Limits = USUAL) -> None:
        self._limits = limits
        self._name = name
        with liftable(), located(self._name):
            self._records = read_records(chunks, limits)
            first = next(filter(None, self._records), None)
            if first is None:
                raise InputError("it is empty: a chain starts with its genesis record")
            with located(first.place):
                self.genesis = read_genesis_record(first.value)

    def blocks(self) -> Iterator[Block | None]:
        """None marks a pause in a pipe's input."""
        with liftable(), located(self._name):
            for record in self._records:
                if record is None:
                    yield None
                    continue
                with located(record.place):
                    if self._repeats_the_genesis(record.value):
                        continue
                    block = check_bet_sizes(read_block_record(record.value, self._limits), self.genesis, self._limits)
                yield block

    def _repeats_the_genesis(self, value: object) -> bool:
        """`tail -f` starts again from the top when a fork cuts the file back."""
        if not is_genesis_record(value):
            return False
        if differences := read_genesis_record(value).differences(self.genesis):
            raise InputError(f"a second genesis record starts here, which differs in {', '.join(differences)}")
        return True


def check_bet_sizes(block: Block, genesis: Genesis, limits: Limits) -> Block:
    for transaction in block.transactions:
        if len(transaction) > limits.bet_bytes:
            games = genesis.rules_at(block.header.height).games
            if inspect(transaction, games, trust_signature) is not HOSTS_OWN:
                check_bet_size(transaction)
    return block


def read_genesis(path: FilePath, *, limits: bool = True) -> Genesis:
    """The genesis of a chain file."""
    with Source(path) as source:
        return ChainReader(source.name, source.chunks(), choose(limits)).genesis


def read_blocks(path: FilePath, *, limits: bool = True) -> Iterator[Block]:
    """The blocks of a chain file, one at a time. `limits=False` lifts the limits on size, for a file that you trust."""
    with Source(path) as source:
        yield from filter(None, ChainReader(source.name, source.chunks(), choose(limits)).blocks())


def encode_block(block: Block) -> bytes:
    """One record of the compact form, for a peer or a store of the host's own."""
    return bytes(msgpack.packb(block_record(block, binary=True)))


def decode_block(record: bytes, *, limits: bool = True) -> Block:
    """From one record, in JSON or the compact form."""
    check_bytes("a block's record", record)
    with liftable():
        return read_block_record(only_record(read_records(iter([record]), choose(limits))).value, choose(limits))


def chain_lines(genesis: Genesis, blocks: Iterable[Block]) -> Iterator[bytes]:
    """A chain as JSON Lines."""
    yield json_line(genesis_record(genesis))
    for block in blocks:
        yield json_line(block_record(block))


def write_chain(
    path: FilePath,
    genesis: Genesis,
    blocks: Iterable[Block],
    *,
    inputs: Iterable[FilePath | None] = (),
    force: bool = False,
) -> None:
    """JSON Lines, or msgpack if the name has `.msgpack`; gzipped if it ends in `.gz`."""
    suffixes = Path(path).suffixes
    with ExitStack() as stack:
        out: Any = stack.enter_context(writing(path, Output.CHAIN, inputs=inputs, force=force))
        if suffixes[-1:] == [".gz"]:
            out = stack.enter_context(gzip.GzipFile("", "wb", 6, out, mtime=0))  # no name or time: same bytes each run
        if ".msgpack" in suffixes:
            out.write(msgpack.packb(genesis_record(genesis, binary=True)))
            out.writelines(msgpack.packb(block_record(block, binary=True)) for block in blocks)
        else:
            out.writelines(chain_lines(genesis, blocks))


def json_line(record: dict[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"
