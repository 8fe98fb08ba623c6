"""Keeping the host's bank in step with the ledger. The ledger is written first, so a crash leaves the bank behind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress

from zbc_apps.errors import ErrorCode, InputError, StorageError
from zbc_apps.ledger import schema, steps
from zbc_apps.ledger.bank import BalanceChanges, Balances, Bank, SeparateBank, Step
from zbc_apps.ledger.pool_ledger import PoolLedger
from zbc_apps.ledger.records import Witness

KnownBalances = Mapping[tuple[bytes, int], int]
"""Those that the bank has already been asked for, by account and token."""


class RelayedBank(ABC):
    """The bank of a host in another process, which takes its changes from the replies that it is sent."""

    knows_its_steps = False
    """Whether the host has shown, since the ledger opened, that it follows the numbered steps."""

    @abstractmethod
    def balance(self, account: bytes, token: int) -> int: ...


AnyBank = Bank | SeparateBank | RelayedBank


class Follower(ABC):
    """One kind of bank's way of following. The module calls it under its lock."""

    takes_batches = False

    def __init__(self, bank: Balances, ledger: PoolLedger) -> None:
        self.bank = bank
        self._ledger = ledger

    @abstractmethod
    def check_level(self, rolling_back: bool) -> None:
        """Raises unless the bank has taken every step."""

    @abstractmethod
    def witnesses(self, changes: BalanceChanges, known: KnownBalances) -> list[Witness]:
        """The balances to store with a step, by which a bank that keeps no sequence can be judged after a crash."""

    @abstractmethod
    def deliver(self, step: Step) -> None:
        """The step is durable in the ledger."""

    @abstractmethod
    def catch_up(self, after: int | None) -> None: ...

    def witness(self, holding: tuple[bytes, int], amount: int, known: KnownBalances) -> Witness:
        before = known[holding] if holding in known else self.bank.balance(*holding)
        return Witness(*holding, before, before + amount)

    def _read_witnesses(self) -> list[tuple[Witness, int]]:
        """Each of the latest step's, with its balance now."""
        stored = self._ledger.state().get(schema.WITNESSES) or []
        return [(each, self.bank.balance(each.account, each.token)) for each in stored]


def follower_of(bank: AnyBank, ledger: PoolLedger) -> Follower:
    if isinstance(bank, RelayedBank):
        return _Relayed(bank, ledger)
    return _Numbered(bank, ledger) if hasattr(bank, "apply_step") else _Plain(bank, ledger)


class _Numbered(Follower):
    bank: SeparateBank

    def check_level(self, rolling_back: bool) -> None:
        if self.bank.sequence != (latest := steps.sequence(self._ledger.state())):
            raise steps.out_of_step(self.bank.sequence, latest)

    def witnesses(self, changes: BalanceChanges, known: KnownBalances) -> list[Witness]:
        return []

    def deliver(self, step: Step) -> None:
        self.bank.apply_step(step)

    def catch_up(self, after: int | None) -> None:
        if after not in (None, self.bank.sequence):
            raise InputError(f"the bank's own sequence is {self.bank.sequence}, not {after}")
        for step in steps.steps_after(self._ledger.state(), self.bank.sequence):
            self.deliver(step)


class _Plain(Follower):
    """It keeps no sequence, so its balances are the only evidence of whether it took the latest step."""

    bank: Bank
    takes_batches = True
    _is_level = False
    _has_failed = False

    def check_level(self, rolling_back: bool) -> None:
        if self._is_level:
            return
        link = self._ledger.state().get(schema.BANK)
        if link and link.confirmed == link.sequence:
            # It took the step, and the host may since have moved money by other means. So only an exact return counts,
            # and even that is left to the host to confirm.
            if (readings := self._read_witnesses()) and all(now == each.before for each, now in readings):
                raise self._behind("it has lost")
        elif missed := self._missed():
            if self._has_failed:
                raise self._behind("it failed to take")
            self._apply(missed)
        self._is_level = True

    def witnesses(self, changes: BalanceChanges, known: KnownBalances) -> list[Witness]:
        return [self.witness(holding, amount, known) for holding, amount in changes.items()]

    def deliver(self, step: Step) -> None:
        self._apply(step.balance_changes)

    def catch_up(self, after: int | None) -> None:
        if after is None:
            if not self._is_level and (missed := self._missed()):
                self._apply(missed)
        else:
            for step in steps.steps_after(self._ledger.state(), after):
                self._is_level, self._has_failed = False, True
                self.bank.apply(step.balance_changes, None)
            self._confirm()
        self._is_level, self._has_failed = True, False

    def _missed(self) -> BalanceChanges:
        """What it still lacks of the latest step. An `apply` that failed may have done part of it."""
        readings = self._read_witnesses()
        if any(now not in (each.before, each.after) for each, now in readings):
            raise InputError(
                f"the bank's balances do not show whether it took step {steps.sequence(self._ledger.state())}. "
                "Call catch_up(after=N), where N is the last step that it took",
                code=ErrorCode.BANK_BEHIND,
            )
        return {(each.account, each.token): each.after - now for each, now in readings if now != each.after}

    def _apply(self, changes: BalanceChanges) -> None:
        self._is_level, self._has_failed = False, True
        self.bank.apply(changes, None)
        self._is_level, self._has_failed = True, False
        with suppress(StorageError):  # the step stands, and the next write reports the disk
            self._confirm()

    def _confirm(self) -> None:
        journal = self._ledger.journal()
        if stored := journal.state.get(schema.WITNESSES):
            link = journal.state.require(schema.BANK)
            journal.put(schema.BANK, link._replace(confirmed=link.sequence))
            if self.bank.balance(stored[0].account, stored[0].token) != stored[0].after:
                journal.put(schema.WITNESSES, None)  # this bank's balances are no evidence
            self._ledger.write(journal, sync=False)

    def _behind(self, verb: str) -> InputError:
        latest = steps.sequence(self._ledger.state())
        return InputError(
            f"the bank is behind the ledger: {verb} step {latest}. Call catch_up() before any further write",
            code=ErrorCode.BANK_BEHIND,
        )


class _Relayed(Follower):
    """A host that does not ask for the numbered steps is still stopped from undoing a bet that it never charged for."""

    bank: RelayedBank
    _has_written = False

    def check_level(self, rolling_back: bool) -> None:
        is_in_doubt = rolling_back and not self._has_written and not self.bank.knows_its_steps
        if is_in_doubt and any(now == each.before for each, now in self._read_witnesses()):
            latest = steps.sequence(self._ledger.state())
            raise steps.out_of_step(latest - 1, latest)

    def witnesses(self, changes: BalanceChanges, known: KnownBalances) -> list[Witness]:
        """At most one, and only of those known, so that a commit asks the host nothing."""
        return [self.witness(holding, changes[holding], known) for holding in changes if holding in known][:1]

    def deliver(self, step: Step) -> None:
        self._has_written = True

    def catch_up(self, after: int | None) -> None:
        raise InputError("a host in another process asks for the changes, and applies them itself")
