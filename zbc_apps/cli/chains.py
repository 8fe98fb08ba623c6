"""`generate` and `export`: commands that write a chain file."""

from collections.abc import Iterable, Iterator

import click

from zbc_apps.chain.chain_files import write_chain
from zbc_apps.cli import options
from zbc_apps.cli.nodes import Node, ledger_or_api_options
from zbc_apps.cli.output import Report, progress, reporting, wants_json
from zbc_apps.errors import InputError
from zbc_apps.node.cheating import CheatingChainGenerator
from zbc_apps.node.generate import ChainGenerator
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.address import format_address
from zbc_apps.wire.limits import BLOCK_ITEMS


@click.command()
@click.argument("chain")
@click.option("--blocks", type=click.IntRange(0, 10**9), default=100, show_default=True)
@click.option("--bets", type=click.IntRange(0, BLOCK_ITEMS), default=10, show_default=True, help="In each block.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same arguments give the same bytes.")
@options.loss_limit_option
@click.option(
    "--withhold",
    type=click.IntRange(0, 100),
    metavar="PERCENT",
    help="Plant a producer who hides this share of a friend's lost coin flips, for `fairness` to find.",
)
@reporting
def generate(chain: str, blocks: int, bets: int, seed: int, loss_limit: int, withhold: int | None) -> Report:
    """Write a signed, valid devnet chain.

    It is JSON Lines, or msgpack if the name has .msgpack; gzipped if it ends in .gz; `-` is standard output.
    """
    if withhold is None:
        generator = ChainGenerator(seed, loss_limit)
        return _write(chain, generator.genesis, generator.blocks(blocks, bets), blocks)
    cheats = CheatingChainGenerator(seed, loss_limit, withhold)
    data, lines, _ = _write(chain, cheats.genesis, cheats.blocks(blocks, bets), blocks)
    producer, friend = cheats.cheat.owner, cheats.friend.account
    planted = [f"Producer {format_address(producer)} withholds", f"for      {format_address(friend)}."]
    return Report({**data, "producer": producer.hex(), "account": friend.hex()}, [*lines, *planted] if lines else [])


@click.command()
@click.argument("chain")
@ledger_or_api_options()
@options.no_limits_option
@reporting
def export(chain: str, node: Node, no_limits: bool) -> Report:
    """Write a ledger's blocks as a chain file that replays to the same root, in any form that generate writes."""
    genesis, blocks = node.chain(limits=not no_limits)
    return _write(chain, genesis, blocks, node.pools()["height"] - genesis.height)


def _write(path: str, genesis: Genesis, blocks: Iterable[Block], expected: int) -> Report:
    count = 0

    def counted() -> Iterator[Block]:
        nonlocal count
        for block in blocks:
            advance(1)
            count += 1
            yield block

    if path == "-" and wants_json():
        raise InputError("the chain and --json cannot both go to standard output")
    with progress("Writing", expected) as advance:
        write_chain(path, genesis, counted())
    summary = {"height": genesis.height + count, "genesis_hash": genesis.genesis_hash.hex()}
    return Report(summary, [] if path == "-" else [f"Wrote {count:,} blocks to {path}."])
