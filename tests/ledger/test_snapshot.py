import io
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.commands import dump, finish, read_lines, write_lines
from tests.kit import ALICE, HOUSE, NOW, POOL, Chain, bet, flip, genesis
from zbc_apps import ZBC, EventKind, HostDatabase, InputError, Module, NotFound, Upgrade, VerificationFailed
from zbc_apps.ledger import leveldb, schema
from zbc_apps.ledger.binding import plyvel
from zbc_apps.ledger.codec import pack
from zbc_apps.ledger.snapshot import import_snapshot
from zbc_apps.ledger.store import MemoryStore, scan_all


def exported(chain):
    stream = io.BytesIO()
    return chain.module.read().export_snapshot(stream).digest, stream.getvalue()


@pytest.fixture(scope="module")
def chain():
    chain = Chain(genesis(balances={ALICE.account: {ZBC: POOL}}))
    for _ in range(4):
        chain.add(chain.lucky("dice lucky 7"))
    return chain


def test_a_node_carries_on_from_a_snapshot_to_the_same_root(ask, generated, root, tmp_path):
    ask("replay", write_lines(tmp_path / "half", read_lines(generated)[:21]), "--db", tmp_path / "old", "--trust")
    digest = ask("snapshot", "export", tmp_path / "snapshot", "--db", tmp_path / "old")["digest"]
    piped = finish(
        "snapshot",
        "import",
        "-",
        "--db",
        tmp_path / "new",
        "--digest",
        digest,
        input=(tmp_path / "snapshot").read_bytes(),
    )
    assert piped.status == 0
    assert ask("pool", "--db", tmp_path / "new")["trusted"] == [[1, 20]]
    assert "too deep" in ask("rollback", 19, "--db", tmp_path / "new", status=2)["error"]
    assert (
        ask("replay", generated, "--db", tmp_path / "new")["root"]
        == ask("audit", "--db", tmp_path / "new")["root"]
        == root
    )


def test_the_digest_ignores_what_nodes_may_differ_in(chain):
    rules = replace(chain.genesis.rules, rollback_depth=1)
    other = Chain(replace(chain.genesis, rules=rules, upgrades=[Upgrade(99, envelope="net")]))
    for block in chain.blocks:
        other.module.apply_block(replace(block, header=replace(block.header, proof=None)), trust=True)
    other.add(bet())
    other.module.rollback(4)
    assert exported(other)[0] == exported(chain)[0]


@pytest.mark.parametrize("change", [{"envelope_window": 9}, {"min_fee": 9}, {"cap_basis_points": 501}])
def test_the_digest_covers_the_rules(change):
    assert exported(Chain(genesis(**change)))[0] != exported(Chain())[0]


def test_the_digest_covers_balances_which_the_root_does_not(chain):
    store = MemoryStore()
    store.write(dict(scan_all(chain.module._ledger.store.view())) | {schema.BALANCES.key(ALICE.account, ZBC): pack(1)})
    forged = Chain(chain.genesis)
    forged.module._ledger.store = store
    with pytest.raises(VerificationFailed, match="digest is"):
        import_snapshot(MemoryStore(), io.BytesIO(exported(forged)[1]), exported(chain)[0])


@given(st.data())
def test_any_damaged_or_cut_snapshot_is_refused_and_leaves_no_record(chain, data):
    digest, snapshot = exported(chain)
    at = data.draw(st.integers(0, len(snapshot) - 1))
    for damaged in (flip(snapshot, at), snapshot[:at], snapshot + b"\0"):
        store = MemoryStore()
        with pytest.raises((VerificationFailed, InputError)):
            import_snapshot(store, io.BytesIO(damaged), digest)
        assert list(scan_all(store.view())) == []


def test_a_refused_import_leaves_no_file_or_directory(chain, tmp_path):
    for directory in (tmp_path / "new" / "db", tmp_path):
        with pytest.raises(VerificationFailed):
            Module.import_snapshot(directory, io.BytesIO(exported(chain)[1]), bytes(32))
        assert list(tmp_path.iterdir()) == []


def test_an_import_never_replaces_a_ledger(chain, tmp_path):
    Module(tmp_path, genesis()).close()
    before, (digest, snapshot) = dump(tmp_path), exported(chain)
    with pytest.raises(InputError, match="empty ledger"):
        Module.import_snapshot(tmp_path, io.BytesIO(snapshot), digest)
    assert dump(tmp_path) == before


def test_an_import_that_was_killed_is_no_ledger_and_can_be_run_again(chain, tmp_path):
    digest, snapshot = exported(chain)
    with plyvel.DB(str(tmp_path), create_if_missing=True) as database:
        location = HostDatabase(database, b"apps/")
        for key in (b"host", b"apps/" + schema.IMPORTING.key(), b"apps/" + schema.POOLS.key(5)):
            database.put(key, pack(True))
        with pytest.raises(NotFound):
            Module(location)
        Module.import_snapshot(location, io.BytesIO(snapshot), digest)
        assert Module(location).read().export_snapshot(None).digest == digest
        assert database.get(b"host")


@pytest.fixture
def forged():
    """A node with another depth, whose file claims an upgrade that the chain does not have."""
    other = Chain(genesis(rollback_depth=1, upgrades=[Upgrade(2, cap_basis_points=1)]))
    other.add(bet())
    digest, snapshot = exported(other)
    return io.BytesIO(snapshot), digest


def test_an_import_takes_the_depth_and_the_upgrades_from_your_own_genesis(forged, tmp_path):
    Module.import_snapshot(tmp_path, *forged, genesis())
    with Module(tmp_path) as module:
        assert module.genesis == genesis()


def test_without_a_genesis_the_files_upgrades_are_neither_run_nor_passed_over(forged, tmp_path):
    Module.import_snapshot(tmp_path, *forged)
    with Module(tmp_path) as module, pytest.raises(InputError) as caught:
        module.apply_block(HOUSE.produce(module.tip, NOW))
    assert caught.value.code == "genesis_required"
    chain = Chain(genesis(), tmp_path)
    assert chain.add(bet(nonce=1)).events[0].kind is EventKind.STAKE
    chain.idle(3)
    chain.module.rollback(1)


def test_another_chains_genesis_imports_nothing(forged, tmp_path):
    with pytest.raises(InputError, match="differs in pool"):
        Module.import_snapshot(tmp_path / "db", *forged, genesis(pool=5))
    assert list(tmp_path.iterdir()) == []


def test_the_depth_may_change_between_runs(tmp_path):
    chain = Chain(genesis(rollback_depth=9), tmp_path)
    chain.idle(8)
    chain.module.close()
    chain = Chain(genesis(rollback_depth=2), tmp_path)
    chain.add()
    with pytest.raises(InputError) as caught:
        chain.module.rollback(6)
    assert (caught.value.code, chain.module.audit().mismatches) == ("rollback_too_deep", [])


def test_an_import_does_not_reopen_the_ledger_so_cannot_fail_after_making_it(ask, chain, tmp_path, monkeypatch):
    digest, snapshot = exported(chain)
    (tmp_path / "snapshot").write_bytes(snapshot)
    opened, real = [], leveldb.OwnLevelDB.__init__
    monkeypatch.setattr(leveldb.OwnLevelDB, "__init__", lambda *a, **k: opened.append(1) or real(*a, **k))
    ask("snapshot", "import", tmp_path / "snapshot", "--db", tmp_path / "db", "--digest", digest.hex())
    assert opened == [1]
