"""Bettors' balances. They belong to the host; a block only collects changes to them."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from typing import Protocol

from zbc_apps.ledger.store import WriteBatch
from zbc_apps.ledger.working import WorkingState

BalanceChanges = Mapping[tuple[bytes, int], int]
"""Signed amounts to add, by account and token."""


class Bank(Protocol):
    """The host's balances. A block that is dropped or invalid only ever reads them."""

    def balance(self, account: bytes, token: int) -> int:
        """As of the last committed block; 0 for an unknown account."""

    def apply(self, changes: BalanceChanges, batch: WriteBatch | None) -> None:
        """Add a block's net changes, or their reverse in a rollback.

        With the host's batch, put the new balances in it. With None, the ledger has just been written.
        """


class Funds(ABC):
    """Balances as one block sees them."""

    @abstractmethod
    def covers(self, account: bytes, token: int, amount: int) -> bool: ...

    @abstractmethod
    def add(self, account: bytes, token: int, amount: int) -> None:
        """A negative amount takes money away. Ask `covers` first."""

    def held(self, token: int) -> int:
        """The sum of the balances that count against a token's largest supply."""
        return 0

    def bank_changes(self) -> BalanceChanges:
        """What the host's bank must add, once the block is committed."""
        return {}


class UnlimitedFunds(Funds):
    """With no bank, every sender is taken to be funded."""

    def covers(self, account: bytes, token: int, amount: int) -> bool:
        return True

    def add(self, account: bytes, token: int, amount: int) -> None:
        pass


class HostFunds(Funds):
    def __init__(self, bank: Bank) -> None:
        self._bank = bank
        self._changes: dict[tuple[bytes, int], int] = defaultdict(int)

    def balance(self, account: bytes, token: int) -> int:
        return self._bank.balance(account, token) + self._changes[account, token]

    def covers(self, account: bytes, token: int, amount: int) -> bool:
        return amount <= self.balance(account, token)

    def add(self, account: bytes, token: int, amount: int) -> None:
        self._changes[account, token] += amount

    def bank_changes(self) -> BalanceChanges:
        return {holding: amount for holding, amount in self._changes.items() if amount}


class BuiltInFunds(Funds):
    """Balances kept in the ledger. Fees go to no one: they are burned."""

    def __init__(self, state: WorkingState) -> None:
        self._balances = state.balances
        self._held = state.held

    def covers(self, account: bytes, token: int, amount: int) -> bool:
        return amount <= self._balances[account, token]

    def add(self, account: bytes, token: int, amount: int) -> None:
        self._balances[account, token] += amount
        self._held[token] += amount

    def held(self, token: int) -> int:
        return self._held[token]
