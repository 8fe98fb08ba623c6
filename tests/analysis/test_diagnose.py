"""`diagnose`, on made-up nodes whose formulas it knows and does not know."""

import os
import random
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pytest

from benchmarks.diagnosis import DELAYS, KNOWN, UNKNOWN, bets, hashed
from tests.commands import PROJECT, code_block, read_lines, write_lines
from tests.kit import ALICE_NODE, HOUSE, Chain, app, app_id, bet, genesis, signed
from tests.node_tables import write_tables
from zbc_apps import Module, read_genesis
from zbc_apps.analysis.diagnose import Diagnosis, Finding, judge
from zbc_apps.analysis.formulas import FAMILIES, PLAYS_FIRST, ROUNDED_ONCE, WHOLE_STAKE, Formula, Number, selections
from zbc_apps.analysis.plugin_writer import write_plugin
from zbc_apps.chain.chain_files import write_chain
from zbc_apps.games.catalogue import game_named
from zbc_apps.games.draw import draw
from zbc_apps.games.tickets import Ticket, read_ticket
from zbc_apps.wire.primitives import COIN

BETS = ["dice under", "dice total 8", "coin heads", "coin tails", "roulette red", "slots", "lottery 7", "crash 2"]
OTHERS = {game: KNOWN[game] for game in ("dice", "roulette", "slots")}


def sampled(game, reword=lambda w: w, count=120):
    return list(islice(bets(game, reword, random.Random(1)), count))


def found(game, samples):
    finding = judge(game, samples, DELAYS)
    return finding.verdict, finding.formula and finding.formula.departures(2)


@pytest.fixture(scope="module")
def blocks():
    """Alice produces every fifth block, which defers her bets. Each envelope pays a last, large win differently."""
    chain, chance = Chain(genesis(100_000 * COIN)), random.Random(0)
    for height in range(16):
        stakes = [(words, chance.randrange(COIN, 2 * COIN)) for words in BETS * 3]
        placed = [bet(words, stake, plays=chance.choice([1, 7, 100])) for words, stake in stakes]
        if height == 13:
            placed.append(chain.lucky("crash 10", 400 * COIN))
        chain.add(*placed, producer=ALICE_NODE if height % 5 == 2 else HOUSE)
    return chain.blocks


@pytest.fixture
def node(blocks, tmp_path, monkeypatch):
    """Writes `payouts` as a node with those formulas and rules would, and `chain` under our defaults."""
    monkeypatch.chdir(tmp_path)

    def make(formulas=(), tables=None, **rules):
        def winnings(ticket, stake, seed, app_id):
            words = map(dict(formulas).get(ticket.game, int), draw(seed, app_id, ticket.plays))
            return ticket.wager.winnings(stake // ticket.plays, list(words))

        write_chain("true", start := genesis(100_000 * COIN, **rules), blocks, force=True)
        write_chain("chain", replace(start, rules=genesis().rules), blocks)
        with monkeypatch.context() as patch, Module(None, start) as module:
            patch.setattr(Ticket, "winnings", winnings)
            if tables:
                write_tables("true", tables)
            for block in blocks:
                module.apply_block(block, trust=True)
            drawn = [each for each in module.read().bets() if each.drawn_at]
        records = [{"app_id": each.app_id, "paid": each.paid, "owed": each.owed} for each in drawn]
        return read_lines(write_lines(Path("payouts"), records))

    return make


@pytest.fixture
def diagnose(ask):
    return lambda *options, **status: ask("diagnose", "chain", "--expect", "payouts", *options, **status)


def verdicts(reply):
    return {row["game"]: row["verdict"] for row in reply["games"] if row["verdict"] != "agrees"}


def test_the_manuals_commands_take_a_node_with_three_other_formulas_to_an_exact_replay(node, tmp_path):
    """The manual guesses `net`. Only pip's settings are added, so that it installs here and fetches nothing."""
    records = node(OTHERS, "node.db", envelope="gross")
    script = code_block("compatibility.md", "--plugin found") + code_block("compatibility.md", "pip install")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": f"{PROJECT}{os.pathsep}{tmp_path / 'site'}",
        "PIP_TARGET": str(tmp_path / "site"),
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads 0 as "do not isolate"
    }
    done = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(" explained ") == 3
    assert f"The replay agrees with {len(records):,} records of payouts.jsonl." in done.stdout
    rules = read_genesis("exact.jsonl").rules
    assert (sorted(rules.plugin_games), rules.envelope) == ([16, 18, 19], "gross")


