"""Every question that a ledger answers: one frozen record, one function and one typed reply.

The command line, the pipe and HTTP all read their arguments into these records, and print these replies. A class
that is marked with `@query` is at once an operation of the pipe and, if it names a route, a route of the API.
"""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import MISSING, Field, asdict, dataclass, fields
from itertools import islice
from typing import (
    Any,
    BinaryIO,
    ClassVar,
    Generic,
    NamedTuple,
    NotRequired,
    Self,
    TypedDict,
    TypeVar,
    cast,
    dataclass_transform,
)

from zbc_apps.analysis.fairness import FairnessJson, fairness
from zbc_apps.analysis.odds import OddsJson, bet_names, bet_odds
from zbc_apps.analysis.stats import KEYS, StatsJson, bet_stats
from zbc_apps.chain import replies, values
from zbc_apps.chain.chain_files import genesis_record, rules_record
from zbc_apps.chain.replies import (
    AnyJson,
    AuditJson,
    BetJson,
    CoverageJson,
    Json,
    MovementJson,
    MovementsJson,
    PoolsJson,
    QuoteJson,
    StatementJson,
    TipJson,
)
from zbc_apps.chain.values import Convert, Fields
from zbc_apps.errors import ErrorCode, InputError, LimitExceeded, quoted
from zbc_apps.host.bets import ArgumentKind, Bet, BetFilter, argument
from zbc_apps.host.module import Module
from zbc_apps.host.receipts import Receipt
from zbc_apps.ledger.snapshot import SnapshotJson
from zbc_apps.protocol.events import EventJson
from zbc_apps.wire.accounts import parse_address
from zbc_apps.wire.amounts import ZBC
from zbc_apps.wire.integers import check_integer
from zbc_apps.wire.text import DAY, format_day, parse_day, tidy

Reply = TypeVar("Reply", bound=AnyJson, covariant=True)
QueryClass = TypeVar("QueryClass", bound="type[Query[AnyJson]]")

_USUAL_LIST = 100
_LONGEST_LIST = 10_000
_LONGEST_FEED = 1000
_LONGEST_WAIT = 60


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


class Source:
    """What a query is answered from. `advance` is called often, with the number of blocks read since its last call."""

    def __init__(self, module: Module, advance: Callable[[int], None] = lambda _blocks: None) -> None:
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

    def coverage(self) -> CoverageJson:
        return replies.coverage_json(self.reader)


@dataclass(frozen=True, kw_only=True)
class Query(Generic[Reply]):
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

    def written(self) -> Json:
        """The arguments that `read` would turn into this record."""
        given = [field for field in fields(self) if getattr(self, field.name) != field.default]
        return {field.name: spelling_of(field).write(getattr(self, field.name)) for field in given}


QUERIES: dict[str, type[Query[AnyJson]]] = {}
"""By the name of the pipe's operation."""


@dataclass_transform(frozen_default=True, kw_only_default=True)
def query(op: str, route: str | None = None, *, is_long: bool = False) -> Callable[[QueryClass], QueryClass]:
    def register(record: QueryClass) -> QueryClass:
        record.route, record.is_long = route, is_long
        QUERIES[op] = dataclass(frozen=True, kw_only=True, eq=False, repr=False)(record)  # each method slows the start
        return record

    return register


def answer(op: str, request: Fields, module: Module) -> AnyJson:
    return QUERIES[op].read(request).answer(Source(module))


@query("pool", "pool")
class PoolQuery(Query[PoolsJson]):
    """The tip, and each token's pool."""

    height: int | None = argument("integer", "As they stood after this block; by default the tip.", default=None)

    def answer(self, source: Source) -> PoolsJson:
        return replies.pools_json_at(source.reader, self.height)


@query("statement", "statement")
class StatementQuery(Query[StatementJson]):
    """What moved in each pool, by the UTC day or month of the block that moved it."""

    by: str = argument("word", "day, which is the default, or month.", default="day")
    since: int | None = argument("first-day", "From the period that holds this day, such as 2027-01-15.", default=None)
    until: int | None = argument("last-day", "To the period that holds this day.", default=None)
    token: int | None = argument("integer", "Only this token's; 0 is ZBC.", default=None)

    def answer(self, source: Source) -> StatementJson:
        return replies.statement_json(source.reader, self.by, self.since, self.until, self.token)


