"""Each row of the table of checks, on both sides of its boundary."""

from collections.abc import Iterator

from tests.kit import (
    ALICE,
    BOB,
    EXTRA_GAMES,
    FEE,
    NOW,
    POOL,
    app,
    app_id,
    bet,
    flip,
    genesis,
    signed,
    twins,
    with_high_s,
)
from tests.make_vectors.recording import Case, Script
from zbc_apps import ZBC, Deposit, Upgrade
from zbc_apps.wire.accounts import EMPTY_ACCOUNT, AccountType
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import COIN, MAX
from zbc_apps.wire.transaction import Escrow

_BODY_END = 4 + 1 + 8 + 36 + 4 + 8 + 4 + 21
_ESCROW = Escrow(BOB.account, 1, 2)
# For each envelope: its last valid second, after its own timestamp.
_LIFETIMES = {
    "version 1": ({}, 3600),
    "version 2": ({"version": 2, "survival": 9}, 3600),
    "expiry 0": ({"version": 3}, 3600),
    "expiry 1": ({"version": 3, "expiry": 1}, 1),
    "expiry 7200": ({"version": 3, "expiry": 7200}, 7200),
    "expiry above a day": ({"version": 3, "expiry": 86401}, 86400),
}


def invalid() -> Iterator[Case]:
    good = bet()
    for name, transaction in {
        "no bytes": b"",
        "three bytes": b"\x01\x00\x00",
        "a CreateApp of four bytes": good[:4],
        "envelope version 0": good[:4] + b"\x00" + good[5:],
        "envelope version 4": good[:4] + b"\x04" + good[5:],
        "an unknown account type": good[:13] + b"\x11" + good[14:],
        "an empty sender": bet(sender=EMPTY_ACCOUNT),
        "a body that overruns": good[: _BODY_END - 1],
        "no escrow field": good[:_BODY_END],
        "an escrow flag of 2": (with_escrow := bet(escrow=_ESCROW))[:-69] + b"\x02" + with_escrow[-68:],
        "a message that overruns": good[:-68] + b"\x41\x00\x00\x00" + good[-64:],
        "a negative fee, before its bad signature": flip(bet(fee=-1)),
    }.items():
        chain = Script(f"malformed: {name}")
        chain.invalid("malformed_transaction", good, transaction)
        yield chain.done()

    chain = Script("the host's transactions are not checked, and leave no event")
    multiplayer = signed(app()._replace(app_type=15, seats=2), fee=-1, timestamp=0)
    others = [b"\x01\0\0\0", b"\x19\0\0\0junk", b"\x18\0\0\x01", signed(b""), signed(b"\x16\x11"), bet("plinko 8 low")]
    chain.gives("stake", *others, multiplayer, multiplayer, multiplayer[:_BODY_END], bet(fee=0))
    yield chain.done()

    chain = Script("a bad signature, before its expiry")
    eid = AccountType.EID.account(ALICE.account[4:])
    for transaction in (flip(good), good[:-64], bet(chain=sha3(b"other")), bet(sender=eid), flip(bet(timestamp=0))):
        chain.invalid("bad_signature", transaction)
    yield chain.done()

    for name, (envelope, lifetime) in _LIFETIMES.items():
        chain = Script(f"a block may carry it from an hour early to {lifetime} s late: {name}")
        for age in (-3601, lifetime + 1):
            chain.invalid("expired_transaction", bet(timestamp=NOW - age, **envelope))
        chain.gives("stake stake", *(bet(timestamp=NOW - age, **envelope) for age in (-3600, lifetime)))
        yield chain.done()

    chain = Script("a transaction goes in once, even as a no-op")
    no_op, ethereum = bet(stake=0), bet(signer=BOB)
    chain.invalid("duplicate_transaction", good, good)
    chain.gives("stake stake_too_small stake", good, no_op, ethereum)
    for transaction in (good, no_op):
        chain.invalid("duplicate_transaction", transaction)
    chain.invalid("bad_signature", with_high_s(ethereum))
    chain.invalid("expired_transaction", good, time=NOW + 3601)
    yield chain.done()
    yield from _balances()


