"""The example host in Node.js, killed at each of its steps."""

import json
import os
import shutil
import subprocess
from itertools import count

import pytest

from tests.commands import PROJECT, ZBC_APPS, read_lines, write_lines
from tests.kit import ALICE, POOL, RIVAL, Chain, genesis
from zbc_apps.chain.chain_files import write_chain

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not on the path")

# Loaded before the host. It kills the host just after its Nth request, or just before or after its Nth write.
KILLER = """
const fs = require("node:fs"), net = require("node:net");
let left = Number(process.env.KILL_AT);
const tick = () => { if (--left === 0) process.kill(process.pid, "SIGKILL"); };
const rename = fs.renameSync, write = net.Socket.prototype.write;
fs.renameSync = (...names) => { tick(); rename(...names); tick(); };
net.Socket.prototype.write = function (...data) { const done = write.apply(this, data); tick(); return done; };
"""


@pytest.fixture
def branches(tmp_path):
    """Two chain files that fork after block 1, and the built-in bank's view of the second."""
    chain = Chain(genesis(balances={ALICE.account: {0: POOL}}, envelope="none"))
    chain.add(chain.lucky())
    chain.add(chain.lucky(wins=False))
    write_chain(tmp_path / "first", chain.genesis, chain.blocks)
    chain.rollback(1)
    chain.idle(producer=RIVAL)
    write_chain(tmp_path / "second", chain.genesis, chain.blocks)
    (tmp_path / "killer.js").write_text(KILLER)
    return chain.module.read()


def run_host(directory, chain, kill_at=0):
    """Reading standard error to its end also waits for the module, which a killed host leaves running."""
    command = [
        "node",
        "--require",
        chain.with_name("killer.js"),
        PROJECT / "examples" / "host_node.js",
        directory,
        chain,
    ]
    return subprocess.run(
        [*command, *ZBC_APPS], env=os.environ | {"KILL_AT": str(kill_at)}, capture_output=True, text=True
    )


def check_finishes(directory, chain, expected):
    assert run_host(directory, chain).stdout == f"height 3, root {expected.tip.root.hex()}\n"
    balances = json.loads((directory / "bank.json").read_text())["balances"]
    assert balances == {ALICE.account.hex(): {"0": str(expected.balances(ALICE.account)[0])}}


@pytest.mark.parametrize("during", ["first", "second"])
def test_it_recovers_from_a_kill_at_every_step(branches, tmp_path, during):
    (tmp_path / "start").mkdir()
    if during == "second":
        assert run_host(tmp_path / "start", tmp_path / "first").returncode == 0
    for kill_at in count(1):
        directory = shutil.copytree(tmp_path / "start", tmp_path / str(kill_at))
        status = run_host(directory, tmp_path / during, kill_at).returncode
        check_finishes(directory, tmp_path / "second", branches)
        if status != -9:
            break
    assert (status, kill_at > 10) == (0, True)


def test_it_joins_a_rebuilt_ledger_and_loses_nothing_to_a_lost_one(ask, branches, tmp_path):
    host = tmp_path / "host"
    run_host(host, tmp_path / "second")
    bank = (host / "bank.json").read_text()
    shutil.rmtree(host / "ledger")
    assert "the bank is at block 3" in run_host(host, tmp_path / "second").stderr
    first, *blocks = read_lines(tmp_path / "second")
    ask("replay", write_lines(tmp_path / "bankless", [first | {"balances": None}, *blocks]), "--db", host / "ledger")
    check_finishes(host, tmp_path / "second", branches)
    assert (host / "bank.json").read_text() == bank


def test_an_invalid_rival_leaves_its_chain_and_its_balances_whole(ask, branches, tmp_path):
    run_host(host := tmp_path / "host", tmp_path / "first")
    before, records = (host / "bank.json").read_text(), read_lines(tmp_path / "second")
    records[2]["timestamp"] = 0
    assert "bad_timestamp" in run_host(host, write_lines(tmp_path / "forged", records)).stderr
    assert ((host / "bank.json").read_text(), ask("pool", "--db", host / "ledger")["height"]) == (before, 2)
