"""Sums by day, by account and by ticket, so that no statement or page has to read the history.

They follow from the blocks, so they have no undo records: a block that is undone is read again, and subtracted.
Pruning leaves them as they are, and no snapshot carries them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import add
from typing import Any

from zbc_apps.errors import StorageError
from zbc_apps.ledger import schema
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import View
from zbc_apps.ledger.tables import packer, unpack
from zbc_apps.ledger.working import BlockEffect
from zbc_apps.protocol.events import Event, EventKind
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.amounts import ZBC
from zbc_apps.wire.create_app import parse_create_app
from zbc_apps.wire.dates import DAY
from zbc_apps.wire.transaction import Head, parse_head

_COLUMNS = {EventKind.DEPOSIT: 0, EventKind.STAKE: 1, EventKind.PAID: 2, EventKind.DRAWN: 3}
"""Where each kind of event counts among the fields of `Flows`."""

_Row = Sequence[Any]
"""The fields of an `OpenBet`."""


def _blank() -> list[int]:
    return [0, 0, 0, 0]


class Totals:
    """What some blocks add. Every bet of a replay passes through here, so the sums are plain lists."""

    def __init__(self, genesis: Genesis) -> None:
        self._genesis = genesis
        self._days = defaultdict[tuple[int, int], list[int]](_blank)
        self._accounts = defaultdict[tuple[bytes, int], list[int]](_blank)
        self._tickets = defaultdict[tuple[int, str, bytes], list[int]](_blank)

    def add_effect(self, effect: BlockEffect) -> None:
        if effect.events:
            due = effect.changes.old_values.get(schema.DUE.key(effect.block.height))
            self._add_draws(unpack(due) if due else (), self._add_events(effect.block.timestamp, effect.events))
            self._add_fees(effect.fees.items())

    def add_stored(self, state: State, first: int) -> None:
        """The blocks from `first` to the tip."""

        @lru_cache(maxsize=4 * min(self._genesis.rules.resolve_delay, 100))
        def heads_at(height: int) -> list[Head]:
            return [parse_head(transaction)[0] for transaction in state.transactions(height)]

        def placed(app_id: int) -> _Row:
            for each in state.require(schema.SIGHTINGS, app_id):
                if each.placed:
                    heads = heads_at(each.height)
                    head = (
                        heads[each.position] if heads else parse_head(state.require(schema.KEPT, app_id).transaction)[0]
                    )
                    if app := parse_create_app(head.body):
                        game = self._genesis.rules_at(each.height).games[app.app_type]
                        return app_id, head.sender, app.token, app.stake, game, app.params
            raise StorageError.damage(f"bet {app_id} was never placed")

        for height, _ in state.scan_from(schema.EVENTS, first):
            winnings = self._add_events(state.block(height).timestamp, state.events(height))
            self._add_draws(map(placed, winnings), winnings)
            self._add_fees((head.sender, head.fee) for head in heads_at(height))

    def negate(self) -> None:
        for sums in (*self._days.values(), *self._accounts.values(), *self._tickets.values()):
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
        for table, by_parts in ((schema.DAYS, self._days), (schema.ACCOUNT_TOTALS, self._accounts)):
            for parts, sums in by_parts.items():
                yield table.key(*parts), sums
        for (token, game, params), sums in self._tickets.items():
            yield schema.TICKET_TOTALS.key(token, game.encode() + b"\0" + params), sums

    def _add_events(self, timestamp: int, events: Iterable[Event]) -> dict[int, int]:
        """Gives the winnings of the bets that they draw, by app id."""
        by_token, winnings, drawn = defaultdict[int, list[int]](lambda: [0] * (len(EventKind) + 1)), {}, EventKind.DRAWN
        for kind, app_id, token, amount, _ in events:
            by_token[token][kind] += amount
            if kind is drawn:
                winnings[app_id] = amount
        for token, by_kind in by_token.items():
            sums = self._days[token, timestamp // DAY]
            for kind, column in _COLUMNS.items():
                sums[column] += by_kind[kind]
        return winnings

    def _add_draws(self, due: Iterable[_Row], winnings: Mapping[int, int]) -> None:
        accounts, tickets = self._accounts, self._tickets
        for app_id, account, token, stake, game, params in due:
            if (won := winnings.get(app_id)) is not None:  # or else it was deferred
                by_account, by_ticket = accounts[account, token], tickets[token, game, params]
                for sums in (by_account, by_ticket):
                    sums[0] += 1
                    sums[1] += stake
                    sums[2] += won
                if params and params[-1]:
                    by_ticket[3] += stake % params[-1]

    def _add_fees(self, fees: Iterable[tuple[bytes, int]]) -> None:
        for account, fee in fees:
            self._accounts[account, ZBC][3] += fee
