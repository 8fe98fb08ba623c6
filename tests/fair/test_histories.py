"""Crash histories in the shapes that people hold them. An honest one is never exit 10."""

import csv
import io
import json
import random
import re
from itertools import islice, pairwise

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zbc_apps.fair.columns import readings, shows
from zbc_apps.fair.crash_schemes import BCGAME_LATER_SALTS, SCHEMES
from zbc_apps.fair.hash_chain import earlier_hashes


def games(count=30, scheme="bustabit", newest=13_000_500, salt=None, secret=b"secret"):
    """Numbers, hashes and results in hundredths, newest first."""
    rule = SCHEMES[scheme]
    hashes = islice(earlier_hashes(secret, rule.link), count)
    salt = rule.salt if salt is None else salt
    return [(newest - age, each.hex(), rule.point(each, salt)) for age, each in enumerate(hashes)]


MANY = games(3000)
GAMES = sorted([*MANY[:20], *(game for game in MANY[20:] if game[2] > 100_000)], reverse=True)
QUICK = "--no-walk", "--max-links", 400_000
ANCHOR = "--anchor", f"{MANY[0][0]}:{MANY[0][1]}"


@pytest.fixture
def check(ask, tmp_path):
    def run(content, *flags, scheme="bustabit", status=0, walk=False):
        if isinstance(content, list):
            content = "\n".join(content)
        (tmp_path / "history").write_bytes(content.encode() if isinstance(content, str) else content)
        return ask("fair", "crash", tmp_path / "history", "--scheme", scheme, *QUICK[walk:], *flags, status=status)

    return run


def plain(rows, hashes=True):
    return ["id,hash,bust", *(f"{number},{key * hashes},{point / 100:.2f}" for number, key, point in rows)]


@pytest.mark.parametrize(
    ("name", "status", "agree", "text"),
    [
        *((f"{name}.csv", 0, 5, "") for name in ("cashout-column", "hundredths", "thousands")),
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
    first = document["anchor"]["game_id"] - 200_000
    near = [game for game in document["consecutive"] + document["special"] if game["game_id"] > first]
    rows = [f"{game['game_id']},{game['multiplier']}" for game in near]
    report = check(
        ["game,result", *rows], "--anchor", "{game_id}:{game_hash}".format(**document["anchor"]), scheme=scheme
    )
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


@settings(max_examples=100)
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
        assert cli("fair", "crash", tmp_path / "history", "--scheme", "bustabit", *QUICK).status in (0, 2)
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
    ],
)
def test_a_multiplier_with_no_heading_can_agree_and_never_accuses(check, row):
    def lines(lie):
        return [
            row.format(number=number, key=key, point=point / 100 + lie * (number == GAMES[4][0]))
            for number, key, point in GAMES
        ]

    titles = f"Games {GAMES[-1][0]} to {GAMES[0][0]}", f"Salt: {SCHEMES['bustabit'].salt}"
    assert check([*titles, *lines(0)])["agree"] == len(GAMES)
    asked = re.search(r"line 5 .* (--column) (result=\d)", check(lines(1), status=2)["error"])
    assert "line 5 " in check(lines(1), *asked.groups(), status=10)["error"]


@pytest.mark.parametrize("row", ["{index};{number};{point}x", "{index},Game #{number}, {point}x"])
def test_numbers_and_results_with_no_headings_are_asked_for(check, row):
    lines = [
        row.format(index=index, number=number, point=point / 100) for index, (number, _, point) in enumerate(GAMES)
    ]
    assert "--column game=NAME --column result=NAME" in check(lines, *ANCHOR, status=2)["error"]
    assert check(lines, *ANCHOR, "--column", "game=2", "--column", "result=3")["agree"] == len(GAMES)


def test_headings_that_are_not_known_can_be_named(check):
    lines = ["Spiel;Wert", *(f"{number};{point / 100}" for number, _, point in GAMES)]
    check(lines, *ANCHOR, status=2)
    assert check(lines, *ANCHOR, "--column", "game=spiel", "--column", "result=Wert")["agree"] == len(GAMES)


