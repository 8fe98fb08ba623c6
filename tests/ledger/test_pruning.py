"""A pruned ledger, and one made from a state-only snapshot, against an archive of the same chain."""

import io
import logging
import os
import shutil

import pytest

from tests.commands import dump
from tests.kit import ALICE_NODE, NOW, RIVAL, Chain, app_id, bet, genesis, twins
from zbc_apps import InputError, InvalidBlock, Module, NoOp, NotFound, Refused, read_blocks, read_genesis
from zbc_apps.consensus import validator
from zbc_apps.ledger import schema
from zbc_apps.tools import verify_receipt
from zbc_apps.wire.primitives import COIN

DEPTH = 5


@pytest.fixture
def chain_file(indebted):
    return indebted


@pytest.fixture
def ledger(indebted):
    return indebted.parent / "db"


def pruning_chain(**rules):
    chain = Chain(genesis(rollback_depth=DEPTH, **rules))
    chain.module = Module(None, chain.genesis, keep=DEPTH)
    return chain


def synced(module, **options):
    stream = io.BytesIO()
    info = module.read().export_snapshot(stream, state_only=True, **options)
    return stream.getvalue(), info


def test_every_block_gives_an_archives_events_root_digest_and_open_receipts(chain_file):
    start = read_genesis(chain_file)
    archive, pruned = Module(None, start), Module(None, start, keep=DEPTH)
    for block in read_blocks(chain_file):
        assert pruned.apply_block(block, trust=True) == archive.apply_block(block, trust=True)
        assert synced(pruned) == synced(archive)
    unsettled = [each for status in ("pending", "owed") for each in archive.read().bets(status=status)]
    assert min(each.height for each in unsettled) < pruned.read().first_height == 40 - DEPTH
    for each in unsettled:
        verify_receipt(pruned.read().receipt(each.app_id), look_up=archive.read().receipt, trust=True)
        assert pruned.read().receipt(each.app_id) == archive.read().receipt(each.app_id)
    assert pruned.audit().mismatches == []


def test_a_repeated_transaction_and_a_taken_app_id_are_still_known():
    chain, (first, twin), other = pruning_chain(), twins(), bet()
    chain.add(first, other)
    chain.idle(30)
    assert chain.module.read().first_height > 1
    with pytest.raises(InvalidBlock, match="duplicate_transaction"):
        chain.add(other)
    assert chain.add(twin).events[0].amount == NoOp.DUPLICATE_APP_ID


def test_hashes_are_forgotten_only_once_they_have_expired():
    chain = pruning_chain()
    chain.add(bet())
    chain.idle(20, time=NOW + 3600)
    with pytest.raises(InvalidBlock, match="duplicate_transaction"):
        chain.add(bet())
    size = len(synced(chain.module)[0])
    chain.idle(20, time=NOW + 3601)
    assert len(synced(chain.module)[0]) < size - 32
    with pytest.raises(InvalidBlock, match="expired_transaction"):
        chain.add(bet())


def test_a_mempool_whose_clock_is_behind_refuses_a_forgotten_transaction(monkeypatch):
    chain, later = pruning_chain(), bet(timestamp=NOW + 1)
    chain.add(bet())
    chain.idle(40, time=NOW + 3601)
    with pytest.raises(Refused) as repeat:
        chain.module.check(bet(), NOW)
    # This one has not expired, so it cannot be the forgotten one, even with the same app id.
    monkeypatch.setattr(validator, "transaction_id", lambda _hash: app_id(bet()))
    with pytest.raises(Refused) as collision:
        chain.module.check(later, NOW)
    assert (repeat.value.code, collision.value.code) == ("duplicate_transaction", "duplicate_app_id")


def test_a_bet_deferred_beyond_the_kept_blocks_is_still_drawn_and_has_its_receipt():
    chain, archive = pruning_chain(), Chain()
    for each in (chain, archive):
        each.add(bet())
        each.idle(30, producer=ALICE_NODE)
        each.add()
    assert chain.module.read().receipt(app_id(bet())) == archive.module.read().receipt(app_id(bet()))


def test_what_is_gone_is_pruned_and_not_missing(ask, cli, chain_file, ledger, root, tmp_path):
    lost = ask("bets", "--db", ledger, "--status", "lost", "--limit", 1)["bets"][0]
    ask("replay", chain_file, "--db", tmp_path)
    assert "rollback_depth" in ask("prune", "--db", tmp_path, "--keep", DEPTH - 1, status=2)["error"]
    reply = ask("prune", "--db", tmp_path, "--keep", 10)
    assert (reply["height"], reply["root"], reply["first_height"]) == (40, root, 30)
    gone = [("bet", lost["app_id"]), ("bet", lost["transaction_hash"]), ("bets", "--to", 3), ("export", "x")]
    for command in (*gone, ("snapshot", "digest")):
        assert ask(*command, "--db", tmp_path, status=7)["code"] == "pruned"
    assert "code" not in ask("bet", 1, "--db", tmp_path, status=7)
    for command in ("pool", "bets", "stats", "fairness", "audit"):
        assert "pruned" in "".join(cli(command, "--db", tmp_path)[1:])
        assert ask(command, "--db", tmp_path)["pruned"] is True
    assert ask("stats", "--db", tmp_path)["stats"] == ask("stats", "--db", ledger, "--from", 30)["stats"]
    assert ask("rollback", 40 - DEPTH, "--db", tmp_path)["height"] == 40 - DEPTH
    again = ask("replay", chain_file, "--db", tmp_path)
    assert (again["root"], again["applied"]) == (root, DEPTH)


