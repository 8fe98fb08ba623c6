"""Running conformance vectors, here or on another implementation. `docs/pipe.md` gives their form."""

import json
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from zbc_apps.chain import values
from zbc_apps.chain.chain_files import read_block_record, read_genesis_record
from zbc_apps.chain.output import Output, check_output, writing
from zbc_apps.chain.payload import read_transaction
from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import read_file
from zbc_apps.chain.values import Fields, first_difference, located
from zbc_apps.consensus.validator import Candidate, inspect, trust_signature
from zbc_apps.errors import AppsError, InputError, VerificationFailed, quoted
from zbc_apps.games.catalogue import ZOOBC_GAMES
from zbc_apps.interop.compute import KINDS
from zbc_apps.interop.peer import Broken, CannotStart, Send, Stuck
from zbc_apps.interop.session import Session
from zbc_apps.protocol.parameters import Rules
from zbc_apps.protocol.words import find_game
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import MAX

SCHEMA_VERSION = 1
MOST_HANGS = 3
"""Each costs a whole timeout, so a program is asked nothing more after this many."""
_FILE_KEYS = ("path", "chain_file")
"""Every key by which a request of the pipe names a file."""

Connect = Callable[[bool], AbstractContextManager[Send]]
"""Gives a way to send an implementation the pipe's requests. With True, it must have no ledger open."""


class Symptom(Enum):
    WRONG = auto()
    UNSUPPORTED = auto()
    BROKEN = auto()
    STUCK = auto()
    NOT_RUN = auto()


class Failure(NamedTuple):
    """Why a case did not pass."""

    symptom: Symptom
    cause: str
    """One line, and then any output of the program's that bears on it."""
    step: int = 0

    @property
    def is_skip(self) -> bool:
        return self.symptom in (Symptom.UNSUPPORTED, Symptom.NOT_RUN)


class Case(NamedTuple):
    suite: str
    name: str
    kind: str
    published: bool
    fields: Fields

    @property
    def title(self) -> str:
        return f"{self.suite}: {self.name}"


_SIMPLEST_CASE = Case(
    "", "", "splitmix64", True, Fields({"input": {"state": "0", "count": 1}, "expect": {"success": True}})
)
"""It tells a program that answers nothing from one that only breaks down on the first case."""


class Result(NamedTuple):
    case: Case
    failure: Failure | None
    is_known: bool
    """Whether it may fail or be skipped."""
    seconds: float


def set_digest(cases: Sequence[Case]) -> str:
    """It depends on what the cases say, and not on their order, their files or their layout."""
    texts = (json.dumps(case.fields.values, sort_keys=True, separators=(",", ":"), default=str) for case in cases)
    return sha3("".join(f"{text}\n" for text in sorted(texts)).encode()).hex()


def summarise(results: Sequence[Result]) -> tuple[Json, VerificationFailed | None]:
    """A skipped case was not checked, so it fails the run too."""
    failures: list[Json] = []
    skips: list[Json] = []
    for case, failure, is_known, _ in results:
        if failure:
            row = {"suite": case.suite, "name": case.name, "cause": failure.cause, "known": is_known}
            (skips if failure.is_skip else failures).append(row | {"run": failure.symptom is not Symptom.NOT_RUN})
    failed, skipped = (sum(not each["known"] for each in group) for group in (failures, skips))
    known = len(failures) + len(skips) - failed - skipped
    summary = {
        "set": set_digest([each.case for each in results]),
        "passed": len(results) - len(failures) - len(skips),
        "failed": len(failures),
        "skipped": len(skips),
        "known": known,
        "failures": failures,
        "skips": skips,
        "known_but_passed": [each.case.title for each in results if each.is_known and not each.failure],
    }
    counts = f"of {len(results)} cases, {failed} failed and {skipped} were skipped"
    counts += f", besides {known} known" if known else ""
    if not_run := [each for each in skips if not each["run"]]:
        counts += f". The last {len(not_run)} were {not_run[0]['cause']}"
    elif skipped:
        counts += ". List those that may be skipped in a file, and give it as --known"
    return summary, VerificationFailed(counts) if failed or skipped else None