@query("movements", "movements")
class MovementsQuery(Query[MovementsJson]):
    """The deposits and payments behind a statement's row. Follow `next` until it is null."""

    period: str = argument("text", "A day or a month, such as 2027-01-15 or 2027-01.")
    token: int | None = argument("integer", "Only this token's; 0 is ZBC.", default=None)
    first: int = argument("integer", "The `next` of the reply before.", default=0)

    def answer(self, source: Source) -> MovementsJson:
        rows = list[MovementJson]()
        for count, (height, time, events) in enumerate(source.reader.books.movements(self.period, self.first)):
            if max(count, len(rows)) >= _LONGEST_LIST:
                return {"movements": rows, "next": height}
            source.advance(1)
            rows += [replies.movement_json(height, time, each) for each in events if self.token in (None, each.token)]
        return {"movements": rows, "next": None}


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


@query("quote", "quote")
class QuoteQuery(Query[QuoteJson]):
    """The largest stake that a bet may have now, and what it would win."""

    bet: str = argument("text", "In words, such as `roulette red`.")
    stake: int | None = argument("integer", "In atomic units; by default the largest allowed.", default=None)
    token: int = argument("integer", "By default 0, ZBC.", default=ZBC)
    plays: int = argument("integer", "1 to 100; the stake is split between them.", default=1)

    def answer(self, source: Source) -> QuoteJson:
        return replies.quote_json(source.reader.quote(self.bet, token=self.token, stake=self.stake, plays=self.plays))


class BetNamesJson(TypedDict):
    games: dict[str, list[str]]


@query("odds", "odds")
class OddsQuery(Query[OddsJson | BetNamesJson]):
    """One bet's exact odds; with no bet, the names of all the bets, by game."""

    bet: str | None = argument("text", "In words, such as `crash 2.50`.", default=None)

    def answer(self, source: Source) -> OddsJson | BetNamesJson:
        return BetNamesJson(games=bet_names()) if self.bet is None else bet_odds(self.bet)


@query("tip_at")
class TipQuery(Query[TipJson]):
    """The tip as it was at an earlier height."""

    height: int = argument("integer", "The block's.")

    def answer(self, source: Source) -> TipJson:
        return replies.tip_json(source.reader.tip_at(self.height))


class EventsJson(TypedDict):
    events: list[EventJson]


@query("events")
class EventsQuery(Query[EventsJson]):
    """A block's events."""

    height: int = argument("integer", "The block's.")

    def answer(self, source: Source) -> EventsJson:
        return {"events": [event.to_json(self.height) for event in source.reader.events(self.height)]}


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
            block["events"] = EventsQuery(height=self.height).answer(source)["events"]
        return block


class RulesJson(TypedDict):
    rules: Json
    """Those of the block after `height`."""
    upgrades: list[Json]
    """Those above `height`."""
    height: int
    rules_hash: str


@query("rules", "rules")
class RulesQuery(Query[RulesJson]):
    """The rules in force for the next block, and the upgrades still to come."""

    height: int | None = argument("integer", "As they stood at this tip, and not at the present one.", default=None)

    def answer(self, source: Source) -> RulesJson:
        genesis, height = source.module.genesis, source.reader.tip.height if self.height is None else self.height
        return {
            "height": height,
            "rules": rules_record(asdict(genesis.rules_at(height + 1))),
            "upgrades": [each for each in genesis_record(genesis).get("upgrades", ()) if each["height"] > height],
            "rules_hash": genesis.rules_hash.hex(),
        }


class FeedBlockJson(EventsJson):
    height: int
    hash: str
    root: str


class FeedJson(TypedDict):
    blocks: list[FeedBlockJson]


@query("feed", "feed")
class FeedQuery(Query[FeedJson]):
    """The blocks after one that the client has, with their events. If that one is `orphaned`, step back."""

    height: int = argument("integer", "That block's.")
    hash: bytes = argument("hash", "That block's.")
    limit: int = argument("integer", f"At most this many, up to {_LONGEST_FEED:,}; by default 100.", default=100)
    wait: int = argument("integer", f"Over HTTP, wait up to {_LONGEST_WAIT} seconds for a block.", default=0)

    def answer(self, source: Source) -> FeedJson:
        reader, limit = source.reader, check_integer("limit", self.limit, 1, _LONGEST_FEED)
        check_integer("wait", self.wait, 0, _LONGEST_WAIT)
        if self.height > reader.tip.height or reader.tip_at(self.height).hash != self.hash:
            raise InputError(f"block {self.height} with that hash is not on this chain", code=ErrorCode.ORPHANED)
        blocks, events = list[FeedBlockJson](), 0
        for tip in map(reader.tip_at, range(self.height + 1, min(self.height + limit, reader.tip.height) + 1)):
            source.advance(1)
            held = EventsQuery(height=tip.height).answer(source)
            blocks.append({"height": tip.height, "hash": tip.hash.hex(), "root": tip.root.hex(), **held})
            if (events := events + len(held["events"])) >= _LONGEST_LIST:
                break
        return {"blocks": blocks}


