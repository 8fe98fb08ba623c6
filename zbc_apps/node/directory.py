"""A devnet's directory: the ledger, with the mempool and the bank beside it."""

import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from zbc_apps import ZBC, Genesis, InputError, Module, NotFound, Rules, StorageError
from zbc_apps.node import bank, mempool
from zbc_apps.node.bank import DevnetBank, Holdings
from zbc_apps.node.devnet import TEST_ACCOUNTS, Devnet
from zbc_apps.wire.amounts import COIN
from zbc_apps.wire.hashes import sha3

_LOSS_LIMIT = 2000
"""A new devnet's, in basis points. With none, one test account could empty the pool."""

_FIRST_MARK = ".new-devnet"
"""The mempool's file marks a devnet, but a ledger is made only in an empty directory. Until then, this one does."""


@contextmanager
def open_devnet(directory: Path, genesis: Genesis | None, loss_limit: int | None = None) -> Iterator[Devnet]:
    """Make one, or resume it. The genesis's balances become the devnet's own, as do those of a built-in bank."""
    with _open_ledger(directory, genesis, loss_limit) as module:
        if module.sequence and not (directory / bank.FILE_NAME).exists():
            raise InputError(f"the ledger in {directory} runs with a bank, and {bank.FILE_NAME} is not there")
        mempool.Mempool(directory).close()
        (directory / _FIRST_MARK).unlink(missing_ok=True)
        if module.genesis.balances is not None:
            _take_over_balances(directory, module, module.genesis.balances)
    with open_with_bank(directory) as (module, own_bank), closing(mempool.Mempool(directory)) as waiting:
        if genesis and own_bank and genesis.balances is not None and own_bank.opening != _digest(genesis.balances):
            raise InputError("the ledger is of another chain: its genesis differs in balances")
        yield Devnet(module, waiting, own_bank)


@contextmanager
def open_with_bank(directory: Path) -> Iterator[tuple[Module, DevnetBank | None]]:
    """The ledger, and the devnet's bank if it has one, brought level."""
    with ExitStack() as stack:
        with Module(directory) as module:  # first, so that a running devnet's files are not touched
            has_bank = module.genesis.balances is None and (directory / bank.FILE_NAME).exists()
        own_bank = stack.enter_context(closing(DevnetBank(directory))) if has_bank else None
        if own_bank and own_bank.opening is None:
            raise StorageError.damage(f"{bank.FILE_NAME} is empty")
        module = stack.enter_context(Module(directory, bank=own_bank))
        if own_bank:
            module.catch_up()
        yield module, own_bank


def _open_ledger(directory: Path, genesis: Genesis | None, loss_limit: int | None) -> Module:
    try:
        found = Module(directory)
    except NotFound:
        return _make_ledger(directory, genesis or _new_genesis(_LOSS_LIMIT if loss_limit is None else loss_limit))
    with found:
        if genesis is None:
            _check_is_a_devnet(directory, found)
            if loss_limit not in (None, found.genesis.rules.loss_limit_basis_points):
                raise InputError(f"the devnet in {directory} was started with another loss limit; give a new directory")
        elif found.genesis.balances is None and (directory / bank.FILE_NAME).exists():
            genesis = replace(genesis, balances=None)
    return Module(directory, genesis)


def _make_ledger(directory: Path, genesis: Genesis) -> Module:
    with suppress(OSError):  # the module says what is wrong with the directory
        directory.mkdir(parents=True, exist_ok=True)
        (directory / _FIRST_MARK).write_bytes(genesis.genesis_hash)
    try:
        return Module(directory, genesis)
    except InputError:
        with suppress(OSError):
            (directory / _FIRST_MARK).unlink()
        raise


def _new_genesis(loss_limit: int) -> Genesis:
    """A random hash, so that a bet signed for one devnet is void on the next."""
    million = 1_000_000 * COIN
    return Genesis(
        genesis_hash=secrets.token_bytes(32),
        timestamp=int(time.time()),
        seed=secrets.token_bytes(64),
        pool={ZBC: million},
        balances={signer.account: {ZBC: million} for signer in TEST_ACCOUNTS},
        # An envelope would pay a lone developer's wins in instalments, or under `net` never in full.
        rules=Rules(
            envelope="none",
            extra_games={"plinko": 200, "andar-bahar": 201, "aliquot": 202},
            loss_limit_basis_points=loss_limit,
        ),
    )


def _check_is_a_devnet(directory: Path, module: Module) -> None:
    """A kill can leave the first mark with no ledger, so it counts only for the genesis that it names."""
    mark, genesis = directory / _FIRST_MARK, module.genesis
    is_new = module.tip.height == genesis.height and mark.exists() and mark.read_bytes() == genesis.genesis_hash
    if not (is_new or (directory / mempool.FILE_NAME).exists()):
        raise InputError(
            f"the ledger in {directory} is not a devnet's, and new blocks would fork it from its chain. "
            "Explore it with --read-only, or give its --genesis to build on it anyway"
        )


def _take_over_balances(directory: Path, module: Module, opening: Holdings) -> None:
    """The ledger lets go of them last, so after a kill this simply runs again."""
    reader = module.read()
    with closing(DevnetBank(directory)) as own_bank:
        holdings = {account: reader.balances(account) for account in opening}  # no other account can have won
        own_bank.start_afresh(holdings, reader.tip.height, _digest(opening))
    module.hand_over_balances()


def _digest(holdings: Holdings) -> bytes:
    return sha3(repr(sorted((account, sorted(held.items())) for account, held in holdings.items())).encode())
