import base64
import json

import pytest

from tests.chain.test_tables import BOMBS, repeated
from tests.commands import capped, finish, read_lines, write_lines
from tests.kit import ALICE, HOUSE_KEY, Chain, app, bet, genesis, signed
from tests.node_tables import change, dump_tables, import_options, write_tables
from zbc_apps.chain.chain_files import write_chain
from zbc_apps.tools import Producer

GROSS = "--rules", '{"envelope": "gross", "envelope_window": 8}'


@pytest.fixture
def node(generated, tmp_path):
    return write_tables(generated, tmp_path / "node #1?.db")


@pytest.fixture
def run_import(ask, generated, tmp_path):
    def run(source, *options, status=0):
        options = [*import_options(generated, tmp_path), *GROSS, *options]
        return ask("import", source, tmp_path / "chain", *options, status=status)

    return run


def test_an_sqlite_file_replays_to_the_same_root_and_is_not_changed(ask, run_import, node, ledger, root, tmp_path):
    before = node.read_bytes()
    report = run_import(node, "--proof-column", "vrf", "--recorded", tmp_path / "payouts")
    assert (report["height"], report["bets"], node.read_bytes()) == (40, 320, before)
    pending = len(ask("bets", "--db", ledger, "--status", "pending")["bets"])
    assert report["warnings"] == [f"{pending} bets are not finished, so their payouts are not recorded"]
    assert ask("replay", tmp_path / "chain", "--expect", tmp_path / "payouts")["root"] == root
    assert len(read_lines(tmp_path / "payouts")) > 250


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"blob": lambda data: f"X'{data.hex().upper()}'", "delimiter": ";", "encoding": "utf-8-sig"},
        {"blob": lambda data: f"\\x{data.hex()}", "delimiter": "\t", "encoding": "utf-16"},
        {"blob": lambda data: data.decode() if data.isdigit() else base64.b64encode(data).decode(), "delimiter": "|"},
    ],
)
def test_a_folder_of_dumps_does_too(ask, run_import, node, root, tmp_path, form):
    assert "--trust" in run_import(dump_tables(node, tmp_path / "dumps", **form))["warnings"][0]
    assert ask("replay", tmp_path / "chain", "--trust")["root"] == root


def test_the_older_names_are_known_and_others_can_be_given(ask, run_import, node, root, tmp_path):
    change(
        node,
        """ALTER TABLE zbc_transaction RENAME COLUMN height TO block_height;
        ALTER TABLE zbc_transaction RENAME TO "transaction";
        ALTER TABLE main_block RENAME COLUMN block_seed TO "the ""seed";
        ALTER TABLE main_block RENAME TO chain; DROP TABLE app""",
    )
    assert "--table blocks=NAME" in run_import(node, status=2)["error"]
    assert "--column blocks.block_seed=NAME" in run_import(node, "--table", "blocks=chain", status=2)["error"]
    run_import(node, "--table", "blocks=chain", "--column", 'blocks.block_seed=the "seed')
    assert ask("replay", tmp_path / "chain", "--trust")["root"] == root


def test_an_early_last_block_records_only_winnings(ask, run_import, node, tmp_path):
    run_import(node, "--to", 20, "--recorded", tmp_path / "payouts")
    assert ask("replay", tmp_path / "chain", "--trust", "--expect", tmp_path / "payouts")["height"] == 20
    assert {tuple(payout) for payout in read_lines(tmp_path / "payouts")} == {("app_id", "payout")}


@pytest.fixture
def two_sessions(tmp_path):
    """A loss placed in block 3 and drawn in 5, which stays in the window through 10; and another placed in 15."""
    chain = Chain(genesis(envelope_window=8))
    for idle in (2, 11):
        chain.idle(idle)
        chain.add(chain.lucky(wins=False))
    chain.idle(10)
    write_chain(tmp_path / "true", chain.genesis, chain.blocks)
    return write_tables(tmp_path / "true", tmp_path / "node")


