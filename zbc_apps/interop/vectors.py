"""Running conformance vectors, here or on another implementation. `docs/vectors.md` gives their schema."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from zbc_apps.chain import values
from zbc_apps.chain.chain_files import read_block_record, read_genesis_record
from zbc_apps.chain.payload import read_transaction
from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import read_file
from zbc_apps.chain.values import Fields, first_difference, located
from zbc_apps.consensus.validator import Candidate, inspect, trust_signature
from zbc_apps.errors import AppsError, InputError, VerificationFailed, quoted
from zbc_apps.games.catalogue import ZOOBC_GAMES
from zbc_apps.interop.compute import KINDS
from zbc_apps.interop.peer import CannotStart, Send
from zbc_apps.interop.session import Session
from zbc_apps.protocol.parameters import Rules
from zbc_apps.protocol.words import find_game
from zbc_apps.wire.integers import MAX

SCHEMA_VERSION = 1
_FILE_KEYS = ("path", "chain_file")
"""Every key by which a request of the pipe names a file."""

Connect = Callable[[bool], AbstractContextManager[Send]]
"""Gives a way to send an implementation the pipe's requests. With True, it must have no ledger open."""


class Skipped(str):
    """Why a case was not checked."""


class Case(NamedTuple):
    suite: str
    name: str
    kind: str
    published: bool
    fields: Fields

    @property
    def title(self) -> str:
        return f"{self.suite}: {self.name}"


class Result(NamedTuple):
    case: Case
    cause: str | None
    """Why it failed or was skipped; None if it passed."""
    is_known: bool
    """Whether it may fail or be skipped."""


def summarise(results: Sequence[Result]) -> tuple[Json, VerificationFailed | None]:
    """A skipped case was not checked, so it fails the run too."""
    rows = ({"suite": case.suite, "name": case.name, "cause": cause, "known": known} for case, cause, known in results)
    unpassed = [row for row in rows if row["cause"]]
    skips = [each for each in unpassed if isinstance(each["cause"], Skipped)]
    failures = [each for each in unpassed if not isinstance(each["cause"], Skipped)]
    failed, skipped = (sum(not each["known"] for each in group) for group in (failures, skips))
    known = len(unpassed) - failed - skipped
    summary = {
        "passed": len(results) - len(unpassed),
        "failed": len(failures),
        "skipped": len(skips),
        "known": known,
        "failures": failures,
        "skips": skips,
        "known_but_passed": [each.case.title for each in results if each.is_known and not each.cause],
    }
    counts = f"of {len(results)} cases, {failed} failed and {skipped} were skipped"
    counts += f", besides {known} known" if known else ""
    advice = ". List those that may be skipped in a file, and give it as --known" if skipped else ""
    return summary, VerificationFailed(counts + advice) if failed or skipped else None


