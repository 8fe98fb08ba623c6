"""Closing a block: its root, its record, and the move of the tip."""

from typing import NamedTuple

from zbc_apps.ledger import schema
from zbc_apps.ledger.bank import BalanceChanges, BuiltInFunds, Funds
from zbc_apps.ledger.records import SealedBlock
from zbc_apps.ledger.store import Overlay
from zbc_apps.ledger.working import ChangeSet, WorkingState
from zbc_apps.protocol.blocks import Header
from zbc_apps.protocol.events import Event, next_root, pack_events
from zbc_apps.protocol.genesis import Genesis


class Settled(NamedTuple):
    """A whole block's effect, not yet written."""

    block: SealedBlock
    events: list[Event]
    changes: ChangeSet
    bank_changes: BalanceChanges
    proof: bytes | None = None


def seal(state: WorkingState, funds: Funds, header: Header) -> Settled:
    return _seal(state, funds, unsealed(header), state.before.tip.root)._replace(proof=header.proof)


def unsealed(header: Header) -> SealedBlock:
    """The header's record, with an empty root."""
    return SealedBlock(
        header.height,
        header.hash,
        header.previous_hash,
        header.timestamp,
        header.seed,
        header.producer_key,
        header.producer_owner,
        root=b"",
    )


def seal_genesis(genesis: Genesis) -> Settled:
    state = WorkingState(Overlay(None), genesis.height)
    funds = BuiltInFunds(state)
    for token, amount in genesis.pool.items():
        state.deposit(token, amount)
    for account, amounts in (genesis.balances or {}).items():
        for token, amount in amounts.items():
            funds.changes[account, token] += amount
    start = SealedBlock(genesis.height, genesis.hash, b"", genesis.timestamp, genesis.seed, b"", b"", root=b"")
    return _seal(state, funds, start, genesis.genesis_hash)


def _seal(state: WorkingState, funds: Funds, block: SealedBlock, previous_root: bytes) -> Settled:
    packed = pack_events(state.events)
    block = block._replace(root=next_root(previous_root, block.height, block.hash, packed))
    if packed:
        state.insert(schema.EVENTS.key(block.height), packed)
    state.insert(schema.BLOCKS.key(block.height), block)
    # The tip moves in the block's own batch, so a cut log can lose only whole blocks.
    state.put(schema.TIP.key(), block.height)
    bank_changes = funds.finish()
    return Settled(block, state.events, state.finish(), bank_changes)
