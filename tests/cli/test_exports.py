"""Lists written to a file."""

import pytest


@pytest.mark.parametrize(
    ("name", "options", "start", "lines"),
    [
        ("b.CSV", [], "app_id,", 4),
        ("b.txt", [], "Height", 4),
        ("b.jsonl", [], '{"app_id"', 3),
        ("b.json", ["--format", "jsonl"], '{"app_id"', 3),
    ],
)
def test_the_form_follows_the_name(ask, ledger, tmp_path, name, options, start, lines):
    ask("bets", "--db", ledger, "--limit", 3, "-o", tmp_path / name, *options)
    written = (tmp_path / name).read_text("utf-8").splitlines()
    assert (written[0].startswith(start), len(written)) == (True, lines)


@pytest.mark.parametrize("name", ["b.xlsx", "b.json", "b.csv.gz"])
def test_a_name_that_promises_another_form_is_refused(ask, ledger, tmp_path, name):
    assert "use .csv" in ask("bets", "--db", ledger, "-o", tmp_path / name, status=2)["error"]


@pytest.fixture
def send_a_bet(ask, ledger, monkeypatch):
    """Makes the ledger list one bet, with some cells changed."""
    (row,) = ask("bets", "--db", ledger, "--limit", 1)["bets"]
    return lambda **cells: monkeypatch.setattr("zbc_apps.cli.nodes.StoppedNode.bets", lambda *_: iter([row | cells]))


@pytest.mark.parametrize("name", ["b.csv", "b.txt"])
def test_text_is_written_as_utf_8(ask, ledger, send_a_bet, tmp_path, name):
    send_a_bet(bet="\N{EURO SIGN}")
    ask("bets", "--db", ledger, "-o", tmp_path / name)
    assert "\N{EURO SIGN}" in (tmp_path / name).read_text("utf-8")


def test_a_time_that_parquet_cannot_hold_is_named(ask, ledger, send_a_bet, tmp_path):
    pytest.importorskip("pyarrow")
    send_a_bet(timestamp=2**62)
    assert "time is too large" in ask("bets", "--db", ledger, "-o", tmp_path / "b.parquet", status=2)["error"]
    assert not (tmp_path / "b.parquet").exists()


def test_a_statements_csv_runs_no_formula_that_a_node_sends(cli, ask, ledger, monkeypatch):
    reply = ask("statement", "--db", ledger)
    reply["rows"][0] |= {"period": "=1+1", "token": "-5"}
    monkeypatch.setattr("zbc_apps.cli.nodes.StoppedNode.ask", lambda _node, _query: reply)
    assert cli("statement", "--db", ledger, "--format", "csv").out.splitlines()[1].startswith("'=1+1,-5,")