def as_junit(results: Sequence[Result]) -> bytes:
    suite = ElementTree.Element("testsuite", name="zbc-apps vectors", tests=str(len(results)))
    for case, cause, is_known in results:
        element = ElementTree.SubElement(suite, "testcase", classname=_xml_text(case.suite), name=_xml_text(case.name))
        if cause:
            tag = "skipped" if is_known or isinstance(cause, Skipped) else "failure"
            ElementTree.SubElement(element, tag, message=_xml_text(cause))
    for attribute, tag in (("failures", "failure"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
    return bytes(ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True))


def _xml_text(text: str) -> str:
    """XML cannot hold a control character, even escaped."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def shipped_vectors() -> Path:
    """In the wheel they lie inside the package; in a checkout, beside it."""
    package = Path(__file__).parents[1]
    return package / "vectors" if (package / "vectors").is_dir() else package.parent / "vectors"


def vector_files(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if ".json" in file.suffixes) if path.is_dir() else [path]


def load_cases(path: Path) -> Iterator[Case]:
    for file in vector_files(path):
        for place, value in read_file(str(file)):
            with located(place):
                fields = Fields(value)
                if fields.get("schema", values.integer) != SCHEMA_VERSION:
                    raise InputError(f"this release reads vectors of schema {SCHEMA_VERSION}")
                cases = fields.get("cases", values.list_of(_read_case))
            yield from (case._replace(suite=file.name.partition(".")[0]) for case in cases)


def choose_cases(
    paths: Sequence[Path],
    *,
    names: Collection[str] = (),
    kinds: Collection[str] = (),
    games: Collection[str] = (),
    published_only: bool = False,
    six_games: bool = False,
) -> list[Case]:
    """A path or a name that holds no case is probably mistyped, and must not pass for a success."""
    cases: list[Case] = []
    for path in paths:
        if not (own := list(load_cases(path))):
            raise VerificationFailed(f"no case to run in {path}")
        cases += own
    for name in names:
        if not any(name.lower() in case.title.lower() for case in cases):
            raise VerificationFailed(f"no case has {quoted(name)} in its name")
    chosen = [
        case
        for case in cases
        if (case.published or not published_only)
        and (not kinds or case.kind in kinds)
        and (not names or any(name.lower() in case.title.lower() for name in names))
        and (not games or set() < games_of(case) <= set(games))
        and (not six_games or needs_only_zoobcs_rules(case))
    ]
    if not chosen:
        raise VerificationFailed("no case fits all of those options")
    return chosen


@contextmanager
def connect_here(_fresh: bool) -> Iterator[Send]:
    yield Session(None).handle


def run_cases(cases: Sequence[Case], connect: Connect, known: str) -> Iterator[Result]:
    """`known` names a case on each line. A line that names none, such as a comment, excuses nothing."""
    excused = {line.strip() for line in known.splitlines()} - {""}
    return (Result(case, run_case(case, connect), case.title in excused or case.name in excused) for case in cases)


def run_case(case: Case, connect: Connect = connect_here) -> str | None:
    """Why it fails or is skipped; None if it passes."""
    try:
        steps = _steps(case)
        if any(str(key).strip().lower() in _FILE_KEYS for request, _ in steps for key in request):
            return "not run: a vector may not name a file"
        with connect(case.kind == "chain") as send:
            for number, (request, expected) in enumerate(steps, 1):
                reply = send(request)
                if _is_unsupported(request, reply):
                    return Skipped(f"{request.get('op')} is unsupported")
                if failure := _mismatch(expected, reply):
                    return f"step {number} ({request.get('op')}): {failure}" if case.kind == "chain" else failure
    except CannotStart:
        raise
    except AppsError as error:
        return str(error)
    return None


def _steps(case: Case) -> list[tuple[Json, Fields]]:
    """Each request, and what is expected of its reply."""
    if case.kind != "chain":
        request = {"op": "compute", "kind": case.kind, "input": case.fields.get("input", Fields).values}
        return [(request, case.fields.get("expect", Fields))]
    steps = case.fields.get("steps", values.list_of(Fields))
    return [(dict(step.get("request", Fields).values), step.get("expect", Fields)) for step in steps]


def _is_unsupported(request: Json, reply: Json) -> bool:
    """A program that was written before `compute` existed refuses it as it would any unknown operation."""
    says_so = reply.get("unsupported") is True or "unsupported" in map(reply.get, ("code", "error", "error_class"))
    is_refused = request.get("op") == "compute" and reply.get("error_class") == "usage"
    return says_so or (is_refused and reply.get("kind") is None)


def games_of(case: Case) -> set[str]:
    """The games that a case is about."""
    games, rules = set(), Rules()
    for request, _ in _steps(case):
        with suppress(InputError):  # a case may be about bad input
            given = Fields(request.get("input", request))
            if genesis := given.optional("genesis", read_genesis_record):
                rules = genesis.rules_at(MAX)
                games |= {*rules.extra_games, *(plugin.name for plugin in rules.plugin_games.values())}
            if words := given.optional("bet", values.text) or given.optional("game", values.text):
                games.add(find_game(words).name)
            if case.kind == "chain":
                block = given.optional("block", read_block_record)
                transactions = block.transactions if block else [given.get("transaction", read_transaction)]
                inspections = (inspect(each, rules.games, trust_signature) for each in transactions)
                games |= {each.game for each in inspections if isinstance(each, Candidate)}
    return games


def needs_only_zoobcs_rules(case: Case) -> bool:
    """It has none but the six games, and no loss limit."""
    six = {game.name for game in ZOOBC_GAMES.values()}
    return games_of(case) <= six and "loss_limit_basis_points" not in str(_steps(case)[0][0].get("genesis"))


def _read_case(value: Any) -> Case:
    fields = Fields(value)
    kind, basis = fields.get("kind", values.word), fields.get("basis", values.word)
    if kind not in (*KINDS, "chain"):
        raise InputError(f"{quoted(kind)} is not a kind of case")
    if basis not in ("published", "chosen"):
        raise InputError(f"basis must be published or chosen, not {quoted(basis)}")
    if kind == "chain" and not fields.get("steps", values.list_of(Fields)):
        raise InputError("a chain case needs steps")
    return Case("", fields.get("name", values.text).strip(), kind, basis == "published", fields)


def _mismatch(expected: Fields, found: Json) -> str | None:
    if not expected.values:
        return "the case expects nothing"
    # A root says only that something differs, so whatever can say what is compared first.
    root_last = dict(sorted(expected.values.items(), key=lambda item: item[0] == "root"))
    difference = first_difference(root_last, found, "stated")
    if difference is None:
        return None
    error = f" ({quoted(found['error'])})" if "error" in found else ""
    return f"{difference.path}: expected {difference.stated!r:.300}, got {difference.computed!r:.300}{error}"
