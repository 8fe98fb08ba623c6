"""A rival is tried without writing, and becomes the chain in one write or leaves no trace."""

import os
import shutil
from dataclasses import replace

import pytest

from tests.banks import BatchBank, NumberedBank, refusal
from tests.kit import ALICE, NOW, POOL, RIVAL, Chain, app_id, bet, flip, genesis
from zbc_apps import ZBC, HostDatabase, InputError, InvalidBlock, Module, NotFound, Upgrade

START = genesis(rollback_depth=4, envelope="net")


def grown(chain, *, blocks, producer=None, first_nonce=0):
    for nonce in range(first_nonce, first_nonce + blocks):
        chain.add(bet(plays=20, nonce=nonce), **{"producer": producer} if producer else {})
    return chain


@pytest.fixture
def rival():
    """It shares three blocks with `ours`."""
    chain = grown(Chain(START, bank=(bank := NumberedBank(alice=POOL))), blocks=3)
    chain.bank = bank
    return grown(chain, blocks=4, producer=RIVAL, first_nonce=4)


@pytest.fixture
def ours(tmp_path):
    chain = grown(Chain(START, tmp_path / "db", bank := NumberedBank(alice=POOL)), blocks=6)
    chain.bank = bank
    yield chain
    chain.module.close()


def staged(module, rival):
    branch = module.branch(3)
    for block in rival.blocks[3:]:
        branch.apply_block(block)
    return branch


def log_size(directory):
    return max(directory.glob("*.log")).stat().st_size


def test_nothing_is_written_or_shown_until_the_switch_which_is_one_step(ours, rival, tmp_path):
    before = ours.module.tip, log_size(tmp_path / "db"), ours.bank.balances.copy()
    branch, only_theirs = staged(ours.module, rival), rival.blocks[-1].transactions[0]
    assert (ours.module.tip, log_size(tmp_path / "db"), ours.bank.balances) == before
    assert (branch.tip, branch.read().bet(app_id(only_theirs)).height) == (rival.module.tip, 7)
    assert ours.module.check(only_theirs, NOW).app_id == app_id(only_theirs)
    with pytest.raises(NotFound):
        ours.bet(only_theirs)
    assert branch.switch() == ours.bank.steps[-1].balance_changes
    assert (ours.bank.sequence, ours.bank.balances) == (7, rival.bank.balances)
    assert ours.module.read().export_snapshot(None) == rival.module.read().export_snapshot(None)
    assert (ours.module.audit().mismatches, ours.module.metrics().counters["blocks_undone"]) == ([], 3)


def test_an_invalid_block_is_dropped_and_the_branch_stays_open(ours, rival):
    branch = ours.module.branch(3)
    for block in rival.blocks[3:]:
        with pytest.raises(InvalidBlock):
            branch.apply_block(replace(block, transactions=[*block.transactions, flip(bet())]))
        branch.apply_block(block)
    assert ours.module.troubles() == {}
    branch.switch()
    assert ours.module.tip == rival.module.tip


def test_an_abandoned_branch_leaves_no_trace(ours, rival, tmp_path):
    size, branch = log_size(tmp_path / "db"), staged(ours.module, rival)
    branch.abandon()
    with pytest.raises(InputError, match="abandoned"):
        branch.switch()
    assert (log_size(tmp_path / "db"), ours.add().height) == (size, 7)


@pytest.mark.parametrize("write", ["commit", "reschedule"])
def test_a_write_on_the_main_chain_makes_it_stale(ours, rival, write):
    branch = ours.module.branch(3)
    draft = branch.begin(rival.blocks[3].header)
    draft.end()
    ours.add() if write == "commit" else ours.module.reschedule(replace(START, upgrades=[Upgrade(7, envelope="none")]))
    tip = ours.module.tip
    for action in (draft.commit, branch.switch, lambda: branch.apply_block(rival.blocks[3])):
        with pytest.raises(InputError, match="stale"):
            action()
    assert ours.module.tip == tip


def test_one_that_is_too_deep_or_too_large_is_refused(ours, rival, monkeypatch):
    assert refusal(ours.module.branch, 1) == "rollback_too_deep"
    branch, tip = ours.module.branch(3), ours.module.tip
    monkeypatch.setattr("zbc_apps.host.branch.BRANCH_BYTES", 1000)
    assert refusal(ours.module.branch, 3) == refusal(branch.apply_block, rival.blocks[3]) == "limit_exceeded"
    assert (branch.tip.height, ours.module.tip) == (3, tip)


def test_a_switch_goes_in_the_hosts_batch_and_may_be_tried_again_if_that_is_refused(host_database, rival):
    chain = grown(Chain(START, HostDatabase(host_database, b"apps/"), bank := BatchBank(host_database, POOL)), blocks=6)
    branch = staged(chain.module, rival)
    assert refusal(branch.switch, host_database.prefixed_db(b"other/").write_batch()) == "batch_misused"
    with chain.module.batch() as batch:
        branch.switch(batch)
        assert chain.module.tip.height == 6
    assert (chain.module.tip, chain.module.sequence) == (rival.module.tip, 7)
    assert bank.balance(ALICE.account, ZBC) == rival.bank.balance(ALICE.account, ZBC)


def test_a_kill_at_any_moment_of_a_switch_leaves_the_old_tip_or_the_new_with_its_balances(ours, rival, tmp_path):
    """A kill can only cut the log short, and the bank is called after the write."""
    before, old = shutil.copytree(tmp_path / "db", tmp_path / "before"), (ours.module.tip, ours.bank.balances.copy())
    staged(ours.module, rival).switch()
    (log,), outcomes = (tmp_path / "db").glob("*.log"), []
    for size in (*range(log_size(before), log.stat().st_size, 997), log.stat().st_size):
        copy, bank = shutil.copytree(before, tmp_path / str(size)), NumberedBank()
        os.truncate(shutil.copy(log, copy), size)
        bank.steps, bank.balances = ours.bank.steps[:6], old[1].copy()
        with Module(copy, bank=bank, at=bank.at) as module:
            outcomes.append((module.tip, bank.balances))
    assert outcomes == [old] * (len(outcomes) - 1) + [(rival.module.tip, rival.bank.balances)]
    assert len(outcomes) > 5
