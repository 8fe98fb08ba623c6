"""The published figures, reproduced."""

from collections import Counter
from fractions import Fraction
from math import comb

import pytest

from zbc_apps.analysis.odds import Odds, session_odds
from zbc_apps.games.aliquot import score
from zbc_apps.games.andar_bahar import BUCKETS, RACES
from zbc_apps.games.crash import crash_point
from zbc_apps.protocol.words import parse_ticket


def odds_of(bet):
    return Odds.of(parse_ticket(bet).wager)


def percent(value, digits=2):
    return round(100 * float(value), digits)


@pytest.mark.parametrize(
    ("risk", "rtp", "deviation", "losing", "ahead", "percentiles"),
    [
        ("low", "324399/327680", 0.332, 19.64, [32.74, 16.40], [95.2, 98.8, 102.8]),
        ("medium", "64873/65536", 1.467, 54.55, [37.91, 36.65], [84.6, 96.7, 114.1]),
        ("high", "162163/163840", 6.565, 78.99, [31.65, 33.77], [65.4, 88.4, 128.0]),
    ],
)
def test_plinko_at_16_rows(ask, risk, rtp, deviation, losing, ahead, percentiles):
    hundred, thousand = (ask("odds", "plinko", 16, risk, "--plays", plays) for plays in (100, 1000))
    assert (hundred["rtp"], round(hundred["deviation"], 3), percent(Fraction(hundred["loss_probability"]))) == (
        rtp,
        deviation,
        losing,
    )
    assert [percent(each["session"]["ahead"]) for each in (hundred, thousand)] == ahead
    assert [percent(hundred["session"][key], 1) for key in ("p10", "p50", "p90")] == percentiles
    assert (hundred["top_probability"], hundred["median_wait"], hundred["wait_95"]) == ("1/32768", 22_713, 98_163)


def test_plinkos_edges_and_shares():
    assert [1 / odds_of(f"plinko {rows} high").top_probability for rows in (8, 12)] == [128, 2048]
    shares = [chance.probability * chance.payout for chance in odds_of("plinko 16 high").chances]
    assert [percent(2 * share) for share in shares[:6]] == [3.05, 6.35, 9.52, 15.38, 22.22, 26.66]
    assert percent(sum(shares[6:11])) == 15.80


def test_andar_bahar():
    andar, sides = odds_of("andar-bahar andar"), [odds_of(f"andar-bahar {bucket}") for bucket in BUCKETS]
    assert (andar.top_probability * RACES, andar.rtp) == (10_725, Fraction(8151, 8330))
    assert odds_of("andar-bahar bahar").rtp == Fraction(808, 833)
    assert [(1 - side.loss_probability) * RACES for side in sides] == [
        5645,
        4520,
        3520,
        2645,
        1895,
        1270,
        770,
        395,
        145,
        20,
    ]
    assert [percent(side.rtp, 1) for side in sides] == [95.9, 96.7, 95.2, 94.8, 95.4, 95.9, 96.9, 94.4, 95.8, 94.4]
    assert Fraction("10.2") in [chance.payout for chance in sides[1].chances]
    assert sides[-1].top_payout == 3750


def test_aliquot():
    assert [Fraction(sum(score(bits) ** power for bits in range(4096)), 4096) for power in (1, 2, 3)] == [
        Fraction(4969, 512),
        Fraction(1203, 8),
        Fraction(23077, 8),
    ]
    tops = [round(float(odds_of(f"aliquot {weight}").top_payout), 6) for weight in ("linear", "square", "cube")]
    assert tops == [3.198326, 6.605353, 11.018749]


def test_two_rounds_in_101_show_1_00_and_one_in_100_fall_below_it():
    edge = int(Fraction(2, 101) * 2**52) << 12
    assert (crash_point(edge), crash_point(edge + 4096)) == (100, 101)
    assert [99 * 2**52 // (2**52 - r) for r in (2**52 // 100, 2**52 // 100 + 1)] == [99, 100]


@pytest.mark.parametrize(
    ("scheme", "rtp"),
    [
        ("stake", Fraction(99, 100)),
        ("BC.Game", Fraction(99, 100)),
        ("thrill", Fraction(100, 101)),
        ("bustabit-v1", Fraction(100, 101) * Fraction(99, 1249) * Fraction(1250, 100)),
        ("gamdom", Fraction(99, 100) * Fraction(98, 1248) * Fraction(1250, 100)),
    ],
)
def test_other_casinos_crash_formulas(ask, scheme, rtp):
    assert Fraction(ask("odds", "crash", "12.5", "--scheme", scheme)["rtp"]) == rtp


def test_a_coin_session_is_binomial():
    session = session_odds(odds_of("coin heads"), 1000)
    assert session["ahead"] == pytest.approx(sum(comb(1000, wins) for wins in range(506, 1001)) / 2**1000, abs=1e-9)
    assert (session["p50"], session["grid"]) == (0.99, None)
    assert sum(each["probability"] for each in session["histogram"]) == pytest.approx(1)


def test_breaking_even_is_not_ahead():
    assert session_odds(odds_of("roulette red"), 2)["ahead"] == pytest.approx((18 / 37) ** 2)


def test_a_session_on_a_grid_is_close_to_the_exact_sum():
    odds, pairs = odds_of("aliquot cube 2.50"), Counter()
    for first in odds.chances:
        for second in odds.chances:
            pairs[first.payout + second.payout > 2] += first.probability * second.probability
    assert session_odds(odds, 2)["ahead"] == pytest.approx(float(pairs[True]), abs=1e-4)
    assert session_odds(odds, 1000)["p50"] == pytest.approx(0.97, abs=0.002)


@pytest.mark.parametrize(
    "pasted",
    [
        "29,4,1.5,0.3,0.2,0.3,1.5,4,29",
        "[29x, 4x, 1.5x, .3x, .2x, .3x, 1.5x, 4x, 29x]",
        "29;4;1,5;0,3;0,2;0,3;1,5;4;29\r\n",
    ],
)
def test_a_pasted_plinko_table_is_priced(ask, pasted):
    assert ask("odds", "plinko", "--table", pasted)["rtp"] == ask("odds", "plinko", 8, "high")["rtp"]


@pytest.mark.parametrize("pasted", ["1,000 2 1,000", "5", "1 two 1", "-1 1"])
def test_an_ambiguous_table_is_refused(ask, pasted):
    assert "multiplier" in ask("odds", "--table", pasted, status=2)["error"]


def test_the_whole_table_has_every_bet_of_the_nine_games(ask, cli):
    assert len(ask("odds")["bets"]) == 14 + 2 + 39 + 1 + 100 + 900 + 36 + 12 + 15
    assert ask("odds", "coin")["rtp"] == "99/100"
    assert "lottery 0 to 99" in cli("odds").out
    assert "\N{FULL BLOCK}" in cli("odds", "slots", "--plays", 50).out
