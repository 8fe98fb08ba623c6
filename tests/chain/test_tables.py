"""People's tables: workbooks, and the limits on every form."""

import gzip
import io
import re
import zipfile

import openpyxl
import pytest

from tests.commands import capped, finish
from zbc_apps import InputError
from zbc_apps.chain.tables import read_rows


def cells(path):
    return [row.cells for row in read_rows(path)]


def saved(workbook, tmp_path):
    workbook.save(tmp_path / "table.xlsx")
    return tmp_path / "table.xlsx"


def test_a_far_cell_adds_one_column_and_near_ones_keep_their_places(tmp_path):
    workbook = openpyxl.Workbook()
    for name in ("B1", "D1", "XFD1", "XFD1000000"):
        workbook.active[name] = name
    assert cells(saved(workbook, tmp_path)) == [["", "B1", "", "D1", "XFD1"], ["", "", "", "", "XFD1000000"]]


def test_far_cells_cost_no_more_than_near_ones(tmp_path):
    workbook = openpyxl.Workbook()
    for row in range(1, 4001):
        workbook.active[f"XFD{row}"] = "ab" * 32
    asked = "fair", "crash", saved(workbook, tmp_path), "--scheme", "bustabit", "--no-walk"
    output = finish(*asked, preexec_fn=capped)
    assert (output.status, output.err) == (0, "")


def test_a_hidden_sheet_is_not_read(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["shown"])
    hidden = workbook.create_sheet()
    hidden.sheet_state = "hidden"
    for number in range(5):
        hidden.append([number])
    assert cells(saved(workbook, tmp_path)) == [["shown"]]


@pytest.mark.parametrize(
    ("stored", "text"), [("><f>A1/100</f><v>2.86</v>", "2.86"), (' t="str"><f>""</f><v></v>', None)]
)
def test_a_formula_is_read_only_with_its_stored_value(tmp_path, stored, text):
    workbook = openpyxl.Workbook()
    workbook.active.append([286, "=A1/100"])
    with pytest.raises(InputError, match="row 1 has a formula with no stored value"):
        cells(path := saved(workbook, tmp_path))
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(b"><f>.*?(?=</c>)", stored.encode(), old.read(name)))
    assert cells(path) == [["286", text] if text else ["286"]]


def repeated(start, filler):
    return gzip.compress(start) + gzip.compress(filler * (2**20 // len(filler))) * 140


BOMBS = {
    "empty objects": (lambda: repeated(b'{"a":[', b"{},"), "2,000,000 rows"),
    "numbers": (lambda: repeated(b'{"a":[', b"12,"), "10,000,000 cells"),
    "newlines": (lambda: repeated(b"", b"\n"), "2,000,000 rows"),
    "words": (lambda: repeated(b"", b"ab " * 99 + b"\n"), "10,000,000 cells"),
    "one word": (lambda: repeated(b"", b"a"), "134,217,728 bytes"),
    "a long line": (lambda: b"a " * 100_000, "131,072 characters"),
    "columns": (lambda: (b"1," * 20_000 + b"1\n") * 5, "1,000 columns"),
    "keys": (lambda: b"[%s]" % b",".join(b'{"k%d": 1}' % number for number in range(20_000)), "1,000 columns"),
    "nesting": (lambda: b"[" * 40 + b"]" * 40, "32 levels"),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_the_limits_hold_under_a_cap_on_memory_and_time(tmp_path, bomb):
    make, limit = BOMBS[bomb]
    (tmp_path / "bomb").write_bytes(make())
    output = finish("fair", "crash", tmp_path / "bomb", "--scheme", "bustabit", preexec_fn=capped)
    assert (output.status, f"limit of {limit}" in output.err, "--no-limits" in output.err) == (2, True, False)


HEADINGS = ["height", "amount"]


def with_sheets(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "sheets",
    [
        {"May": [HEADINGS, [1, 5], [2, 5]], "June": [HEADINGS, [3, 5]]},
        {"May": [["In May"], HEADINGS, [1, 5], [2, 5]], "June": [["In June"], HEADINGS, [3, 5]]},
    ],
)
def test_two_sheets_with_the_same_headings_are_refused_by_name(tmp_path, sheets):
    with pytest.raises(InputError, match="'May' and 'June'"):
        list(read_rows(with_sheets(tmp_path / "book.xlsx", **sheets)))


def test_a_sheet_of_something_else_is_passed_over(tmp_path):
    path = with_sheets(tmp_path / "book.xlsx", Notes=[["by", "on"], ["me", "Monday"]], Rows=[HEADINGS, [1, 5], [2, 5]])
    assert [row.cells for row in read_rows(path)] == [HEADINGS, ["1", "5"], ["2", "5"]]
