"""What `vectors fuzz` shrinks the planted faults of `tests/interop/double.py` to, restated in round numbers."""

from collections.abc import Iterator

from tests.kit import ALICE, ALICE_NODE, BOB, FEE, RIVAL, app_id, bet, flip, genesis
from tests.make_vectors.recording import Case, Script
from zbc_apps import ZBC, Deposit, Upgrade
from zbc_apps.wire.primitives import COIN


def cases() -> Iterator[Case]:
    for scenarios in (_deferrals, _debts, _undone_blocks):
        yield from (chain.done() for chain in scenarios())


def _deferrals() -> Iterator[Script]:
    chain = Script("a bet is deferred twenty times, and then drawn")
    chain.add(bet())
    chain.add()
    for _ in range(20):
        chain.gives("deferred", producer=ALICE_NODE)
    chain.add()
    yield chain

    chain = Script("a bet that was deferred twice is drawn after a newer one with a lower app id")
    chain.add(max((bet(nonce=nonce) for nonce in range(9)), key=app_id))
    chain.add()
    chain.gives("stake deferred", min((bet(signer=BOB, nonce=n) for n in range(9)), key=app_id), producer=ALICE_NODE)
    chain.gives("deferred", producer=ALICE_NODE)
    chain.add()
    yield chain

    chain = Script("a rollback puts a deferred bet back in the queue")
    chain.add(bet())
    chain.add()
    chain.gives("deferred", producer=ALICE_NODE)
    chain.add()
    chain.rollback(3)
    chain.gives("deferred", producer=ALICE_NODE)
    chain.add(producer=RIVAL)
    yield chain


def _debts() -> Iterator[Script]:
    chain = Script("a rollback takes back an instalment, and leaves the one before it")
    chain.add(chain.lucky("dice lucky 7", 100))
    chain.add()
    chain.pays([100])
    chain.pays([100])
    chain.rollback(3)
    for amount in (100, 100, 100, 100, 70):
        chain.pays([amount], producer=RIVAL)
    yield chain

    start = genesis(envelope="none", envelope_window=3, upgrades=[Upgrade(2, envelope="gross")])
    chain = Script("a stake from before a change of envelope leaves the window on time", start)
    chain.add(chain.lucky(stake=100))
    for paid in ([], [100], []):
        chain.pays(paid)
    yield chain

    chain = Script("one block pays a backlog of twenty debts", genesis(envelope_window=1))
    chain.add(*(chain.lucky(stake=100, fee=FEE + number) for number in range(20)))
    chain.idle(2)
    chain.pays([198] * 20, bet())
    yield chain

    chain = Script("a debt waits for twenty windows, and is paid whole", genesis(envelope_window=1))
    chain.add(chain.lucky(stake=100))
    chain.idle(22)
    chain.pays([198], bet())
    yield chain

    chain = Script("a debt above 2^53 is exact", genesis(2**62, envelope_window=1))
    chain.add(chain.lucky(stake=100 * (2**48 + 1)))
    chain.idle(2)
    chain.pays([198 * (2**48 + 1)], bet(stake=2**56))
    yield chain


def _undone_blocks() -> Iterator[Script]:
    chain = Script(
        "a rollback below an upgrade brings back the old rule", genesis(upgrades=[Upgrade(2, cap_basis_points=1)])
    )
    chain.add()
    chain.gives("bet_too_large", bet())
    chain.rollback(0)
    chain.gives("stake", bet())
    yield chain

    chain = Script("a paid no-op that was rolled back may come again")
    chain.gives("stake_too_small", bet(stake=0))
    chain.rollback(0)
    chain.gives("stake_too_small", bet(stake=0), producer=RIVAL)
    yield chain

    start = genesis(balances={ALICE.account: {ZBC: COIN + 2 * FEE}})
    chain = Script("winnings that were rolled back cannot be staked", start)
    chain.add(chain.lucky())
    chain.add()
    chain.gives("drawn paid")
    chain.rollback(2)
    chain.invalid("insufficient_balance", bet())
    yield chain

    limited, deposits = genesis(1000, cap_basis_points=10_000, loss_limit_basis_points=2000), [Deposit(ZBC, 1000)]
    chain = Script("an invalid block's deposit does not raise the loss limit's floor", limited)
    chain.invalid("bad_signature", flip(bet()), deposits=deposits)
    chain.gives("stake", bet(stake=200))
    yield chain

    chain = Script("a deposit that was rolled back does not raise the loss limit's floor", limited)
    chain.add(deposits=deposits)
    chain.rollback(0)
    chain.gives("stake", bet(stake=200))
    yield chain
