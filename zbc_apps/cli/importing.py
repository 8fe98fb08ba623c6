"""`import`."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import click

from zbc_apps.chain import values
from zbc_apps.chain.atomic import replacing
from zbc_apps.chain.chain_files import write_chain
from zbc_apps.chain.chain_records import read_rules, read_upgrade
from zbc_apps.chain.importing import NodeChain
from zbc_apps.chain.node_deposits import read_deposits
from zbc_apps.chain.node_tables import NodeTables
from zbc_apps.chain.stream import parse_json
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, progress, reporting, wants_json, warn
from zbc_apps.errors import InputError, quoted
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.parameters import Rules, Upgrade
from zbc_apps.wire.amounts import ZBC, parse_amount

_MOST_NAMED = 20
_WARNINGS = {
    "without a proof": "{:,} blocks have no proof, so replay with --trust, or name its column with --proof-column",
    "open at the start": "{:,} bets were open at the starting block, and are not in the chain; start where none is",
    "multisig children": "{:,} bets are children of multisignature transactions, and may replay only with --trust",
}


def _pool(text: str) -> tuple[int, int]:
    token, _, amount = text.rpartition(":")
    number = values.int64(token) if token.strip() else ZBC
    return number, parse_amount(amount, number)


def _renaming(text: str) -> tuple[str, str]:
    ours, _, theirs = text.partition("=")
    if not theirs.strip():
        raise InputError(f"{quoted(text)} needs an equals sign, then the name that the node uses")
    return ours.strip().lower(), theirs.strip()


_POOL, _RENAMING = options.Parsed("pool", _pool), options.Parsed("renaming", _renaming)
_RULES = options.Parsed("json", lambda text: read_rules(parse_json(os.fsencode(text))))
_UPGRADE = options.Parsed("json", lambda text: read_upgrade(parse_json(os.fsencode(text))))


@click.command("import")
@click.argument("source", type=click.Path(path_type=Path))
@click.argument("chain")
@click.option(
    "--pool",
    type=_POOL,
    metavar="[TOKEN:]AMOUNT",
    multiple=True,
    required=True,
    help=f"An opening pool. {options.STAKE_HELP}",
)
@click.option("--from", "first", type=click.IntRange(0), help="The block to start from; by default the lowest.")
@click.option("--to", "last", type=click.IntRange(0), help="The last block; by default the highest.")
@click.option("--genesis-hash", type=options.HASH, help="Needed only if block 0 is not in the table.")
@click.option("--recorded", metavar="FILE", help="Also write the app table's payouts, for `replay --expect`.")
@click.option("--deposits", metavar="FILE", help="A table of height, token and amount, in atomic units.")
@click.option("--rules", type=_RULES, help="""The chain's parameters, such as '{"envelope": "net"}'.""")
@click.option(
    "--upgrade", type=_UPGRADE, multiple=True, help="""Such as '{"height": 9, "rules": {"envelope": "net"}}'."""
)
@click.option(
    "--table", type=_RENAMING, metavar="ROLE=NAME", multiple=True, help="blocks, nodes, transactions or apps."
)
@click.option(
    "--column", type=_RENAMING, metavar="ROLE.COLUMN=NAME", multiple=True, help="Such as blocks.block_seed=seed."
)
@click.option("--proof-column", metavar="NAME", help="The column of the blocks' VRF proofs.")
@click.option("--skip-lost-bets", is_flag=True, help="Name each bet that cannot be rebuilt, and go on without it.")
@reporting
def import_(
    source: Path,
    chain: str,
    pool: tuple[tuple[int, int], ...],
    first: int | None,
    last: int | None,
    genesis_hash: bytes | None,
    recorded: str | None,
    deposits: str | None,
    rules: Rules | None,
    upgrade: tuple[Upgrade, ...],
    table: tuple[tuple[str, str], ...],
    column: tuple[tuple[str, str], ...],
    proof_column: str | None,
    skip_lost_bets: bool,
) -> Report:
    """Turn a ZooBC node's tables into a chain file. SOURCE is its SQLite file, or a folder of CSV dumps.

    No live node's database has been available to try this on. If it fails, no file is written.
    """
    _check_arguments(source, chain, recorded, deposits, pool, first, last)
    columns = {(ours.partition(".")[0], ours.partition(".")[2]): theirs for ours, theirs in column}
    if proof_column:
        columns["blocks", "proof"] = proof_column
    unplaced, lost = read_deposits(deposits) if deposits else {}, list[str]()

    def checked(blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            advance(1)
            yield block
        if lost and not skip_lost_bets:
            named = "; ".join(lost[:_MOST_NAMED]) + "; and more" * (len(lost) > _MOST_NAMED)
            raise InputError(
                f"bets cannot go in the chain ({len(lost):,} in all): {named}. --skip-lost-bets goes on without them"
            )
        if stray := [height for height in unplaced if genesis.height < height and last is None]:
            raise InputError(f"{deposits} has a deposit at height {min(stray)}, above the last block")

    def write_payout(app_id: int, payout: int) -> None:
        payouts.write(json.dumps({"app_id": str(app_id), "payout": str(payout)}).encode() + b"\n")

    with ExitStack() as stack:
        tables = stack.enter_context(closing(NodeTables(source, dict(table), columns)))
        if recorded:
            if not tables.has("apps"):
                raise InputError(
                    f"--recorded needs the app table, and {source} has none; name it with --table apps=NAME"
                )
            payouts = stack.enter_context(replacing(recorded))
        node = NodeChain(tables, lost.append, write_payout if recorded else None)
        genesis = node.read_genesis(first, genesis_hash, dict(pool), rules or Rules(), upgrade)
        advance = stack.enter_context(progress("Importing", None))
        write_chain(chain, genesis, checked(node.blocks(last, unplaced)))

    counts = node.counts
    warnings = [text.format(counts[name]) for name, text in _WARNINGS.items() if counts[name]]
    for warning in [*(f"left out {each}" for each in lost), *warnings]:
        warn(f"warning: {warning}")
    summary = {"height": genesis.height + counts["blocks"], "bets": counts["bets"], "lost": lost, "warnings": warnings}
    written = (
        f"Wrote {counts['blocks']:,} blocks and {counts['bets']:,} bets to {chain}, up to height {summary['height']}."
    )
    return Report(summary, [] if chain == "-" else [written])


def _check_arguments(
    source: Path,
    chain: str,
    recorded: str | None,
    deposits: str | None,
    pool: tuple[tuple[int, int], ...],
    first: int | None,
    last: int | None,
) -> None:
    if len(dict(pool)) < len(pool):
        raise InputError("--pool gives one token twice")
    if first is not None and last is not None and last < first:
        raise InputError("--to is below --from")
    if recorded == "-" or (chain == "-" and wants_json()):
        raise InputError("only one thing can go to standard output: the chain, or --json")
    inputs = [source, *(source.glob("*.[ct]sv*") if source.is_dir() else ()), *filter(None, [deposits])]
    taken = {os.path.realpath(path) for path in inputs}
    for output in filter(None, (chain, recorded)):
        if os.path.realpath(output) in taken:
            raise InputError(f"{output} would overwrite a file that this command reads or writes")
        taken.add(os.path.realpath(output))
