import hashlib
import hmac
from decimal import Decimal
from itertools import count, islice

import pytest

from zbc_apps.fair.crash_schemes import SCHEMES, point_of_99
from zbc_apps.fair.hash_chain import earlier_hashes
from zbc_apps.games.crash import crash_point
from zbc_apps.games.game import hundredths

NEWEST_FIRST = [each.hex() for each in islice(earlier_hashes(bytes(32), "text"), 8)]
POINTS = [
    hundredths(SCHEMES["stake"].result(bytes.fromhex(each), SCHEMES["stake"].salt).point) for each in NEWEST_FIRST
]
ROWS = list(zip(range(4_905_010, 0, -1), NEWEST_FIRST, POINTS, strict=False))


@pytest.fixture
def check(ask, tmp_path):
    def run(lines, scheme="stake", *flags, status=0, encoding="utf-8"):
        (tmp_path / "games").write_bytes("\r\n".join(lines).encode(encoding))
        return ask("fair", "crash", tmp_path / "games", "--scheme", scheme, *flags, status=status)

    return run


def multipliers(report):
    return [game["multiplier"] for game in report["games"]]


@pytest.mark.parametrize(
    ("name", "scheme", "runs", "singles"),
    [
        ("bcgame", "bcgame", [("consecutive", 20)], ["special", "needs_9_digit_rounding"]),
        ("bustabit-v1-101", "bustabit-v1", [("consecutive", 10)], ["special"]),
        ("bustabit-v2-2018", "bustabit-v2", [("cases", 4)], ["cases"]),
        ("bustabit-current", "bustabit", [("cases", 10)], ["cases"]),
        ("gamdom", "gamdom", [("cases", 20)], []),
    ],
)
def test_operators_records(check, shared_json, name, scheme, runs, singles):
    document = shared_json(f"fair/crash-{name}.json")
    assert (SCHEMES[scheme].salt, SCHEMES[scheme].commitment) == (document["salt"], document.get("commitment"))
    for games in [document[key][:size] for key, size in runs] + [[game] for key in singles for game in document[key]]:
        report = check(
            [f"{game.get('game_id', '')},{game['game_hash']},{game['multiplier']}" for game in games], scheme
        )
        assert multipliers(report) == [game["multiplier"] for game in games]


def test_stakes_records(check, shared_json):
    document = shared_json("fair/crash-stake.json")
    report = check([game["game_hash"] for game in document["real_chain"]], "stake", "--walk")
    assert multipliers(report) == [
        game["unrounded"][:4] if float(game["unrounded"]) < 10 else game["unrounded"][:5]
        for game in document["real_chain"]
    ]
    assert report["links_to_commitment"] == document["real_chain"][0]["links_to_commitment"]
    for game in document["calculator_cases"]:
        assert Decimal(*multipliers(check([game["game_hash"]], "stake", "--salt", game["salt"]))) == Decimal(
            game["multiplier"]
        )


def test_an_unsalted_game_and_a_short_walk(check, shared_json):
    (game,) = shared_json("fair/crash-bcgame.json")["unsalted"]
    assert multipliers(check([game["game_hash"]], "bcgame", "--salt", "")) == [game["multiplier"]]
    assert multipliers(check([f"2561902 {game['game_hash']}"], "bcgame")) == [game["multiplier"]]
    walk = shared_json("fair/crash-bustabit-v2-2018.json")["short_walk"]
    assert check([walk["game_hash"]], "bustabit-v2", "--walk")["links_to_commitment"] == walk["links_to_commitment"]


def test_operators_doubles_differ_from_integers():
    assert (point_of_99(0x09F1165E72548), crash_point(0x09F1165E72548 << 12)) == (103, 102)


