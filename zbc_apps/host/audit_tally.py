"""What the ledger's totals should be, counted afresh from its transactions and events.

This shares no bookkeeping with the hook. Its memory grows with open bets, debts, accounts, days and the window,
not with the bets.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from zbc_apps.consensus.loss_limit import period_start, reserve
from zbc_apps.consensus.validator import Candidate
from zbc_apps.games.tickets import read_ticket
from zbc_apps.host.bets import Bet
from zbc_apps.host.history import History, unsettled_in
from zbc_apps.ledger import schema
from zbc_apps.ledger.state import State
from zbc_apps.ledger.tables import Table, key_integer
from zbc_apps.protocol.events import Event, EventKind
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.primitives import ZBC
from zbc_apps.wire.text import DAY

_FLOWS = {EventKind.DEPOSIT: "deposits", EventKind.STAKE: "stakes", EventKind.PAID: "payouts", EventKind.DRAWN: "won"}


@dataclass(slots=True)
class Unsettled:
    """A bet that is not yet drawn, or not yet paid in full."""

    bet: Candidate
    due: int
    reserve: int
    drawn_at: int | None = None
    winnings: int = 0
    paid: int = 0
    paid_at: int = 0


def reserve_of(bet: Candidate) -> int:
    ticket = read_ticket(bet.game, bet.params)
    return reserve(ticket.wager, bet.stake) if ticket else 0


class Window:
    """One of the envelope's two totals."""

    def __init__(self) -> None:
        self.by_height: dict[int, Counter[int]] = defaultdict(Counter)
        self.by_token = Counter[int]()

    def add(self, height: int, token: int, amount: int) -> None:
        self.by_height[height][token] += amount
        self.by_token[token] += amount

    def drop(self, height: int) -> None:
        self.by_token.subtract(self.by_height.pop(height, {}))


