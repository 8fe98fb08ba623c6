"""Bets, put together from the blocks' transactions and events.

The ledger keeps no record for each bet: a block's are stored together, which makes a block much
cheaper to apply and a look-up only a little dearer.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Literal, NamedTuple

from zbc_apps.consensus.validator import Candidate, inspect
from zbc_apps.errors import NotFound, StorageError
from zbc_apps.games import read_ticket
from zbc_apps.ledger import schema
from zbc_apps.ledger.state import State
from zbc_apps.primitives.integers import MAX, MIN
from zbc_apps.protocol.blocks import Block, Deposit, Header
from zbc_apps.protocol.events import Event, EventKind, NoOp
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.transaction import transaction_id

Status = Literal["pending", "lost", "owed", "paid", "noop"]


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
        return "noop"
    if not drawn:
        return "pending"
    if not winnings:
        return "lost"
    return "owed" if paid < winnings else "paid"


class _BlockEvents(NamedTuple):
    entries: list[Event]
    """One `stake` or `noop` for each solo transaction, in order."""
    winnings: dict[int, int]
    paid: dict[int, int]


class History:
    def __init__(self, state: State, genesis: Genesis) -> None:
        self.state = state
        self.genesis = genesis
        self._events = lru_cache(maxsize=8)(partial(_read_events, state))
        self._transactions = lru_cache(maxsize=8)(state.transactions)

    def find(self, reference: int | bytes) -> Bet:
        """By transaction hash, or by app id: then the placed bet, or failing that the first no-op."""
        app_id = transaction_id(reference) if isinstance(reference, bytes) else reference
        sightings = self.state.get(schema.SIGHTINGS, app_id) if MIN <= app_id <= MAX else None
        for height, position, _ in sorted(sightings or [], key=lambda sighting: not sighting.placed):
            bet = self.bet_at(height, position)
            if reference in (bet.app_id, bet.transaction_hash):
                return bet
        named = f"transaction hash {reference.hex()}" if isinstance(reference, bytes) else f"app id {reference}"
        raise NotFound(f"bet not found: the ledger has none with {named}")

    def bets(self, account: bytes | None, first: int, last: int, reverse: bool = False) -> Iterator[Bet]:
        """Those mined at heights `first` to `last`."""
        for height, positions in self._positions(account, max(first, 0), min(last, self.state.tip.height), reverse):
            for position in reversed(positions) if reverse else positions:
                yield self.bet_at(height, position)

    def bet_at(self, height: int, position: int) -> Bet:
        transaction, bet = self.candidate_at(height, position)
        entries = self._events(height).entries
        if position >= len(entries) or entries[position].app_id != bet.app_id:
            raise StorageError.damage(f"the events and transactions of block {height} do not match")
        noop = NoOp(entries[position].amount) if entries[position].kind is EventKind.NOOP else None
        ticket = read_ticket(bet.game, bet.params)
        drawn_at, winnings = (None, 0) if noop else self._find_draw(bet.app_id, height)
        return Bet(
            app_id=bet.app_id,
            transaction=transaction,
            transaction_hash=bet.hash,
            account=bet.sender,
            height=height,
            position=position,
            game=bet.game,
            name=ticket.wager.name if ticket else None,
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
            if isinstance(bet := inspect(transaction, self.genesis.rules_at(height).games, None), Candidate):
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
                for sighting in self.state.require(schema.SIGHTINGS, event.app_id):
                    if sighting.placed:
                        account = self.candidate_at(sighting.height, sighting.position)[1].sender
            events.append(event._replace(account=account))
        return events

    def pool_history(self, token: int) -> Iterator[tuple[int, int, int]]:
        pool = self.state.pool(token)
        balance, owed = pool.balance, pool.owed
        for height in range(self.state.tip.height, self.genesis.height - 1, -1):
            yield height, balance, owed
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
        deposits = [Deposit(e.token, e.amount) for e in self.state.events(height) if e.kind is EventKind.DEPOSIT]
        return Block(header, self._transactions(height), deposits)

    def _positions(
        self, account: bytes | None, first: int, last: int, reverse: bool
    ) -> Iterable[tuple[int, list[int] | range]]:
        if first > last:
            return
        table, parts = (schema.TRANSACTIONS, ()) if account is None else (schema.ACCOUNT_BETS, (account,))
        for key, packed in self.state.view.scan(table.key(*parts, first), table.end(*parts, last), reverse):
            height = schema.key_integer(key)
            if account is None:
                yield height, range(len(self._transactions(height)))
            else:
                yield height, schema.ACCOUNT_BETS.decode(packed)

    def _find_draw(self, app_id: int, placed_at: int) -> tuple[int | None, int]:
        for height in range(placed_at + self.genesis.rules.resolve_delay, self.state.tip.height + 1):
            if (winnings := self._events(height).winnings.get(app_id)) is not None:
                return height, winnings
        return None, 0

    def _instalments(self, app_id: int, drawn_at: int, winnings: int) -> Iterator[Instalment]:
        if at_once := self._events(drawn_at).paid.get(app_id, 0):
            yield Instalment(drawn_at, at_once)
        if at_once < winnings:
            for key, amount in self.state.scan(schema.INSTALMENTS, app_id):
                yield Instalment(schema.key_integer(key), amount)


def _read_events(state: State, height: int) -> _BlockEvents:
    events = state.events(height)
    return _BlockEvents(
        [event for event in events if event.kind in (EventKind.STAKE, EventKind.NOOP)],
        {event.app_id: event.amount for event in events if event.kind is EventKind.DRAWN},
        {event.app_id: event.amount for event in events if event.kind is EventKind.PAID},
    )
