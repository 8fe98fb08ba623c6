import csv
import io
from collections import Counter

import duckdb
import pytest

from tests.commands import code_block, read_lines
from tests.kit import HOUSE, RIVAL, Chain, bet
from zbc_apps import InputError, Module
from zbc_apps.tools import bet_stats, parse_day
from zbc_apps.wire.primitives import COIN

DAYS = "2023-11-14", "2023-11-15", "2023-11-16"


@pytest.fixture(scope="module")
def three_days(tmp_path_factory):
    """One bet in the last second of a day, and two in the first of each of the next."""
    directory, midnight = tmp_path_factory.mktemp("days"), parse_day(DAYS[1])
    chain = Chain(location=directory)
    for time, count in ((midnight - 1, 1), (midnight, 2), (midnight + 86_400, 2)):
        chain.add(*(bet(timestamp=time, nonce=nonce) for nonce in range(count)), time=time)
    chain.idle(producer=RIVAL)
    chain.module.close()
    return directory


@pytest.mark.parametrize("by", ["game", "token", "day", "account", "producer"])
def test_every_grouping_adds_up_to_the_events(ask, generated, ledger, by):
    events, won, staked = read_lines(generated.parent / "events"), Counter(), Counter()
    stakes = {event["app_id"]: int(event["amount"]) for event in events if event["event"] == "stake"}
    for event in events:
        if event["event"] == "drawn":
            won[event["token"]] += int(event["amount"])
            staked[event["token"]] += stakes[event["app_id"]]
    reply, profits = ask("stats", "--db", ledger, "--by", by), Counter()
    for row in reply["stats"]:
        assert int(row["profit"]) == int(row["staked"]) - int(row["won"])
        assert row[by]
        profits[row["token"]] += int(row["profit"])
    assert {row["token"]: int(row["profit"]) for row in reply["totals"]} == profits
    assert profits == {token: staked[token] - won[token] for token in staked}
    with Module(ledger) as module:
        assert bet_stats(module.read().bets(), by)["stats"] == reply["stats"]


def test_a_bet_belongs_to_the_day_of_its_placing_and_the_producer_of_its_draw(ask, three_days):
    def counts(by, *flags):
        return {row[by]: row["bets"] for row in ask("stats", "--db", three_days, "--by", by, *flags)["stats"]}

    assert counts("day") == dict(zip(DAYS, (1, 2, 2), strict=True))
    assert counts("day", "--since", DAYS[1], "--until", DAYS[1]) == {DAYS[1]: 2}
    assert counts("day", "--until", "2001-01-01") == counts("day", "--since", "2030-01-01") == {}
    assert counts("producer") == {HOUSE.owner.hex(): 1, RIVAL.owner.hex(): 4}
    assert ask("stats", "--db", three_days)["totals"][0]["expected_profit"] == str(5 * COIN // 100)
    assert "2027-01-15" in ask("stats", "--db", three_days, "--since", "15/1/2027", status=2)["error"]
    with pytest.raises(InputError, match="by game"):
        bet_stats([], "colour")


def test_a_loss_stays_a_number_in_csv(ask, cli, ledger):
    rows = list(csv.DictReader(io.StringIO(cli("stats", "--db", ledger, "--by", "account", "--format", "csv").out)))
    profits = [int(row["profit"]) for row in rows]
    assert profits == [int(row["profit"]) for row in ask("stats", "--db", ledger, "--by", "account")["stats"]]
    assert min(profits) < 0


def test_a_debt_shows_its_age_and_what_is_left(ask, cli, indebted):
    ledger = indebted.parent / "db"
    debts = ask("bets", "--db", ledger, "--status", "owed")["bets"]
    assert {each["debt_age"] + each["drawn_at"] for each in debts} == {40}
    assert all(int(each["owed"]) == int(each["winnings"]) - int(each["paid"]) > 0 for each in debts)
    assert f"for {debts[0]['debt_age']} blocks" in cli("bets", "--db", ledger, "--status", "owed").out


def test_the_manuals_query_of_a_parquet_file_agrees_with_stats(ask, ledger, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    ask("bets", "--db", ledger, "--output", "bets.parquet")
    found = duckdb.sql(code_block("auditing.md", "bets.parquet'")).fetchall()
    stats = ask("stats", "--db", ledger)["stats"]
    assert sorted(found) == [(row["game"], int(row["token"]), int(row["profit"])) for row in stats]
    listed = ask("bets", "--db", ledger)["bets"]
    assert duckdb.sql("SELECT app_id, epoch(time) FROM 'bets.parquet'").fetchall() == [
        (int(row["app_id"]), row["timestamp"]) for row in listed
    ]


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_a_file_gets_what_standard_output_would(cli, ledger, tmp_path, form):
    cli("bets", "--db", ledger, "--output", path := tmp_path / f"bets.{form}")
    assert path.read_bytes().decode() == cli("bets", "--db", ledger, "--format", form).out
