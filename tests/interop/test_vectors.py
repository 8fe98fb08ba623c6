import json
import re
import shlex
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest

from tests.commands import PROJECT, ZBC_APPS, write_lines
from tests.make_vectors.__main__ import write_vectors
from tests.model import Model
from zbc_apps import NoOp
from zbc_apps.chain.chain_records import read_block_record, read_genesis_record
from zbc_apps.interop.vectors import load_cases, needs_only_zoobcs_rules, run_case

VECTORS = PROJECT / "vectors"
CASES = list(load_cases(VECTORS))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.suite}: {case.name}")
def test_vector(case):
    assert run_case(case) is None


def test_the_vectors_have_not_drifted(tmp_path):
    write_vectors(tmp_path)
    texts = [{path.name: path.read_text() for path in directory.glob("*.json")} for directory in (tmp_path, VECTORS)]
    assert [name for name in texts[0] | texts[1] if texts[0].get(name) != texts[1].get(name)] == [], (
        "run `make vectors`"
    )


def test_every_code_has_a_case():
    text = "".join(path.read_text() for path in VECTORS.glob("*.json"))
    codes = [
        "bad_height",
        "bad_parent",
        "bad_timestamp",
        "bad_seed",
        "bad_deposit",
        "malformed_transaction",
        "bad_signature",
    ]
    codes += ["expired_transaction", "duplicate_transaction", "insufficient_balance", "not_a_solo_bet", "fee_too_low"]
    assert all(f'"code": "{code}"' in text for code in codes)
    assert all(f'"reason": "{reason.code}"' in text for reason in NoOp)


def test_the_naive_model_reaches_the_roots_of_the_six_game_chains():
    compared = 0
    for case in CASES:
        steps = case.fields.values.get("steps", [])
        if not steps or re.search("host's transactions|in steps", case.name):
            continue
        models = [Model(read_genesis_record(steps[0]["request"]["genesis"]))]
        for request, expected in ((step["request"], step["expect"]) for step in steps if "root" in step["expect"]):
            if request["op"] == "block":
                models.append(models[-1].after(read_block_record(request["block"])))
            models = [model for model in models if model.height <= expected["height"]]
            assert models[-1].root.hex() == expected["root"], case.name
            compared += 1
    assert compared > 300


def test_the_published_cases_are_a_proper_part(ask):
    assert (
        100 < ask("vectors", "run", "--published-only")["passed"] == sum(case.published for case in CASES) < len(CASES)
    )


def test_a_wrong_code_fails_and_shows_in_junit(ask, tmp_path):
    text = (VECTORS / "headers.json").read_text().replace('"bad_timestamp"', '"bad_parent"', 1)
    (tmp_path / "v.json").write_bytes(text.replace("time may", "<time> \\u0001 may").encode("utf-16"))
    report = ask("vectors", "run", tmp_path, "--junit", tmp_path / "junit.xml", status=10)
    assert (report["passed"], report["failed"]) == (7, 1)
    (failure,) = ElementTree.parse(tmp_path / "junit.xml").iter("failure")
    assert "expected 'bad_parent', got 'bad_timestamp'" in failure.get("message")


def test_finding_no_case_is_a_failure(ask, tmp_path):
    assert "no case" in ask("vectors", "run", tmp_path, status=10)["error"]


def test_the_chain_cases_run_against_a_process(ask):
    report = ask(
        "vectors",
        "run",
        VECTORS / "reorganisations.json",
        "--against",
        shlex.join([*ZBC_APPS, "pipe"]),
        "--timeout",
        60,
    )
    assert report["passed"] == 4


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("import time; time.sleep(60)", "timeout"),
        ("pass", "ended without replying"),
        ("input(); print('hello')", "its reply"),
        ("while input(): print('{\"success\": true}', flush=True)", "height: expected 0, got None"),
    ],
)
def test_a_broken_implementation_fails_and_never_hangs(ask, program, cause):
    command = shlex.join([sys.executable, "-c", program])
    report = ask("vectors", "run", VECTORS / "reorganisations.json", "--against", command, "--timeout", 3, status=10)
    assert report["failed"] == 4
    assert cause in report["failures"][0]["cause"]


ONLY_THE_DRAW = """
import json, sys
from zbc_apps.interop.session import Session
for request in map(json.loads, sys.stdin):
    is_known = request.get("kind") in ("draw", "splitmix64")
    print(json.dumps(Session(None).handle(request) if is_known else {other}), flush=True)
"""


@pytest.mark.parametrize(
    "other", ['{"success": False, "code": "unsupported"}', '{"success": False, "error_class": "usage"}']
)
def test_a_program_that_has_only_the_draw_passes_its_cases_and_skips_the_rest(ask, tmp_path, other):
    against = "--against", shlex.join([sys.executable, "-c", ONLY_THE_DRAW.format(other=other)])
    report = ask("vectors", "run", *against, "--kind", "draw", "--kind", "play", "--junit", tmp_path / "junit.xml")
    kinds = Counter(case.kind for case in CASES)
    assert (report["passed"], report["failed"], report["skipped"]) == (kinds["draw"], 0, kinds["play"])
    assert len(list(ElementTree.parse(tmp_path / "junit.xml").iter("skipped"))) == kinds["play"]
    assert "every case was skipped" in ask("vectors", "run", *against, "--kind", "vrf", status=10)["error"]


def test_every_kind_without_a_chain_runs_over_the_pipe(ask):
    kinds = [f"--kind={kind}" for kind in {case.kind for case in CASES} - {"chain"}]
    report = ask("vectors", "run", *kinds, "--against", shlex.join([*ZBC_APPS, "pipe"]))
    assert (report["passed"], report["skipped"]) == (sum(case.kind != "chain" for case in CASES), 0)


def test_the_six_games_suite_has_busy_chains_and_nothing_else():
    chosen = [case for case in CASES if needs_only_zoobcs_rules(case)]
    assert [case.name[:17] for case in chosen if case.suite.startswith("busy")] == ["ZooBC's six games"] * 4
    assert not re.search("plinko|aliquot|andar|loss_limit", str([case.fields.values for case in chosen]))


def test_cases_are_chosen_by_game_and_by_name(ask):
    slots = [case for case in CASES if case.kind == "play" and case.fields.values["input"]["game"] == "slots"]
    assert ask("vectors", "run", "--game", "slots", "--kind", "play")["passed"] == len(slots)
    assert ask("vectors", "run", "--name", "SS58: the network")["passed"] == 5


def test_a_wrong_event_is_reported_before_the_root_that_follows_from_it(ask, tmp_path):
    document = json.loads((VECTORS / "draw-timing.json").read_text())
    expected = next(step["expect"] for step in document["cases"][0]["steps"] if step["expect"].get("events"))
    expected["root"], expected["events"][0]["amount"] = "00" * 32, "1"
    (failure,) = ask("vectors", "run", write_lines(tmp_path / "v.json", [document]), status=10)["failures"]
    assert "events[0].amount" in failure["cause"]
