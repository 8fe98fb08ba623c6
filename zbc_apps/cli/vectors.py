"""`vectors run`."""

from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from xml.etree import ElementTree

import click

from zbc_apps.chain.atomic import replacing
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, printable, progress, reporting
from zbc_apps.errors import VerificationFailed
from zbc_apps.interop.compute import KINDS
from zbc_apps.interop.peer import Peer
from zbc_apps.interop.vectors import (
    Case,
    Skipped,
    connect_here,
    games_of,
    load_cases,
    needs_only_zoobcs_rules,
    run_case,
    shipped_vectors,
)

Result = tuple[Case, str | Skipped | None]


@click.group()
def vectors() -> None:
    """Conformance vectors."""


@vectors.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path), required=False)
@click.option("--published-only", is_flag=True, help="Only the cases that rest on rules ZooBC publishes.")
@click.option("--against", metavar="COMMAND", help="Run the cases on a program that speaks the pipe protocol.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    default=10,
    show_default=True,
    help="Seconds for each of its replies.",
)
@click.option("--junit", metavar="FILE", help="Also write the results as JUnit XML.")
@click.option("--kind", "kinds", multiple=True, type=click.Choice([*KINDS, "chain"]), help="Only cases of this kind.")
@click.option("--game", "games", multiple=True, type=options.GameName(), help="Only cases with no game but these.")
@click.option("--name", metavar="TEXT", help="Only cases with this in their name, or their file's.")
@click.option("--six-games", is_flag=True, help="Only what ZooBC's six games need: no extra game, and no loss limit.")
@reporting
def run(
    path: Path | None,
    published_only: bool,
    against: str | None,
    timeout: float,
    junit: str | None,
    kinds: tuple[str, ...],
    games: tuple[str, ...],
    name: str | None,
    six_games: bool,
) -> Report:
    """Run the vectors in PATH, a file or a directory; by default the set shipped with this release."""
    path = path or shipped_vectors()
    cases = [
        case
        for case in load_cases(path)
        if (case.published or not published_only)
        and (case.kind in kinds or not kinds)
        and (name or "").lower() in f"{case.suite}: {case.name}".lower()
        and (not games or set() < games_of(case) <= set(games))
        and (not six_games or needs_only_zoobcs_rules(case))
    ]
    results: list[Result] = []
    with ExitStack() as stack:
        connect = connect_here if against is None else stack.enter_context(closing(Peer(against, timeout))).connect
        advance = stack.enter_context(progress("Running", len(cases)))
        for case in cases:
            results.append((case, run_case(case, connect)))
            advance(1)
    if junit is not None:
        _write_junit(junit, results)
    return _report(results, path)


def _report(results: list[Result], path: Path) -> Report:
    failures = [{"suite": case.suite, "name": case.name, "cause": why} for case, why in results if isinstance(why, str)]
    skipped = Counter(case.kind for case, outcome in results if isinstance(outcome, Skipped))
    passed = len(results) - len(failures) - skipped.total()
    summary = {"passed": passed, "failed": len(failures), "skipped": skipped.total(), "failures": failures}
    lines = ["FAILED {suite}: {name}: {cause}".format(**failure) for failure in failures]
    lines += [f"Skipped as unsupported: {count} of kind {kind}" for kind, count in skipped.items()]
    lines.append(f"{passed} passed, {len(failures)} failed" + (f", {skipped.total()} skipped" if skipped else ""))
    if failures:
        return Report(summary, lines, VerificationFailed(f"{len(failures)} of {len(results)} cases failed"))
    nothing = "every case was skipped" if results else f"no case to run in {path}"
    return Report(summary, lines, None if passed else VerificationFailed(nothing))


def _write_junit(path: str, results: list[Result]) -> None:
    suite = ElementTree.Element("testsuite", name="zbc-apps vectors", tests=str(len(results)))
    for case, outcome in results:
        element = ElementTree.SubElement(suite, "testcase", classname=printable(case.suite), name=printable(case.name))
        if isinstance(outcome, Skipped):
            ElementTree.SubElement(element, "skipped", message=outcome.cause)
        elif outcome:
            ElementTree.SubElement(element, "failure", message=printable(outcome))
    for attribute, tag in (("failures", "failure"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
    with replacing(path) as out:
        ElementTree.ElementTree(suite).write(out, encoding="utf-8", xml_declaration=True)
