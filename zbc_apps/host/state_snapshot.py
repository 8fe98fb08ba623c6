"""A state-only snapshot's records: what a ledger would hold if all its blocks were pruned.

They are built from the state at the height and the bets that it has open, so an archive and a pruned ledger agree.
"""

import heapq
from collections.abc import Iterator
from typing import Any

from zbc_apps.consensus.validator import CLOCK_DRIFT
from zbc_apps.host.history import History
from zbc_apps.host.pruning import repeatable
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import Horizon, KeptBet, Repeatable
from zbc_apps.ledger.state import State
from zbc_apps.ledger.tables import Table, key_integer
from zbc_apps.wire.transaction import LONGEST_EXPIRY, parse_head

Record = tuple[bytes, bytes]

_COPIED: tuple[Table[Any], ...] = (
    *(schema.GENESIS, schema.TRUSTED, schema.TIP, schema.DUE, schema.POOLS, schema.WINDOW, schema.INDEBTED),
    *(schema.DEBTS, schema.BALANCES, schema.HELD, schema.EXPOSURES),
)


def state_records(history: History, then: State) -> Iterator[Record]:
    """In key order. `then` is the state at the snapshot's height, with the history as it is now."""
    tip = then.tip
    hashes = dict(_repeatable(history, tip.height, tip.timestamp))
    built = [
        (schema.BLOCKS.key(tip.height), schema.BLOCKS.encode(tip)),
        (schema.HORIZON.key(), schema.HORIZON.encode(Horizon(tip.height, min(hashes, default=tip.height + 1)))),
        *((schema.REPEATABLE.key(height), schema.REPEATABLE.encode(each)) for height, each in hashes.items()),
        *_kept_bets(history, then),
    ]
    copied = (then.view.scan(table.key(), table.end()) for table in _COPIED)
    return iter(heapq.merge(sorted(built), _sightings(history.state, tip.height), *copied))


def _sightings(state: State, height: int) -> Iterator[Record]:
    records = state.view.scan(schema.SIGHTINGS.key(), schema.SIGHTINGS.end())
    if height == state.tip.height:
        yield from records
        return
    for key, packed in records:
        if so_far := [each for each in schema.SIGHTINGS.decode(packed) if each.height <= height]:
            yield key, schema.SIGHTINGS.encode(so_far)


def _repeatable(history: History, last: int, now: int) -> Iterator[tuple[int, list[Repeatable]]]:
    state = history.state
    for key, packed in state.view.scan(schema.TRANSACTIONS.key(), schema.TRANSACTIONS.end(last), reverse=True):
        if state.block(height := key_integer(key)).timestamp + CLOCK_DRIFT + LONGEST_EXPIRY < now:
            return
        if hashes := repeatable(((each, parse_head(each)[0]) for each in schema.TRANSACTIONS.decode(packed)), now):
            yield height, hashes
    for key, stored in state.scan(schema.REPEATABLE):
        if hashes := [each for each in stored if each.expires >= now]:
            yield key_integer(key), hashes


def _kept_bets(history: History, then: State) -> Iterator[Record]:
    height = then.tip.height
    app_ids = [*(bet.app_id for bet in then.open_bets()), *(key_integer(key) for key, _ in then.scan(schema.DEBTS))]
    for bet in history.placed_bets(app_ids):
        kept = KeptBet(bet.transaction, bet.timestamp)
        if (draw := history.draw_record(bet)) and draw.block.height <= height:
            instalments = [each for each in bet.instalments if each.height <= height]
            kept = KeptBet(bet.transaction, bet.timestamp, draw.block, draw.previous_seed, bet.winnings, instalments)
            if draw.proof is not None:
                yield schema.KEPT_PROOFS.key(bet.app_id), schema.KEPT_PROOFS.encode(draw.proof)
        yield schema.KEPT.key(bet.app_id), schema.KEPT.encode(kept)
