import hashlib
import hmac
from decimal import Decimal
from itertools import count, islice

import pytest

from zbc_apps.fair.crash_schemes import SCHEMES, point_of_99
from zbc_apps.fair.hash_chain import Walker, earlier_hashes
from zbc_apps.games.crash import crash_point
from zbc_apps.games.game import hundredths

NEWEST_FIRST = [each.hex() for each in islice(earlier_hashes(bytes(32), "text"), 8)]
POINTS = [hundredths(SCHEMES["stake"].point(bytes.fromhex(each), SCHEMES["stake"].salt)) for each in NEWEST_FIRST]
ROWS = list(zip(range(4_905_010, 0, -1), NEWEST_FIRST, POINTS, strict=False))


@pytest.fixture
def check(ask, tmp_path):
    def run(lines, scheme="stake", *flags, status=0, encoding="utf-8", walk=False):
        (tmp_path / "games").write_bytes("\r\n".join(lines).encode(encoding))
        return ask(
            "fair", "crash", tmp_path / "games", "--scheme", scheme, *flags, *["--no-walk"] * (not walk), status=status
        )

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
    report = check([game["game_hash"] for game in document["real_chain"]], "stake", walk=True)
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
    assert check([walk["game_hash"]], "bustabit-v2", walk=True)["links_to_commitment"] == walk["links_to_commitment"]


def test_operators_doubles_differ_from_integers():
    assert (point_of_99(0x09F1165E72548), crash_point(0x09F1165E72548 << 12)) == (103, 102)


def test_the_cases_with_no_sure_answer_say_so(check):
    (game,) = check(["f" * 64], "bcgame", "--salt", "")["games"]
    assert (game["multiplier"], "exactly 1" in game["note"]) == (None, True)
    hashes = (hashlib.sha256(b"%d" % number).hexdigest() for number in count())
    digests = ((each, hmac.digest(each.encode(), SCHEMES["gamdom"].salt.encode(), "sha256")) for each in hashes)
    divisible = next(each for each, digest in digests if int.from_bytes(digest) % 100 == 0)
    assert "gives 1.00" in check(["Hash Result", f"{divisible} 9999.99x"], "gamdom", status=10)["error"]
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
        ("1" * 64, 10, "the hash on line 5 is not on the chain"),
        (f"{ROWS[3][0]} {ROWS[3][1]} 99.99", 10, "line 5 (game 4905007) shows 99.99"),
        (f"{ROWS[3][0]} {ROWS[3][1]} high", 2, "line 5: 'high' is not a multiplier"),
        (NEWEST_FIRST[3][:-1], 2, "line 5"),
        ("g" + NEWEST_FIRST[3][1:], 2, "line 5"),
        ("oops", 2, "line 5"),
    ],
)
def test_a_bad_row_is_named_by_line(check, fourth, status, cause):
    lines = ["Game Hash Result", *(" ".join(map(str, row)) for row in ROWS)]
    assert cause in check([*lines[:4], fourth, *lines[5:]], status=status)["error"]
    later = check([*lines[:4], fourth, *lines[5:], f"{ROWS[-1][0]} {ROWS[-1][1]} 77.77"], status=10)
    assert "line 10 (game 4905003) shows 77.77" in later["error"]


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
    flags = scheme, "--commitment", commitment
    assert check(hashes[:5], *flags, walk=True)["links_to_commitment"] == len(hashes) == 50
    assert "within 49 links" in check(hashes, *flags, "--max-links", 49, walk=True, status=2)["error"]
    assert (
        "right one" in check(hashes, "stake" if link == "raw" else "bustabit", "--max-links", 1000, status=2)["error"]
    )
    ask("fair", "new-chain", tmp_path / "new", "--games", 1, status=2)
    assert ((tmp_path / "new").read_text().split(), (tmp_path / "new").stat().st_mode & 0o77) == (hashes, 0)


