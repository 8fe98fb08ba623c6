"""A devnet's directory: the ledger, with the mempool and the bank beside it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from zbc_apps import Genesis, InputError, Module, NotFound, StorageError
from zbc_apps.node import bank, mempool
from zbc_apps.node.bank import DevnetBank, Holdings
from zbc_apps.node.devnet import Node
from zbc_apps.node.keys import new_genesis
from zbc_apps.wire.hashes import sha3


@contextmanager
def open_devnet(directory: Path, genesis: Genesis | None, loss_limit: int = 0) -> Iterator[Node]:
    """Make one, or resume it. The genesis's balances become the devnet's own, as do those of a built-in bank."""
    with _open_ledger(directory, genesis, loss_limit) as module:
        mempool.Mempool(directory).close()  # it marks the directory as a devnet's
        if module.genesis.balances is not None:
            _take_over_balances(directory, module, module.genesis.balances)
    with open_with_bank(directory) as (module, own_bank), closing(mempool.Mempool(directory)) as waiting:
        if genesis and own_bank and genesis.balances is not None and own_bank.opening != _digest(genesis.balances):
            raise InputError("the ledger is of another chain: its genesis differs in balances")
        if own_bank is None and module.sequence:
            raise InputError(f"the ledger in {directory} runs with a bank, and {bank.FILE_NAME} is not there")
        yield Node(module, waiting, own_bank)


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


def _open_ledger(directory: Path, genesis: Genesis | None, loss_limit: int) -> Module:
    with suppress(NotFound), Module(directory) as found:
        if genesis is None:
            _check_is_a_devnet(directory, found, loss_limit)
            genesis = found.genesis
        elif found.genesis.balances is None and (directory / bank.FILE_NAME).exists():
            genesis = replace(genesis, balances=None)
    return Module(directory, genesis or new_genesis(loss_limit))


def _check_is_a_devnet(directory: Path, module: Module, loss_limit: int) -> None:
    if loss_limit not in (0, module.genesis.rules.loss_limit_basis_points):
        raise InputError(f"the devnet in {directory} was started with another loss limit; give a new directory")
    if module.tip.height > module.genesis.height and not (directory / mempool.FILE_NAME).exists():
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