class Tally:
    def __init__(self, genesis: Genesis) -> None:
        self.pools, self.owed, self.deposits = Counter[int](), Counter[int](), Counter[int]()
        """All three by token."""
        self.reserved, self.base = Counter[int](), Counter[int]()
        """The loss limit's, by token."""
        self.fees = 0
        self.totals = defaultdict[Table[Any], dict[bytes, Counter[str]]](lambda: defaultdict(Counter))
        """Each field of the stored totals, by table and key."""
        self.unsettled: dict[int, Unsettled] = {}
        self.window_stakes, self.window_paid = Window(), Window()
        self.balances = Counter[tuple[bytes, int]]()
        self.opening_supply = Counter(genesis.supply())
        self.opening_supply.subtract(genesis.pool)  # the opening pools are counted among the deposits
        self._has_bank = genesis.balances is not None
        self._genesis, self._rules = genesis, genesis.rules
        for account, amounts in (genesis.balances or {}).items():
            for token, amount in amounts.items():
                self._move(account, token, amount)

    def resume(self, state: State, history: History) -> None:
        """Count on from a stored state, in a ledger whose earlier blocks are pruned."""
        height, pools = state.tip.height, state.pools()
        self.pools = Counter({token: pool.balance for token, pool in pools.items()})
        self.balances = Counter({(key[1:-8], key_integer(key)): amount for key, amount in state.scan(schema.BALANCES)})
        self.opening_supply = self.pools.copy()
        for (_, token), amount in self.balances.items():
            self.opening_supply[token] += amount
        for key, shares in state.scan(schema.WINDOW):
            for token, share in shares.items():
                self.window_stakes.add(key_integer(key), token, share.stakes)
                self.window_paid.add(key_integer(key), token, share.paid)
        for bet in history.placed_bets(unsettled_in(state)):
            self._resume_bet(bet, history.candidate(bet.transaction, bet.height), height)
        self.base = Counter({token: max(0, self.secured(token)) for token in pools})
        for key, exposure in state.scan(schema.EXPOSURES):
            if exposure.period == period_start(self._genesis, height):
                self.base[key_integer(key)] = exposure.base

    def _resume_bet(self, bet: Bet, candidate: Candidate, height: int) -> None:
        due = max(bet.height + self._rules.resolve_delay, height + 1)
        entry = self.unsettled[bet.app_id] = Unsettled(candidate, due, reserve_of(candidate))
        if bet.drawn_at is None or bet.drawn_at > height:
            self.reserved[bet.token] += entry.reserve
            return
        so_far = [each for each in bet.instalments if each.height <= height]
        entry.drawn_at, entry.winnings = bet.drawn_at, bet.winnings
        entry.paid, entry.paid_at = sum(each.amount for each in so_far), so_far[-1].height if so_far else 0
        self.owed[bet.token] += entry.winnings - entry.paid

    def start_block(self, height: int) -> None:
        for window in (self.window_stakes, self.window_paid):
            window.drop(height - self._rules.envelope_window)
        if self._genesis.rules_at(height).loss_limit_basis_points and period_start(self._genesis, height) == height:
            self.base = Counter({token: max(0, self.secured(token)) for token in self.pools})

    def secured(self, token: int) -> int:
        return self.pools[token] - self.owed[token] - self.reserved[token]

    def count_flows(self, timestamp: int, events: list[Event]) -> None:
        sums = Counter[tuple[int, EventKind]]()
        for event in events:
            sums[event.token, event.kind] += event.amount
        for (token, kind), amount in sums.items():
            if kind in _FLOWS:
                self._total(schema.DAYS, token, timestamp // DAY)[_FLOWS[kind]] += amount

    def count_deposit(self, event: Event) -> None:
        self.base[event.token] += event.amount
        self.pools[event.token] += event.amount
        self.deposits[event.token] += event.amount

    def count_transaction(self, height: int, bet: Candidate, placed: bool) -> None:
        self.fees += bet.fee
        self._total(schema.ACCOUNT_TOTALS, bet.sender, ZBC)["fees"] += bet.fee
        self._move(bet.sender, ZBC, -bet.fee)
        if placed:
            self._move(bet.sender, bet.token, -bet.stake)
            self.pools[bet.token] += bet.stake
            self.unsettled[bet.app_id] = entry = Unsettled(bet, height + self._rules.resolve_delay, reserve_of(bet))
            self.reserved[bet.token] += entry.reserve
            self.window_stakes.add(height, bet.token, bet.stake)

    def count_draw(self, height: int, event: Event) -> None:
        self.owed[event.token] += event.amount
        if entry := self.unsettled.get(event.app_id):
            if event.kind is EventKind.DEFERRED:
                entry.due += 1
                return
            self.reserved[event.token] -= entry.reserve
            bet, params = entry.bet, entry.bet.params or b""
            ticket = self._total(schema.TICKET_TOTALS, bet.token, bet.game.encode() + b"\0" + params)
            ticket["remainders"] += bet.stake % params[-1] if params and params[-1] else 0
            for sums in (ticket, self._total(schema.ACCOUNT_TOTALS, bet.sender, bet.token)):
                sums.update(bets=1, staked=bet.stake, won=event.amount)
            if event.amount:
                entry.drawn_at, entry.winnings = height, event.amount
            else:
                del self.unsettled[event.app_id]

    def count_payment(self, height: int, event: Event) -> None:
        self.pools[event.token] -= event.amount
        self.owed[event.token] -= event.amount
        if entry := self.unsettled.get(event.app_id):
            self._move(entry.bet.sender, event.token, event.amount)
            if entry.paid and entry.paid_at > height - self._rules.envelope_window:
                self.window_paid.add(entry.paid_at, event.token, -entry.paid)
            entry.paid, entry.paid_at = entry.paid + event.amount, height
            self.window_paid.add(height, event.token, entry.paid)
            if entry.paid == entry.winnings:
                del self.unsettled[event.app_id]

    def _total(self, table: Table[Any], *parts: int | bytes) -> Counter[str]:
        return self.totals[table][table.key(*parts)]

    def _move(self, account: bytes, token: int, amount: int) -> None:
        if self._has_bank:
            self.balances[account, token] += amount
