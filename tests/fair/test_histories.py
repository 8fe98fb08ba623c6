"""Crash histories in the shapes that people hold them. An honest one is never exit 10."""

import csv
import io
import json
import random
from itertools import islice, pairwise

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zbc_apps.fair.cells import readings, shows
from zbc_apps.fair.crash_eras import BCGAME_LATER_SALTS
from zbc_apps.fair.crash_schemes import SCHEMES
from zbc_apps.fair.hash_chain import earlier_hashes


def games(count=30, scheme="bustabit", newest=13_000_500, salt=None, secret=b"secret"):
    """Numbers, hashes and results in hundredths, newest first."""
    rule = SCHEMES[scheme]
    hashes = islice(earlier_hashes(secret, rule.link), count)
    salt = rule.salt if salt is None else salt
    return [(newest - age, each.hex(), rule.result(each, salt).point) for age, each in enumerate(hashes)]


MANY = games(3000)
GAMES = sorted([*MANY[:20], *(game for game in MANY[20:] if game[2] > 100_000)], reverse=True)
ANCHOR = "--anchor", f"{MANY[0][0]}:{MANY[0][1]}"


@pytest.fixture
def check(ask, tmp_path):
    def run(content, *flags, scheme="bustabit", status=0):
        if isinstance(content, list):
            content = "\n".join(content)
        (tmp_path / "history").write_bytes(content.encode() if isinstance(content, str) else content)
        return ask("fair", "crash", tmp_path / "history", "--scheme", scheme, *flags, status=status)

    return run


def plain(rows, hashes=True):
    return ["id,hash,bust", *(f"{number},{key * hashes},{point / 100:.2f}" for number, key, point in rows)]


@pytest.mark.parametrize(
    ("name", "status", "agree", "text"),
    [
        *((f"{name}.csv", 0, 5, "") for name in ("cashout-column", "stake-column", "hundredths", "thousands")),
        *((name, 0, 5, "") for name in ("uuid-ids.csv", "pretty.json", "one-hash.csv")),
        ("gap.csv", 0, 4, ""),
        ("vx-era.csv", 0, 0, ""),
        ("gap-then-wrong.csv", 10, 3, "line 5 (game 13000001) shows 23.00, and its hash gives 22.00"),
        ("wrong-bust.jsonl", 10, 4, "shows 13.87, and its hash gives 12.87"),
        ("gamdom-bust.csv", 10, 0, "shows 50.00, and its hash gives 1.00"),
        ("gamdom-real-bust.csv", 0, 1, ""),
    ],
)
def test_the_outside_cases(check, shared, name, status, agree, text):
    scheme = "gamdom" if "gamdom" in name else "bustabit"
    report = check((shared / "histories" / name).read_bytes(), scheme=scheme, status=status)
    assert (report["agree"], report["compared"], text in report.get("error", "")) == (
        agree,
        agree + (status == 10),
        True,
    )


@pytest.mark.parametrize(("name", "scheme"), [("bcgame", "bcgame"), ("bustabit-v1-101", "bustabit-v1")])
def test_real_results_follow_from_a_published_anchor(check, shared_json, name, scheme):
    document = shared_json(f"fair/crash-{name}.json")
    rows = [f"{game['game_id']},{game['multiplier']}" for game in document["consecutive"] + document["special"]]
    report = check(rows, "--anchor", "{game_id}:{game_hash}".format(**document["anchor"]), scheme=scheme)
    assert report["agree"] == len(rows)


STYLES = {
    "plain": lambda point: f"{point / 100:.2f}",
    "short": lambda point: str(point / 100).removesuffix(".0"),
    "grouped": lambda point: f"{point / 100:,.2f}x",
    "german": lambda point: f"{point / 100:,.2f}".translate(str.maketrans(",.", ".,")),
    "french": lambda point: f"{point / 100:,.2f} \N{MULTIPLICATION SIGN}".translate(str.maketrans(",.", "\u202f,")),
    "swiss": lambda point: f"x{point / 100:,.2f}".replace(",", "'"),
    "hundredths": str,
    "float": lambda point: f"{point / 100:.17g}",
    "exponent": lambda point: f"{point / 100:.8E}",
}


def as_csv(rows, delimiter, **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **options).writerows(rows)
    return text.getvalue()


def as_workbook(rows):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["About this export"])
    sheet = workbook.create_sheet()
    for row in [["Crash history"], [], *rows]:
        sheet.append(row)
    workbook.save(content)
    return content.getvalue()


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


