import json
from collections import Counter
from dataclasses import replace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.commands import read_lines
from tests.kit import ALICE, ALICE_NODE, BOB, EXTRA_GAMES, HOUSE, NOW, POOL, Chain, bet, genesis
from zbc_apps import ZBC, Deposit, EventKind, LossLimit, Refused, Upgrade
from zbc_apps.consensus import loss_limit
from zbc_apps.games.tickets import Ticket
from zbc_apps.tools import verify_receipt
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import COIN

WORDS = ["coin heads", "roulette red", "roulette 3", "slots", "crash 1.01", "plinko 8 high", "aliquot cube 2.50"]
BLOCKS = st.lists(
    st.tuples(
        st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from([1, 1, 7]), st.integers(1, 100)), max_size=4),
        st.sampled_from([0, 0, 0, 5000]),
        st.sampled_from([HOUSE, HOUSE, ALICE_NODE]),
    ),
    max_size=14,
)


def win_the_most(ticket, stake, _seed, _app_id):
    return ticket.wager.largest_winnings(ticket.play_stake(stake), ticket.plays)


@given(BLOCKS, st.integers(1, 10_000), st.integers(1, 9), st.sampled_from(["gross", "net", "none"]))
def test_a_pool_keeps_its_floor_even_if_every_bet_wins_its_most(blocks, limit, window, envelope):
    rules = {"envelope": envelope, "envelope_window": window, "cap_basis_points": 10_000, "extra_games": EXTRA_GAMES}
    chain, base = Chain(genesis(10**6, loss_limit_basis_points=limit, **rules)), 10**6
    with mock.patch.object(Ticket, "winnings", win_the_most):
        for height, (bets, deposit, producer) in enumerate([*blocks, *[([], 0, HOUSE)] * 2], 1):
            reader = chain.module.read()
            if height % window == 0:
                base = reader.pool().loss_limit.secured
            base += deposit
            transactions = [
                bet(
                    words,
                    reader.quote(words).max_stake * share // 100,
                    plays=plays,
                    signer=signer,
                    nonce=10 * height + n,
                )
                for n, ((words, plays, share), signer) in enumerate(zip(bets, [ALICE, BOB] * 2, strict=False))
            ]
            events = chain.add(
                *transactions, deposits=[Deposit(ZBC, deposit)] * (deposit > 0), producer=producer
            ).events
            assert chain.pool().balance - chain.pool().owed >= base - base * limit // 10_000
            if envelope == "none":
                amounts = Counter()
                for event in events:
                    amounts[event.kind] += event.amount
                assert amounts[EventKind.PAID] == amounts[EventKind.DRAWN]


def test_the_separate_models_chain_gives_its_events_and_roots(ask, shared, tmp_path):
    chains, db = shared / "chains", tmp_path / "db"
    ask("replay", chains / "loss-limit.jsonl", "--db", db, "--events", tmp_path / "events")
    assert read_lines(tmp_path / "events") == read_lines(chains / "loss-limit.events.jsonl")
    assert ask("audit", "--db", db)["root"] == json.loads((chains / "loss-limit.result.json").read_text())["root"]


def test_a_refusal_a_quote_and_the_pool_agree_on_what_may_be_staked():
    chain = Chain(genesis(loss_limit_basis_points=100))
    chain.add(bet("crash 2", 4 * COIN), refused := bet("crash 2", 7 * COIN))
    reader = chain.module.read()
    assert reader.pool().loss_limit == LossLimit(100, 0, POOL, POOL - 10 * COIN, POOL - 4 * COIN, 6 * COIN)
    quote = reader.quote("crash 2")
    assert (quote.max_stake, quote.limited_by) == (6 * COIN, "loss_limit")
    assert chain.module.check(bet("crash 2", 6 * COIN), NOW).stake == 6 * COIN
    with pytest.raises(Refused, match=r"may stake now is 6\.00 ZBC") as caught:
        chain.module.check(bet("crash 2", 6 * COIN + 1), NOW)
    receipt = reader.receipt(chain.bet(refused).app_id)
    assert caught.value.code == receipt["reason"] == "loss_limit"
    assert verify_receipt(receipt, trust=True).receipt["reason"] == "loss_limit"


def test_a_producers_check_leaves_no_mark_on_its_block():
    chains = [Chain(genesis(loss_limit_basis_points=100, envelope_window=1)) for _ in range(2)]
    chains[0].add()
    draft = chains[1].module.begin(chains[1].next_block().header)
    draft.check(bet())
    draft.end()
    draft.commit()
    assert len({chain.module.read().export_snapshot(None) for chain in chains}) == 1


def test_an_upgrade_to_come_leaves_the_digest_as_it_was():
    later = Chain(genesis(upgrades=[Upgrade(5, loss_limit_basis_points=100)]))
    assert later.module.read().export_snapshot(None) == Chain().module.read().export_snapshot(None)


def test_the_audit_finds_a_bet_that_broke_the_limit(monkeypatch):
    chain = Chain(genesis(loss_limit_basis_points=1))
    monkeypatch.setattr(loss_limit.LimitInForce, "allows", lambda *_: True)
    chain.add(bet())
    assert [each.invariant for each in chain.module.audit().mismatches] == ["loss_limit"]


def test_a_generated_chain_can_have_the_limit(ask, tmp_path):
    ask("generate", tmp_path / "chain", "--blocks", 30, "--loss-limit", 100)
    replayed = ask("replay", tmp_path / "chain", "--db", tmp_path / "db")
    assert any("loss_limit" in reasons for reasons in replayed["noops"].values())
    assert replayed["pools"]["0"]["loss_limit"]["basis_points"] == 100
    ask("export", tmp_path / "again", "--db", tmp_path / "db")
    digest = ask("snapshot", "export", tmp_path / "snapshot", "--db", tmp_path / "db")["digest"]
    ask("snapshot", "import", tmp_path / "snapshot", "--db", tmp_path / "copy", "--digest", digest)
    assert (
        ask("audit", "--db", tmp_path / "copy")["root"] == ask("replay", tmp_path / "again")["root"] == replayed["root"]
    )


@pytest.mark.parametrize(("limit", "emptied"), [(0, 19), (2000, 0)])
def test_how_often_150_of_the_largest_flips_in_one_block_empty_the_pool(limit, emptied):
    """The figures in docs/security.md."""
    start = genesis(envelope="none", loss_limit_basis_points=limit)
    flips, pool, at_risk = [], POOL, 0
    for nonce in range(150):
        stake = pool // 20 * 100 // 198
        stake = min(stake, (POOL * limit // 10_000 - at_risk) * 100 // 98) if limit else stake
        flips.append(bet(stake=stake, nonce=nonce))
        pool, at_risk = pool + stake, at_risk + stake * 198 // 100 - stake
    balances = []
    for run in range(40):
        chain = Chain(replace(start, seed=sha3(b"%d" % run)))
        chain.module.apply_block(chain.next_block(*flips), trust=True)
        chain.idle()
        balances.append(chain.pool().balance)
    assert balances.count(0) == emptied
    assert min(balances) >= POOL * 4 // 5 or not limit
