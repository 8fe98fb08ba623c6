"""Balances as one block sees them, whoever keeps them."""

from abc import ABC, abstractmethod
from collections import defaultdict

from zbc_apps.ledger.bank import BalanceChanges, Balances
from zbc_apps.ledger.working import WorkingState


class Funds(ABC):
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
    def __init__(self, bank: Balances) -> None:
        self._bank = bank
        self.opening: dict[tuple[bytes, int], int] = {}
        """The balances that the bank has been asked for, by account and token."""
        self._changes: dict[tuple[bytes, int], int] = defaultdict(int)

    def balance(self, account: bytes, token: int) -> int:
        if (holding := (account, token)) not in self.opening:
            self.opening[holding] = self._bank.balance(account, token)
        return self.opening[holding] + self._changes[holding]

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
