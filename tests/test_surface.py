"""Programs written against a release keep working."""

import re

import pytest

from scripts.surface import listing
from tests.commands import PROJECT

RELEASES = sorted((PROJECT / "tests" / "fixtures" / "releases").glob("*.txt"))


def broken_promises(released, current):
    """Lines that are no longer true, and anything newly required of a call that already existed."""
    relaxed = {re.sub(r", by default .*", "", line).replace(" takes ", " requires ") for line in current}
    lost = [line for line in released if line not in current and line not in relaxed]
    callers = {line.removesuffix("()") for line in released}
    demands = [line for line in current if " requires " in line and line not in released]
    return lost + [line for line in demands if line.partition(" requires ")[0].removesuffix("()") in callers]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_nothing_that_was_released_is_lost(release):
    assert broken_promises(release.read_text().splitlines(), listing()) == []


@pytest.mark.parametrize(
    "line",
    [
        "zbc_apps.Module.rollback",
        "zbc_apps.Module.pick() requires timestamp at 2",
        "zbc_apps.tools.sign_bet() takes plays by keyword, by default 1",
        "zbc-apps replay takes --trust as a flag",
        "pipe operation quote",
        "GET /api/v1/pool",
    ],
)
def test_losing_any_kind_of_promise_is_noticed(line):
    released = RELEASES[0].read_text().splitlines()
    assert broken_promises(released, [each for each in listing() if each != line]) == [line]


def test_a_new_required_argument_is_noticed():
    demand = "zbc_apps.Module.rollback() requires reason by keyword"
    assert broken_promises(RELEASES[0].read_text().splitlines(), [*listing(), demand]) == [demand]
