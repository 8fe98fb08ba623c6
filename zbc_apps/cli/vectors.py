"""`vectors run`."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click

from zbc_apps.chain.output import Output, check_output, writing
from zbc_apps.chain.replies import Json
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, progress, reporting
from zbc_apps.interop.compute import KINDS
from zbc_apps.interop.peer import Peer
from zbc_apps.interop.vectors import choose_cases, connect_here, read_known, run_cases, shipped_vectors, vector_files


@click.group()
def vectors() -> None:
    """Conformance vectors."""


@vectors.command()
@click.argument("paths", metavar="[PATH]...", type=click.Path(exists=True, path_type=Path), nargs=-1)
@click.option("--against", metavar="COMMAND", help="Run the cases on a program that speaks the pipe protocol.")
@click.option(
    "--timeout",
    type=options.FiniteFloat(0, 86400, min_open=True),
    default=10,
    show_default=True,
    help="Seconds for each of its replies.",
)
@click.option("--known", metavar="FILE", help="The cases that may fail or be skipped, one a line.")
@click.option("--junit", metavar="FILE", help="Also write the results as JUnit XML.")
@options.force_option
@click.option("--published-only", is_flag=True, help="Only the cases that rest on rules ZooBC publishes.")
@click.option("--kind", "kinds", multiple=True, type=click.Choice([*KINDS, "chain"]), help="Only cases of this kind.")
@click.option("--game", "games", multiple=True, type=options.GameName(), help="Only cases with no game but these.")
@click.option("--name", "names", multiple=True, help="Only cases with this in their name, or their file's.")
@click.option("--six-games", is_flag=True, help="Only what ZooBC's six games need: no extra game, and no loss limit.")
@reporting
def run(
    paths: tuple[Path, ...],
    against: str | None,
    timeout: float,
    known: str | None,
    junit: str | None,
    force: bool,
    **choice: Any,
) -> Report:
    """Run the vectors in each PATH, a file or a directory; by default the set shipped with this release."""
    paths = paths or (shipped_vectors(),)
    inputs = [known, *(file for path in paths for file in vector_files(path))]
    if junit is not None:
        check_output(junit, Output.REPORT, inputs=inputs, force=force)  # before a long run, not after it
    cases, excused = choose_cases(paths, **choice), set() if known is None else read_known(known)
    with ExitStack() as stack:
        connect = connect_here if against is None else stack.enter_context(closing(Peer(against, timeout))).connect
        done = run_cases(cases, connect, excused, stack.enter_context(progress("Running", len(cases))))
    if junit is not None:
        with writing(junit, Output.REPORT, inputs=inputs, force=force) as out:
            out.write(done.to_junit())
    summary = done.to_json()
    return Report(summary, _lines(summary), done.failure())


def _lines(summary: Json) -> Iterator[str]:
    yield from ("FAILED {suite}: {name}: {cause}".format(**each) for each in summary["failures"] if not each["known"])
    yield from ("SKIPPED {suite}: {name}".format(**each) for each in summary["skips"] if not each["known"])
    yield from (f"Passes, though listed as known: {title}" for title in summary["known_but_passed"])
    skipped = ", {skipped} skipped" if summary["skipped"] else ""
    known = "; {known} of those are known" if summary["known"] else ""
    yield ("{passed} passed, {failed} failed" + skipped + known).format(**summary)
