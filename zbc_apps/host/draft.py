"""A block in progress. Nothing is written, in the ledger or the host's bank, until `commit`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from zbc_apps.consensus.admission import admit
from zbc_apps.consensus.context import Context
from zbc_apps.consensus.hook import draw_due_bets, pay_winners
from zbc_apps.consensus.transition import apply_transaction, seal_block
from zbc_apps.consensus.validator import HOSTS_OWN, Inspection
from zbc_apps.errors import ErrorCode, InputError, InvalidBlock, Refused
from zbc_apps.host.inspector import Inspector
from zbc_apps.ledger.activity import Activity
from zbc_apps.ledger.bank import BalanceChanges
from zbc_apps.ledger.funds import HostFunds
from zbc_apps.ledger.journal import Settled
from zbc_apps.ledger.store import WriteBatch
from zbc_apps.protocol.blocks import Header, check_bytes
from zbc_apps.protocol.events import Event
from zbc_apps.wire.accounts import check_account
from zbc_apps.wire.integers import check_integer
from zbc_apps.wire.limits import check_bet_size

_Phase = Literal["open", "ended", "committed", "dropped"]


@dataclass(frozen=True, slots=True)
class BlockResult:
    height: int
    root: bytes
    events: Sequence[Event]
    balance_changes: BalanceChanges
    """What the host's bank is given on commit; empty without one."""


@dataclass(frozen=True, slots=True)
class Admitted:
    """What a mempool needs to know of a bet that passed its check."""

    app_id: int
    transaction_hash: bytes
    account: bytes
    fee: int
    token: int
    stake: int


def block_result(settled: Settled) -> BlockResult:
    return BlockResult(settled.block.height, settled.block.root, settled.events, dict(settled.bank_changes))


def admit_to(context: Context, inspector: Inspector, transaction: bytes, now: int) -> Admitted:
    """Admission against a block in progress."""
    inspection = inspector.inspect_and_remember(transaction, context.rules.games)
    if inspection is not HOSTS_OWN:
        check_bet_size(transaction)
    bet, _ = admit(context, transaction, inspection, check_integer("the time", now))
    return Admitted(bet.app_id, bet.hash, bet.sender, bet.fee, bet.token, bet.stake)


def _holding(account: bytes, token: int) -> tuple[bytes, int]:
    return check_account("account", account), check_integer("token", token)


class Draft:
    """Made by `Module.begin`, for one thread: `apply` each transaction, `end`, then `commit` or `drop`."""

    def __init__(
        self,
        context: Context,
        header: Header,
        inspector: Inspector,
        inspected: dict[bytes, Inspection],
        trust: bool,
        write: Callable[[Settled, WriteBatch | None], None],
        activity: Activity,
    ) -> None:
        self._activity = activity
        self._context = context
        self._header = header
        self._inspector = inspector
        self._inspected = inspected
        self._trust = trust
        self._write = write
        self._phase: _Phase = "open"
        self._position = 0

    @property
    def fees(self) -> int:
        """What the solo transactions have paid so far, in ZBC. With the host's bank, the host hands them out."""
        return self._context.fees

    def check(self, transaction: bytes) -> Admitted:
        """For a producer: admission against the block so far. A refusal does the draft no harm."""
        self._expect("open")
        return admit_to(self._context, self._inspector, transaction, self._header.timestamp)

    def apply(self, transaction: bytes) -> Event | None:
        """The `stake` or `noop` event, or None if the transaction is the host's. Any error drops the draft."""
        self._expect("open")
        self._phase = "dropped"
        check_bytes("a transaction", transaction)
        context, event = self._context, None
        inspection = self._inspected.get(transaction)
        if inspection is None:
            inspection = self._inspector.inspect(transaction, context.rules.games, self._trust)
        if inspection is not HOSTS_OWN:
            try:
                event = apply_transaction(context, self._header, self._position, transaction, inspection)
            except InvalidBlock as error:
                self._activity.invalid_block(error)
                raise
        self._position += 1
        self._phase = "open"
        return event

    def balance(self, account: bytes, token: int) -> int:
        """The host's bank's balance, plus what this block has moved so far."""
        return self._host_funds().balance(*_holding(account, token))

    def credit(self, account: bytes, token: int, amount: int) -> None:
        """For the host's own transactions, so that they and the bets see each other in order."""
        self._host_funds().add(*_holding(account, token), check_integer("amount", amount, 0))

    def debit(self, account: bytes, token: int, amount: int) -> None:
        """Raises `Refused`, and moves nothing, if the account holds too little."""
        funds = self._host_funds()
        if not funds.covers(*_holding(account, token), check_integer("amount", amount, 0)):
            raise Refused(f"insufficient balance for a debit of {amount}", code=ErrorCode.INSUFFICIENT_BALANCE)
        funds.add(account, token, -amount)

    def end(self) -> BlockResult:
        """Run the draws and payouts."""
        self._expect("open")
        self._phase = "dropped"
        context, header = self._context, self._header
        pay_winners(context, draw_due_bets(context, header))
        self._settled = seal_block(context, header)
        self._phase = "ended"
        return block_result(self._settled)

    def commit(self, batch: WriteBatch | None = None) -> None:
        """Write the block durably; or put it in the host's batch, to take effect when the host writes that."""
        self._expect("ended")
        self._write(self._settled, batch)
        self._phase = "committed"

    def drop(self) -> None:
        """Forget the block. Letting go of the draft does the same."""
        if self._phase != "committed":
            self._phase = "dropped"

    def _host_funds(self) -> HostFunds:
        self._expect("open")
        if not isinstance(self._context.funds, HostFunds):
            raise InputError("only a module opened with the host's bank can move the host's balances")
        return self._context.funds

    def _expect(self, phase: _Phase) -> None:
        if self._phase != phase:
            raise InputError(f"block {self._header.height} is {self._phase}, and this step needs it {phase}")