class BetsJson(CoverageJson):
    bets: list[BetJson]


@query("bets")
class BetsQuery(BetFilter, Query[BetsJson]):
    """The chosen bets and paid no-ops, in the chain's order."""

    newest_first: bool = argument("flag", "List them backwards.", default=False)
    limit: int | None = argument("integer", "At most this many.", default=None)

    def rows(self, source: Source) -> Iterator[BetJson]:
        """As a stream, which needs no limit."""
        limit = None if self.limit is None else check_integer("limit", self.limit, 0)
        return map(replies.bet_json, islice(source.bets(self, self.newest_first), limit))

    def answer(self, source: Source) -> BetsJson:
        limit = _USUAL_LIST if self.limit is None else check_integer("limit", self.limit, 0, _LONGEST_LIST)
        return {"bets": list(islice(self.rows(source), limit)), **source.coverage()}


class CoveredStatsJson(StatsJson, CoverageJson):
    pass


@query("stats", "stats", is_long=True)
class StatsQuery(BetFilter, Query[CoveredStatsJson]):
    """What the chosen bets staked and won."""

    by: str = argument("word", f"One of {', '.join(KEYS)}; by default game.", default="game")

    def answer(self, source: Source) -> CoveredStatsJson:
        return {**bet_stats(source.bets(self), self.by), **source.coverage()}


class CoveredFairnessJson(FairnessJson, CoverageJson):
    pass


@query("fairness", "fairness", is_long=True)
class FairnessQuery(BetFilter, Query[CoveredFairnessJson]):
    """Who did better than chance allows, on the chosen bets."""

    def answer(self, source: Source) -> CoveredFairnessJson:
        return {**fairness(source.bets(self)), **source.coverage()}


@query("risk", "risk", is_long=True)
class RiskQuery(Query[Json]):
    """A simulation from the pool as it stands: the chance of ruin, and how long winners wait. Nothing is moved."""

    token: int = argument("integer", "By default 0, ZBC.", default=ZBC)
    deposit: int = argument("integer", "A top-up to try, in atomic units.", default=0)
    bets: str = argument("text", "Each `BET[:STAKE[:WEIGHT]]`, with `;` between; by default the latest.", default="")
    stake: int | None = argument(
        "integer", "Every bet's, in atomic units; -1 is all that the pool takes.", default=None
    )
    traffic: float | None = argument("number", "Bets a block; by default the recent pace.", default=None)
    blocks: int | None = argument("integer", "The length of each trial.", default=None)
    trials: int = argument("integer", "By default 100.", default=100)
    ruin_level: float = argument("number", "Ruin is the pool less its debts at this share of its start.", default=0)
    seed: int = argument("integer", "The same one gives the same answer.", default=0)

    def check_is_short(self) -> None:
        """Without `blocks`, a trial has about 100,000 bets."""
        bets = (self.blocks or 100) * max(1, self.traffic or 1) if self.blocks or self.traffic else 100_000
        if (self.blocks or 0) > 50_000 or bets * self.trials > 10**8:
            raise LimitExceeded(
                "a node simulates at most 50,000 blocks, and 100,000,000 bets in all its trials; for more, use --db"
            )

    def answer(self, source: Source) -> Json:
        from zbc_apps.analysis.treasury import assess_ledger  # NumPy is slow to load

        rules = source.module.genesis.rules_at(source.reader.tip.height + 1)
        given: Json = asdict(self) | {"bets": [each for each in self.bets.split(";") if each.strip()]}
        return assess_ledger(source.reader, rules, lambda: source.advance(0), **given)


class CoveredAuditJson(AuditJson):
    pruned: bool


@query("audit", "audit", is_long=True)
class AuditQuery(Query[CoveredAuditJson]):
    """Every invariant, recomputed from the ledger's records."""

    def answer(self, source: Source) -> CoveredAuditJson:
        audit = source.module.audit(lambda: source.advance(1))
        return {**replies.audit_json(audit), "pruned": source.reader.is_pruned}


@query("snapshot_digest", "snapshot/digest", is_long=True)
class SnapshotQuery(Query[SnapshotJson]):
    """A snapshot's height, root and digest."""

    state_only: bool = argument("flag", "Leave the history out.", default=False)
    height: int | None = argument("integer", "Any that a rollback could reach; by default the tip.", default=None)

    def answer(self, source: Source) -> SnapshotJson:
        sink = cast("BinaryIO", _Sink(source))
        return source.reader.export_snapshot(sink, state_only=self.state_only, height=self.height).to_json()


class _Sink(io.RawIOBase):
    """It keeps nothing, and gives a busy node the chance to make its blocks first."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def write(self, data: Any) -> int:
        self._source.advance(0)
        return len(data)
