"""The JSON that the command line, the pipe and the server share.

Ids, tokens and amounts are decimal strings, because JavaScript and jq round integers above 2^53.
"""

from dataclasses import asdict
from typing import Any

from zbc_apps.queries.history import Bet
from zbc_apps.queries.quotes import PoolStatus, Quote
from zbc_apps.queries.reader import Reader, Tip
from zbc_apps.wire.address import format_address

Json = dict[str, Any]

BET_COLUMNS = (
    *("app_id", "height", "address", "game", "bet", "plays", "token", "stake", "status", "reason"),
    *("drawn_at", "winnings", "paid", "account", "transaction_hash"),
)
"""The keys of `bet_json`."""

_COUNTS = ("debts", "open_bets", "plays")


def tip_json(tip: Tip) -> Json:
    return {"height": tip.height, "hash": tip.hash.hex(), "timestamp": tip.timestamp, "root": tip.root.hex()}


def pools_json(reader: Reader) -> Json:
    pools = {str(pool.token): _with_amounts_as_text(pool) for pool in reader.pools()}
    return tip_json(reader.tip) | {"pools": pools, "trusted": [list(run) for run in reader.trusted_heights()]}


def quote_json(quote: Quote) -> Json:
    return _with_amounts_as_text(quote)


def bet_json(bet: Bet) -> Json:
    """One row of a list of bets."""
    return {
        "app_id": str(bet.app_id),
        "height": bet.height,
        "address": format_address(bet.account),
        "game": bet.game,
        "bet": bet.name,
        "plays": bet.plays,
        "token": str(bet.token),
        "stake": str(bet.stake),
        "status": bet.status,
        "reason": bet.noop.code if bet.noop else None,
        "drawn_at": bet.drawn_at,
        "winnings": str(bet.winnings),
        "paid": str(bet.paid),
        "account": bet.account.hex(),
        "transaction_hash": bet.transaction_hash.hex(),
    }


def _with_amounts_as_text(record: PoolStatus | Quote) -> Json:
    return {
        name: str(value) if type(value) is int and name not in _COUNTS else value
        for name, value in asdict(record).items()
    }
