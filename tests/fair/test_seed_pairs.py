import hashlib
import hmac
from decimal import Decimal

import pytest

from zbc_apps.cli.fair import draw_path
from zbc_apps.fair.seeds import deal, pick
from zbc_apps.games.plinko import pay_table

SEED = "ab" * 32
COMMITMENT = hashlib.sha256(SEED.encode()).hexdigest()


@pytest.fixture
def plinko(ask):
    def run(server_seed=SEED, client_seed="me", nonce=1, rows=16, risk="high", *flags, status=0, **_):
        arguments = (
            "--server-seed",
            server_seed,
            "--client-seed",
            client_seed,
            "--nonce",
            nonce,
            "--rows",
            rows,
            "--risk",
            risk,
        )
        return ask("fair", "plinko", *arguments, *flags, status=status)

    return run


def test_stakes_plinko_records(plinko, shared_json):
    document = shared_json("fair/plinko-stake.json")
    for case in document["verifier_cases"] + document["operator_example"]:
        found = plinko(**case)
        assert (found["path"], found["bucket"]) == (case["path"].translate({48: "L", 49: "R"}), case["bucket"])
    for case in document["calculator_cases"]:
        assert Decimal(plinko(**case)["multiplier"]) == Decimal(case["multiplier"])
    for rows, tables in shared_json("fair/plinko-tables.json")["tables"].items():
        for risk, table in tables.items():
            assert pay_table(int(rows), risk) == [Decimal(cell) * 100 for cell in table]


def test_a_row_goes_right_when_its_fraction_is_at_least_a_half(plinko):
    stream = b"".join(hmac.digest(SEED.encode(), b"me:7:%d" % block, "sha256") for block in range(2))
    rights = [int.from_bytes(stream[at : at + 4]) / 2**32 >= 0.5 for at in range(0, 64, 4)]
    assert plinko(nonce="5-9")["drops"][2] == plinko(nonce=7)["drops"][0]
    assert plinko(nonce=7)["path"] == "".join("LR"[right] for right in rights)
    assert draw_path("RL") == ["  \\", " . /", "_ O _"]


def test_a_pasted_seed_is_checked_against_its_commitment(ask, plinko):
    assert plinko(f" 0x{SEED.upper()}\n", "me", 1, 16, "High", "--commitment", COMMITMENT)["path"] == plinko()["path"]
    assert "does not match" in plinko("other", "me", 1, 16, "high", "--commitment", COMMITMENT, status=10)["error"]
    assert "the multiplier" in ask("fair", "seed", SEED, "--commitment", COMMITMENT.upper())["not_checked"]
    capitals = hashlib.sha256(SEED.upper().encode()).hexdigest()
    assert ask("fair", "seed", SEED.upper(), "--commitment", capitals)["server_seed"] == SEED.upper()
    for bad in ({"rows": 7}, {"risk": "wild"}, {"nonce": "9-1"}):
        plinko(**bad, status=2)


def test_betkyos_stream(ask, shared_json):
    document = shared_json("fair/betkyo-stream.json")
    results = {case["game"]: case["result"] for case in document["cases"]}

    def among(cursor, choices):
        return pick(document["server_seed"], document["client_seed"], document["nonce"], cursor, choices)

    assert int(99 / (1 - among(0, 2**64) / 2**64)) == results["limbo"]
    assert among(0, 37) == results["roulette"]
    assert [among(cursor, 6) + 1 for cursor in range(3)] == results["sicbo"]
    assert [among(cursor, 2) for cursor in range(5)] == results["koban"]
    ask("fair", "seed", document["server_seed"], "--commitment", document["commitment"])


def test_an_andar_bahar_race_ends_at_the_first_match(ask):
    for nonce in range(200):
        joker, race, played = deal(SEED, "me", nonce)
        assert [card[0] == joker[0] for card in race] == [False] * (played.cards - 1) + [True]
        assert (len({joker, *race}), len(played.boosts)) == (played.cards + 1, 2)
    report = ask("fair", "andar-bahar", "--server-seed", SEED, "--client-seed", "me", "--nonce", 199)
    assert (report["joker"], report["race"]) == (joker, race)
    assert [bet for bet, pays in report["payouts"].items() if pays != "0.00"] == [played.winner, played.bucket]
