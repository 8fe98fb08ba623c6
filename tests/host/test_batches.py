"""Mistakes with the host's database and its write batch are refused before anything moves."""

import gc
from contextlib import closing

import pytest

import zbc_apps
from tests.banks import BatchBank, Crash, DictBank, NumberedBank, refusal
from tests.commands import full_disk
from tests.kit import ALICE, FEE, HOUSE, NOW, POOL, RIVAL, Chain, bet, flip, genesis
from zbc_apps import ZBC, HostDatabase, InputError, Module, StorageError
from zbc_apps.ledger.binding import plyvel
from zbc_apps.wire.primitives import COIN


class Host:
    """Its database is opened by the module, or by plyvel."""

    def __init__(self, path, kind):
        self.path, self.kind = path, kind
        self.start()

    def start(self):
        is_ours = self.kind == "open_database"
        self.database = (
            zbc_apps.open_database(self.path) if is_ours else plyvel.DB(str(self.path), create_if_missing=True)
        )
        self.batch = self.database.batch if is_ours else self.database.write_batch
        self.location, self.bank = HostDatabase(self.database, b"apps/"), BatchBank(self.database, POOL)
        self.chain = Chain(location=self.location, bank=self.bank)

    def restart(self):
        self.close()
        self.start()

    def records(self):
        return dict(self.database.scan(b"") if self.kind == "open_database" else self.database)

    def close(self):
        self.chain.module.close()
        self.database.close()


@pytest.fixture(params=["open_database", "plyvel"])
def host(tmp_path, request):
    with closing(Host(tmp_path / "host", request.param)) as host:
        yield host


@pytest.fixture
def chain(host):
    return host.chain


def test_with_no_batch_of_the_hosts_the_module_makes_one(host, chain):
    chain.add(bet())
    host.restart()
    assert (host.chain.module.tip.height, host.bank.balance(ALICE.account, ZBC)) == (1, POOL - COIN - FEE)


@pytest.mark.parametrize("place", ["own directory", "another database", "separate bank"])
def test_a_batch_that_cannot_carry_the_step_is_refused(host, tmp_path, place):
    with closing(Host(tmp_path / "other", host.kind)) as other:
        chain = {
            "own directory": lambda: Chain(location=tmp_path / "db"),
            "another database": lambda: other.chain,
            "separate bank": lambda: Chain(
                location=HostDatabase(host.database, b"more/"), bank=NumberedBank(alice=POOL)
            ),
        }[place]()
        before = host.records(), other.records()
        with host.batch() as batch:
            batch.put(b"mine", b"1")
            assert refusal(chain.module.apply_block, chain.next_block(bet()), batch) == "batch_misused"
            assert (host.records(), other.records(), chain.module.tip.height) == (*before, 0)
        assert host.records() == before[0] | {b"mine": b"1"}


def test_a_batch_of_a_prefixed_part_of_the_database_is_refused(host_database):
    chain = Chain(location=HostDatabase(host_database, b"apps/"), bank=BatchBank(host_database, POOL))
    before = dict(host_database)
    with host_database.prefixed_db(b"mine/").write_batch() as batch:
        assert refusal(chain.module.apply_block, chain.next_block(bet()), batch) == "batch_misused"
    assert dict(host_database) == before


def test_a_prefixed_part_of_the_database_is_refused_as_the_ledgers_place(host_database):
    with pytest.raises(InputError, match="whole database"):
        HostDatabase(host_database.prefixed_db(b"part/"), b"apps/")


def test_a_bank_that_moves_before_its_batch_is_written_is_not_charged_twice(host):
    class CachedBank(DictBank):
        def apply(self, changes, batch):
            super().apply(changes, batch)
            batch.put(b"balance", b"%d" % self.balance(ALICE.account, ZBC))

    chain = Chain(location=HostDatabase(host.database, b"more/"), bank=(bank := CachedBank(alice=POOL)))
    chain.module.apply_block(block := chain.next_block(bet()), host.batch())
    assert refusal(chain.apply, block) == "bank_ahead"
    bank.balances[ALICE.account, ZBC] = POOL
    chain.apply(block)
    chain.add(bet(nonce=1))
    assert int(host.database.get(b"balance")) == POOL - 2 * (COIN + FEE)


def test_a_second_step_in_an_unwritten_batch_is_misuse_and_not_an_invalid_block(host, chain):
    chain.add(bet())
    first, rival = chain.next_block(), RIVAL.produce(chain.genesis, NOW)
    with host.batch() as batch:
        chain.module.apply_block(first, batch)
        for block in (HOUSE.produce(first.header, NOW), first, chain.next_block(producer=RIVAL)):
            assert refusal(chain.module.apply_block, block, batch) == "batch_misused"
        assert refusal(chain.module.rollback, 0, batch) == "batch_misused"
    with host.batch() as batch:
        chain.module.rollback(0, batch)
        assert refusal(chain.module.apply_block, rival, batch) == "batch_misused"
    assert (chain.module.apply_block(rival).height, chain.module.audit().mismatches) == (1, [])


