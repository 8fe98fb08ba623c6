"""A bet, as a query gives it."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from zbc_apps.protocol.events import NoOp


class Status(StrEnum):
    PENDING = auto()
    LOST = auto()
    OWED = auto()
    PAID = auto()
    NOOP = auto()


class Instalment(NamedTuple):
    height: int
    amount: int


@dataclass(frozen=True, slots=True)
class Bet:
    """A mined solo transaction: a bet, or a paid no-op."""

    app_id: int
    transaction: bytes
    transaction_hash: bytes
    account: bytes
    height: int
    position: int
    """Among its block's solo transactions."""
    game: str
    name: str | None
    """Such as `roulette red`; None, like `plays`, if the bet is malformed."""
    plays: int | None
    token: int
    stake: int
    """As declared: a no-op moved none of it."""
    fee: int
    noop: NoOp | None
    drawn_at: int | None
    winnings: int
    instalments: tuple[Instalment, ...]
    timestamp: int
    """That of its block."""
    producer: bytes | None
    """The owner of the block that drew it."""
    debt_age: int | None = None
    """For a debt, how many blocks have passed since its draw."""

    @property
    def paid(self) -> int:
        return sum(instalment.amount for instalment in self.instalments)

    @property
    def owed(self) -> int:
        return self.winnings - self.paid

    @property
    def status(self) -> Status:
        return status_of(self.noop is not None, self.drawn_at is not None, self.winnings, self.paid)


def status_of(noop: bool, drawn: bool, winnings: int, paid: int) -> Status:
    if noop:
        return Status.NOOP
    if not drawn:
        return Status.PENDING
    if not winnings:
        return Status.LOST
    return Status.OWED if paid < winnings else Status.PAID
