"""plyvel and plyvel-next are interchangeable."""

import json
import os
import subprocess

import pytest

from tests.commands import PROJECT, read_lines, write_lines
from tests.kit import Chain, bet, flip
from zbc_apps import HostDatabase, Module, StorageError
from zbc_apps.ledger.binding import plyvel


@pytest.fixture
def other():
    """Runs Python in an environment with the other binding. `make test-newest` names one."""
    if "OTHER_PYTHON" not in os.environ:
        pytest.skip("OTHER_PYTHON names no second environment")

    def run(*arguments):
        command = [os.environ["OTHER_PYTHON"], *map(str, arguments)]
        return subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, check=True).stdout.strip()

    if run("-c", "from zbc_apps.ledger.binding import plyvel; print(plyvel.__name__)") == plyvel.__name__:
        pytest.skip("OTHER_PYTHON has the same binding")
    return run


def test_the_two_bindings_take_turns_at_one_ledger(ask, other, generated, root, tmp_path):
    def ask_other(*arguments):
        return json.loads(other("-m", "zbc_apps", *arguments, "--json"))

    for height, run in ((10, ask), (20, ask_other), (30, ask), (40, ask_other)):
        part = write_lines(tmp_path / "part", read_lines(generated)[: height + 1])
        assert run("replay", part, "--db", tmp_path / "db")["applied"] == 10
    assert ask("audit", "--db", tmp_path / "db")["root"] == ask_other("audit", "--db", tmp_path / "db")["root"] == root


@pytest.mark.parametrize("name", ["plyvel", "plyvel_next"])
def test_a_host_may_open_its_database_with_either(name, tmp_path):
    binding = pytest.importorskip(name, reason=f"{name} is not installed for this Python")
    with binding.DB(str(tmp_path), create_if_missing=True, compression=None) as database:
        chain = Chain(location=HostDatabase(database, b"apps/"))
        with database.write_batch(transaction=True) as batch:
            chain.module.apply_block(chain.next_block(bet()), batch)
        assert chain.pool().open_bets == 1
        database.compact_range()
    (table,) = tmp_path.glob("*.ldb")
    table.write_bytes(flip(table.read_bytes(), 20))
    with binding.DB(str(tmp_path)) as database, pytest.raises(StorageError, match="damaged"):
        Module(HostDatabase(database, b"apps/"))
