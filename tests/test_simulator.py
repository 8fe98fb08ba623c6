"""A few seeds of the simulator, and proof that it finds the faults that it was built for when each is put back."""

import os
import re

import pytest

from tests.simulator import nodes
from tests.simulator.faults import Violation
from tests.simulator.run import KINDS, simulate
from zbc_apps import AppsError, ChainWriter
from zbc_apps.chain import output
from zbc_apps.host import banks, draft
from zbc_apps.interop import session
from zbc_apps.ledger import change, database, directory, schema
from zbc_apps.ledger.records import BankLink


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_every_node_ends_with_the_models_root_and_balances(seed):
    counts = simulate(seed, KINDS[:5])
    assert counts["node-blocks"] > 400
    assert counts["crashes"] > 0


def test_a_seed_repeats_its_run():
    assert simulate(9, KINDS[:5], rounds=40) == simulate(9, KINDS[:5], rounds=40)


def attach_any_bank(staged, kind, sequence, at):
    if not (link := staged.state.get(schema.BANK)) or link.kind != kind:
        staged.put(schema.BANK, BankLink(kind, 0, 0, staged.state.tip.height))


def cut_to_the_tip(writer, apps, keep_level=ChainWriter.keep_level):
    writer._highest = 0
    writer.truncate(apps.tip.height)
    keep_level(writer, apps)


def place_the_bank(self, *arguments, begin=session._RelayedBank.__init__):
    begin(self, *arguments)
    self.is_placed = True


def forget_the_bets(self, *arguments, begin=draft.Draft.__init__):
    begin(self, *arguments)
    self._announced.clear()


def forget_the_failure(self, gate, check=database.LevelWriter.check_writable):
    self.troubles.pop("write_failed", None)
    check(self, gate)


def adopt_any_schedule(self, genesis, adopt=change.Change.adopt):
    adopt(self, genesis, reschedule=True)


# Each has what it patches, the kind of node that meets it, a seed that finds it, and what is found.
FAULTS = {
    "a new ledger shows a bank the sequence 0": (
        (banks, "join", attach_any_bank), nodes.SeparateStoreNode, 1, "steps were undone",
    ),
    "the pipe writes for a host that has not said where it is": (
        (session._RelayedBank, "__init__", place_the_bank), nodes.PipeNode, 1, "came after step",
    ),
    "an older genesis erases an upgrade": (
        (change.Change, "adopt", adopt_any_schedule), nodes.SharedBatchNode, 1, "the schedule of upgrades",
    ),
    "a block ends without its bets": (
        (draft.Draft, "__init__", forget_the_bets), nodes.SharedBatchNode, 2, "ended without their bets was taken",
    ),
    "recovery cuts the archive": (
        (ChainWriter, "keep_level", cut_to_the_tip), nodes.SeparateStoreNode, 3, "has been cut",
    ),
    "a new module writes on after a failed write": (
        (database.LevelWriter, "check_writable", forget_the_failure), nodes.SharedBatchNode, 1, "followed a failed",
    ),
    "a torn write is damage for good": (
        (os, "truncate", lambda path, size: None), nodes.SharedBatchNode, 6, "nothing had damaged",
    ),
    "a log that lost acknowledged writes opens": (
        (directory.Directory, "acknowledge", lambda self: None), nodes.SharedBatchNode, 2, "shorter history",
    ),
    "a rename is not synced": (
        (output, "sync_directory", lambda path: None), nodes.SeparateStoreNode, 1, "chain file has lost",
    ),
}  # fmt: skip


def finds(finding, seed, kind):
    try:
        simulate(seed, [kind])
    except (Violation, AppsError) as error:
        return bool(re.search(finding, str(error)))
    return False


@pytest.mark.parametrize("fault", FAULTS)
def test_it_finds_a_fault_that_is_put_back(monkeypatch, fault):
    """The stated seed finds it, until a change to the module moves the crashes."""
    patch, kind, first, finding = FAULTS[fault]
    monkeypatch.setattr(*patch)
    assert any(finds(finding, seed, kind) for seed in range(first, first + 100))
