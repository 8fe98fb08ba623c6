"""`vectors run`."""

from pathlib import Path
from xml.etree import ElementTree

import click

from zbc_apps.cli.output import Report, printable, progress, reporting
from zbc_apps.conformance.peer import Peer
from zbc_apps.conformance.vectors import Case, connect_here, load_cases, run_case, shipped_vectors
from zbc_apps.errors import VerificationFailed
from zbc_apps.formats.atomic import replacing


@click.group()
def vectors() -> None:
    """Conformance vectors."""


@vectors.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path), required=False)
@click.option("--published-only", is_flag=True, help="Only the cases that rest on rules ZooBC publishes.")
@click.option("--against", metavar="COMMAND", help="Run the chain cases on a program that speaks the pipe protocol.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    default=10,
    show_default=True,
    help="Seconds for each of its replies.",
)
@click.option("--junit", metavar="FILE", help="Also write the results as JUnit XML.")
@reporting
def run(path: Path | None, published_only: bool, against: str | None, timeout: float, junit: str | None) -> Report:
    """Run the vectors in PATH, a file or a directory; by default the set shipped with this release."""
    path = path or shipped_vectors()
    cases = [case for case in load_cases(path) if case.published or not published_only]
    connect = connect_here
    if against is not None:
        cases, connect = [case for case in cases if case.kind == "chain"], Peer(against, timeout).connect
    results = []
    with progress("Running", len(cases)) as advance:
        for case in cases:
            results.append((case, run_case(case, connect)))
            advance(1)
    if junit is not None:
        _write_junit(junit, results)
    failures = [{"suite": case.suite, "name": case.name, "cause": cause} for case, cause in results if cause]
    summary = {"passed": len(cases) - len(failures), "failed": len(failures), "failures": failures}
    lines = ["FAILED {suite}: {name}: {cause}".format(**failure) for failure in failures]
    lines.append("{passed} passed, {failed} failed".format(**summary))
    if not cases:
        return Report(summary, lines, VerificationFailed(f"no case to run in {path}"))
    return Report(
        summary, lines, VerificationFailed(f"{len(failures)} of {len(cases)} cases failed") if failures else None
    )


def _write_junit(path: str, results: list[tuple[Case, str | None]]) -> None:
    failures = sum(cause is not None for _, cause in results)
    suite = ElementTree.Element("testsuite", name="zbc-apps vectors", tests=str(len(results)), failures=str(failures))
    for case, cause in results:
        element = ElementTree.SubElement(suite, "testcase", classname=printable(case.suite), name=printable(case.name))
        if cause:
            ElementTree.SubElement(element, "failure", message=printable(cause))
    with replacing(path) as out:
        ElementTree.ElementTree(suite).write(out, encoding="utf-8", xml_declaration=True)
