import io
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.commands import dump, finish, full_disk, read_lines, write_lines
from tests.kit import ALICE, HOUSE, NOW, POOL, Chain, bet, flip, genesis
from zbc_apps import (
    ZBC,
    EventKind,
    HostDatabase,
    InputError,
    Module,
    NotFound,
    StorageError,
    Upgrade,
    VerificationFailed,
)
from zbc_apps.ledger import database, schema
from zbc_apps.ledger.binding import plyvel
from zbc_apps.ledger.tables import pack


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


def forgery(chain, records, **options):
    """A snapshot with a right checksum, from a ledger in which these records were changed."""
    forged = Chain(chain.genesis)
    for block in chain.blocks:
        forged.apply(block)
    forged.module._ledger.store.prepare(records)()
    forged.module.read().export_snapshot(stream := io.BytesIO(), **options)
    return io.BytesIO(stream.getvalue())


def test_the_digest_covers_balances_which_the_root_does_not(chain):
    with pytest.raises(VerificationFailed, match="digest is"):
        Module.import_snapshot(
            None, forgery(chain, {schema.BALANCES.key(ALICE.account, ZBC): pack(1)}), exported(chain)[0]
        )


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *((schema.TRUSTED.key(), runs) for runs in ([["a", "b"]], [[3, 2]], [[0, 2]], [[2, 5]], [[1, 2], [2, 3]])),
        *((schema.PROOFS.key(2), proof) for proof in (bytes(80), None)),
    ],
)
def test_what_the_digest_leaves_out_is_checked(chain, tmp_path, key, value):
    with pytest.raises(VerificationFailed, match="trusted"):
        Module.import_snapshot(tmp_path, forgery(chain, {key: value and pack(value)}), exported(chain)[0])
    assert list(tmp_path.iterdir()) == []


def test_a_trusted_block_keeps_only_a_true_proof(chain, tmp_path):
    records = {schema.TRUSTED.key(): pack([[2, 3]]), schema.PROOFS.key(2): pack(bytes(80))}
    Module.import_snapshot(tmp_path, forgery(chain, records), exported(chain)[0])
    with Module(tmp_path) as module:
        assert [block.header.proof is None for block in module.read().blocks()] == [False, True, False, False]


def test_a_debts_proof_is_checked_in_a_state_only_snapshot(tmp_path):
    chain = Chain(genesis(envelope="net"))
    chain.add(chain.lucky())
    chain.idle(3)
    digest = chain.module.read().export_snapshot(None, state_only=True).digest
    with pytest.raises(VerificationFailed, match="no true proof for block 3"):
        Module.import_snapshot(
            tmp_path, forgery(chain, {schema.PROOFS.key(3): pack(bytes(80))}, state_only=True), digest
        )


@given(st.data())
def test_any_damaged_or_cut_snapshot_is_refused_and_leaves_no_record(chain, tmp_path_factory, data):
    digest, snapshot = exported(chain)
    at = data.draw(st.integers(0, len(snapshot) - 1))
    with plyvel.DB(str(tmp_path_factory.getbasetemp() / "imports"), create_if_missing=True) as host:
        for damaged in (flip(snapshot, at), snapshot[:at], snapshot + b"\0"):
            with pytest.raises((VerificationFailed, InputError)):
                Module.import_snapshot(HostDatabase(host, b"apps/"), io.BytesIO(damaged), digest)
            assert dict(host) == {}


def test_an_import_that_cannot_make_its_database_leaves_no_directory(chain, tmp_path):
    (tmp_path / "empty.log").touch()
    digest, snapshot = exported(chain)
    with full_disk(tmp_path), pytest.raises(StorageError, match="the disk failed"):
        Module.import_snapshot(tmp_path / "new" / "db", io.BytesIO(snapshot), digest)
    assert not (tmp_path / "new").exists()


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
    with plyvel.DB(str(tmp_path), create_if_missing=True) as host:
        location = HostDatabase(host, b"apps/")
        for key in (b"host", b"apps/" + schema.IMPORTING.key(), b"apps/" + schema.POOLS.key(5)):
            host.put(key, pack(True))
        with pytest.raises(NotFound):
            Module(location)
        Module.import_snapshot(location, io.BytesIO(snapshot), digest)
        assert Module(location).read().export_snapshot(None).digest == digest
        assert host.get(b"host")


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


@pytest.mark.parametrize("copies", [0, 2])
def test_without_a_genesis_the_files_upgrades_are_neither_run_nor_passed_over(
    forged, tmp_path, tmp_path_factory, copies
):
    for _ in range(copies):
        Module.import_snapshot(between := tmp_path_factory.mktemp("copy"), *forged)
        with Module(between) as module:
            module.read().export_snapshot(stream := io.BytesIO())
        forged = io.BytesIO(stream.getvalue()), forged[1]
    Module.import_snapshot(tmp_path, *forged)
    with Module(tmp_path) as module:
        assert module.genesis == genesis()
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
    opened, real = [], database.LevelWriter.__init__
    monkeypatch.setattr(database.LevelWriter, "__init__", lambda *a, **k: opened.append(1) or real(*a, **k))
    ask("snapshot", "import", tmp_path / "snapshot", "--db", tmp_path / "db", "--digest", digest.hex())
    assert opened == [1]
