import json

import pytest

from tests.commands import PROJECT, finish, read_lines, write_lines
from tests.kit import Chain, app, app_id, bet, genesis, signed
from tests.node_tables import import_options, write_tables
from zbc_apps import InputError, PluginGame, Rules, Upgrade
from zbc_apps.games.catalogue import BUILT_IN_GAMES, fingerprint
from zbc_apps.wire.transaction import CreateApp

MADE_UP = """
import random
from fractions import Fraction
from zbc_apps.games import Chance, Game, MultiplierWager
class Flip(MultiplierWager):
    def multiplier(self, word): return {multiplier}
    def outcome(self, word): return {outcome}
    def describe(self, word): return "<b>flip</b>"
    def chances(self):
        return [Chance("win", Fraction(1, 2), Fraction(19, 10)), Chance("lose", Fraction(1, 2), Fraction(0))]
GAME = Game({name!r}, 1, "up", lambda: [Flip([0], "up")])
"""


@pytest.fixture
def install(use_site, tmp_path):
    def write(multiplier="190 * (word % 2)", outcome="{'bits': (word % 2, 0)}", name="flip"):
        site = tmp_path / f"site {len(list(tmp_path.iterdir()))}"
        (site / "made_up-1.dist-info").mkdir(parents=True)
        (site / "made_up-1.dist-info" / "METADATA").write_text("Name: made-up\nVersion: 1\n")
        (site / "made_up-1.dist-info" / "entry_points.txt").write_text(f"[zbc_apps.games]\n{name} = made_up:GAME\n")
        (site / "made_up.py").write_text(MADE_UP.format(multiplier=multiplier, outcome=outcome, name=name))
        use_site(site)

    return write


def entry(ask, name="flip"):
    return next(PluginGame(name, game["fingerprint"]) for game in ask("games")["games"] if game["name"] == name)


def with_plugin(generated, path, plugin):
    start, *blocks = read_lines(generated)
    return write_lines(path, [start | {"rules": start["rules"] | {"plugin_games": {"16": plugin}}}, *blocks])


def test_the_example_is_short_and_passes_its_checks(ask, dice_b):
    assert sum(len(path.read_text().splitlines()) for path in (PROJECT / "examples" / "dice_b").glob("*.*")) < 60
    assert ask("games", "check", "dice-b")["fingerprint"] == dice_b["fingerprint"]


def test_the_stock_command_runs_a_chain_whose_dice_are_replaced(ask, dice_b, generated, root, tmp_path, monkeypatch):
    chain, db = with_plugin(generated, tmp_path / "chain", dice_b), tmp_path / "db"
    replayed = json.loads(finish("replay", chain, "--db", db, "--jobs", 2, "--json").out)
    assert ask("audit", "--db", db)["root"] == replayed["root"] != root
    assert "dice-b" in {row["game"] for row in ask("stats", "--db", db)["stats"]}
    assert ask("odds", "dice-b", "lucky", "7")["rtp"] == ask("odds", "dice-b")["rtp"] == "19/20"
    assert ask("quote", "dice-b under", "--db", db)["allowed"]
    assert ask("risk", "--bet", "dice-b over", "--blocks", 5)["trials"] == 100

    won = ask("bets", "--db", db, "--game", "dice-b", "--status", "paid")["bets"][0]
    receipt = ask("bet", won["app_id"], "--db", db)
    assert (receipt["game"], receipt["fingerprint"]) == tuple(dice_b.values())
    assert ask("verify", write_lines(tmp_path / "receipt", [receipt]), "--trust")["winnings"] == won["winnings"]

    monkeypatch.setenv("ZBC_KEY", "11" * 32)
    assert ask("sign", "dice-b under", "--stake", 1, "--db", db)["payload"]["transaction_body_bytes"][:2] == "10"
    assert "not one of this chain's games" in ask("sign", "dice under", "--stake", 1, "--db", db, status=2)["error"]


def test_a_missing_or_other_game_is_a_usage_error_and_makes_no_ledger(ask, dice_b, use_site, generated, tmp_path):
    chain, db = with_plugin(generated, tmp_path / "chain", dice_b), tmp_path / "db"
    ask("replay", chain, "--db", db)
    receipt = ask("bet", ask("bets", "--db", db, "--game", "dice-b")["bets"][0]["app_id"], "--db", db)
    for change, code in (({"fingerprint": "00" * 32}, "game_mismatch"), ({"name": "os:system"}, "unknown_game")):
        other = with_plugin(generated, tmp_path / "other", dice_b | change)
        assert ask("replay", other, "--db", tmp_path / "new", status=2)["code"] == code
    assert not (tmp_path / "new").exists()
    use_site(None)
    for command in (["audit", "--db", db], ["verify", write_lines(tmp_path / "receipt", [receipt])]):
        assert ask(*command, status=2)["code"] == "unknown_game"


def test_a_bet_is_drawn_by_the_game_that_it_was_placed_under(dice_b):
    chain = Chain(genesis(upgrades=[Upgrade(2, plugin_games={16: dice_b})], loss_limit_basis_points=5000))
    chain.add(before := chain.lucky("dice total 12", 100))
    chain.add(after := bet("dice under"))
    chain.idle()
    assert [(chain.bet(each).game, chain.bet(each).drawn_at) for each in (before, after)] == [
        ("dice", 3),
        ("dice-b", 4),
    ]
    assert (chain.bet(before).winnings, chain.module.audit().mismatches) == (3420, [])
    assert "fingerprint" not in chain.module.read().receipt(app_id(before))


