"""Comparing a ledger with the events or payouts that a node recorded."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Any, NamedTuple

from zbc_apps.chain import values
from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import Record, holds_records, read_file
from zbc_apps.chain.tables import read_named_rows
from zbc_apps.chain.values import Fields, first_difference, located
from zbc_apps.errors import ErrorCode, InputError, NotFound, quoted
from zbc_apps.host.reader import Reader
from zbc_apps.host.receipts import Receipt
from zbc_apps.protocol.events import EventKind
from zbc_apps.wire.primitives import MAX

_KINDS = {kind.name.lower() for kind in EventKind}
_SETTLEMENT_KINDS = {"drawn", "paid"}
_EVENT_KEYS = ("height", "event", "app_id", "account", "token", "amount", "reason")
_PAYOUT_KEYS = ("payout", "winnings", "paid", "owed")
_KEYS = frozenset([*_EVENT_KEYS, *_PAYOUT_KEYS])
_NOT_DECIMALS: dict[str, values.Convert[Any]] = {
    "height": values.int64,
    "event": values.word,
    "reason": values.word,
    "account": lambda account: values.account(account).hex(),
}
_NEEDED_KEYS = {"deposit": ("amount",), "noop": ("app_id",), "deferred": ("app_id",)}

Heights = tuple[int, int] | None
"""The first and the last, if only some are compared."""


class Divergence(NamedTuple):
    cause: str
    recorded: Json | None
    replayed: Json | None
    receipt: Receipt | None


class Coverage(NamedTuple):
    compared: int
    """How many of the file's records."""
    not_compared: list[str]
    """In words, such as `what was paid`."""


class Settlements(NamedTuple):
    """What a recording says of the bets, whichever form it has."""

    winnings: dict[int, int]
    """By app id, as is `paid`."""
    paid: dict[int, int]
    noops: set[int]
    instalments: set[tuple[int, int, int]]
    """The height, app id and amount of each `paid` event."""
    heights: range
    """Those that the events span."""


