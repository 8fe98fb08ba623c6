"""The JSON that the command line, the pipe and the server share.

Ids, tokens and amounts are decimal strings, because JavaScript and jq round integers above 2^53.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NotRequired, TypedDict, TypeVar

from zbc_apps.host.audit_findings import INVARIANTS, Audit
from zbc_apps.host.bets import Bet
from zbc_apps.host.quotes import PoolStatus, Quote
from zbc_apps.host.reader import Reader, Tip
from zbc_apps.ledger.records import HeightRange
from zbc_apps.protocol.events import Event, EventKind
from zbc_apps.wire.accounts import format_address
from zbc_apps.wire.text import format_amount, format_time, format_token

Json = dict[str, Any]
AnyJson = Mapping[str, Any]
"""A `Json`, or any of the typed shapes, to be read only."""
Shape = TypeVar("Shape")


class TipJson(TypedDict):
    height: int
    hash: str
    timestamp: int
    root: str


class LossLimitJson(TypedDict):
    basis_points: int
    period_start: int
    base: str
    floor: str
    secured: str
    room: str


class PoolJson(TypedDict):
    token: str
    balance: str
    owed: str
    debts: int
    open_bets: int
    open_stakes: str
    window_stakes: str
    window_paid: str
    max_payout: str
    envelope: str
    budget: str
    oldest_debt: int | None
    """In blocks since its draw."""
    owed_since: int | None
    """The time of that draw."""
    loss_limit: NotRequired[LossLimitJson]
    note: NotRequired[str]
    """What would pay its debts."""


class CoverageJson(TypedDict):
    first_height: int
    pruned: bool


class PoolsJson(TipJson, CoverageJson):
    pools: dict[str, PoolJson]
    trusted: list[list[int]]
    warnings: list[str]
    """Of debts that exceed a balance, and of trusted heights."""


class StatementRowJson(TypedDict):
    period: str
    token: str
    opening: str
    deposits: str
    stakes: str
    payouts: str
    closing: str
    owed: str
    first_height: int
    last_height: int


class StatementJson(TipJson, CoverageJson):
    by: str
    rows: list[StatementRowJson]
    left_out: list[str] | None
    """The first and last of the periods that pruning has cut into."""
    warnings: list[str]


class MovementJson(TypedDict):
    time: str
    height: int
    kind: str
    """`deposit` or `payment`."""
    token: str
    amount: str
    app_id: str | None
    address: str | None


class MovementsJson(TypedDict):
    movements: list[MovementJson]
    next: int | None


class QuoteJson(TypedDict):
    name: str
    plays: int
    token: str
    max_stake: str
    stake: str
    allowed: bool
    play_stake: str
    play_winnings: str
    winnings: str
    paid_at_once: str
    min_fee: str
    limited_by: str


class BetJson(TypedDict):
    app_id: str
    height: int
    address: str
    game: str
    bet: str | None
    plays: int | None
    token: str
    stake: str
    status: str
    reason: str | None
    drawn_at: int | None
    winnings: str
    paid: str
    account: str
    transaction_hash: str
    timestamp: int
    time: str
    """The same, in ISO 8601."""
    producer: str | None
    fee: str
    owed: str
    debt_age: int | None
    """In blocks."""


class AuditJson(TypedDict):
    height: int
    root: str
    invariants: dict[str, bool | str]
    skipped: dict[str, str]
    first_height: int
    roots_from: int
    mismatches: list[dict[str, str]]


BET_COLUMNS = tuple(BetJson.__annotations__)


_address = lru_cache(maxsize=4096)(format_address)


def tip_json(tip: Tip) -> TipJson:
    return {"height": tip.height, "hash": tip.hash.hex(), "timestamp": tip.timestamp, "root": tip.root.hex()}


def pools_json(reader: Reader) -> PoolsJson:
    """What `zbc-apps pool --json` prints."""
    return pools_json_at(reader, None)


def pools_json_at(reader: Reader, height: int | None) -> PoolsJson:
    pools, tip = reader.pools(height), reader.tip if height is None else reader.tip_at(height)
    trusted = [
        HeightRange(first, min(last, tip.height)) for first, last in reader.trusted_heights() if first <= tip.height
    ]
    return {
        **tip_json(tip),
        "pools": {str(pool.token): _pool_json(pool) for pool in pools},
        "trusted": [list(run) for run in trusted],
        **coverage_json(reader),
        "warnings": list(_warnings(pools, trusted)),
    }


def _warnings(pools: list[PoolStatus], trusted: list[HeightRange]) -> Iterator[str]:
    for pool in pools:
        if pool.owed > pool.balance:
            excess = format_amount(pool.owed - pool.balance, pool.token)
            yield f"the debts in {format_token(pool.token)} exceed the balance by {excess}"
    if trusted:
        runs = ", ".join(f"{first} to {last}" for first, last in trusted)
        yield f"heights {runs} were trusted: their signatures and proofs are unchecked until a replay without --trust"


def coverage_json(reader: Reader) -> CoverageJson:
    """Where the ledger's history starts, and whether that is because it was pruned."""
    return {"first_height": reader.first_height, "pruned": reader.is_pruned}


