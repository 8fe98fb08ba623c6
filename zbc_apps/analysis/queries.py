"""The questions that a ledger answers. `asking.py` says what a query is."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from types import SimpleNamespace
from typing import BinaryIO, TypedDict, cast

from zbc_apps.analysis.asking import Query, Source, query
from zbc_apps.analysis.fairness import FairnessJson, fairness
from zbc_apps.analysis.odds import OddsJson, bet_names, bet_odds
from zbc_apps.analysis.stats import KEYS, StatsJson, bet_stats
from zbc_apps.chain import replies
from zbc_apps.chain.chain_files import genesis_record, rules_record
from zbc_apps.chain.replies import AnyJson, BetJson, CoverageJson, Json
from zbc_apps.chain.values import Fields
from zbc_apps.errors import ErrorCode, InputError, LimitExceeded
from zbc_apps.host.bets import BetFilter, argument
from zbc_apps.host.module import Module
from zbc_apps.ledger.snapshot import SnapshotJson
from zbc_apps.protocol.events import EventJson
from zbc_apps.wire.primitives import ZBC, check_integer

_USUAL_LIST = 100
_LONGEST_LIST = 10_000
_LONGEST_FEED = 1000
_LONGEST_WAIT = 60


@query("pool", "pool")
class PoolQuery(Query[replies.PoolsJson]):
    """The tip, and each token's pool."""

    height: int | None = argument("integer", "As they stood after this block; by default the tip.", default=None)

    def answer(self, source: Source) -> replies.PoolsJson:
        return replies.pools_json_at(source.reader, self.height)


@query("statement", "statement")
class StatementQuery(Query[replies.StatementJson]):
    """What moved in each pool, by the UTC day or month of the block that moved it."""

    by: str = argument("word", "day, which is the default, or month.", default="day")
    since: int | None = argument("first-day", "From the period that holds this day, such as 2027-01-15.", default=None)
    until: int | None = argument("last-day", "To the period that holds this day.", default=None)
    token: int | None = argument("integer", "Only this token's; 0 is ZBC.", default=None)

    def answer(self, source: Source) -> replies.StatementJson:
        return replies.statement_json(source.reader, self.by, self.since, self.until, self.token)


@query("movements", "movements")
class MovementsQuery(Query[replies.MovementsJson]):
    """The deposits and payments behind a statement's row. Follow `next` until it is null."""

    period: str = argument("text", "A day or a month, such as 2027-01-15 or 2027-01.")
    token: int | None = argument("integer", "Only this token's; 0 is ZBC.", default=None)
    first: int = argument("integer", "The `next` of the reply before.", default=0)

    def answer(self, source: Source) -> replies.MovementsJson:
        rows = list[replies.MovementJson]()
        for count, (height, time, events) in enumerate(source.reader.books.movements(self.period, self.first)):
            if max(count, len(rows)) >= _LONGEST_LIST:
                return {"movements": rows, "next": height}
            source.advance(1)
            rows += [replies.movement_json(height, time, each) for each in events if self.token in (None, each.token)]
        return {"movements": rows, "next": None}


@query("quote", "quote")
class QuoteQuery(Query[replies.QuoteJson]):
    """The largest stake that a bet may have now, and what it would win."""

    bet: str = argument("text", "In words, such as `roulette red`.")
    stake: int | None = argument("integer", "In atomic units; by default the largest allowed.", default=None)
    token: int = argument("integer", "By default 0, ZBC.", default=ZBC)
    plays: int = argument("integer", "1 to 100; the stake is split between them.", default=1)

    def answer(self, source: Source) -> replies.QuoteJson:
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
class TipQuery(Query[replies.TipJson]):
    """The tip as it was at an earlier height."""

    height: int = argument("integer", "The block's.")

    def answer(self, source: Source) -> replies.TipJson:
        return replies.tip_json(source.reader.tip_at(self.height))


class EventsJson(TypedDict):
    events: list[EventJson]


@query("events")
class EventsQuery(Query[EventsJson]):
    """A block's events."""

    height: int = argument("integer", "The block's.")

    def answer(self, source: Source) -> EventsJson:
        return {"events": source.events(self.height)}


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
            held = source.events(tip.height)
            blocks.append({"height": tip.height, "hash": tip.hash.hex(), "root": tip.root.hex(), "events": held})
            if (events := events + len(held)) >= _LONGEST_LIST:
                break
        return {"blocks": blocks}


class BetsJson(CoverageJson):
    bets: list[BetJson]


class ListJson(BetsJson):
    more: bool
    """Whether the limit has cut the list short."""


@query("bets")
class BetsQuery(BetFilter, Query[ListJson]):
    """The chosen bets and paid no-ops, in the chain's order."""

    newest_first: bool = argument("flag", "List them backwards.", default=False)
    limit: int | None = argument("integer", "At most this many.", default=None)

    def rows(self, source: Source) -> Iterator[BetJson]:
        """As a stream, which needs no limit."""
        limit = None if self.limit is None else check_integer("limit", self.limit, 0)
        return map(replies.bet_json, islice(source.bets(self, self.newest_first), limit))

    def answer(self, source: Source) -> ListJson:
        limit = _USUAL_LIST if self.limit is None else check_integer("limit", self.limit, 0, _LONGEST_LIST)
        bets = source.bets(self, self.newest_first)
        listed = list(map(replies.bet_json, islice(bets, limit)))
        return {"bets": listed, "more": next(bets, None) is not None, **source.coverage()}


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

    @property
    def entries(self) -> list[str]:
        return [each for each in self.bets.split(";") if each.strip()]

    def check_is_short(self) -> None:
        """Without `blocks`, a trial has about 100,000 bets."""
        bets = (self.blocks or 100) * max(1, self.traffic or 1) if self.blocks or self.traffic else 100_000
        if (self.blocks or 0) > 50_000 or bets * self.trials > 10**8:
            raise LimitExceeded(
                "a node simulates at most 50,000 blocks, and 100,000,000 bets in all its trials; for more, use --db"
            )

    def answer(self, source: Source) -> Json:
        from zbc_apps.analysis.risk import assess_ledger  # NumPy is slow to load

        rules = source.module.genesis.rules_at(source.reader.tip.height + 1)
        return assess_ledger(self, source.reader, rules, lambda: source.advance(0))


class CoveredAuditJson(replies.AuditJson):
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
        # It keeps nothing, and gives a busy node the chance to make its blocks first.
        sink = cast("BinaryIO", SimpleNamespace(write=lambda _data: source.advance(0)))
        return source.reader.export_snapshot(sink, state_only=self.state_only, height=self.height).to_json()


QUERIES: dict[str, type[Query[AnyJson]]] = {record.op: record for record in Query.__subclasses__()}


def answer(op: str, request: Fields, module: Module) -> AnyJson:
    return QUERIES[op].read(request).answer(Source(module))
