"""Replay under kills and Ctrl-C. `make kills` runs 200."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter

import pytest

from tests.commands import finish, read_lines, start

KILLS = int(os.environ.get("KILLS", "4"))


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_random_kills_resume_to_the_right_root_with_a_clean_audit(ask, capsys, tmp_path):
    chain, db, moments, reached = tmp_path / "chain", tmp_path / "db", random.Random(0), Counter()
    ask("generate", chain, "--blocks", 300, "--bets", 25)
    began = time.monotonic()
    root = json.loads(finish("replay", chain, "--json").out)["root"]
    duration = time.monotonic() - began
    while reached.total() < KILLS:
        shutil.rmtree(db, ignore_errors=True)
        with start("replay", chain, "--db", db, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            time.sleep(moments.uniform(0, duration))
            process.kill()
        if process.returncode == 0:
            continue  # it had finished, so this was no kill
        resumed = ask("replay", chain, "--db", db)
        assert resumed["root"] == ask("audit", "--db", db)["root"] == root
        reached[resumed["skipped"]] += 1
    with capsys.disabled():
        print(f"\n{KILLS} kills, by the height that survived: {dict(sorted(reached.items()))}")


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)])
def test_a_growing_chain_on_standard_input_is_committed_as_it_comes(ask, generated, root, tmp_path, stop, status):
    events, lines = tmp_path / "events", generated.read_bytes().splitlines(keepends=True)
    arguments = "replay", "-", "--db", tmp_path / "db", "--events", events, "--jobs", 2
    # Reading standard error to its end also shows that no worker outlives the parent.
    with start(*arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        for height, line in enumerate(lines[:4]):
            process.stdin.write(line + (lines[4][:50] if height == 3 else b""))
            process.stdin.flush()
            wait_for(lambda height=height: events.exists() and f'"height": {height},' in events.read_text())
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == status
    assert ask("audit", "--db", tmp_path / "db")["height"] == read_lines(events)[-1]["height"] == 3
    assert json.loads(finish(*arguments, "--json", input=b"".join(lines)).out)["root"] == root
