"""LevelDB's traps, and what the ledger does about each."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.commands import dump, finish, full_disk
from tests.kit import ALICE, NOW, Chain, bet, genesis
from zbc_apps import InputError, LedgerBusy, Module, StorageError, open_database
from zbc_apps.ledger import schema
from zbc_apps.ledger.binding import plyvel
from zbc_apps.ledger.records import Debt, HeightRange, OpenBet, Pool, SealedBlock, Sighting, WindowShare
from zbc_apps.ledger.store import Overlay
from zbc_apps.ledger.tables import key_integer, pack
from zbc_apps.wire.primitives import MAX, MIN

I64, TOTAL, BYTES = st.integers(MIN, MAX), st.integers(-(2**90), 2**90), st.binary(max_size=40)
RECORDS = {
    schema.BLOCKS: st.builds(SealedBlock, I64, BYTES, BYTES, I64, BYTES, BYTES, BYTES, BYTES),
    schema.SIGHTINGS: st.lists(st.builds(Sighting, I64, I64, st.booleans())),
    schema.DUE: st.lists(st.builds(OpenBet, I64, BYTES, I64, I64, st.text(), BYTES)),
    schema.POOLS: st.builds(Pool, *[TOTAL] * 8),
    schema.WINDOW: st.lists(st.builds(WindowShare, I64, TOTAL.filter(bool), TOTAL)).map(
        lambda shares: {share.token: share for share in shares}
    ),
    schema.DEBTS: st.builds(Debt, BYTES, I64, I64, I64),
    schema.TRANSACTIONS: st.lists(BYTES),
    schema.TRUSTED: st.lists(st.builds(HeightRange, I64, I64)),
    schema.HELD: TOTAL,
}


@pytest.fixture
def chain(tmp_path):
    chain = Chain(location=tmp_path / "db")
    for nonce in range(1, 6):
        chain.add(bet(nonce=nonce))
    yield chain
    chain.module.close()


@pytest.mark.parametrize("table", RECORDS, ids=lambda table: table.letter.decode())
@given(data=st.data())
def test_every_record_round_trips(table, data):
    record = data.draw(RECORDS[table])
    assert table.decode(table.encode(record)) == record


@given(I64, I64, I64, I64)
def test_keys_sort_as_signed_numbers(a, b, c, d):
    assert (schema.DEBTS.key(a, b) < schema.DEBTS.key(c, d)) == ((a, b) < (c, d))
    assert schema.DEBTS.key(a) < schema.DEBTS.key(a, b) < schema.DEBTS.end(a) <= schema.DEBTS.end(MAX)
    assert (key_integer(schema.DEBTS.key(a, b), 1), key_integer(schema.DEBTS.key(a, b))) == (a, b)


@given(st.lists(st.dictionaries(st.binary(max_size=1), st.none() | BYTES), min_size=1), st.booleans())
def test_an_overlay_reads_its_own_writes(layers, reverse):
    view, merged = None, {}
    for changes in layers:
        view, merged = Overlay(view, changes), merged | changes
    expected = sorted(
        (item for item in merged.items() if item[1] is not None and b"\x01" <= item[0] < b"\x80"), reverse=reverse
    )
    assert list(view.scan(b"\x01", b"\x80", reverse)) == expected
    assert {key: view.get(key) for key in merged} == merged


def test_the_largest_block_can_be_undone(tmp_path):
    chain = Chain(genesis(balances={ALICE.account: {0: 10**15}}), tmp_path)
    before, template = chain.module.read().export_snapshot(None), bet(stake=10)
    chain.module.apply_block(chain.next_block(*(template[:-8] + n.to_bytes(8) for n in range(10_000))), trust=True)
    chain.idle()
    chain.module.rollback(0)
    assert chain.module.read().export_snapshot(None) == before


def test_an_exception_while_a_batch_is_filled_commits_none_of_it(tmp_path):
    with open_database(tmp_path) as database, pytest.raises(TypeError), database.batch() as batch:  # noqa: PT012
        batch.put(b"a", b"1")
        batch.put(b"b", "not bytes")
    assert dump(tmp_path) == {}


def test_after_a_failed_write_nothing_is_acknowledged_until_reopening(chain, tmp_path):
    block = chain.next_block(bet())
    with full_disk(tmp_path / "db"), pytest.raises(StorageError, match="the disk failed"):
        chain.apply(block)
    with pytest.raises(StorageError, match="reopen"):
        chain.apply(block)
    chain.module.close()
    chain.module = Module(tmp_path / "db")
    assert chain.module.tip.height == 5
    assert chain.apply(block).height == 6


def test_a_second_open_is_refused_and_the_first_keeps_its_lock(chain, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "db")
    for path in (tmp_path / "db", f"{tmp_path}/db/", tmp_path / "link"):
        with pytest.raises(LedgerBusy):
            Module(path)
    assert finish("pool", "--db", tmp_path / "db").status == 9
    assert chain.add().height == 6


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_can_neither_write_nor_release_the_lock(chain, tmp_path):
    block = chain.next_block()
    if (child := os.fork()) == 0:
        try:
            chain.apply(block)
        except LedgerBusy:
            chain.module.close()
            os._exit(42)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42
    with pytest.raises(LedgerBusy):
        Module(tmp_path / "db")
    assert chain.module.tip.height == 5


def flip_middle(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.log", flip_middle),
        ("*.ldb", flip_middle),
        ("MANIFEST-*", flip_middle),
        ("*.ldb", os.remove),
        ("CURRENT", os.remove),
    ],
)
def test_damage_is_reported_with_the_way_to_rebuild(ask, chain, tmp_path, pattern, damage):
    chain.module.close()
    if pattern == "*.ldb":
        Module(tmp_path / "db").close()  # reopening turns the log into a table
    damage(next((tmp_path / "db").glob(pattern)))
    error = ask("audit", "--db", tmp_path / "db", status=1)["error"]
    assert "the ledger is damaged" in error
    assert "zbc-apps replay" in error


def test_a_pruning_whose_compaction_fails_says_so(tmp_path):
    chain = Chain(genesis(rollback_depth=0), tmp_path)
    chain.add(*(bet(stake=1, nonce=nonce) for nonce in range(20)))
    chain.module.close()
    with Module(tmp_path) as module, full_disk(tmp_path), pytest.raises(StorageError, match="the disk failed"):
        module.prune(5)


READING_COMMANDS = [
    ["pool"], ["bet", "1"], ["bets"], ["stats"], ["audit"], ["quote", "slots"], ["snapshot", "digest"],
    ["check", bet(nonce=99).hex(), "--now", NOW],
]  # fmt: skip


@pytest.mark.parametrize(
    "command", [*READING_COMMANDS, ["rollback", "0"], ["serve", "--read-only", "--port", "0"]], ids=str
)
def test_commands_that_need_a_ledger_never_create_one(cli, tmp_path, command):
    for directory in (tmp_path / "missing", tmp_path):
        assert cli(*command, "--db", directory).status == 7
    assert list(tmp_path.iterdir()) == []


def test_commands_that_only_read_change_no_record(cli, chain, tmp_path):
    chain.module.close()
    before = dump(tmp_path / "db")
    assert {cli(*command, "--db", tmp_path / "db").status for command in READING_COMMANDS} == {0, 7}
    assert dump(tmp_path / "db") == before


def test_other_peoples_files_and_records_are_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        Module(tmp_path, genesis())


def test_a_later_format_is_refused(chain, tmp_path):
    chain.module.close()
    with plyvel.DB(str(tmp_path / "db")) as database:
        database.put(schema.FORMAT.key(), pack(4))
    with pytest.raises(InputError, match="format 4"):
        Module(tmp_path / "db")


def test_a_closed_ledger_says_so(chain):
    reader = chain.module.read()
    chain.module.close()
    for action in (chain.module.read, reader.pools):
        with pytest.raises(InputError, match="closed"):
            action()
