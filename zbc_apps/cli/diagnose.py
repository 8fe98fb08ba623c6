"""`diagnose`."""

import os
from typing import Any

import click

from zbc_apps.analysis import diagnose as analysis
from zbc_apps.analysis.plugin_writer import check_directory, write_plugin
from zbc_apps.chain.chain_files import ChainReader
from zbc_apps.chain.recorded import Recording
from zbc_apps.chain.source import Source
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, progress, reporting, table
from zbc_apps.errors import InputError
from zbc_apps.wire.limits import choose


@click.command()
@click.argument("chain")
@click.option("--expect", metavar="FILE", required=True, help="The payouts or events that a node recorded.")
@click.option("--plugin", type=options.DIRECTORY, help="Write a package of the explained games there, and rules.json.")
@options.no_limits_option
@click.option("--force", is_flag=True, help="Write the plug-in even if its directory is not empty.")
@reporting
def diagnose(chain: str, expect: str, plugin: str | None, no_limits: bool, force: bool) -> Report:
    """Look for the envelope and the formulas that give a node's record of a chain.

    It exits with 0 whatever it finds. Signatures and proofs are not checked.
    """
    if expect == "-" or (os.path.exists(expect) and not os.path.isfile(expect)):
        raise InputError("--expect takes a plain file, as it is read twice")
    if plugin:
        check_directory(plugin, force)
    with progress("Checking the record", None):
        recording = Recording(expect)
    with Source(chain) as source:
        reader = ChainReader(source.name, source.chunks(), choose(not no_limits))
        found = analysis.diagnose(reader.genesis, filter(None, reader.blocks()), recording, progress)
    rows = [_row(each, reader.genesis.rules.resolve_delay) for each in found.games]
    reply = {
        "envelope": found.envelope,
        "envelopes": found.envelopes,
        "games": rows,
        "not_compared": found.not_compared,
    }
    cells = [(row["game"], f"{row['bets']:,}", row["verdict"], _detail(row)) for row in rows]
    lines = [*table([("Game", "Bets", "Verdict", ""), *cells], "<><<"), "", _envelope_line(found.envelopes)]
    lines += [f"Undecided in {row['game']}: {'; '.join(row['undecided'])}." for row in rows if row["undecided"]]
    lines += [f"Not compared: {gap}." for gap in found.not_compared]
    if plugin:
        written = write_plugin(plugin, reader.genesis, found, inputs=[chain, expect], force=force)
        reply |= written._asdict()
        lines += ["", f"Wrote the package and rules.json to {plugin}."]
        lines += [f"Left out, as no plug-in or rule can express it: {each}." for each in written.left_out]
    return Report(reply, lines)


def _row(finding: analysis.Finding, delay: int) -> dict[str, Any]:
    departures = finding.formula.departures(delay) if finding.formula else []
    return finding._asdict() | {"formula": "; ".join(departures) or None}


def _detail(row: dict[str, Any]) -> str:
    if row["verdict"] == "explained":
        return f"{row['formula']}; the chance that this is luck is at most {row['luck']:.1e}"
    return f"about {row['more_bets']:,} more bets would tell" if row["more_bets"] else ""


def _envelope_line(fitting: list[str] | None) -> str:
    if fitting is None:
        return "The envelope is unknown."
    if not fitting:
        return "No envelope gives the recorded payments. A pool, a deposit or an upgrade may be missing."
    return f"The envelope is {' or '.join(fitting)}" + (": the record cannot tell which." if fitting[1:] else ".")
