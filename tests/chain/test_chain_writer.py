"""A host's chain file stays level with its ledger, and no mistake cuts an archive."""

import io
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.banks import refusal
from tests.kit import ALICE, POOL, RIVAL, Chain, bet, genesis
from zbc_apps import ChainWriter, InputError, Module, Upgrade, read_blocks, read_genesis
from zbc_apps.chain.chain_files import chain_lines, write_chain


@pytest.fixture
def archive(tmp_path):
    chain = Chain(genesis(rollback_depth=4, upgrades=[Upgrade(2, envelope="none")]))
    for nonce in range(10):
        chain.add(bet(nonce=nonce))
    write_chain(path := tmp_path / "chain.jsonl", chain.genesis, chain.blocks)
    return chain, path


def test_a_new_ledger_does_not_cut_the_archive(archive):
    chain, path = archive
    before, new = path.read_bytes(), Chain(chain.genesis)
    with ChainWriter(path, chain.genesis) as writer:
        assert refusal(writer.truncate, new.module.tip.height) == "rollback_too_deep"
        assert refusal(writer.append, new.next_block(producer=RIVAL)) == "rollback_too_deep"
        for block in chain.blocks:
            new.apply(block)
            writer.append(block)
            assert path.read_bytes() == before


def test_a_file_is_left_whole_until_a_rebuilt_ledger_has_caught_up_with_it(archive):
    chain, path = archive
    before, new = path.read_bytes(), Chain(chain.genesis)
    with ChainWriter(path, chain.genesis) as writer:
        for block in chain.blocks:
            writer.keep_level(new.module)
            assert path.read_bytes() == before
            new.apply(block)
        new.rollback(8)
        writer.keep_level(new.module)
    assert [block.header for block in read_blocks(path)] == [block.header for block in chain.blocks[:8]]


def test_several_cuts_reach_no_further_than_one(archive):
    with ChainWriter(archive[1], archive[0].genesis) as writer:
        writer.truncate(6)
        assert refusal(writer.truncate, 5) == "rollback_too_deep"


def test_an_older_genesis_does_not_erase_an_upgrade_that_the_file_has_passed(archive):
    chain, path = archive
    before = path.read_bytes()
    with pytest.raises(InputError, match="has passed at height 2"):
        ChainWriter(path, chain.genesis.until(0))
    assert path.read_bytes() == before


@given(
    st.lists(
        st.tuples(st.sampled_from(["add", "add", "rival", "undo", "upgrade", "crash", "level"]), st.integers(1, 200)),
        max_size=12,
    )
)
def test_one_call_levels_the_file_after_anything(tmp_path_factory, script):
    chain, path = Chain(), tmp_path_factory.mktemp("level") / "chain.jsonl"
    writer = ChainWriter(path, chain.genesis)
    for number, (action, size) in enumerate([*script, ("level", 0)]):
        if action in ("add", "rival"):
            chain.add(time=chain.module.tip.timestamp + number, **{"producer": RIVAL} if action == "rival" else {})
        elif action == "undo":
            chain.rollback(max(0, chain.module.tip.height - size % 4))
        elif action == "upgrade":
            chain.module.reschedule(replace(chain.genesis, upgrades=[Upgrade(100 + size, min_fee=1)]))
        elif action == "crash":
            writer.close()
            path.write_bytes(path.read_bytes() + b'{"height": 1' + bytes(size) + b"}\n" * (size % 2))
            writer = ChainWriter(path, chain.module.genesis)
        else:
            writer.keep_level(chain.module)
            assert path.read_bytes() == b"".join(chain_lines(chain.module.genesis, chain.blocks))
    writer.close()


@pytest.mark.parametrize("way", ["append", "keep_level"])
def test_a_node_that_began_from_a_snapshot_writes_from_there_and_a_replica_follows(ask, archive, tmp_path, way):
    chain, _ = archive
    digest = chain.module.read().export_snapshot(stream := io.BytesIO(), state_only=True).digest
    for name in ("node", "replica"):
        Module.import_snapshot(tmp_path / name, io.BytesIO(stream.getvalue()), digest, chain.genesis)
    node = Chain(chain.genesis, tmp_path / "node")
    for producer in (None, RIVAL):
        with ChainWriter(path := tmp_path / "late.jsonl", chain.genesis) as writer:
            node.module.rollback(10)
            for _ in range(2):
                if way == "keep_level":
                    writer.keep_level(node.module)
                node.add(**{"producer": producer} if producer else {})
                writer.append(node.blocks[-1]) if way == "append" else writer.keep_level(node.module)
        assert ask("replay", path, "--db", tmp_path / "replica", "--reorg")["root"] == node.module.tip.root.hex()
    assert ([block.header.height for block in read_blocks(path)], read_genesis(path)) == ([11, 12], chain.genesis)


