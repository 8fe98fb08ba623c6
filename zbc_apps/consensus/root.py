"""The state root, which commits to every event so far."""

from zbc_apps.consensus.context import Context
from zbc_apps.ledger import schema
from zbc_apps.ledger.debt_order import DebtOrder
from zbc_apps.ledger.journal import Settled
from zbc_apps.ledger.records import SealedBlock
from zbc_apps.protocol.events import pack_events
from zbc_apps.wire.hashes import sha3


def next_root(previous_root: bytes, height: int, block_hash: bytes, packed_events: bytes) -> bytes:
    return sha3(b"zbc-apps/root" + previous_root + height.to_bytes(8, "little") + block_hash + packed_events)


def seal(context: Context, block: SealedBlock, previous_root: bytes, proof: bytes | None) -> Settled:
    """Give the block its root, and gather all that it changed."""
    state = context.state
    packed = pack_events(state.events)
    block = block._replace(root=next_root(previous_root, block.height, block.hash, packed))
    state.add_history(schema.BLOCKS, block)
    if packed:
        state.add_history(schema.EVENTS, packed)
    debt_order = DebtOrder(block.root, state.lowest_debts())
    return Settled(
        block, state.events, state.finish(), context.funds.bank_changes(), proof, dict(state.pools), debt_order
    )
