"""`replay --expect`."""

import pytest

from tests.commands import read_lines, write_lines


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
