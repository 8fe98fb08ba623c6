"""What opening a ledger takes from a genesis, and what it refuses. A refused open changes nothing."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import islice

import pytest

from tests.commands import PROJECT, dump, unpack
from tests.kit import HOUSE, NOW, POOL, Chain, bet, genesis
from zbc_apps import ZBC, HostDatabase, InputError, Module, Upgrade, read_blocks, read_genesis
from zbc_apps.chain.chain_files import write_chain
from zbc_apps.host import inspector
from zbc_apps.wire import vrf

START = genesis(upgrades=[Upgrade(1, envelope="net"), Upgrade(9, envelope="none")])


@pytest.fixture
def db(tmp_path):
    with Module(tmp_path / "db", START) as module:
        module.apply_block(HOUSE.produce(START, NOW))
    return tmp_path / "db"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pool": {ZBC: 1}}, "differs in pool$"),
        ({"rules": replace(START.rules, min_fee=1)}, "differs in rules$"),
        ({"balances": {}}, "differs in balances$"),
        ({"upgrades": START.upgrades[1:]}, "the upgrade that the ledger has passed at height 1"),
        ({"upgrades": START.upgrades[:1]}, "scheduled at height 9.*--reschedule"),
        ({"upgrades": [START.upgrades[0], Upgrade(9, envelope="gross")]}, "scheduled at height 9"),
    ],
)
def test_a_genesis_that_differs_or_is_older_is_refused(ask, db, tmp_path, change, cause):
    before = dump(db)
    with pytest.raises(InputError, match=cause):
        Module(db, replace(START, **change))
    write_chain(tmp_path / "chain", replace(START, **change), [])
    ask("replay", tmp_path / "chain", "--db", db, status=2)
    assert dump(db) == before


@pytest.mark.parametrize("way", ["open", "replay"])
def test_opening_may_add_an_upgrade(ask, db, tmp_path, way):
    later = replace(START, upgrades=[*START.upgrades, Upgrade(12, min_fee=7)], pool={ZBC: POOL, 5: 0})
    write_chain(tmp_path / "chain", later, [])
    Module(db, later).close() if way == "open" else ask("replay", tmp_path / "chain", "--db", db)
    with Module(db) as module:
        assert module.genesis.rules_at(12) == replace(START.rules, envelope="none", min_fee=7)


def test_dropping_an_upgrade_has_a_call_of_its_own(db):
    with Module(db) as module:
        with pytest.raises(InputError, match="has passed"):
            module.reschedule(START.until(0))
        module.reschedule(START.until(1))
    Module(db, START.until(1)).close()


def test_a_node_that_missed_an_upgrade_is_told_where_to_roll_back_to(ask, tmp_path):
    chain, right = Chain(location=tmp_path), genesis(upgrades=[Upgrade(3, cap_basis_points=1)])
    chain.idle(5)
    chain.module.close()
    with pytest.raises(InputError, match=r"missed the upgrade at height 3.*roll back to height 2"):
        Module(tmp_path, right)
    ask("rollback", 2, "--db", tmp_path)
    assert Chain(right, tmp_path).add(bet()).events[0].kind.name == "NOOP"


def test_every_module_on_a_database_runs_an_upgrade_that_another_adds(host_database):
    chain = Chain(location=(location := HostDatabase(host_database, b"apps/")))
    Module(location, genesis(upgrades=[Upgrade(1, cap_basis_points=1)])).close()
    assert chain.add(bet()).events[0].kind.name == "NOOP"


@pytest.mark.parametrize("fork", [1, 3])
def test_a_refused_replay_does_not_migrate_an_old_ledger(ask, tmp_path, fork):
    fixtures = PROJECT / "tests" / "fixtures" / "format-1"
    (db := tmp_path / "db").mkdir()
    before, start = dump(unpack(fixtures / "ledger.tar.gz", db)), read_genesis(fixtures / "chain.jsonl.gz")
    *held, last = islice(read_blocks(fixtures / "chain.jsonl.gz"), fork)
    rival = replace(last, header=replace(last.header, hash=bytes(32)))
    write_chain(tmp_path / "chain", replace(start, rules=replace(start.rules, rollback_depth=77)), [*held, rival])
    assert "forks" in ask("replay", tmp_path / "chain", "--db", db, status=2)["error"]
    assert dump(db) == before


def test_the_largest_rollback_depth_works(ask, tmp_path):
    chain = Chain(genesis(rollback_depth=2**63 - 1), tmp_path / "db")
    chain.idle(3)
    chain.module.prune(2**63 - 1)
    write_chain(tmp_path / "chain", chain.genesis, chain.blocks)
    chain.rollback(0)
    assert ask("replay", tmp_path / "chain", "--keep", 2**63 - 1)["height"] == 3


def test_a_missing_secp256k1_binding_is_refused_on_opening():
    code = "import sys; sys.modules['btclib_secp256k1'] = None; from zbc_apps import Module; Module(None)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=PROJECT)
    assert "InputError: the package btclib-secp256k1 does not load" in done.stderr


def test_a_libsodium_that_takes_a_point_of_mixed_order_is_refused(monkeypatch):
    """The older check let through a point whose part outside the subgroup has order 2."""

    def lax(point, strict=vrf.is_valid_point):
        return strict(point) or strict(vrf.add(point, bytes([0xEC, *[0xFF] * 30, 0x7F])))

    monkeypatch.setattr(vrf, "is_valid_point", lax)
    inspector.check_libraries.cache_clear()
    with pytest.raises(InputError, match="CVE-2025-69277"):
        Module(None, genesis())


def test_a_ledger_that_the_user_may_not_write_names_the_permission(db):
    code = """
import os, sys
from zbc_apps import Module
Module(None, __import__("tests.kit").kit.genesis())
os.chdir(sys.argv[1])
os.chroot(".") if os.getuid() == 0 else None
os.setuid(os.getuid() or 65534)
Module(".")
"""
    for path in (*db.iterdir(), db):
        path.chmod(0o555)
    done = subprocess.run([sys.executable, "-c", code, db], capture_output=True, text=True, cwd=PROJECT)
    os.chmod(db, 0o755)
    assert "InputError: this user lacks the permission to write" in done.stderr


def test_the_limit_on_open_files_is_named(db):
    code = """
import os, resource, sys
from zbc_apps import Module
Module(sys.argv[1]).close()
resource.setrlimit(resource.RLIMIT_NOFILE, (os.dup(0) + int(sys.argv[2]), 1024))
Module(sys.argv[1])
"""
    for spare in (1, 4):
        done = subprocess.run([sys.executable, "-c", code, db, str(spare)], capture_output=True, text=True, cwd=PROJECT)
        assert "StorageError: the limit on open files is reached" in done.stderr
