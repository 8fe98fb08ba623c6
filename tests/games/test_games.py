from collections import Counter
from fractions import Fraction
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import model
from zbc_apps import InputError
from zbc_apps.analysis.odds import Odds
from zbc_apps.games.andar_bahar import BOOST_DRAWS, RACES, deal
from zbc_apps.games.catalogue import BUILT_IN_GAMES, ZOOBC_GAMES
from zbc_apps.games.crash import crash_point
from zbc_apps.games.draw import WORDS, splitmix64, splitmix64_in_lanes
from zbc_apps.games.tickets import read_ticket
from zbc_apps.protocol.words import parse_ticket

WORD = st.integers(0, WORDS - 1)
ALL_WAGERS = [wager for game in BUILT_IN_GAMES.values() for wager in game.wagers.values()]


def enumerated_return(wager, words, stake=100):
    return Fraction(wager.winnings(stake, words), stake * len(words))


def test_splitmix64_gives_its_reference_outputs():
    assert splitmix64(0, 3) == (0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F)


@given(WORD, st.integers(1, 99))
def test_splitmix64_in_lanes_equals_the_plain_loop(state, count):
    assert (
        splitmix64_in_lanes(state, count) == splitmix64(state, count) == tuple(islice(model.splitmix64(state), count))
    )


@pytest.mark.parametrize(
    ("game", "outcomes", "edge"),
    [
        ("coin", 2, Fraction(1, 100)),
        ("dice", 36, Fraction(5, 100)),
        ("roulette", 37, Fraction(1, 37)),
        ("slots", 512, 1 - Fraction("457.4") / 512),
        ("lottery", 100, Fraction(10, 100)),
    ],
)
def test_the_house_edge_by_enumeration(game, outcomes, edge):
    for wager in BUILT_IN_GAMES[game].wagers.values():
        assert enumerated_return(wager, range(outcomes)) == Odds.of(wager).rtp == 1 - edge


def test_the_house_edge_of_every_crash_target_by_counting_winning_words():
    for wager in BUILT_IN_GAMES["crash"].wagers.values():
        lowest = wager.lowest_winning_word
        assert crash_point(lowest - 1) < wager.target == crash_point(lowest)
        assert wager.winnings(100, [lowest - 1, lowest]) == wager.target
        assert 0 <= Fraction(99, wager.target) - Fraction(WORDS - lowest, WORDS) < Fraction(1, 2**52)


@pytest.mark.parametrize("bet", ["plinko 8 low", "plinko 11 expert", "plinko 16 high"])
def test_plinkos_odds_by_enumeration(bet):
    wager = parse_ticket(bet).wager
    assert enumerated_return(wager, range(2**wager.rows)) == Odds.of(wager).rtp


def test_andar_bahars_odds_by_enumerating_its_independent_digits():
    races = Counter(deal(word).cards for word in range(RACES))
    boosts = [deal(RACES * digits + digits % RACES).boosts for digits in range(BOOST_DRAWS)]
    assert all(len(each) == 2 for each in boosts)
    for wager in BUILT_IN_GAMES["andar-bahar"].wagers.values():
        unboosted = sum(
            count * deal(0)._replace(cards=cards, boosts={}).multiplier(wager.bet) for cards, count in races.items()
        )
        factor = Fraction(sum(each.get(wager.bet, 1) for each in boosts), BOOST_DRAWS)
        assert factor == (1 if wager.bet in ("andar", "bahar") else Fraction(131, 100))
        assert Fraction(unboosted, 100 * RACES) * factor == Odds.of(wager).rtp


def test_aliquot_returns_97_percent_under_every_weight_and_policy():
    for wager in BUILT_IN_GAMES["aliquot"].wagers.values():
        assert enumerated_return(wager, range(4096)) == Odds.of(wager).rtp == Fraction(97, 100)


@given(
    st.sampled_from(list(ZOOBC_GAMES)),
    st.binary(min_size=2, max_size=2) | st.lists(st.integers(0, 3), min_size=2, max_size=2),
    WORD,
)
def test_the_six_games_agree_with_the_naive_model(app_type, selection, word):
    game = ZOOBC_GAMES[app_type]
    selection = bytes(selection)[: game.selection_size]
    ticket, rule = read_ticket(game.name, selection), model.rule_for(app_type, selection)
    assert (ticket and (ticket.wager.cap_multiplier, ticket.wager.winnings(100, [word]))) == (
        rule and (rule[0], rule[1](word))
    )


@given(
    st.sampled_from(list(BUILT_IN_GAMES.values())),
    st.data(),
    st.lists(WORD, min_size=1, max_size=100),
    st.integers(0, 10**12),
)
def test_no_bet_wins_more_than_the_cap_allowed_for(game, data, words, play_stake):
    wager = data.draw(st.sampled_from(list(game.wagers.values())))
    largest = wager.largest_winnings(play_stake, len(words))
    assert wager.winnings(play_stake, words) <= largest <= play_stake * len(words) * wager.cap_multiplier // 100


@pytest.mark.parametrize("game", ["crash", "plinko", "andar-bahar"])
def test_many_plays_at_once_pay_as_each_does_alone(game):
    words = (0, WORDS - 1, *splitmix64(7, 2000))
    for wager in list(BUILT_IN_GAMES[game].wagers.values())[:36]:
        assert list(wager.multipliers(words)) == [wager.multiplier(word) for word in words]


def test_every_bet_reads_back_from_its_words_and_its_params():
    """This includes all 900 crash targets, 66 of which a float would get wrong."""
    for wager in ALL_WAGERS:
        for plays in (1, 100):
            ticket = parse_ticket(wager.name, plays)
            assert ticket.wager is wager
            assert read_ticket(ticket.game, ticket.params) == ticket


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("  Roulette   RED", "roulette red"),
        ("roulette 37", None),
        ("roulette 00", None),
        ("crash 2x", "crash 2.00"),
        ("crash 10.0", "crash 10.00"),
        ("crash 2.280", "crash 2.28"),
        ("crash 2.281", None),
        ("crash 1", None),
        ("lottery 07", "lottery 7"),
        ("lottery 100", None),
        ("dice lucky-7", "dice lucky 7"),
        ("dice 12", "dice total 12"),
        ("andar bahar 46-49", "andar-bahar 46-49"),
        ("aliquot cube", "aliquot cube step 12"),
        ("aliquot linear step6", "aliquot linear step 6"),
        ("aliquot square 2.5", "aliquot square 2.50"),
        ("poker", None),
    ],
)
def test_bets_as_people_type_them(typed, name):
    if name is None:
        with pytest.raises(InputError):
            parse_ticket(typed)
    else:
        assert parse_ticket(typed).wager.name == name
