"""The pool's books: what moved in each period, and each account's and each ticket's totals, from the stored sums."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, groupby
from typing import NamedTuple

from zbc_apps.errors import InputError, NotFound, quoted
from zbc_apps.games.tickets import Ticket, read_ticket
from zbc_apps.host.history import History, PoolPoint
from zbc_apps.ledger import schema
from zbc_apps.ledger.change import Change
from zbc_apps.ledger.records import AccountTotals, Flows, TicketTotals, WindowShare
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Overlay
from zbc_apps.ledger.tables import key_integer
from zbc_apps.protocol.events import Event, EventKind
from zbc_apps.wire.primitives import ZBC
from zbc_apps.wire.text import DAY, format_day, parse_day

_LONGEST = {"day": 0, "month": 30 * DAY}
"""How far apart the first seconds of two of a period's days can be."""
_SIGNS = {EventKind.DEPOSIT: 1, EventKind.STAKE: 1, EventKind.PAID: -1}
_EFFORT_OF_A_BLOCK, _MOST_EFFORT = 500, 500_000
"""In bytes of events, of which a trend reads only so many."""
_older_ledger: dict[tuple[bytes, int], dict[bytes, bytes | None]] = {}
"""The totals last counted for a ledger that stores none yet, by its root and first height."""


class StatementRow(NamedTuple):
    """`opening + deposits + stakes - payouts = closing`."""

    period: str
    token: int
    opening: int
    deposits: int
    stakes: int
    payouts: int
    closing: int
    owed: int
    first_height: int
    last_height: int


class Statement(NamedTuple):
    rows: list[StatementRow]
    left_out: tuple[str, str] | None
    """The first and last of the periods asked for that pruning has cut into."""


class Standing(NamedTuple):
    """One account's, in one token. What is owed or open is whole, whichever blocks the totals cover."""

    totals: AccountTotals
    owed: int
    open_stakes: int

    @property
    def net(self) -> int:
        """What is owed counts as won, and an open bet as neither won nor lost."""
        return self.totals.won - self.totals.staked - self.totals.fees


def period_of(timestamp: int, by: str) -> str:
    day = format_day(timestamp)
    return day if by == "day" or day.startswith("day") else day[:7]


