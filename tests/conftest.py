import json
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.commands import Output, read_lines, write_lines
from zbc_apps.cli.main import run
from zbc_apps.ledger.binding import plyvel

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

# A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def shared():
    """Other people's records, which the project does not carry."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the outside test data is not in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def shared_json(shared):
    return lambda name: json.loads((shared / name).read_text())


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command in this process. A bug raises, instead of becoming exit code 1."""
    monkeypatch.setenv("ZBC_APPS_DEBUG", "1")

    def command(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Output(status, *capsys.readouterr())

    return command


@pytest.fixture
def ask(cli):
    """Runs a command with --json, checks its exit code, and gives its object."""

    def command(*arguments, status=0):
        output = cli(*arguments, "--json")
        reply = json.loads(output.out)
        assert (output.status, reply["success"], reply.get("exit_code", 0)) == (status, status == 0, status), reply
        return reply

    return command


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """A lifelike chain file of 40 blocks, with its ledger and its events beside it. Do not change them."""
    chain = tmp_path_factory.mktemp("generated") / "chain.jsonl"
    assert run(["generate", str(chain), "--blocks", "40", "--bets", "8", "--seed", "1"]) == 0
    assert run(["replay", str(chain), "--db", str(chain.parent / "db"), "--events", str(chain.parent / "events")]) == 0
    return chain


@pytest.fixture(scope="session")
def indebted(tmp_path_factory, generated):
    """The same blocks, under rules that leave many debts and let a rollback reach only five blocks."""
    first, *blocks = read_lines(generated)
    first["rules"] |= {"envelope": "net", "envelope_window": 1, "rollback_depth": 5}
    chain = write_lines(tmp_path_factory.mktemp("indebted") / "chain.jsonl", [first, *blocks])
    assert run(["replay", str(chain), "--db", str(chain.parent / "db")]) == 0
    return chain


@pytest.fixture
def ledger(generated):
    return generated.parent / "db"


@pytest.fixture
def root(ask, ledger):
    return ask("pool", "--db", ledger)["root"]


@pytest.fixture
def host_database(tmp_path):
    with plyvel.DB(str(tmp_path / "host"), create_if_missing=True) as database:
        yield database
