import json
import re
import shlex
import sys
from collections import Counter
from hashlib import sha3_256
from xml.etree import ElementTree

import pytest

from tests.commands import PROJECT, ZBC_APPS, write_lines
from tests.interop.hosted import connect_as_a_host, suits_a_host
from tests.make_vectors.__main__ import write_vectors
from tests.model import Model
from zbc_apps import NoOp
from zbc_apps.chain.chain_files import read_block_record, read_genesis_record
from zbc_apps.interop.vectors import load_cases, needs_only_zoobcs_rules, run_case, set_digest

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
        operations = {step["request"]["op"] for step in steps}
        if not steps or "begin" in operations or "host's transactions" in case.name:
            continue
        models = before_branch = [Model(read_genesis_record(steps[0]["request"]["genesis"]))]
        for request, expected in ((step["request"], step["expect"]) for step in steps):
            if request["op"] == "abandon":
                models = before_branch
            if "root" not in expected:
                continue
            if request["op"] == "branch":
                before_branch = list(models)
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
    choice = "--kind", "draw", "--kind", "play"
    report = ask("vectors", "run", *against, *choice, "--junit", tmp_path / "junit.xml", status=10)
    kinds = Counter(case.kind for case in CASES)
    assert (report["passed"], report["failed"], report["skipped"]) == (kinds["draw"], 0, kinds["play"])
    assert len(list(ElementTree.parse(tmp_path / "junit.xml").iter("skipped"))) == kinds["play"]
    (tmp_path / "known").write_text("\n".join("{suite}: {name}".format(**each) for each in report["skips"]))
    assert ask("vectors", "run", *against, *choice, "--known", tmp_path / "known")["known"] == kinds["play"]


def chain_case(name, *requests, success=True):
    steps = [{"request": request, "expect": {"success": success}} for request in requests]
    return {"name": name, "kind": "chain", "basis": "chosen", "steps": steps}


def vector_file(path, *cases):
    return write_lines(path, [{"schema": 1, "cases": cases}])


OPEN = next(case.fields.values["steps"][0]["request"] for case in CASES if case.suite == "headers")


def test_known_cases_may_fail_and_one_that_passes_is_reported(ask, cli, tmp_path):
    cases = chain_case("good", OPEN), chain_case("bad", OPEN, success=False), chain_case("worse", OPEN, success=False)
    run = "vectors", "run", vector_file(tmp_path / "v.json", *cases), "--known", tmp_path / "known"
    (tmp_path / "known").write_text("# to do\r\nv: good\r\n\r\n bad \r\n", encoding="utf-8-sig")
    assert ask(*run, status=10)["error"] == "of 3 cases, 1 failed and 0 were skipped, besides 1 known"
    (tmp_path / "known").write_text("v: good\nbad\nworse\n")
    report = ask(*run, "--junit", tmp_path / "junit.xml")
    assert (report["passed"], report["failed"], report["known_but_passed"]) == (1, 2, ["v: good"])
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("failures") == "0"
    assert "Passes, though listed as known: v: good" in cli(*run).out


def test_every_name_and_path_counts_and_each_must_hold_a_case(ask, tmp_path):
    counts = Counter(case.suite for case in CASES)
    assert ask("vectors", "run", "--name", "vrf: ", "--name", "draws: ")["passed"] == counts["vrf"] + counts["draws"]
    assert ask("vectors", "run", VECTORS / "vrf.json", VECTORS / "draws.json")["passed"] == (
        counts["vrf"] + counts["draws"]
    )
    assert "'depsits'" in ask("vectors", "run", "--name", "depsits", "--name", "vrf", status=10)["error"]
    assert "no case" in ask("vectors", "run", VECTORS / "vrf.json", tmp_path, status=10)["error"]
    assert "no case" in ask("vectors", "run", "--name", "vrf: ", "--kind", "draw", status=10)["error"]