def _balances() -> Iterator[Case]:
    chain = Script("the sender pays the fee, even for a no-op", genesis(balances={ALICE.account: {ZBC: FEE}}))
    chain.invalid("insufficient_balance", bet(stake=0, fee=FEE + 1))
    chain.gives("bet_too_large", bet(stake=POOL))
    chain.invalid("duplicate_transaction", bet(stake=POOL))
    chain.invalid("insufficient_balance", bet(stake=0, fee=1))
    yield chain.done()

    chain = Script("the sender pays the stake after the fee", genesis(balances={ALICE.account: {ZBC: COIN + FEE}}))
    chain.invalid("insufficient_balance", bet(stake=COIN + 1))
    chain.invalid("insufficient_balance", bet(signer=BOB))
    chain.invalid("insufficient_balance", bet(), bet(stake=1, fee=0))
    chain.gives("stake", bet())
    yield chain.done()

    for token in (-7, 7):
        start = genesis({ZBC: POOL, token: POOL}, {ALICE.account: {ZBC: FEE, token: COIN}})
        chain = Script(f"a stake in token {token} is paid in it, and the fee in ZBC", start)
        chain.invalid("insufficient_balance", bet(token=token, stake=COIN + 1))
        chain.gives("stake", bet(token=token))
        chain.invalid("insufficient_balance", bet(token=token, stake=1, fee=0))
        yield chain.done()

    chain = Script(
        "winnings can be staked in the next block", genesis(balances={ALICE.account: {ZBC: 100}}, envelope="none")
    )
    chain.add(chain.lucky(stake=100, fee=0))
    chain.add()
    chain.invalid("insufficient_balance", bet(stake=1, fee=0))
    chain.pays([198])
    chain.invalid("insufficient_balance", bet(stake=199, fee=0))
    chain.gives("stake", bet(stake=198, fee=0))
    yield chain.done()

    chain = Script("a lost stake cannot be staked again", genesis(balances={ALICE.account: {ZBC: 101}}))
    chain.add(chain.lucky(stake=100, wins=False, fee=0))
    chain.add()
    chain.gives("drawn")
    chain.invalid("insufficient_balance", bet(stake=2, fee=0))
    chain.gives("stake", bet(stake=1, fee=0))
    yield chain.done()


def no_ops() -> Iterator[Case]:
    for name, transaction in {
        "no seats": signed(app()._replace(seats=0)),
        "two seats": signed(app()._replace(seats=2)),
        "a tail after its params": signed(app()._replace(tail=b"\0")),
        "a recipient": bet(recipient=BOB.account),
        "a ZBC recipient": bet(recipient=ALICE.account),
        "an escrow": bet(escrow=_ESCROW),
        "a body of one byte": signed(b"\x11"),
        "a body cut in its fixed part": signed(app("slots").encode()[:-1]),
        "a body cut in its params": signed(app(plays=2).encode()[:-1]),
        "a selection that does not exist": signed(app()._replace(params=b"\x02")),
        "no plays": signed(app()._replace(params=b"\x00\x00")),
        "101 plays, before its small stake": signed(app(stake=0)._replace(params=b"\x00\x65")),
    }.items():
        chain = Script(f"malformed bet: {name}")
        chain.gives("malformed_bet", transaction)
        chain.ask("bet", app_id=str(app_id(transaction)))
        yield chain.done()

    chain = Script("each play stakes at least one unit")
    stakes = [bet(stake=stake, plays=plays) for stake, plays in ((-1, 1), (0, 1), (99, 100), (1, 1), (100, 100))]
    chain.gives("stake_too_small " * 3 + "stake stake stake_too_small", *stakes, bet(stake=1, plays=2, token=404))
    chain.idle()
    yield chain.done()

    first, second = twins()
    chain = Script("two transactions with one app id, in one block")
    chain.gives("stake duplicate_app_id", first, second)
    chain.idle()
    chain.invalid("duplicate_transaction", second)
    yield chain.done()

    chain = Script("an app id stays taken after its bet is settled")
    chain.gives("stake", second)
    chain.idle()
    chain.check("duplicate_app_id", first)
    chain.gives("duplicate_app_id", first)
    chain.invalid("duplicate_transaction", second)
    yield chain.done()

    chain = Script("a mempool whose clock is behind the chain's still tells a taken app id from a repeat")
    chain.gives("stake", second)
    chain.idle(time=NOW + 3601)
    chain.check("duplicate_app_id", first)
    chain.check("duplicate_transaction", second)
    yield chain.done()

    chain = Script("a no-op does not take its app id", genesis(0))
    chain.gives("bet_too_large", first)
    chain.gives("deposit stake", second, deposits=[Deposit(ZBC, POOL)])
    chain.idle()
    yield chain.done()

    chain = Script("a stake may fill the pool to 2^63 - 1; the cap comes first", genesis(MAX - COIN))
    chain.gives(
        "pool_overflow bet_too_large stake pool_overflow", bet(stake=COIN + 1), bet(stake=MAX), bet(), bet(stake=1)
    )
    chain.idle()
    yield chain.done()


