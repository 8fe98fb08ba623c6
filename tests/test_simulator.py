"""A few seeds of the simulator, and proof that it catches the faults that it was built for."""

import pytest

from tests.simulator.run import Violation, simulate
from zbc_apps.host import banking
from zbc_apps.ledger import continuity, directory


@pytest.mark.parametrize("seed", range(1, 7))
def test_every_node_ends_with_the_models_root_and_balances(seed):
    counts = simulate(seed)
    assert counts["node-blocks"] > 400
    assert counts["crashes"] > 0


def first_violation():
    for seed in range(1, 30):
        try:
            simulate(seed)
        except Violation as violation:
            return str(violation)
    return "none"


def test_it_catches_the_recovery_that_minted(monkeypatch):
    monkeypatch.setattr(banking._Plain, "check_level", lambda self, rolling_back: None)
    monkeypatch.setattr(banking._Plain, "catch_up", lambda self, after: None)
    assert first_violation().startswith(("the supply", "the balances"))


def test_it_catches_a_hole_in_the_history(monkeypatch):
    monkeypatch.setattr(directory, "check_manifest", lambda path: None)
    monkeypatch.setattr(continuity, "check_markers", lambda state: None)
    violation = first_violation()
    assert "shorter history" in violation or "opened as whole" in violation


def test_a_seed_repeats_its_run():
    assert simulate(9) == simulate(9)
