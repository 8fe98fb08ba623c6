"""Bets, put together from the blocks' transactions and events.

The ledger keeps no record for each bet: a block's are stored together, which makes a block much
cheaper to apply and a look-up only a little dearer.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import starmap, takewhile
from typing import NamedTuple

from zbc_apps.consensus.validator import Candidate, inspect, trust_signature
from zbc_apps.errors import NotFound, StorageError, quoted
from zbc_apps.games.tickets import read_ticket
from zbc_apps.host.bets import Bet, Instalment, Status
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import KeptBet, SealedBlock, Sighting
from zbc_apps.ledger.state import State
from zbc_apps.ledger.tables import key_integer
from zbc_apps.protocol.blocks import Block, Deposit, Header
from zbc_apps.protocol.events import Event, EventKind, NoOp
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.primitives import MAX, MIN
from zbc_apps.wire.transaction import parse_head, transaction_id

BALANCE_SIGNS = {EventKind.DEPOSIT: 1, EventKind.STAKE: 1, EventKind.PAID: -1}
_OWED_SIGNS = {EventKind.DRAWN: 1, EventKind.PAID: -1}


class PoolPoint(NamedTuple):
    """A token's pool as a block left it."""

    height: int
    balance: int
    owed: int


class DrawRecord(NamedTuple):
    block: SealedBlock
    previous_seed: bytes
    proof: bytes | None


def unsettled_in(state: State) -> set[int]:
    """The app ids of its open bets and its debts."""
    return {*(bet.app_id for bet in state.open_bets()), *(key_integer(key) for key, _ in state.scan(schema.DEBTS))}


