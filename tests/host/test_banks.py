"""No crash, restore or rebuild between a ledger and its host's bank may mint or lose a unit."""

import io
import shutil

import pytest

from tests.banks import BatchBank, Crash, DictBank, NumberedBank, refusal
from tests.commands import dump
from tests.kit import ALICE, BOB, FEE, NOW, POOL, RIVAL, Chain, bet, genesis
from zbc_apps import ZBC, AppsError, HostDatabase, InputError, Module, Step
from zbc_apps.chain.chain_files import write_chain
from zbc_apps.consensus import pool
from zbc_apps.wire.primitives import COIN

CHARGE = {(ALICE.account, ZBC): -COIN - FEE}


def reopen(chain, directory, bank, **options):
    chain.module.close()
    chain.module = Module(directory, chain.genesis, bank=bank, **options)
    return chain.module


def crash_in(bank, action, *arguments):
    bank.fails = True
    with pytest.raises(Crash):
        action(*arguments)
    bank.fails = False


@pytest.fixture
def chain(tmp_path):
    """Five blocks, with a bank that has taken them all."""
    chain = Chain(location=tmp_path / "db", bank=(bank := NumberedBank(alice=POOL)))
    chain.bank = bank
    for nonce in range(5):
        chain.add(bet(nonce=nonce))
    yield chain
    chain.module.close()


def restore(chain, directory, **options):
    info = chain.module.read().export_snapshot(stream := io.BytesIO(), **options)
    Module.import_snapshot(directory, io.BytesIO(stream.getvalue()), info.digest, chain.genesis)
    return directory


def rebuild(chain, directory, blocks=5):
    with Module(directory, chain.genesis) as module:
        for block in chain.blocks[:blocks]:
            module.apply_block(block)
    return directory


def test_a_bank_with_no_sequence_is_refused_outside_the_ledgers_batch(tmp_path):
    with pytest.raises(InputError, match="SeparateBank"):
        Module(tmp_path / "db", genesis(), bank=DictBank(alice=POOL))
    assert not (tmp_path / "db").exists()


def test_a_bank_that_would_never_be_awaited_is_refused():
    class Asynchronous(NumberedBank):
        async def apply_step(self, step):
            super().apply_step(step)

    with pytest.raises(InputError, match="async"):
        Module(None, genesis(), bank=Asynchronous())


def test_after_the_bank_fails_nothing_is_written_or_admitted_until_it_has_caught_up():
    chain = Chain(bank=(bank := NumberedBank(alice=COIN + FEE, bob=COIN + FEE)))
    crash_in(bank, chain.add, bet(), bet(signer=BOB))
    module, unfunded = chain.module, bet(nonce=1)
    calls = [(chain.add,), (module.rollback, 0), (module.check, unfunded, NOW), (module.pick, [unfunded], NOW)]
    assert {refusal(*call) for call in calls} == {"bank_behind"}
    for _ in range(2):
        module.catch_up()
        assert set(bank.balances.values()) == {0}
    assert chain.add().height == module.sequence == 2


def test_a_bank_in_memory_that_fails_leaves_the_block_uncommitted():
    chain = Chain(bank=(bank := DictBank(alice=POOL)))
    crash_in(bank, chain.add, bet())
    assert chain.module.tip.height == 0
    chain.add(bet())
    assert bank.balance(ALICE.account, ZBC) == POOL - COIN - FEE


@pytest.mark.parametrize("step", ["block", "rollback"])
def test_opening_with_the_banks_position_is_the_whole_of_recovery(chain, tmp_path, step):
    crash_in(chain.bank, *((chain.add, bet(nonce=9)) if step == "block" else (chain.module.rollback, 0)))
    module = reopen(chain, tmp_path / "db", chain.bank, at=chain.bank.at)
    assert (chain.bank.sequence, chain.bank.at) == (6, (module.tip.height, module.tip.hash))
    fees = FEE * len(list(module.read().bets()))
    assert chain.bank.balance(ALICE.account, ZBC) + chain.pool().balance + fees == 2 * POOL


