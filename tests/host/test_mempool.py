"""Admitting bets together, picking them with reasons, and producing a block before it has a hash."""

import json
from dataclasses import replace

import pytest

from tests.banks import DictBank, refusal
from tests.kit import ALICE, BOB, FEE, NOW, POOL, Chain, app_id, bet, flip, genesis, twins
from zbc_apps import ZBC, Deposit, InputError, Refused, decode_block, encode_block
from zbc_apps.chain.chain_files import block_record
from zbc_apps.consensus import validator
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import COIN, MAX

HOSTS = b"\1\0\0\0 a transfer"


def test_a_check_state_counts_what_it_has_admitted_and_starts_afresh_at_each_commit():
    chain = Chain(genesis(pool=10**6 * COIN), bank=DictBank(alice=1000 * COIN))
    state, bets = chain.module.check_state(), [bet(stake=900 * COIN, nonce=nonce) for nonce in range(3)]
    assert state.admit(bets[0], NOW) == chain.module.check(bets[0], NOW)
    assert (refusal(state.admit, bets[0], NOW), refusal(state.admit, bets[1], NOW)) == (
        "duplicate_transaction",
        "insufficient_balance",
    )
    state.reserve(ALICE.account, ZBC, 99 * COIN)
    assert (
        refusal(state.reserve, ALICE.account, ZBC, COIN) == refusal(state.admit, bet(), NOW) == "insufficient_balance"
    )
    chain.add()
    assert state.admit(bets[1], NOW).stake == 900 * COIN
    assert chain.pool().open_bets == 0


def test_an_admitted_bet_says_the_last_time_at_which_a_block_may_carry_it():
    chain, transaction = Chain(), bet(version=3, expiry=500)
    expires = chain.module.check(transaction, NOW).expires
    assert chain.module.pick([transaction], expires) == [transaction]
    assert chain.module.pick([transaction], expires + 1) == []


@pytest.mark.parametrize(
    ("transaction", "rules", "code", "retry"),
    [
        (bet(timestamp=NOW + 3601), {}, "expired_transaction", True),
        (bet(timestamp=NOW - 3601), {}, "expired_transaction", False),
        (bet(stake=100 * COIN), {}, "bet_too_large", True),
        (bet(stake=10 * COIN), {"loss_limit_basis_points": 1}, "loss_limit", True),
        (bet(signer=BOB), {}, "insufficient_balance", True),
        (bet(), {"pool": MAX}, "pool_overflow", False),
        (bet(fee=1), {}, "fee_too_low", False),
        (bet(stake=0), {}, "stake_too_small", False),
        (flip(bet()), {}, "bad_signature", False),
        (HOSTS, {}, "not_a_solo_bet", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_says_whether_waiting_could_help(transaction, rules, code, retry):
    module, left_out = Chain(genesis(**rules), bank=DictBank(alice=POOL)).module, []
    with pytest.raises(Refused) as caught:
        module.check(transaction, NOW)
    assert module.pick([transaction], NOW, left_out=left_out) == []
    assert (
        [(sha3(transaction), caught.value.code, caught.value.retry)] == left_out == [(sha3(transaction), code, retry)]
    )


def test_pick_fills_a_limit_in_bytes_and_may_leave_the_hosts_transactions_in_place():
    module, small, large, left_out = Chain().module, bet(), next(twins()), []
    candidates, room = [HOSTS, bet(nonce=10**9), HOSTS * 40, small, large], len(HOSTS) + len(small)
    assert module.pick(candidates, NOW, max_bytes=room, keep_hosts=True, left_out=left_out) == [HOSTS, small]
    assert [each[1:] for each in left_out] == [("block_full", True)] * 3
    assert module.pick(candidates, NOW) == [bet(nonce=10**9), small, large]


def test_a_block_that_is_given_its_hash_last_is_the_same_block():
    chain = Chain(bank=DictBank(alice=COIN + FEE))
    block = chain.next_block(bet())
    draft = chain.module.begin(replace(block.header, hash=b""))
    draft.apply(bet())
    with pytest.raises(InputError, match="hash"):
        draft.end()
    assert draft.end(block.header.hash).root == Chain().apply(block).root
    draft.commit()
    assert chain.module.tip.hash == block.header.hash
    with pytest.raises(InputError, match="began with another hash"):
        chain.module.begin(chain.next_block().header).end(bytes(32))


def test_a_block_turns_into_bytes_and_back():
    block = replace(Chain().next_block(), transactions=[bet(), HOSTS], deposits=[Deposit(-5, MAX)])
    assert decode_block(encode_block(block)) == decode_block(json.dumps(block_record(block)).encode()) == block
    for bad in (b"", encode_block(block)[:-1], encode_block(block) * 2, "text"):
        with pytest.raises(InputError):
            decode_block(bad)
    with pytest.raises(InputError, match="hash"):
        encode_block(replace(block, header=replace(block.header, hash=b"")))


def test_a_bet_is_verified_once_from_its_arrival_to_its_block_and_a_trusted_one_is_not_remembered(monkeypatch):
    verified, verify = [], validator.verify_signature
    monkeypatch.setattr(validator, "verify_signature", lambda *signed: verified.append(signed) or verify(*signed))
    chain, bets = Chain(), [bet(stake=100, nonce=nonce) for nonce in range(1, 41)]
    (state := chain.module.check_state()).expect(bets)
    assert [state.admit(each, NOW).app_id for each in bets] == [*map(app_id, bets)]
    chain.add(*chain.module.pick(bets, NOW))
    assert len(verified) == 40
    chain.module.begin(chain.next_block().header, upcoming=[forged := flip(bet())], trust=True)
    with pytest.raises(Refused, match="signature"):
        state.admit(forged, NOW)
