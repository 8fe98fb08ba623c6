"""Dropping old history, one block at a time, without changing any later result.

What stays of a pruned block is the index of its app ids, the hashes of its transactions until they expire, and its bets
until they are settled. A block's records are deleted when the block that draws its bets is pruned, because only then is
it known which of them are settled.
"""

import heapq
from collections.abc import Iterable, Iterator
from typing import Any

from zbc_apps.consensus.validator import CLOCK_DRIFT
from zbc_apps.errors import InputError
from zbc_apps.host.history import History, unsettled_in
from zbc_apps.ledger import schema
from zbc_apps.ledger.change import Change
from zbc_apps.ledger.records import Horizon, KeptBet, Repeatable
from zbc_apps.ledger.state import State
from zbc_apps.ledger.tables import Table, key_integer
from zbc_apps.protocol.events import Draws
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import Hash, check_integer
from zbc_apps.wire.transaction import LONGEST_EXPIRY, Head, parse_head

BLOCKS_PER_COMMIT = 4
"""More than one, so that a node which starts pruning late catches up."""

Record = tuple[bytes, bytes]

_COPIED: tuple[Table[Any], ...] = (
    *(schema.GENESIS, schema.TRUSTED, schema.TIP, schema.DUE, schema.POOLS, schema.WINDOW, schema.INDEBTED),
    *(schema.DEBTS, schema.BALANCES, schema.HELD, schema.EXPOSURES),
)


def check_keep(keep: int, genesis: Genesis) -> int:
    if check_integer("the number of blocks to keep", keep, 0) < (depth := genesis.rules.rollback_depth):
        raise InputError(f"a ledger must keep at least its rollback_depth of {depth:,} blocks, and not {keep:,}")
    return keep


def prune(change: Change, keep: int, most: int) -> int:
    """Prune at most that many of the blocks that are more than `keep` below the tip. Returns how many it did."""
    state, genesis = change.state, change.genesis
    horizon = state.get(schema.HORIZON) or Horizon(genesis.height - 1, genesis.height)
    last = min(state.require(schema.TIP) - keep, state.require(schema.FLOOR), horizon.through + most + 1) - 1
    if last <= horizon.through:
        return 0
    for height in range(horizon.through + 1, last + 1):
        _prune_block(change, height, height - genesis.rules.resolve_delay)
    now, oldest = state.block(last).timestamp, horizon.repeatable_from
    while oldest <= last - genesis.rules.resolve_delay:
        if hashes := state.get(schema.REPEATABLE, oldest):
            if max(each.expires for each in hashes) >= now:
                break
            change.put(schema.REPEATABLE, None, oldest)
        oldest += 1
    change.put(schema.HORIZON, Horizon(last, oldest))
    change.pruned += last - horizon.through
    return last - horizon.through


def repeatable(transactions: Iterable[tuple[bytes, Head]], now: int) -> list[Repeatable]:
    """Block times never fall, so a transaction that has expired by `now` can be forgotten."""
    return [
        Repeatable(position, expires, Hash(sha3(transaction)))
        for position, (transaction, head) in enumerate(transactions)
        if (expires := head.timestamp + head.lifetime) >= now
    ]


def _prune_block(change: Change, height: int, placed_at: int) -> None:
    state = change.state
    draws, transactions = state.draws(height), state.transactions(placed_at)
    on_time = state.placed_in(placed_at) if transactions else {}

    for app_id, position in on_time.items():
        if draws.winnings.get(app_id) != draws.paid.get(app_id, 0):  # it is deferred, or becomes a debt
            _keep(change, app_id, KeptBet(transactions[position], state.block(placed_at).timestamp), height, draws)
    for app_id in draws.winnings.keys() - on_time.keys():
        _keep(change, app_id, state.require(schema.KEPT, app_id), height, draws)
    for app_id in draws.paid.keys() - draws.winnings.keys():
        _count_instalment(change, app_id, height, draws.paid[app_id])

    if transactions:
        heads = [parse_head(transaction)[0] for transaction in transactions]
        hashes = repeatable(zip(transactions, heads, strict=True), state.block(height).timestamp)
        if hashes:
            change.put(schema.REPEATABLE, hashes, placed_at)
        change.changes.update({schema.ACCOUNT_BETS.key(head.sender, placed_at): None for head in heads})
        change.put(schema.TRANSACTIONS, None, placed_at)
    for table in (schema.BLOCKS, schema.EVENTS, schema.PROOFS):
        change.changes[table.key(placed_at)] = None


def _keep(change: Change, app_id: int, kept: KeptBet, height: int, draws: Draws) -> None:
    """Store a bet as the block at that height leaves it, unless that settles it."""
    state, winnings, paid = change.state, draws.winnings.get(app_id), draws.paid.get(app_id, 0)
    if winnings is not None and paid < winnings:
        blocks = state.block(height), state.block(height - 1).seed
        kept = KeptBet(kept.transaction, kept.timestamp, *blocks, winnings, [(height, paid)] if paid else [])
        change.put(schema.KEPT_PROOFS, state.get(schema.PROOFS, height), app_id)
    change.put(schema.KEPT, None if winnings == paid else kept, app_id)


def _count_instalment(change: Change, app_id: int, height: int, amount: int) -> None:
    """A debt may be paid a unit in each block for years, so its records stay as they are until the last payment."""
    state = change.state
    owed = counted = state.get(schema.STILL_OWED, app_id)
    if owed is None:
        kept = state.require(schema.KEPT, app_id)
        owed = kept.winnings - sum(paid for _, paid in kept.instalments)
    if amount < owed:
        change.put(schema.STILL_OWED, owed - amount, app_id)
        return
    if counted:
        change.changes.update({key: None for key, _ in state.scan(schema.INSTALMENTS, app_id)})
        change.put(schema.STILL_OWED, None, app_id)
    change.put(schema.INSTALMENTS, None, app_id, height)
    change.put(schema.KEPT, None, app_id)
    change.put(schema.KEPT_PROOFS, None, app_id)


def state_records(history: History, then: State) -> Iterator[Record]:
    """A state-only snapshot's, in key order: what a ledger would hold if all its blocks were pruned.

    `then` is the state at the snapshot's height, with the history as it is now. They are built from that and the bets
    that it has open, so an archive and a pruned ledger agree.
    """
    tip = then.tip
    hashes = dict(_unexpired(history, tip.height, tip.timestamp))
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


def _unexpired(history: History, last: int, now: int) -> Iterator[tuple[int, list[Repeatable]]]:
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
    for bet in history.placed_bets(unsettled_in(then)):
        kept = KeptBet(bet.transaction, bet.timestamp)
        if (draw := history.draw_record(bet)) and draw.block.height <= height:
            instalments = [each for each in bet.instalments if each.height <= height]
            kept = KeptBet(bet.transaction, bet.timestamp, draw.block, draw.previous_seed, bet.winnings, instalments)
            if draw.proof is not None:
                yield schema.KEPT_PROOFS.key(bet.app_id), schema.KEPT_PROOFS.encode(draw.proof)
        yield schema.KEPT.key(bet.app_id), schema.KEPT.encode(kept)