@pytest.mark.parametrize("make", [restore, rebuild])
def test_a_new_ledger_joins_a_bank_at_the_same_block_and_undoes_no_step(chain, tmp_path, make):
    new, bank, before = make(chain, tmp_path / "new"), chain.bank, chain.bank.balances.copy()
    records = dump(new)
    assert refusal(Module, new, bank=bank) == "bank_required"
    assert dump(new) == records
    apps = reopen(chain, new, bank, at=bank.at)
    while bank.sequence > apps.sequence:  # as the first release's manual had it
        bank.undo_last_step()
    assert (apps.sequence, apps.changes(after=5), bank.balances) == (5, [], before)
    assert (refusal(apps.changes, 4), refusal(apps.rollback, 4)) == ("bank_behind", "rollback_too_deep")
    chain.add(bet(nonce=9))
    reopen(chain, new, bank).rollback(5)
    assert (bank.sequence, bank.balances) == (7, before)


def test_a_new_ledger_at_another_block_names_both(chain, tmp_path):
    new = rebuild(chain, tmp_path / "new", blocks=4)
    with pytest.raises(InputError, match=rf"bank is at block 5 \({chain.bank.at[1].hex()}\).*ledger is at block 4 "):
        Module(new, bank=chain.bank, at=chain.bank.at)


def test_a_lost_ledger_is_not_made_again_under_a_bank_that_has_moved_on(chain, tmp_path):
    assert refusal(Module, tmp_path / "lost", chain.genesis, bank=chain.bank) == "bank_ahead"
    assert refusal(Module, tmp_path / "lost", chain.genesis, bank=chain.bank, at=chain.bank.at) == "bank_required"
    assert not (tmp_path / "lost").exists()


def test_an_older_ledger_is_refused_even_when_its_sequence_has_caught_up(chain, tmp_path):
    shutil.copytree(tmp_path / "db", older := tmp_path / "older")
    chain.add(bet(nonce=9))
    assert refusal(Module, older, bank=chain.bank, at=chain.bank.at) == "bank_ahead"
    other = NumberedBank(alice=POOL)
    other.steps = chain.bank.steps[:5]
    with Module(older, bank=other) as module:
        module.apply_block(RIVAL.produce(module.tip, NOW))
    assert refusal(Module, older, bank=chain.bank, at=chain.bank.at) == "bank_required"


def test_a_bank_at_the_genesis_is_not_paid_for_stakes_that_it_never_took(host_database):
    chain = Chain(location=(location := HostDatabase(host_database, b"apps/")))
    chain.add(chain.lucky())
    for bank in (NumberedBank(), BatchBank(host_database)):
        assert refusal(Module, location, bank=bank) == "bank_required"
        assert refusal(Module, location, bank=bank, at=(0, chain.genesis.hash)) == "bank_required"
    assert chain.add().height == 2


def test_a_bank_of_another_kind_must_join_and_is_given_no_step_twice(host_database):
    chain = Chain(location=(location := HostDatabase(host_database, b"apps/")), bank=BatchBank(host_database, POOL))
    chain.add(bet())
    bank = NumberedBank(alice=POOL - COIN - FEE)
    assert refusal(Module, location, bank=bank) == "bank_required"
    reopen(chain, location, bank, at=(1, chain.module.tip.hash)).rollback(0)
    assert (bank.sequence, bank.balance(ALICE.account, ZBC)) == (1, POOL)


@pytest.mark.parametrize("state_only", [False, True])
def test_a_copy_takes_blocks_only_by_replay_until_a_bank_joins_it(ask, chain, tmp_path, state_only):
    copy = restore(chain, tmp_path / "copy", state_only=state_only)
    chain.idle(2)
    with Module(copy) as module:
        assert refusal(module.apply_block, chain.blocks[5]) == "bank_required"
        second = restore(type("Copy", (), {"module": module, "genesis": None}), tmp_path / "second", state_only=True)
    with Module(second) as module:
        assert refusal(module.apply_block, chain.blocks[5]) == "bank_required"
    write_chain(tmp_path / "chain", chain.genesis, [*chain.blocks, chain.next_block()])
    assert ask("replay", tmp_path / "chain", "--db", copy)["height"] == 8
    ask("rollback", 7, "--db", copy)
    reopen(chain, copy, chain.bank, at=chain.bank.at)
    assert (chain.add().height, chain.bank.sequence) == (8, 8)


