"""The risk to a real pool: its balance, debts, open bets, rules and recent bets, and what a deposit would change."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from zbc_apps.analysis.risk import DEFAULT_BLOCKS, MixEntry, Scenario, Start, assess_risk, read_mix
from zbc_apps.errors import InputError
from zbc_apps.host.bets import Status
from zbc_apps.host.reader import Reader
from zbc_apps.protocol.parameters import Rules
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.amounts import COIN, format_token
from zbc_apps.wire.integers import check_integer

_RECENT_BETS = 1000
_USUAL_STAKE = 10 * COIN
_PLAYS_PER_TRIAL = 100_000
"""By default a busy chain is simulated for fewer blocks, so that the answer comes in seconds."""


def assess_ledger(
    reader: Reader,
    rules: Rules,
    on_block: Callable[[], None],
    *,
    token: int,
    deposit: int,
    bets: Sequence[str],
    stake: int | None,
    traffic: float | None,
    blocks: int | None,
    **run: Any,
) -> dict[str, Any]:
    """With a deposit, the figures are those after it, and `without_deposit` has those of the same draws before it."""
    pool, height = reader.pool(token), reader.tip.height
    if not (pool.balance or pool.owed or check_integer("the deposit", deposit, 0)):
        raise InputError(f"the pool of {format_token(token)} is empty, so give a deposit to try")
    recent, pace = _recent_mix(reader, token, stake)
    mix = recent if recent and not bets else read_mix(bets, _USUAL_STAKE if stake is None else stake, token)
    traffic = pace if traffic is None else traffic
    if blocks is None:
        blocks = max(100, min(DEFAULT_BLOCKS, int(_PLAYS_PER_TRIAL / max(1, traffic))))
    debts, open_bets = (list(reader.bets(status=status, token=token)) for status in (Status.OWED, Status.PENDING))
    start = Start(height, debts, open_bets, reader.books.window(token), pool.loss_limit.base if pool.loss_limit else 0)
    now = Scenario(pool=pool.balance, rules=rules, mix=mix, bets_per_block=traffic, blocks=blocks, start=start, **run)
    topped_up = replace(
        now, pool=now.pool + check_integer("the deposit", deposit, 0), start=start._replace(base=start.base + deposit)
    )
    return {
        **assess_risk(topped_up, on_block),
        "height": height,
        "token": str(token),
        "owed": str(pool.owed),
        "deposit": str(deposit),
        "mix": "given" if bets else "recent" if recent else "default",
        "note": pool.what_pays_debts() if pool.debts else None,
        "without_deposit": assess_risk(now, on_block) if deposit else None,
    }


def _recent_mix(reader: Reader, token: int, stake: int | None) -> tuple[list[MixEntry], float]:
    """And how many come in a block. Each play counts as a bet, unless the stake is given."""
    placed = (bet for bet in reader.bets(newest_first=True, token=token) if bet.noop is None)
    counts, oldest = Counter[tuple[str, int]](), reader.tip.height
    for bet in islice(placed, _RECENT_BETS):
        plays, oldest = (bet.plays or 1) if stake is None else 1, bet.height
        counts[bet.name or bet.game, bet.stake // plays if stake is None else stake] += plays
    mix = [MixEntry(parse_ticket(name).wager, amount, count) for (name, amount), count in counts.items()]
    return mix, counts.total() / (reader.tip.height - oldest + 1) or 1
