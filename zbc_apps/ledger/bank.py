"""Bettors' balances. They belong to the host; a block only collects changes to them."""

from collections import Counter
from collections.abc import Mapping
from typing import Protocol

from zbc_apps.ledger import schema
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


class Funds:
    """One block's balances where there is no bank: every sender is taken to be funded."""

    def __init__(self) -> None:
        self.changes: dict[tuple[bytes, int], int] = {}

    def covers(self, account: bytes, token: int, amount: int) -> bool:
        return True

    def add(self, account: bytes, token: int, amount: int) -> None:
        pass

    def held(self, token: int) -> int:
        """The balances that count against a token's largest supply, as the block starts."""
        return 0

    def finish(self) -> BalanceChanges:
        """The changes that the host's bank must make."""
        return {}


class _CountedFunds(Funds):
    def opening_balance(self, account: bytes, token: int) -> int:
        raise NotImplementedError

    def balance(self, account: bytes, token: int) -> int:
        return self.opening_balance(account, token) + self.changes.get((account, token), 0)

    def covers(self, account: bytes, token: int, amount: int) -> bool:
        return amount <= self.balance(account, token)

    def add(self, account: bytes, token: int, amount: int) -> None:
        self.changes[account, token] = self.changes.get((account, token), 0) + amount


class HostFunds(_CountedFunds):
    def __init__(self, bank: Bank) -> None:
        super().__init__()
        self._bank = bank

    def opening_balance(self, account: bytes, token: int) -> int:
        return self._bank.balance(account, token)

    def finish(self) -> BalanceChanges:
        return {holding: amount for holding, amount in self.changes.items() if amount}


class BuiltInFunds(_CountedFunds):
    """Balances kept in the ledger. Fees go to no one: they are burned."""

    def __init__(self, state: WorkingState) -> None:
        super().__init__()
        self._state = state
        self._opening: dict[tuple[bytes, int], int] = {}

    def opening_balance(self, account: bytes, token: int) -> int:
        if (account, token) not in self._opening:
            self._opening[account, token] = self._state.before.get(schema.BALANCES, account, token) or 0
        return self._opening[account, token]

    def held(self, token: int) -> int:
        return self._state.before.get(schema.HELD, token) or 0

    def finish(self) -> BalanceChanges:
        by_token = Counter[int]()
        for (account, token), amount in self.changes.items():
            by_token[token] += amount
            self._state.put(schema.BALANCES.key(account, token), self.balance(account, token) or None)
        for token, amount in by_token.items():
            self._state.put(schema.HELD.key(token), self.held(token) + amount or None)
        return {}
