"""Other operators' Plinko, and files of bets."""

import hashlib
import json
from itertools import pairwise

import pytest

from zbc_apps.fair.plinko import drop

SEEDS = [hashlib.sha256(b"%d" % number).hexdigest() for number in range(3)]


def commitment(seed, scheme="stake"):
    return hashlib.sha256(bytes.fromhex(seed) if scheme == "duel" else seed.encode()).hexdigest()


def bets(scheme="stake"):
    drops = [(seed, drop(seed, "me", nonce, 12, "high", scheme)) for seed in SEEDS for nonce in range(10)]
    return [
        {
            "request": {"rows": 12, "risk_level": "high"},
            "response": {
                "server_seed_hashed": commitment(seed, scheme),
                "client_seed": "me",
                "nonce": each.nonce,
                "final_slot": each.bucket,
                "path": list(each.path),
                "payout_multiplier": (each.multiplier or 123) / 100,
            },
        }
        for seed, each in drops
    ]


@pytest.fixture
def check(ask, tmp_path):
    def run(content, *flags, status=0):
        (tmp_path / "bets").write_text(content if isinstance(content, str) else json.dumps(content))
        return ask("fair", "plinko", tmp_path / "bets", *flags, status=status)

    return run


@pytest.mark.parametrize("scheme", ["duel", "liqd"])
def test_the_operators_records(ask, check, shared_json, scheme):
    cases = shared_json("fair/plinko-duel-liqd.json")[scheme]
    for case in cases:
        names = "server_seed", "client_seed", "commitment", "nonce", "rows", "risk"
        flags = [f"--{name.replace('_', '-')}={case[name]}" for name in names]
        found = ask("fair", "plinko", *flags, "--scheme", scheme)
        assert (found["scheme"], found["bucket"]) == (scheme, case["bucket"])
        assert found["multiplier"] == (None if scheme == "duel" else "1.10")
        if scheme == "duel":
            assert "--scheme duel" in ask("fair", "plinko", *flags, status=2)["error"]
    assert check(cases, "--scheme", scheme)["agree"] == len(cases)


@pytest.mark.parametrize("scheme", ["stake", "duel", "liqd"])
def test_each_bet_is_paired_with_its_seed_by_commitment(check, scheme):
    """A rotation's record has the seed that it revealed beside the next one's commitment."""
    rotations = [{"serverSeed": old, "serverSeedHashed": commitment(new, scheme)} for old, new in pairwise(SEEDS)]
    report = check({"seeds": rotations, "bets": bets(scheme)}, "--scheme", scheme)
    assert (report["agree"], report["unchecked"], report["drops"][-1]["note"]) == (
        20,
        10,
        "its server seed has not been revealed",
    )


def test_seeds_come_from_another_file_or_an_option(check, tmp_path):
    assert "--seeds" in check(bets(), status=2)["error"]
    assert check(bets(), "--server-seed", SEEDS[1])["agree"] == 10
    (tmp_path / "seeds").write_text("\n".join(SEEDS))
    assert check(bets(), "--seeds", tmp_path / "seeds")["agree"] == 30


@pytest.mark.parametrize(("key", "value"), [("final_slot", 12), ("path", "RRRRRRRRRRRR"), ("payout_multiplier", 3)])
def test_a_false_bucket_path_or_multiplier_is_named(check, key, value):
    listed = bets()
    listed[4]["response"][key] = value
    report = check({"bets": listed, "seeds": SEEDS}, status=10)
    assert (report["agree"], f"line 5 shows the {key.split('_')[-1].replace('slot', 'bucket')}" in report["error"]) == (
        29,
        True,
    )


@pytest.mark.parametrize(("scheme", "given"), [("liqd", "stake"), ("duel", "stake"), ("stake", "duel")])
def test_another_operators_bets_are_no_accusation(check, scheme, given):
    assert (
        f"fit --scheme {scheme}" in check({"bets": bets(scheme), "seeds": SEEDS}, "--scheme", given, status=2)["error"]
    )


def test_options_stand_in_for_missing_columns(check):
    drops = [drop(SEEDS[0], "me", nonce, 8, "low", "stake") for nonce in range(20)]
    rows = [
        f"{each.nonce};{int(each.path.translate({76: '0', 82: '1'}))};{each.multiplier / 100}x".replace(".", ",")
        for each in drops
    ]
    flags = "--server-seed", SEEDS[0], "--client-seed", "me", "--rows", 8, "--risk", "Easy"
    assert check("\n".join(["My bets", "Nonce;Path;Multiplier", *rows]), *flags)["agree"] == 20
    assert check("\n".join(rows), *flags, "--column", "nonce=1", "--column", "multiplier=3")["agree"] == 20
    assert (
        "does not match"
        in check("\n".join(["Nonce;Path;Multiplier", *rows]), *flags, "--commitment", "1" * 64, status=10)["error"]
    )


