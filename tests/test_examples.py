import re
import subprocess
import sys

from tests.commands import PROJECT
from tests.kit import Chain, app_id


def test_the_example_host_ends_a_forked_chain_at_the_root_of_a_straight_replay(ask, tmp_path):
    command = [sys.executable, PROJECT / "examples" / "host_node.py", tmp_path / "host"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[:2] == [
        "left out: insufficient balance for the stake of 15.00 ZBC and the fee of 0.025 ZBC",
        "block 1: stake",
    ]
    assert sum(line.startswith("block 3: drawn") for line in lines) == 2
    replayed = ask("replay", tmp_path / "host" / "chain.jsonl")
    assert (replayed["height"], f"root {replayed['root']}") == (4, lines[-1])


def test_the_readmes_embedding_runs_as_printed(generated, root, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)
    (tmp_path / "chain.jsonl").write_bytes(generated.read_bytes())
    for _ in range(2):
        output = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
        assert root in output.stdout
    assert len(code.splitlines()) < 20


def test_the_worked_bet_has_the_modules_numbers():
    chain, page = Chain(), (PROJECT / "docs" / "worked-bet.md").read_text()
    chain.add(transaction := chain.lucky("dice lucky 7", 300_000_001, plays=3))
    chain.idle(3)
    receipt = chain.module.read().receipt(app_id(transaction))
    facts = [receipt["app_id"], receipt["transaction_hash"][:16], receipt["draw"]["seed"]]
    facts += [f"| {play['word']} | {play['text']} |" for play in receipt["draw"]["plays"]]
    pools = {point.height: point for point in chain.module.read().pool_history()}
    for height, amount in chain.bet(transaction).instalments:
        facts.append(f"| {height} | 300,000,001 | {amount:,} | {pools[height].owed:,} | {pools[height].balance:,} |")
    assert (len(facts), [fact for fact in facts if fact not in page]) == (8, [])
