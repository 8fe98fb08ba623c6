"""A block's transition. `apply_block` is the whole of it; a host's `Draft` takes the same steps one at a time."""

from collections.abc import Callable, Iterable

from zbc_apps.consensus import pool
from zbc_apps.consensus.context import Context
from zbc_apps.consensus.hook import draw_due_bets, pay_winners
from zbc_apps.consensus.root import seal
from zbc_apps.consensus.validator import HOSTS_OWN, Candidate, Fault, Inspection, judge
from zbc_apps.errors import ErrorCode, InvalidBlock, Refused
from zbc_apps.games.tickets import Ticket
from zbc_apps.ledger.journal import Settled
from zbc_apps.ledger.records import OpenBet, SealedBlock
from zbc_apps.ledger.store import Overlay
from zbc_apps.protocol.blocks import Block, Deposit, Header
from zbc_apps.protocol.events import Event, EventKind, NoOp
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire import vrf
from zbc_apps.wire.amounts import ZBC
from zbc_apps.wire.integers import MAX

SeedCheck = Callable[[Header, bytes], bool]
"""Given a header and the previous seed, it says whether the new seed is proved."""


def apply_block(context: Context, block: Block, inspections: Iterable[Inspection], is_proved: SeedCheck) -> Settled:
    """A block's five steps. Any of the first three may raise `InvalidBlock`, and then the context is thrown away.

    `inspections` has the result of `validator.inspect` for each transaction. It and `is_proved` need no state, so a
    caller may work them out ahead, on other cores.
    """
    header = block.header
    check_header(header, context.state.before.tip, is_proved)
    apply_deposits(context, block.deposits)
    for position, (transaction, inspection) in enumerate(zip(block.transactions, inspections, strict=True)):
        if inspection is not HOSTS_OWN:
            apply_transaction(context, header, position, transaction, inspection)
    wins = draw_due_bets(context, header)
    pay_winners(context, wins)
    return seal_block(context, header)


def apply_genesis(genesis: Genesis) -> Settled:
    """The starting block. Its events are the opening pools, and the genesis hash stands in for its previous root."""
    context = Context(Overlay(None), genesis.height, genesis)
    for token, amount in genesis.pool.items():
        pool.deposit(context, token, amount)
    for account, amounts in (genesis.balances or {}).items():
        for token, amount in amounts.items():
            context.funds.add(account, token, amount)
    start = SealedBlock(genesis.height, genesis.hash, b"", genesis.timestamp, genesis.seed, b"", b"", root=b"")
    return seal(context, start, genesis.genesis_hash, proof=None)


def check_header(header: Header, tip: SealedBlock, is_proved: SeedCheck) -> None:
    """Step 1."""
    height = header.height
    if height != tip.height + 1:
        raise InvalidBlock.at(height, ErrorCode.BAD_HEIGHT, f"the next height is {tip.height + 1}")
    if header.previous_hash != tip.hash:
        raise InvalidBlock.at(height, ErrorCode.BAD_PARENT, f"its previous_hash is not {tip.hash.hex()}")
    if header.timestamp < tip.timestamp:
        raise InvalidBlock.at(height, ErrorCode.BAD_TIMESTAMP, f"its time is before its parent's, {tip.timestamp}")
    if (size := len(header.seed)) != vrf.OUTPUT_SIZE:
        raise InvalidBlock.at(height, ErrorCode.BAD_SEED, f"its seed is {size} bytes, not {vrf.OUTPUT_SIZE}")
    if not is_proved(header, tip.seed):
        cause = "it has no proof" if header.proof is None else "its proof does not give its seed under producer_key"
        raise InvalidBlock.at(height, ErrorCode.BAD_SEED, cause)


def verify_seed(header: Header, previous_seed: bytes) -> bool:
    return vrf.is_proved_seed(header.seed, header.proof, header.producer_key, previous_seed)


def trust_seed(_header: Header, _previous_seed: bytes) -> bool:
    return True


def apply_deposits(context: Context, deposits: Iterable[Deposit]) -> None:
    """Step 2."""
    for deposit in deposits:
        room = MAX - context.state.pools[deposit.token].balance - context.funds.held(deposit.token)
        if not 0 < deposit.amount <= room:
            cause = f"a deposit of token {deposit.token} must be from 1 to {room}, not {deposit.amount}"
            raise InvalidBlock.at(context.state.height, ErrorCode.BAD_DEPOSIT, cause)
        pool.deposit(context, deposit.token, deposit.amount)


def apply_transaction(
    context: Context, header: Header, position: int, transaction: bytes, bet: Candidate | Fault
) -> Event:
    """Step 3, for one solo transaction. Returns its `stake` or `noop` event."""
    try:
        if isinstance(bet, Fault):
            raise bet.refusal()
        verdict = judge(context, bet, header.timestamp)
    except Refused as refusal:
        raise InvalidBlock.at(header.height, refusal.code, f"transaction {position}: {refusal}") from None
    return apply_verdict(context, transaction, bet, verdict)


def apply_verdict(context: Context, transaction: bytes, bet: Candidate, verdict: Ticket | NoOp) -> Event:
    """Take the fee and, unless the verdict is a no-op, place the bet."""
    state = context.state
    state.add_transaction(transaction, bet.app_id, bet.sender, placed=isinstance(verdict, Ticket))
    context.funds.add(bet.sender, ZBC, -bet.fee)
    context.fees += bet.fee
    if isinstance(verdict, Ticket):
        context.funds.add(bet.sender, bet.token, -bet.stake)
        pool.open_bet(context, OpenBet(bet.app_id, bet.sender, bet.token, bet.stake, bet.game, bet.params or b""))
        event = Event(EventKind.STAKE, bet.app_id, bet.token, bet.stake, bet.sender)
    else:
        event = Event(EventKind.NOOP, bet.app_id, 0, verdict.value, bet.sender)
    state.events.append(event)
    return event


def seal_block(context: Context, header: Header) -> Settled:
    return seal(context, unsealed(header), context.state.before.tip.root, header.proof)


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
