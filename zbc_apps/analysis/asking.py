"""The one way to ask: a query is a frozen record, with one function and one typed reply.

The command line, the pipe and HTTP all read their arguments into these records, and print their replies. The two that
tell of one bet are here, so that `zbc-apps bet` need not load the rest, which are in `queries.py`.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import MISSING, Field, dataclass, fields
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    NotRequired,
    Self,
    TypedDict,
    TypeVar,
    dataclass_transform,
)

from zbc_apps.chain import values
from zbc_apps.chain.values import Convert, Fields
from zbc_apps.errors import InputError, NotFound, quoted
from zbc_apps.host.bets import ArgumentKind, Bet, BetFilter, argument
from zbc_apps.host.location import Location, opening
from zbc_apps.host.reader import Reader
from zbc_apps.host.receipts import Receipt
from zbc_apps.protocol.events import EventJson
from zbc_apps.protocol.genesis import require_games
from zbc_apps.wire.accounts import parse_address
from zbc_apps.wire.text import DAY, format_day, parse_day, tidy

if TYPE_CHECKING:
    from zbc_apps.chain.replies import CoverageJson
    from zbc_apps.host.audit_findings import Audit
    from zbc_apps.host.module import Module

Reply = TypeVar("Reply", bound=Mapping[str, Any], covariant=True)
QueryClass = TypeVar("QueryClass", bound="type[Query[Any]]")


class Spelling(NamedTuple):
    """How one kind of argument is read from JSON or text, and written in a URL."""

    read: Convert[Any]
    write: Callable[[Any], object] = lambda value: value.hex() if isinstance(value, bytes) else value
    json_type: str = "string"


def _as_pasted(value: Any) -> Any:
    """A cell of `bets --format csv` starts with an apostrophe, and a web page may print a true minus sign."""
    return tidy(value).removeprefix("'").replace("\N{MINUS SIGN}", "-") if isinstance(value, str) else value


def _read_reference(value: Any) -> int | bytes:
    pasted = _as_pasted(value)
    return values.sized_data(32)(pasted) if isinstance(pasted, str) and len(pasted) >= 32 else values.integer(pasted)


def _read_number(value: Any) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(str(getattr(value, "text", value)))):
            return number
    raise InputError(f"{quoted(value)} is not a finite number")


def _day(second: int) -> Spelling:
    """A day stands for that second of it. A Unix time is taken too, unless it could be a date such as 20270115."""

    def read(value: Any) -> int:
        text = str(value).strip()
        return values.int64(text) if text.isdecimal() and not 4 <= len(text) <= 8 else parse_day(text) + second

    return Spelling(read, lambda time: format_day(time) if time % DAY == second else time)


SPELLINGS: dict[ArgumentKind, Spelling] = {
    "integer": Spelling(values.int64, json_type="integer"),
    "number": Spelling(_read_number, json_type="number"),
    "flag": Spelling(values.flag, json_type="boolean"),
    "text": Spelling(values.text),
    "word": Spelling(values.word),
    "hash": Spelling(values.sized_data(32)),
    "id": Spelling(_read_reference),
    "address": Spelling(lambda value: parse_address(values.text(_as_pasted(value)))),
    "first-day": _day(0),
    "last-day": _day(DAY - 1),
}


def spelling_of(field: Field[Any]) -> Spelling:
    return SPELLINGS[field.metadata["kind"]]


class Archive:
    """A ledger that is only read. It opens sooner than a `Module`, which loads and tests all that applies blocks."""

    def __init__(self, location: Location) -> None:
        with opening(location, create=False) as self._ledger:
            if not self._ledger.exists:
                raise NotFound("there is no ledger in this database")
            self.genesis = self._ledger.genesis_of(self._ledger.state())
            require_games(self.genesis.rules, *self.genesis.upgrades)

    def read(self) -> Reader:
        return Reader(self._ledger.state(), self.genesis)

    def audit(self, on_block: Callable[[], None]) -> "Audit":
        from zbc_apps.host.audit import audit  # most commands never need it

        return audit(self._ledger.state(), self.genesis, on_block)

    def close(self) -> None:
        self._ledger.store.close()


class Source:
    """What a query is answered from. `advance` is called often, with the number of blocks read since its last call."""

    def __init__(self, module: "Module | Archive", advance: Callable[[int], None] = lambda _blocks: None) -> None:
        self.module = module
        self.reader = module.read()
        self.advance = advance

    def bets(self, wanted: BetFilter, newest_first: bool = False) -> Iterator[Bet]:
        height = self.reader.tip.height if newest_first else self.reader.first_height

        def on_bet(bet: Bet) -> None:
            nonlocal height
            self.advance(abs(bet.height - height))
            height = bet.height

        return self.reader.select(wanted, newest_first, on_bet)

    def coverage(self) -> "CoverageJson":
        return {"first_height": self.reader.first_height, "pruned": self.reader.is_pruned}

    def events(self, height: int) -> list[EventJson]:
        return [event.to_json(height) for event in self.reader.events(height)]


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Query(Generic[Reply]):
    """A record gets no `==` of its own, as each method slows the start. Compare what two have `written`."""

    op: ClassVar[str]
    """The pipe's name for it."""
    route: ClassVar[str | None] = None
    """Under `/api/v1`. A name in braces is one of the record's fields."""
    is_long: ClassVar[bool] = False
    """Whether it may read the whole ledger."""

    def answer(self, source: Source) -> Reply:
        raise NotImplementedError

    @classmethod
    def known_keys(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    @classmethod
    def read(cls, request: Fields) -> Self:
        """Keys that are not the record's are left to the caller, who knows what else a request may hold."""
        needed = [field for field in fields(cls) if field.name in request or field.default is MISSING]
        return cls(**{field.name: request.get(field.name, spelling_of(field).read) for field in needed})

    def written(self) -> dict[str, Any]:
        """The arguments that `read` would turn into this record."""
        given = [field for field in fields(self) if getattr(self, field.name) != field.default]
        return {field.name: spelling_of(field).write(getattr(self, field.name)) for field in given}


@dataclass_transform(frozen_default=True, kw_only_default=True)
def query(op: str, route: str | None = None, *, is_long: bool = False) -> Callable[[QueryClass], QueryClass]:
    """The class becomes an operation of the pipe and, if it names a route, a route of the API."""

    def make_record(record: QueryClass) -> QueryClass:
        record.op, record.route, record.is_long = op, route, is_long
        dataclass(frozen=True, kw_only=True, eq=False, repr=False)(record)
        return record

    return make_record


@query("bet", "apps/{app_id}")
class ReceiptQuery(Query[Receipt]):
    """A bet's receipt."""

    app_id: int | bytes | None = argument("id", "Its app id, or its transaction hash.", default=None)
    transaction_hash: bytes | None = argument("hash", "In place of the app id.", default=None)

    def answer(self, source: Source) -> Receipt:
        if (reference := self.transaction_hash or self.app_id) is None:
            raise InputError("app_id is missing")
        receipt = source.reader.receipt(reference)
        if receipt["draw"]:
            receipt["confirmations"] = source.reader.tip.height - receipt["draw"]["height"]
        return receipt


class BlockJson(TypedDict):
    height: int
    timestamp: int
    block_hash: str
    seed: str
    root: str
    events: NotRequired[list[EventJson]]


@query("block_at", "blocks/{height}")
class BlockQuery(Query[BlockJson]):
    """A block, with its events."""

    height: int = argument("integer", "The block's.")
    events: bool = argument("flag", "False leaves them out.", default=True)

    def answer(self, source: Source) -> BlockJson:
        tip = source.reader.tip_at(self.height)
        block = BlockJson(
            height=tip.height,
            timestamp=tip.timestamp,
            block_hash=tip.hash.hex(),
            seed=tip.seed.hex(),
            root=tip.root.hex(),
        )
        if self.events:
            block["events"] = source.events(self.height)
        return block
