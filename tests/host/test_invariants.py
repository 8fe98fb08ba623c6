import shutil
from dataclasses import replace

import pytest

from tests.kit import POOL, Chain, bet, flip, genesis
from zbc_apps import Module
from zbc_apps.consensus import envelope, validator
from zbc_apps.ledger import schema
from zbc_apps.ledger.binding import plyvel

DAMAGE = [
    ("pool_balance", schema.POOLS, lambda pool: replace(pool, balance=pool.balance + 1)),
    ("winnings", schema.POOLS, lambda pool: replace(pool, owed=pool.owed + 1)),
    ("winnings", schema.DEBTS, lambda debt: debt._replace(owed=debt.owed + 1)),
    ("winnings", schema.DEBTS, lambda debt: None),
    ("winnings", schema.INDEBTED, lambda tokens: None),
    ("open_bets", schema.POOLS, lambda pool: replace(pool, open_stakes=pool.open_stakes + 1)),
    ("open_bets", schema.DUE, lambda bets: bets[1:]),
    ("open_bets", schema.DUE, lambda bets: bets * 2),
    ("window", schema.POOLS, lambda pool: replace(pool, window_paid=pool.window_paid + 1)),
    ("window", schema.WINDOW, lambda shares: None),
    ("indexes", schema.SIGHTINGS, lambda sightings: None),
    ("indexes", schema.SIGHTINGS, lambda sightings: sightings * 2),
    ("indexes", schema.ACCOUNT_BETS, lambda positions: [*positions, 99]),
    ("indexes", schema.INSTALMENTS, lambda amount: amount + 1),
    ("indexes", schema.TRANSACTIONS, lambda transactions: [flip(transactions[0]), *transactions[1:]]),
    ("roots", schema.EVENTS, lambda packed: flip(packed, -8)),
    ("roots", schema.BLOCKS, lambda block: block._replace(root=bytes(32))),
    ("draws", schema.BLOCKS, lambda block: block._replace(seed=bytes(64))),
    ("supply", schema.BALANCES, lambda amount: amount + 1),
    ("supply", schema.HELD, lambda amount: amount - 1),
    ("undo", schema.UNDO, lambda undo: None),
]


@pytest.fixture
def indebted(ask, ledger, tmp_path):
    """A copy of the ledger, rolled back to a block that has debts."""
    db = shutil.copytree(ledger, tmp_path / "db")
    for height in range(40, 0, -1):
        ask("rollback", height, "--db", db)
        if any(pool["debts"] for pool in ask("pool", "--db", db)["pools"].values()):
            return db
    pytest.fail("the generated chain has no debts")


def test_a_sound_ledger_holds_every_invariant(ask, indebted):
    report = ask("audit", "--db", indebted)
    assert (set(report["invariants"].values()), report["mismatches"]) == ({True}, [])


@pytest.mark.parametrize(("invariant", "table", "change"), DAMAGE)
def test_damage_is_named_with_both_sides(ask, cli, indebted, invariant, table, change):
    with plyvel.DB(str(indebted)) as database:
        key, packed = list(database.iterator(prefix=table.letter))[-1]
        changed = change(table.decode(packed))
        database.delete(key) if changed is None else database.put(key, table.encode(changed))
    mismatches = {each["invariant"]: each for each in ask("audit", "--db", indebted, status=10)["mismatches"]}
    assert mismatches[invariant]["stored"] != mismatches[invariant]["recomputed"]
    assert mismatches[invariant]["recomputed"] in cli("audit", "--db", indebted).out


def test_a_bet_over_the_cap_is_found(monkeypatch):
    chain = Chain()
    with monkeypatch.context() as patch:
        patch.setattr(validator, "payout_cap", lambda balance, rules: balance)
        chain.add(bet(stake=POOL // 10))
    assert [each.invariant for each in chain.module.audit().mismatches] == ["cap"]


@pytest.mark.parametrize("error", [1, -1])
def test_a_block_that_pays_more_or_less_than_its_budget_is_found(monkeypatch, error):
    chain, budget = Chain(), envelope.budget
    monkeypatch.setattr(envelope, "budget", lambda context, token: budget(context, token) + error)
    chain.add(chain.lucky())
    chain.idle()
    (found,) = chain.module.audit().mismatches
    assert (found.invariant, int(found.stored) - int(found.recomputed)) == ("envelope", error)


def test_supply_is_skipped_where_the_ledger_has_no_balances(ask, cli, tmp_path):
    Module(tmp_path, genesis()).close()
    assert ask("audit", "--db", tmp_path)["invariants"]["supply"] == "skipped"
    assert "skipped  supply" in cli("audit", "--db", tmp_path).out
