"""Who is funded: balances as one block sees them, whoever keeps them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Protocol

from zbc_apps.ledger.records import BalanceChanges
from zbc_apps.ledger.working import WorkingState
from zbc_apps.wire.primitives import Account, Token


class Balances(Protocol):
    def balance(self, account: bytes, token: int) -> int: ...


class Funds:
    """With no bank, every sender is taken to be funded."""

    def covers(self, account: Account, token: Token, amount: int) -> bool:
        return True

    def add(self, account: Account, token: Token, amount: int) -> None:
        """A negative amount takes money away. Ask `covers` first."""

    def held(self, token: Token) -> int:
        """The sum of the balances that count against a token's largest supply."""
        return 0

    def bank_changes(self) -> BalanceChanges:
        """What the host's bank must add, once the block is committed."""
        return {}

    def moved(self) -> Mapping[Token, int] | None:
        """By token, what the rules have added to all balances together; None if there are no balances."""
        return None

    def lowest_balance(self) -> int:
        return 0


class HostFunds(Funds):
    """The host's bank is only read during a block."""

    def __init__(self, bank: Balances) -> None:
        self._bank = bank
        self._opening: dict[tuple[Account, Token], int] = {}
        self._changes: dict[tuple[Account, Token], int] = defaultdict(int)
        self._moved_by_the_host = Counter[Token]()

    def balance(self, account: Account, token: Token) -> int:
        if (holding := (account, token)) not in self._opening:
            self._opening[holding] = self._bank.balance(account, token)
        return self._opening[holding] + self._changes[holding]

    def covers(self, account: Account, token: Token, amount: int) -> bool:
        return amount <= self.balance(account, token)

    def add(self, account: Account, token: Token, amount: int) -> None:
        self._changes[account, token] += amount

    def add_for_the_host(self, account: Account, token: Token, amount: int) -> None:
        self._changes[account, token] += amount
        self._moved_by_the_host[token] += amount

    def bank_changes(self) -> BalanceChanges:
        return {holding: amount for holding, amount in self._changes.items() if amount}

    def moved(self) -> Mapping[Token, int]:
        moved = Counter[Token]()
        for (_, token), amount in self._changes.items():
            moved[token] += amount
        moved.subtract(self._moved_by_the_host)
        return moved

    def lowest_balance(self) -> int:
        return min((self.balance(*holding) for holding, amount in self._changes.items() if amount < 0), default=0)


class BuiltInFunds(Funds):
    """Balances kept in the ledger. Fees go to no one: they are burned."""

    def __init__(self, state: WorkingState) -> None:
        self._balances = state.balances
        self._held = state.held

    def covers(self, account: Account, token: Token, amount: int) -> bool:
        return amount <= self._balances[account, token]

    def add(self, account: Account, token: Token, amount: int) -> None:
        self._balances[account, token] += amount
        self._held[token] += amount

    def held(self, token: Token) -> int:
        return self._held[token]

    def moved(self) -> Mapping[Token, int]:
        return {token: held - self._held.as_stored(token) for token, held in self._held.items()}

    def lowest_balance(self) -> int:
        return min(self._balances.values(), default=0)
