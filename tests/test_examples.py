import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

from tests.commands import PROJECT, read_lines, write_lines
from tests.kit import Chain, app_id
from zbc_apps import Module
from zbc_apps.tools import format_amount, parse_amount


def test_the_example_host_ends_a_forked_chain_at_the_root_of_a_straight_replay(ask, tmp_path):
    command = [sys.executable, PROJECT / "examples" / "host_node.py", tmp_path / "host"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[1:3] == [
        "refused: insufficient balance for the stake of 15.00 ZBC and the fee of 0.025 ZBC",
        "block 2: stake",
    ]
    assert lines[-3].startswith("still at block 4: block 5 is invalid (bad_seed)")
    replayed = ask("replay", tmp_path / "host" / "ours" / "chain.jsonl", "--db", tmp_path / "db")
    assert (replayed["height"], f"root {replayed['root']}") == (5, lines[-1])
    (placed,) = ask("bets", "--db", tmp_path / "db")["bets"]
    left = parse_amount("20") - sum(int(placed[key]) for key in ("stake", "fee")) + int(placed["paid"])
    assert lines[-2] == f"after a restart at block 5, Alice has {format_amount(left)}"


def test_the_asyncio_host_keeps_the_right_balances_through_a_restart_and_a_restore(
    ask, generated, ledger, root, tmp_path
):
    def run(chain):
        command = [sys.executable, PROJECT / "examples" / "host_asyncio.py", tmp_path / "host", chain]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    db, records = tmp_path / "host" / "ledger", read_lines(generated)
    run(write_lines(tmp_path / "part", records[:11]))
    run(write_lines(tmp_path / "part", records[:21]))
    digest = ask("snapshot", "export", tmp_path / "backup", "--db", db, "--state-only")["digest"]
    shutil.rmtree(db)
    ask("snapshot", "import", tmp_path / "backup", "--db", db, "--digest", digest)
    assert run(generated) == f"height 40, root {root}\n"
    with (
        closing(sqlite3.connect(tmp_path / "host" / "bank.sqlite")) as bank,
        Module(shutil.copytree(ledger, tmp_path / "right")) as right,
    ):
        held = bank.execute("SELECT account, token, amount FROM balances WHERE amount").fetchall()
        accounts = right.genesis.balances
        assert set(held) == {
            (account, *each) for account in accounts for each in right.read().balances(account).items()
        }


def test_the_readmes_embedding_runs_as_printed(generated, root, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)
    (tmp_path / "chain.jsonl").write_bytes(generated.read_bytes())
    for _ in range(2):
        output = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
        assert root in output.stdout
    assert len(code.splitlines()) < 20


def test_the_worked_bet_has_the_modules_numbers():
    chain, page = Chain(), (PROJECT / "docs" / "rules.md").read_text()
    chain.add(transaction := chain.lucky("dice lucky 7", 300_000_001, plays=3))
    chain.idle(3)
    receipt = chain.module.read().receipt(app_id(transaction))
    facts = [receipt["app_id"], receipt["transaction_hash"][:16], receipt["draw"]["seed"]]
    facts += [f"| {play['word']} | {play['text']} |" for play in receipt["draw"]["plays"]]
    pools = {point.height: point for point in chain.module.read().pool_history()}
    for height, amount in chain.bet(transaction).instalments:
        facts.append(f"| {height} | 300,000,001 | {amount:,} | {pools[height].owed:,} | {pools[height].balance:,} |")
    assert (len(facts), [fact for fact in facts if fact not in page]) == (8, [])
