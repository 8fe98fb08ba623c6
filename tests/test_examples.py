import re
import subprocess
import sys

from tests.commands import PROJECT


def test_the_example_host_ends_a_forked_chain_at_the_root_of_a_straight_replay(ask, tmp_path):
    command = [sys.executable, PROJECT / "examples" / "host_node.py", tmp_path / "host"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[:2] == ["left out: insufficient balance for the stake of 1500000000", "block 1: stake"]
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