@pytest.mark.parametrize("game", FAMILIES)
def test_our_own_formula_agrees_and_a_known_one_is_explained(game):
    count = 400 if game in ("lottery", "roulette") else 120
    assert found(game, sampled(game, count=count)) == ("agrees", [])
    finding = judge(game, sampled(game, KNOWN[game], count), DELAYS)
    assert (finding.verdict, finding.luck <= 1e-4) == ("explained", True)
    for sample in islice(bets(game, KNOWN[game], random.Random(2)), 200):  # bets that it has not seen
        ticket = finding.formula.ticket(sample.params)
        assert finding.formula.winnings(ticket, sample.stake, sample.seeds[2], sample.app_id) == sample.winnings


@pytest.mark.parametrize("game", ["plinko", "andar-bahar", "aliquot"])
def test_any_other_game_is_tried_as_it_stands(game):
    assert found(game, sampled(game, count=40)) == ("agrees", [])
    assert found(game, sampled(game, hashed, 40)) == ("unexplained", None)


def test_an_unknown_formula_is_not_explained():
    assert {found(game, sampled(game, reword, 300))[0] for game, reword in UNKNOWN[1::4]} == {"unexplained"}


def test_one_wrong_unit_refutes_a_formula():
    *others, last = sampled("coin")
    assert found("coin", [*others, last._replace(winnings=last.winnings + 1)]) == ("unexplained", None)


def test_the_chance_of_luck_allows_for_every_formula():
    flips = [each for each in sampled("coin", KNOWN["coin"]) if len(each.params) == 1][:40]
    tried = 173 * 2 * 3 * 3  # divisors, numberings that have the bytes 0 and 1, roundings and delays
    assert judge("coin", flips, DELAYS).luck == pytest.approx(tried / 2**40, rel=1e-6, abs=0)
    assert judge("coin", flips[:20], DELAYS).verdict == "too_few"  # only one fits, but it could be luck


@pytest.mark.parametrize("game", FAMILIES)
def test_too_few_bets_say_how_many_more(game):
    few = judge(game, sampled(game, KNOWN[game], 4), DELAYS)
    assert (few.verdict, few.formula, 0 < few.more_bets < 1000) == ("too_few", None, True)
    assert found(game, sampled(game, KNOWN[game], 4 + 2 * few.more_bets))[0] == "explained"
    assert judge(game, [], DELAYS).more_bets > 10


@pytest.mark.parametrize(
    ("game", "change", "said"),
    [
        ("coin", lambda params: bytes([1 - params[0]]) + params[1:], "heads is 1 and tails 0"),
        ("lottery", lambda params: bytes([1 + params[0]]) + params[1:], "the numbers are 1 to 100"),
        ("crash", lambda params: params[1::-1] + params[2:], "the target is big-endian"),
        ("dice", lambda params: params[2:] + params[:2], PLAYS_FIRST),
    ],
)
def test_other_bytes_are_explained(game, change, said):
    samples = [each._replace(params=change(each.params)) for each in sampled(game, count=400)]
    assert found(game, samples) == ("explained", [said])


def test_every_numbering_keeps_the_selections_apart():
    for game, family in FAMILIES.items():
        assert {len(selections(game, name)) for name in ["", *family.numberings]} == {len(game_named(game).wagers)}


