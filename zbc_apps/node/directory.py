"""Opening the host in a ledger's directory, which may be new or have been stored by an earlier release."""

import secrets
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from zbc_apps import BalanceChanges, Database, Genesis, Module, Rules, open_database
from zbc_apps.errors import InputError, NotFound, StorageError
from zbc_apps.node import mempool
from zbc_apps.node.bank import LedgerBank, MinedTransfer
from zbc_apps.node.devnet import TEST_ACCOUNTS, Devnet
from zbc_apps.node.host import Host
from zbc_apps.node.transfers import read_transfer
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import COIN, ZBC
from zbc_apps.wire.transaction import parse_head

_LOSS_LIMIT = 2000
"""A new chain's, in basis points. With none, one funded account could empty the pool."""

_FIRST_MARK = b"devnet"
"""The mempool's file marks a devnet. Until that is made, this record of its genesis hash does."""

_OLD_BANK = "bank.sqlite"


def new_genesis(accounts: list[bytes], loss_limit: int | None = None) -> Genesis:
    """A random hash, so that a bet signed for one chain is void on the next."""
    million = 1_000_000 * COIN
    return Genesis(
        genesis_hash=secrets.token_bytes(32),
        timestamp=int(time.time()),
        seed=secrets.token_bytes(64),
        pool={ZBC: million},
        balances={account: {ZBC: million} for account in accounts},
        # An envelope would pay a lone developer's wins in instalments, or under `net` never in full.
        rules=Rules(
            envelope="none",
            extra_games={"plinko": 200, "andar-bahar": 201, "aliquot": 202},
            loss_limit_basis_points=_LOSS_LIMIT if loss_limit is None else loss_limit,
        ),
    )


@contextmanager
def open_devnet(directory: Path, genesis: Genesis | None, loss_limit: int | None = None) -> Iterator[Devnet]:
    """Make one, or resume it."""
    with open_database(directory, in_a_ledger=True) as database:
        if (held := stored_genesis(database)) is None:
            genesis = genesis or new_genesis([signer.account for signer in TEST_ACCOUNTS], loss_limit)
            with database.batch() as batch:
                batch.put(_FIRST_MARK, genesis.genesis_hash)
        elif genesis is None:
            if database.get(_FIRST_MARK) != held.genesis_hash and not (directory / mempool.FILE_NAME).exists():
                raise InputError(
                    f"the ledger in {directory} is not a devnet's, and new blocks would fork it from its chain. "
                    "Explore it with --read-only, or give its --genesis to build on it anyway"
                )
            if loss_limit not in (None, held.rules.loss_limit_basis_points):
                raise InputError(f"the devnet in {directory} was started with another loss limit; give a new directory")
        host = start_host(database, directory, genesis)
        with closing(mempool.Mempool(directory)) as waiting:
            yield Devnet(host, waiting)


@contextmanager
def open_with_bank(directory: Path, migrate: bool = True) -> Iterator[Host]:
    """Any ledger, for a command that makes no blocks. It has the host's bank only if it has run with that."""
    with open_database(directory, create=False, in_a_ledger=True) as database:
        if migrate:
            _move_the_old_bank(database, directory)
        yield Host(database, _bank_of(database))


def start_host(database: Database, directory: Path, genesis: Genesis | None) -> Host:
    """The genesis's balances become the host's own, as do those of a built-in bank. It closes with the database."""
    _move_the_old_bank(database, directory)
    if genesis and (bank := _bank_of(database)):
        if genesis.balances is not None and bank.opening != _digest(_opening_balances(genesis)):
            raise InputError("the ledger is of another chain: its genesis differs in balances")
        genesis = replace(genesis, balances=None)
    with Module(database, genesis) as module:
        if (accounts := module.genesis.balances) is not None:  # no other account can have won
            reader = module.read()
            held = {(each, token): amount for each in accounts for token, amount in reader.balances(each).items()}
            _open_bank(database, module, held, [], _digest(_opening_balances(module.genesis)))
            module.hand_over_balances()  # last, so that after a kill this simply runs again
        elif module.sequence and not _bank_of(database):
            raise InputError(f"the ledger in {directory} runs with a bank, and {_OLD_BANK} is not there")
    return Host(database, _bank_of(database))


def stored_genesis(database: Database) -> Genesis | None:
    with suppress(NotFound), Module(database) as module:
        return module.genesis
    return None


def _bank_of(database: Database) -> LedgerBank | None:
    bank = LedgerBank(database)
    return bank if bank.opening and (held := stored_genesis(database)) and held.balances is None else None


def _open_bank(
    database: Database, module: Module, balances: BalanceChanges, transfers: list[MinedTransfer], opening: bytes
) -> None:
    with database.batch() as batch:
        (bank := LedgerBank(database)).open(batch, balances, opening)
        bank.advance(batch, module.tip.height, module.tip.hash, transfers)


def _move_the_old_bank(database: Database, directory: Path) -> None:
    """An earlier release kept the bank in SQLite. Once it has moved, a file that is put back counts for nothing."""
    if not (path := directory / _OLD_BANK).exists():
        return
    with Module(database) as module:
        if module.genesis.balances is None and not LedgerBank(database).opening:
            try:
                _open_bank(database, module, *_read_the_old_bank(path, module))
            except (sqlite3.Error, InputError, TypeError, ValueError) as error:
                raise StorageError.damage(f"{_OLD_BANK} does not fit it: {error}") from None
    for suffix in ("-wal", "-shm", "") if _bank_of(database) else ():
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _read_the_old_bank(path: Path, module: Module) -> tuple[BalanceChanges, list[MinedTransfer], bytes]:
    """A kill may have left it a step behind the ledger, or with the transfers of a block that was never made."""
    with closing(sqlite3.connect(path)) as old:
        ((sequence, opening),) = old.execute("SELECT sequence, opening FROM progress")
        balances = Counter({(account, token): held for account, token, held in old.execute("SELECT * FROM balances")})
        steps = module.changes(sequence)
        last = min([module.tip.height, *(step.height for step in steps)])
        rows = old.execute("SELECT bytes, height, position FROM transfers WHERE height <= ?", [last])
        transfers = [MinedTransfer(*row) for row in rows]
    for step in steps:
        balances.update(step.balance_changes)
    if not module.read().is_pruned and _digest(_undone(balances, module, transfers)) != opening:
        raise InputError("its balances do not follow from the genesis's, the bets and the transfers")
    return balances, transfers, opening


def _undone(balances: BalanceChanges, module: Module, transfers: list[MinedTransfer]) -> BalanceChanges:
    before = Counter(balances)
    for bet in module.read().bets():
        before[bet.account, ZBC] += bet.fee
        before[bet.account, bet.token] += 0 if bet.noop else bet.stake - bet.paid
    for sender, recipient, amount, fee in (read_transfer(parse_head(each.transaction)[0]) for each in transfers):
        before[sender, ZBC] += amount + fee
        before[recipient, ZBC] -= amount
    return before


def _opening_balances(genesis: Genesis) -> BalanceChanges:
    return {(each, token): amount for each, held in (genesis.balances or {}).items() for token, amount in held.items()}


def _digest(balances: BalanceChanges) -> bytes:
    by_account: dict[bytes, list[tuple[int, int]]] = {}
    for (account, token), amount in sorted(balances.items()):
        if amount:
            by_account.setdefault(account, []).append((token, amount))
    return sha3(repr(list(by_account.items())).encode())
