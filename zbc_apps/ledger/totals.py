"""Sums by day, by account and by ticket, so that no statement or page has to read the history.

They follow from the blocks, so they have no undo records: a block that is undone is read again, and subtracted.
Pruning leaves them as they are, and no snapshot carries them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import starmap
from operator import add

from zbc_apps.errors import StorageError
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import OpenBet
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import View
from zbc_apps.ledger.tables import packer, unpack
from zbc_apps.ledger.working import BlockEffect
from zbc_apps.protocol.events import EventKind, sum_events
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.primitives import ZBC, Account, AppId, Token
from zbc_apps.wire.text import DAY
from zbc_apps.wire.transaction import parse_create_app, parse_head

_COLUMNS = {EventKind.DEPOSIT: 0, EventKind.STAKE: 1, EventKind.PAID: 2, EventKind.DRAWN: 3}
"""Where each kind of event counts among the fields of `Flows`."""


def _blank() -> list[int]:
    return [0, 0, 0, 0]


class Totals:
    """What some blocks add. Every bet of a replay passes through here, so the sums are plain lists."""

    def __init__(self, genesis: Genesis) -> None:
        self._genesis = genesis
        self._days = defaultdict[tuple[int, int], list[int]](_blank)
        self._accounts = defaultdict[int, dict[bytes, list[int]]](lambda: defaultdict(_blank))
        self._tickets = defaultdict[tuple[int, str, bytes], list[int]](_blank)

    def add_effect(self, effect: BlockEffect) -> None:
        if effect.events:
            self._add_flows(effect.block.timestamp, effect.event_sums)
            self._add_draws(effect.drawn)
            self._add_fees(effect.fees.items())

    def add_stored(self, state: State, first: int) -> None:
        """The blocks from `first` to the tip."""
        transactions_at = lru_cache(maxsize=4)(state.transactions)

        def placed_bet(height: int, position: int, app_id: int) -> OpenBet:
            held = transactions_at(height)
            head, _ = parse_head(held[position] if held else state.require(schema.KEPT, app_id).transaction)
            if (app := parse_create_app(head.body)) is None:
                raise StorageError.damage(f"bet {app_id} does not parse")
            game = self._genesis.rules_at(height).games[app.app_type]
            return OpenBet(AppId(app_id), Account(head.sender), Token(app.token), app.stake, game, app.params)

        for height, _ in state.scan_from(schema.EVENTS, first):
            won, placed_at = state.draws(height).winnings, height - self._genesis.rules.resolve_delay
            on_time = state.placed_in(placed_at) if won else {}
            # Deferred bets come from many blocks. In this order each is read once.
            places = sorted((placed_at, on_time[each], each) if each in on_time else state.place(each) for each in won)
            self._add_flows(state.block(height).timestamp, sum_events(state.events(height)))
            self._add_draws((bet, won[bet.app_id]) for bet in starmap(placed_bet, places))
            self._add_fees((head.sender, head.fee) for head, _ in map(parse_head, transactions_at(height)))

    def negate(self) -> None:
        for _, sums in self._by_key():
            sums[:] = [-each for each in sums]

    def added_to(self, view: View | None) -> dict[bytes, bytes | None]:
        """The records that change. One that comes back to zero goes, as if its blocks had never been."""
        pack, records = packer(), {}
        for key, sums in self._by_key():
            if view and (stored := view.get(key)):
                sums = [*map(add, sums, unpack(stored))]
            records[key] = pack(sums) if any(sums) else None
        return records

    def _by_key(self) -> Iterator[tuple[bytes, list[int]]]:
        for parts, sums in self._days.items():
            yield schema.DAYS.key(*parts), sums
        for token, accounts in self._accounts.items():
            for account, sums in accounts.items():
                yield schema.ACCOUNT_TOTALS.key(account, token), sums
        for (token, game, params), sums in self._tickets.items():
            yield schema.TICKET_TOTALS.key(token, game.encode() + b"\0" + params), sums

    def _add_flows(self, timestamp: int, event_sums: Mapping[int, Sequence[int]]) -> None:
        for token, by_kind in event_sums.items():
            sums = self._days[token, timestamp // DAY]
            for kind, column in _COLUMNS.items():
                sums[column] += by_kind[kind]

    def _add_draws(self, drawn: Iterable[tuple[OpenBet, int]]) -> None:
        accounts, tickets = self._accounts, self._tickets
        for bet, won in drawn:
            stake, params = bet.stake, bet.params
            by_account, by_ticket = accounts[bet.token][bet.account], tickets[bet.token, bet.game, params]
            by_account[0] += 1
            by_account[1] += stake
            by_ticket[0] += 1
            by_ticket[1] += stake
            if won:
                by_account[2] += won
                by_ticket[2] += won
            if params and params[-1]:
                by_ticket[3] += stake % params[-1]

    def _add_fees(self, fees: Iterable[tuple[bytes, int]]) -> None:
        accounts = self._accounts[ZBC]
        for account, fee in fees:
            accounts[account][3] += fee