def _pool_json(pool: PoolStatus) -> PoolJson:
    totals = _in_shape(PoolJson, pool)
    totals["oldest_debt"], totals["owed_since"] = pool.oldest_debt, pool.owed_since
    if pool.debts:
        totals["note"] = pool.what_pays_debts()
    if pool.loss_limit:
        totals["loss_limit"] = _in_shape(LossLimitJson, pool.loss_limit)
    return totals


def statement_json(
    reader: Reader, by: str = "day", since: int | None = None, until: int | None = None, token: int | None = None
) -> StatementJson:
    """What `zbc-apps statement --json` prints."""
    (rows, left_out), tip, warnings = reader.books.statement(by, since, until, token), reader.tip, []
    if left_out:
        periods = " to ".join(dict.fromkeys(left_out))
        warnings.append(f"{periods} is left out, as the blocks below {reader.first_height} are pruned")
    if rows and rows[-1].last_height == tip.height:
        warnings.append(
            f"{rows[-1].period} may not be over: it runs to block {tip.height}, of {format_time(tip.timestamp)}"
        )
    return {
        **tip_json(tip),
        **coverage_json(reader),
        "by": by,
        "rows": [_in_shape(StatementRowJson, row) for row in rows],
        "left_out": list(left_out) if left_out else None,
        "warnings": warnings,
    }


def movement_json(height: int, timestamp: int, event: Event) -> MovementJson:
    is_payment = event.kind is EventKind.PAID
    return {
        "time": _iso_time(timestamp),
        "height": height,
        "kind": "payment" if is_payment else "deposit",
        "token": str(event.token),
        "amount": str(event.amount),
        "app_id": str(event.app_id) if is_payment else None,
        "address": _address(event.account) if is_payment else None,
    }


def _iso_time(timestamp: int) -> str:
    return format_time(timestamp).replace(" UTC", "Z").replace(" ", "T")


def quote_json(quote: Quote) -> QuoteJson:
    """What `zbc-apps quote --json` prints."""
    return _in_shape(QuoteJson, quote)


def bet_json(bet: Bet) -> BetJson:
    """One row of a list of bets."""
    return {
        "app_id": str(bet.app_id),
        "height": bet.height,
        "address": _address(bet.account),
        "game": bet.game,
        "bet": bet.name,
        "plays": bet.plays,
        "token": str(bet.token),
        "stake": str(bet.stake),
        "status": bet.status.value,
        "reason": bet.noop.code.value if bet.noop else None,
        "drawn_at": bet.drawn_at,
        "winnings": str(bet.winnings),
        "paid": str(bet.paid),
        "account": bet.account.hex(),
        "transaction_hash": bet.transaction_hash.hex(),
        "timestamp": bet.timestamp,
        "time": _iso_time(bet.timestamp),
        "producer": None if bet.producer is None else bet.producer.hex(),
        "fee": str(bet.fee),
        "owed": str(bet.owed),
        "debt_age": bet.debt_age,
    }


def _in_shape(shape: type[Shape], record: object) -> Shape:
    """Those of the record's fields that the shape gives a plain type, each as that type."""
    kinds = shape.__annotations__.items()
    return shape(**{name: kind(getattr(record, name)) for name, kind in kinds if kind in (int, bool, str)})


def audit_json(audit: Audit) -> AuditJson:
    """What `zbc-apps audit --json` prints. Each invariant is true, false or `skipped`."""
    failed = {mismatch.invariant for mismatch in audit.mismatches}
    return {
        "height": audit.height,
        "root": audit.root.hex(),
        "invariants": {
            name: False if name in failed else "skipped" if name in audit.skipped else True for name in INVARIANTS
        },
        "skipped": audit.skipped,
        "first_height": audit.first_height,
        "roots_from": audit.roots_from,
        "mismatches": [mismatch._asdict() for mismatch in audit.mismatches],
    }
