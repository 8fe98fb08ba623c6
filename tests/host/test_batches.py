"""Mistakes with the host's write batch are refused before anything moves."""

import pytest

from tests.banks import Crash, DictBank, NumberedBank
from tests.kit import ALICE, HOUSE, NOW, POOL, RIVAL, Chain, bet
from zbc_apps import ZBC, HostDatabase, InputError, Module
from zbc_apps.ledger.binding import plyvel


@pytest.fixture
def chain(host_database):
    return Chain(location=HostDatabase(host_database, b"apps/"))


def refused(action, *arguments):
    with pytest.raises(InputError) as caught:
        action(*arguments)
    return caught.value.code


@pytest.mark.parametrize("place", ["own directory", "another database", "separate bank"])
def test_a_batch_that_cannot_carry_the_step_is_refused(host_database, tmp_path, place):
    with plyvel.DB(str(tmp_path / "other"), create_if_missing=True) as other:
        location = {
            "own directory": tmp_path / "db",
            "another database": HostDatabase(other, b"apps/"),
            "separate bank": HostDatabase(host_database, b"apps/"),
        }[place]
        bank = (NumberedBank if place == "separate bank" else DictBank)(alice=POOL)
        chain, before = Chain(location=location, bank=bank), dict(host_database)
        with host_database.write_batch() as batch:
            assert refused(chain.module.apply_block, chain.next_block(bet()), batch) == "batch_misused"
        assert (dict(host_database), bank.balance(ALICE.account, ZBC), chain.module.tip.height) == (before, POOL, 0)


def test_a_second_step_in_an_unwritten_batch_is_misuse_and_not_an_invalid_block(chain, host_database):
    chain.add(bet())
    first, rival = chain.next_block(), RIVAL.produce(chain.genesis, NOW)
    with host_database.write_batch(transaction=True) as batch:
        chain.module.apply_block(first, batch)
        for block in (HOUSE.produce(first.header, NOW), first, chain.next_block(producer=RIVAL)):
            assert refused(chain.module.apply_block, block, batch) == "batch_misused"
        assert refused(chain.module.rollback, 0, batch) == "batch_misused"
    with host_database.write_batch(transaction=True) as batch:
        chain.module.rollback(0, batch)
        assert refused(chain.module.apply_block, rival, batch) == "batch_misused"
    assert (chain.module.apply_block(rival).height, chain.module.audit().mismatches) == (1, [])


def test_a_cleared_batch_can_be_used_again(chain, host_database):
    batch = host_database.write_batch()
    chain.module.apply_block(chain.next_block(bet()), batch)
    batch.clear()
    chain.module.apply_block(rival := chain.next_block(producer=RIVAL), batch)
    batch.write()
    assert chain.module.tip.hash == rival.header.hash


def test_an_abandoned_batch_can_never_land_on_top_of_its_successor(chain, host_database):
    abandoned, other_module = host_database.write_batch(), Module(HostDatabase(host_database, b"apps/"))
    chain.module.apply_block(chain.next_block(bet()), abandoned)
    other_module.apply_block(rival := chain.next_block(producer=RIVAL))
    abandoned.write()
    assert (chain.module.tip.hash, chain.module.audit().mismatches) == (rival.header.hash, [])


def test_a_bank_that_fails_leaves_nothing_in_a_batch_without_transaction(host_database):
    chain = Chain(location=HostDatabase(host_database, b"apps/"), bank=(bank := DictBank(alice=POOL)))
    before, bank.fail_after = dict(host_database), 0
    with pytest.raises(Crash), host_database.write_batch() as batch:
        chain.module.apply_block(chain.next_block(bet()), batch)
    assert dict(host_database) == before


def test_a_bank_that_ignores_the_batch_is_noticed_when_the_batch_is_discarded(host_database):
    chain = Chain(location=HostDatabase(host_database, b"apps/"), bank=DictBank(alice=POOL))
    chain.module.apply_block(chain.next_block(bet()), host_database.write_batch())
    assert refused(chain.add, bet()) == "bank_ahead"


def test_a_host_that_closes_its_database_first_gets_the_modules_error(chain, host_database):
    reader, block = chain.module.read(), chain.next_block()
    host_database.close()
    for action in (chain.module.read, reader.pools, lambda: chain.module.apply_block(block)):
        with pytest.raises(InputError, match="closed"):
            action()
    chain.module.close()
