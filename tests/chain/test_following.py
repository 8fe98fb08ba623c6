"""`replay --follow`, on a file that a host's `ChainWriter` appends to and cuts back."""

import json
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest

from tests.chain.test_kills import wait_for
from tests.commands import finish, read_lines, start
from tests.kit import RIVAL, Chain, bet, flip, genesis
from tests.node.devnet import Devnet
from zbc_apps import ChainWriter, Upgrade
from zbc_apps.chain.chain_files import chain_lines, write_chain


@contextmanager
def following(path, *flags):
    with start("replay", path, "--follow", "--port", 0, *flags, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Devnet(process)
        finally:
            process.send_signal(signal.SIGINT)
            summary = process.stdout.read()
    assert (process.returncode, "Applied" in summary) == (0, True)


def grow(chain, writer, count, **options):
    for _ in range(count):
        chain.add(bet(stake=1000 + chain.module.tip.height, nonce=len(options)), **options)
        writer.append(chain.blocks[-1])


def wait_until_level(replica, chain):
    wait_for(lambda: replica.get("blocks/latest")["root"] == chain.module.tip.root.hex())


def test_a_replica_follows_appends_forks_and_new_upgrades_while_it_serves(ask, tmp_path):
    chain, path = Chain(genesis(rollback_depth=6)), tmp_path / "chain.jsonl"
    writer = ChainWriter(path, chain.genesis)
    grow(chain, writer, 3)
    with following(path, "--db", tmp_path / "db", "--keep", 6) as replica:
        grow(chain, writer, 12)
        wait_until_level(replica, chain)
        assert replica.request("GET", "/house")[0] == 200
        for depth, regrowth in ((3, 5), (2, 2), (4, 0)):
            chain.rollback(chain.module.tip.height - depth)
            writer.truncate(chain.module.tip.height)
            grow(chain, writer, regrowth, producer=RIVAL, time=chain.module.tip.timestamp + 1)
            wait_until_level(replica, chain)

        writer.close()
        upgraded = Chain(replace(chain.genesis, upgrades=[Upgrade(chain.module.tip.height + 2, cap_basis_points=1)]))
        for block in chain.blocks:
            upgraded.apply(block)
        with ChainWriter(path, upgraded.genesis) as writer:
            grow(upgraded, writer, 4)
        wait_until_level(replica, upgraded)
        assert replica.post(replica.payload(), 403)["reason"] == "read_only"
        assert "zbc_apps_rollbacks_total 3.0" in replica.request("GET", "/metrics")[1]
    assert ask("audit", "--db", tmp_path / "db")["root"] == upgraded.module.tip.root.hex()


@pytest.mark.parametrize("depth", [3, 2**63 - 1])
def test_the_events_are_those_of_the_branch_that_won(ask, tmp_path, depth):
    chain, path = Chain(genesis(rollback_depth=depth)), tmp_path / "chain.jsonl"
    with ChainWriter(path, chain.genesis) as writer, following(path, "--events", tmp_path / "followed") as replica:
        grow(chain, writer, 5)
        wait_until_level(replica, chain)
        chain.rollback(2)
        grow(chain, writer, 4, producer=RIVAL)
        wait_until_level(replica, chain)
    ask("replay", path, "--events", tmp_path / "straight")
    assert read_lines(tmp_path / "followed") == read_lines(tmp_path / "straight")


def test_half_a_line_waits_for_its_end(generated, root, tmp_path):
    text, path = generated.read_bytes(), tmp_path / "chain.jsonl"
    path.write_bytes(text[:-100])
    with following(path) as replica:
        wait_for(lambda: replica.get("blocks/latest")["height"] == 39)
        with path.open("ab") as file:
            file.write(text[-100:])
        wait_for(lambda: replica.get("blocks/latest")["root"] == root)


def test_what_tail_prints_through_a_fork_is_followed_too(tmp_path):
    """When the file shrinks, `tail -f` prints it again from the top."""
    chain, path = Chain(), tmp_path / "chain.jsonl"
    with ChainWriter(path, chain.genesis) as writer:
        grow(chain, writer, 5)
        printed = path.read_bytes()
        chain.rollback(3)
        grow(chain, writer, 1, producer=RIVAL)
    reply = json.loads(finish("replay", "-", "--reorg", "--json", input=printed + path.read_bytes()).out)
    assert reply["root"] == chain.module.tip.root.hex()


@pytest.mark.parametrize("name", ["-", "chain.jsonl.gz", "chain.msgpack"])
def test_only_a_plain_file_of_lines_can_be_followed(ask, tmp_path, name):
    if name != "-":
        ask("generate", name := tmp_path / name, "--blocks", 1)
    assert "plain" in ask("replay", name, "--follow", status=2)["error"]


def health(replica):
    return set(json.loads(replica.request("GET", "/api/v1/health")[1])["causes"]) - {"stale_tip"}


@pytest.fixture
def followed(tmp_path):
    """A chain of six blocks, its file and that file's writer."""
    chain, path = Chain(genesis(rollback_depth=3)), tmp_path / "chain.jsonl"
    with ChainWriter(path, chain.genesis) as writer:
        grow(chain, writer, 6)
        yield chain, path, writer


def test_a_replica_waits_through_a_file_that_is_emptied_replaced_or_has_a_blank_line(followed, tmp_path):
    chain, path, _ = followed
    with following(path) as replica:
        wait_until_level(replica, chain)
        path.write_bytes(b"")
        wait_for(lambda: health(replica) == {"chain_file"})
        assert replica.get("blocks/latest")["height"] == 6
        chain.add()
        path.write_bytes(b"\n".join(chain_lines(chain.genesis, chain.blocks)))
        wait_until_level(replica, chain)
        wait_for(lambda: not health(replica))
        chain.rollback(5)
        write_chain(path, chain.genesis, chain.blocks, force=True)
        wait_until_level(replica, chain)


def test_a_replica_serves_on_through_an_invalid_block_and_an_invalid_rival(followed):
    chain, path, writer = followed
    with following(path) as replica:
        root = chain.module.tip.root.hex()
        writer.append(chain.next_block(flip(bet())))
        wait_for(lambda: health(replica) == {"invalid_block"})
        assert replica.request("GET", "/api/v1/quote?bet=slots")[0] == 503
        chain.rollback(4)
        chain.add(producer=RIVAL)
        write_chain(path, chain.genesis, [*chain.blocks, chain.next_block(flip(bet()))], force=True)
        wait_for(lambda: "block 6" in replica.request("GET", "/api/v1/health")[1])
        assert replica.get("blocks/latest")["root"] == root
        chain.idle(3)
        with ChainWriter(path, chain.genesis) as writer:
            writer.keep_level(chain.module)
        wait_until_level(replica, chain)
        wait_for(lambda: not health(replica))
