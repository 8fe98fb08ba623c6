"""What a bettor could make dear. The work is counted here, and timed only by the benchmarks."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kit import ALICE, ALICE_NODE, BOB, HOUSE, Chain, app_id, bet, genesis
from zbc_apps import Module
from zbc_apps.ledger import schema, totals
from zbc_apps.ledger.store import scan_all
from zbc_apps.wire.primitives import COIN


def add_unsigned(chain, count, producer, signer=ALICE):
    template, height = bet(stake=100, signer=signer), chain.module.tip.height
    bets = [template[:-8] + (1000 * height + number).to_bytes(8) for number in range(count)]
    chain.module.apply_block(chain.next_block(*bets, producer=producer), trust=True)


def stored(module):
    return dict(scan_all(module._ledger.store.view()))


def test_deferring_bets_again_adds_nothing_to_the_undo_data():
    def undo_bytes(waiting):
        chain = Chain()
        for count in (waiting, 1, 1, 1, 1):
            add_unsigned(chain, count, ALICE_NODE)
        return len(stored(chain.module)[schema.UNDO.key(5)])

    assert undo_bytes(900) < undo_bytes(100) + 20


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([ALICE, ALICE, BOB]), st.integers(0, 5)), max_size=9))
def test_a_rollback_restores_each_draw_queue_to_the_byte(blocks):
    chain, digests = Chain(), []
    for count, signer, turn in blocks:
        digests.append(chain.module.read().export_snapshot(None))
        add_unsigned(chain, count, ALICE_NODE if turn else HOUSE, signer)
    assert [chain.module.read().export_snapshot(None, height=each.height) for each in digests] == digests
    for each in digests[::-2]:
        chain.module.rollback(each.height)
        assert chain.module.read().export_snapshot(None) == each


def test_undoing_the_draw_of_deferred_bets_reads_each_of_them_once(monkeypatch):
    chain, parsed, parse = Chain(), [], totals.parse_head
    for _ in range(20):
        add_unsigned(chain, 10, ALICE_NODE)
    chain.idle(producer=ALICE_NODE)
    assert len(chain.add().events) >= 200
    monkeypatch.setattr(totals, "parse_head", lambda transaction: parsed.append(transaction) or parse(transaction))
    chain.rollback(22)
    assert len(parsed) == 200
    assert chain.module.audit().mismatches == []


def test_pruning_an_instalment_costs_the_same_however_many_came_before():
    """A stake of one unit keeps the window's budget at one unit, so an old debt is paid that much in each block."""
    chain = Chain(genesis(envelope_window=1, rollback_depth=2))
    archive, chain.module = chain.module, Module(None, chain.genesis, keep=2)
    chain.add(win := chain.lucky(stake=100))
    written = []
    for _ in range(88):
        before = stored(chain.module)
        chain.add(chain.lucky(stake=1, wins=False))
        written.append(sum(len(value) for key, value in stored(chain.module).items() if before.get(key) != value))
    assert written[-1] < written[15] + 60

    for block in chain.blocks:
        archive.apply_block(block)
    assert len(archive.read().bet(app_id(win)).instalments) == 87
    assert chain.module.read().receipt(app_id(win)) == archive.read().receipt(app_id(win))
    assert chain.module.audit().mismatches == []

    chain.add(chain.lucky(stake=COIN, wins=False))
    chain.idle(8)
    assert not {key[:1] for key in stored(chain.module)} & {b"n", b"k", b"Q", b"O"}
