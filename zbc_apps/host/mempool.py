"""Admission for a host's mempool: one bet, the bets so far, or a whole block's worth. Nothing here is written."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeVar

from zbc_apps.consensus.admission import admit
from zbc_apps.consensus.context import Context
from zbc_apps.consensus.funds import HostFunds
from zbc_apps.consensus.transition import apply_verdict
from zbc_apps.consensus.validator import HOSTS_OWN, Inspection
from zbc_apps.errors import Code, ErrorCode, InputError, LimitExceeded, Refused
from zbc_apps.host.inspector import Inspector
from zbc_apps.host.writer import Writer
from zbc_apps.ledger.change import Change
from zbc_apps.protocol.blocks import check_bytes
from zbc_apps.wire.accounts import check_account
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.limits import BLOCK_ITEMS, RECORD_BYTES, check_bet_size
from zbc_apps.wire.primitives import Account, Token, check_integer

Result = TypeVar("Result")

_PICKED_BYTES = RECORD_BYTES // 2 - 2**20
"""As hex, a picked block must still fit in one record of a chain file."""


@dataclass(frozen=True, slots=True)
class Admitted:
    """What a mempool needs to know of a bet that passed its check."""

    app_id: int
    transaction_hash: bytes
    account: bytes
    fee: int
    token: int
    stake: int
    expires: int
    """The latest block time at which a block may carry it."""


class LeftOut(NamedTuple):
    """A candidate that `pick` did not take."""

    transaction_hash: bytes
    code: Code
    retry: bool
    """Whether waiting could help."""


class CheckState:
    """Made by `Module.check_state`. It counts what it has admitted and reserved, and starts afresh at each commit."""

    def __init__(self, writer: Writer, inspector: Inspector) -> None:
        self._writer, self._inspector = writer, inspector
        self._standing: object = None
        self._generation: int | None = None

    def expect(self, transactions: Sequence[bytes]) -> None:
        """Check the signatures of bets that are about to be admitted, on every core. It only saves time."""
        games = self._next_block().rules.games
        for inspection in self._inspector.inspect_all(transactions, games, trust=False).values():
            self._inspector.remember(inspection, games)

    def admit(self, transaction: bytes, now: int) -> Admitted:
        """As `Module.check`, after the bets so far. A refused one counts for nothing."""
        games = self._next_block().rules.games
        inspection = self._inspector.inspect_and_remember(transaction, games)  # before blocks must wait
        with self._writer.lock:
            if (context := self._next_block()).rules.games != games:  # an upgrade has come meanwhile
                inspection = self._inspector.inspect(transaction, context.rules.games)
            return _admit(context, transaction, inspection, now, place=True)

    def reserve(self, account: bytes, token: int, amount: int) -> None:
        """As `Draft.debit`, for a transaction of the host's own that is waiting."""
        with self._writer.lock:
            debit(self._next_block(), account, token, amount)

    def _next_block(self) -> Context:
        with self._writer.lock:
            generation = self._writer.ledger.store.generation()
            if generation is None or generation != self._generation:  # staging costs more than the check itself
                change = self._writer.stage()
                if (standing := change.standing()) != self._standing:
                    self._standing, self._context = standing, _next_block(self._writer, change)
                self._generation = generation
            return self._context


def check(context: Context, inspector: Inspector, transaction: bytes, now: int) -> Admitted:
    """Admission against a block in progress, which the bet does not join."""
    return _admit(context, transaction, inspector.inspect_and_remember(transaction, context.rules.games), now, False)


def pick(
    writer: Writer, inspector: Inspector, candidates: Iterable[bytes], now: int, max_bytes: int | None, keep_hosts: bool
) -> tuple[list[bytes], list[LeftOut]]:
    check_integer("the time", now)
    transactions = list(candidates)
    for transaction in transactions:
        check_bytes("a transaction", transaction)
    most = _PICKED_BYTES if max_bytes is None else min(_PICKED_BYTES, check_integer("max_bytes", max_bytes, 0))
    inspect = cache(inspector.inspect_and_remember)  # a second attempt checks no signature again

    def fill(context: Context) -> tuple[list[bytes], list[LeftOut]]:
        picked, left_out, room = list[bytes](), [], most
        for transaction in transactions:
            try:
                if len(transaction) > room or len(picked) >= BLOCK_ITEMS:
                    raise Refused("the block is full", code=ErrorCode.BLOCK_FULL, retry=True)
                inspection = inspect(transaction, context.rules.games)
                if not (keep_hosts and inspection is HOSTS_OWN):
                    _admit(context, transaction, inspection, now, place=True)
            except Refused as refusal:
                left_out.append(LeftOut(sha3(transaction), refusal.code, refusal.retry))
            except LimitExceeded:
                left_out.append(LeftOut(sha3(transaction), ErrorCode.LIMIT_EXCEEDED, retry=False))
            else:
                picked.append(transaction)
                room -= len(transaction)
        return picked, left_out

    return rehearse(writer, fill)


def rehearse(writer: Writer, action: Callable[[Context], Result]) -> Result:
    """Run an action on a scratch next block.

    The host's bank is read live, so if a block lands meanwhile the action has seen parts of two. It then runs again
    while blocks wait. Even so the host may write one batch that it already holds, hence a third attempt.
    """
    outcome: Result | Refused
    for hold in (nullcontext(), writer.lock, writer.lock):
        with hold:
            change = writer.stage()
            try:
                outcome = action(_next_block(writer, change))
            except Refused as refusal:
                outcome = refusal
            if writer.bank is None or writer.stage().writes_before == change.writes_before:
                break
    if isinstance(outcome, Refused):
        raise outcome
    return outcome


def host_funds(context: Context) -> HostFunds:
    if not isinstance(context.funds, HostFunds):
        raise InputError("only a module opened with the host's bank can move the host's balances")
    return context.funds


def holding(account: bytes, token: int) -> tuple[Account, Token]:
    return Account(check_account("account", account)), Token(check_integer("token", token))


def debit(context: Context, account: bytes, token: int, amount: int) -> None:
    funds, source = host_funds(context), holding(account, token)
    if not funds.covers(*source, check_integer("amount", amount, 0)):
        raise Refused(f"insufficient balance for a debit of {amount}", code=ErrorCode.INSUFFICIENT_BALANCE, retry=True)
    funds.add_for_the_host(*source, -amount)


def _next_block(writer: Writer, change: Change) -> Context:
    height = change.state.tip.height + 1
    change.check_rules_are_known(height)
    return Context(change, height, change.genesis, writer.bank)


def _admit(context: Context, transaction: bytes, inspection: Inspection, now: int, place: bool) -> Admitted:
    if inspection is not HOSTS_OWN:
        check_bet_size(transaction)
    bet, ticket = admit(context, transaction, inspection, check_integer("the time", now))
    if place:
        apply_verdict(context, transaction, bet, ticket)
    return Admitted(bet.app_id, bet.hash, bet.sender, bet.fee, bet.token, bet.stake, bet.timestamp + bet.lifetime)
