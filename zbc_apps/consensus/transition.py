"""A block's five steps, in order. Every block, from a host, the pipe or a replay, goes through `Transition`."""

from collections.abc import Callable, Iterable

from zbc_apps.consensus import pool
from zbc_apps.consensus.context import Context
from zbc_apps.consensus.hook import draw_due_bets, pay_winners
from zbc_apps.consensus.validator import FEE_TOKEN, HOSTS_OWN, Candidate, Fault, Inspection, judge
from zbc_apps.errors import AppsError, ErrorCode, InvalidBlock, Refused
from zbc_apps.games.tickets import Ticket
from zbc_apps.ledger.records import OpenBet, SealedBlock
from zbc_apps.ledger.store import Overlay
from zbc_apps.ledger.working import BlockEffect
from zbc_apps.protocol.blocks import Deposit, Header
from zbc_apps.protocol.events import Event, EventKind, NoOp, pack_events
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire import vrf
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import MAX, ZBC, Account, Hash, Token

_NOTHING = (0,) * (len(EventKind) + 1)

SeedCheck = Callable[[Header, bytes], bool]
"""Given a header and the previous seed, it says whether the new seed is proved."""


class Transition:
    """Steps 1 to 3 may raise `InvalidBlock`, and then the context is thrown away.

    A transaction's inspection and the seed's proof need no state, so a caller may work them out ahead, on other cores.
    """

    def __init__(self, context: Context, header: Header, deposits: Iterable[Deposit], is_proved: SeedCheck) -> None:
        """Steps 1 and 2."""
        check_header(header, context.state.before.tip, is_proved)
        apply_deposits(context, deposits)
        self.context = context
        self.header = header
        self._position = -1

    def apply(self, transaction: bytes, bet: Inspection) -> Event | None:
        """Step 3, for the next transaction. Returns its `stake` or `noop` event, or None if it is the host's."""
        self._position += 1
        if bet is HOSTS_OWN:
            return None
        try:
            if isinstance(bet, Fault):
                raise bet.refusal()
            verdict = judge(self.context, bet, self.header.timestamp)
        except Refused as refusal:
            raise InvalidBlock.at(
                self.header.height, refusal.code, f"transaction {self._position}: {refusal}"
            ) from None
        return apply_verdict(self.context, transaction, bet, verdict)

    def end(self, block_hash: bytes) -> BlockEffect:
        """Steps 4 and 5, and the root. Only the root needs the block's hash."""
        context, header = self.context, self.header
        wins = draw_due_bets(context, header)
        pay_winners(context, wins)
        check_sums(context)
        return _seal(context, SealedBlock.of(header, block_hash), context.state.before.tip.root, header.proof)


def apply_genesis(genesis: Genesis) -> BlockEffect:
    """The starting block. Its events are the opening pools, and the genesis hash stands in for its previous root."""
    context = Context(Overlay(None), genesis.height, genesis)
    for token, amount in genesis.pool.items():
        pool.deposit(context, Token(token), amount)
    for account, amounts in (genesis.balances or {}).items():
        for token, amount in amounts.items():
            context.funds.add(Account(account), Token(token), amount)
    return _seal(context, SealedBlock.starting(genesis), genesis.genesis_hash, proof=None)


def check_header(header: Header, tip: SealedBlock, is_proved: SeedCheck) -> None:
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
    for deposit in deposits:
        token = Token(deposit.token)
        room = MAX - context.state.pools[token].balance - context.funds.held(token)
        if not 0 < deposit.amount <= room:
            cause = f"a deposit of token {token} must be from 1 to {room}, not {deposit.amount}"
            raise InvalidBlock.at(context.state.height, ErrorCode.BAD_DEPOSIT, cause)
        pool.deposit(context, token, deposit.amount)


def apply_verdict(context: Context, transaction: bytes, bet: Candidate, verdict: Ticket | NoOp) -> Event:
    """Take the fee and, unless the verdict is a no-op, place the bet."""
    state = context.state
    state.add_transaction(transaction, bet.app_id, bet.sender, placed=isinstance(verdict, Ticket))
    context.funds.add(bet.sender, FEE_TOKEN, -bet.fee)
    context.fees += bet.fee
    state.fees[bet.sender] += bet.fee
    if isinstance(verdict, Ticket):
        context.funds.add(bet.sender, bet.token, -bet.stake)
        pool.open_bet(context, OpenBet(bet.app_id, bet.sender, bet.token, bet.stake, bet.game, bet.params or b""))
        event = Event(EventKind.STAKE, bet.app_id, bet.token, bet.stake, bet.sender)
    else:
        event = Event(EventKind.NOOP, bet.app_id, 0, verdict.value, bet.sender)
    state.events.append(event)
    return event


def next_root(previous_root: bytes, height: int, block_hash: Hash, packed_events: bytes) -> Hash:
    """The state root commits to every event so far."""
    return Hash(sha3(b"zbc-apps/root" + previous_root + height.to_bytes(8, "little") + block_hash + packed_events))


def _seal(context: Context, block: SealedBlock, previous_root: bytes, proof: bytes | None) -> BlockEffect:
    packed = pack_events(context.state.events)
    block = block._replace(root=next_root(previous_root, block.height, block.hash, packed))
    return context.state.finish(block, proof, packed, context.funds.bank_changes())


def check_sums(context: Context) -> None:
    """The events, which the root covers, must account for every unit that the pools and the balances moved.

    A bug that mints or loses money stops here, before anything is written.
    """
    state, funds = context.state, context.funds
    moved = funds.moved()
    if not (state.events or state.pools or moved):  # an empty block, as most are
        return

    def expect(what: str, found: int, right: int) -> None:
        if found != right:
            cause = f"block {state.height} does not add up, and was not written: {what} is {found}, not {right}"
            raise AppsError(f"{cause}. This is a bug, or a bank whose balance is below zero", height=state.height)

    for token in map(Token, sorted({*state.event_sums, *state.pools, *(moved or ())})):
        _, deposited, staked, _, _, won, paid = state.event_sums.get(token, _NOTHING)
        pool, before = state.pools[token], state.pools.as_stored(token)
        expect(f"the pool of token {token}", pool.balance, max(0, before.balance + deposited + staked - paid))
        expect(f"what token {token} owes", pool.owed, max(0, before.owed + won - paid))
        if moved is not None:
            fees = context.fees if token == ZBC else 0
            expect(f"the change in the balances of token {token}", moved.get(token, 0), paid - staked - fees)
    expect("the largest overdraft", -min(0, funds.lowest_balance()), 0)
