"""Bets written to a file."""

import pytest

from zbc_apps import InputError
from zbc_apps.cli.listing import choose_form, write_bets


@pytest.fixture
def rows(ask, ledger):
    return ask("bets", "--db", ledger, "--limit", 3)["bets"]


@pytest.mark.parametrize(
    ("name", "chosen", "form"),
    [("b.CSV", None, "csv"), ("b.txt", None, "table"), ("-", None, "table"), ("b.json", "jsonl", "jsonl")],
)
def test_the_form_follows_the_name(name, chosen, form):
    assert choose_form(name, chosen) == form


@pytest.mark.parametrize("name", ["b.xlsx", "b.json", "b.csv.gz"])
def test_a_name_that_promises_another_form_is_refused(name):
    with pytest.raises(InputError, match=r"use \.csv"):
        choose_form(name, None)


@pytest.mark.parametrize(("form", "lines"), [("csv", 4), ("jsonl", 3), ("table", 1)])
def test_text_is_written_as_utf_8(rows, tmp_path, form, lines):
    write_bets(str(tmp_path / "bets"), form, rows, lambda rows: [f"\N{EURO SIGN} {rows[2]['app_id']}"])
    written = (tmp_path / "bets").read_text("utf-8").splitlines()
    assert (len(written), rows[2]["app_id"] in written[-1]) == (lines, True)


def test_a_time_that_parquet_cannot_hold_is_named(rows, tmp_path):
    pytest.importorskip("pyarrow")
    with pytest.raises(InputError, match="time is too large"):
        write_bets(str(tmp_path / "b.parquet"), "parquet", [rows[0] | {"timestamp": 2**62}], list)
    assert not (tmp_path / "b.parquet").exists()
