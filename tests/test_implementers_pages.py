"""docs/rules.md and docs/pipe.md name all that a vector uses, and their figures are the module's."""

import json
import re

import pytest

from tests.commands import PROJECT, code_block
from zbc_apps.games import andar_bahar, plinko
from zbc_apps.interop.session import OPERATIONS, Session
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire import vrf

RULES, PIPE = ((PROJECT / "docs" / page).read_text() for page in ("rules.md", "pipe.md"))
CASES = [case for path in (PROJECT / "vectors").glob("*.json") for case in json.loads(path.read_text())["cases"]]
NAMING_KEYS = ("op", "kind", "basis", "code", "error_class", "event", "reason", "status", "envelope")


def names_in(text):
    """Only code counts, so that a key such as `height` is not found in a sentence by luck."""
    return {name for span in re.findall(r"```.*?```|`.*?`", text, re.DOTALL) for name in re.findall(r"[\w-]+", span)}


def names_used(value):
    if isinstance(value, list):
        for each in value:
            yield from names_used(each)
    elif isinstance(value, dict):
        for key, each in value.items():
            if not re.fullmatch(r"-?\d[\da-f]*", key):  # a token or an account
                yield key
            yield from [each] if key in NAMING_KEYS and isinstance(each, str) else names_used(each)


def row(name):
    """The cells of the first row of a table that starts with this name."""
    return re.search(rf"^\| {name} \|(.*)\|$", PIPE, re.MULTILINE)[1].split("|")


def test_every_op_key_and_code_of_a_vector_is_named():
    used = set(names_used(CASES))
    assert {"rollback", "producer_owner", "pool_overflow"} <= used
    assert used - names_in(RULES + PIPE) == set()


def test_each_request_and_reply_is_named_in_its_own_row():
    tip, receipt = row("tip")[0], PIPE.partition("## Receipts")[2].partition("\n## ")[0]
    exchanges = [(case["kind"], case["input"], case["expect"]) for case in CASES if "input" in case]
    steps = [step for case in CASES for step in case.get("steps", ()) if step["expect"]["success"]]
    for name, request, reply in exchanges + [(s["request"]["op"], s["request"], s["expect"]) for s in steps]:
        takes, gives, *_ = row(f"`{name}`")
        assert set(request) - names_in(takes) <= {"op"}, name
        assert set(reply) - names_in(gives.replace("the tip", tip).replace("[receipt]", receipt)) <= {"success"}, name


def test_every_operation_of_the_pipe_is_named():
    assert set(OPERATIONS) - names_in(PIPE) == set()


def test_the_sample_case_holds():
    (case,) = json.loads(code_block("pipe.md", '"cases"'))["cases"]
    reply = Session(None).handle({"op": "compute", "kind": case["kind"], "input": case["input"]})
    assert case["expect"].items() <= reply.items()


@pytest.mark.parametrize(
    ("bet", "word"),
    [
        ("dice under", 10),
        ("coin heads", 0),
        ("roulette red", 0),
        ("slots", 71),
        ("lottery 1", 7),
        ("crash 2", 0),
        ("plinko 8 low", 1),
        ("andar-bahar andar", 0),
        ("aliquot linear step 6", 0),
    ],
)
def test_the_sample_outcomes_hold(bet, word):
    ticket = parse_ticket(bet)
    outcome, text = (cell.strip(" `") for cell in row(ticket.game))
    assert (json.loads(outcome), text) == (ticket.wager.outcome(word), ticket.wager.describe(word))


def test_the_sample_proof_holds():
    assert vrf.prove(bytes(32), b"").hex() in "".join(RULES.split())


def test_the_extra_games_tables_are_the_modules():
    for rows in plinko.ROWS:
        halves = (plinko.pay_table(rows, risk)[: rows // 2 + 1] for risk in plinko.RISKS)
        assert f"| {rows} | {' | '.join(' '.join(map(str, half)) for half in halves)} |" in RULES
    assert " | ".join(str(andar_bahar.AndarBahar(bet).pays) for bet in andar_bahar.BETS) in RULES