class Books:
    def __init__(self, history: History) -> None:
        self._history, self._state = history, history.state

    @cached_property
    def _totals(self) -> State:
        """A branch, and a ledger that has not been written since an older release, count theirs in memory."""
        view, key = self._state.view, (self._state.tip.root, self._history.first_height)
        is_stored = self._state.get(schema.COUNTED_FROM) is not None
        if not is_stored and (known := _older_ledger.get(key)):
            return State(Overlay(view, known))
        change = view.copy() if isinstance(view, Change) else Change(view, 0, self._history.genesis)
        change.count_totals()
        if not is_stored and change.base is view:
            _older_ledger.clear()
            _older_ledger[key] = change.changes
        return change.state

    @property
    def first_height(self) -> int:
        """The totals of accounts and tickets cover the draws and fees from this block on, pruned or not."""
        return self._totals.require(schema.COUNTED_FROM)

    def tokens(self) -> list[int]:
        """Those that have a pool, with ZBC first."""
        return sorted(self._state.pools(), key=lambda token: token != ZBC)

    def statement(
        self, by: str = "day", since: int | None = None, until: int | None = None, token: int | None = None
    ) -> Statement:
        """Each period that has a block and touches those times is given whole, or not at all."""
        if by not in _LONGEST:
            raise InputError(f"a statement is by day or month, and not by {quoted(by)}")
        first, last = self._times(by, since, until)
        left_out = None
        if (pruned := self._state.pruned_through) >= 0 and first <= last:
            cut = self._state.block(pruned).timestamp
            whole_from = _bounds(cut, by)[1] + 1
            if first < whole_from:
                left_out, first = (period_of(first, by), period_of(min(cut, last), by)), whole_from
        periods = list(self._periods(by, first, last))
        tokens = [each for each in self.tokens() if token in (None, each)] if periods else []
        rows = [row for each in tokens for row in self._rows(each, by, periods, first)]
        return Statement(sorted(rows, key=lambda row: row.first_height), left_out)

    def movements(self, period: str, first: int = 0) -> Iterator[tuple[int, int, list[Event]]]:
        """The height, time, and deposits and payments of each block of a day or month, from height `first` on."""
        by = "month" if len(period := period.strip()) == len("2027-01") else "day"
        try:
            start = parse_day(f"{period}-01" if by == "month" else period)
        except InputError:
            raise InputError(f"{quoted(period)} is not a period; write it like 2027-01-15 or 2027-01") from None
        rows, left_out = self.statement(by, start, start)
        if left_out:
            raise NotFound.pruned(f"part or all of {period}", self._history.first_height)
        if not rows:
            return
        for height, _ in self._state.scan_from(schema.EVENTS, max(first, rows[0].first_height)):
            if height > rows[0].last_height:
                return
            moved = [each for each in self._history.events(height) if each.kind in (EventKind.DEPOSIT, EventKind.PAID)]
            yield height, self._state.block(height).timestamp, moved

    def balance_before(self, token: int, height: int, position: int) -> int | None:
        """The pool as a block's solo transaction found it, from that day's opening. None if the day is not whole."""
        if height < self._history.first_height:
            return None
        time = self._state.block(height).timestamp
        if not (rows := self.statement("day", time, time, token).rows):
            return None
        own = list(self._state.events(height))
        before = own[: position + sum(each.kind is EventKind.DEPOSIT for each in own)]
        events = chain(*map(self._state.events, range(rows[0].first_height, height)), before)
        return rows[0].opening + sum(_SIGNS.get(each.kind, 0) * each.amount for each in events if each.token == token)

    def account(self, account: bytes) -> dict[int, Standing]:
        """By token."""
        totals = {key_integer(key): each for key, each in self._totals.scan(schema.ACCOUNT_TOTALS, account)}
        owed, stakes = Counter[int](), Counter[int]()
        for key, debt in self._state.scan(schema.DEBTS):
            if debt.account == account:
                owed[key_integer(key, 1)] += debt.owed
        for bet in self._state.open_bets():
            if bet.account == account:
                stakes[bet.token] += bet.stake
        tokens = sorted({*totals, *owed, *stakes}, key=lambda token: (token != ZBC, token))
        return {token: Standing(totals.get(token, AccountTotals()), owed[token], stakes[token]) for token in tokens}

    def tickets(self) -> Iterator[tuple[int, Ticket, TicketTotals]]:
        """With each one's token."""
        for key, totals in self._totals.scan(schema.TICKET_TOTALS):
            game, _, params = key[len(schema.TICKET_TOTALS.key(0)) :].partition(b"\0")
            if ticket := read_ticket(game.decode(), params):
                yield key_integer(key, 1), ticket, totals

    def window(self, token: int) -> dict[int, WindowShare]:
        """What each block in the envelope's window counts for, by height."""
        return {key_integer(key): shares[token] for key, shares in self._state.scan(schema.WINDOW) if token in shares}

    def trend(self, token: int) -> tuple[list[PoolPoint], int]:
        """Oldest first: the pool at each day's end, and after each block from the height that is given with it."""
        recent, effort = [], 0
        for point in self._history.pool_history(token):
            recent.append(point)
            effort += _EFFORT_OF_A_BLOCK + len(self._state.view.get(schema.EVENTS.key(point.height)) or b"")
            if effort > _MOST_EFFORT:
                break
        start = recent[-1].height
        days = self.statement(token=token).rows if start > self._history.first_height else []
        earlier = [PoolPoint(row.last_height, row.closing, row.owed) for row in days if row.last_height < start]
        return [*earlier, *reversed(recent)], start

    def _times(self, by: str, since: int | None, until: int | None) -> tuple[int, int]:
        """The first and last second of the chain's periods that were asked for."""
        if since is not None and until is not None and since > until:
            raise InputError(f"since, {format_day(since)}, is after until, {format_day(until)}")
        first, last = self._history.genesis.timestamp, self._state.tip.timestamp
        first, last = first if since is None else max(first, since), last if until is None else min(last, until)
        return _bounds(first, by)[0], _bounds(last, by)[1]

    def _periods(self, by: str, first: int, last: int) -> Iterator[tuple[str, int, int]]:
        """Each that has a block, with its first and last height."""
        height = self._history.first_height_from(first)
        while height <= self._state.tip.height and (time := self._state.block(height).timestamp) <= last:
            following = self._history.first_height_from(_bounds(time, by)[1] + 1)
            yield period_of(time, by), height, following - 1
            height = following

    def _rows(self, token: int, by: str, periods: list[tuple[str, int, int]], first: int) -> Iterator[StatementRow]:
        """The first opening is worked back from the tip, so it needs no day that has been pruned."""
        days = [(key_integer(key) * DAY, flows) for key, flows in self._totals.scan(schema.DAYS, token)]
        grouped = groupby((day for day in days if day[0] >= first), lambda day: period_of(day[0], by))
        sums = {period: Flows(*map(sum, zip(*(flows for _, flows in own), strict=True))) for period, own in grouped}
        pool = self._state.pool(token)
        balance = pool.balance - sum(each.deposits + each.stakes - each.payouts for each in sums.values())
        owed = pool.owed - sum(each.won - each.payouts for each in sums.values())
        for period, *heights in periods:
            deposits, stakes, payouts, won = sums.get(period, Flows())
            opening, balance, owed = balance, balance + deposits + stakes - payouts, owed + won - payouts
            yield StatementRow(period, token, opening, deposits, stakes, payouts, balance, owed, *heights)


def _bounds(time: int, by: str) -> tuple[int, int]:
    """The first and last second of the period that holds that time."""
    start, period = time - time % DAY, period_of(time, by)
    near = range(start - _LONGEST[by], start + _LONGEST[by] + 1, DAY)
    days = [day for day in near if period_of(day, by) == period]
    return days[0], days[-1] + DAY - 1
