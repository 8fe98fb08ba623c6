"""What a host relies on."""

import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext

import pytest

import zbc_apps
from tests.banks import BatchBank, DictBank, NumberedBank
from tests.kit import ALICE, BOB, FEE, NOW, POOL, RIVAL, Chain, app, app_id, bet, flip, genesis, signed, twins
from zbc_apps import (
    ZBC,
    HostDatabase,
    InputError,
    InvalidBlock,
    LimitExceeded,
    Module,
    NotFound,
    Refused,
    read_blocks,
    read_genesis,
    tools,
)
from zbc_apps.wire.primitives import COIN
from zbc_apps.wire.signatures import Ed25519


def test_a_draft_takes_the_same_steps_as_a_whole_block(generated):
    whole, stepwise = (Module(None, read_genesis(generated)) for _ in range(2))
    for block in read_blocks(generated):
        draft = stepwise.begin(block.header, block.deposits)
        for transaction in block.transactions:
            draft.apply(transaction)
        assert draft.end() == whole.apply_block(block)
        draft.commit()
    assert stepwise.read().export_snapshot(None) == whole.read().export_snapshot(None)


def test_a_transfer_funds_a_later_bet_of_the_same_block():
    chain = Chain(bank=(bank := DictBank()))
    draft = chain.module.begin(chain.next_block().header)
    with pytest.raises(Refused, match="insufficient balance"):
        draft.check(bet())
    draft.credit(ALICE.account, ZBC, COIN + FEE + 5)
    assert draft.apply(bet()).app_id == app_id(bet())
    with pytest.raises(Refused, match="insufficient balance"):
        draft.debit(ALICE.account, ZBC, 6)
    assert (draft.balance(ALICE.account, ZBC), draft.fees) == (5, FEE)
    assert draft.end().balance_changes == {(ALICE.account, ZBC): 5}
    assert bank.balance(ALICE.account, ZBC) == 0
    draft.commit()
    assert bank.balance(ALICE.account, ZBC) == 5


def test_a_dropped_or_invalid_block_leaves_no_trace(host_database):
    chain = Chain(location=HostDatabase(host_database, b"apps/"), bank=BatchBank(host_database, POOL))
    before = dict(host_database)
    dropped, invalid = (chain.module.begin(chain.next_block().header) for _ in range(2))
    for draft in (dropped, invalid):
        draft.apply(bet())
    dropped.end()
    dropped.drop()
    with pytest.raises(InvalidBlock):
        invalid.apply(flip(bet()))
    for step in (dropped.commit, invalid.end, invalid.commit):
        with pytest.raises(InputError, match="is dropped"):
            step()
    assert dict(host_database) == before


def test_the_hosts_batch_commits_both_or_neither(host_database):
    chain = Chain(location=HostDatabase(host_database, b"apps/"))
    before, block = dict(host_database), chain.next_block(bet())
    opening, batch = chain.module.read().export_snapshot(None), host_database.write_batch(transaction=True)
    chain.module.apply_block(block, batch)
    batch.clear()
    assert (chain.module.tip.height, dict(host_database)) == (0, before)

    with host_database.write_batch(transaction=True) as batch:
        batch.put(b"host", b"1")
        chain.module.apply_block(block, batch)
        assert chain.module.tip.height == 0
    assert chain.module.tip.height == 1
    assert [key for key, _ in host_database if not key.startswith(b"apps/")] == [b"host"]

    with host_database.write_batch(transaction=True) as batch:
        batch.delete(b"host")
        chain.module.rollback(0, batch)
        assert chain.module.tip.height == 1
    assert (chain.module.read().export_snapshot(None), host_database.get(b"host")) == (opening, None)


def test_a_rollback_reverses_the_hosts_bank():
    chain = Chain(genesis(envelope="none"), bank=(bank := DictBank(alice=POOL)))
    chain.add(chain.lucky())
    chain.idle()
    assert bank.balance(ALICE.account, ZBC) == POOL - FEE + 98_000_000
    assert chain.module.rollback(0) == {(ALICE.account, ZBC): FEE - 98_000_000}
    assert bank.balance(ALICE.account, ZBC) == POOL


def test_roots_are_the_same_with_any_bank():
    chains = [Chain(), Chain(bank=DictBank(alice=POOL)), Chain(genesis(balances={ALICE.account: {ZBC: POOL}}))]
    for chain in chains:
        chain.add(chain.lucky(), bet(stake=0))
        chain.idle(3)
    assert len({chain.module.tip.root for chain in chains}) == 1