def cap() -> Iterator[Case]:
    # The pool is 1,000 ZBC, so a payout may be 5,000,000,000 units. The limits are stated here, not computed.
    limits = {
        "coin heads": 2_525_252_525,
        "dice under": 2_192_982_456,
        "dice total 12": 146_198_830,
        "roulette 17": 138_888_888,
        "roulette red": 138_888_888,
        "slots": 100_000_000,
        "lottery 7": 55_555_555,
        "crash 1.01": 4_950_495_050,
        "crash 10": 500_000_000,
    }
    for words, limit in limits.items():
        chain = Script(f"{words}: one over the cap, then at it")
        chain.gives("bet_too_large stake", bet(words, limit + 1), bet(words, limit))
        chain.idle()
        yield chain.done()

    for points, pool, limit in (
        (1, 1_979_999, 99),
        (1, 1_980_000, 100),
        (10_000, 198, 100),
        (500, 2000, 51),
        (500, 1960, 49),
    ):
        chain = Script(
            f"a cap of {points} basis points on a pool of {pool} rounds down twice",
            genesis(pool, cap_basis_points=points),
        )
        chain.gives("bet_too_large stake", bet(stake=limit + 1), bet(stake=limit))
        yield chain.done()

    chain = Script("a payout of 99.99 rounds down to fit a cap of 99", genesis(99, cap_basis_points=10_000))
    chain.gives("bet_too_large stake", bet("crash 1.01", 100), bet("crash 1.01", 99))
    yield chain.done()

    chain = Script("a quote gives the largest stake and the top win", genesis(extra_games=EXTRA_GAMES))
    for words in ("roulette red", "slots", "aliquot cube 1.25"):
        chain.ask("quote", bet=words, stake="1003", plays=7)
    yield chain.done()

    for pool in (1, 2, 4, 6, 10):
        chain = Script(
            f"the largest stake in a pool of {pool} may be the smallest, or 0", genesis(pool, cap_basis_points=10_000)
        )
        for plays in (1, 3):
            chain.ask("quote", bet="crash 2", plays=plays)
        yield chain.done()

    chain = Script("the cap is on the whole stake, however many plays")
    chain.gives("bet_too_large stake", bet("slots", COIN + 1, plays=100), bet("slots", COIN, plays=100))
    yield chain.done()

    chain = Script("an earlier stake in the block raises the cap")
    chain.gives("stake bet_too_large stake", bet("slots"), bet("slots", 100_100_001), bet("slots", 100_100_000))
    yield chain.done()

    chain = Script("each token is capped by its own pool; an unknown one has none", genesis({ZBC: POOL, -1: 3960}))
    chain.gives(
        "bet_too_large stake bet_too_large", bet(stake=101, token=-1), bet(stake=100, token=-1), bet(stake=1, token=1)
    )
    yield chain.done()

    chain = Script("the cap ignores debts", genesis(envelope_window=1))
    chain.add(chain.lucky("lottery 7", 50_000_000))
    chain.idle()
    chain.gives("bet_too_large stake paid", bet("slots", 100_050_001), bet("slots", 100_050_000))
    yield chain.done()

    upgrades = [Upgrade(2, cap_basis_points=100), Upgrade(3, extra_games={"plinko": 200})]
    chain = Script("an upgrade applies from its height", genesis(upgrades=upgrades))
    chain.gives("stake", bet("slots"), bet("plinko 8 low"))
    chain.gives("bet_too_large", bet("slots", nonce=1), bet("plinko 8 low"))
    chain.add(bet("plinko 8 low"))
    chain.idle()
    yield chain.done()


def admission() -> Iterator[Case]:
    for name, (envelope, lifetime) in _LIFETIMES.items():
        chain = Script(f"admitted from an hour early to {lifetime} s late: {name}", basis="published")
        for age, code in (
            (-3601, "expired_transaction"),
            (-3600, None),
            (lifetime, None),
            (lifetime + 1, "expired_transaction"),
        ):
            chain.check(code, bet("slots", 1000, **envelope), NOW + age)
        yield chain.done()

    chain = Script("a signature is bound to its chain", basis="published")
    chain.check("bad_signature", bet("slots", 1000, chain=sha3(b"other")))
    yield chain.done()

    chain = Script(
        "every failure is a refusal, and nothing changes", genesis(balances={ALICE.account: {ZBC: 2 * COIN}})
    )
    chain.add(mined := bet(stake=1, fee=0))
    for code, transaction in (
        ("not_a_solo_bet", b"\x01\0\0\0"),
        ("malformed_transaction", b"\x18"),
        ("duplicate_transaction", mined),
        ("fee_too_low", bet(fee=FEE - 1, signer=BOB)),
        ("insufficient_balance", bet(fee=2 * COIN)),
        ("malformed_bet", bet(escrow=_ESCROW)),
        ("stake_too_small", bet(stake=0)),
        ("bet_too_large", bet(stake=POOL)),
        ("insufficient_balance", bet(stake=2 * COIN)),
        (None, bet()),
        (None, bet()),
    ):
        chain.check(code, transaction)
    yield chain.done()

    chain = Script("admission is under the next block's rules", genesis(upgrades=[Upgrade(2, min_fee=FEE + 1)]))
    chain.check(None, bet())
    chain.add()
    chain.check("fee_too_low", bet())
    chain.gives("stake", bet())
    yield chain.done()
