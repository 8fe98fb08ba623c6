"""Bettors' balances. They belong to the host; a block only collects changes to them."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Protocol

from zbc_apps.ledger import schema
from zbc_apps.ledger.store import WriteBatch
from zbc_apps.ledger.working import Loaded, WorkingState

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
        self.changes: dict[tuple[bytes, int], int] = defaultdict(int)
        """What the block has added so far, by account and token."""

    def covers(self, account: bytes, token: int, amount: int) -> bool:
        return True

    def held(self, token: int) -> int:
        """The balances that count against a token's largest supply, as the block starts."""
        return 0

    def finish(self) -> BalanceChanges:
        """The changes that the host's bank must make."""
        return {}


class HostFunds(Funds):
    def __init__(self, bank: Bank) -> None:
        super().__init__()
        self._bank = bank

    def balance(self, account: bytes, token: int) -> int:
        return self._bank.balance(account, token) + self.changes[account, token]

    def covers(self, account: bytes, token: int, amount: int) -> bool:
        return amount <= self.balance(account, token)

    def finish(self) -> BalanceChanges:
        return {holding: amount for holding, amount in self.changes.items() if amount}


class BuiltInFunds(Funds):
    """Balances kept in the ledger. Fees go to no one: they are burned."""

    def __init__(self, state: WorkingState) -> None:
        super().__init__()
        self._state = state
        self._opening = Loaded(partial(_read_balance, state))

    def covers(self, account: bytes, token: int, amount: int) -> bool:
        holding = account, token
        return amount <= self._opening[holding][1] + self.changes[holding]

    def held(self, token: int) -> int:
        return self._state.before.get(schema.HELD, token) or 0

    def finish(self) -> BalanceChanges:
        by_token: dict[int, int] = defaultdict(int)
        for holding, amount in self.changes.items():
            key, opening = self._opening[holding]
            self._state.put(key, opening + amount or None)
            by_token[holding[1]] += amount
        for token, amount in by_token.items():
            self._state.put(schema.HELD.key(token), self.held(token) + amount or None)
        return {}


def _read_balance(state: WorkingState, holding: tuple[bytes, int]) -> tuple[bytes, int]:
    """Its key, and its amount."""
    key = schema.BALANCES.key(*holding)
    packed = state.stored[key]
    return key, schema.BALANCES.decode(packed) if packed else 0