class Recording:
    """Events, or `{app_id, payout}` records, in a file or a table. It is read once here, to find faults early."""

    def __init__(self, path: str) -> None:
        if path == "-" or os.path.exists(path) != os.path.isfile(path):
            raise InputError("--expect takes a plain file, as it is read more than once")
        self.path = path
        self._is_table = not holds_records(path)
        self._kinds: set[str] = set()
        self._foreign_keys: set[str] = set()
        self._lowest_height = MAX
        for _, record in self._records():
            self._kinds.add(record.get("event", "payout"))
            self._lowest_height = min(self._lowest_height, record.get("height", MAX))
        if not self._kinds:
            raise InputError(f"{path} records no event or payout, so there is nothing to compare")
        if "payout" in self._kinds and len(self._kinds) > 1:
            raise InputError(f"{path} mixes events with payout records")

    def first_divergence(self, reader: Reader, start: int, heights: Heights) -> Divergence | None:
        """Events are compared over `heights`; by default from `start`, or the file's first, to the tip."""
        if "payout" in self._kinds:
            if heights:
                raise InputError(f"--expect-heights chooses among events, and {self.path} records payouts")
            for place, payout in self._records():
                cause, replayed = _payout_difference(reader, payout)
                if cause:
                    return _divergence(reader, f"{place}: {cause}", payout, replayed)
            return None
        first, last = heights or (min(start, self._lowest_height), MAX)
        if reader.is_pruned and first < reader.first_height:
            cause = f"block {first}, which {self.path} is compared from unless --expect-heights says otherwise,"
            raise NotFound.pruned(cause, reader.first_height)
        if not any(self._records(heights)):
            raise InputError(f"{self.path} records no event from height {first} to {last}, so nothing can be compared")
        for record, replayed in zip_longest(self._records(heights), self._replayed(reader, first, last)):
            if record is None:
                return _divergence(reader, f"{self.path} ends before an event of the replay", None, replayed)
            if replayed is None:
                return _divergence(reader, f"{record.place}: the replay has no such event", record.value, None)
            if difference := first_difference(record.value, replayed, "stated"):
                return _divergence(reader, f"{record.place}: {difference}", record.value, replayed)
        return None

    def coverage(self, reader: Reader, start: int, heights: Heights) -> Coverage:
        """What a comparison that found no divergence has confirmed, and what it has not."""
        first, last = heights or (min(start, self._lowest_height), MAX)
        compared, gaps = 0, Counter[str]()
        for _, record in self._records(heights):
            compared += 1
            gaps.update(_unstated(record))
        missing = [f"{what}, in {times:,} record" + "s" * (times > 1) for what, times in gaps.items()]
        if "payout" in self._kinds:
            missing += ["the heights of draws and payments", "any bet that the file does not name"]
        elif self._kinds <= _SETTLEMENT_KINDS:
            missing.append(f"every event but {' and '.join(sorted(self._kinds))}")
        if "payout" not in self._kinds and (first > reader.first_height or reader.is_pruned):
            missing.append(f"the blocks below {first}")
        if last < reader.tip.height:
            missing.append(f"the blocks above {last}")
        if self._foreign_keys:
            missing.append(f"the keys {quoted(sorted(self._foreign_keys))}")
        return Coverage(compared, missing)

    def tally(self, reader: Reader, heights: Heights) -> dict[str, dict[str, int]]:
        """By game: how many records were `compared`, how many `differ`, and how many more are `noops` here alone.

        Payments are left out unless the file has nothing else, as one wrong draw shifts every later instalment.
        """
        replayed_at = lru_cache(maxsize=1)(partial(_events_by_bet, reader))
        tally: dict[str, dict[str, int]] = defaultdict(lambda: {"compared": 0, "differ": 0, "noops": 0})
        for _, record in self._records(heights):
            kind = record.get("event")
            if kind == "deposit" or (kind == "paid" and self._kinds != {"paid"}):
                continue
            if kind is None:
                differs = _payout_difference(reader, record)[0] is not None
            else:
                replayed = replayed_at(record["height"]).get((kind, record["app_id"]))
                differs = replayed is None or first_difference(record, replayed, "stated") is not None
            game, outcome = "unknown", "differ"
            with suppress(NotFound):
                bet = reader.bet(int(record["app_id"]))
                game, outcome = bet.game, "noops" if bet.noop else "differ"
            tally[game]["compared"] += 1
            tally[game][outcome] += differs
        return dict(sorted(tally.items()))

    def settlements(self) -> Settlements:
        found, heights = Settlements({}, {}, set(), set(), range(0)), set()
        for place, record in self._records():
            kind, app_id = record.get("event"), int(record.get("app_id", 0))
            if kind:
                heights.add(record["height"])
            if kind == "noop" or "reason" in record:
                found.noops.add(app_id)
            elif kind == "paid":
                found.instalments.add((record["height"], app_id, int(record["amount"])))
            elif kind in ("drawn", None):
                with located(place):
                    _settle(found, app_id, {"payout": record["amount"]} if kind else record)
        return found._replace(heights=range(min(heights, default=0), max(heights, default=-1) + 1))

    def _records(self, heights: Heights = None) -> Iterator[Record]:
        for place, value in read_named_rows(self.path, {"app_id"}) if self._is_table else read_file(self.path):
            with located(place):
                fields = Fields.of_known(value, _KEYS)
                record = _read_record(fields)
            self._foreign_keys.update(str(key) for key in fields.values if key not in record and key in fields)
            if not heights or heights[0] <= record["height"] <= heights[1]:
                yield Record(place, record)

    def _replayed(self, reader: Reader, first: int, last: int) -> Iterator[Json]:
        # A node that logs only draws or payments is compared on those alone.
        kinds = self._kinds if self._kinds <= _SETTLEMENT_KINDS else _KINDS
        for height in range(max(first, reader.first_height), min(last, reader.tip.height) + 1):
            events = (dict(event.to_json(height)) for event in reader.events(height))
            yield from (event for event in events if event["event"] in kinds)


