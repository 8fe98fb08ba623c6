"""When bets are drawn, and how winners are paid."""

import random
from collections.abc import Iterator

from tests.kit import ALICE, ALICE_NODE, BOB, EXTRA_GAMES, HOUSE, HOUSE_KEY, POOL, RIVAL, app_id, bet, genesis
from tests.make_vectors.recording import Case, Script
from zbc_apps import ZBC, Deposit, Upgrade
from zbc_apps.chain.signing import Producer
from zbc_apps.games import Game
from zbc_apps.games.catalogue import BUILT_IN_GAMES, ZOOBC_GAMES
from zbc_apps.wire.accounts import AccountType
from zbc_apps.wire.primitives import COIN


def draw_timing() -> Iterator[Case]:
    for delay in (2, 3):
        chain = Script(f"a bet in block N is drawn once, at N + {delay}", genesis(envelope="none", resolve_delay=delay))
        chain.gives("stake", chain.lucky())
        for _ in range(delay - 1):
            chain.gives("")
        chain.gives("drawn paid")
        chain.gives("")
        yield chain.done()

    chain = Script("a loss moves nothing")
    chain.add(chain.lucky(wins=False))
    chain.add()
    chain.gives("drawn")
    yield chain.done()

    chain = Script("deferred while the bettor's own node produces, and drawn with the first other seed")
    chain.add(bet(), bet(nonce=1), bet(signer=BOB), producer=ALICE_NODE)
    chain.gives("", producer=ALICE_NODE)
    chain.add(bet(signer=BOB, nonce=1), producer=ALICE_NODE)
    chain.gives("deferred deferred", producer=Producer(HOUSE_KEY, ALICE.account))
    chain.add()
    chain.gives("")
    yield chain.done()

    chain = Script("the bettor's key under another account type is not the bettor")
    chain.add(chain.lucky())
    chain.add()
    chain.gives("drawn paid", producer=Producer(HOUSE_KEY, AccountType.SOLANA.account(ALICE.account[4:])))
    yield chain.done()

    chain = Script(
        "draws go by signed app id over all tokens; payouts by token", genesis({ZBC: POOL, -5: POOL, 9: POOL})
    )
    signs = ((9, -1), (ZBC, 1), (-5, 1), (ZBC, -1))
    chain.add(*(chain.lucky(token=token, where=lambda app_id, sign=sign: app_id * sign > 0) for token, sign in signs))
    chain.idle(3)
    yield chain.done()


def envelopes() -> Iterator[Case]:
    chain = Script("gross: the window's stakes renew the budget every block", genesis(envelope_window=5))
    chain.add(winner := chain.lucky("dice lucky 7", 100))
    chain.add()
    for _ in range(3):
        chain.pays([100])
    chain.pays([])
    chain.pays([200], chain.lucky(stake=200, wins=False))
    chain.pays([70])
    chain.ask("bet", app_id=str(app_id(winner)))
    chain.pays([])
    yield chain.done()

    chain = Script("gross: a window of one block holds only that block's stakes", genesis(envelope_window=1))
    chain.add(chain.lucky(stake=100))
    chain.add()
    chain.pays([])
    chain.pays([1], bet(stake=1))
    yield chain.done()

    chain = Script(
        "net: a lone winning flip of 1 ZBC gets 1.00, and deposits do not help",
        genesis(envelope="net", envelope_window=4),
    )
    chain.add(chain.lucky())
    chain.add()
    chain.pays([COIN])
    for _ in range(5):
        chain.pays([], deposits=[Deposit(ZBC, COIN)])
    chain.pays([98_000_000], bet())
    yield chain.done()

    chain = Script("net: each instalment counts the earlier ones again", genesis(envelope="net", envelope_window=4))
    chain.add(chain.lucky("dice lucky 7", 100))
    chain.add()
    chain.pays([100])
    for stake, paid in ((30, [30]), (90, []), (11, [1]), (200, [200]), (1, []), (1, []), (1, []), (5, [8]), (335, [3])):
        chain.pays(paid, chain.lucky(stake=stake, wins=False))
    yield chain.done()

    chain = Script("debts go before new wins, and by app id, not by age", genesis(envelope_window=1))
    chain.add(chain.lucky(stake=100, where=lambda app_id: app_id > 0))
    chain.add(chain.lucky(stake=200, where=lambda app_id: -(2**62) < app_id < 0))
    chain.pays([])
    chain.pays([50], chain.lucky(stake=50, where=lambda app_id: app_id < -(2**62)))
    chain.pays([])
    chain.pays([396, 148, 56], chain.lucky(stake=600, wins=False))
    yield chain.done()

    chain = Script("after a rollback, debts are still paid from the lowest app id", genesis(envelope_window=1))
    chain.add(chain.lucky(stake=100, where=lambda app_id: app_id < 0))
    chain.add(chain.lucky(stake=200, where=lambda app_id: app_id > 0))
    chain.idle(3)
    chain.rollback(4)
    chain.pays([198, 2], bet(stake=200))
    yield chain.done()

    chain = Script(
        "none: winners empty the pool, and a deposit pays the rest",
        genesis(1000, envelope="none", cap_basis_points=10_000),
    )
    chain.add(*sorted((chain.lucky("crash 10", stake) for stake in (100, 101)), key=app_id))
    chain.idle()
    chain.gives("bet_too_large", bet(stake=1))
    chain.pays([808], deposits=[Deposit(ZBC, 808)])
    chain.pays([1], deposits=[Deposit(ZBC, 5)])
    yield chain.done()

    chain = Script("gross: the budget is never above the pool", genesis(200, cap_basis_points=10_000))
    for _ in range(7):
        chain.add(chain.lucky(stake=max(1, chain.pool().balance // 2)))
    chain.idle(3)
    yield chain.done()

    upgrades = [Upgrade(4, envelope="net"), Upgrade(6, envelope="none")]
    chain = Script("the window's totals carry across an upgrade", genesis(upgrades=upgrades))
    chain.add(chain.lucky("dice lucky 7", 100))
    chain.add()
    for paid, transactions in (([100], []), ([], []), ([7], [chain.lucky(stake=7, wins=False)]), ([463], [])):
        chain.pays(paid, *transactions)
    yield chain.done()


def busy_chains() -> Iterator[Case]:
    return _busy_chains("all nine games", list(BUILT_IN_GAMES.values()), EXTRA_GAMES)


def busy_chains_of_six_games() -> Iterator[Case]:
    return _busy_chains("ZooBC's six games", list(ZOOBC_GAMES.values()), {})


def _busy_chains(name: str, choices: list[Game], extra_games: dict[str, int]) -> Iterator[Case]:
    for envelope, window in (("gross", 2), ("net", 3), ("net", 7), ("none", 5)):
        draw = random.Random(f"{envelope} {window}")
        start = genesis({ZBC: POOL, -3: POOL}, envelope=envelope, envelope_window=window, extra_games=extra_games)
        chain = Script(f"{name} under {envelope}, with a window of {window}", start)
        for height in range(24):
            games = [draw.choice(choices) for _ in range(draw.randrange(5))]
            bets = [
                bet(
                    draw.choice(list(game.wagers.values())).name,
                    stake=draw.randrange(1, 10 ** draw.randrange(4, 7)),
                    token=draw.choice([ZBC, ZBC, -3]),
                    plays=draw.choice([1, 2, 7, 100]),
                    signer=draw.choice([ALICE, BOB]),
                    nonce=height,
                )
                for game in games
            ]
            chain.add(*bets, producer=draw.choice([HOUSE, RIVAL, ALICE_NODE]))
        yield chain.done()
