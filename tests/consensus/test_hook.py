"""Faults that similar systems shipped. The vectors cover the rules row by row."""

import pytest

from tests.kit import ALICE, ALICE_NODE, FEE, HOUSE, POOL, RIVAL, Chain, app_id, bet, genesis
from zbc_apps import ZBC, Deposit, EventKind
from zbc_apps.chain.signing import Producer
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import COIN, MAX


def is_sound(chain):
    return chain.module.audit().mismatches == []


@pytest.mark.parametrize("envelope", ["gross", "net", "none"])
def test_the_books_never_promise_more_than_is_held_when_every_maximum_bet_wins(envelope):
    chain = Chain(genesis(balances={ALICE.account: {ZBC: POOL}}, envelope=envelope))
    stake = chain.module.read().quote("lottery 7").max_stake
    bets = [chain.lucky("lottery 7", stake - less) for less in range(25)]
    chain.add(*bets)
    for _ in range(8):
        chain.add()
        pool, found = chain.pool(), [chain.bet(each) for each in bets]
        assert pool.balance >= 0
        assert pool.balance + chain.module.read().balances(ALICE.account)[ZBC] == 2 * POOL - 25 * FEE
        assert sum(each.paid for each in found) + pool.owed == sum(each.winnings for each in found)
    assert pool.owed > pool.balance


def test_open_totals_return_to_zero_by_every_route():
    chain = Chain(genesis(envelope_window=20))
    routes = [chain.lucky(wins=False), chain.lucky(stake=5), chain.lucky("dice lucky 7"), bet(stake=0)]
    chain.add(*routes)
    chain.idle(21)
    chain.add(bet(stake=77))
    chain.rollback(22)
    pool = chain.pool()
    assert [chain.bet(each).status for each in routes] == ["lost", "paid", "paid", "noop"]
    assert len(chain.bet(routes[2]).instalments) == 3
    assert (pool.open_bets, pool.open_stakes, pool.owed, pool.debts, pool.window_stakes) == (0, 0, 0, 0, 0)


def test_running_totals_pass_64_bits_and_still_commit(tmp_path):
    chain = Chain(genesis(MAX // 2, cap_basis_points=10_000), tmp_path)
    for _ in range(20):
        chain.add(chain.lucky("crash 1.01", MAX // 5))
    assert min(chain.pool().window_stakes, chain.pool().window_paid) > 2**64
    assert is_sound(chain)


def test_debts_pass_64_bits_and_still_commit(tmp_path):
    chain = Chain(genesis(MAX // 2, cap_basis_points=10_000, envelope_window=1), tmp_path)
    chain.add(*(chain.lucky("crash 10", MAX // 21 - less) for less in range(6)))
    chain.idle()
    assert chain.pool().owed > 2**64
    assert is_sound(chain)


def test_a_bet_is_untouched_at_n_and_n_plus_1_and_drawn_once_at_n_plus_2():
    chain = Chain(genesis(envelope="none"))
    results = [chain.add(chain.lucky()), chain.add(), chain.add(), chain.add()]
    assert [[event.kind.name for event in result.events] for result in results] == [
        ["STAKE"],
        [],
        ["DRAWN", "PAID"],
        [],
    ]


def test_a_bettor_who_produces_the_blocks_cannot_decline_the_result():
    chain, transaction = Chain(), bet(plays=100)
    chain.add(transaction, producer=ALICE_NODE)
    for number in range(50):
        chain.add(producer=Producer(sha3(b"key %d" % number), ALICE.account))
        assert chain.bet(transaction).status == "pending"
    chain.add(producer=HOUSE)
    receipt = chain.module.read().receipt(app_id(transaction))
    assert receipt["deferrals"] == list(range(3, 52))
    assert int(receipt["winnings"]) == parse_ticket("coin heads", 100).winnings(
        COIN, chain.module.tip.seed, app_id(transaction)
    )


def test_a_token_bet_is_capped_by_and_paid_from_its_own_pool():
    chain = Chain(genesis({ZBC: POOL, 7: 4000}, envelope="none"))
    result = chain.add(bet(stake=102, token=7), chain.lucky(stake=100, token=7))
    chain.idle()
    assert [event.kind for event in result.events] == [EventKind.NOOP, EventKind.STAKE]
    assert (chain.pool(ZBC).balance, chain.pool(7).balance) == (POOL, 4000 + 100 - 198)


def test_a_reorganisation_redraws_the_bet_and_the_old_payout_is_gone():
    chain = Chain(genesis(balances={ALICE.account: {ZBC: POOL}}))
    chain.add(chain.lucky(plays=100))
    chain.idle()
    first_draw = chain.module.read().balances(ALICE.account), chain.pool().owed
    chain.rollback(2)
    chain.add(producer=RIVAL)
    fresh = Chain(chain.genesis)
    for block in chain.blocks:
        fresh.apply(block)
    assert chain.module.read().export_snapshot(None) == fresh.module.read().export_snapshot(None)
    assert (chain.module.read().balances(ALICE.account), chain.pool().owed) != first_draw


@pytest.mark.parametrize("envelope", ["gross", "net", "none"])
@pytest.mark.parametrize("window", [2, 3, 4, 50])
def test_a_quote_foretells_what_the_envelope_pays_at_once(envelope, window):
    chain = Chain(genesis(envelope=envelope, envelope_window=window))
    chain.add(chain.lucky("crash 3"))
    chain.idle(deposits=[Deposit(ZBC, 1)])
    chain.add(chain.lucky(stake=COIN // 2, wins=False))
    quote = chain.module.read().quote("dice under", stake=4 * COIN + 1)
    chain.add(transaction := chain.lucky("dice under", quote.stake))
    chain.idle()
    assert (chain.bet(transaction).winnings, chain.bet(transaction).paid) == (quote.winnings, quote.paid_at_once)


def test_the_pool_history_retraces_each_block():
    chain, seen = Chain(), [(0, POOL, 0)]
    for height in range(1, 7):
        chain.add(chain.lucky("dice lucky 7"), deposits=[Deposit(height % 2, height)])
        seen.insert(0, (height, chain.pool().balance, chain.pool().owed))
    assert list(chain.module.read().pool_history()) == seen
