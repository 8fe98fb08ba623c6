"""Standard streams that are closed, or that nobody reads."""

import os
import subprocess

import pytest

from tests.commands import ZBC_APPS


def run_with_no_reader(stream, *arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as unread:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: unread}
        return subprocess.run([*ZBC_APPS, *map(str, arguments)], **streams)


@pytest.mark.parametrize(
    "command", [["odds"], ["odds", "--json"], ["--help"], ["generate", "-"], ["nope", "--json"]], ids=str
)
def test_output_that_nobody_reads_ends_the_command_quietly(command):
    done = run_with_no_reader("stdout", *command)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_error_that_nobody_reads_keeps_its_exit_code(tmp_path):
    assert run_with_no_reader("stderr", "pool", "--db", tmp_path).returncode == 7


@pytest.mark.parametrize("closed", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_replay_carries_on_with_its_streams_closed(ask, generated, root, tmp_path, closed):
    command = ["sh", "-c", f'exec "$@" {closed}', "sh", *ZBC_APPS, "replay", generated, "--db", tmp_path, "--jobs", "2"]
    assert subprocess.run(command, capture_output=True).returncode == 0
    assert ask("audit", "--db", tmp_path)["root"] == root
