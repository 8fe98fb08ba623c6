"""`cometbft init`, and what `cometbft run` refuses. Nothing here listens beyond loopback, or needs the engine."""

import json
import tomllib
from pathlib import Path

import pytest

from tests.kit import ALICE, genesis
from tests.node.network import free_ports
from zbc_apps import ZBC, Upgrade
from zbc_apps.chain.chain_files import write_chain
from zbc_apps.node.devnet import TEST_ACCOUNTS
from zbc_apps.node.homes import Home
from zbc_apps.tools import Signer

FUNDED = {ALICE.account: {ZBC: 5}}


def settings(node):
    return tomllib.loads(Path(node["home"], "config", "config.toml").read_text())


def test_a_network_has_new_secret_keys_a_loss_limit_and_only_loopback(ask, tmp_path):
    nodes = ask("cometbft", "init", tmp_path, "--port", 20000)["nodes"]
    assert nodes[3] == {"home": f"{tmp_path}/node3", "api": "http://127.0.0.1:20033", "rpc": "http://127.0.0.1:20031"}
    assert [settings(node)["p2p"]["laddr"] for node in nodes] == [f"tcp://127.0.0.1:200{n}0" for n in range(4)]
    home, keys = Home(tmp_path / "node0"), (tmp_path / "keys").read_text().split()
    assert home.genesis.balances.keys() == {Signer(bytes.fromhex(key)).account for key in keys}
    assert not home.genesis.balances.keys() & {each.account for each in TEST_ACCOUNTS}
    assert (home.genesis.rules.loss_limit_basis_points, len({each.owner for each in home.validators.values()})) == (
        2000,
        4,
    )
    assert [path.stat().st_mode & 0o777 for path in tmp_path.rglob("*key*")] == [0o600] * 13
    assert "never replaced" in ask("cometbft", "init", tmp_path, status=2)["error"]


def test_hosts_open_only_the_peer_port(ask, tmp_path):
    nodes = ask("cometbft", "init", tmp_path, "--host", "a.example", "--host", "2001:db8::1")["nodes"]
    config = settings(nodes[1])
    peers = [each.partition("@")[2] for each in config["p2p"]["persistent_peers"].split(",")]
    assert (peers, config["p2p"]["laddr"]) == (["a.example:26656", "[2001:db8::1]:26666"], "tcp://0.0.0.0:26666")
    assert (config["rpc"]["laddr"], config["proxy_app"]) == ("tcp://127.0.0.1:26667", "tcp://127.0.0.1:26668")


def test_a_genesis_that_is_given_is_kept_as_it_is(ask, tmp_path):
    write_chain(tmp_path / "chain", start := genesis(balances=FUNDED, upgrades=[Upgrade(9, envelope="net")]), [])
    ask("cometbft", "init", tmp_path / "net", "--genesis", tmp_path / "chain", "--nodes", 1)
    assert (Home(tmp_path / "net" / "node0").genesis, (tmp_path / "net" / "keys").exists()) == (start, False)


@pytest.mark.parametrize(
    ("start", "flags", "cause"),
    [
        (genesis(), [], "no balances"),
        (genesis(balances=FUNDED, height=5), [], "must start at 0"),
        (None, ["--nodes", 3, "--host", "a"], "one --host for each"),
        (None, ["--host", "a:26656"], "no port"),
        (None, ["--host", 'a"\nb'], "not a machine's name"),
        (None, ["--port", 65530], "lower --port"),
    ],
)
def test_a_bad_plan_is_refused_and_nothing_is_written(ask, tmp_path, start, flags, cause):
    if start:
        write_chain(tmp_path / "chain", start, [])
        flags = ["--genesis", tmp_path / "chain"]
    assert cause in ask("cometbft", "init", tmp_path / "net", *flags, status=2)["error"]
    assert not (tmp_path / "net").exists()


def test_run_names_what_is_wrong_before_it_starts_an_engine(ask, cli, monkeypatch, tmp_path):
    def refusal(*flags):
        output = cli("cometbft", "run", home, *flags)
        assert output.status == 2
        return output.err

    def with_engine(version):
        (tmp_path / "cometbft").write_text(f"#!/bin/sh\necho {version}\n")
        (tmp_path / "cometbft").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    home = tmp_path / "net" / "node0"
    assert "not a home" in refusal()
    ask("cometbft", "init", tmp_path / "net", "--port", free_ports(1), "--nodes", 1)
    assert "go install" in refusal()
    with_engine("1.0.1")
    assert "version 1.0.1" in refusal()
    with_engine("0.38.25")
    record = json.loads((home / "config" / "genesis.json").read_text())["app_state"]
    (tmp_path / "other").write_text(json.dumps(record | {"pool": {"0": "1"}}))
    assert "differs from this network's in pool" in refusal("--genesis", tmp_path / "other")
    (home / "config" / "producer_key").write_text("11" * 32)
    assert "not the producer key of a validator" in refusal()
