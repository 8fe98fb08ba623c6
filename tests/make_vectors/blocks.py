"""Headers, deposits and reorganisations."""

from collections.abc import Iterator

from tests.kit import ALICE, HOUSE, NOW, POOL, RIVAL, bet, flip, genesis
from tests.make_vectors.recording import Case, Script
from zbc_apps import ZBC, Deposit
from zbc_apps.chain.chain_files import block_record
from zbc_apps.wire.primitives import COIN, MAX, MIN


def headers() -> Iterator[Case]:
    chain = Script("the height is the tip's plus one")
    for height in (0, 2):
        chain.invalid("bad_height", height=height)
    chain.add()
    chain.invalid("bad_height", height=1)
    yield chain.done()

    chain = Script("the parent is the tip")
    chain.invalid("bad_parent", previous_hash=flip(chain.genesis.hash))
    chain.invalid("bad_parent", previous_hash=b"\xff" * 32)
    chain.invalid("bad_parent", previous_hash=bytes(32))
    yield chain.done()

    chain = Script("time may stand still, and not go back")
    chain.add(time=NOW)
    chain.add(time=NOW + 15)
    chain.invalid("bad_timestamp", time=NOW + 14)
    yield chain.done()

    chain = Script("the seed is the output of the producer's proof")
    good, rival = chain.next_block().header, chain.next_block(producer=RIVAL).header
    for seed in (flip(good.seed), rival.seed, good.seed[:32], good.seed + b"\0"):
        chain.invalid("bad_seed", seed=seed)
    chain.invalid("bad_seed", proof=None)
    chain.invalid("bad_seed", proof=flip(good.proof or b"", 40))
    chain.invalid("bad_seed", producer_key=RIVAL.public_key)
    chain.add()
    chain.invalid("bad_seed", seed=good.seed, proof=good.proof, producer_key=HOUSE.public_key)
    yield chain.done()

    chain = Script("the header's checks come in order, before the deposits and transactions")
    faults = {
        "bad_height": {"height": 5},
        "bad_parent": {"previous_hash": bytes(32)},
        "bad_timestamp": {"time": NOW - 1},
    }
    faults |= {"bad_seed": {"proof": None}, "bad_deposit": {"deposits": [Deposit(ZBC, 0)]}}
    for code in list(faults):
        chain.invalid(code, b"", **{key: value for fault in faults.values() for key, value in fault.items()})
        del faults[code]
    yield chain.done()

    chain = Script("trust skips signatures and the proof, and nothing else")
    for fails, header in (("bad_seed", {"seed": bytes(63)}), ("bad_timestamp", {"time": NOW - 1}), (None, {})):
        chain.ask("block", fails, block=block_record(chain.next_block(flip(bet()), proof=None, **header)), trust=True)
    yield chain.done()

    chain = Script("a block in steps, dropped and then committed")
    block = chain.next_block(bet(), b"\x01\0\0\0", bet(stake=0, fee=7))
    for ending in ("drop", "commit"):
        chain.ask("begin", block=block_record(block))
        for transaction in block.transactions:
            chain.ask("apply", transaction=transaction.hex())
        chain.ask("end")
        chain.ask(ending)
    yield chain.done()

    chain = Script("a chain starts at any height", genesis(height=1_000_000))
    chain.gives("stake", chain.lucky())
    chain.add()
    chain.gives("drawn paid")
    yield chain.done()


def deposits() -> Iterator[Case]:
    chain = Script("opening deposits are in signed order, without zeros", genesis({5: 1, MIN: 2, 0: 0, MAX: 3, -1: 4}))
    chain.gives("deposit deposit", deposits=[Deposit(9, 1), Deposit(-9, 2)])
    yield chain.done()

    chain = Script("a deposit is positive")
    for amount in (0, -1):
        chain.invalid("bad_deposit", deposits=[Deposit(ZBC, 1), Deposit(ZBC, amount)])
    chain.gives("deposit", deposits=[Deposit(ZBC, 1)])
    yield chain.done()

    for name, held in (("the pool", 0), ("the pool plus the built-in bank's balances", 7 * COIN)):
        chain = Script(f"{name} may reach 2^63 - 1", genesis(balances={ALICE.account: {ZBC: held}} if held else None))
        chain.invalid("bad_deposit", deposits=[Deposit(ZBC, MAX - POOL - held), Deposit(ZBC, 1)])
        chain.gives("deposit", deposits=[Deposit(ZBC, MAX - POOL - held)])
        yield chain.done()

    chain = Script("a burned fee makes room for a deposit", genesis(POOL, {ALICE.account: {ZBC: MAX - POOL}}))
    chain.gives("stake", bet(fee=5))
    chain.invalid("bad_deposit", deposits=[Deposit(ZBC, 6)])
    chain.gives("deposit", deposits=[Deposit(ZBC, 5)])
    yield chain.done()

    chain = Script("a deposit comes before its block's bets", genesis(0))
    chain.gives("deposit stake", bet(), deposits=[Deposit(ZBC, POOL)])
    yield chain.done()


def reorganisations() -> Iterator[Case]:
    chain = Script("another block N + 2 redraws the bet, and the old payout is gone")
    transaction = chain.lucky(where=lambda app_id: app_id % 3 == 0)
    chain.add(transaction)
    chain.add()
    chain.gives("drawn paid")
    chain.rollback(2)
    chain.add(producer=RIVAL)
    chain.add(bet(nonce=1))
    yield chain.done()

    chain = Script("an undone transaction may be mined again", genesis(balances={ALICE.account: {ZBC: 2 * COIN}}))
    chain.gives("stake", bet())
    chain.rollback(0)
    chain.gives("stake", bet(), producer=RIVAL)
    chain.invalid("duplicate_transaction", bet())
    yield chain.done()

    chain = Script("a rollback restores debts and the window", genesis(envelope="net", envelope_window=4))
    chain.add(chain.lucky(stake=10 * COIN))
    chain.idle()
    for nonce in range(1, 5):
        chain.add(bet(stake=nonce * 3 * COIN, nonce=nonce))
    chain.rollback(4)
    chain.add(bet(stake=20 * COIN), producer=RIVAL)
    chain.idle(4)
    yield chain.done()

    chain = Script("a rollback reaches rollback_depth below the highest tip", genesis(rollback_depth=2))
    chain.idle(4)
    chain.rollback(5, fails="usage")
    chain.rollback(1, fails="usage")
    chain.rollback(2)
    chain.rollback(1, fails="usage")
    yield chain.done()