FORMS = [
    *(lambda rows, mark=mark: as_csv(rows, mark) for mark in ",;\t|"),
    lambda rows: as_csv([["Crash history"], [], *rows, [], ["Exported today"]], ",", quoting=csv.QUOTE_ALL).encode(
        "utf-16"
    ),
    lambda rows: json.dumps(records(rows), indent=1),
    lambda rows: "\n".join(map(json.dumps, records(rows))),
    lambda rows: json.dumps({"page": [1, 2], "data": {"list": records(rows)}}),
    lambda rows: json.dumps({name: dict(enumerate(cells)) for name, *cells in zip(*rows, strict=True)}),
    as_workbook,
]


@settings(max_examples=250)
@given(
    st.lists(st.sampled_from(GAMES), min_size=8, max_size=25).filter(lambda rows: len(set(rows)) > 5),
    st.sampled_from(list(STYLES)),
    st.sampled_from(FORMS),
    st.permutations(range(7)),
    st.sampled_from(["all", "some", "none"]),
    st.booleans(),
)
def test_any_shape_of_an_honest_history_agrees_and_one_false_result_is_found(
    check, rows, style, form, order, hashes, lies
):
    table = [["GameID", "Game hash", "BustedAt", "Id", "CashedOut", "Username", "PlayDate"]]
    for index, (number, key, point) in enumerate(rows):
        shown = STYLES[style](point + 700 * (lies and index == 3))
        key = key if hashes == "all" or (hashes == "some" and number % 2) else ""
        table.append([number, key, shown, 77 + 13 * index, "1.50", "a, b; c", "2016-11-20T19:44:19Z"])
    report = check(form([[row[at] for at in order] for row in table]), *ANCHOR * (hashes != "all"), status=10 * lies)
    assert (report["agree"], report["differ"], report["unchecked"]) == (len(rows) - lies, lies, 0)
    assert [game["hash"] for game in report["games"]] == [key for _, key, _ in rows]


@given(st.text() | st.text('0123456789abcdef,;.\t\n "x{}[]:') | st.binary())
def test_no_input_is_a_crash_or_an_accusation(cli, tmp_path, content):
    data = content.encode(errors="replace") if isinstance(content, str) else content
    for prefix in (b"", "\n".join(plain(GAMES[:3])).encode() + b"\nz"):
        (tmp_path / "history").write_bytes(prefix + data)
        assert cli("fair", "crash", tmp_path / "history", "--scheme", "bustabit").status in (0, 2)
        assert cli("fair", "plinko", tmp_path / "history").status == 2


@given(st.integers(100, 10**9), st.sampled_from([style for name, style in STYLES.items() if name != "hundredths"]))
def test_a_multiplier_shows_its_own_result_and_not_one_far_off(point, style):
    assert shows(readings(style(point)), point)
    assert not shows(readings(style(point)), point + 101)


@pytest.mark.parametrize(
    "row",
    [
        "{number},{key},{point:,.2f}",
        "{number} {point:,.2f}x {key}",
        "{number:,}, {point:,.2f} x, {key}",
        "Jan 2, 2026  #{number}  {point} x  {key}",
        "{number}\t{point}",
        "{number},{point},{time}",
    ],
)
def test_a_table_with_no_headings_is_read_by_its_shape(check, row):
    lines = [
        row.format(number=number, key=key, point=point / 100, time=1_700_000_000 + number)
        for number, key, point in GAMES
    ]
    assert check([f"Games {GAMES[-1][0]} to {GAMES[0][0]}", f"Salt: {SCHEMES['bustabit'].salt}", *lines], *ANCHOR)[
        "agree"
    ] == len(GAMES)


def test_when_two_columns_could_be_the_result_it_asks(check):
    lines = [
        "id,hash,multiplier,crash",
        *(f"{number},{key},1.{number % 90 + 10},{point / 100}" for number, key, point in GAMES),
    ]
    assert "--column result=multiplier or --column result=crash" in check(lines, status=2)["error"]
    assert "--column result=3 or --column result=4" in check(lines[1:], status=2)["error"]
    assert check(lines, "--column", "result=Crash")["columns"] == {"hash": "hash", "game": "id", "result": "crash"}
    assert check(lines[1:], "--column", "result=4")["agree"] == len(GAMES)
    assert "probably wrong" in check(lines, "--column", "result=multiplier", status=2)["error"]
    assert "the columns are id, hash" in check(lines, "--column", "result=bust", status=2)["error"]


def test_the_games_own_hash_is_told_from_the_others_in_its_row(check):
    rows = [f"{SCHEMES['bustabit'].salt},{older[1]},{game[1]},{game[2]}" for game, older in pairwise(MANY[:9])]
    assert check(["seed,previous_hash,hash,game_crash", *rows])["agree"] == 8