def test_without_its_bank_a_ledger_neither_writes_nor_admits(ask, chain, tmp_path):
    unfunded = chain.next_block(bet(signer=BOB))
    write_chain(tmp_path / "chain", chain.genesis, [*chain.blocks, unfunded])
    module = reopen(chain, db := tmp_path / "db", None)
    calls = [(module.apply_block, unfunded), (module.rollback, 0), (module.pick, unfunded.transactions, NOW)]
    assert {refusal(*call) for call in calls} == {"bank_required"}
    module.close()
    for command in (["rollback", 0], ["replay", tmp_path / "chain"], ["check", bet(signer=BOB).hex(), "--now", NOW]):
        assert ask(*command, "--db", db, status=2)["code"] == "bank_required"
    assert ask("audit", "--db", db)["invariants"]["supply"] == "skipped"


def test_steps_are_numbered_and_outlive_the_blocks_that_are_undone():
    chain = Chain(bank=NumberedBank(alice=POOL))
    chain.add(bet())
    undone = chain.module.tip.hash
    chain.rollback(0)
    refund = {holding: -amount for holding, amount in CHARGE.items()}
    assert chain.module.changes(after=0) == [Step(1, 1, undone, CHARGE), Step(2, 0, chain.genesis.hash, refund)]
    assert (chain.module.changes(after=2), refusal(chain.module.changes, 3)) == ([], "bank_ahead")


def test_the_latest_thousand_steps_are_kept(tmp_path):
    chain = Chain(location=tmp_path, bank=(bank := NumberedBank()))
    for _ in range(1004):
        chain.module.rollback(0)
    chain.add()
    assert (len(chain.module.changes(after=5)), refusal(chain.module.changes, 4)) == (1000, "bank_behind")
    del bank.steps[5:]
    reopen(chain, tmp_path, bank, at=bank.at)
    assert bank.sequence == 1005


def test_a_draft_that_saw_another_blocks_balances_cannot_commit():
    chain = Chain(bank=DictBank())
    draft, other = (chain.module.begin(chain.next_block().header) for _ in range(2))
    other.credit(ALICE.account, ZBC, POOL)
    other.end()
    other.commit()
    draft.apply(bet())
    draft.end()
    chain.module.rollback(0)
    with pytest.raises(InputError, match="the tip has moved"):
        draft.commit()


BUGS = {
    "the pool of token 0": lambda context: setattr(context.state.pools[ZBC], "balance", POOL),
    "what token 0 owes": lambda context: setattr(context.state.pools[ZBC], "owed", 1),
    "the change in the balances": lambda context: context.funds.add(BOB.account, ZBC, 1),
    "overdraft": lambda context: (context.funds.add(BOB.account, ZBC, -1), context.funds.add(ALICE.account, ZBC, 1)),
}


@pytest.mark.parametrize("built_in", [False, True])
@pytest.mark.parametrize("symptom", BUGS)
def test_a_block_that_does_not_add_up_is_never_written(monkeypatch, symptom, built_in):
    chain = Chain(genesis(balances={ALICE.account: {ZBC: POOL}})) if built_in else Chain(bank=DictBank(alice=POOL))
    monkeypatch.setattr(
        pool, "open_bet", lambda context, bet, real=pool.open_bet: (real(context, bet), BUGS[symptom](context))
    )
    with pytest.raises(AppsError, match=f"does not add up.*{symptom}"):
        chain.add(bet())
    assert chain.module.tip.height == 0


def test_a_bank_that_is_back_at_the_genesis_cannot_take_the_steps_since_a_hand_over(tmp_path):
    chain = Chain(genesis(balances={ALICE.account: {ZBC: POOL}}), tmp_path)
    chain.add(bet())
    chain.module.hand_over_balances()
    chain.genesis, handed_over = chain.module.genesis, chain.module.tip
    reopen(chain, tmp_path, NumberedBank(alice=POOL - COIN - FEE))
    chain.add(bet(nonce=1))
    assert refusal(reopen, chain, tmp_path, NumberedBank(alice=POOL), at=(0, chain.genesis.hash)) == "bank_required"
    reopen(chain, tmp_path, bank := NumberedBank(alice=POOL - COIN - FEE), at=(1, handed_over.hash))
    assert bank.balance(ALICE.account, ZBC) == POOL - 2 * (COIN + FEE)


@pytest.mark.parametrize(("kind", "method"), [(NumberedBank, "apply_step"), (DictBank, "apply")])
def test_an_async_method_behind_a_decorator_does_not_pass_for_done(kind, method):
    async def never_awaited(*_arguments):
        pass

    setattr(bank := kind(alice=POOL), method, lambda *arguments: never_awaited(*arguments))
    with pytest.raises(InputError, match="never be awaited"):
        Chain(bank=bank).add(bet())