def test_a_made_up_chain_does_not_pass(check):
    lines = ["Game Hash Result", *(" ".join(map(str, row)) for row in ROWS)]
    report = check(lines, "stake", "--max-links", 1000, walk=True, status=2)
    assert ("does not reach the commitment" in report["error"], report["checked"]) == (True, [])
    check(lines, "stake", "--max-links", 1000, "--salt", SCHEMES["stake"].salt.upper(), walk=True, status=2)
    check(NEWEST_FIRST, "stake", "--salt", "another operator's", walk=True)
    lone = ["Hash Result", f"{NEWEST_FIRST[0]} 77.77"]
    assert check(lone, "stake", "--max-links", 1000, walk=True, status=2)["false"] == []
    check(lone, "stake", status=10)


@pytest.mark.parametrize("scheme", ["bcgame", "shuffle"])
def test_with_no_commitment_on_record_it_needs_an_anchor(check, scheme):
    assert "no commitment is on record" in check(NEWEST_FIRST[1:], scheme, walk=True, status=2)["error"]
    check(NEWEST_FIRST[1:], scheme, "--anchor", "{}:{}".format(*ROWS[0]), walk=True)
    check(NEWEST_FIRST[1:], scheme, "--anchor", f"5000000:{'1' * 64}", "--max-links", 1000, walk=True, status=2)


@pytest.mark.parametrize(
    ("name", "scheme", "pick", "links"),
    [
        ("bustabit-current", "bustabit", lambda records: records["cases"][-1], 3_303_000),
        ("bustabit-v1-101", "bustabit-v1", lambda records: records["anchor"], 3_717_646),
        ("bustabit-v2-2018", "bustabit-v2", lambda records: records["cases"][7], 8_138_716),
        ("gamdom", "gamdom", lambda records: records["cases"][-1], 6_765_404),
    ],
)
def test_a_real_game_stops_at_its_checkpoint(check, shared_json, name, scheme, pick, links):
    game = pick(shared_json(f"fair/crash-{name}.json"))
    assert check([game["game_hash"]], scheme, "--max-links", 50_000, walk=True)["links_to_commitment"] == links


def test_every_commitment_has_a_checkpoint(check):
    for name in (name for name, scheme in SCHEMES.items() if scheme.commitment):
        game_hash, links = SCHEMES[name].checkpoint
        assert check([game_hash], name, walk=True)["links_to_commitment"] == links


def test_max_links_bounds_all_the_walks_together(check, monkeypatch):
    walked, walk = [], Walker.walk

    def counting(*arguments):
        end, links = walk(*arguments)
        walked.append(links)
        return end, links

    monkeypatch.setattr(Walker, "walk", counting)
    lines = ["game,hash", *(f"{9_000_000 + 500 * at},{hashlib.sha256(b'%d' % at).hexdigest()}" for at in range(30))]
    assert "--max-links, 2,000" in check(lines, "bustabit", "--max-links", 2000, walk=True, status=2)["error"]
    assert 1000 < sum(walked) <= 2000


def test_a_gap_that_the_limit_leaves_open_accuses_nobody(check):
    hashes = list(islice(earlier_hashes(bytes(32), "text"), 101))
    lines = ["game,hash", *(f"{5_000_000 - age},{hashes[age].hex()}" for age in (0, 1, 2, 3, 100))]
    assert check(lines, "stake", "--max-links", 50, status=2)["false"] == []
    check(lines, "stake", "--max-links", 100)


def test_the_walk_numbers_bustabits_bare_hashes_and_so_finds_their_era(check, monkeypatch):
    hashes = [each.hex() for each in islice(earlier_hashes(bytes(32), "raw"), 4)]
    monkeypatch.setitem(SCHEMES, "bustabit", SCHEMES["bustabit"]._replace(checkpoint=(hashes[-1], 2_279_449)))
    games = check(hashes, "bustabit", walk=True)["games"]
    assert [game.get("game") for game in games] == [12_279_452, 12_279_451, 12_279_450, 12_279_449]
    assert [game["multiplier"] is None for game in games] == [False, False, True, True]