def test_pruning_as_it_goes_and_afterwards_leave_the_same_records(ask, chain_file, tmp_path):
    ask("replay", chain_file, "--db", tmp_path / "a", "--keep", DEPTH)
    ask("replay", chain_file, "--db", tmp_path / "b")
    ask("prune", "--db", tmp_path / "b", "--keep", DEPTH)
    assert dump(tmp_path / "a") == dump(tmp_path / "b")
    ask("replay", chain_file, "--db", tmp_path / "c", "--keep", 0, status=2)
    assert not (tmp_path / "c").exists()


def test_a_kill_at_any_point_of_pruning_leaves_a_whole_ledger(ask, chain_file, root, tmp_path, monkeypatch):
    """A kill can only cut the log short."""
    monkeypatch.setattr("zbc_apps.host.writer._KEYS_PER_PRUNING", 20)
    monkeypatch.setattr("zbc_apps.ledger.store.LevelStore.compact", lambda _: None)
    ask("replay", chain_file, "--db", tmp_path / "db")
    digest = ask("snapshot", "digest", "--state-only", "--db", tmp_path / "db")["digest"]
    ask("prune", "--db", tmp_path / "db", "--keep", DEPTH)
    (log,), reached = (tmp_path / "db").glob("*.log"), set()
    for kept in range(0, log.stat().st_size, log.stat().st_size // 8):
        copy = shutil.copytree(tmp_path / "db", tmp_path / str(kept))
        os.truncate(copy / log.name, kept)
        (copy / "ACKNOWLEDGED").unlink()
        reached.add(ask("pool", "--db", copy)["first_height"])
        assert ask("audit", "--db", copy)["root"] == root
        assert ask("snapshot", "digest", "--state-only", "--db", copy)["digest"] == digest
        assert ask("prune", "--db", copy, "--keep", DEPTH)["root"] == root
    assert len(reached) > 3


def test_beyond_the_kept_blocks_a_bet_takes_under_40_bytes_and_an_empty_block_none(tmp_path):
    def stored(bets, empty):
        chain, directory = pruning_chain(), tmp_path / f"{bets}-{empty}"
        with Module(directory, chain.genesis, keep=DEPTH) as module:
            chain.module = module
            chain.add(*(bet("lottery 1", 1, nonce=nonce) for nonce in range(bets)))
            chain.idle(empty, time=NOW + 10**6)
        return sum(len(key) + len(value) for key, value in dump(directory).items() if key[:1] != schema.DEBTS.letter)

    assert stored(0, 30) == stored(0, 100)
    assert 0 < stored(50, 100) - stored(0, 100) <= 40 * 50


def test_a_new_node_starts_below_the_tip_and_follows_a_reorganisation(tmp_path):
    source = Chain(genesis(rollback_depth=DEPTH))
    for nonce in range(12):
        source.add(bet(stake=COIN + nonce), bet("slots", 1000, plays=50, nonce=nonce))
    before = synced(source.module)
    snapshot, info = synced(source.module, height=12 - DEPTH)
    assert (info.height, info.root) == (7, source.module.read().tip_at(7).root)
    assert synced(source.module) == before
    with pytest.raises(InputError, match="roll"):
        synced(source.module, height=12 - DEPTH - 1)
    Module.import_snapshot(tmp_path, io.BytesIO(snapshot), info.digest, source.genesis)
    with Module(tmp_path) as joined:
        for block in source.blocks[7:]:
            joined.apply_block(block)
        for module in (source.module, joined):
            module.rollback(8)
        for _ in range(3):
            block = source.next_block(producer=RIVAL)
            assert joined.apply_block(block) == source.apply(block)
        assert (synced(joined), joined.audit().mismatches) == (synced(source.module), [])
        with pytest.raises(NotFound, match="pruned"):
            joined.read().events(3)


def test_a_state_only_snapshot_does_not_grow_with_the_blocks():
    chain = Chain()
    chain.idle(20)
    size = len(synced(chain.module)[0])
    chain.idle(100)
    assert len(synced(chain.module)[0]) == size


def test_the_commands_sync_a_node_from_a_state_only_snapshot(ask, chain_file, root, tmp_path):
    ask("replay", chain_file, "--db", tmp_path / "archive")
    ask("replay", chain_file, "--db", tmp_path / "pruned", "--keep", DEPTH)
    options = "--state-only", "--height", 40 - DEPTH
    digest = ask("snapshot", "digest", *options, "--db", tmp_path / "archive")["digest"]
    assert ask("snapshot", "export", tmp_path / "state", *options, "--db", tmp_path / "pruned")["digest"] == digest
    ask("snapshot", "import", tmp_path / "state", "--db", tmp_path / "new", "--digest", digest, "--genesis", chain_file)
    reply = ask("replay", chain_file, "--db", tmp_path / "new")
    assert (reply["root"], reply["applied"], ask("audit", "--db", tmp_path / "new")["root"]) == (root, DEPTH, root)


def test_commits_rollbacks_pruning_and_insolvency_are_logged_and_counted(caplog):
    chain = pruning_chain(pool=100 * COIN, cap_basis_points=10_000, envelope="none")
    with caplog.at_level(logging.INFO, "zbc_apps"):
        chain.add(*(chain.lucky("dice total 7", 10 * COIN + nonce) for nonce in range(3)))
        chain.idle(10)
        chain.rollback(9)
    for words in ("committed block 11", "rolled back from block 11 to block 9", "pruned", "above its balance"):
        assert words in caplog.text
    metrics = chain.module.metrics()
    assert metrics.counters.items() >= {"blocks_committed": 11, "bets_placed": 3, "blocks_undone": 2}.items()
    assert (metrics.gauges["height"], metrics.pools) == (9, chain.module.read().pools())
