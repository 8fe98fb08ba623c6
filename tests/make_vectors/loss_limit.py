"""The loss limit. A stake on `crash 2` puts exactly itself at risk, which keeps the figures plain."""

import random
from collections.abc import Iterator

from tests.kit import ALICE, ALICE_NODE, BOB, HOUSE, RIVAL, bet, genesis
from tests.make_vectors.recording import Case, Script, require
from zbc_apps import ZBC, Deposit, Upgrade
from zbc_apps.wire.primitives import MAX

_TOKEN = -3


def _start(name: str, limit: int, pool: int | dict[int, int] = 10_000, **options: object) -> Script:
    rules = {"cap_basis_points": 10_000, "envelope": "none", "loss_limit_basis_points": limit} | options
    return Script(name, genesis(pool, **rules))


def _has_room_for(chain: Script, stake: int, token: int = ZBC, words: str = "crash 2", **options: object) -> None:
    """The next block refuses one unit more, and takes exactly this."""
    over, exact = (bet(words, each, token, nonce=chain.module.tip.height + 1) for each in (stake + 1, stake))
    chain.check("loss_limit", over)
    events = chain.add(over, *[exact] * (stake > 0), **options)
    found = [event.get("reason", "stake") for event in events if event["event"] in ("noop", "stake")]
    require(found, ["loss_limit", *["stake"] * (stake > 0)], chain.case["name"])


def cases() -> Iterator[Case]:
    yield from _the_floor()
    yield from _periods()
    yield from _upgrades()
    yield from _busy()