class History:
    def __init__(self, state: State, genesis: Genesis) -> None:
        self.state = state
        self.genesis = genesis
        self._header = lru_cache(maxsize=8)(state.block)
        self._transactions = lru_cache(maxsize=8)(state.transactions)
        self._entries = lru_cache(maxsize=8)(state.entries)
        self._draws = lru_cache(maxsize=8)(state.draws)
        self._own_runs: dict[bytes, range] = {}

    @property
    def first_height(self) -> int:
        """That of the lowest block whose bets and events are all held; a ledger just made from a state has none yet."""
        return max(self.genesis.height, self.state.pruned_through + 1)

    def first_height_from(self, timestamp: int) -> int:
        """That of the first held block that is not older, or the one after the tip."""
        heights = range(self.first_height, self.state.tip.height + 1)
        return heights.start + bisect_left(heights, timestamp, key=lambda height: self._header(height).timestamp)

    def find(self, reference: int | bytes) -> Bet:
        """By transaction hash, or by app id: then the placed bet, or failing that the first no-op."""
        app_id = transaction_id(reference) if isinstance(reference, bytes) else reference
        sightings = (self.state.get(schema.SIGHTINGS, app_id) if MIN <= app_id <= MAX else None) or []
        pruned_at = None
        for sighting in sorted(sightings, key=lambda sighting: not sighting.placed):
            if (bet := self._bet_if_held(app_id, sighting)) is None:
                pruned_at = sighting.height
                if reference == app_id:
                    break
            elif reference in (bet.app_id, bet.transaction_hash):
                return bet
        if pruned_at is not None:
            raise NotFound.pruned(f"bet {app_id}, of block {pruned_at},", self.first_height)
        named = f"transaction hash {quoted(reference.hex())}" if isinstance(reference, bytes) else f"app id {reference}"
        raise NotFound(f"bet not found: the ledger has none with {named}")

    def bets(self, account: bytes | None, first: int, last: int, reverse: bool = False) -> Iterator[Bet]:
        """Those mined at heights `first` to `last`, as far as the history is held."""
        first, last = max(first, self.first_height), min(last, self.state.tip.height)
        for height, positions in self._positions(account, first, last, reverse):
            for position in reversed(positions) if reverse else positions:
                yield self._bet_at(height, position)

    def unsettled_ids(self, status: Status, account: bytes | None, token: int | None) -> Iterator[int]:
        """The pending bets', from the draw queue; or the owed ones', from the debts."""
        if status is Status.PENDING:
            bets = self.state.open_bets()
            return (bet.app_id for bet in bets if account in (None, bet.account) and token in (None, bet.token))
        debts = self.state.scan(schema.DEBTS, *([] if token is None else [token]))
        return (key_integer(key) for key, debt in debts if account in (None, debt.account))

    def placed_bets(
        self, app_ids: Iterable[int], first: int = 0, last: int = MAX, reverse: bool = False
    ) -> Iterator[Bet]:
        """In the chain's order, which also reads each block once."""
        places = [place for place in map(self.state.place, app_ids) if first <= place[0] <= last]
        return starmap(self._placed_bet, sorted(places, reverse=reverse))

    def earliest_draw(self, debts: Iterable[int]) -> SealedBlock | None:
        """Of the bets with these app ids. One that was placed first may have been deferred."""
        earliest = None
        for bet in self.placed_bets(debts):
            if earliest and bet.height + self.genesis.rules.resolve_delay >= earliest.height:
                break
            if (draw := self.draw_record(bet)) and not (earliest and earliest.height <= draw.block.height):
                earliest = draw.block
        return earliest

    def candidate(self, transaction: bytes, height: int) -> Candidate:
        if isinstance(bet := inspect(transaction, self.genesis.rules_at(height).games, trust_signature), Candidate):
            return bet
        raise StorageError.damage(f"a transaction of block {height} does not parse")

    def draw_record(self, bet: Bet) -> DrawRecord | None:
        if bet.drawn_at is None:
            return None
        if bet.drawn_at > self.state.pruned_through:
            proof = self.state.get(schema.PROOFS, bet.drawn_at)
            return DrawRecord(self._header(bet.drawn_at), self._header(bet.drawn_at - 1).seed, proof)
        kept = self.state.require(schema.KEPT, bet.app_id)
        return kept.draw_block and DrawRecord(
            kept.draw_block, kept.previous_seed, self.state.get(schema.KEPT_PROOFS, bet.app_id)
        )

    def events(self, height: int) -> list[Event]:
        """With their accounts."""
        events, transactions = list(self.state.events(height)), iter(self._transactions(height))
        hooked = {event.app_id for event in events if event.kind > EventKind.NOOP}
        places = sorted(map(self.state.place, hooked))
        senders = {place[-1]: parse_head(self._placed_transaction(*place))[0].sender for place in places}
        for index, event in enumerate(events):
            if event.kind > EventKind.NOOP:
                events[index] = event._replace(account=senders[event.app_id])
            elif event.kind is not EventKind.DEPOSIT:
                events[index] = event._replace(account=self.candidate(next(transactions, b""), height).sender)
        return events

    def pool_history(self, token: int) -> Iterator[PoolPoint]:
        pool = self.state.pool(token)
        balance, owed = pool.balance, pool.owed
        for height in range(self.state.tip.height, min(self.first_height, self.state.tip.height) - 1, -1):
            yield PoolPoint(height, balance, owed)
            for event in self.state.events(height):
                if event.token == token:
                    balance -= event.amount * BALANCE_SIGNS.get(event.kind, 0)
                    owed -= event.amount * _OWED_SIGNS.get(event.kind, 0)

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

    def _is_held(self, height: int) -> bool:
        return height > self.state.pruned_through or bool(self._transactions(height))

    def _placed_transaction(self, height: int, position: int, app_id: int) -> bytes:
        if self._is_held(height):
            return self._transaction_at(height, position)
        return self.state.require(schema.KEPT, app_id).transaction

    def _placed_bet(self, height: int, position: int, app_id: int) -> Bet:
        if self._is_held(height):
            return self._bet_at(height, position)
        return self._assemble(self.state.require(schema.KEPT, app_id), height, position, None)

    def _bet_if_held(self, app_id: int, sighting: Sighting) -> Bet | None:
        if self._is_held(sighting.height) or (sighting.placed and self.state.get(schema.KEPT, app_id) is not None):
            return self._placed_bet(sighting.height, sighting.position, app_id)
        return None

    def _transaction_at(self, height: int, position: int) -> bytes:
        if position >= len(transactions := self._transactions(height)):
            raise StorageError.damage(f"transaction {position} of block {height} is missing")
        return transactions[position]

    def _bet_at(self, height: int, position: int) -> Bet:
        transaction, entries = self._transaction_at(height, position), self._entries(height)
        app_id, reason = entries[position] if position < len(entries) else (None, None)
        facts = KeptBet(transaction, self._header(height).timestamp)
        bet = self._assemble(facts, height, position, None if reason is None else NoOp(reason))
        if bet.app_id != app_id:
            raise StorageError.damage(f"the events and transactions of block {height} do not match")
        return bet

    def _assemble(self, facts: KeptBet, height: int, position: int, noop: NoOp | None) -> Bet:
        """`facts` go as far as the pruned blocks, and the rest is looked up."""
        bet = self.candidate(facts.transaction, height)
        ticket, block, winnings = read_ticket(bet.game, bet.params), facts.draw_block, facts.winnings
        instalments = list(starmap(Instalment, facts.instalments))
        if block is None and noop is None and (block := self._find_draw(bet.sender, height)):
            draws = self._draws(block.height)
            if bet.app_id not in draws.winnings:
                raise StorageError.damage(f"block {block.height} does not draw bet {bet.app_id}")
            winnings = draws.winnings[bet.app_id]
            if bet.app_id in draws.paid:
                instalments.append(Instalment(block.height, draws.paid[bet.app_id]))
        if winnings and sum(amount for _, amount in instalments) < winnings:
            later = self.state.scan(schema.INSTALMENTS, bet.app_id)
            instalments += [Instalment(key_integer(key), amount) for key, amount in later]
        is_a_debt = winnings and sum(amount for _, amount in instalments) < winnings
        return Bet(
            app_id=bet.app_id,
            transaction=facts.transaction,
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
            drawn_at=block.height if block else None,
            winnings=winnings,
            instalments=tuple(instalments),
            timestamp=facts.timestamp,
            producer=block.producer_owner if block else None,
            debt_age=self.state.tip.height - block.height if block and is_a_debt else None,
        )

    def _find_draw(self, account: bytes, placed_at: int) -> SealedBlock | None:
        """The first block, once the bet is due, that the account's own node did not produce.

        A run of the account's own blocks is remembered, so that it is walked once for all its bets.
        """
        start = height = max(placed_at + self.genesis.rules.resolve_delay, self.state.pruned_through + 1)
        known, tip = self._own_runs.get(account, range(0)), self.state.tip.height
        while height <= tip and (height in known or self._header(height).producer_owner == account):
            height = known.stop if height in known else height + 1
        if height > start:
            self._own_runs[account] = range(min(start, known.start) if height == known.stop else start, height)
        return self._header(height) if height <= tip else None
