import io
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.commands import dump, finish, read_lines, write_lines
from tests.kit import ALICE, POOL, Chain, bet, flip, genesis
from zbc_apps import ZBC, HostDatabase, InputError, Module, NotFound, Upgrade, VerificationFailed
from zbc_apps.ledger import schema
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
