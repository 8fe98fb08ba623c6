"""`vectors run`."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click

from zbc_apps.chain.output import Output, check_output, writing
from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import read_text
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, progress, reporting
from zbc_apps.interop import vectors as suite
from zbc_apps.interop.compute import KINDS
from zbc_apps.interop.peer import Peer

_SECONDS = options.FiniteFloat(0, 86400, min_open=True)


@click.group()
def vectors() -> None:
    """Conformance vectors."""


@vectors.command()
@click.argument("paths", metavar="[PATH]...", type=click.Path(exists=True, path_type=Path), nargs=-1)
@click.option("--against", metavar="COMMAND", help="Run the cases on a program that speaks the pipe protocol.")
@click.option("--timeout", type=_SECONDS, default=10, show_default=True, help="Seconds for each of its replies.")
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
    against: str | None, timeout: float, known: str | None, junit: str | None, force: bool, **choice: Any
) -> Report:
    """Run the vectors in each PATH, a file or a directory; by default the set shipped with this release."""
    paths = choice.pop("paths") or [suite.shipped_vectors()]
    inputs = [known, *(file for path in paths for file in suite.vector_files(path))]
    if junit is not None:
        check_output(junit, Output.REPORT, inputs=inputs, force=force)  # before a long run, not after it
    cases, results = suite.choose_cases(paths, **choice), []
    with ExitStack() as stack, progress("Running", len(cases)) as advance:
        peer = None if against is None else stack.enter_context(closing(Peer(against, timeout)))
        connect = peer.connect if peer else suite.connect_here
        for result in suite.run_cases(cases, connect, "" if known is None else read_text(known)):
            results.append(result)
            advance(1)
    if junit is not None:
        with writing(junit, Output.REPORT, inputs=inputs, force=force) as out:
            out.write(suite.as_junit(results))
    summary, failure = suite.summarise(results)
    return Report(summary, _lines(summary), failure)


def _lines(summary: Json) -> Iterator[str]:
    yield from ("FAILED {suite}: {name}: {cause}".format(**each) for each in summary["failures"] if not each["known"])
    yield from ("SKIPPED {suite}: {name}".format(**each) for each in summary["skips"] if not each["known"])
    yield from (f"Passes, though listed as known: {title}" for title in summary["known_but_passed"])
    skipped = ", {skipped} skipped" if summary["skipped"] else ""
    known = "; {known} of those are known" if summary["known"] else ""
    yield ("{passed} passed, {failed} failed" + skipped + known).format(**summary)