@pytest.mark.parametrize("against", [(), ("--against", shlex.join([*ZBC_APPS, "pipe"]))])
def test_a_vector_touches_no_file(ask, tmp_path, against):
    (kept := tmp_path / "kept").write_text("mine")
    cases = (
        chain_case("export", OPEN, {"op": " Export_Snapshot", "path": str(kept)}),
        chain_case("new", OPEN, {"op": "export_snapshot", "path": str(tmp_path / "new")}),
        chain_case("archive", OPEN | {"chain_file": str(tmp_path / "new")}),
    )
    report = ask("vectors", "run", vector_file(tmp_path / "v.json", *cases), *against, status=10)
    assert ["may not name a file" in each["cause"] for each in report["failures"]] == [True] * 3
    assert (kept.read_text(), (tmp_path / "new").exists()) == ("mine", False)


def test_junit_parses_whatever_a_skipped_case_holds(ask, tmp_path):
    path = vector_file(tmp_path / "v.json", chain_case("a\x00\ufffe", {"op": "b\x01<"}))
    against = shlex.join([sys.executable, "-c", "input(); print('unsupported')"])
    ask("vectors", "run", path, "--against", against, "--junit", tmp_path / "junit.xml", status=10)
    (skipped,) = ElementTree.parse(tmp_path / "junit.xml").iter("skipped")
    assert skipped.get("message") == "b\\x01< is unsupported"


def test_junit_replaces_no_input(ask, tmp_path):
    path = vector_file(tmp_path / "v.json", chain_case("good", OPEN))
    (known := tmp_path / "known").write_text("good")
    before = path.read_text()
    for given, junit in ((path, path), (tmp_path, path), (path, known)):
        ask("vectors", "run", given, "--known", known, "--junit", junit, "--force", status=2)
    assert (path.read_text(), known.read_text()) == (before, "good")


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


def test_the_set_digest_follows_the_cases_and_nothing_else(ask, tmp_path):
    one, two = chain_case("one", OPEN), chain_case("two", OPEN)
    lines = (json.dumps(case, sort_keys=True, separators=(",", ":")) + "\n" for case in (one, two))
    digest = sha3_256("".join(lines).encode()).hexdigest()
    assert ask("vectors", "run", vector_file(tmp_path / "a.json", one, two))["set"] == digest
    (tmp_path / "b.json").write_text(json.dumps({"cases": [two, one], "schema": 1}, indent=3, sort_keys=True), "utf-16")
    ask("vectors", "run", tmp_path / "b.json", "--set", f"0x{digest.upper()}", "--junit", tmp_path / "junit.xml")
    assert ElementTree.parse(tmp_path / "junit.xml").find("properties/property").attrib == {
        "name": "set",
        "value": digest,
    }
    for cases in ([one], [one, two, two], [one, chain_case("two", OPEN, success=False)]):
        report = ask("vectors", "run", vector_file(tmp_path / "c.json", *cases), "--set", digest, status=10)
        assert ("not the pinned set" in report["error"], "passed" in report) == (True, False)


def test_an_export_is_the_shipped_set_and_replaces_no_edit(ask, tmp_path):
    copy = tmp_path / "new" / "copy"
    assert ask("vectors", "export", copy)["set"] == set_digest(CASES) == set_digest(list(load_cases(copy)))
    ask("vectors", "export", copy)
    (copy / "vrf.json").write_text("mine")
    (copy / "cap.json").unlink()
    assert "--force" in ask("vectors", "export", copy, status=2)["error"]
    assert ((copy / "vrf.json").read_text(), (copy / "cap.json").exists()) == ("mine", False)
    ask("vectors", "export", copy, "--force")
    shipped, copied = ({path.name: path.read_bytes() for path in each.iterdir()} for each in (VECTORS, copy))
    assert shipped == copied
    assert "cannot write" in ask("vectors", "export", copy / "cap.json", status=2)["error"]


def test_a_hosts_bank_gives_the_same_results_as_the_built_in_one():
    failures = {case.title: run_case(case, connect_as_a_host) for case in filter(suits_a_host, CASES)}
    assert len(failures) > 10
    assert {title: failure for title, failure in failures.items() if failure} == {}
