import csv
import io
import json
import os
import subprocess
import sys

import pytest

from tests.commands import finish, start, write_lines
from tests.kit import ALICE, ALICE_NODE, FEE, GENESIS_HASH, NOW, POOL, Chain, app_id, bet, genesis
from zbc_apps import ZBC, InputError, Module, Upgrade
from zbc_apps.chain.chain_files import block_record, genesis_record
from zbc_apps.chain.payload import transaction_payload
from zbc_apps.cli.listing import spreadsheet_cell
from zbc_apps.cli.main import COMMANDS
from zbc_apps.errors import quoted, without_keys
from zbc_apps.tools import parse_amount, pools_json
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import COIN

KEY = sha3(b"alice").hex()


@pytest.fixture
def funded(tmp_path):
    Module(tmp_path / "db", genesis(balances={ALICE.account: {ZBC: 3 * COIN}})).close()
    return tmp_path / "db"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_names_a_bad_option(ask, cli, command):
    assert "Usage: zbc-apps" in cli(command, "--help").out
    assert ask(command, "--no-such-option", status=2)["error_class"] == "usage"


def test_help_and_bet_load_nothing_heavy(ledger, monkeypatch):
    monkeypatch.setenv("ZBC_KEY", KEY)
    heavy = "{'numpy', 'rich', 'fastapi', 'coincurve', 'httpx'}"
    program = (
        f"import sys; from zbc_apps.cli.main import run; run(sys.argv[1:]); sys.exit(bool({heavy} & set(sys.modules)))"
    )
    for arguments in (["--help"], ["bet", "1", "--db", ledger], ["sign", "slots", "--stake", "1", "--db", ledger]):
        assert subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True).returncode == 0


