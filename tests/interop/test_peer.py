"""`--against` a program that misbehaves."""

import os
import shlex
import shutil
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from tests.commands import PROJECT, start, write_lines

pytestmark = pytest.mark.skipif(not shutil.which("flock"), reason="flock shows whether any process is left")

REPLY = """echo '{"success": true}'"""


def shell(script):
    return shlex.join(["sh", "-c", script])


def cases(tmp_path, *requests):
    """One for each request, named by its number."""
    steps = [[{"request": request, "expect": {"success": True}}] for request in requests]
    made = [{"name": str(n), "kind": "chain", "basis": "chosen", "steps": each} for n, each in enumerate(steps)]
    return write_lines(tmp_path / "v.json", [{"schema": 1, "cases": made}])


def wait_until_all_have_ended(lock):
    """Each of the program's processes inherits a hold on the lock. A survivor makes this time out."""
    subprocess.run(["flock", "--wait", "20", lock, "true"], check=True)


def holding(lock, script):
    return shell(f"exec 9> {lock}; flock --shared 9; {script}")


@pytest.mark.parametrize(
    ("script", "timeout", "cause"),
    [
        ("sleep 60", 0.2, "timeout: no whole reply within 0.2 seconds"),
        ("trap '' TERM INT; exec > /dev/null; sleep 60", 0.2, "timeout"),
        ("yes warning >&2", 0.2, "timeout"),
        ("while :; do printf ' '; done", 0.2, "timeout"),
        ("cat /dev/zero", 60, "over the limit of 32 MiB"),
        ("yes", 60, "not one JSON object"),
        ("""yes '{"success": true}'""", 60, "not one JSON object"),
        ("echo Starting; cat", 60, "standard output:\nStarting"),
        ("exit 0", 60, "ended without replying, with exit status 0"),
        ("kill -KILL $$", 60, "with signal 9"),
        ("sleep 60 & echo oops >&2; exit 3", 60, "with exit status 3\nThe end of its standard error:\noops"),
    ],
)
def test_a_program_that_answers_nothing_is_one_failure_and_is_not_left_running(ask, tmp_path, script, timeout, cause):
    (known := tmp_path / "known").write_text("\n".join(map(str, range(1, 500))))
    against = "--against", holding(tmp_path / "lock", script), "--timeout", timeout
    report = ask("vectors", "run", cases(tmp_path, *[{"op": "open"}] * 500), *against, "--known", known, status=10)
    assert (report["passed"], report["failed"], report["skipped"], report["known"]) == (0, 1, 499, 0)
    assert cause in report["failures"][0]["cause"]
    assert len(report["failures"][0]["cause"]) < 5000
    assert report["error"].endswith("The last 499 were not run, as the program answers nothing")
    wait_until_all_have_ended(tmp_path / "lock")


def test_a_program_that_never_reads_cannot_block_a_large_request(ask, tmp_path):
    path = cases(tmp_path, {"op": "block", "padding": "0" * 10**6})
    report = ask("vectors", "run", path, "--against", "sleep 60", "--timeout", 0.2, status=10)
    assert "timeout" in report["failures"][0]["cause"]


def test_a_crash_fails_its_own_case_and_leaves_evidence(ask, cli, tmp_path):
    crash = r"printf 'half a rep'; printf 'panic: <\001\377>\nSKIPPED not a case\n' >&2; exit 101"
    against = "--against", shell(f"while read line; do case $line in *bad*) {crash};; esac; {REPLY}; done")
    run = "vectors", "run", cases(tmp_path, {"op": "bad"}, {"op": "good"}, {"op": "bad"}, {"op": "good"}), *against
    report = ask(*run, "--junit", tmp_path / "junit.xml", status=10)
    assert (report["passed"], [each["name"] for each in report["failures"]]) == (2, ["0", "2"])
    suite = ElementTree.parse(tmp_path / "junit.xml").getroot()
    failure = suite.find("testcase/failure")
    assert failure.get("message") == "step 1 (bad): the program ended without replying, with exit status 101"
    assert "half a rep\nThe end of its standard error:\npanic: <\\x01\ufffd>" in failure.text
    times = [float(case.get("time")) for case in suite.iter("testcase")]
    assert float(suite.get("time")) == pytest.approx(sum(times), abs=0.01)
    assert min(times) > 0
    assert "\n    SKIPPED not a case\n" in cli(*run).out


def test_the_shared_process_is_started_again_after_it_dies(ask, tmp_path):
    against = shell(f"read line; {REPLY}; read line; exit 1")
    report = ask("vectors", "run", PROJECT / "vectors" / "vrf.json", "--against", against, status=10)
    assert ["exit status 1" in each["cause"] for each in report["failures"][:4]] == [False, True, False, True]


def test_a_program_that_keeps_hanging_is_given_up_unless_that_is_known(ask, tmp_path):
    against = "--against", shell(f"while read line; do case $line in *bad*) sleep 60;; esac; {REPLY}; done")
    run = "vectors", "run", cases(tmp_path, *[{"op": "good"}, {"op": "bad"}] * 4), *against, "--timeout", 0.5
    report = ask(*run, status=10)
    assert (report["passed"], report["failed"], report["skipped"]) == (3, 3, 2)
    (tmp_path / "known").write_text("1\n3\n5\n7\n")
    assert ask(*run, "--known", tmp_path / "known")["passed"] == 4


def test_logs_and_children_do_not_fail_a_program_that_answers(ask, tmp_path):
    script = f"sleep 60 & while read line; do head -c 3000000 /dev/zero >&2; {REPLY}; done; touch {tmp_path}/closed"
    path = cases(tmp_path, {"op": "one"}, {"op": "two"})
    assert ask("vectors", "run", path, "--against", holding(tmp_path / "lock", script))["passed"] == 2
    assert (tmp_path / "closed").exists()
    wait_until_all_have_ended(tmp_path / "lock")


@pytest.mark.parametrize(
    ("command", "number"), [("run", signal.SIGINT), ("run", signal.SIGTERM), ("fuzz", signal.SIGHUP)]
)
def test_a_signal_leaves_nothing_running(tmp_path, command, number):
    os.mkfifo(started := tmp_path / "started")
    against = holding(tmp_path / "lock", f"trap '' TERM INT HUP; sleep 60 & read line; echo > {started}; sleep 60")
    with start("vectors", command, "--against", against, "--timeout", 60, stderr=subprocess.PIPE) as process:
        started.read_text()
        process.send_signal(number)
        assert b"Traceback" not in process.communicate(timeout=20)[1]
    assert process.returncode == 128 + number
    wait_until_all_have_ended(tmp_path / "lock")


@pytest.mark.parametrize("command", ["run", "fuzz"])
def test_a_program_that_cannot_be_started_is_one_error(ask, tmp_path, command):
    (tmp_path / "text").write_text("not a program")
    for against in (tmp_path / "absent", tmp_path / "text", tmp_path, "", "'open"):
        assert not {"failures", "blocks"} & set(ask("vectors", command, "--against", against, status=2))


def test_no_report_replaces_the_program(ask, tmp_path):
    (program := tmp_path / "node.sh").write_text(REPLY)
    for output in (("run", "--junit"), ("fuzz", "--output")):
        ask("vectors", *output, program, "--against", f"sh {program}", "--force", status=2)
    assert program.read_text() == REPLY
