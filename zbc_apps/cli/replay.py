"""`replay` and `diagnose`: going through a chain file, and holding it against what a node recorded."""

import json
import signal
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from typing import Any

import click

from zbc_apps.chain.ahead import Pause
from zbc_apps.chain.bulk import Progress
from zbc_apps.chain.chain_files import ChainReader
from zbc_apps.chain.follow import check_followable
from zbc_apps.chain.follow import follow as follow_file
from zbc_apps.chain.lines import EventsFile
from zbc_apps.chain.recorded import Divergence, Recording
from zbc_apps.chain.replay import NoOpCount, Replica
from zbc_apps.chain.replies import Json, pools_json
from zbc_apps.chain.source import Source
from zbc_apps.cli import options
from zbc_apps.cli.hosting import address_options, needing_the_server, until_signalled
from zbc_apps.cli.options import ledger_option
from zbc_apps.cli.output import Report, labelled, pool_lines, progress, reporting, table, wants_json, warn
from zbc_apps.errors import InputError, VerificationFailed
from zbc_apps.host.inspector import available_cores
from zbc_apps.host.location import Location
from zbc_apps.protocol.blocks import Block
from zbc_apps.wire.limits import Limits, choose

_SMALL_FILE = 2**17
"""Below this size, workers take longer to start than they save."""


@click.command()
@click.argument("chain")
@ledger_option("The ledger's directory; by default a temporary one.", required=False)
@click.option("--events", metavar="FILE", help="Write the events to this file, or continue it.")
@click.option("--trust", is_flag=True, help="Skip signatures and proofs. The ledger remembers which heights.")
@click.option("--reorg", is_flag=True, help="At a fork, switch to the file's branch.")
@click.option("--jobs", type=click.IntRange(1, 256), help="Processes for signatures and proofs; by default one a core.")
@click.option("--expect-root", type=options.HASH, help="Fail unless the ledger ends at this root.")
@click.option("--expect", metavar="FILE", help="Compare with the events or payouts that a node recorded.")
@click.option(
    "--expect-heights", type=(int, int), metavar="FIRST LAST", help="Compare the events of these heights only."
)
@click.option(
    "--keep", type=options.INTEGER, metavar="N", help="Prune the history that is over N blocks below the tip."
)
@click.option(
    "--follow", is_flag=True, help="Keep following the file as a host writes it, through forks, until stopped."
)
@click.option("--port", type=click.IntRange(0, 65535), help="With --follow: serve the API and the explorer meanwhile.")
@address_options
@options.no_limits_option
@options.force_option
@reporting
def replay(
    chain: str,
    db: Location | None,
    events: str | None,
    trust: bool,
    reorg: bool,
    jobs: int | None,
    expect_root: bytes | None,
    expect: str | None,
    expect_heights: tuple[int, int] | None,
    keep: int | None,
    follow: bool,
    port: int | None,
    no_limits: bool,
    force: bool,
    **address: Any,
) -> Report:
    """Apply a chain file (`-` for standard input) to a ledger, and report its tip.

    Blocks that the ledger holds are skipped, so running it again resumes. An invalid block stops it,
    with every earlier block kept.
    """
    if events == "-":
        raise InputError("--events takes a file's name, not `-`")
    if port is not None and not follow:
        raise InputError("--port goes with --follow")
    if expect_heights and expect is None:
        raise InputError("--expect-heights goes with --expect")
    if follow:
        check_followable(chain)
    recording = None if expect is None else Recording(expect)
    with ExitStack() as stack:
        # A polite kill then unwinds as Ctrl-C does, which removes a temporary ledger.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        source, limits = stack.enter_context(Source(chain)), choose(not no_limits)
        chain_reader = ChainReader(source.name, source.chunks(), limits)
        genesis, is_small = chain_reader.genesis, source.size is not None and source.size < _SMALL_FILE
        replica = Replica(
            db or stack.enter_context(tempfile.TemporaryDirectory(prefix="zbc-apps-")),
            genesis,
            trust=trust,
            reorg=reorg or follow,
            jobs=jobs or (1 if is_small else available_cores()),
            keep=keep,
            events=stack.enter_context(closing(EventsFile(events, [chain, expect], force))) if events else None,
        )
        stack.enter_context(replica)
        if follow:
            _follow(replica, chain, limits, port, address)
        else:
            replica.replay(genesis, stack.enter_context(closing(_with_progress(source, chain_reader.blocks()))))
            replica.free_disk()

        reader, done, noops = replica.read(), replica.progress, replica.noops
        counts = {"applied": done.applied, "skipped": done.skipped, "verified": done.verified}
        status: Json = {**pools_json(reader), **counts}
        status |= {"noops": noops.by_game, "warnings": [*status["warnings"], *noops.warnings()]}
        lines = [_summary(done, trust), "", *pool_lines(status), *_noop_lines(noops)]
        if recording:
            start = genesis.height if replica.created else done.first_applied or genesis.height
            if divergence := recording.first_divergence(reader, start, expect_heights):
                return _report_divergence(status, divergence, recording.tally(reader, expect_heights), noops)
            covered = recording.coverage(reader, start, expect_heights)
            status |= covered._asdict()
            lines += ["", f"The replay agrees with {covered.compared:,} records of {expect}."]
            if covered.not_compared:
                lines.append(f"Not compared: {'; '.join(covered.not_compared)}.")
    if expect_root is not None and expect_root.hex() != status["root"]:
        return Report(status, lines, VerificationFailed(f"the root is {status['root']}, not {expect_root.hex()}"))
    return Report(status, lines, None if follow else replica.shortfall())


