"""Queries. A reader sees one whole block, whatever is committed while it is in use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

from zbc_apps.errors import ErrorCode, InputError, NotFound
from zbc_apps.host.bets import Bet, BetFilter, Status
from zbc_apps.host.books import Books
from zbc_apps.host.history import History, PoolPoint
from zbc_apps.host.receipts import Receipt, receipt_for
from zbc_apps.ledger import schema
from zbc_apps.ledger.change import rewound
from zbc_apps.ledger.records import HeightRange, SealedBlock
from zbc_apps.ledger.state import State
from zbc_apps.ledger.tables import key_integer
from zbc_apps.protocol.blocks import Block, check_bytes
from zbc_apps.protocol.events import Event
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.accounts import check_account
from zbc_apps.wire.primitives import MAX, ZBC, check_integer

if TYPE_CHECKING:  # these load on first use, so that a receipt comes sooner
    from zbc_apps.host.quotes import PoolStatus, Quote
    from zbc_apps.ledger.snapshot import SnapshotInfo


@dataclass(frozen=True, slots=True)
class Tip:
    height: int
    hash: bytes
    timestamp: int
    seed: bytes
    root: bytes


def _as_tip(block: SealedBlock) -> Tip:
    return Tip(block.height, block.hash, block.timestamp, block.seed, block.root)


class Reader:
    """Made by `Module.read`. Let go of it when done: LevelDB keeps old records for as long as it lives."""

    def __init__(self, state: State, genesis: Genesis) -> None:
        self._state = state
        self._genesis = genesis
        self._history = History(state, genesis)
        self.books = Books(self._history)

    @property
    def tip(self) -> Tip:
        return _as_tip(self._state.tip)

    @property
    def first_height(self) -> int:
        """That of the first block held. Pruning raises it, and after a state-only snapshot it is the next to come."""
        return self._history.first_height

    @property
    def is_pruned(self) -> bool:
        return self._state.pruned_through >= 0

    def tip_at(self, height: int) -> Tip:
        """What the tip was at an earlier height."""
        return _as_tip(self._state.block(self._held(height, lowest=self._state.pruned_through)))

    def trusted_heights(self) -> list[HeightRange]:
        """The first and last of each run of blocks whose signatures and proofs were not checked."""
        return self._state.trusted_runs()

    def pool(self, token: int = ZBC) -> PoolStatus:
        from zbc_apps.host import quotes

        return quotes.pools_now(self._history, [token])[0]

    def pools(self, height: int | None = None) -> list[PoolStatus]:
        """Of each token that has had a deposit, in ascending order; with `height`, as that block left them."""
        from zbc_apps.host import quotes

        if height is None:
            return quotes.pools_now(self._history, self._state.pools())
        return quotes.pools_at(self._history, self._held(height, lowest=self._state.pruned_through))

    def pool_history(self, token: int = ZBC) -> Iterator[PoolPoint]:
        """The height, the pool's balance and what it owed, for each block from the tip backwards."""
        return self._history.pool_history(check_integer("token", token))

    def quote(self, bet: str, *, token: int = ZBC, stake: int | None = None, plays: int = 1) -> Quote:
        """The largest stake that a bet such as `roulette red` may have now, and what it would win."""
        from zbc_apps.host import quotes

        return quotes.quote(self._state, self._genesis, parse_ticket(bet, plays), token, stake)

    def bet(self, reference: int | bytes) -> Bet:
        """By app id or transaction hash."""
        if type(reference) is not int:
            check_bytes("a transaction hash", reference, 32)
        return self._history.find(reference)

    def receipt(self, reference: int | bytes) -> Receipt:
        return receipt_for(self._history, self.bet(reference))

    def bets(
        self,
        account: bytes | None = None,
        *,
        first: int = 0,
        last: int = MAX,
        newest_first: bool = False,
        status: str | None = None,
        game: str | None = None,
        token: int | None = None,
        since: int | None = None,
        until: int | None = None,
    ) -> Iterator[Bet]:
        """The bets and paid no-ops mined from height `first` to `last`: everyone's, or one account's.

        `since` and `until` are the earliest and latest block time. The `pending` and `owed` ones are found without
        reading the history, and are all there even in a pruned ledger. Any other list starts at `first_height`.
        """
        wanted = BetFilter(
            account=account, game=game, token=token, status=status, first=first, last=last, since=since, until=until
        )
        return self.select(wanted, newest_first)

    def select(
        self, wanted: BetFilter, newest_first: bool = False, on_bet: Callable[[Bet], None] = lambda _bet: None
    ) -> Iterator[Bet]:
        """The same, for a filter as one record. `on_bet` is told of each bet that is read, chosen or not."""

        def is_chosen(bet: Bet) -> bool:
            on_bet(bet)
            return wanted.admits(bet)

        return filter(is_chosen, self._candidates(wanted, newest_first))

    def _candidates(self, wanted: BetFilter, newest_first: bool) -> Iterator[Bet]:
        """As few as the indexes allow."""
        history, first, last = self._history, wanted.first, wanted.last
        if wanted.status in (Status.PENDING, Status.OWED):
            app_ids = history.unsettled_ids(Status(wanted.status), wanted.account, wanted.token)
            return history.placed_bets(app_ids, first, last, newest_first)
        if wanted.since is not None:
            first = max(first, history.first_height_from(wanted.since))
        if wanted.until is not None:
            last = min(last, history.first_height_from(wanted.until + 1) - 1)
        if self._genesis.height <= last <= self._state.pruned_through and last < self._state.tip.height:
            raise NotFound.pruned(f"block {last}", self.first_height)
        return history.bets(wanted.account, first, last, newest_first)

    def balances(self, account: bytes) -> dict[int, int]:
        """By token, in the built-in bank."""
        if self._genesis.balances is None:
            raise InputError("this chain has no built-in bank: its balances are the host's")
        held = self._state.scan(schema.BALANCES, check_account("account", account))
        return {key_integer(key): amount for key, amount in held}

    def events(self, height: int, *, accounts: bool = True) -> list[Event]:
        """Looking up each event's account takes most of the time, so it can be left empty."""
        self._held(height, lowest=self.first_height)
        return self._history.events(height) if accounts else list(self._state.events(height))

    def blocks(self, first: int = 0) -> Iterator[Block]:
        """From `first` to the tip, with their solo transactions only. They replay to the same roots."""
        heights = range(max(first, self._genesis.height + 1), self._state.tip.height + 1)
        if heights:
            self._held(heights[0], lowest=self.first_height)
        return map(self._history.block, heights)

    def export_snapshot(
        self, out: BinaryIO | None, *, state_only: bool = False, height: int | None = None
    ) -> SnapshotInfo:
        """Stream the ledger to `out`; with None, only work out the digest.

        `state_only` leaves the history out. `height` is any that a rollback could reach, and by default the tip's.
        """
        from zbc_apps.host.pruning import state_records
        from zbc_apps.ledger.snapshot import export_snapshot

        if self.is_pruned and not state_only:
            cause = "a full snapshot needs the history that this ledger has pruned; take a state-only one"
            raise NotFound(cause, code=ErrorCode.PRUNED)
        then = self._state
        if height is not None:
            then = rewound(self._state, check_integer("height", height), with_history=not state_only)
        return export_snapshot(then, out, state_records(self._history, then) if state_only else None)

    def _held(self, height: int, lowest: int) -> int:
        if not self._genesis.height <= check_integer("height", height) <= self._state.tip.height:
            raise NotFound(f"block {height} not found: the chain runs from {self._genesis.height} to {self.tip.height}")
        if height < lowest:
            raise NotFound.pruned(f"block {height}", self.first_height)
        return height
