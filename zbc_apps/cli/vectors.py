"""`vectors run`, `export` and `fuzz`."""

import math
import random
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from zbc_apps.chain.output import Output, check_output, writing
from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import read_text
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, progress, reporting
from zbc_apps.errors import VerificationFailed
from zbc_apps.interop import vectors as suite
from zbc_apps.interop.compute import KINDS
from zbc_apps.interop.fuzz import save, search, shrink
from zbc_apps.interop.peer import Peer

_timeout_option = click.option(
    "--timeout",
    type=options.FiniteFloat(0, 86400, min_open=True),
    default=10,
    show_default=True,
    help="Seconds for each of the program's replies.",
)
_six_games_option = click.option(
    "--six-games", is_flag=True, help="Only what ZooBC's six games need: no extra game, and no loss limit."
)


@click.group()
def vectors() -> None:
    """Test another implementation against this one."""


@vectors.command()
@click.argument("paths", metavar="[PATH]...", type=click.Path(exists=True, path_type=Path), nargs=-1)
@click.option("--against", metavar="COMMAND", help="Run the cases on a program that speaks the pipe protocol.")
@_timeout_option
@click.option("--set", "pinned", type=options.HASH, help="Run nothing unless the chosen cases have this digest.")
@click.option("--known", metavar="FILE", help="The cases that may fail or be skipped, one a line.")
@click.option("--junit", metavar="FILE", help="Also write the results as JUnit XML.")
@options.force_option
@click.option("--published-only", is_flag=True, help="Only the cases that rest on rules ZooBC publishes.")
@click.option("--kind", "kinds", multiple=True, type=click.Choice([*KINDS, "chain"]), help="Only cases of this kind.")
@click.option("--game", "games", multiple=True, type=options.GameName(), help="Only cases with no game but these.")
@click.option("--name", "names", multiple=True, help="Only cases with this in their name, or their file's.")
@_six_games_option
@reporting
def run(
    against: str | None, timeout: float, known: str | None, junit: str | None, force: bool, **choice: Any
) -> Report:
    """Run the vectors in each PATH, a file or a directory; by default the set shipped with this release."""
    paths = choice.pop("paths") or [suite.shipped_vectors()]
    peer = None if against is None else Peer(against, timeout)
    inputs = [known, *(peer.arguments if peer else ()), *(file for path in paths for file in suite.vector_files(path))]
    if junit is not None:
        check_output(junit, Output.REPORT, inputs=inputs, force=force)  # before a long run, not after it
    cases, results = suite.choose_cases(paths, **choice), []
    with peer or nullcontext(), progress("Running", len(cases)) as advance:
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
    for each in summary["failures"]:
        yield from () if each["known"] else _indented("FAILED {suite}: {name}: {cause}".format(**each))
    skips = (each for each in summary["skips"] if each["run"] and not each["known"])
    yield from ("SKIPPED {suite}: {name}".format(**each) for each in skips)
    yield from (f"Passes, though listed as known: {title}" for title in summary["known_but_passed"])
    skipped = ", {skipped} skipped" if summary["skipped"] else ""
    known = "; {known} of those are known" if summary["known"] else ""
    yield f"Set {summary['set']}"
    yield ("{passed} passed, {failed} failed" + skipped + known).format(**summary)


def _indented(text: str) -> list[str]:
    """A program's own output must not pass for a line of the report."""
    return text.replace("\n", "\n    ").split("\n")


@vectors.command()
@click.argument("directory", metavar="DIR", type=options.DIRECTORY)
@click.option("--force", is_flag=True, help="Replace the files there that differ.")
@reporting
def export(directory: str, force: bool) -> Report:
    """Write the set shipped with this release, and its JSON Schema."""
    cases = suite.export_vectors(Path(directory), force)
    digest = suite.set_digest(cases)
    return Report({"set": digest, "cases": len(cases)}, [f"Set {digest}", f"{len(cases)} cases are in {directory}"])


@vectors.command()
@click.option("--against", metavar="COMMAND", required=True, help="A program that speaks the pipe protocol.")
@click.option("--seed", type=options.INTEGER, help="The same seed gives the same chains; by default a new one.")
@click.option("--seconds", type=options.FiniteFloat(0, min_open=True), help="How long to search; by default 60.")
@click.option("--blocks", type=click.IntRange(1), help="Search this many blocks, by default however long that takes.")
@click.option("--output", metavar="FILE", help="For a difference; by default a new file here, named fuzz-*.json.")
@options.force_option
@_six_games_option
@_timeout_option
@reporting
def fuzz(
    against: str,
    seed: int | None,
    seconds: float | None,
    blocks: int | None,
    output: str | None,
    force: bool,
    six_games: bool,
    timeout: float,
) -> Report:
    """Compare a program with this module on random chains, and shrink a difference to a vector."""
    seed = random.randrange(10**9) if seed is None else seed
    seconds = seconds or (math.inf if blocks else 60)
    with Peer(against, timeout) as peer, progress(f"Comparing, with the seed {seed}", blocks) as advance:
        if output is not None:
            check_output(output, Output.CHAIN, inputs=peer.arguments, force=force)  # before a long run, not after it
        compared, found = search(peer.connect, seed, six_games, seconds, blocks or math.inf, advance)
        if found is None:
            return Report({"blocks": compared, "seed": seed}, [f"{compared:,} blocks agree, with the seed {seed}"])
        found = shrink(found, peer.connect)
    path = save(found, seed, output, force)
    data = {"blocks": compared, "seed": seed, "output": path, "shrunk_to": found.blocks, "cause": found.failure.cause}
    lines = [f"With the seed {seed}, the program differs after {compared:,} blocks.", *_indented(found.failure.cause)]
    return Report(data, lines, VerificationFailed(f"the difference is in {path}, as a vector of {found.blocks} blocks"))
