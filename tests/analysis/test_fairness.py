import math
from dataclasses import replace
from itertools import chain, islice, product

import pytest

from benchmarks import detection
from zbc_apps.analysis import fairness as module
from zbc_apps.analysis.fairness import log_ratios
from zbc_apps.analysis.stats import Totals, odds_of
from zbc_apps.games.catalogue import BUILT_IN_GAMES
from zbc_apps.tools import bet_names, fairness

STAKE = 6 * 10**12
BET = next(detection.drawn_blocks(0, 0))[0]


def outcomes(name, plays):
    """Every way that the plays can fall, with its exact probability."""
    for rows in product(odds_of(name).chances, repeat=plays):
        winnings = int(sum(STAKE // plays * row.payout for row in rows))
        yield (
            math.prod(row.probability for row in rows),
            replace(BET, name=name, plays=plays, stake=STAKE, winnings=winnings),
        )


@pytest.mark.parametrize("plays", [1, 2])
@pytest.mark.parametrize("name", [names[index] for names in bet_names().values() for index in (0, -1)])
def test_with_a_fair_draw_every_ratio_has_a_mean_of_one(name, plays):
    """This is all that the bound rests on."""
    weighted = [[float(chance) * math.exp(log) for log in log_ratios(bet)] for chance, bet in outcomes(name, plays)]
    assert [sum(column) for column in zip(*weighted, strict=True)] == pytest.approx([1] * 6, abs=1e-9)


def test_the_weights_of_all_the_views_add_up_to_one():
    record = module._Record()
    record.evidence = dict.fromkeys(product([*BUILT_IN_GAMES, "plug-ins"], range(19)), [0.0] * 6)
    assert sum(math.exp(log) for log, _ in module._weighted_views([record])) == pytest.approx(1)


def test_honest_chains_are_not_flagged():
    """`make detection` runs thousands."""
    assert [seed for seed in range(40) if any(detection.flags(seed, 0, (10, 100, 300)))] == []


@pytest.mark.parametrize("seed", range(5))
def test_a_quarter_of_the_blocks_hiding_70_percent_is_caught_within_1500(seed):
    (flagged,) = detection.flags(seed, 70, (1500,))
    assert (detection.names_the_cheat(flagged), detection.accuses_the_honest(flagged)) == (True, False)


def test_one_huge_prize_accuses_nobody_and_a_run_of_them_does():
    jackpot = replace(BET, game="lottery", name="lottery 7", stake=10**15, winnings=9 * 10**16, account=b"lucky")
    others = list(chain.from_iterable(islice(detection.drawn_blocks(1, 0), 200)))
    assert fairness([*others, jackpot, jackpot])["flagged"] == []
    finding = fairness([*others, *[jackpot] * 6])["flagged"][0]
    assert (finding["account"], finding["bets"]) == (b"lucky".hex(), 6)
    assert finding["tokens"][0].items() >= {"expected": str(54 * 10**14), "won": str(54 * 10**16)}.items()


def test_cheating_on_large_stakes_is_not_hidden_by_many_small_honest_ones():
    small = [replace(BET, stake=100, winnings=198 * (number % 2)) for number in range(5000)]
    large = [replace(BET, stake=10**12, winnings=198 * 10**10)] * 40
    assert fairness(small)["flagged"] == []
    assert fairness(small + large)["flagged"]


def test_bets_of_many_plays_are_evidence_too():
    lucky = replace(BET, plays=100, stake=10_000, winnings=198 * 56)
    assert (bool(fairness([lucky])["flagged"]), bool(fairness([lucky] * 30)["flagged"])) == (False, True)


def test_taking_bets_out_again_restores_the_report():
    bets, test = list(chain.from_iterable(islice(detection.drawn_blocks(2, 100), 400))), module.Fairness()
    for bet, sign in [*((each, 1) for each in bets), *((each, -1) for each in bets[1200:])]:
        test.add(bet, Totals.of(bet, sign))
    for found, right in zip(test.report()["producers"], fairness(bets[:1200])["producers"], strict=True):
        assert (found["tokens"], found["p_value"]) == (right["tokens"], pytest.approx(right["p_value"], 1e-3))


def test_the_command_names_the_planted_producer_and_friend(ask, cli, ledger, tmp_path):
    assert ask("fairness", "--db", ledger)["flagged"] == []
    planted = ask("generate", tmp_path / "chain", "--blocks", 700, "--bets", 2, "--withhold", 100)
    ask("replay", tmp_path / "chain", "--db", tmp_path / "db")
    first = ask("fairness", "--db", tmp_path / "db")["flagged"][0]
    assert (first["producer"], first["account"], first["p_value"] < 1e-6) == (
        planted["producer"],
        planted["account"],
        True,
    )
    assert "the odds give" in cli("fairness", "--db", tmp_path / "db").out
