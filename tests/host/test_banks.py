"""A bank in another store: no crash or failure between the two may mint or lose a unit."""

import shutil
from collections import Counter

import pytest

from tests.banks import Crash, DictBank, NumberedBank
from tests.commands import code_block
from tests.kit import ALICE, BOB, FEE, POOL, RIVAL, Chain, bet
from zbc_apps import ZBC, InputError, Module, Step
from zbc_apps.chain.chain_files import write_chain
from zbc_apps.ledger import schema, steps
from zbc_apps.ledger.binding import plyvel
from zbc_apps.wire.amounts import COIN

CHARGE = {(ALICE.account, ZBC): -COIN - FEE}


def refusal(action, *arguments):
    with pytest.raises(InputError) as caught:
        action(*arguments)
    return caught.value.code


def reopen(chain, directory, bank):
    chain.module.close()
    chain.module = Module(directory, chain.genesis, bank=bank)
    return chain.module


def crash_in(bank, action, *arguments, after=0):
    """The bank fails once it has stored that many balances."""
    bank.fail_after = after
    with pytest.raises(Crash):
        action(*arguments)
    bank.fail_after = None


def test_rolling_back_a_block_that_the_bank_never_took_mints_nothing(tmp_path):
    chain = Chain(location=tmp_path, bank=(bank := DictBank(alice=POOL)))
    crash_in(bank, chain.add, bet())
    reopen(chain, tmp_path, bank).rollback(0)
    assert (bank.balance(ALICE.account, ZBC), chain.pool().balance) == (POOL, POOL)


def test_reapplying_a_block_whose_rollback_the_bank_never_took_loses_nothing(tmp_path):
    chain = Chain(location=tmp_path, bank=(bank := DictBank(alice=COIN + FEE)))
    chain.add(bet())
    crash_in(bank, chain.module.rollback, 0)
    reopen(chain, tmp_path, bank).apply_block(chain.blocks[0])
    assert (bank.balance(ALICE.account, ZBC), chain.pool().balance) == (0, POOL + COIN)


@pytest.mark.parametrize(("kind", "after"), [(DictBank, 0), (DictBank, 1), (NumberedBank, 0)])
def test_after_the_bank_fails_nothing_is_written_until_it_has_caught_up(kind, after):
    chain = Chain(bank=(bank := kind(alice=POOL, bob=POOL)))
    crash_in(bank, chain.add, bet(), bet(signer=BOB), after=after)
    assert refusal(chain.add) == refusal(chain.module.rollback, 0) == "bank_behind"
    for _ in range(2):
        chain.module.catch_up()
        assert set(bank.balances.values()) == {POOL - COIN - FEE}
    assert chain.add().height == chain.module.sequence == 2


def test_a_bank_that_failed_after_storing_everything_is_not_given_the_step_again():
    chain = Chain(bank=(bank := DictBank(alice=POOL)))
    crash_in(bank, chain.add, bet(), after=1)
    chain.add()
    assert bank.balance(ALICE.account, ZBC) == POOL - COIN - FEE


def test_where_the_balances_prove_nothing_the_host_must_say(tmp_path):
    chain = Chain(location=tmp_path, bank=(bank := DictBank(alice=POOL)))
    crash_in(bank, chain.add, bet())
    bank.balances[ALICE.account, ZBC] += 7
    module = reopen(chain, tmp_path, bank)
    assert refusal(module.rollback, 0) == refusal(module.catch_up) == "bank_behind"
    module.catch_up(after=0)
    module.rollback(0)
    assert bank.balance(ALICE.account, ZBC) == POOL + 7


def test_a_bank_that_took_a_step_and_then_lost_it_is_refused(tmp_path):
    chain = Chain(location=tmp_path, bank=DictBank(alice=POOL))
    chain.add(bet())
    module = reopen(chain, tmp_path, restored := DictBank(alice=POOL))
    assert refusal(module.rollback, 0) == "bank_behind"
    module.catch_up()
    assert restored.balance(ALICE.account, ZBC) == POOL - COIN - FEE


