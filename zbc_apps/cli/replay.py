"""`replay`."""

import json
import os
import signal
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from typing import BinaryIO

import click

from zbc_apps.chain.ahead import CheckAhead
from zbc_apps.chain.atomic import open_for_writing
from zbc_apps.chain.chain_files import ChainReader
from zbc_apps.chain.committer import OnCommit
from zbc_apps.chain.noops import NoOpCount
from zbc_apps.chain.recorded import Divergence, Recording
from zbc_apps.chain.replay import Replay
from zbc_apps.chain.replies import pools_json
from zbc_apps.chain.source import Source
from zbc_apps.chain.workers import collect_garbage_rarely
from zbc_apps.cli import options
from zbc_apps.cli.following import keep_up, running
from zbc_apps.cli.hosting import address_options
from zbc_apps.cli.nodes import ledger_option
from zbc_apps.cli.output import Report, labelled, progress, reporting, table
from zbc_apps.cli.queries import pool_lines, pool_warnings
from zbc_apps.cli.story import tell_story
from zbc_apps.errors import InputError, VerificationFailed
from zbc_apps.host.inspector import available_cores
from zbc_apps.host.location import Location
from zbc_apps.host.module import Module, ledger_of
from zbc_apps.ledger.pool_ledger import PoolLedger
from zbc_apps.ledger.pruning import check_keep
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.events import Event
from zbc_apps.wire import limits

_SMALL_FILE = 2**17
"""Below this size, workers take longer to start than they save."""


@click.command()
@click.argument("chain")
@ledger_option("The ledger's directory; by default a temporary one.", required=False)
@click.option("--events", metavar="FILE", help="Overwrite this file with the events that this run applies.")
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
    host: str,
    allow_host: tuple[str, ...],
    no_limits: bool,
) -> Report:
    """Apply a chain file (`-` for standard input) to a ledger, and report its tip.

    Blocks that the ledger holds are skipped, so running it again resumes. An invalid block stops it,
    with every earlier block kept.
    """
    collect_garbage_rarely()
    _check_distinct(events, chain, expect)
    if port is not None and not follow:
        raise InputError("--port goes with --follow")
    if follow and (chain == "-" or os.path.exists(chain) != os.path.isfile(chain)):
        raise InputError("--follow takes a plain file, as it must see the file being cut back")
    recording = None if expect is None else Recording(expect)
    with ExitStack() as stack:
        # A polite kill then unwinds as Ctrl-C does, which removes a temporary ledger.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        source = stack.enter_context(Source(chain))
        chain_reader = ChainReader(source.name, source.chunks(), limits.choose(not no_limits))
        if keep is not None:
            check_keep(keep, chain_reader.genesis)
        if jobs is None:
            jobs = 1 if source.size is not None and source.size < _SMALL_FILE else available_cores()
        ahead = stack.enter_context(closing(CheckAhead(chain_reader.genesis, trust, jobs)))
        events_file = None if events is None else stack.enter_context(open_for_writing(events, "ab"))
        directory = db or stack.enter_context(tempfile.TemporaryDirectory(prefix="zbc-apps-"))
        ledger = ledger_of(module := stack.enter_context(Module(directory, chain_reader.genesis)))
        on_commit = None if events_file is None else _event_writer(events_file, ledger)
        run = Replay(ledger, ahead, reorg or follow, on_commit, keep)
        if follow:
            with running(module, host, port, allow_host) as stop:
                keep_up(run, chain, not no_limits, stop)
        else:
            run.run(stack.enter_context(closing(_with_progress(source, chain_reader.blocks()))))
            run.free_disk()

        reader = module.read()
        status = {**pools_json(reader), "applied": run.applied, "skipped": run.skipped, "verified": run.verified}
        status |= {"noops": run.noops.by_game, "warnings": [*pool_warnings(status), *run.noops.warnings()]}
        lines = [_summary(run, trust), "", *pool_lines(status), *_noop_lines(run.noops)]
        if recording:
            start = ledger.genesis.height if ledger.created else run.first_applied or ledger.genesis.height
            if divergence := recording.first_divergence(reader, start, expect_heights):
                return _report_divergence(status, divergence, recording.tally(reader, expect_heights), run.noops)
            lines += ["", f"The replay agrees with {expect}."]
    if expect_root is not None and expect_root.hex() != status["root"]:
        return Report(status, lines, VerificationFailed(f"the root is {status['root']}, not {expect_root.hex()}"))
    return Report(status, lines)


def _check_distinct(events: str | None, chain: str, expect: str | None) -> None:
    if "-" in (events, expect):
        raise InputError("--events and --expect take a file's name, not `-`")
    if expect is not None and os.path.exists(expect) and not os.path.isfile(expect):
        raise InputError("--expect takes a plain file, as it is read twice")
    for name in ("/dev/stdin" if chain == "-" else chain, expect):
        if events and name and os.path.isfile(events) and os.path.exists(name) and os.path.samefile(events, name):
            raise InputError(f"--events would overwrite {name}, which this run reads")


def _event_writer(out: BinaryIO, ledger: PoolLedger) -> OnCommit:
    """The file is emptied only now that the ledger is open, so a refused run leaves it as it was."""

    def write(height: int, events: list[Event]) -> None:
        out.write("".join(json.dumps(event.to_json(height)) + "\n" for event in events).encode())
        out.flush()

    if os.fstat(out.fileno()).st_size:
        out.truncate(0)
    if ledger.created:
        write(ledger.genesis.height, list(ledger.state().events(ledger.genesis.height)))
    return write


def _with_progress(source: Source, blocks: Iterator[Block | None]) -> Generator[Block | None, None, None]:
    with progress("Replaying", source.size) as advance:
        shown = 0
        for block in blocks:
            advance(source.position - shown)
            shown = source.position
            yield block


def _summary(run: Replay, trust: bool) -> str:
    checks = "on trust" if trust else "with every signature and proof checked"
    held = f"; skipped {run.skipped:,} already held" if run.skipped else ""
    verified = f"; verified {run.verified:,} that were trusted" if run.verified else ""
    return f"Applied {run.applied:,} blocks {checks}{held}{verified}."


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
        lines += ["", *tell_story(receipt)]
    rows = [(game, f"{counts['compared']:,}", f"{counts['differ']:,}") for game, counts in tally.items()]
    lines += ["", *table([("Game", "Compared", "Differ"), *rows], "<>>"), *_noop_lines(noops)]
    heights = [side["height"] for side in (recorded, replayed) if side and "height" in side]
    failure = VerificationFailed(f"first difference: {cause}", height=min(heights, default=None))
    return Report(
        status | {"recorded": recorded, "replayed": replayed, "receipt": receipt, "differences": tally}, lines, failure
    )