def _the_floor() -> Iterator[Case]:
    for pool, limit, room in ((10_000, 1000, 1000), (9999, 1, 0), (10_000, 1, 1), (1_000_003, 3333, 333_300)):
        chain = _start(f"the floor rounds up: a pool of {pool} under {limit} basis points", limit, pool)
        _has_room_for(chain, room)
        yield chain.done()

    chain = _start("a reserve rounds down", 100)
    _has_room_for(chain, 103, words="coin heads")
    yield chain.done()

    for words, stake in (("roulette red", 100), ("roulette 7", 2), ("slots", 2), ("dice total 2", 3)):
        chain = _start(f"{words} reserves what it can really pay", 100)
        _has_room_for(chain, stake, words=words)
        yield chain.done()

    chain = _start("the cap is checked first", 100, cap_basis_points=500)
    chain.gives("bet_too_large loss_limit", bet("crash 2", 251), bet("crash 2", 250))
    yield chain.done()

    chain = _start("open bets use up the room, in their own block and until they are drawn", 1000)
    chain.gives(
        "stake loss_limit stake",
        chain.lucky("crash 2", 600, wins=False),
        bet("crash 2", 401),
        chain.lucky("crash 2", 300),
    )
    _has_room_for(chain, 100)
    _has_room_for(chain, 0)
    _has_room_for(chain, 1200)
    yield chain.done()

    chain = _start("a deferred bet keeps its reserve", 1000)
    chain.add(bet("crash 2", 700))
    chain.idle(3, producer=ALICE_NODE)
    _has_room_for(chain, 300)
    yield chain.done()

    chain = _start("a debt counts as paid", 1000, envelope="net")
    chain.add(chain.lucky("crash 2", 700))
    chain.idle(3)
    _has_room_for(chain, 300)
    yield chain.done()

    chain = _start("a deposit adds to the base, and each token has its own", 1000, {ZBC: 10_000, _TOKEN: 500})
    chain.add(deposits=[Deposit(ZBC, 5000), Deposit(9, 70)])
    for token, room in ((ZBC, 1500), (_TOKEN, 50), (9, 7)):
        _has_room_for(chain, room, token)
    yield chain.done()

    chain = _start("the base may pass the largest amount", 10_000, MAX // 2)
    chain.add(chain.lucky("crash 10", MAX // 20))
    chain.idle()
    chain.gives("deposit stake", bet("crash 10", MAX // 20), deposits=[Deposit(ZBC, MAX * 3 // 4)])
    yield chain.done()


def _periods() -> Iterator[Case]:
    for start in (0, 1002):
        chain = _start(
            f"a period starts at each multiple of the window, from height {start}",
            1000,
            envelope_window=6,
            height=start,
        )
        chain.add(chain.lucky("crash 2", 1000))
        chain.idle(3)
        _has_room_for(chain, 0)
        _has_room_for(chain, 900)
        yield chain.done()

    chain = _start(
        "a new base leaves out reserves and debts, and takes that block's deposits",
        1000,
        envelope="net",
        envelope_window=5,
    )
    chain.add(chain.lucky("crash 2", 400))
    chain.idle()
    chain.add(bet("crash 2", 600))
    chain.gives("deposit loss_limit stake", bet("crash 2", 1001), bet("crash 2", 1000), deposits=[Deposit(ZBC, 1000)])
    yield chain.done()

    chain = _start(
        "a debt that outlasts its period is left out of the next base", 1000, envelope="net", envelope_window=4
    )
    chain.add(chain.lucky("crash 2", 700))
    chain.idle()
    _has_room_for(chain, 930)
    yield chain.done()

    chain = _start("the base is taken before the period's first draw", 1000, envelope_window=3)
    chain.add(chain.lucky("crash 2", 1000, wins=False))
    chain.idle()
    _has_room_for(chain, 2900)
    yield chain.done()


def _upgrades() -> Iterator[Case]:
    chain = _start(
        "bets placed before the limit began are reserved", 0, upgrades=[Upgrade(2, loss_limit_basis_points=1000)]
    )
    chain.add(chain.lucky("crash 2", 1500, wins=False), chain.lucky("crash 2", 500, wins=False))
    _has_room_for(chain, 800)
    chain.add()
    _has_room_for(chain, 4000)
    yield chain.done()

    chain = _start(
        "a pool that has secured less than nothing has a base of 0",
        0,
        upgrades=[Upgrade(2, loss_limit_basis_points=5000)],
    )
    chain.add(bet("crash 10", 1000), bet("crash 10", 1001))
    chain.gives("deposit loss_limit stake", bet("crash 2", 992), bet("crash 2", 991), deposits=[Deposit(ZBC, 18_001)])
    yield chain.done()

    upgrades = [Upgrade(2, loss_limit_basis_points=1000, min_fee=1), Upgrade(3, loss_limit_basis_points=500)]
    chain = _start("only a change of the limit starts a period", 1000, upgrades=upgrades, resolve_delay=9)
    for room in (1000, 0, 450, 0):
        _has_room_for(chain, room)
    yield chain.done()

    chain = _start("the limit begins in the first block", 0, upgrades=[Upgrade(1, loss_limit_basis_points=1000)])
    _has_room_for(chain, 1000)
    yield chain.done()

    upgrades = [Upgrade(2, loss_limit_basis_points=0), Upgrade(3, loss_limit_basis_points=1000)]
    chain = _start("the limit is off for a single block", 1000, upgrades=upgrades, resolve_delay=9)
    chain.add(bet("crash 2", 1000))
    chain.add()
    _has_room_for(chain, 900)
    yield chain.done()

    upgrades = [Upgrade(2, loss_limit_basis_points=0), Upgrade(6, loss_limit_basis_points=1000)]
    chain = _start("the limit is turned off, and on again", 1000, upgrades=upgrades)
    chain.add(chain.lucky("crash 2", 1000))
    chain.gives("stake", chain.lucky("crash 2", 3000))
    chain.idle(3)
    _has_room_for(chain, 600)
    chain.rollback(1)
    chain.gives("stake", bet("crash 2", 3000))
    yield chain.done()


def _busy() -> Iterator[Case]:
    for envelope in ("gross", "none"):
        draw, upgrades = random.Random(envelope), [Upgrade(17, loss_limit_basis_points=300)]
        options = {"envelope": envelope, "envelope_window": 7, "upgrades": upgrades}
        chain = _start(f"a busy chain under {envelope}", 800, {ZBC: 10**5, _TOKEN: 10**5}, **options)
        for height in range(24):
            bets = [
                bet(
                    draw.choice(["coin heads", "roulette red", "dice lucky 7", "crash 1.2"]),
                    stake=draw.randrange(1, 2500),
                    token=draw.choice([ZBC, ZBC, _TOKEN]),
                    plays=draw.choice([1, 1, 7]),
                    signer=draw.choice([ALICE, BOB]),
                    nonce=height,
                )
                for _ in range(draw.randrange(6))
            ]
            deposits = [Deposit(ZBC, draw.randrange(1, 9000))] * (height % 5 == 3)
            chain.add(*bets, deposits=deposits, producer=draw.choice([HOUSE, RIVAL, ALICE_NODE]))
        yield chain.done()