def test_a_bettors_own_multiplier_is_not_taken_for_the_result(check):
    lines = ["id,hash,payout_multiplier", "{},{},0.00".format(*GAMES[0])]
    assert check(lines, status=2)["false"] == []
    assert check(lines, "--column", "result=none")["compared"] == 0


STAKES = games(40, "stake", 7_000_040)
STAKES_ANCHOR = "--anchor", "{}:{}".format(*STAKES[0])


def archive(changes=None, salt=SCHEMES["stake"].salt):
    bets = [
        {"gameName": "crash", "seed": salt, "seedNumber": number, "cashoutAt": 2}
        | (
            {"result": "autocashout", "payoutMultiplier": 2}
            if point >= 200
            else {"result": "busted", "payoutMultiplier": 0}
        )
        for number, _, point in STAKES[10:]
    ]
    bets[0] |= changes or {}
    others = [{"gameName": "dice", "nonce": 7, "serverSeedHash": "1" * 64, "stateDice": {"result": 4.5}}]
    others.append(bets[1] | {"gameName": "slide", "seed": "2" * 64})
    return json.dumps([{"id": f"row-{at}", "data": bet} for at, bet in enumerate(bets + others)])


@pytest.mark.parametrize(
    ("result", "key", "above", "status"),
    [
        ("autocashout", "cashoutAt", 0, 0),
        ("autocashout", "cashoutAt", 1, 10),
        ("busted", "cashoutAt", 1, 0),
        ("busted", "cashoutAt", 0, 10),
        ("cashout", "payoutMultiplier", 0, 0),
        ("cashout", "payoutMultiplier", 1, 10),
    ],
)
def test_a_bet_in_stakes_archive_must_end_as_its_point_says(check, result, key, above, status):
    content = archive({"result": result, key: (STAKES[10][2] + above) / 100})
    report = check(content, *STAKES_ANCHOR, scheme="stake", status=status)
    assert (report["compared"], report["differ"], "2 rows: of other games" in report["not_checked"]) == (
        30,
        status > 0,
        True,
    )


def test_stakes_archive_with_a_wrong_question_accuses_nobody(check):
    assert "--anchor" in check(archive(), scheme="stake", status=2)["error"]
    for off in range(1, 9):
        check(archive(), "--anchor", f"{STAKES[0][0]}:{STAKES[off][1]}", scheme="stake", status=2)
    assert "--salt" in check(archive(salt="3" * 64), *STAKES_ANCHOR, scheme="stake", status=2)["error"]
    assert (
        check(archive({"result": "pending", "payoutMultiplier": 0}), *STAKES_ANCHOR, scheme="stake")["unchecked"] == 1
    )


def test_the_outside_archives(check, shared):
    anchor = "--anchor", "7000012:2b054ca7777daae56a60ebe6889f8ff75b50137b99543651691b41954a28eb39"
    honest, false = ((shared / f"histories/stake-archive-crash{end}.json").read_bytes() for end in ("", "-false"))
    report = check(honest, *anchor, scheme="stake")
    points = [game["multiplier"] for game in report["games"]]
    assert (report["agree"], points) == (6, ["1.18", "1.68", "2.45", "4.49", "1.47", "1.51"])
    check(honest, scheme="stake", status=2)
    error = check(false, *anchor, scheme="stake", status=10)["error"]
    assert "(game 7000004) shows a bet at 2.00 as busted, and its hash gives 2.45" in error


@pytest.mark.parametrize(
    ("name", "answer", "agree"),
    [
        ("index-and-label", ("game=2", "result=3"), 8),
        ("index-and-number", ("game=2", "result=3"), 8),
        ("stake-column", ("result=3",), 5),
    ],
)
def test_the_outside_files_with_no_headings_ask(check, shared, name, answer, agree):
    content = (shared / f"histories/{name}.csv").read_bytes()
    anchor = ["--anchor=5000901:a18e29686375e348dee386066afbdb2c5f06e445905cd655e5d2d71d2db20df2"] * ("index" in name)
    assert "--column" in check(content, *anchor, status=2)["error"]
    assert check(content, *anchor, *(f"--column={each}" for each in answer))["agree"] == agree