def test_a_bank_that_moves_money_by_other_means_or_not_at_all_keeps_working(tmp_path):
    class Bottomless(DictBank):
        def balance(self, account, token):
            return POOL

    for name, bank in (("moves", DictBank(alice=POOL)), ("still", Bottomless(alice=POOL))):
        chain = Chain(location=tmp_path / name, bank=bank)
        chain.add(bet())
        bank.balances[ALICE.account, ZBC] += 7
        reopen(chain, tmp_path / name, bank).rollback(0)
        assert bank.balances[ALICE.account, ZBC] == POOL + 7


def test_steps_are_numbered_and_outlive_the_blocks_that_are_undone():
    chain = Chain(bank=NumberedBank(alice=POOL))
    chain.add(bet())
    undone = chain.module.tip.hash
    chain.rollback(0)
    refund = {holding: -amount for holding, amount in CHARGE.items()}
    assert chain.module.changes(after=0) == [Step(1, 1, undone, CHARGE), Step(2, 0, chain.genesis.hash, refund)]
    assert (chain.module.changes(after=2), refusal(chain.module.changes, 3)) == ([], "bank_ahead")


def test_the_latest_thousand_steps_are_kept(tmp_path):
    chain = Chain(location=tmp_path, bank=NumberedBank())
    for _ in range(1005):
        chain.module.rollback(0)
    assert len(chain.module.changes(after=5)) == steps.STEPS_KEPT == 1000
    assert refusal(chain.module.changes, 4) == "bank_behind"


def test_the_manuals_loop_recovers_from_a_ledger_that_lost_its_latest_writes(tmp_path):
    chain = Chain(location=tmp_path / "db", bank=(bank := NumberedBank(alice=POOL)))
    chain.add(bet())
    shutil.copytree(tmp_path / "db", tmp_path / "older")
    chain.add(bet(nonce=1))
    chain.rollback(0)
    apps = reopen(chain, tmp_path / "older", bank)
    assert refusal(chain.add) == refusal(apps.catch_up) == "bank_ahead"
    exec(code_block("embedding.md", "bank.undo_last_step()"), {"apps": apps, "bank": bank})
    chain.add(producer=RIVAL)
    assert bank.balances == Counter({(ALICE.account, ZBC): POOL - COIN - FEE})


@pytest.mark.parametrize("version", [1, 2])
def test_a_ledger_remembers_that_it_has_a_hosts_bank(ask, tmp_path, version):
    chain = Chain(location=(db := tmp_path / "db"), bank=(bank := DictBank(alice=COIN + FEE)))
    chain.add(bet())
    unfunded = chain.next_block(bet(nonce=1))
    write_chain(tmp_path / "chain", chain.genesis, [*chain.blocks, unfunded])
    chain.module.close()
    if version == 1:
        with plyvel.DB(str(db)) as database:
            for key in [key for key, _ in database if key[:1] in b"NWBSA"]:
                database.delete(key)
            database.put(schema.FORMAT.key(), schema.FORMAT.encode(1))
    assert (
        refusal(reopen(chain, db, None).apply_block, unfunded) == refusal(chain.module.rollback, 0) == "bank_required"
    )
    chain.module.close()
    for command in (["rollback", 0], ["replay", tmp_path / "chain"]):
        assert ask(*command, "--db", db, status=2)["code"] == "bank_required"
    assert ask("audit", "--db", db)["invariants"]["supply"] == "skipped"
    reopen(chain, db, bank).rollback(0)
    assert bank.balance(ALICE.account, ZBC) == COIN + FEE


def test_a_bank_is_never_asked_to_undo_a_block_that_was_applied_without_it(tmp_path):
    chain = Chain(location=tmp_path)
    chain.add(bet())
    chain.add()
    module = reopen(chain, tmp_path, DictBank())
    assert refusal(module.rollback, 0) == "rollback_too_deep"
    assert module.rollback(1) == {}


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