def test_bet_loads_no_other_query_and_nothing_that_applies_blocks(ask, ledger):
    (row,) = ask("bets", "--db", ledger, "--limit", 1)["bets"]
    output = finish("bet", row["app_id"], "--db", ledger, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (output.status, "zbc_apps.host.reader" in output.err) == (0, True)
    assert [name for name in ("analysis.queries", "host.module", "chain.source") if name in output.err] == []


def test_a_missing_or_binary_file_gives_a_message_and_no_traceback(tmp_path):
    (tmp_path / "junk").write_bytes(b"\x1b[2J\x00\x01" * 9)
    for path, cause in (
        (tmp_path / "absent", "No such file"),
        (tmp_path, "Is a directory"),
        (tmp_path / "junk", "line 1"),
    ):
        output = finish("replay", path)
        assert (output.status, output.out) == (2, "")
        assert cause in output.err
        assert "\x1b" not in output.err


def test_a_closed_pipe_ends_a_listing_quietly(ledger):
    with start("bets", "--db", ledger, "--format", "jsonl", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_bet_tells_its_whole_story(ask, cli, tmp_path):
    chain = Chain(genesis(envelope_window=6, cap_basis_points=10_000), tmp_path)
    winner, no_op = chain.lucky("lottery 7", 10 * COIN, where=lambda app_id: app_id < 0), bet(stake=POOL)
    chain.add(winner, no_op, chain.lucky("lottery 7", 10 * COIN + 1))
    chain.idle(3)
    chain.add(deferred := bet("slots", 9, plays=3))
    chain.idle(3, producer=ALICE_NODE)
    chain.module.close()
    receipt, story = ask("bet", app_id(winner), "--db", tmp_path), cli("bet", app_id(winner), "--db", tmp_path).out
    assert receipt == ask("bet", "0x" + sha3(winner).hex().upper(), "--db", tmp_path)
    for part in (
        "lottery 7",
        "number 7",
        "won 900.00 ZBC",
        "gross envelope",
        *map(receipt["draw"].get, ("seed", "hashed_bytes", "r")),
    ):
        assert part in story
    assert "bet too large for the apps pool" in cli("bet", app_id(no_op), "--db", tmp_path).out
    assert "blocks 7 to 8, which the bettor's own node produced" in cli("bet", app_id(deferred), "--db", tmp_path).out
    assert [ask("bet", app_id(each), "--db", tmp_path)["winnings"] for each in (no_op, deferred)] == ["0", "0"]
    assert ask("bet", -1, "--db", tmp_path, status=7)["error_class"] == "not_found"
    assert "the debts in ZBC exceed the balance" in cli("pool", "--db", tmp_path).out


@pytest.mark.parametrize(
    ("transaction", "status", "text"),
    [
        (bet(stake=4 * COIN), 4, "insufficient balance"),
        (bet(fee=FEE - 1), 5, "fee too low"),
        (bet(stake=POOL), 6, "bet too large for the apps pool"),
        (b"\x01\0\0\0", 6, "not a solo bet"),
        (b"\x18", 6, "does not parse"),
    ],
)
def test_check_refuses_with_zoobcs_exit_codes_and_texts(ask, funded, transaction, status, text):
    assert text in ask("check", transaction.hex(), "--db", funded, "--now", NOW, status=status)["error"]


def test_check_takes_hex_or_the_apis_json(ask, funded):
    for text in (f"0x{bet().hex().upper()}\n", json.dumps(transaction_payload(bet()))):
        assert ask("check", text, "--db", funded, "--now", NOW)["app_id"] == str(app_id(bet()))
    assert ask("check", bet().hex(), "--db", funded, status=6)["code"] == "expired_transaction"


def test_a_quote_gives_the_largest_stake_and_the_rounded_win(ask, cli, funded):
    assert ask("quote", "roulette", "red", "--db", funded)["max_stake"] == "138888888"
    quote = ask("quote", "coin", "heads", "--stake", "0.00000105", "--plays", 2, "--db", funded)
    assert [quote[key] for key in ("play_stake", "play_winnings", "winnings", "paid_at_once")] == [
        "52",
        "102",
        "204",
        "105",
    ]
    assert ask("quote", "slots", "--token", -5, "--db", funded)["max_stake"] == "0"
    assert "would be refused" in cli("quote", "slots", "--stake", 2, "--db", funded).out
    assert "extra_games" in ask("quote", "plinko", 8, "low", "--db", funded, status=2)["error"]


def test_sign_builds_a_bet_that_check_admits(ask, cli, funded, monkeypatch, tmp_path):
    monkeypatch.setenv("ZBC_KEY", KEY)
    signed = cli("sign", "roulette", "red", "--stake", "1.25", "--plays", 10, "--db", funded)
    assert ask("check", signed.out, "--db", funded)["app_id"]
    monkeypatch.delenv("ZBC_KEY")
    (tmp_path / "key").write_bytes(f"0x{KEY.upper()}\r\n".encode("utf-16"))
    arguments = "coin", "heads", "--stake", 1, "--genesis", GENESIS_HASH.hex(), "--timestamp", NOW
    assert ask("sign", *arguments, "--key-file", tmp_path / "key")["transaction_bytes"] == bet().hex()
    assert ask("sign", *arguments, "--key-file", tmp_path / "key", "--account-type", "polkadot")["address"].startswith(
        "1"
    )


@pytest.mark.parametrize(("key", "flags"), [(KEY, []), (KEY[:-1], []), (KEY + "z", []), ("", ["--key-file", KEY])])
def test_the_key_is_never_printed(cli, monkeypatch, key, flags):
    monkeypatch.setenv("ZBC_KEY", key)
    for json_flag in ([], ["--json"]):
        output = cli("sign", "slots", "--stake", 1, "--genesis", GENESIS_HASH.hex(), *flags, *json_flag)
        assert output.status == (0 if key == KEY else 2)
        assert KEY[:20] not in output.out + output.err


@pytest.mark.parametrize(
    "command",
    [
        "sign coin heads ZBC_KEY={} --stake 1",
        "sign coin heads --stake {}",
        "sign coin heads --stake 1 --token {}",
        "sign coin heads --stake 1 --message my-{}",
        "sign coin heads --stake 1 --account-type {}",
        "sign coin heads --stake 1 --timeout {}",
        "sign coin heads --stake 1 --{}",
        "pool {}",
        "{}",
        "replay {}",
        "quote {}",
        "bet {}",
        "check {}z",
        "bets --game {}",
    ],
)
def test_no_message_repeats_what_could_be_a_key(cli, funded, monkeypatch, command):
    monkeypatch.setenv("ZBC_KEY", KEY)
    output = cli(*command.format(KEY).split(), "--db", funded)
    assert output.status in (2, 7)
    assert [at for at in range(56) if KEY[at : at + 8] in output.out + output.err] == []


def test_a_quoted_value_loses_a_key_wherever_it_stands_and_other_text_loses_only_a_typed_one():
    for value in (KEY[:-1], "x" * 70 + KEY.upper(), KEY + "x" * 70, [KEY], {"key": KEY}):
        assert [at for at in range(56) if KEY[at : at + 8] in quoted(value).lower()] == []
    with pytest.raises(InputError, match=f"'{KEY[:6]}...{KEY[-4:]}' is not an amount"):
        parse_amount(KEY)
    assert without_keys(f"{KEY} {GENESIS_HASH.hex()}", typed=f"--db={KEY.upper()}").endswith(GENESIS_HASH.hex())
    assert KEY not in without_keys(f"no file {KEY}", typed=f"--db={KEY.upper()}")


@pytest.mark.parametrize(("blocks", "fee"), [(0, FEE), (1, FEE), (2, COIN), (3, COIN), (4, None)])
def test_sign_pays_the_next_blocks_fee_and_a_large_one_only_if_told(ask, monkeypatch, tmp_path, blocks, fee):
    monkeypatch.setenv("ZBC_KEY", KEY)
    chain = Chain(genesis(upgrades=[Upgrade(3, min_fee=COIN), Upgrade(5, min_fee=COIN + 1)]), tmp_path / "db")
    for _ in range(blocks):
        chain.add()
    chain.module.close()
    file = write_lines(tmp_path / "chain", [genesis_record(chain.genesis), *map(block_record, chain.blocks)])
    for source in (("--db", tmp_path / "db"), ("--genesis", file)):
        reply = ask("sign", "slots", "--stake", 1, *source, status=0 if fee else 2)
        assert reply["payload"]["fee"] == fee if fee else "--fee" in reply["error"]


def test_the_pools_warnings_reach_python_too():
    chain = Chain(genesis(cap_basis_points=10_000))
    assert pools_json(chain.module.read())["warnings"] == []
    chain.add(chain.lucky("lottery 7", 10 * COIN), chain.lucky("lottery 7", 10 * COIN + 1))
    chain.idle()
    (warning,) = pools_json(chain.module.read())["warnings"]
    assert warning.startswith("the debts in ZBC exceed the balance")


def test_bets_are_written_to_no_file_that_must_be_kept_and_under_no_false_name(ask, funded, tmp_path):
    for name in (funded / "CURRENT", tmp_path / "bets.xlsx"):
        ask("bets", "--db", funded, "-o", name, status=2)
    assert not (tmp_path / "bets.xlsx").exists()
    ask("bets", "--db", funded, "-o", tmp_path / "bets.csv")
    assert (tmp_path / "bets.csv").read_text().startswith("app_id,")


def test_bets_are_filtered_and_listed_in_each_form(ask, cli, ledger):
    everything = ask("bets", "--db", ledger)["bets"]
    sample = next(row for row in everything if row["status"] == "paid")
    for flag, key in (("--account", "address"), ("--game", "game"), ("--status", "status")):
        listed = cli("bets", "--db", ledger, flag, sample[key], "--format", "jsonl").out.splitlines()
        assert list(map(json.loads, listed)) == [row for row in everything if row[key] == sample[key]]
    assert len(cli("bets", "--db", ledger, "--from", 3, "--to", 4).out.splitlines()) == 1 + 16
    rows = list(csv.DictReader(io.StringIO(cli("bets", "--db", ledger, "--format", "csv").out)))
    assert [row["app_id"] for row in rows] == ["'" + row["app_id"] for row in everything]
    assert list(rows[0]) == list(everything[0])
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())


@pytest.mark.parametrize(
    ("value", "cell"),
    [("=1+1", "'=1+1"), (-7, "'-7"), (10**15, "'1000000000000000"), (10**14, str(10**14)), (None, "")],
)
def test_a_spreadsheet_neither_runs_nor_rounds_a_cell(value, cell):
    assert spreadsheet_cell(value) == cell


def test_stats_put_the_realised_return_beside_the_exact_one(ask, cli, tmp_path):
    chain = Chain(location=tmp_path)
    bets = [bet(stake=10_000, plays=100, nonce=nonce) for nonce in range(100)]
    chain.add(*bets, bet(stake=0))
    chain.add(bet("slots"))
    chain.add()
    realised = sum(chain.bet(each).winnings for each in bets) / 10**6
    chain.module.close()
    (row,) = ask("stats", "--db", tmp_path)["stats"]
    assert (row["game"], row["bets"], row["realised_return"], row["exact_return"]) == (
        "coin",
        100,
        realised,
        pytest.approx(0.99),
    )
    assert row["interval_95"] == pytest.approx([realised - 0.0194, realised + 0.0194], abs=1e-4)
    assert "99.00%" in cli("stats", "--db", tmp_path).out
