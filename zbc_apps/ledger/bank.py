"""The host's bank. Balances belong to the host, so a block only reads them and collects changes to them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

from zbc_apps.ledger.store import WriteBatch

BalanceChanges = Mapping[tuple[bytes, int], int]
"""Signed amounts to add, by account and token."""


class Step(NamedTuple):
    """One commit or rollback of a ledger that has a host's bank."""

    sequence: int
    """Steps are numbered from 1."""
    height: int
    hash: bytes
    """The tip's, after the step, as is `height`."""
    balance_changes: BalanceChanges


class Balances(Protocol):
    def balance(self, account: bytes, token: int) -> int: ...


class Bank(Protocol):
    """Balances that share the ledger's database and write batch."""

    def balance(self, account: bytes, token: int) -> int:
        """As of the last committed block; 0 for an unknown account."""

    def apply(self, changes: BalanceChanges, batch: WriteBatch | None) -> None:
        """Add a block's net changes, or their reverse in a rollback.

        With the host's batch, put the new balances in it. With None, the ledger has just been written.
        """


class SeparateBank(Protocol):
    """Balances in a store of their own, which follow the ledger one numbered step at a time."""

    @property
    def sequence(self) -> int:
        """That of the last step applied; 0 at first."""

    def balance(self, account: bytes, token: int) -> int:
        """As of that step; 0 for an unknown account."""

    def apply_step(self, step: Step) -> None:
        """Store the new balances and the step's sequence in one atomic write."""


def as_rows(changes: BalanceChanges) -> list[tuple[bytes, int, int]]:
    return [(account, token, amount) for (account, token), amount in changes.items()]


def from_rows(rows: Iterable[tuple[bytes, int, int]]) -> BalanceChanges:
    return {(account, token): amount for account, token, amount in rows}
