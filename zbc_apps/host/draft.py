"""A block in progress. Nothing is written, in the ledger or the host's bank, until `commit`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from zbc_apps.consensus.context import Context
from zbc_apps.consensus.funds import Balances
from zbc_apps.consensus.transition import Transition, trust_seed, verify_seed
from zbc_apps.consensus.validator import HOSTS_OWN
from zbc_apps.errors import InputError, InvalidBlock
from zbc_apps.host import mempool
from zbc_apps.host.inspector import Inspector
from zbc_apps.host.mempool import Admitted
from zbc_apps.host.writer import Writer
from zbc_apps.ledger.change import Change
from zbc_apps.ledger.database import WriteBatch
from zbc_apps.ledger.records import BalanceChanges
from zbc_apps.ledger.working import BlockEffect
from zbc_apps.protocol.blocks import Block, Deposit, Header, check_bytes
from zbc_apps.protocol.events import Event
from zbc_apps.wire.primitives import check_integer

_Phase = Literal["open", "ended", "committed", "dropped"]


@dataclass(frozen=True, slots=True)
class BlockResult:
    height: int
    root: bytes
    events: Sequence[Event]
    balance_changes: BalanceChanges
    """What the host's bank is given on commit; empty without one."""


class Head(ABC):
    """Where the next block goes: the committed chain, or a branch."""

    _writer: Writer
    _inspector: Inspector

    def begin(
        self,
        header: Header,
        deposits: Iterable[Deposit] = (),
        *,
        upcoming: Sequence[bytes] = (),
        trust: bool = False,
        producing: bool = False,
    ) -> "Draft":
        """Start the next block, or raise `InvalidBlock`.

        `upcoming` transactions have their signatures checked now, on every core. Each bet among them must be applied,
        unless the host is `producing` the block and they are only candidates. `trust` skips signatures and the proof,
        and the ledger remembers that.
        """
        return Draft(self, header, deposits, upcoming, trust, producing)

    def apply_block(self, block: Block, batch: WriteBatch | None = None, *, trust: bool = False) -> BlockResult:
        """Begin, apply, end and commit, for a host with nothing of its own to put in between."""
        transactions = list(block.transactions)
        draft = self.begin(block.header, block.deposits, upcoming=transactions, trust=trust)
        for transaction in transactions:
            draft.apply(transaction)
        result = draft.end()
        draft.commit(batch)
        return result

    @abstractmethod
    def _stage(self, next_header: Header | None = None) -> Change:
        """The change that the next block is to be added to."""

    @abstractmethod
    def _balances(self) -> Balances | None: ...

    @abstractmethod
    def _add(self, change: Change, effect: BlockEffect, trusted: bool, batch: WriteBatch | None) -> None: ...

    def _met(self, error: InvalidBlock) -> None:
        self._writer.activity.invalid_block(error)


class Draft:
    """Made by `begin`, for one thread: `apply` each transaction, `end`, then `commit` or `drop`."""

    def __init__(
        self,
        head: Head,
        header: Header,
        deposits: Iterable[Deposit],
        upcoming: Sequence[bytes],
        trust: bool,
        producing: bool,
    ) -> None:
        self._head, self._header, self._trust = head, header, trust
        change = head._stage(header)
        change.check_rules_are_known(header.height)
        self._began_at = change.standing()
        latest = change.blocks[-1] if change.blocks else head._writer.latest
        self._context = context = Context(change, header.height, change.genesis, head._balances(), latest)
        try:
            self._transition = Transition(context, header, deposits, trust_seed if trust else verify_seed)
        except InvalidBlock as error:
            head._met(error)
            raise
        self._inspected = head._inspector.inspect_all(upcoming, context.rules.games, trust)
        self._announced = [] if producing else [each for each in upcoming if self._inspected[each] is not HOSTS_OWN]
        self._phase: _Phase = "open"

    @property
    def fees(self) -> int:
        """What the solo transactions have paid so far, in ZBC. With the host's bank, the host hands them out."""
        return self._context.fees

    def check(self, transaction: bytes) -> Admitted:
        """For a producer: admission against the block so far. A refusal does the draft no harm."""
        self._expect("open")
        return mempool.check(self._context, self._head._inspector, transaction, self._header.timestamp)

    def apply(self, transaction: bytes) -> Event | None:
        """The `stake` or `noop` event, or None if the transaction is the host's. Any error drops the draft."""
        self._expect("open")
        self._phase = "dropped"
        check_bytes("a transaction", transaction)
        inspection = self._inspected.get(transaction)
        if inspection is None:
            inspection = self._head._inspector.inspect(transaction, self._context.rules.games, self._trust)
        try:
            event = self._transition.apply(transaction, inspection)
        except InvalidBlock as error:
            self._head._met(error)
            raise
        self._phase = "open"
        return event

    def balance(self, account: bytes, token: int) -> int:
        """The host's bank's balance, plus what this block has moved so far."""
        self._expect("open")
        return mempool.host_funds(self._context).balance(*mempool.holding(account, token))

    def credit(self, account: bytes, token: int, amount: int) -> None:
        """For the host's own transactions, so that they and the bets see each other in order."""
        self._expect("open")
        funds = mempool.host_funds(self._context)
        funds.add_for_the_host(*mempool.holding(account, token), check_integer("amount", amount, 0))

    def debit(self, account: bytes, token: int, amount: int) -> None:
        """Raises `Refused`, and moves nothing, if the account holds too little."""
        self._expect("open")
        mempool.debit(self._context, account, token, amount)

    def end(self, hash: bytes | None = None) -> BlockResult:
        """Run the draws and payouts. A producer, whose header had no hash yet, gives it here."""
        self._expect("open")
        block_hash = self._header.hash if hash is None else hash
        check_bytes("the block's hash, given in its header or to `end`,", block_hash, 32)
        if self._header.hash not in (b"", block_hash):
            raise InputError(f"block {self._header.height} began with another hash, {self._header.hash.hex()}")
        applied = iter(self._context.state.transactions)
        if not all(each in applied for each in self._announced):
            raise InputError(
                f"the bets that `begin` announced for block {self._header.height} were not all applied, in that order, "
                "so this node would fork. A producer that leaves candidates out says `producing`"
            )
        self._phase = "dropped"
        self._effect = effect = self._transition.end(block_hash)
        self._phase = "ended"
        return BlockResult(effect.block.height, effect.block.root, effect.events, dict(effect.bank_changes))

    def commit(self, batch: WriteBatch | None = None) -> None:
        """Write the block durably; or put it in the host's batch, to take effect when that is written.

        On a branch, it only joins the branch.
        """
        self._expect("ended")
        with self._head._writer.lock:
            change = self._head._stage()
            if change.standing() != self._began_at:
                raise InputError(f"the tip has moved since block {self._header.height} began")
            self._head._add(change, self._effect, self._trust, batch)
        self._phase = "committed"

    def drop(self) -> None:
        """Forget the block. Letting go of the draft does the same."""
        if self._phase != "committed":
            self._phase = "dropped"

    def _expect(self, phase: _Phase) -> None:
        if self._phase != phase:
            raise InputError(f"block {self._header.height} is {self._phase}, and this step needs it {phase}")
