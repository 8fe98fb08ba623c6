"""Which directories `serve` takes for a devnet's, and how it starts a new one."""

import pytest

from tests.commands import dump
from tests.kit import ALICE, genesis
from zbc_apps import ZBC, InputError, Module
from zbc_apps.node import directory
from zbc_apps.node.directory import open_devnet


def limit_of(path, *arguments):
    with open_devnet(path, *arguments) as node:
        return node.rules.loss_limit_basis_points


def killed_in(monkeypatch, step, path):
    with monkeypatch.context() as patch:
        patch.setattr(step, lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            limit_of(path, None)


@pytest.mark.parametrize("balances", [None, {ALICE.account: {ZBC: 5}}])
def test_a_real_ledger_at_its_genesis_is_refused_and_unchanged(tmp_path, balances):
    Module(tmp_path, genesis(balances=balances)).close()
    before = dump(tmp_path)
    with pytest.raises(InputError, match="not a devnet's"):
        limit_of(tmp_path, None)
    assert (dump(tmp_path), list(tmp_path.glob("*.sqlite"))) == (before, [])


@pytest.mark.parametrize("step", ["mempool.Mempool.__init__", "bank.LedgerBank.open", "bank.LedgerBank.put_standing"])
def test_a_devnet_that_was_killed_while_it_was_made_is_served(monkeypatch, tmp_path, step):
    killed_in(monkeypatch, f"zbc_apps.node.{step}", tmp_path)
    assert limit_of(tmp_path, None) == 2000
    assert list(tmp_path.glob(".*")) == []


def test_the_mark_of_a_devnet_that_was_never_made_does_not_fit_a_later_ledger(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(directory, "Module", lambda place, start=None: 1 / 0 if start else Module(place))
        with pytest.raises(ZeroDivisionError):
            limit_of(tmp_path, None)
    Module(tmp_path, genesis()).close()
    with pytest.raises(InputError, match="not a devnet's"):
        limit_of(tmp_path, None)


def test_a_folder_of_other_files_is_left_as_it_was(tmp_path):
    (tmp_path / "notes").touch()
    for path, cause in ((tmp_path, "other files"), (tmp_path / "notes", "cannot be a ledger's directory")):
        with pytest.raises(InputError, match=cause):
            limit_of(path, None)
    assert [each.name for each in tmp_path.iterdir()] == ["notes"]


def test_a_new_devnet_has_a_loss_limit_unless_told_0_and_keeps_its_own(tmp_path):
    assert (limit_of(tmp_path / "usual", None), limit_of(tmp_path / "given", genesis())) == (2000, 0)
    assert (limit_of(tmp_path / "none", None, 0), limit_of(tmp_path / "none", None)) == (0, 0)
    for name, other in (("usual", 0), ("none", 2000)):
        with pytest.raises(InputError, match="another loss limit"):
            limit_of(tmp_path / name, None, other)


def test_a_block_time_must_be_a_number(cli, tmp_path):
    (tmp_path / "notes").touch()
    refusal = cli("serve", "--db", tmp_path, "--port", 0, "--block-time", "nan")
    assert (refusal.status, "--block-time" in refusal.err) == (2, True)


def test_serve_with_no_options_has_a_loss_limit(devnet):
    assert devnet.get("rules")["rules"]["loss_limit_basis_points"] == 2000