def test_a_cleared_batch_can_be_used_again(host, chain):
    batch = host.batch()
    chain.module.apply_block(chain.next_block(bet()), batch)
    batch.clear()
    chain.module.apply_block(rival := chain.next_block(producer=RIVAL), batch)
    batch.write()
    assert chain.module.tip.hash == rival.header.hash


def test_an_abandoned_batch_can_never_land_on_top_of_its_successor(host, chain):
    abandoned, other_module = host.batch(), Module(host.location, bank=host.bank)
    chain.module.apply_block(chain.next_block(bet()), abandoned)
    other_module.apply_block(rival := chain.next_block(producer=RIVAL))
    if host.kind == "open_database":
        assert refusal(abandoned.write) == "batch_misused"
    else:
        abandoned.write()
    assert (chain.module.tip.hash, chain.module.audit().mismatches) == (rival.header.hash, [])
    assert host.bank.balance(ALICE.account, ZBC) == POOL


def test_a_bank_that_fails_leaves_nothing_in_the_batch(host, chain):
    before, host.bank.fails = host.records(), True
    with host.batch() as batch, pytest.raises(Crash):
        chain.module.apply_block(chain.next_block(bet()), batch)
    assert host.records() == before


def test_a_bank_that_ignores_the_batch_is_refused_and_left_as_it_was(host):
    chain = Chain(location=HostDatabase(host.database, b"more/"), bank=(bank := DictBank(alice=POOL)))
    with pytest.raises(InputError, match="SeparateBank"):
        chain.add(bet())
    assert (chain.module.tip.height, bank.balance(ALICE.account, ZBC)) == (0, POOL)


def test_after_a_failed_write_no_module_on_that_handle_writes_until_the_database_is_reopened(host, chain):
    chain.idle(3)
    with full_disk(host.path), pytest.raises(StorageError, match="close the database and reopen"):
        chain.add(bet())
    chain.module.close()
    del chain.module
    chain.module = Module(host.location, bank=host.bank)
    with pytest.raises(StorageError, match="a new Module on the same handle is not enough"):
        chain.add(bet())
    assert list(chain.module.troubles()) == ["write_failed"]
    host.restart()
    assert host.chain.add(bet()).height == 4


@pytest.mark.parametrize("new_module", [False, True])
def test_no_block_is_lost_after_a_failed_write_of_plyvels_that_the_module_never_saw(tmp_path, new_module):
    host = Host(tmp_path, "plyvel")
    host.chain.module.apply_block(host.chain.next_block(bet()), batch := host.batch())
    with full_disk(tmp_path), pytest.raises(plyvel.IOError):
        batch.write()
    if new_module:
        host.chain.module.close()
        del host.chain
        gc.collect()
        host.chain = Chain(location=host.location, bank=host.bank)
    host.chain.idle(6)
    host.restart()
    assert host.chain.module.tip.height == 6
    host.close()


def test_a_database_that_the_module_opens_never_loses_a_synced_block_in_silence(tmp_path):
    with closing(Host(tmp_path, "open_database")) as host:
        host.chain.idle(3)
    (log,) = tmp_path.glob("*.log")
    log.write_bytes(flip(log.read_bytes(), -20))
    with pytest.raises(StorageError, match="damaged"):
        zbc_apps.open_database(tmp_path)


@pytest.mark.parametrize("key", [b"apps/key", b"apps/\xff", b"apps/I"])
def test_the_hosts_own_keys_are_never_taken_for_the_ledgers(host_database, key):
    host_database.put(key, b"value")
    with pytest.raises(InputError, match="prefix is empty"):
        HostDatabase(host_database, b"")
    with pytest.raises(InputError, match="not a zbc-apps ledger"):
        Module(HostDatabase(host_database, b"apps/"), genesis())
    assert dict(host_database) == {key: b"value"}


def test_a_host_that_closes_its_database_first_gets_the_modules_error(host, chain):
    reader, block = chain.module.read(), chain.next_block()
    host.database.close()
    for action in (chain.module.read, reader.pools, lambda: chain.module.apply_block(block)):
        with pytest.raises(InputError, match="closed"):
            action()


def test_a_host_may_keep_its_records_in_the_ledgers_own_directory(ask, tmp_path):
    with zbc_apps.open_database(tmp_path, in_a_ledger=True) as database:
        with database.batch() as batch:
            batch.put(b"t", b"the key of the ledger's tip")
        chain = Chain(location=database, bank=(bank := BatchBank(database, POOL)))
        with chain.module.batch() as batch:
            batch.put(b"F", b"and of its format")
            chain.module.apply_block(block := chain.next_block(bet()), batch)
        assert [key[:7] for key, _ in database.scan(b"")] == [b"F", b"balance", b"t"]
        assert bank.balance(ALICE.account, ZBC) == POOL - COIN - FEE
    (plain := Chain()).apply(block)
    assert (
        ask("snapshot", "digest", "--db", tmp_path)["digest"] == plain.module.read().export_snapshot(None).digest.hex()
    )