def test_bcgames_latest_salt_is_used_but_cannot_accuse_alone(check):
    rows = games(10, "bcgame", 9_614_381, BCGAME_LATER_SALTS[2])
    assert check(plain(rows), scheme="bcgame")["agree"] == 10
    false = (*rows[0][:2], rows[0][2] + 1)
    check(plain([false]), scheme="bcgame", status=2)
    check(plain([false, *rows[1:]]), scheme="bcgame", status=10)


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
    assert "id ('" in check(lines, "--column", "result=bust", status=2)["error"]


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


def unnumbered(rows, counted=False):
    """Oldest first. A column that only counts the rows gives no game number either."""
    lines = [f"{at if counted else ''},{key},{point / 100:.2f}" for at, (_, key, point) in enumerate(rows[::-1], 1)]
    return ["id,hash,bust", *lines]


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize("lucky", [None, 38])
def test_bustabits_earlier_era_is_not_called_false_for_want_of_game_numbers(check, monkeypatch, counted, lucky):
    rows = games(40, newest=12_279_480)
    rows[30:] = [(number, key, point + (at != lucky)) for at, (number, key, point) in enumerate(rows[30:], 30)]
    assert check(unnumbered(rows, counted), status=2)["false"] == []
    anchor = "--anchor", "{}:{}".format(*rows[0])
    assert check(unnumbered(rows, counted), *anchor, "--column", "game=none")["agree"] == 30
    monkeypatch.setitem(SCHEMES, "bustabit", SCHEMES["bustabit"]._replace(checkpoint=(rows[-1][1], 2_279_441)))
    report = check(unnumbered(rows, counted), walk=True)
    assert (report["agree"], report["unchecked"], report["games"][0]["game"]) == (30, 10, 12_279_441)
    rows[29] = (*rows[29][:2], rows[29][2] + 1)
    assert "(game 12279451) shows" in check(unnumbered(rows, counted), walk=True, status=10)["error"]


@pytest.mark.parametrize("counted", [False, True])
def test_a_lone_game_of_an_unknown_era_is_not_called_false(check, counted):
    assert check(unnumbered([(*GAMES[0][:2], 77_777)], counted), status=2)["false"] == []


@pytest.mark.parametrize("other", [slice(0, 5), slice(35, 40)])
def test_bcgames_other_salts_are_not_called_false_for_want_of_game_numbers(check, other):
    rows = games(40, "bcgame")
    rows[other] = games(40, "bcgame", salt="" if other.start else BCGAME_LATER_SALTS[0])[other]
    random.Random(0).shuffle(rows)
    report = check(unnumbered(rows), scheme="bcgame", status=2)
    assert (report["false"], "--anchor" in report["error"]) == ([], True)


@pytest.mark.parametrize(("scheme", "at"), [("bustabit", 0), ("bustabit", 5), ("bcgame", 5), ("stake", 9)])
def test_a_false_result_that_no_other_era_explains_needs_no_game_number(check, scheme, at):
    rows = [(number, key, point + (age == at)) for age, (number, key, point) in enumerate(games(10, scheme))]
    assert [each["line"] for each in check(unnumbered(rows), scheme=scheme, status=10)["false"]] == [11 - at]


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
    status, out, _ = cli("fair", "crash", tmp_path / "long", "--scheme", "bustabit", *QUICK)
    assert (status, out.count("False: "), "2,997 agree, 3 differ" in out, len(out.splitlines()) < 15) == (
        10,
        3,
        True,
        True,
    )
    assert cli("fair", "crash", tmp_path / "long", "--scheme", "bustabit", *QUICK, "--all").out.count("agrees") == 2997