def as_junit(results: Sequence[Result]) -> bytes:
    total = sum(each.seconds for each in results)
    suite = ElementTree.Element("testsuite", name="zbc-apps vectors", tests=str(len(results)), time=f"{total:.3f}")
    digest = set_digest([each.case for each in results])
    ElementTree.SubElement(ElementTree.SubElement(suite, "properties"), "property", name="set", value=digest)
    for case, failure, is_known, seconds in results:
        names = {"classname": _xml_text(case.suite), "name": _xml_text(case.name)}
        element = ElementTree.SubElement(suite, "testcase", names, time=f"{seconds:.3f}")
        if failure:
            tag, lines = "skipped" if is_known or failure.is_skip else "failure", failure.cause.split("\n")
            ElementTree.SubElement(element, tag, message=_xml_text(lines[0])).text = "\n".join(map(_xml_text, lines))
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


def export_vectors(directory: Path, force: bool = False) -> list[Case]:
    """Copy the shipped set and its JSON Schema."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {directory}: {error.strerror}") from None
    write_vectors({directory / file.name: file.read_bytes() for file in shipped_vectors().iterdir()}, force)
    return list(load_cases(shipped_vectors()))


def write_vectors(contents: Mapping[Path, bytes], force: bool = False) -> None:
    """Without `force`, none is written if one of the files has other content."""
    changed = [path for path in sorted(contents) if not (path.is_file() and path.read_bytes() == contents[path])]
    for path in changed:
        check_output(path, Output.CHAIN, force=force)
    for path in changed:
        with writing(path, Output.CHAIN, force=force) as out:
            out.write(contents[path])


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
    pinned: bytes | None = None,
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
    if pinned is not None and pinned.hex() != (digest := set_digest(chosen)):
        raise VerificationFailed(f"the cases are not the pinned set; these {len(chosen)} are the set {digest}")
    return chosen


@contextmanager
def connect_here(_fresh: bool) -> Iterator[Send]:
    yield Session(None).handle


def run_cases(cases: Sequence[Case], connect: Connect, known: str) -> Iterator[Result]:
    """`known` names a case on each line. A line that names none, such as a comment, excuses nothing.

    A program that breaks down is started again for the next case, unless it answers nothing or keeps hanging.
    """
    excused = {line.strip() for line in known.splitlines()} - {""}
    hangs, has_answered, not_run = 0, False, None
    for case in cases:
        if not_run:
            yield Result(case, not_run, False, 0)
            continue
        started, is_known = time.perf_counter(), case.title in excused or case.name in excused
        failure = run_case(case, connect)
        yield Result(case, failure, is_known, time.perf_counter() - started)
        hangs += bool(failure and failure.symptom is Symptom.STUCK and not is_known)
        has_answered = has_answered or _was_answered(failure) or _was_answered(run_case(_SIMPLEST_CASE, connect))
        if not has_answered:
            not_run = Failure(Symptom.NOT_RUN, "not run, as the program answers nothing")
        elif hangs == MOST_HANGS:
            not_run = Failure(Symptom.NOT_RUN, f"not run, as the program has hung or flooded its output {hangs} times")


def run_case(case: Case, connect: Connect = connect_here) -> Failure | None:
    """None if it passes."""
    step, place = 0, ""
    try:
        steps = _steps(case)
        if any(str(key).strip().lower() in _FILE_KEYS for request, _ in steps for key in request):
            return Failure(Symptom.WRONG, "not run: a vector may not name a file")
        with connect(case.kind == "chain") as send:
            for step, (request, expected) in enumerate(steps, 1):
                place = f"step {step} ({request.get('op')}): " if case.kind == "chain" else ""
                reply = send(request)
                if _is_unsupported(request, reply):
                    return Failure(Symptom.UNSUPPORTED, f"{request.get('op')} is unsupported", step)
                if mismatch := _mismatch(expected, reply):
                    return Failure(Symptom.WRONG, place + mismatch, step)
    except CannotStart:
        raise
    except AppsError as error:
        breakdown = Symptom.STUCK if isinstance(error, Stuck) else Symptom.BROKEN
        return Failure(breakdown if isinstance(error, Broken) else Symptom.WRONG, f"{place}{error}", step)
    return None


def _was_answered(failure: Failure | None) -> bool:
    return failure is None or failure.symptom not in (Symptom.BROKEN, Symptom.STUCK) or failure.step > 1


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
