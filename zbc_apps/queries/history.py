"""Bets, put together from the blocks' transactions and events.

The ledger keeps no record for each bet: a block's are stored together, which makes a block much
cheaper to apply and a look-up only a little dearer.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import auto
from functools import lru_cache, partial
from itertools import starmap, takewhile
from typing import NamedTuple

from zbc_apps.consensus.validator import Candidate, inspect, trust_signature
from zbc_apps.errors import Name, NotFound, StorageError
from zbc_apps.games.tickets import read_ticket
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import Sighting
from zbc_apps.ledger.state import State
from zbc_apps.ledger.tables import key_integer
from zbc_apps.primitives.integers import MAX, MIN
from zbc_apps.protocol.blocks import Block, Deposit, Header
from zbc_apps.protocol.events import Event, EventKind, NoOp
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.transaction import transaction_id


class Status(Name):
    PENDING = auto()
    LOST = auto()
    OWED = auto()
    PAID = auto()
    NOOP = auto()


class PoolPoint(NamedTuple):
    """A token's pool as a block left it."""

    height: int
    balance: int
    owed: int


class Instalment(NamedTuple):
    height: int
    amount: int


@dataclass(frozen=True, slots=True)
class Bet:
    """A mined solo transaction: a bet, or a paid no-op."""

    app_id: int
    transaction: bytes
    transaction_hash: bytes
    account: bytes
    height: int
    position: int
    """Among its block's solo transactions."""
    game: str
    name: str | None
    """Such as `roulette red`; None, like `plays`, if the bet is malformed."""
    plays: int | None
    token: int
    stake: int
    """As declared: a no-op moved none of it."""
    fee: int
    noop: NoOp | None
    drawn_at: int | None
    winnings: int
    instalments: tuple[Instalment, ...]

    @property
    def paid(self) -> int:
        return sum(instalment.amount for instalment in self.instalments)

    @property
    def status(self) -> Status:
        return status_of(self.noop is not None, self.drawn_at is not None, self.winnings, self.paid)


def status_of(noop: bool, drawn: bool, winnings: int, paid: int) -> Status:
    if noop:
        return Status.NOOP
    if not drawn:
        return Status.PENDING
    if not winnings:
        return Status.LOST
    return Status.OWED if paid < winnings else Status.PAID


class _Draws(NamedTuple):
    """What one block drew and paid, by app id."""

    winnings: dict[int, int]
    paid: dict[int, int]