def test_a_seed_is_tried_as_text_and_as_bytes(ask, cli):
    for form, scheme in (("text", "stake"), ("bytes", "duel")):
        assert ask("fair", "seed", SEEDS[0], "--commitment", commitment(SEEDS[0], scheme))["hashed_as"] == form
        out = cli("fair", "seed", f" {SEEDS[0]}\n", "--commitment", commitment(SEEDS[0], scheme)).out
        assert (f"as {form}" in out, "White space was dropped" in out) == (True, True)
    kept = ask("fair", "seed", "two words ", "--commitment", commitment("two words "))
    assert (kept["server_seed"], kept["notes"]) == ("two words ", [])


@pytest.mark.parametrize("scheme", ["duel", "liqd"])
@pytest.mark.parametrize("has_commitment", [True, False])
def test_one_honest_bet_of_another_operator_is_never_accused(cli, tmp_path, scheme, has_commitment):
    for nonce in range(15):
        bet = {"server_seed": SEEDS[0], "client_seed": "me", "nonce": nonce, "rows": 16}
        bet |= {"commitment": commitment(SEEDS[0], scheme)} if has_commitment else {}
        bet["bucket"] = drop(SEEDS[0], "me", nonce, 16, None, scheme).bucket
        (tmp_path / "bet").write_text(json.dumps([bet]))
        status, _, error = cli("fair", "plinko", tmp_path / "bet")
        is_alike = drop(SEEDS[0], "me", nonce, 16, None, "stake").bucket == bet["bucket"]
        if is_alike and not (has_commitment and scheme == "duel"):
            assert status == 0
        else:
            assert (status, scheme in error.partition("They fit")[2]) == (2, True)


def test_a_lone_false_bet_is_an_accusation_only_under_a_scheme_that_was_named(check):
    (bet, *_) = bets()
    bet["response"]["path"] = "R" * 12
    assert "--scheme" in check([bet], "--server-seed", SEEDS[0], status=2)["error"]
    check([bet], "--server-seed", SEEDS[0], "--scheme", "stake", status=10)


def test_liqds_numbered_risks(check):
    rows = ["serverSeed,clientSeed,nonce,numberOfRows,riskLevel,winningSlot,multiplier"]
    for nonce, risk in enumerate(["low", "medium", "high"] * 4):
        found = drop(SEEDS[0][:32], "me", nonce, 13, risk, "liqd")
        rows.append(f"{SEEDS[0][:32]},me,{nonce},13,{nonce % 3 + 1},{found.bucket},{found.multiplier / 100}")
    rows.append(f"{SEEDS[0][:32]},me,{nonce},13,4,{found.bucket},777")
    report = check("\n".join(rows), "--scheme", "liqd")
    assert (report["agree"], report["not_checked"][0][:13]) == (13, "1 multiplier:")
    rows[1] = rows[1].rpartition(",")[0] + ",777"
    assert "line 2 shows the multiplier 777" in check("\n".join(rows), "--scheme", "liqd", status=10)["error"]


@pytest.mark.parametrize("risks", [{}, {"risk_level": 3, "difficulty_level": "high"}])
def test_duels_bets_need_no_risk(check, risks):
    listed = [bet | {"request": {"rows": 12, **risks}} for bet in bets("duel")]
    assert check({"bets": listed, "seeds": SEEDS}, "--scheme", "duel")["agree"] == 30


def test_stakes_archive_has_other_games_and_names_its_scheme(check):
    found = drop(SEEDS[0], "me", 1, 8, "low", "stake")
    common = {
        "nonce": 1,
        "clientSeed": "me",
        "serverSeedHash": commitment(SEEDS[0]),
        "payoutMultiplier": found.multiplier / 100,
    }
    plinko = common | {"gameName": "plinko", "statePlinko": {"path": list(found.path), "risk": "low", "rows": 8}}
    wheel = common | {"gameName": "wheel", "stateWheel": {"risk": "high"}}
    flags = "--server-seed", SEEDS[0]
    report = check([{"data": wheel}, {"data": plinko}], *flags)
    assert (report["agree"], report["not_checked"][0]) == (1, "1 row: of other games")
    check([{"data": wheel}, {"data": plinko | {"payoutMultiplier": 77}}], *flags, status=10)
    assert "none of its rows" in check([{"data": wheel}], *flags, status=2)["error"]


def test_the_outside_archive(check, shared):
    seed = "aaa87c01c20de188525dcc10669c49f88673de782a08700052759475d5c1e230"
    report = check((shared / "histories/stake-archive-mixed.json").read_text(), "--server-seed", seed)
    assert (report["agree"], report["not_checked"][0]) == (5, "3 rows: of other games")
