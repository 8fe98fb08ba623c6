"""What the ledger stores. `schema.py` says which fields each format keeps, and in what order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from zbc_apps.errors import StorageError
from zbc_apps.games.tickets import Ticket, read_ticket
from zbc_apps.protocol.blocks import Header
from zbc_apps.protocol.events import Event, EventKind
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.primitives import Account, AppId, Hash, Height, Token

BalanceChanges = Mapping[tuple[bytes, int], int]
"""Signed amounts to add, by account and token."""


class SealedBlock(NamedTuple):
    """A committed block. The starting block has no parent and no producer: those fields are empty."""

    height: Height
    hash: Hash
    previous_hash: Hash
    timestamp: int
    seed: bytes
    producer_key: bytes
    producer_owner: Account
    root: Hash

    @classmethod
    def of(cls, header: Header, block_hash: bytes | None = None) -> "SealedBlock":
        """With an empty root."""
        hashes = Hash(block_hash or header.hash), Hash(header.previous_hash)
        producer = header.producer_key, Account(header.producer_owner)
        return cls(Height(header.height), *hashes, header.timestamp, header.seed, *producer, Hash(b""))

    @classmethod
    def starting(cls, genesis: Genesis) -> "SealedBlock":
        """With an empty root."""
        height, none = Height(genesis.height), Hash(b"")
        return cls(height, Hash(genesis.hash), none, genesis.timestamp, genesis.seed, b"", Account(b""), none)


class Sighting(NamedTuple):
    """Where a transaction with some app id was mined."""

    height: Height
    position: int
    """Among the block's solo transactions."""
    placed: bool
    """False for a paid no-op."""


@dataclass(slots=True)
class OpenBet:
    """All that the draw needs."""

    app_id: AppId
    account: Account
    token: Token
    stake: int
    game: str
    """The one that it was placed under, whatever its app type has come to mean."""
    params: bytes
    _deferral: Event | None = field(default=None, init=False, compare=False, repr=False)

    def deferral(self) -> Event:
        """Its event is the same in every block that defers it, so is made once."""
        if self._deferral is None:
            self._deferral = Event(EventKind.DEFERRED, self.app_id, self.token, 0, self.account)
        return self._deferral

    def ticket(self) -> Ticket:
        if (ticket := read_ticket(self.game, self.params)) is None:
            raise StorageError.damage(f"open bet {self.app_id} has no valid selection")
        return ticket


class Debt(NamedTuple):
    account: Account
    owed: int
    paid: int
    """The sum of the instalments so far."""
    paid_at: Height
    """The height of the latest of them; 0 if there is none."""


@dataclass(slots=True)
class Pool:
    """One token's totals. It is mutable because every bet changes it."""

    balance: int = 0
    owed: int = 0
    debts: int = 0
    debts_from: int = 0
    """No debt has a lower app id. A scan starts here, to skip the deleted keys of debts that are paid off."""
    open_bets: int = 0
    open_stakes: int = 0
    window_stakes: int = 0
    window_paid: int = 0
    """All that has been paid to the bets whose latest payment is in the window."""


@dataclass(slots=True)
class WindowShare:
    """One height's part of a token's window totals."""

    token: Token
    stakes: int = 0
    paid: int = 0


class HeightRange(NamedTuple):
    """Both ends are included."""

    first: int
    last: int


class Undo(NamedTuple):
    old_values: list[tuple[bytes, bytes | None]]
    bank_changes: list[tuple[bytes, int, int]]
    """Account, token and amount of what the block moved in the host's bank."""


class QueueUndo(NamedTuple):
    """A block's draw queue, as it differs from the next one, to which the block deferred most of it."""

    head: list[OpenBet]
    """The rest is the next queue, without the bets at the positions in `others`."""
    others: list[int]

    @classmethod
    def between(cls, queue: Sequence[OpenBet], next_queue: Sequence[OpenBet]) -> "QueueUndo":
        end, others = len(queue), []
        for position in reversed(range(len(next_queue))):
            if end and next_queue[position] is queue[end - 1]:
                end -= 1
            else:
                others.append(position)
        return cls(list(queue[:end]), others)

    def queue(self, next_queue: Sequence[OpenBet]) -> list[OpenBet]:
        others = set(self.others)
        return self.head + [bet for position, bet in enumerate(next_queue) if position not in others]


class BankKind(StrEnum):
    """How the ledger's bank follows it, which decides who may carry on without joining."""

    NUMBERED = auto()
    IN_BATCH = auto()
    EITHER = auto()
    """It was not recorded."""
    AWAITED = auto()
    """The chain has a host's bank, and none has joined this copy of its ledger."""


class BankLink(NamedTuple):
    """The ledger's note that it runs with a host's bank."""

    kind: str
    """A `BankKind`."""
    sequence: int
    """The number of the latest step."""
    joined_as: int
    """The sequence that the bank joined with. The ledger has no steps up to that one."""
    joined_at: int
    """The ledger does not know what the blocks up to this height moved in the bank, so cannot undo them."""


AWAITED_BANK = BankLink(BankKind.AWAITED, 0, 0, 0)


class StoredStep(NamedTuple):
    height: Height
    hash: Hash
    bank_changes: list[tuple[bytes, int, int]]


class Exposure(NamedTuple):
    """A token's standing under the loss limit. There are none while the limit is off."""

    period: Height
    """The first height of the period that `base` belongs to."""
    base: int
    reserved: int
    """The most that the open bets can win together."""


class Horizon(NamedTuple):
    """How far a ledger has been pruned."""

    through: int
    """The last block whose bets and events are no longer offered. Its header is still held."""
    repeatable_from: int
    """No lower height has a record of repeatable transactions."""


class Repeatable(NamedTuple):
    """A pruned transaction that has not expired, so that a block could still try to carry it again."""

    position: int
    expires: int
    hash: Hash


class KeptBet(NamedTuple):
    """All that the receipt of an open bet or a debt needs, once its block is pruned."""

    transaction: bytes
    timestamp: int
    draw_block: SealedBlock | None = None
    """None until the block that draws it is pruned too. The fields after it are of that draw."""
    previous_seed: bytes = b""
    winnings: int = 0
    instalments: Sequence[tuple[int, int]] = ()
    """The height and amount of its first payments. Any others are in the table of instalments."""


class Flows(NamedTuple):
    """What some blocks did to one token's pool."""

    deposits: int = 0
    stakes: int = 0
    payouts: int = 0
    won: int = 0
    """Paid or not."""


class AccountTotals(NamedTuple):
    """One account's drawn bets in one token."""

    bets: int = 0
    staked: int = 0
    won: int = 0
    fees: int = 0
    """Of all its solo transactions, drawn or not. They are always in ZBC."""


class TicketTotals(NamedTuple):
    """The drawn bets with one game, selection and number of plays, in one token."""

    bets: int = 0
    staked: int = 0
    won: int = 0
    remainders: int = 0
    """Of each stake divided by the params' last byte. If that is a number of plays, they were never played."""