@pytest.mark.parametrize(("start", "would_do"), [(2, 2), (3, 2), (9, 2), (10, 10), (14, 14), (15, 14), (22, 22)])
def test_a_start_among_open_bets_is_refused_for_one_that_would_do(ask, two_sessions, tmp_path, start, would_do):
    command = "import", two_sessions, tmp_path / "chain", "--pool", 1000, *GROSS
    if start != would_do:
        assert f"--from {would_do} would do" in ask(*command, "--from", start, status=2)["error"]
    ask(*command, "--from", would_do)
    assert ask("replay", tmp_path / "chain", "--trust")["applied"] == 25 - would_do


def test_tables_that_start_late_need_the_genesis_hash_and_a_quiet_block(ask, two_sessions, tmp_path):
    change(two_sessions, "DELETE FROM main_block WHERE height < 5")
    command = "import", two_sessions, tmp_path / "chain", "--pool", 1000, *GROSS
    assert "--genesis-hash" in ask(*command, status=2)["error"]
    command += "--genesis-hash", genesis().genesis_hash.hex()
    assert "--from 10 would do" in ask(*command, status=2)["error"]
    change(two_sessions, "UPDATE app SET owed_payout = 1 WHERE created_height = 3")
    assert "No block in these tables" in ask(*command, "--from", 12, status=2)["error"]
    change(two_sessions, "DROP TABLE app")
    assert "no app table" in ask(*command, "--from", 12, status=2)["error"]


def test_the_envelope_comes_from_the_app_table_or_is_asked_for(ask, generated, node, tmp_path):
    first, *blocks = read_lines(generated)
    true = write_lines(tmp_path / "true", [first | {"rules": {"envelope": "net", "envelope_window": 8}}, *blocks])
    net, options = write_tables(true, tmp_path / "net"), import_options(generated, tmp_path)
    window = "--rules", json.dumps({"envelope_window": 8})
    assert "which envelope" in ask("import", node, tmp_path / "chain", *options, *window, status=2)["error"]
    assert ask("import", net, tmp_path / "chain", *options, *window)["envelope"] == "net"
    assert ask("replay", tmp_path / "chain", "--trust")["root"] == ask("replay", true)["root"]

    ask("import", net, tmp_path / "wrong", *options, *GROSS, "--recorded", tmp_path / "payouts")
    assert (
        "paid is" in ask("replay", tmp_path / "wrong", "--trust", "--expect", tmp_path / "payouts", status=10)["error"]
    )
    change(net, "DROP TABLE app")
    assert "which envelope" in ask("import", net, tmp_path / "chain", *options, *window, status=2)["error"]


@pytest.mark.parametrize(
    "twice",
    [
        ("--pool", 1),
        ("--table", "apps=a", "--table", "apps=app"),
        ("--column", "blocks.proof=a", "--proof-column", "vrf"),
    ],
)
def test_nothing_is_named_twice(run_import, node, twice):
    assert "twice" in run_import(node, *twice, status=2)["error"]


def capped_refusal(source, *options):
    output = finish("import", source, source.with_name("chain"), "--pool", 1, *options, preexec_fn=capped)
    assert output.status == 2
    return output.err


@pytest.mark.parametrize("bomb", ["empty objects", "newlines", "columns"])
def test_a_huge_table_of_deposits_is_refused_under_a_cap_on_memory_and_time(node, tmp_path, bomb):
    make, limit = BOMBS[bomb]
    (tmp_path / "bomb").write_bytes(make())
    assert f"limit of {limit}" in capped_refusal(node, "--deposits", tmp_path / "bomb")


