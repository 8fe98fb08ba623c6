"""`generate` and `export`: commands that write a chain file."""

from collections.abc import Iterable, Iterator

import click

from zbc_apps.cli import options
from zbc_apps.cli.output import Report, progress, reporting, wants_json
from zbc_apps.devnet.generate import ChainGenerator
from zbc_apps.errors import InputError
from zbc_apps.formats.chain_files import write_chain
from zbc_apps.host.module import Module
from zbc_apps.primitives.limits import BLOCK_ITEMS
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.genesis import Genesis


@click.command()
@click.argument("chain")
@click.option("--blocks", type=click.IntRange(0, 10**9), default=100, show_default=True)
@click.option("--bets", type=click.IntRange(0, BLOCK_ITEMS), default=10, show_default=True, help="In each block.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same arguments give the same bytes.")
@options.loss_limit_option
@reporting
def generate(chain: str, blocks: int, bets: int, seed: int, loss_limit: int) -> Report:
    """Write a signed, valid devnet chain.

    It is JSON Lines, or msgpack if the name has .msgpack; gzipped if it ends in .gz; `-` is standard output.
    """
    generator = ChainGenerator(seed, loss_limit)
    return _write(chain, generator.genesis, generator.blocks(blocks, bets), blocks)


@click.command()
@click.argument("chain")
@options.ledger_option
@reporting
def export(chain: str, db: str) -> Report:
    """Write a ledger's blocks as a chain file that replays to the same root, in any form that generate writes."""
    with Module(db) as module:
        reader = module.read()
        return _write(chain, module.genesis, reader.blocks(), reader.tip.height - module.genesis.height)


def _write(path: str, genesis: Genesis, blocks: Iterable[Block], count: int) -> Report:
    def counted() -> Iterator[Block]:
        for block in blocks:
            advance(1)
            yield block

    if path == "-" and wants_json():
        raise InputError("the chain and --json cannot both go to standard output")
    with progress("Writing", count) as advance:
        write_chain(path, genesis, counted())
    summary = {"height": genesis.height + count, "genesis_hash": genesis.genesis_hash.hex()}
    return Report(summary, [] if path == "-" else [f"Wrote {count:,} blocks to {path}."])