def _follow(replica: Replica, chain: str, limits: Limits, port: int | None, address: Json) -> None:
    with until_signalled() as stop, ExitStack() as stack:
        if port is not None:
            with needing_the_server():
                from zbc_apps.server import serving_replica
            url = stack.enter_context(serving_replica(replica, port=port, stop=stop, **address))
            banner = f"Following the chain, and serving it read-only on {url}"
            warn(banner) if wants_json() else print(banner, flush=True)
        follow_file(replica, chain, limits, stop, warn)


def _with_progress(source: Source, blocks: Iterator[Block | None]) -> Generator[Block | Pause, None, None]:
    with progress("Replaying", source.size) as advance:
        shown = 0
        for block in blocks:
            advance(source.position - shown)
            shown = source.position
            yield block or Pause.FOR_NOW


def _summary(done: Progress, trust: bool) -> str:
    checks = "on trust" if trust else "with every signature and proof checked"
    held = f"; skipped {done.skipped:,} already held or pruned" if done.skipped else ""
    verified = f"; verified {done.verified:,} that were trusted" if done.verified else ""
    return f"Applied {done.applied:,} blocks {checks}{held}{verified}."


def _noop_lines(noops: NoOpCount) -> list[str]:
    rows = [
        (game, reason, f"{n:,}") for game, reasons in sorted(noops.by_game.items()) for reason, n in reasons.items()
    ]
    lines = ["", *table([("Game", "No-op", "Count"), *rows], "<<>")] if rows else []
    return lines + [line for warning in noops.warnings() for line in ("", f"Warning: {warning}.")]


def _report_divergence(
    status: dict[str, object], divergence: Divergence, tally: dict[str, dict[str, int]], noops: NoOpCount
) -> Report:
    cause, recorded, replayed, receipt = divergence
    lines = labelled(("Recorded", json.dumps(recorded)), ("Replayed", json.dumps(replayed)))
    if receipt:
        from zbc_apps.cli.receipts import tell_story  # it loads every query, which slows a replay's start

        lines += ["", *tell_story(receipt)]
    rows = [(game, *(f"{count:,}" for count in counts.values())) for game, counts in tally.items()]
    lines += ["", *table([("Game", "Compared", "Differ", "No-ops here"), *rows], "<>>>"), *_noop_lines(noops)]
    heights = [side["height"] for side in (recorded, replayed) if side and "height" in side]
    failure = VerificationFailed(f"first difference: {cause}", height=min(heights, default=None))
    return Report(
        status | {"recorded": recorded, "replayed": replayed, "receipt": receipt, "differences": tally}, lines, failure
    )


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
    from zbc_apps.analysis import diagnose as analysis  # NumPy is slow to load
    from zbc_apps.analysis.plugin_writer import check_directory, write_plugin

    if plugin:
        check_directory(plugin, force)
    with progress("Checking the record", None):
        recording = Recording(expect)
    with Source(chain) as source:
        reader = ChainReader(source.name, source.chunks(), choose(not no_limits))
        found = analysis.diagnose(reader.genesis, filter(None, reader.blocks()), recording, progress)
    reply = found.to_json(reader.genesis.rules.resolve_delay)
    rows = reply["games"]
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


def _detail(row: Json) -> str:
    if row["verdict"] == "explained":
        return f"{row['formula']}; the chance that this is luck is at most {row['luck']:.1e}"
    return f"about {row['more_bets']:,} more bets would tell" if row["more_bets"] else ""


def _envelope_line(fitting: list[str] | None) -> str:
    if fitting is None:
        return "The envelope is unknown."
    if not fitting:
        return "No envelope gives the recorded payments. A pool, a deposit or an upgrade may be missing."
    return f"The envelope is {' or '.join(fitting)}" + (": the record cannot tell which." if fitting[1:] else ".")
