"""The host's bank: its two kinds, how one joins a ledger, and the numbered steps by which it follows."""

import inspect
from typing import NamedTuple, Protocol

from zbc_apps.errors import ErrorCode, InputError
from zbc_apps.ledger import schema
from zbc_apps.ledger.change import Change, as_rows
from zbc_apps.ledger.database import WriteBatch
from zbc_apps.ledger.records import BalanceChanges, BankKind, BankLink, StoredStep
from zbc_apps.ledger.state import State
from zbc_apps.protocol.blocks import check_bytes
from zbc_apps.wire.primitives import check_integer

Position = tuple[int, bytes]
"""The height and hash of the last block that a bank's balances include."""

USE_A_SEPARATE_BANK = (
    "Balances in another store need a SeparateBank, whose apply_step(step) stores them together with step.sequence"
)
_IS_ASYNC = "is async, and would never be awaited. Make it a plain method"
_REBUILD = "Make a new ledger at the bank's block, by replay or from a snapshot, and open that"


class Step(NamedTuple):
    """One commit, rollback or switch of a ledger that has a host's bank."""

    sequence: int
    """Steps are numbered from 1."""
    height: int
    hash: bytes
    """The tip's, after the step, as is `height`."""
    balance_changes: BalanceChanges


class Bank(Protocol):
    """Balances that share the ledger's database and write batch."""

    def balance(self, account: bytes, token: int) -> int:
        """As of the last committed block; 0 for an unknown account."""

    def apply(self, changes: BalanceChanges, batch: WriteBatch | None) -> object:
        """Put the new balances in the batch. For a ledger in memory it is None: then store them all, or none."""


class SeparateBank(Protocol):
    """Balances in a store of their own, which follow the ledger one numbered step at a time."""

    @property
    def sequence(self) -> int:
        """That of the last step applied; 0 at first."""

    def balance(self, account: bytes, token: int) -> int:
        """As of that step; 0 for an unknown account."""

    def apply_step(self, step: Step) -> object:
        """Store the new balances, and the step's sequence, height and hash, in one atomic write."""


def kind_of(bank: object) -> BankKind:
    method = "apply_step" if hasattr(bank, "apply_step") else "apply"
    for name in ("balance", method):
        if not callable(call := getattr(bank, name, None)):
            raise InputError(f"a bank needs `balance`, and `apply_step` or `apply`; this one has no `{name}`")
        if inspect.iscoroutinefunction(call):
            raise InputError(f"the bank's `{name}` {_IS_ASYNC}")
    return BankKind.NUMBERED if method == "apply_step" else BankKind.IN_BATCH


def join(change: Change, kind: BankKind, sequence: int, at: Position | None) -> None:
    """Raises unless the ledger knows where this bank stands, or the bank shows that it stands at the tip."""
    state = change.state
    link, tip = state.get(schema.BANK), state.tip
    is_at_genesis = tip.height == change.genesis.height
    if at is not None:
        check_bytes("the bank's hash", at[1], 32)
        at = check_integer("the bank's height", at[0]), at[1]
    has_run = link is not None and link.kind in (kind, BankKind.EITHER) and (link.sequence > 0 or not is_at_genesis)
    if has_run and (at is None or at == _position_after(state, kind, sequence)):
        return
    ledger_is_at = f"the ledger is at block {tip.height} ({tip.hash.hex()})"
    if at is not None and at != (tip.height, tip.hash):
        code = ErrorCode.BANK_AHEAD if has_run and sequence > state.sequence else ErrorCode.BANK_REQUIRED
        raise InputError(f"the bank is at block {at[0]} ({at[1].hex()}), and {ledger_is_at}. {_REBUILD}", code=code)
    if at is None and not is_at_genesis:
        raise InputError(
            f"{ledger_is_at}, and has not run with this bank. To join it, state the block that the bank's balances "
            "are at: `at=(height, hash)`, or in the pipe's `open`, `height`, `hash` and `sequence`",
            code=ErrorCode.BANK_REQUIRED,
        )
    if at is None and sequence:
        raise out_of_step(sequence, 0)
    # The undo records of blocks that were applied with any bank say what they moved in it.
    joined_at = link.joined_at if link and link.kind != BankKind.AWAITED else tip.height
    if link != (joined := BankLink(kind, sequence, sequence, joined_at)):
        link_at_the_tip(change, joined)


def _position_after(state: State, kind: BankKind, sequence: int) -> Position | None:
    """Where the ledger's own steps would have left the bank."""
    if kind is BankKind.IN_BATCH or sequence == state.sequence:
        return state.tip.height, state.tip.hash
    step = state.get(schema.STEPS, sequence)
    return (step.height, step.hash) if step else None


def link_at_the_tip(change: Change, link: BankLink) -> None:
    change.clear(schema.STEPS)
    change.put(schema.STEPS, StoredStep(change.state.tip.height, change.state.tip.hash, []), link.sequence)
    change.put(schema.BANK, link)


def check_is_done(result: object) -> None:
    """A decorator can hide that a bank's method is async."""
    if inspect.iscoroutine(result):
        result.close()
    if inspect.isawaitable(result):
        raise InputError(f"the bank's method {_IS_ASYNC}")


def add_step(change: Change, kind: BankKind) -> Step:
    """Number what the change does, so that it and its step are written together."""
    link, tip, changes = change.state.require(schema.BANK), change.state.tip, change.net_bank_changes()
    number = link.sequence + 1
    change.put(schema.BANK, link._replace(kind=kind, sequence=number))
    change.put(schema.STEPS, StoredStep(tip.height, tip.hash, as_rows(changes)), number)
    change.put(schema.STEPS, None, number - schema.STEPS_KEPT - 1)  # one more, for where the oldest began
    return Step(number, tip.height, tip.hash, changes)


def steps_after(state: State, after: int) -> list[Step]:
    link = state.get(schema.BANK)
    latest, oldest = (link.sequence, max(link.joined_as, link.sequence - schema.STEPS_KEPT)) if link else (0, 0)
    if check_integer("the sequence", after, 0) > latest:
        raise out_of_step(after, latest)
    if after < oldest:
        raise InputError(
            f"the steps after {after} are too old: the ledger has those after {oldest}. Restore a newer copy of the "
            f"bank. Or else: {_REBUILD.lower()}",
            code=ErrorCode.BANK_BEHIND,
        )
    stored = ((number, state.require(schema.STEPS, number)) for number in range(after + 1, latest + 1))
    return [
        Step(number, step.height, step.hash, {(account, token): amount for account, token, amount in step.bank_changes})
        for number, step in stored
    ]


def out_of_step(bank: int, ledger: int) -> InputError:
    if bank < ledger:
        return InputError(
            f"the bank is at step {bank}, and the ledger at {ledger}. First call catch_up(), or in the pipe, apply the "
            f"`changes` after step {bank}",
            code=ErrorCode.BANK_BEHIND,
        )
    return InputError(
        f"the bank is at step {bank}, and the ledger only at {ledger}: the ledger was lost, or an older one was put "
        f"back. {_REBUILD}, stating the bank's height and hash",
        code=ErrorCode.BANK_AHEAD,
    )
