"""The explorer's running totals, against a count of the whole history."""

import random

import pytest

from tests.kit import ALICE, ALICE_NODE, BOB, HOUSE, RIVAL, Chain, bet, genesis
from zbc_apps import ZBC, EventKind, Module
from zbc_apps.analysis.bookkeeper import Bookkeeper
from zbc_apps.analysis.books import Books
from zbc_apps.analysis.stats import stats_json
from zbc_apps.analysis.trend import Trend
from zbc_apps.tools import bet_stats
from zbc_apps.wire.amounts import COIN


def level(books, reader):
    books.switch_to(reader)
    while not books.is_level:
        books.count_next_block()


def play(chain, draw):
    words = "coin heads", "dice under", "slots"
    bets = [
        bet(draw.choice(words), draw.randrange(COIN * draw.choice([1, 99])), signer=draw.choice([ALICE, BOB]))
        for _ in range(draw.randrange(3))
    ]
    chain.add(*bets, producer=draw.choice([HOUSE, RIVAL, ALICE_NODE]))


def check(books, reader):
    bets = list(reader.bets(first=books.first_height))
    assert stats_json("game", books.by_game.items()) == bet_stats(bets)
    assert stats_json("day", books.by_day.items()) == bet_stats(bets, "day")
    for signer in (ALICE, BOB):
        own = [each for each in bets if each.account == signer.account]
        totals = books.account(signer.account).get(ZBC)
        net = sum((each.winnings - each.stake if each.drawn_at else 0) - each.fee for each in own)
        assert (totals.net, totals.owed) == (net, sum(each.owed for each in own)) if own else totals is None


@pytest.mark.parametrize("seed", range(4))
def test_the_books_follow_growth_and_forks(seed):
    draw, chain = random.Random(seed), Chain(genesis(rollback_depth=6, envelope_window=2))
    books, highest = Books(chain.module.read(), 6), 0
    for _ in range(40):
        highest = max(highest, chain.module.tip.height)
        if draw.random() < 0.25:
            chain.rollback(draw.randint(max(0, highest - 6), chain.module.tip.height))
        for _ in range(draw.randrange(4)):
            play(chain, draw)
        level(books, reader := chain.module.read())
        check(books, reader)
        for spans, values in zip(books.history(ZBC), list(zip(*reader.pool_history(), strict=True))[1:], strict=True):
            assert (min(each.low for each in spans), max(each.high for each in spans)) == (min(values), max(values))


def test_books_that_pruning_overtakes_start_again():
    draw, chain = random.Random(0), Chain(genesis(rollback_depth=3))
    chain.module = Module(None, chain.genesis, keep=3)
    books = Books(chain.module.read(), 3)
    keeper = Bookkeeper(chain.module, lambda: None)
    keeper._books = books
    for _ in range(30):
        play(chain, draw)
    keeper._catch_up()
    assert keeper._books.first_height == 27
    check(keeper._books, reader := chain.module.read())
    assert keeper._books.history(ZBC)[0][-1].last == reader.pool().balance


def test_a_long_trend_stays_small_and_keeps_its_extremes():
    draw, trend, values = random.Random(0), Trend(), []
    for height in range(20_000):
        trend.note(height, draw.choice([EventKind.STAKE, EventKind.PAID]), draw.randrange(100))
        trend.fold_below(height - 50)
        values.append(trend.latest.balance)
    spans, _ = trend.spans()
    assert (min(each.low for each in spans), max(each.high for each in spans)) == (min(values), max(values))
    assert 200 <= len(spans) <= 400