def test_an_anchor_is_asked_for_and_reaches_only_earlier_games(check):
    lines = plain(MANY[100:110], hashes=False)
    assert "--anchor GAME:HASH" in check(lines, status=2)["error"]
    assert "any later game" in check(lines, "--anchor", f"{MANY[200][0]}:{MANY[200][1]}", status=2)["error"]
    report = check(lines, "--anchor", f"{MANY[104][0]}:{MANY[104][1]}")
    assert (report["agree"], report["unchecked"]) == (6, 4)
    assert "a colon" in check(lines, "--anchor", MANY[0][1], status=2)["error"]


@pytest.mark.parametrize("anchor", [f"{MANY[1][0]}:{MANY[0][1]}", f"{MANY[0][0]}:{'1' * 64}"])
def test_a_wrong_anchor_is_no_accusation(check, anchor):
    assert "anchor" in check(plain(MANY[100:130], hashes=False), "--anchor", anchor, status=2)["error"]


@pytest.mark.parametrize("hashes", [True, False])
@pytest.mark.parametrize(
    ("scheme", "salt", "given", "fits"),
    [
        ("stake", None, "bustabit-v2", "--scheme stake"),
        ("bustabit-v1", None, "bustabit", "--scheme bustabit-v1"),
        ("bustabit", None, "gamdom", "--scheme bustabit"),
        ("bcgame", BCGAME_LATER_SALTS[1], "bcgame", f"--scheme bcgame --salt '{BCGAME_LATER_SALTS[1]}'"),
        ("stake", "another salt", "stake", None),
    ],
)
def test_a_wrong_scheme_or_salt_is_no_accusation_and_one_that_fits_is_named(check, hashes, scheme, salt, given, fits):
    rows = games(40, scheme, 7_000_000, salt)
    report = check(plain(rows[5:], hashes), "--anchor", f"{rows[0][0]}:{rows[0][1]}", scheme=given, status=2)
    assert (report["fits"], report["false"]) == (fits, [])


def test_game_numbers_choose_the_era(check):
    across = games(20, newest=12_279_460)
    report = check(plain([(number, key, point if number > 12_279_450 else 777) for number, key, point in across]))
    assert (report["agree"], report["unchecked"]) == (10, 10)
    assert check(plain(games(20, "bustabit-v2", 9_000_000) + across[:10]))["agree"] == 30
    assert check(plain(games(20, newest=5000)))["agree"] == 20
    unsalted, salted = (games(20, "bcgame", 2_561_912, salt) for salt in ("", None))
    assert check(plain(salted[:10] + unsalted[10:]), scheme="bcgame")["agree"] == 20


def test_a_salt_that_changes_midway_is_a_doubt(check):
    before, after = (games(100, "stake", salt=salt) for salt in (None, "another"))
    assert "probably changes there" in check(plain(after[:30] + before[30:]), scheme="stake", status=2)["error"]


def test_every_fault_is_found_whatever_came_before(check):
    rows = [list(game) for game in MANY[:200] if game[0] % 17]
    rows[10][1], rows[90][1] = "1" * 64, "2" * 64
    for at in (3, 50, 150):
        rows[at][2] += 1
    rows[11][1] = rows[12][1] = ""
    report = check([*plain(rows)[:30], "oops", *plain(rows)[30:]], status=10)
    assert {each["line"] for each in report["false"]} == {5, 12, 53, 93, 153}
    assert report["agree"] == len(rows) - 5


def test_bare_hashes_may_be_sparse_but_two_chains_are_not_one(check):
    sparse = random.Random(0).sample([key for _, key, _ in MANY], 12)
    assert check(sparse)["order"] == "unsorted"
    other = games(5, secret=b"other", newest=MANY[10][0])
    assert "could not be linked" in check([key for _, key, _ in MANY[:10] + other], status=2)["error"]
    assert "the chain breaks" in check(plain(MANY[:10] + other), status=10)["error"]


def test_a_long_history_prints_a_summary_and_its_differences(cli, tmp_path):
    rows = [(number, key, point + (number % 1000 == 0)) for number, key, point in MANY]
    (tmp_path / "long").write_text("\n".join(plain(rows)))
    status, out, _ = cli("fair", "crash", tmp_path / "long", "--scheme", "bustabit")
    assert (status, out.count("False: "), "2,997 agree, 3 differ" in out, len(out.splitlines()) < 15) == (
        10,
        3,
        True,
        True,
    )
    assert cli("fair", "crash", tmp_path / "long", "--scheme", "bustabit", "--all").out.count("agrees") == 2997
