"""What happens in a block, and the state root that commits to it."""

import struct
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from zbc_apps.primitives.hashes import sha3

_PACKED = struct.Struct("<Bqqq")


class EventKind(IntEnum):
    DEPOSIT = 1
    STAKE = 2
    NOOP = 3
    DEFERRED = 4
    DRAWN = 5
    PAID = 6


class NoOp(IntEnum):
    """Why a transaction paid its fee and placed no bet."""

    MALFORMED_BET = 1
    STAKE_TOO_SMALL = 2
    DUPLICATE_APP_ID = 3
    BET_TOO_LARGE = 4
    POOL_OVERFLOW = 5

    @property
    def code(self) -> str:
        return self.name.lower()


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

    def to_json(self, height: int) -> dict[str, int | str]:
        """This event as a line of an events file holds it."""
        record: dict[str, int | str] = {"height": height, "event": self.kind.name.lower()}
        if self.kind is not EventKind.DEPOSIT:
            record |= {"app_id": str(self.app_id), "account": self.account.hex()}
        if self.kind is EventKind.NOOP:
            return record | {"reason": NoOp(self.amount).code}
        return record | {"token": str(self.token), "amount": str(self.amount)}


def pack_events(events: Iterable[Event]) -> bytes:
    pack = _PACKED.pack
    return b"".join([pack(kind, app_id, token, amount) for kind, app_id, token, amount, _ in events])


def unpack_events(packed: bytes) -> Iterator[Event]:
    kinds = {kind.value: kind for kind in EventKind}
    return (
        Event(kinds[number], app_id, token, amount) for number, app_id, token, amount in _PACKED.iter_unpack(packed)
    )


def next_root(previous_root: bytes, height: int, block_hash: bytes, packed_events: bytes) -> bytes:
    return sha3(b"zbc-apps/root" + previous_root + height.to_bytes(8, "little") + block_hash + packed_events)
