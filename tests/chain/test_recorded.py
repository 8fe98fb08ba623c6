"""`replay --expect`."""

import os

import pytest

from tests.commands import read_lines, write_lines
from tests.kit import Chain, app, bet, signed
from zbc_apps import InputError, Module
from zbc_apps.chain.chain_files import write_chain
from zbc_apps.chain.recorded import Recording
from zbc_apps.wire.primitives import COIN
from zbc_apps.wire.text import format_amount


@pytest.fixture
def events(generated):
    return read_lines(generated.parent / "events")


@pytest.fixture
def expect(ask, generated, ledger, tmp_path):
    def compare(records, *flags, status=0):
        recording = write_lines(tmp_path / "recording", records)
        return ask("replay", generated, "--db", ledger, "--expect", recording, *flags, status=status)

    return compare


def test_all_the_events_or_only_the_payments_agree(expect, events):
    assert expect(events)["success"]
    assert expect([event for event in events if event["event"] == "paid"])["success"]
    assert expect([event for event in events if 5 <= event["height"] <= 9], "--expect-heights", 5, 9)["success"]


def test_the_first_difference_comes_with_its_receipt(expect, events):
    first, second = [event for event in events if event["event"] == "drawn"][5:7]
    actual, first["amount"], second["amount"] = first["amount"], "123", "456"
    failure = expect(events, status=10)
    assert f"line {events.index(first) + 1}: amount" in failure["error"]
    assert (failure["height"], failure["receipt"]["app_id"], failure["receipt"]["winnings"]) == (
        first["height"],
        first["app_id"],
        actual,
    )


def test_a_missing_or_extra_event_is_a_difference(expect, events):
    assert expect(events[:-1], status=10)["replayed"] == events[-1]
    assert expect(events[1:], status=10)["replayed"] == events[0]
    assert expect([*events, events[-1]], status=10)["replayed"] is None


def test_one_recorded_payout_confirms_or_refutes(expect, events):
    drawn = next(event for event in events if event["event"] == "drawn" and event["amount"] != "0")
    expect([{"app_id": drawn["app_id"], "payout": int(drawn["amount"])}])
    assert expect([{"app_id": drawn["app_id"], "payout": 0}], status=10)["receipt"]["winnings"] == drawn["amount"]
    assert "no bet" in expect([{"app_id": 1, "payout": 0}], status=10)["error"]


@pytest.mark.parametrize(
    "records", [[], [{"height": 1, "event": "paid"}], [{"app_id": 1.5e18, "payout": 1}], [{"x": 1}]]
)
def test_a_recording_that_proves_nothing_is_refused(expect, records):
    assert expect(records, status=2)["error_class"] == "usage"


def test_heights_that_hold_no_record_confirm_nothing(expect, events):
    assert "nothing can be compared" in expect(events, "--expect-heights", 900, 999, status=2)["error"]
    assert "records payouts" in expect([{"app_id": 1, "payout": 0}], "--expect-heights", 1, 2, status=2)["error"]


@pytest.mark.parametrize("key", ["owed", "Paid"])
def test_every_amount_of_a_payout_is_compared(expect, events, key):
    lost = next(event for event in events if event["event"] == "drawn" and event["amount"] == "0")
    assert key.lower() in expect([{"app_id": lost["app_id"], "payout": 0, key: 5}], status=10)["error"]


def test_what_was_not_compared_is_said(events, ledger, tmp_path):
    def coverage(records, heights=None):
        with Module(ledger) as module:
            return Recording(str(write_lines(tmp_path / "file", records))).coverage(module.read(), 0, heights)

    assert coverage(events) == (len(events), [])
    within = sum(5 <= event["height"] <= 9 for event in events)
    assert coverage(events, (5, 9)) == (within, ["the blocks below 5", "the blocks above 9"])
    assert coverage([{"height": 3, "event": "paid", "app_id": 1, "amount": 1, "token": 0, "fee": 1}]).not_compared == [
        "the account, in 1 record",
        "every event but paid",
        "the keys ['fee']",
    ]
    assert coverage([{"app_id": 1, "payout": 0}] * 2).not_compared[0] == "what was paid and what is owed, in 2 records"
    assert "paid and" not in str(coverage([{"app_id": 1, "payout": 0, "paid": 0}]))


def test_a_table_is_compared_as_its_records_are(ask, cli, generated, ledger, events, tmp_path):
    command = "replay", generated, "--db", ledger, "--expect", (table := tmp_path / "table.csv")
    keys = "height", "event", "app_id", "account", "token", "amount", "reason"
    rows = [";".join(str(event.get(key, "")) for key in keys) for event in events]
    table.write_text("\n".join(["Our events", ";".join(keys).title(), *rows]), "utf-16")
    assert ask(*command)["compared"] == len(events)

    bets = ask("bets", "--db", ledger, "--status", "paid")["bets"]
    assert cli("bets", "--db", ledger, "--status", "paid", "-o", table).status == 0
    assert ask(*command)["compared"] == len(bets)
    table.write_text(f"App ID,payout\n{bets[0]['app_id']},{int(bets[0]['winnings']) + 1}\n")
    assert "line 2: payout" in ask(*command, status=10)["error"]
    table.write_text('// payouts\n{"app_id": 1, "payout": 1}\n')
    assert "line 1: a JSON object was expected" in ask(*command, status=2)["error"]
    table.write_text("id,payout\n1,1\n")
    assert "app_id" in ask(*command, status=2)["error"]


def test_a_no_op_is_no_lost_bet_and_no_difference_of_formula(ask, tmp_path):
    chain = Chain()
    chain.add(bet("slots"), signed(app("dice under")._replace(params=b"\0")))
    chain.idle(2)
    write_chain(tmp_path / "chain", chain.genesis, chain.blocks)
    slots, dice = (each.app_id for each in chain.module.read().bets())

    def differences(*records, status=10):
        recording = write_lines(tmp_path / "recording", records)
        return ask("replay", tmp_path / "chain", "--expect", recording, status=status).get("differences")

    apart = {"dice": {"compared": 1, "differ": 0, "noops": 1}, "slots": {"compared": 1, "differ": 1, "noops": 0}}
    assert differences({"app_id": dice, "payout": 0}, {"app_id": slots, "payout": 1}) == apart
    assert (
        differences(*({"height": 3, "event": "drawn", "app_id": each, "amount": 1} for each in (dice, slots))) == apart
    )
    assert differences({"app_id": dice, "payout": 0}) == {"dice": apart["dice"]}
    assert differences({"app_id": dice, "payout": 0, "reason": "malformed_bet"}, status=0) is None


def test_a_no_ops_receipt_gives_the_wrong_byte_or_the_cap_and_the_payout():
    chain = Chain()
    chain.add(chain.lucky(wins=True))
    chain.idle()
    pool = next(chain.module.read().pool_history(0)).balance + COIN
    small, large = ([bet("coin heads", stake=stake * COIN, nonce=n) for n in (7, 8)] for stake in (1, 500))
    chain.add(small[0], large[0], small[1], signed(app("dice under")._replace(params=b"\xee")))
    chain.idle(3)
    reader = chain.module.read()
    too_large, malformed = (reader.receipt(each.app_id)["note"] for each in reader.bets() if each.noop)
    assert f"pay 990.00 ZBC, and the cap was {format_amount(pool // 20)}" in too_large
    assert f"on a pool of {format_amount(pool)}" in too_large
    assert "start with ee" in malformed


@pytest.mark.parametrize("path", ["-", os.devnull])
def test_a_recording_is_a_plain_file(path):
    with pytest.raises(InputError, match="plain file"):
        Recording(path)
