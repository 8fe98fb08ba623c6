"""Running totals over a whole chain, kept in memory so that a page need not read the history."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache

from zbc_apps.analysis.fairness import Fairness
from zbc_apps.analysis.stats import KEYS, Totals
from zbc_apps.analysis.trend import Span, Trend
from zbc_apps.errors import NotFound
from zbc_apps.host.bets import Bet
from zbc_apps.host.reader import Reader
from zbc_apps.protocol.events import EventKind
from zbc_apps.wire.amounts import ZBC

_MOST_BETS_REMEMBERED = 50_000


@dataclass(slots=True)
class AccountTotals:
    """In one token. Fees are always in ZBC."""

    bets: int = 0
    staked: int = 0
    """On bets that have been drawn."""
    open_stakes: int = 0
    won: int = 0
    paid: int = 0
    fees: int = 0

    @property
    def owed(self) -> int:
        return self.won - self.paid

    @property
    def net(self) -> int:
        """What is owed counts as won, and an open bet as neither won nor lost."""
        return self.won - self.staked - self.fees


class Books:
    """They cover the bets placed from `first_height` to `height`. For one thread at a time."""

    def __init__(self, reader: Reader, rollback_depth: int) -> None:
        self._rollback_depth = rollback_depth
        self.first_height = reader.first_height
        self.height = self.first_height - 1
        self.by_game = defaultdict[tuple[str, int], Totals](Totals)
        self.by_day = defaultdict[tuple[str, int], Totals](Totals)
        self._accounts = defaultdict[bytes, dict[int, AccountTotals]](lambda: defaultdict(AccountTotals))
        self._trends = defaultdict[int, Trend](Trend)
        self.fairness = Fairness()
        self._recent: dict[int, Bet] = {}
        self._use(reader)

    @property
    def is_level(self) -> bool:
        return self.height >= self.reader.tip.height

    def account(self, account: bytes) -> dict[int, AccountTotals]:
        """A copy, by token."""
        held = self._accounts.get(account, {})
        return {token: replace(totals) for token, totals in held.items() if totals != AccountTotals()}

    def history(self, token: int) -> tuple[list[Span], list[Span]]:
        """A pool's balance and debts, once the books are level."""
        trend, pool = self._trends[token], self.reader.pool(token)
        offsets = (pool.balance - trend.latest.balance, pool.owed - trend.latest.owed)
        balances, debts = (
            [Span(height, *(value + offset for value in values)) for height, *values in spans]
            or [Span(self.first_height, offset, offset, offset)]
            for spans, offset in zip(trend.spans(), offsets, strict=True)
        )
        return balances, debts

    def switch_to(self, reader: Reader) -> None:
        """A newer view. Blocks that it lacks are taken out, with the old one. Raises `NotFound` if that cannot be."""
        while self.height >= self.first_height and not self._is_shared(reader):
            self._recent.clear()
            self._count_block(self.height, -1)
            self.height -= 1
        for trend in self._trends.values():
            trend.cut_back(self.height)
        self._use(reader)

    def count_next_block(self) -> None:
        self._count_block(self.height + 1, 1)
        self.height += 1

    def _use(self, reader: Reader) -> None:
        self.reader = reader
        self._look_up = lru_cache(_MOST_BETS_REMEMBERED)(self._bet_if_covered)

    def _is_shared(self, reader: Reader) -> bool:
        height = self.height
        return height <= reader.tip.height and reader.tip_at(height).hash == self.reader.tip_at(height).hash

    def _bet_if_covered(self, app_id: int) -> Bet | None:
        try:
            bet = self.reader.bet(app_id)
        except NotFound:
            if self.reader.first_height > self.first_height:  # it may have been counted, before it was pruned
                raise
            return None
        return bet if bet.height >= self.first_height else None

    def _count_block(self, height: int, sign: int) -> None:
        events = self.reader.events(height, accounts=False)
        if any(event.kind in (EventKind.STAKE, EventKind.NOOP) for event in events):
            for placed in self.reader.bets(first=height, last=height):
                self._count_placing(placed, sign)
        drawn: dict[int, Bet | None] = {}
        for kind, app_id, token, amount, _ in events:
            if kind is EventKind.DRAWN:
                bet = self._recent.pop(app_id, None)
                drawn[app_id] = bet = bet if bet and bet.drawn_at == height else self._look_up(app_id)
                if bet:
                    self._count_draw(bet, sign)
            elif kind is EventKind.PAID and (bet := drawn[app_id] if app_id in drawn else self._look_up(app_id)):
                self._accounts[bet.account][token].paid += sign * amount
            if sign > 0:
                self._trends[token].note(height, kind, amount)
        for token in {event.token for event in events}:
            self._trends[token].fold_below(height - self._rollback_depth)

    def _count_placing(self, bet: Bet, sign: int) -> None:
        account = self._accounts[bet.account]
        account[ZBC].fees += sign * bet.fee
        if bet.noop is None:
            account[bet.token].open_stakes += sign * bet.stake
            if sign > 0 and len(self._recent) < _MOST_BETS_REMEMBERED:
                self._recent[bet.app_id] = bet

    def _count_draw(self, bet: Bet, sign: int) -> None:
        totals, account = Totals.of(bet, sign), self._accounts[bet.account][bet.token]
        account.bets += sign
        account.open_stakes -= totals.staked
        account.staked += totals.staked
        account.won += totals.won
        self.by_game[bet.game, bet.token].add(totals)
        self.by_day[KEYS["day"](bet), bet.token].add(totals)
        self.fairness.add(bet, totals)