def test_a_stale_draft_cannot_commit():
    chain = Chain()
    draft = chain.module.begin(chain.next_block().header)
    draft.end()
    chain.add(producer=RIVAL)
    with pytest.raises(InputError, match="the tip has moved"):
        draft.commit()


def test_pick_is_cumulative():
    chain = Chain(bank=DictBank(alice=2 * (COIN + FEE)))
    candidates = [
        bet(),
        bet(),
        b"\x01\0\0\0",
        flip(bet(nonce=1)),
        bet(stake=POOL),
        bet(signer=BOB),
        bet(nonce=2),
        bet(nonce=3),
    ]
    assert chain.module.check(candidates[-1], NOW).app_id == app_id(candidates[-1])
    assert chain.module.pick(candidates, NOW) == [bet(), bet(nonce=2)]
    assert chain.pool().balance == POOL


def test_admission_refuses_an_oversized_bet():
    huge = tools.sign_bet(ALICE, Chain().genesis.genesis_hash, "slots", stake=1, timestamp=NOW, message=bytes(2**18))
    with pytest.raises(LimitExceeded, match="256 KiB"):
        Chain().module.check(huge, NOW)
    assert Chain().module.pick([huge], NOW) == []


def test_a_signature_that_the_mempool_checked_is_not_checked_again(monkeypatch):
    chain, checked, verify = Chain(), [], Ed25519.verify
    monkeypatch.setattr(Ed25519, "verify", lambda *arguments: checked.append(1) or verify(*arguments))
    bets = [bet(stake=1, nonce=nonce) for nonce in range(64)]
    chain.module.pick(bets[:40], NOW)
    chain.add(*bets[:40])
    assert len(checked) == 40
    chain.add(*bets[40:50])
    assert len(checked) == 50


def test_the_first_bad_transaction_is_reported_whichever_thread_checks_it():
    bets = [bet(stake=1, nonce=nonce) for nonce in range(64)]
    bets[21], bets[40] = bets[0], flip(bets[40])
    with pytest.raises(InvalidBlock, match=r"duplicate_transaction\): transaction 21"):
        Chain().add(*bets)


def test_other_threads_see_whole_blocks(tmp_path):
    """Each block moves Alice's last coin to the pool or back, so half a block would show."""
    chain = Chain(location=tmp_path, bank=NumberedBank(alice=COIN + FEE))
    block, running, seen = chain.next_block(bet()), True, set()
    whole_blocks = {(0, 0, 0), (1, COIN, 1), "duplicate_transaction"}

    def watch():
        while running:
            reader = chain.module.read()
            seen.add((reader.tip.height, reader.pool().balance - POOL, len(list(reader.bets()))))
            try:
                chain.module.check(block.transactions[0], NOW)
            except Refused as refusal:
                seen.add(refusal.code)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(2) as threads:
        watchers = [threads.submit(watch) for _ in range(2)]
        try:
            for rounds in range(10_000):
                if rounds >= 100 and seen >= whole_blocks:
                    break
                chain.module.apply_block(block, trust=True)
                chain.module.rollback(0)
        finally:
            running = False
            sys.setswitchinterval(interval)
    assert [each.result() for each in watchers] == [None, None]
    assert seen == whole_blocks


def test_a_check_that_straddles_a_block_is_made_again():
    class InterruptedBank(DictBank):
        def balance(self, account, token):
            if pending:
                chain.module.apply_block(pending.pop())
            return super().balance(account, token)

    chain = Chain(bank=InterruptedBank(alice=COIN + FEE))
    pending = [chain.next_block(bet())]
    with pytest.raises(Refused) as caught:
        chain.module.check(bet(), NOW)
    assert caught.value.code == "duplicate_transaction"


def test_a_check_that_straddles_a_block_and_its_rollback_is_made_again():
    class InterruptedBank(DictBank):
        def balance(self, account, token):
            if not pending:
                return super().balance(account, token)
            chain.module.apply_block(pending.pop())
            spent = super().balance(account, token)
            chain.module.rollback(0)
            return spent

    chain = Chain(bank=InterruptedBank(alice=COIN + FEE))
    pending = [chain.next_block(bet())]
    assert chain.module.check(bet(), NOW).app_id == app_id(bet())


@pytest.mark.parametrize("trust", [False, True])
def test_a_block_cannot_end_without_the_bets_that_it_announced(trust):
    chain = Chain()
    block = chain.next_block(b"\1\0\0\0", bet(), bet(nonce=1))
    draft = chain.module.begin(block.header, upcoming=block.transactions, trust=trust)
    for transaction in block.transactions[1:]:
        with pytest.raises(InputError, match=r"announced.*producing"):
            draft.end()
        draft.apply(transaction)
    assert draft.end() == Chain().apply(block)
    assert chain.module.begin(block.header, upcoming=block.transactions, producing=True).end().events == []


