import random
from fractions import Fraction

import numpy as np
import pytest

from tests.kit import HOUSE_KEY, POOL, Chain, app_id, bet, genesis
from zbc_apps.analysis.pools import Arrivals, Pools
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.primitives import COIN
from zbc_apps.wire.vrf import prove_seed

BLOCKS, PLACES, TRIALS = 60, 4, 3


@pytest.mark.parametrize("envelope", ["gross", "net", "none"])
@pytest.mark.parametrize(("window", "limit"), [(1, 0), (5, 0), (5760, 0), (1, 2000), (7, 5000)])
def test_the_simulation_equals_the_real_module_on_the_same_draws(envelope, window, limit):
    start = genesis(envelope=envelope, envelope_window=window, cap_basis_points=9000, loss_limit_basis_points=limit)
    seeds, draw = [start.seed], random.Random(window)
    for _ in range(BLOCKS + 2):
        seeds.append(prove_seed(HOUSE_KEY, seeds[-1])[0])
    chains, pools = [Chain(start) for _ in range(TRIALS)], Pools(POOL, start.rules, TRIALS, BLOCKS)
    for height in range(1, BLOCKS + 1):
        columns = np.ones((6, PLACES, TRIALS), np.int64)
        columns[1] = 0
        for trial, chain in enumerate(chains):
            transactions = []
            for place in range(draw.randrange(PLACES + 1)):
                words, stake = (
                    draw.choice(["coin heads", "dice lucky 7", "slots", "crash 7.77", "roulette red"]),
                    draw.randrange(1, 150 * COIN),
                )
                transactions.append(transaction := bet(words, stake))
                ticket = parse_ticket(words)
                payout = Fraction(ticket.winnings(100, seeds[height + 2], app_id(transaction)), 100)
                columns[:, place, trial] = (
                    app_id(transaction),
                    stake,
                    ticket.wager.cap_multiplier,
                    ticket.wager.top_multiplier,
                    *payout.as_integer_ratio(),
                )
            chain.add(*transactions)
        pools.run_block(Arrivals(*columns))
        assert list(zip(pools.balance, pools.owed, strict=True)) == [
            (chain.pool().balance, chain.pool().owed) for chain in chains
        ]
    for trial, chain in enumerate(chains):
        bets = list(chain.module.read().bets())
        ends = [
            (each.instalments[-1].height if each.status == "paid" else BLOCKS, each) for each in bets if each.winnings
        ]
        assert pools.waits()[0][trial] == sum(end - each.drawn_at for end, each in ends)
        assert pools.refused[trial] == sum(each.status == "noop" for each in bets) > 0


def test_risk_is_seeded_and_its_profit_is_the_house_edge(ask):
    arguments = (
        "risk",
        "--bet",
        "coin heads:100",
        "--envelope",
        "none",
        "--blocks",
        50,
        "--traffic",
        20,
        "--trials",
        200,
    )
    figures = ask(*arguments)
    assert figures == ask(*arguments) != ask(*arguments, "--seed", 1)
    margin = figures["profit"]["high"] - figures["profit"]["mean"]
    assert margin == pytest.approx(1.96 * 99 * COIN * (50 * 20 / 200) ** 0.5, rel=0.2)
    assert figures["profit"]["mean"] == pytest.approx((50 * 20 + 2 * 20 * 99) * COIN, abs=2 * margin)
    assert (figures["ruin"]["mean"], figures["delayed"]["mean"]) == (0, 0)
    assert figures["ruin"]["high"] == pytest.approx(0.0188, abs=1e-4)


def test_maximum_bets_under_a_loose_cap_ruin_the_pool(ask, cli):
    arguments = "risk", "--bet", "crash 10:max", "--cap", 10_000, "--blocks", 30, "--pool", 100
    assert ask(*arguments)["ruin"]["low"] > 0.1
    assert "Chance of ruin" in cli(*arguments).out


@pytest.mark.parametrize(
    "flags",
    [
        *(["--bet", ""], ["--trials", 1], ["--traffic", "nan"], ["--ruin-level", "nan"]),
        *(["--bet", "slots:1:x"], ["--pool", 0], ["--seed", -1]),
    ],
)
def test_a_senseless_scenario_is_refused(ask, flags):
    assert ask("risk", *flags, status=2)["error_class"] == "usage"


def test_a_bettor_who_compounds_the_cap_gives_a_result_and_the_loss_limit_stops_it(ask):
    arguments = (
        "risk",
        "--traffic",
        200,
        "--bet",
        "coin heads:max",
        "--blocks",
        30,
        "--trials",
        20,
        "--envelope",
        "none",
    )
    assert ask(*arguments)["drawdown"]["mean"] > 0.5
    assert ask(*arguments, "--loss-limit", 2000, "--ruin-level", 0.799)["ruin"]["mean"] == 0
    assert "trials" in ask("risk", "--trials", 5_000_000, "--blocks", 2, status=2)["error"]