def test_the_cases_with_no_sure_answer_say_so(check):
    (game,) = check(["f" * 64], "bcgame", "--salt", "")["games"]
    assert (game["multiplier"], "exactly 1" in game["note"]) == (None, True)
    hashes = (hashlib.sha256(b"%d" % number).hexdigest() for number in count())
    digests = ((each, hmac.digest(each.encode(), SCHEMES["gamdom"].salt.encode(), "sha256")) for each in hashes)
    divisible = next(each for each, digest in digests if int.from_bytes(digest) % 100 == 0)
    assert "gives 1.00" in check([f"{divisible} 9999.99x"], "gamdom", status=10)["error"]
    assert "give --salt" in check([f"6000000 {NEWEST_FIRST[0]}"], "bcgame", status=2)["error"]
    links_only = check(NEWEST_FIRST, "shuffle")
    assert set(multipliers(links_only)) == {None}
    assert any("multipliers" in each for each in links_only["not_checked"])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("title", "row", "compared"),
    [
        ("", "  0x{upper}\N{NO-BREAK SPACE}\r\n", False),
        ("Crash history, 8 games", "{hash}", False),
        ("game_id,hash,multiplier", "{number},{hash},{point}", True),
        ("Bet;Game;Result;Hash", '10,50;{number};{comma};"{hash}"', True),
        ("", "#{number:,}\t{point}\N{MULTIPLICATION SIGN}\t{hash}\t2026-01-02 10:00", True),
        ("| Round | Hash | Crash |\r\n|---|---|---|", "| {number} | {hash} | {point}x |", True),
        ("", "{index} {hash} {point}", True),
    ],
)
def test_hashes_as_people_paste_them(check, order, title, row, compared):
    lines = [
        row.format(
            number=number, hash=game, upper=game.upper(), point=point, comma=point.replace(".", ","), index=index
        )
        for index, (number, game, point) in enumerate(ROWS[::order], 1)
    ]
    report = check([title, *lines], encoding="utf-16" if order < 0 else "utf-8-sig")
    assert [(game["hash"], game["multiplier"]) for game in report["games"]] == [row[1:] for row in ROWS[::order]]
    assert report["order"] == ("newest first" if order > 0 else "oldest first")
    assert ("8 pasted multipliers" in report["checked"]) == compared


@pytest.mark.parametrize(
    ("fourth", "status", "cause"),
    [
        ("1" * 64, 10, "the hash on line 4 is not on the chain"),
        (f"{ROWS[3][0]} {ROWS[3][1]} 99.99", 10, "line 4 (game 4905007) shows 99.99"),
        (f"{ROWS[3][0]} {ROWS[3][1]} high", 2, "line 4: 'high' is not a multiplier"),
        (NEWEST_FIRST[3][:-1], 2, "line 4"),
        ("g" + NEWEST_FIRST[3][1:], 2, "line 4"),
        ("oops", 2, "line 4"),
    ],
)
def test_a_bad_row_is_named_by_line(check, fourth, status, cause):
    lines = [" ".join(map(str, row)) for row in ROWS]
    assert cause in check([*lines[:3], fourth, *lines[4:]], status=status)["error"]
    later = check([*lines[:3], fourth, *lines[4:-1], lines[-1], f"{ROWS[-1][0]} {ROWS[-1][1]} 77.77"], status=10)
    assert "line 9 (game 4905003) shows 77.77" in later["error"]


@pytest.mark.parametrize(
    "fourth", ["", NEWEST_FIRST[2], f"7 {ROWS[3][1]} {ROWS[3][2]}", f"{ROWS[3][0]} {ROWS[3][1]} -"]
)
def test_a_gap_a_repeat_or_a_wrong_number_accuses_nobody(check, fourth):
    lines = [" ".join(map(str, row)) for row in ROWS]
    assert check([*lines[:3], fourth, *lines[4:]])["agree"] >= 7


def test_a_first_row_that_lost_its_hash_is_not_taken_for_a_title(check):
    rows = [f"{number}.0,{game},{point}" for number, game, point in ROWS]
    assert check(["game,hash,multiplier", *rows])["games"][0]["game"] == ROWS[0][0]
    report = check(["game,hash,multiplier", "4905011,n/a,2.40", *rows])
    assert (report["unchecked"], report["games"][0]["note"]) == (1, "no later game's hash is known")


@pytest.mark.parametrize(("link", "scheme"), [("text", "bustabit-v2"), ("raw", "bustabit")])
def test_a_new_chain_walks_to_its_commitment(ask, check, tmp_path, link, scheme):
    commitment = ask("fair", "new-chain", tmp_path / "new", "--games", 50, "--link", link)["commitment"]
    hashes = (tmp_path / "new").read_text().split()
    assert check(hashes[:5], scheme, "--commitment", commitment)["links_to_commitment"] == len(hashes) == 50
    assert "within 49 links" in check(hashes, scheme, "--commitment", commitment, "--max-links", 49, status=10)["error"]
    assert "right one" in check(hashes, "stake" if link == "raw" else "bustabit", status=2)["error"]
    ask("fair", "new-chain", tmp_path / "new", "--games", 1, status=2)
    assert ((tmp_path / "new").read_text().split(), (tmp_path / "new").stat().st_mode & 0o77) == (hashes, 0)
