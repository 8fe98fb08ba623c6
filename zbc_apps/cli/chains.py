"""`generate`, `export` and `import`: commands that write a chain file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from zbc_apps.analysis.queries import PoolQuery
from zbc_apps.chain.chain_files import read_rule_values, read_upgrade, write_chain
from zbc_apps.chain.importing import NodeImport
from zbc_apps.chain.node_tables import NodeTables
from zbc_apps.chain.source import parse_json
from zbc_apps.chain.values import int64
from zbc_apps.cli import options
from zbc_apps.cli.nodes import Node, ledger_or_api_options
from zbc_apps.cli.output import Report, progress, reporting, wants_json, warn
from zbc_apps.errors import InputError
from zbc_apps.node.generate import ChainGenerator, CheatingChainGenerator
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.accounts import format_address
from zbc_apps.wire.limits import BLOCK_ITEMS
from zbc_apps.wire.primitives import ZBC
from zbc_apps.wire.text import parse_amount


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
@options.force_option
@reporting
def generate(
    chain: str, blocks: int, bets: int, seed: int, loss_limit: int, withhold: int | None, force: bool
) -> Report:
    """Write a signed, valid devnet chain.

    It is JSON Lines, or msgpack if the name has .msgpack; gzipped if it ends in .gz; `-` is standard output.
    """
    if withhold is None:
        generator = ChainGenerator(seed, loss_limit)
        return _write(chain, generator.genesis, generator.blocks(blocks, bets), blocks, force)
    cheats = CheatingChainGenerator(seed, loss_limit, withhold)
    data, lines, _ = _write(chain, cheats.genesis, cheats.blocks(blocks, bets), blocks, force)
    producer, friend = cheats.cheat.owner, cheats.friend.account
    planted = [f"Producer {format_address(producer)} withholds", f"for      {format_address(friend)}."]
    return Report({**data, "producer": producer.hex(), "account": friend.hex()}, [*lines, *planted] if lines else [])


@click.command()
@click.argument("chain")
@ledger_or_api_options()
@options.no_limits_option
@options.force_option
@reporting
def export(chain: str, node: Node, no_limits: bool, force: bool) -> Report:
    """Write a ledger's blocks as a chain file that replays to the same root, in any form that generate writes."""
    genesis, blocks = node.chain(limits=not no_limits)
    return _write(chain, genesis, blocks, node.ask(PoolQuery())["height"] - genesis.height, force)


def _pool(text: str) -> tuple[int, int]:
    token, _, amount = text.rpartition(":")
    number = int64(token) if token.strip() else ZBC
    return number, parse_amount(amount, number)


_RULES = options.Parsed("json", lambda text: read_rule_values(parse_json(os.fsencode(text))))
_UPGRADE = options.Parsed("json", lambda text: read_upgrade(parse_json(os.fsencode(text))))


@click.command("import")
@click.argument("source", type=click.Path(path_type=Path))
@click.argument("chain")
@options.pairs_option(
    "--pool", read=_pool, metavar="[TOKEN:]AMOUNT", required=True, help=f"An opening pool. {options.STAKE_HELP}"
)
@click.option("--from", "first", type=click.IntRange(0), help="The block to start from; by default the lowest.")
@click.option("--to", "last", type=click.IntRange(0), help="The last block; by default the highest.")
@click.option("--genesis-hash", type=options.HASH, help="Needed only if block 0 is not in the table.")
@click.option("--recorded", metavar="FILE", help="Also write the app table's payouts, for `replay --expect`.")
@click.option("--deposits", metavar="FILE", help="A table of height, token and amount, in atomic units.")
@click.option("--rules", type=_RULES, default="{}", help="""The chain's parameters, such as '{"envelope": "net"}'.""")
@click.option(
    "--upgrade", "upgrades", type=_UPGRADE, multiple=True, help="""Such as '{"height": 9, "rules": {"min_fee": 1}}'."""
)
@options.pairs_option("--table", metavar="ROLE=NAME", help="blocks, nodes, transactions or apps.")
@options.pairs_option("--column", metavar="ROLE.COLUMN=NAME", help="Such as blocks.block_seed=seed.")
@click.option("--proof-column", metavar="NAME", help="The column of the blocks' VRF proofs.")
@click.option("--skip-lost-bets", is_flag=True, help="Name each bet that cannot be rebuilt, and go on without it.")
@options.force_option
@reporting
def import_(
    source: Path,
    chain: str,
    table: dict[str, str],
    column: dict[str, str],
    proof_column: str | None,
    recorded: str | None,
    force: bool,
    **choices: Any,
) -> Report:
    """Turn a ZooBC node's tables into a chain file. SOURCE is its SQLite file, or a folder of CSV dumps.

    No live node's database has been available to try this on. If it fails, no file is written.
    """
    if recorded == "-" or (chain == "-" and wants_json()):
        raise InputError("only one thing can go to standard output: the chain, or --json")
    if proof_column and column.setdefault("blocks.proof", proof_column) != proof_column:
        raise InputError("--column and --proof-column give 'blocks.proof' twice")
    with closing(NodeTables(source, table, column)) as tables, progress("Importing", None) as advance:
        done = NodeImport(tables=tables, **choices).write(chain, recorded, force, advance)
    for warning in [*(f"left out {each}" for each in done.lost), *done.warnings]:
        warn(f"warning: {warning}")
    written = f"Wrote {done.blocks:,} blocks and {done.bets:,} bets to {chain}, up to height {done.height}."
    return Report(done._asdict(), [] if chain == "-" else [written, f"The envelope is {done.envelope}."])


def _write(path: str, genesis: Genesis, blocks: Iterable[Block], expected: int, force: bool) -> Report:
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
        write_chain(path, genesis, counted(), force=force)
    summary = {"height": genesis.height + count, "genesis_hash": genesis.genesis_hash.hex()}
    return Report(summary, [] if path == "-" else [f"Wrote {count:,} blocks to {path}."])
