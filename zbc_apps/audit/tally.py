"""What the ledger's totals should be, counted afresh from its transactions and events.

This shares no bookkeeping with the hook. Its memory grows with open bets, debts and accounts,
not with the chain.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

from zbc_apps.consensus.validator import Candidate
from zbc_apps.primitives.amounts import ZBC
from zbc_apps.protocol.events import Event, EventKind
from zbc_apps.protocol.genesis import Genesis


@dataclass(slots=True)
class Unsettled:
    """A bet that is not yet drawn, or not yet paid in full."""

    bet: Candidate
    due: int
    drawn_at: int | None = None
    winnings: int = 0
    paid: int = 0
    paid_at: int = 0


class Tally:
    def __init__(self, genesis: Genesis, tip: int) -> None:
        self.totals: dict[EventKind, Counter[int]] = defaultdict(Counter)
        """The sum of the amounts, by kind of event and token."""
        self.fees = 0
        self.unsettled: dict[int, Unsettled] = {}
        self.window_stakes = Counter[tuple[int, int]]()
        self.window_paid = Counter[tuple[int, int]]()
        """Both by height and token."""
        self.balances = Counter[tuple[bytes, int]]()
        self._has_bank = genesis.balances is not None
        self._delay = genesis.rules.resolve_delay
        self._window_start = tip - genesis.rules.envelope_window + 1
        for account, amounts in (genesis.balances or {}).items():
            for token, amount in amounts.items():
                self._move(account, token, amount)

    def count_transaction(self, height: int, bet: Candidate, placed: bool) -> None:
        self.fees += bet.fee
        self._move(bet.sender, ZBC, -bet.fee)
        if placed:
            self._move(bet.sender, bet.token, -bet.stake)
            self.unsettled[bet.app_id] = Unsettled(bet, height + self._delay)
            if height >= self._window_start:
                self.window_stakes[height, bet.token] += bet.stake

    def count_event(self, height: int, event: Event) -> None:
        self.totals[event.kind][event.token] += event.amount
        entry = self.unsettled.get(event.app_id)
        if entry is None:
            return
        if event.kind is EventKind.DEFERRED:
            entry.due += 1
        elif event.kind is EventKind.DRAWN:
            entry.drawn_at, entry.winnings = height, event.amount
        elif event.kind is EventKind.PAID:
            self._move(entry.bet.sender, event.token, event.amount)
            if entry.paid and entry.paid_at >= self._window_start:
                self.window_paid[entry.paid_at, event.token] -= entry.paid
            entry.paid, entry.paid_at = entry.paid + event.amount, height
            if height >= self._window_start:
                self.window_paid[height, event.token] += entry.paid
        if entry.drawn_at is not None and entry.paid == entry.winnings:
            del self.unsettled[event.app_id]

    def _move(self, account: bytes, token: int, amount: int) -> None:
        if self._has_bank:
            self.balances[account, token] += amount
