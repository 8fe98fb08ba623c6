"""What a node's pipeline asks beyond a straight chain: rival branches, picking, producing, and the rules' hash."""

from collections.abc import Iterator

from tests.kit import ALICE, BOB, FEE, HOUSE, NOW, POOL, RIVAL, bet, flip, genesis
from tests.make_vectors.recording import Case, Script, require
from zbc_apps import ZBC, Block, Upgrade
from zbc_apps.chain.chain_files import block_record
from zbc_apps.wire.primitives import COIN

ENOUGH_FOR_ONE = {ALICE.account: {ZBC: COIN + 2 * FEE}, BOB.account: {ZBC: COIN + FEE}}
HOSTS_OWN = b"\x01\x00\x00\x00 a transfer, say"


def rival(parent, *contents):
    """One block for each list of transactions."""
    blocks = []
    for transactions in contents:
        blocks.append(RIVAL.produce(parent, parent.timestamp, transactions))
        parent = blocks[-1].header
    return blocks


def branches() -> Iterator[Case]:
    chain = Script("a switch redraws the bet, and the old payout is gone")
    chain.add(chain.lucky())
    fork = chain.module.tip
    chain.add()
    chain.gives("drawn paid")
    chain.ask("branch", height=1)
    for block in rival(fork, [], [bet(nonce=1)], []):
        chain.apply(block)
    chain.ask("switch")
    chain.idle(1)
    yield chain.done()

    chain = Script("a branch may carry what the old chain did", genesis(balances=ENOUGH_FOR_ONE))
    chain.gives("stake", bet())
    chain.ask("branch", height=0)
    for block in rival(chain.genesis, [], [bet()]):
        chain.apply(block)
    chain.ask("switch")
    chain.invalid("duplicate_transaction", bet())
    yield chain.done()

    chain = Script("a branch with an invalid block is abandoned, and the chain goes on")
    chain.add(chain.lucky())
    chain.add()
    chain.ask("branch", height=0)
    first, second = rival(chain.genesis, [bet(nonce=1)], [bet(nonce=1)])
    chain.apply(first)
    chain.apply(second, fails="duplicate_transaction")
    chain.ask("abandon")
    chain.gives("drawn paid")
    yield chain.done()

    chain = Script("an invalid block leaves the branch open")
    chain.add(bet())
    chain.ask("branch", height=0)
    chain.apply(*rival(chain.genesis, [flip(bet())]), fails="bad_signature")
    chain.apply(*rival(chain.genesis, [bet(nonce=1)]))
    chain.ask("switch")
    yield chain.done()

    chain = Script("a branch restores debts and the window", genesis(envelope="net", envelope_window=4))
    chain.add(chain.lucky(stake=10 * COIN))
    chain.idle(3)
    fork = chain.module.tip
    for nonce in range(1, 4):
        chain.add(bet(stake=nonce * 3 * COIN, nonce=nonce))
    chain.ask("branch", height=fork.height)
    for block in rival(fork, [bet(stake=20 * COIN)], [], [], []):
        chain.apply(block)
    chain.ask("switch")
    yield chain.done()

    chain = Script("a branch starts where a rollback could reach", genesis(rollback_depth=2))
    chain.idle(4)
    chain.ask("branch", "usage", height=5)
    chain.ask("branch", "usage", height=1)
    chain.ask("branch", height=2)
    chain.ask("switch")
    yield chain.done()


def picks(chain, candidates, reasons, **options):
    """`reasons` has a word for each candidate. The next block carries those that were picked."""
    reply = chain.ask("pick", transactions=[each.hex() for each in candidates], timestamp=NOW, **options)
    picked = [each for each, reason in zip(candidates, reasons.split(), strict=True) if reason == "picked"]
    require(reply["transactions"], [each.hex() for each in picked], chain.case["name"])
    left_out = [reason for reason in reasons.split() if reason != "picked"]
    require([each["code"] for each in reply["left_out"]], left_out, chain.case["name"])
    chain.add(*picked)


def producing() -> Iterator[Case]:
    chain = Script("pick counts each bet before the next", genesis(balances=ENOUGH_FOR_ONE))
    picks(chain, [bet(), bet(nonce=1), bet(signer=BOB)], "picked insufficient_balance picked")
    yield chain.done()

    chain = Script("pick leaves out what no block may carry, and what would be a no-op")
    candidates = [flip(bet()), bet(), bet(), bet(stake=POOL), bet(timestamp=NOW + 3601), bet(timestamp=1), bet(fee=0)]
    reasons = "bad_signature picked duplicate_transaction bet_too_large"
    reasons += " expired_transaction expired_transaction fee_too_low"
    picks(chain, candidates, reasons)
    yield chain.done()

    chain = Script("pick passes over what does not fit in max_bytes, and goes on")
    long, short = bet(nonce=10**30), bet()
    picks(chain, [bet(nonce=1), long, short], "picked block_full picked", max_bytes=len(bet(nonce=1)) + len(short))
    yield chain.done()

    chain = Script("pick keeps the host's own transactions only if it is asked to")
    picks(chain, [HOSTS_OWN, bet()], "not_a_solo_bet picked")
    picks(chain, [HOSTS_OWN, bet(nonce=1)], "picked picked", keep_hosts=True)
    yield chain.done()

    chain = Script("admit counts the bets so far, until the next block", genesis(balances=ENOUGH_FOR_ONE))
    chain.ask("admit", transaction=bet().hex(), now=NOW)
    chain.ask("admit", "duplicate_transaction", transaction=bet().hex(), now=NOW)
    chain.ask("admit", "insufficient_balance", transaction=bet(nonce=1).hex(), now=NOW)
    chain.add()
    chain.ask("admit", transaction=bet(nonce=1).hex(), now=NOW)
    yield chain.done()

    chain, twin = Script("the hash may be given last, and the root is the same"), Script("the hash given first")
    for transactions in ([twin.lucky()], [], [bet(nonce=1)]):
        block = HOUSE.produce(chain.module.tip, NOW, transactions)
        record = {key: value for key, value in block_record(Block(block.header)).items() if key != "hash"}
        chain.ask("begin", block=record, producing=True)
        for transaction in transactions:
            chain.ask("apply", transaction=transaction.hex())
        root = chain.ask("end", hash=block.header.hash.hex())["root"]
        chain.ask("commit")
        twin.apply(block)
        require(root, twin.module.tip.root.hex(), chain.case["name"])
    yield chain.done()

    chain = Script("a bet that is early may be retried, and one that is late may not, however short its life")
    candidates = [bet(timestamp=NOW - age, version=3, expiry=1).hex() for age in (-3601, 2)]
    left_out = chain.ask("pick", transactions=candidates, timestamp=NOW)["left_out"]
    require([each["retry"] for each in left_out], [True, False], chain.case["name"])
    yield chain.done()


def rules_hashes() -> Iterator[Case]:
    upgrades = (Upgrade(5, cap_basis_points=100), Upgrade(9, envelope="net", extra_games={"plinko": 200}))
    starts = {
        "the default rules": genesis(),
        "rollback_depth, min_fee and balances are left out": genesis(POOL, ENOUGH_FOR_ONE, rollback_depth=3, min_fee=1),
        "two pools, and a later start": genesis({7: 5, ZBC: POOL}, height=1000),
        "other parameters": genesis(resolve_delay=3, cap_basis_points=250, envelope="net", envelope_window=4),
        "an upgrade gives the lines that it changes or adds": genesis(upgrades=upgrades),
    }
    for name, start in starts.items():
        chain = Script(name, start)
        chain.expect(rules_hash=start.rules_hash.hex())
        yield chain.case
