"""`vectors fuzz`, against another implementation with one rare fault at a time."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import pytest

from tests.commands import PROJECT, ZBC_APPS, code_block
from tests.interop.double import FAULTS, Double, Sound, connect_to
from zbc_apps.chain.values import Fields
from zbc_apps.interop.fuzz import save, search, shrink
from zbc_apps.interop.vectors import Case, Symptom, load_cases, needs_only_zoobcs_rules, run_case
from zbc_apps.wire import vrf

# These find each fault in their first chain, which keeps the tests short.
SEEDS = {
    "WinningsOutliveARollback": 1,
    "OldDebtForfeited": 2,
    "FifthDeferral": 3,
    "SeventeenthDeferral": 3,
    "DeferredFirst": 3,
    "InvalidBlocksDeposit": 3,
    "WindowsEdgeAfterAnUpgrade": 4,
    "UpgradeOutlivesARollback": 4,
    "InstalmentThroughAFloat": 4,
    "InstalmentAfterARollback": 5,
    "DeferralLostInARollback": 12,
    "LongBacklog": 14,
    "BaseOutlivesARollback": 27,
    "NoOpOutlivesARollback": 43,
}
# A fault that takes many blocks to show cannot be shrunk to few.
MOST_BLOCKS = {"SeventeenthDeferral": 21, "OldDebtForfeited": 17}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found_and_shrunk_to_a_vector_that_only_it_fails(tmp_path, monkeypatch, fault):
    for name in ("prove", "verify"):  # shrinking meets the same seeds again and again
        monkeypatch.setattr(vrf, name, cache(getattr(vrf, name)))
    faulty = connect_to(FAULTS[fault])
    _, found = search(faulty, SEEDS[fault], blocks=10_000)
    shrunk = shrink(found, faulty)
    assert shrunk.blocks <= MOST_BLOCKS.get(fault, 12)
    (case,) = load_cases(Path(save(shrunk, SEEDS[fault], str(tmp_path / "found.json"))))
    assert run_case(case, faulty).symptom is Symptom.WRONG
    assert (run_case(case), run_case(case, connect_to(Sound))) == (None, None)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_shipped_vectors_catch_each_planted_fault(fault):
    cases = list(load_cases(PROJECT / "vectors" / "rare-faults.json"))
    failing = [case for case in cases if run_case(case, connect_to(FAULTS[fault]))]
    assert failing
    assert not any(run_case(case, connect_to(Sound)) for case in failing)


def test_an_independent_model_agrees():
    blocks, found = search(connect_to(Sound), 1, blocks=400)
    assert (blocks >= 400, found) == (True, None)


def requests_for(seed, **options):
    requests = []

    class Recording(Double):
        def handle(self, request):
            requests.append(request)
            return super().handle(request)

    search(lambda _fresh: nullcontext(Recording().handle), seed, **options)
    return requests


def test_a_seed_repeats_its_chains():
    assert requests_for(3, blocks=1) == requests_for(3, blocks=1) != requests_for(4, blocks=1)


def test_six_games_asks_for_no_more_than_zoobcs_rules():
    requests = requests_for(1, six_games=True, blocks=200)
    assert {request["op"] for request in requests} == {"open", "block", "rollback"}
    assert "extra_games" not in json.dumps(requests).replace('"extra_games": {}', "")
    for opening in (request for request in requests if request["op"] == "open"):
        assert needs_only_zoobcs_rules(
            Case("", "", "chain", False, Fields({"steps": [{"request": opening, "expect": {}}]}))
        )


def test_the_command_writes_a_difference_that_vectors_run_repeats(ask, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROJECT))
    monkeypatch.chdir(tmp_path)
    against = "--against", shlex.join([sys.executable, "-m", "tests.interop.double", "BaseOutlivesARollback"])
    report = ask("vectors", "fuzz", *against, "--seed", SEEDS["BaseOutlivesARollback"], status=10)
    assert report["blocks"] >= report["shrunk_to"]
    assert [path.name for path in tmp_path.iterdir()] == [report["output"]]
    assert ask("vectors", "run", report["output"], *against, status=10)["failed"] == 1
    assert ask("vectors", "run", report["output"])["passed"] == 1


def test_the_command_counts_the_blocks_that_agree_and_writes_nothing(ask, tmp_path):
    against = shlex.join([*ZBC_APPS, "pipe"])
    report = ask("vectors", "fuzz", "--against", against, "--seed", 1, "--blocks", 30, "--output", tmp_path / "v.json")
    assert report["blocks"] >= 30
    assert not list(tmp_path.iterdir())


def test_a_program_that_answers_nothing_has_compared_no_block(ask, tmp_path):
    report = ask("vectors", "fuzz", "--against", "true", "--output", tmp_path / "v.json", status=10)
    assert (report["blocks"], "ended without replying" in report["cause"]) == (0, True)


def test_an_existing_output_is_refused_before_the_search(ask, tmp_path):
    (path := tmp_path / "v.json").write_text("mine")
    assert "--force" in ask("vectors", "fuzz", "--against", "true", "--output", path, status=2)["error"]
    assert path.read_text() == "mine"


def test_the_manuals_ci_job_passes_an_unfinished_program_and_holds_it_to_its_set(tmp_path):
    """The program has no VRF. The job is cut down to two files of cases and a short search."""
    unfinished = """import json, sys
from zbc_apps.interop.session import Session
session = Session(None)
for request in map(json.loads, sys.stdin):
    reply = {"code": "unsupported"} if request.get("kind") == "vrf" else session.handle(request)
    print(json.dumps(reply), flush=True)
"""
    (program := tmp_path / "my-node").write_text(f"#!{sys.executable}\n{unfinished}")
    program.chmod(0o755)
    job = re.findall(r"- (zbc-apps .*)", code_block("vectors.md", "conformance:"))

    def status(*commands):
        script = "\n".join(commands).replace("vectors run", "vectors run --kind vrf --kind draw").replace("5000", "1")
        script = script.replace("zbc-apps", shlex.join(ZBC_APPS))
        return subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True).returncode

    assert (len(job), status(code_block("vectors.md", "> known.txt"), *job)) == (2, 0)
    assert "<skipped" in (tmp_path / "results.xml").read_text()
    (tmp_path / "set.txt").write_text("00" * 32)
    assert status(job[0]) == 10