def test_a_file_that_ends_below_a_pruned_ledgers_history_is_not_continued_with_a_gap(archive):
    chain, path = archive
    chain.idle(12)
    chain.module.prune(4)
    with ChainWriter(path, chain.genesis) as writer, pytest.raises(InputError, match="cannot be continued"):
        writer.keep_level(chain.module)


def test_a_file_that_began_late_gains_the_earlier_blocks_that_the_ledger_has(archive, tmp_path):
    chain, path = archive
    with ChainWriter(tmp_path / "new", chain.genesis) as writer:
        writer.append(chain.blocks[7])
        with pytest.raises(InputError, match="cannot follow"):
            writer.append(chain.blocks[4])
        writer.keep_level(chain.module)
    assert (tmp_path / "new").read_bytes() == path.read_bytes()


def test_a_last_block_with_no_line_feed_is_kept_and_a_refused_opening_changes_nothing(archive):
    chain, path = archive
    whole = path.read_bytes()
    for cut in (whole[:-9], whole[:-1]):
        path.write_bytes(cut)
        with pytest.raises(InputError, match="another chain"):
            ChainWriter(path, genesis(resolve_delay=9))
        assert path.read_bytes() == cut
    ChainWriter(path, chain.genesis).close()
    assert path.read_bytes() == whole


def test_a_writer_does_not_cut_what_another_has_added(archive, tmp_path):
    chain, path = archive
    with ChainWriter(tmp_path / "new", chain.genesis) as one, ChainWriter(tmp_path / "new", chain.genesis) as other:
        one.keep_level(chain.module)
        other.append(chain.blocks[0])
    assert (tmp_path / "new").read_bytes() == path.read_bytes()


def test_an_upgrade_to_come_leaves_the_file_only_once_a_ledger_has_dropped_it(tmp_path):
    chain, path = Chain(genesis(upgrades=[Upgrade(50, envelope="none")])), tmp_path / "chain"
    write_chain(path, chain.genesis, [])
    with ChainWriter(path, genesis()) as writer:
        assert read_genesis(path) == chain.genesis
        chain.module.reschedule(genesis())
        writer.keep_level(chain.module)
    assert read_genesis(path) == genesis()


def test_a_file_goes_on_after_the_balances_are_handed_over(tmp_path):
    chain = Chain(genesis(balances={ALICE.account: {0: POOL}}), tmp_path / "db")
    with ChainWriter(tmp_path / "chain", chain.genesis) as writer:
        chain.add(bet())
        chain.module.hand_over_balances()
        writer.keep_level(chain.module)
    assert (tmp_path / "chain").read_bytes() == b"".join(chain_lines(chain.genesis, chain.blocks))


def test_a_long_switch_prunes_nothing_that_the_file_still_needs(archive, tmp_path):
    chain, path = archive
    with Module(None, chain.genesis, keep=4) as module, ChainWriter(tmp_path / "new", chain.genesis) as writer:
        module.apply_block(chain.blocks[0])
        writer.keep_level(module)
        branch = module.branch(1)
        for block in chain.blocks[1:]:
            branch.apply_block(block)
        branch.switch()
        writer.keep_level(module)
    assert (tmp_path / "new").read_bytes() == path.read_bytes()


def test_a_file_that_is_no_chain_is_refused_without_advice_to_force_it(tmp_path):
    (tmp_path / "notes").write_text("kept")
    with pytest.raises(InputError, match="only a plain JSON Lines chain"):
        ChainWriter(tmp_path / "notes", genesis())
    assert (tmp_path / "notes").read_text() == "kept"


def test_a_level_file_is_not_read_again_for_each_block(archive, monkeypatch):
    chain, path = archive
    with ChainWriter(path, chain.genesis) as writer, monkeypatch.context() as patch:
        patch.setattr(f"{ChainWriter.__module__}.open_stream", None)
        chain.add()
        writer.keep_level(chain.module)
        writer.append(chain.next_block())
    assert [block.header.height for block in read_blocks(path)] == list(range(1, 13))