def _read_record(fields: Fields) -> Json:
    """An event or a payout, spelled as the replay's are."""
    if (kind := fields.optional("event", values.word)) is not None:
        if kind not in _KINDS:
            raise InputError(f"{quoted(kind)} is not an event; the events are {', '.join(sorted(_KINDS))}")
        keys, needed = list(_EVENT_KEYS), ["height", *_NEEDED_KEYS.get(kind, ("app_id", "amount"))]
    elif any(key in fields for key in _PAYOUT_KEYS):
        keys, needed = ["app_id", *_PAYOUT_KEYS, "reason"], ["app_id"]
    else:
        raise InputError("a record needs an event, or an app_id with its payout")
    return {key: fields.get(key, _NOT_DECIMALS.get(key, _decimal)) for key in keys if key in fields or key in needed}


def _settle(found: Settlements, app_id: int, record: Json) -> None:
    payout, winnings, paid, owed = (int(record[key]) if key in record else None for key in _PAYOUT_KEYS)
    summed = None if paid is None or owed is None else paid + owed
    if len(stated := {payout, winnings, summed, found.winnings.get(app_id)} - {None}) > 1:
        raise InputError(f"bet {app_id} is given different winnings")
    if (won := next(iter(stated), None)) is not None:
        found.winnings[app_id] = won
        paid = paid if owed is None else won - owed
    if min(won or 0, paid or 0, owed or 0) < 0:
        raise InputError(f"bet {app_id} is given a negative amount")
    if paid is not None and found.paid.setdefault(app_id, paid) != paid:
        raise InputError(f"bet {app_id} is given different payments")


def _unstated(record: Json) -> list[str]:
    """Any two of a bet's winnings, what was paid and what is owed give the third."""
    if "event" in record:
        expected = {"deposit": ["token"], "noop": ["account", "reason"]}.get(record["event"], ["account", "token"])
        return [f"the {key}" for key in expected if key not in record]
    stated = {"the winnings": {"payout", "winnings"}, "what was paid": {"paid"}, "what is owed": {"owed"}}
    unstated = [what for what, keys in stated.items() if keys.isdisjoint(record)]
    return [" and ".join(unstated)] if len(unstated) > 1 else []


def _decimal(value: Any) -> str:
    return str(values.int64(value))


def _events_by_bet(reader: Reader, height: int) -> dict[tuple[str, str | None], Json]:
    try:
        events = [event.to_json(height) for event in reader.events(height)]
    except NotFound:
        return {}
    return {(event["event"], event.get("app_id")): dict(event) for event in events}


def _payout_difference(reader: Reader, recorded: Json) -> tuple[str | None, Json | None]:
    """How the record differs, if it does; and the replay's own."""
    try:
        bet = reader.bet(int(recorded["app_id"]))
    except NotFound as error:
        if error.code == ErrorCode.PRUNED:
            raise
        return "the replay has no bet with this app id", None
    winnings = None if bet.status == "pending" else str(bet.winnings)
    amounts = {"payout": winnings, "winnings": winnings, "paid": str(bet.paid), "owed": str(bet.owed)}
    replayed = {"app_id": str(bet.app_id), **amounts}
    if bet.noop:
        replayed["reason"] = bet.noop.code.value
        if "reason" not in recorded:  # a payout of 0 says that the bet was played, and lost
            return f"the bet was played, and the replay makes it a {bet.noop.code} no-op", replayed
    difference = first_difference(recorded, replayed, "stated")
    return (str(difference) if difference else None), replayed


def _divergence(reader: Reader, cause: str, recorded: Json | None, replayed: Json | None) -> Divergence:
    for record in (replayed, recorded):
        if record and "app_id" in record:
            with suppress(NotFound):
                return Divergence(cause, recorded, replayed, reader.receipt(int(record["app_id"])))
    return Divergence(cause, recorded, replayed, None)
