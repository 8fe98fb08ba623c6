"""A bet as a query gives it, and the filter that chooses bets."""

from dataclasses import MISSING, dataclass, field
from enum import StrEnum, auto
from typing import Any, Literal, NamedTuple

from zbc_apps.errors import InputError, quoted
from zbc_apps.games.catalogue import BUILT_IN_GAMES, all_games
from zbc_apps.protocol.events import NoOp
from zbc_apps.wire.accounts import check_account
from zbc_apps.wire.primitives import MAX, check_integer
from zbc_apps.wire.text import format_time

ArgumentKind = Literal["integer", "number", "flag", "text", "word", "hash", "id", "address", "first-day", "last-day"]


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


def argument(kind: ArgumentKind, help: str, *, default: object = MISSING, option: str | None = None) -> Any:
    """A field of a query, with all that the command line, the pipe and HTTP need to read it and describe it."""
    return field(default=default, metadata={"kind": kind, "help": help, "option": option})


@dataclass(frozen=True, kw_only=True)
class BetFilter:
    """A choice of bets. Ranges include both ends, and refer to the block that placed the bet."""

    account: bytes | None = argument("address", "Only this bettor's.", default=None)
    producer: bytes | None = argument("address", "Only those drawn by this owner's node.", default=None)
    game: str | None = argument("text", "Only this game's, such as dice.", default=None)
    token: int | None = argument("integer", "Only this token's; 0 is ZBC.", default=None)
    status: str | None = argument("word", f"One of {', '.join(Status)}.", default=None)
    first: int = argument("integer", "The lowest height of placing.", default=0, option="--from")
    last: int = argument("integer", "The highest.", default=MAX, option="--to")
    since: int | None = argument("first-day", "The first day of placing, in UTC, such as 2027-01-15.", default=None)
    until: int | None = argument("last-day", "The last day, which is included.", default=None)

    def __post_init__(self) -> None:
        for name in ("account", "producer"):
            if (account := getattr(self, name)) is not None:
                check_account(name, account)
        if self.game is not None:
            object.__setattr__(self, "game", _game_named(self.game))
        if self.status is not None:
            object.__setattr__(self, "status", _status_named(self.status))
        for name in ("token", "first", "last", "since", "until"):
            if (number := getattr(self, name)) is not None:
                check_integer(name, number)
        if self.since is not None and self.until is not None and self.since > self.until:
            raise InputError(f"since, {format_time(self.since)}, is after until, {format_time(self.until)}")

    def admits(self, bet: Bet) -> bool:
        return (
            self.account in (None, bet.account)
            and self.producer in (None, bet.producer)
            and self.game in (None, bet.game)
            and self.token in (None, bet.token)
            and (self.status is None or self.status == bet.status)
            and self.first <= bet.height <= self.last
            and (self.since is None or self.since <= bet.timestamp)
            and (self.until is None or bet.timestamp <= self.until)
        )


def _game_named(name: str) -> str:
    typed = str(name).strip().lower()
    for game in BUILT_IN_GAMES if typed in BUILT_IN_GAMES else all_games():  # plug-ins are slow to find
        if game.lower() == typed:
            return game
    raise InputError(f"{quoted(name)} is not a game; the games are {', '.join(all_games())}")


def _status_named(name: str) -> Status:
    if (status := Status.__members__.get(str(name).strip().upper())) is None:
        raise InputError(f"status must be one of {', '.join(Status)}, not {quoted(name)}")
    return status