class History:
    def __init__(self, state: State, genesis: Genesis) -> None:
        self.state = state
        self.genesis = genesis
        self.header = lru_cache(maxsize=8)(state.block)
        self._entries = lru_cache(maxsize=8)(partial(_read_entries, state))
        self._draws = lru_cache(maxsize=8)(partial(_read_draws, state))
        self._own_runs: dict[bytes, range] = {}
        self._transactions = lru_cache(maxsize=8)(state.transactions)

    def find(self, reference: int | bytes) -> Bet:
        """By transaction hash, or by app id: then the placed bet, or failing that the first no-op."""
        app_id = transaction_id(reference) if isinstance(reference, bytes) else reference
        sightings = self.state.get(schema.SIGHTINGS, app_id) if MIN <= app_id <= MAX else None
        for sighting in sorted(sightings or [], key=lambda sighting: not sighting.placed):
            bet = self.bet_at(sighting.height, sighting.position)
            if reference in (bet.app_id, bet.transaction_hash):
                return bet
        named = f"transaction hash {reference.hex()}" if isinstance(reference, bytes) else f"app id {reference}"
        raise NotFound(f"bet not found: the ledger has none with {named}")

    def bets(self, account: bytes | None, first: int, last: int, reverse: bool = False) -> Iterator[Bet]:
        """Those mined at heights `first` to `last`."""
        for height, positions in self._positions(account, max(first, 0), min(last, self.state.tip.height), reverse):
            for position in reversed(positions) if reverse else positions:
                yield self.bet_at(height, position)

    def unsettled(self, status: Status, first: int, last: int, reverse: bool) -> Iterator[Bet]:
        """The pending bets, from the draw queue; or the owed ones, from the debts."""
        if status is Status.PENDING:
            app_ids = (bet.app_id for _, due in self.state.scan(schema.DUE) for bet in due)
        else:
            app_ids = (key_integer(key) for key, _ in self.state.scan(schema.DEBTS))
        places = [(each.height, each.position) for each in map(self._placing, app_ids) if first <= each.height <= last]
        return starmap(self.bet_at, sorted(places, reverse=reverse))

    def _placing(self, app_id: int) -> Sighting:
        for sighting in self.state.require(schema.SIGHTINGS, app_id):
            if sighting.placed:
                return sighting
        raise StorageError.damage(f"bet {app_id} was never placed")

    def bet_at(self, height: int, position: int) -> Bet:
        transaction, bet = self.candidate_at(height, position)
        entries = self._entries(height)
        if position >= len(entries) or entries[position].app_id != bet.app_id:
            raise StorageError.damage(f"the events and transactions of block {height} do not match")
        noop = NoOp(entries[position].amount) if entries[position].kind is EventKind.NOOP else None
        ticket = read_ticket(bet.game, bet.params)
        drawn_at, winnings = (None, 0) if noop else self._find_draw(bet, height)
        return Bet(
            app_id=bet.app_id,
            transaction=transaction,
            transaction_hash=bet.hash,
            account=bet.sender,
            height=height,
            position=position,
            game=bet.game,
            name=ticket.name if ticket else None,
            plays=ticket.plays if ticket else None,
            token=bet.token,
            stake=bet.stake,
            fee=bet.fee,
            noop=noop,
            drawn_at=drawn_at,
            winnings=winnings,
            instalments=() if drawn_at is None else tuple(self._instalments(bet.app_id, drawn_at, winnings)),
        )

    def candidate_at(self, height: int, position: int) -> tuple[bytes, Candidate]:
        for transaction in self._transactions(height)[position : position + 1]:
            if isinstance(bet := inspect(transaction, self.genesis.rules_at(height).games, trust_signature), Candidate):
                return transaction, bet
        raise StorageError.damage(f"transaction {position} of block {height} is missing or does not parse")

    def events(self, height: int) -> list[Event]:
        """With their accounts."""
        events, position = [], 0
        for event in self.state.events(height):
            account = b""
            if event.kind in (EventKind.STAKE, EventKind.NOOP):
                account = self.candidate_at(height, position)[1].sender
                position += 1
            elif event.kind is not EventKind.DEPOSIT:
                placing = self._placing(event.app_id)
                account = self.candidate_at(placing.height, placing.position)[1].sender
            events.append(event._replace(account=account))
        return events

    def pool_history(self, token: int) -> Iterator[PoolPoint]:
        pool = self.state.pool(token)
        balance, owed = pool.balance, pool.owed
        for height in range(self.state.tip.height, self.genesis.height - 1, -1):
            yield PoolPoint(height, balance, owed)
            totals = Counter[EventKind]()
            for event in self.state.events(height):
                totals[event.kind] += event.amount if event.token == token else 0
            balance -= totals[EventKind.DEPOSIT] + totals[EventKind.STAKE] - totals[EventKind.PAID]
            owed -= totals[EventKind.DRAWN] - totals[EventKind.PAID]

    def block(self, height: int) -> Block:
        """Without the host's transactions, which the ledger does not keep and no root covers."""
        sealed = self.state.block(height)
        header = Header(
            height=height,
            hash=sealed.hash,
            previous_hash=sealed.previous_hash,
            timestamp=sealed.timestamp,
            seed=sealed.seed,
            proof=self.state.get(schema.PROOFS, height),
            producer_key=sealed.producer_key,
            producer_owner=sealed.producer_owner,
        )
        opening_events = takewhile(lambda event: event.kind is EventKind.DEPOSIT, self.state.events(height))
        deposits = [Deposit(event.token, event.amount) for event in opening_events]
        return Block(header, self._transactions(height), deposits)

    def _positions(
        self, account: bytes | None, first: int, last: int, reverse: bool
    ) -> Iterable[tuple[int, list[int] | range]]:
        if first > last:
            return
        table, parts = (schema.TRANSACTIONS, ()) if account is None else (schema.ACCOUNT_BETS, (account,))
        for key, packed in self.state.view.scan(table.key(*parts, first), table.end(*parts, last), reverse):
            height = key_integer(key)
            if account is None:
                yield height, range(len(self._transactions(height)))
            else:
                yield height, schema.ACCOUNT_BETS.decode(packed)

    def _find_draw(self, bet: Candidate, placed_at: int) -> tuple[int | None, int]:
        height = self._first_by_another(bet.sender, placed_at + self.genesis.rules.resolve_delay)
        if height > self.state.tip.height:
            return None, 0
        if (winnings := self._draws(height).winnings.get(bet.app_id)) is None:
            raise StorageError.damage(f"block {height} does not draw bet {bet.app_id}")
        return height, winnings

    def _first_by_another(self, account: bytes, start: int) -> int:
        """The first height from `start` that this account's node did not produce. A run of its own is walked once."""
        known, height = self._own_runs.get(account, range(0)), start
        while height <= self.state.tip.height:
            if height in known:
                height = known.stop
            elif self.header(height).producer_owner == account:
                height += 1
            else:
                break
        if height > start:
            self._own_runs[account] = range(min(start, known.start) if height == known.stop else start, height)
        return height

    def _instalments(self, app_id: int, drawn_at: int, winnings: int) -> Iterator[Instalment]:
        if at_once := self._draws(drawn_at).paid.get(app_id, 0):
            yield Instalment(drawn_at, at_once)
        if at_once < winnings:
            for key, amount in self.state.scan(schema.INSTALMENTS, app_id):
                yield Instalment(key_integer(key), amount)


def _read_entries(state: State, height: int) -> list[Event]:
    """One `stake` or `noop` for each solo transaction, in order. The hook's events follow them, and may be many."""
    before_the_hook = takewhile(lambda event: event.kind <= EventKind.NOOP, state.events(height))
    return [event for event in before_the_hook if event.kind is not EventKind.DEPOSIT]


def _read_draws(state: State, height: int) -> _Draws:
    events = list(state.events(height))
    return _Draws(
        {event.app_id: event.amount for event in events if event.kind is EventKind.DRAWN},
        {event.app_id: event.amount for event in events if event.kind is EventKind.PAID},
    )
