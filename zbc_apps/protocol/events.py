"""What happens in a block."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import starmap, takewhile
from typing import NamedTuple, NotRequired, TypedDict

from zbc_apps.errors import ErrorCode

_PACKED = struct.Struct("<Bqqq")
_WITHOUT_THE_ACCOUNT = struct.Struct(f"{_PACKED.format}0s")
EVENT_SIZE = _PACKED.size


class EventKind(IntEnum):
    DEPOSIT = 1
    STAKE = 2
    NOOP = 3
    DEFERRED = 4
    DRAWN = 5
    PAID = 6


_KINDS = {kind.value: kind for kind in EventKind}


class NoOp(IntEnum):
    """Why a transaction paid its fee and placed no bet."""

    MALFORMED_BET = 1
    STAKE_TOO_SMALL = 2
    DUPLICATE_APP_ID = 3
    BET_TOO_LARGE = 4
    POOL_OVERFLOW = 5
    LOSS_LIMIT = 6

    @property
    def code(self) -> ErrorCode:
        return ErrorCode[self.name]


class EventJson(TypedDict):
    height: int
    event: str
    app_id: NotRequired[str]
    account: NotRequired[str]
    token: NotRequired[str]
    amount: NotRequired[str]
    reason: NotRequired[str]


class Event(NamedTuple):
    kind: EventKind
    app_id: int
    """0 for a deposit."""
    token: int
    """0 for a no-op."""
    amount: int
    """The deposit, the stake, a no-op's reason, the winnings or one instalment; 0 for a deferral."""
    account: bytes = b""
    """The bettor. The root leaves it out, as the app id already fixes it."""

    def to_json(self, height: int) -> EventJson:
        """This event as a line of an events file holds it."""
        record = EventJson(height=height, event=self.kind.name.lower())
        if self.kind is not EventKind.DEPOSIT:
            record["app_id"], record["account"] = str(self.app_id), self.account.hex()
        if self.kind is EventKind.NOOP:
            record["reason"] = NoOp(self.amount).code.value
        else:
            record["token"], record["amount"] = str(self.token), str(self.amount)
        return record


def sum_events(events: Iterable[Event]) -> dict[int, list[int]]:
    """Their amounts, by token and then by kind."""
    sums: dict[int, list[int]] = defaultdict(lambda: [0] * (len(EventKind) + 1))
    for event in events:
        if amount := event.amount:
            sums[event.token][event.kind] += amount
    return dict(sums)


def pack_events(events: Iterable[Event]) -> bytes:
    return b"".join(starmap(_WITHOUT_THE_ACCOUNT.pack, events))


def unpack_events(packed: bytes) -> Iterator[Event]:
    return (
        Event(_KINDS[number], app_id, token, amount) for number, app_id, token, amount in _PACKED.iter_unpack(packed)
    )


class Draws(NamedTuple):
    """What one block's hook did, by app id."""

    winnings: dict[int, int]
    paid: dict[int, int]


def read_draws(packed: bytes) -> Draws:
    """Straight from the packed form, which is several times faster than making each `Event`."""
    rows, drawn, paid = list(_PACKED.iter_unpack(packed)), EventKind.DRAWN.value, EventKind.PAID.value
    return Draws(
        {app_id: amount for kind, app_id, _, amount in rows if kind == drawn},
        {app_id: amount for kind, app_id, _, amount in rows if kind == paid},
    )


def read_entries(packed: bytes) -> list[tuple[int, int | None]]:
    """For each solo transaction in order: its app id, and its reason if it is a no-op."""
    deposit, noop = EventKind.DEPOSIT.value, EventKind.NOOP.value
    before_the_hook = takewhile(lambda row: row[0] <= noop, _PACKED.iter_unpack(packed))
    return [
        (app_id, amount if kind == noop else None) for kind, app_id, _, amount in before_the_hook if kind != deposit
    ]