def test_the_built_in_bank_and_the_hosts_exclude_each_other(tmp_path):
    with pytest.raises(InputError, match="built-in bank"):
        Module(tmp_path / "new", genesis(balances={}), bank=NumberedBank())
    assert not (tmp_path / "new").exists()
    chain = Chain(genesis(balances={}))
    with pytest.raises(InputError, match="host's bank"):
        chain.module.begin(chain.next_block().header).credit(ALICE.account, ZBC, 1)


def test_bets_are_found_by_id_hash_account_and_height():
    chain, (first, second) = Chain(), twins()
    chain.add(bet(), first)
    chain.add(second, bet(nonce=1))
    reader = chain.module.read()
    assert reader.bet(app_id(second)).transaction == first
    assert chain.bet(second).noop is zbc_apps.NoOp.DUPLICATE_APP_ID
    assert [each.transaction for each in reader.bets(ALICE.account, newest_first=True)] == [bet(nonce=1), bet()]
    assert [each.transaction for each in reader.bets(first=2, last=2)] == [second, bet(nonce=1)]
    for missing in (1, 2**70, bytes(32)):
        with pytest.raises(NotFound):
            reader.bet(missing)


def test_a_pick_is_bounded_however_fast_blocks_land():
    """Another thread lands a block at each look at the bank, for as long as the module lets it."""

    class BusyBank(DictBank):
        def balance(self, account, token):
            if len(blocks) < 20:
                blocks.append(threads.submit(chain.add))
                wait(blocks[-1:], timeout=0.2)
            return super().balance(account, token)

    chain, blocks = Chain(bank=BusyBank(alice=POOL)), []
    with ThreadPoolExecutor(1) as threads:
        assert chain.module.pick([bet()], NOW) == [bet()]
        assert len(blocks) <= 3


@pytest.mark.parametrize(
    "query",
    [
        lambda reader: reader.bet(b"ab"),
        lambda reader: reader.receipt("12"),
        lambda reader: reader.bets(first="1"),
        lambda reader: reader.bets(status="won"),
        lambda reader: reader.quote(7),
        lambda reader: reader.pool("0"),
    ],
)
def test_a_bad_argument_to_a_query_is_named(query):
    with pytest.raises(InputError, match=" not "):
        query(Chain().module.read())


@pytest.mark.parametrize("status", list(zbc_apps.Status))
def test_each_status_lists_the_same_bets_as_a_scan(generated, status):
    module = Module(None, read_genesis(generated))
    for block in read_blocks(generated):
        module.apply_block(block, trust=True)
        reader = module.read()
        scanned = [each for each in reader.bets(first=2, newest_first=True) if each.status == status]
        assert list(reader.bets(first=2, newest_first=True, status=status)) == scanned
        if scanned and block.header.height > 10:
            return
    pytest.fail("the chain has no such bet")


@pytest.mark.parametrize(
    ("transaction", "text"),
    [
        (signed(app()._replace(seats=2)), "it has 2 seats"),
        (signed(app()._replace(params=b"")), "it has no params"),
        (signed(app()._replace(params=b"\7")), "07, which is no selection of coin"),
        (signed(app()._replace(params=b"\0\0")), "number of plays"),
        (bet(recipient=BOB.account), "it has a recipient"),
        (bet(token=5), "unknown token"),
        (bet(stake=POOL), "bet too large for the apps pool. The most that this bet may stake now is 25.25252525 ZBC"),
        (bet(stake=2, plays=3), "The least that it may be is 0.00000003 ZBC"),
        (bet(stake=20 * COIN), "insufficient balance for the stake of 20.00 ZBC and the fee of 0.025 ZBC"),
        (bet(timestamp=0), "to 1970-01-01 01:00:00 UTC, and the time is 2023-11-14 22:13:20 UTC"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause_in_a_bettors_words(transaction, text):
    with pytest.raises(Refused) as caught:
        Chain(bank=DictBank(alice=20 * COIN)).module.check(transaction, NOW)
    assert text in str(caught.value)


def test_announced_bets_keep_their_order_among_any_others():
    chain, (first, second, third) = Chain(), (bet(nonce=nonce) for nonce in range(3))
    for applied, is_right in (([second, first], False), ([first, third, second], True)):
        draft = chain.module.begin(chain.next_block().header, upcoming=[first, second])
        for transaction in applied:
            draft.apply(transaction)
        with nullcontext() if is_right else pytest.raises(InputError, match="in that order"):
            assert len(draft.end().events) == 3
