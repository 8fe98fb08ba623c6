import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kit import Chain, bet, genesis
from zbc_apps import Upgrade
from zbc_apps.consensus.hook import pay_winners
from zbc_apps.host import quotes
from zbc_apps.wire.primitives import COIN

ENVELOPES = st.sampled_from(["gross", "net", "none"])


@given(ENVELOPES, ENVELOPES, st.integers(1, 7), st.integers(2, 9), st.integers(1, 3000))
def test_paid_at_once_is_what_the_draws_block_really_pays(first, second, window, delay, stake):
    rules = {"envelope": first, "envelope_window": window, "resolve_delay": delay}
    chain = Chain(genesis(upgrades=[Upgrade(delay + 5, envelope=second)], **rules))
    chain.add(chain.lucky("dice lucky 7", 1000))
    chain.idle(delay)
    quote = chain.module.read().quote("coin heads", stake=stake)
    chain.add(winner := chain.lucky(stake=stake))
    chain.idle(delay)
    assert (quote.winnings, quote.paid_at_once) == (chain.bet(winner).winnings, chain.bet(winner).paid)


@pytest.mark.parametrize(("envelope", "paid"), [("gross", 0), ("none", 198_000_000)])
def test_a_quote_skips_the_blocks_in_which_nothing_can_happen(envelope, paid, monkeypatch):
    chain, blocks = Chain(genesis(resolve_delay=1_000_000, envelope=envelope)), []
    chain.add(bet())
    monkeypatch.setattr(quotes, "pay_winners", lambda *arguments: blocks.append(1) or pay_winners(*arguments))
    assert chain.module.read().quote("coin heads", stake=COIN).paid_at_once == paid
    assert len(blocks) < 10