@pytest.mark.parametrize(
    ("winnings", "said"),
    [
        (lambda stake, plays, wins: stake // plays * 198 * wins // 100, ROUNDED_ONCE),
        (lambda stake, plays, wins: stake * 198 * wins // (100 * plays), WHOLE_STAKE),
    ],
)
@pytest.mark.parametrize("stake", [39, 10**8 + 77, 2**62])
def test_other_rounding_is_explained(winnings, said, stake):
    def rounded(sample):
        ticket = read_ticket("coin", sample.params)
        wins = sum(word % 2 == sample.params[0] for word in draw(sample.seeds[2], sample.app_id, ticket.plays))
        return sample._replace(stake=stake, winnings=winnings(stake, ticket.plays, wins))

    assert found("coin", list(map(rounded, sampled("coin")))) == ("explained", [said])


def test_what_the_bets_cannot_show_is_said():
    unders = [each for each in sampled("dice", count=1000) if each.params == bytes(2)]
    undecided = ["the bytes of unused selections", "the place of the plays byte", "the rounding"]
    assert judge("dice", unders, DELAYS).undecided == undecided


def test_the_envelope_shows_even_if_a_game_is_unexplained(node, diagnose):
    node({"coin": hashed}, envelope="net")
    reply = diagnose("--plugin", "found")
    assert (reply["envelope"], verdicts(reply)) == ("net", {"coin": "unexplained"})
    assert (reply["rules"], reply["not_compared"]) == ({"envelope": "net"}, [])


def test_the_envelope_is_null_where_the_record_cannot_tell(node, diagnose):
    records = node(envelope="none")
    assert diagnose()["envelope"] == "none"
    write_lines(Path("payouts"), [each for each in records if each["paid"] == 0])
    assert [diagnose()[key] for key in ("envelope", "envelopes")] == [None, None]
    write_lines(Path("payouts"), [{"app_id": each["app_id"], "payout": each["paid"]} for each in records])
    reply = diagnose()
    assert (reply["envelopes"], verdicts(reply)) == (None, {})
    assert reply["not_compared"] == ["the envelopes, as the record does not say what was paid"]


def test_a_record_may_lack_bets(node, diagnose):
    records = node(OTHERS, envelope="net")
    write_lines(Path("payouts"), records[20:])
    reply = diagnose()
    assert (reply["envelope"], sum(row["bets"] for row in reply["games"])) == ("net", len(records) - 20)


def test_a_record_that_goes_beyond_the_chain_shows_no_envelope(node, diagnose):
    records = node(envelope="net")
    write_lines(Path("chain"), read_lines("chain")[:-4])
    reply = diagnose()
    assert (reply["envelopes"], verdicts(reply)) == (None, {})
    assert reply["not_compared"] == [
        f"{len(records) - sum(row['bets'] for row in reply['games'])} recorded bets that this chain does not draw",
        "the envelopes, as the record's payments rest on bets that this chain does not draw",
    ]


def test_a_longer_delay_goes_in_the_rules(node, diagnose):
    node(resolve_delay=3)
    reply = diagnose("--plugin", "found")
    assert {row["formula"] for row in reply["games"] if row["verdict"] != "too_few"} == {"resolve_delay is 3"}
    assert (reply["rules"], reply["left_out"]) == ({"envelope": "gross", "resolve_delay": 3}, [])
    assert (reply["envelope"], reply["envelopes"]) == (None, ["gross", "net", "none"])  # the large win is still open


def test_a_shorter_delay_with_the_plays_byte_first_is_found_and_left_out(diagnose, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chain, flip = Chain(), read_ticket("coin", bytes([1, 9]))
    placed = [signed(app()._replace(params=bytes([9, 1])), nonce=nonce) for nonce in range(30)]
    chain.add(*placed)
    chain.idle()
    write_chain("chain", chain.genesis, chain.blocks)
    seed = chain.blocks[1].header.seed
    records = [{"app_id": each, "payout": flip.winnings(COIN, seed, each)} for each in map(app_id, placed)]
    write_lines(Path("payouts"), records)
    assert diagnose("--plugin", "found")["left_out"] == [f"coin: {PLAYS_FIRST}", "coin: resolve_delay is 1"]


def test_events_show_the_envelope(node, ask):
    node(envelope="net")
    ask("replay", "true", "--trust", "--jobs", 1, "--events", "events")
    reply = ask("diagnose", "chain", "--expect", "events")
    assert (reply["envelope"], verdicts(reply)) == ("net", {})


def test_a_written_game_pays_as_its_formula_and_the_rest_is_left_out(tmp_path):
    numbers = Number(1, 1, 6), Number(6, 2**64, 6)
    dice = Formula("dice", 1, next(iter(FAMILIES["dice"].numberings)), True, numbers, ROUNDED_ONCE)
    findings = [Finding(each.game, 1, "explained", each) for each in (dice, Formula("coin", 1, rounding=WHOLE_STAKE))]
    plugin = write_plugin(tmp_path, genesis(), Diagnosis(findings, None, []))
    late = "resolve_delay is 1"
    assert plugin.left_out == [f"dice: {PLAYS_FIRST}", f"dice: {late}", f"coin: {WHOLE_STAKE}", f"coin: {late}"]
    assert list(plugin.rules["plugin_games"]) == ["16"]
    exec(next(tmp_path.glob("*.py")).read_text(), written := {})
    for selection, wager in written["DICE"].wagers.items():
        expected = dice.winnings(dice.ticket(b"\x64" + selection), 100 * 777, bytes(64), 5)
        assert wager.winnings(777, draw(bytes(64), 5, 100)) == expected


def test_a_directory_with_files_is_kept(diagnose, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pyproject.toml").write_text("mine")
    assert "is not empty" in diagnose("--plugin", ".", status=2)["error"]
    assert "is a file" in diagnose("--plugin", "pyproject.toml", "--force", status=2)["error"]
    assert Path("pyproject.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([{"app_id": 1, "payout": 5}], "the winnings of no bet that this chain draws"),
        ([{"app_id": 1, "payout": 5, "paid": 1, "owed": 1}], "line 1: bet 1 is given different winnings"),
        ([{"app_id": 1, "paid": 5}, {"app_id": 1, "paid": 4}], "line 2: bet 1 is given different payments"),
        ([{"app_id": 1, "payout": -5}], "a negative amount"),
    ],
)
def test_a_record_that_cannot_be_used_is_refused(ask, generated, tmp_path, records, cause):
    assert cause in ask("diagnose", generated, "--expect", write_lines(tmp_path / "r", records), status=2)["error"]