def test_a_game_of_a_new_type_needs_no_prefix_on_its_wagers(ask, install, tmp_path):
    install()
    chain = Chain(genesis(plugin_games={7: entry(ask)}))
    chain.add(transaction := signed(app()._replace(app_type=7)))
    chain.idle()
    receipt = chain.module.read().receipt(app_id(transaction))
    assert (receipt["bet"], ask("odds", "flip up")["rtp"]) == ("flip up", "19/20")
    assert ask("verify", write_lines(tmp_path / "receipt", [receipt]), "--trust")["winnings"] == receipt["winnings"]


@pytest.mark.parametrize(
    ("change", "failed"),
    [
        ({"multiplier": "190.0 * (word % 2)"}, "integers"),
        ({"multiplier": "190 * (word / 2**64 < 0.5)"}, "integers"),
        ({"multiplier": "190 * int(word % 100 * 0.02)"}, "integers"),
        ({"multiplier": "190 * random.getrandbits(1)"}, "repeatable"),
        ({"multiplier": "190 * (hash(str(word)) % 2)"}, "repeatable"),
        ({"multiplier": "190 * (word % 2) + (word == 2**64 - 1)"}, "cap"),
        ({"multiplier": "190 * (word % 100 < 52)"}, "chances"),
        ({"outcome": "{'bytes': b''}"}, "receipts"),
    ],
)
def test_each_kind_of_bad_game_fails_its_check(ask, install, change, failed):
    install(**change)
    assert failed in ask("games", "check", "flip", status=10)["failures"]


@pytest.mark.parametrize("name", ["coin", "slots", "plinko"])
def test_built_in_games_pass_the_same_checks(ask, name):
    assert set(ask("games", "check", name)["checks"].values()) == {True}


def chain_with_a_flip(ask):
    chain = Chain(genesis(plugin_games={7: entry(ask)}))
    chain.add(signed(CreateApp(7, 0, 100, 1, b"\0")))
    return chain


@pytest.mark.parametrize("multiplier", ["191", "-1", "19.0"])
def test_a_game_that_pays_what_it_may_not_stops_the_block_and_moves_nothing(ask, install, multiplier):
    install(multiplier=multiplier)
    chain = chain_with_a_flip(ask)
    with pytest.raises(InputError, match=f"pays {multiplier}") as caught:
        chain.idle()
    assert (caught.value.code, chain.module.tip.height) == ("game_mismatch", 2)


def test_a_game_that_raises_stops_the_block_and_is_named(ask, install, monkeypatch):
    install(multiplier="190 // ('BROKEN' not in __import__('os').environ)")
    chain = chain_with_a_flip(ask)
    monkeypatch.setenv("BROKEN", "")
    with pytest.raises(InputError, match=r"flip.* raises ZeroDivisionError"):
        chain.idle()
    assert chain.module.tip.height == 2


@pytest.mark.parametrize("multiplier", [0, 190])
def test_a_game_may_pay_from_nothing_to_its_top_prize(ask, install, multiplier):
    install(multiplier=multiplier)
    chain = chain_with_a_flip(ask)
    chain.idle()
    assert next(chain.module.read().bets()).winnings == multiplier


@pytest.mark.parametrize("change", [{"multiplier": "syntax error"}, {"name": "dice"}])
def test_a_package_that_cannot_be_used_is_listed_and_harms_nothing(ask, install, change):
    install(**change)
    listing = ask("games")
    assert (len(listing["games"]), len(listing["broken"])) == (9, 1)


def test_a_fingerprint_follows_the_behaviour_and_not_the_words(ask, install):
    prints = []
    for change in ({}, {"outcome": "{}"}, {"multiplier": "190 * (1 - word % 2)"}):
        install(**change)
        prints.append(entry(ask).fingerprint)
    assert prints[0] == prints[1] != prints[2]


def test_the_fingerprint_that_chains_store_never_changes():
    assert fingerprint(BUILT_IN_GAMES["dice"]) == "6597a21224c155f5630a83f44b516b2794956ccf04ae2f18a880eda6ae169fd0"


@pytest.mark.parametrize("plugins", [{256: ("a", "b")}, {16: ("dice", "b")}, {16: {"name": "a"}}])
def test_a_bad_entry_is_refused(plugins):
    with pytest.raises(InputError):
        Rules(plugin_games=plugins)


def test_the_manuals_walk_from_a_disagreement_to_a_replay_that_agrees(ask, dice_b, generated, tmp_path):
    """The node here runs dice-b, and its tables say nothing of that."""
    write_tables(with_plugin(generated, tmp_path / "true", dice_b), tmp_path / "node.db")
    command = ["import", tmp_path / "node.db", tmp_path / "chain", *import_options(generated, tmp_path)]
    replay = ["replay", tmp_path / "chain", "--trust", "--expect", tmp_path / "payouts"]
    rules = {"envelope": "gross", "envelope_window": 8}
    ask(*command, "--rules", json.dumps(rules), "--recorded", tmp_path / "payouts")
    differences = ask(*replay, status=10)["differences"]
    assert [game for game, counts in differences.items() if counts["differ"]] == ["dice"]
    ask(*command, "--force", "--rules", json.dumps(rules | {"plugin_games": {"16": dice_b}}))
    assert ask(*replay)["height"] == 40