def test_a_dump_of_blank_lines_is_refused_under_a_cap_on_memory_and_time(node, tmp_path):
    dumps = dump_tables(node, tmp_path / "dumps")
    (dumps / "app.csv").rename(dumps / "app.csv.gz").write_bytes(repeated(b"id,app_type,status,created_height", b"\n"))
    assert "blank lines are over the limit of 2,000,000 (limit_exceeded)" in capped_refusal(dumps)


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("DELETE FROM main_block WHERE height = 7", "block 7 is missing"),
        ("INSERT INTO main_block (height) VALUES (7)", "block 7 is there more than once"),
        ("DELETE FROM main_block WHERE height = 40", "block 40 is missing"),
        ("DELETE FROM node_registry WHERE height = 0", "has no owner"),
        ("UPDATE main_block SET block_seed = '!' WHERE height = 7", "height 7: block_seed"),
        (
            "UPDATE zbc_transaction SET fee = 1 WHERE height = 7 AND transaction_index = 2",
            "in block 7: its row does not",
        ),
        ("UPDATE zbc_transaction SET signature = NULL, multisig_child = 1 WHERE height = 7", "multisignature"),
        ("DELETE FROM zbc_transaction WHERE height = 7", "of block 7 has no transaction"),
    ],
)
def test_whatever_is_lost_is_named_and_no_file_is_written(run_import, node, tmp_path, script, named):
    change(node, script)
    assert named in run_import(node, "--recorded", tmp_path / "payouts", status=2)["error"]
    assert not {"chain", "payouts"} & {path.name for path in tmp_path.iterdir()}


def test_lost_bets_can_be_left_out_by_name(run_import, node):
    change(node, "UPDATE zbc_transaction SET fee = 1 WHERE height = 7 AND transaction_index = 2")
    report = run_import(node, "--skip-lost-bets")
    assert (report["bets"], len(report["lost"])) == (319, 1)


def test_a_key_that_changes_hands_has_its_new_owner_from_the_next_block(ask, tmp_path):
    chain = Chain()
    chain.add(bet())
    chain.add()
    chain.idle(producer=Producer(HOUSE_KEY, ALICE.account))
    chain.add()
    write_chain(tmp_path / "true", chain.genesis, chain.blocks)
    ask("import", write_tables(tmp_path / "true", tmp_path / "node"), tmp_path / "chain", "--pool", 1000, *GROSS)
    assert ask("replay", tmp_path / "chain", "--trust")["root"] == chain.module.tip.root.hex()


def test_the_source_is_never_overwritten_or_created(ask, node, generated, tmp_path):
    for outputs in ([node], [f"{node}-wal"], [tmp_path / "chain", "--recorded", node], ["same", "--recorded", "same"]):
        assert "other files" in ask("import", node, *outputs, "--pool", 1, *GROSS, "--force", status=2)["error"]
    assert "no file or folder" in ask("import", tmp_path / "none", tmp_path / "chain", "--pool", 1, status=2)["error"]
    assert "SQLite" in ask("import", generated, tmp_path / "chain", "--pool", 1, status=2)["error"]


def test_a_game_whose_bets_are_all_no_ops_stands_out(ask, cli, tmp_path):
    chain = Chain()
    chain.add(bet("slots"), *(signed(app("dice under")._replace(params=b"\0"), nonce=nonce) for nonce in range(3)))
    write_chain(tmp_path / "chain", chain.genesis, chain.blocks)
    assert ask("replay", tmp_path / "chain")["noops"] == {"dice": {"malformed_bet": 3}}
    assert "Warning: 3 of 3 dice bets were malformed_bet no-ops" in cli("replay", tmp_path / "chain").out


def test_differences_in_recorded_events_are_tallied_by_game(ask, generated, ledger, tmp_path):
    coins = {each["app_id"] for each in ask("bets", "--db", ledger, "--game", "coin")["bets"]}
    events = read_lines(generated.parent / "events")
    wrong = [event for event in events if event["event"] == "drawn" and event["app_id"] in coins]
    for event in wrong:
        event["amount"] = str(int(event["amount"]) + 1)
    tally = ask("replay", generated, "--expect", write_lines(tmp_path / "events", events), status=10)["differences"]
    assert {game: counts["differ"] for game, counts in tally.items() if counts["differ"]} == {"coin": len(wrong)}


def test_an_import_with_no_deposits_says_that_its_pools_lack_them(ask, generated, tmp_path):
    node, options = write_tables(generated, tmp_path / "node.db"), import_options(generated, tmp_path)
    for name, given, said in (("with", options, False), ("without", options[2:], True)):
        reply = ask("import", node, tmp_path / name, *given, "--rules", '{"envelope": "gross"}')
        assert any("--deposits" in warning for warning in reply["warnings"]) == said
