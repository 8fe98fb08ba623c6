"""Recomputing every invariant from the ledger's records: block by block here, then at the tip."""

from collections import Counter, defaultdict
from collections.abc import Callable

from zbc_apps.consensus.envelope import allowance
from zbc_apps.consensus.loss_limit import floor_of
from zbc_apps.consensus.transition import next_root
from zbc_apps.consensus.validator import Candidate, is_within_cap
from zbc_apps.games.tickets import read_ticket
from zbc_apps.host.audit_findings import Audit, Findings
from zbc_apps.host.audit_indexes import IndexCheck
from zbc_apps.host.audit_tally import Tally, reserve_of
from zbc_apps.host.audit_tip import TipCheck
from zbc_apps.host.history import History
from zbc_apps.ledger import schema
from zbc_apps.ledger.change import rewound
from zbc_apps.ledger.records import SealedBlock, Sighting
from zbc_apps.ledger.state import State
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.protocol.events import Event, EventKind, NoOp, pack_events
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.names import Height


def audit(state: State, genesis: Genesis, on_block: Callable[[], None] = lambda: None) -> Audit:
    run = _Run(state, genesis, look_up=False)
    if not run.check_all(on_block):
        run = _Run(state, genesis, look_up=True)
        run.check_all(lambda: None)
    skipped = {"supply": "the balances are not in the ledger"} if genesis.balances is None else {}
    return Audit(
        state.tip.height, state.tip.root, run.findings.mismatches(), skipped, run.first, run.history.first_height
    )


class _Run:
    def __init__(self, state: State, genesis: Genesis, look_up: bool) -> None:
        self.state = state
        self.genesis = genesis
        self.history = History(state, genesis)
        self.tally = Tally(genesis)
        self.first = genesis.height
        if state.pruned_through >= 0:
            # The undo data gives the oldest state that there is to count on from.
            self.first = state.require(schema.FLOOR) + 1
            self.tally.resume(rewound(state, self.first - 1, with_history=False), self.history)
        self.findings = Findings()
        self.expect = self.findings.expect
        self.indexes = IndexCheck(state, self.findings, look_up, self.first)

    def check_all(self, on_block: Callable[[], None]) -> bool:
        """False if an index differs, which only a run that looks each entry up can name."""
        pruned = self.state.pruned_through
        parent = self.state.block(pruned) if pruned >= 0 else None
        for height in range(self.history.first_height, self.state.tip.height + 1):
            parent = self.check_block(height, parent)
            on_block()
        TipCheck(self.state, self.genesis, self.tally, self.findings).run()
        return self.indexes.finish()

    def check_block(self, height: int, parent: SealedBlock | None) -> SealedBlock:
        block, events = self.state.block(height), list(self.state.events(height))
        root = next_root(parent.root if parent else self.genesis.genesis_hash, height, block.hash, pack_events(events))
        self.expect("roots", f"the root of block {height}", block.root, root)
        self.expect("roots", f"the height of block {height}", block.height, height)
        self.expect("roots", f"the parent of block {height}", block.previous_hash, parent.hash if parent else b"")
        if height < self.first:
            return block

        def of_kinds(*kinds: EventKind) -> list[Event]:
            return [event for event in events if event.kind in kinds]

        self.tally.start_block(height)
        for event in of_kinds(EventKind.DEPOSIT):
            self.tally.count_deposit(event)
        self.check_transactions(height, of_kinds(EventKind.STAKE, EventKind.NOOP))
        for event in of_kinds(EventKind.DEFERRED, EventKind.DRAWN):
            self.check_draw(block, event)
            self.tally.count_draw(height, event)
        self.check_payments(height, of_kinds(EventKind.PAID))
        return block

    def check_transactions(self, height: int, entries: list[Event]) -> None:
        transactions = self.state.transactions(height)
        count = len(transactions)
        self.expect("indexes", f"the number of transactions in block {height}", count, len(entries))
        positions = defaultdict(list)
        for position, event in enumerate(entries[:count]):
            bet = self.history.candidate(transactions[position], height)
            placed, subject = event.kind is EventKind.STAKE, f"transaction {position} of block {height}"
            self.expect("indexes", f"the app id of {subject}", event.app_id, bet.app_id)
            if placed:
                staked = event.token, event.amount
                self.expect("pool_balance", f"the stake of {subject}", staked, (bet.token, bet.stake))
            if placed or event.amount == NoOp.BET_TOO_LARGE:
                self.expect("cap", f"whether {subject} is within the cap", placed, self.is_within_cap(height, bet))
            if placed or event.amount == NoOp.LOSS_LIMIT:
                self.expect("loss_limit", f"whether {subject} is within the limit", placed, self.has_room(height, bet))
            self.indexes.expect(schema.SIGHTINGS, Sighting(Height(height), position, placed), bet.app_id)
            positions[bet.sender].append(position)
            self.tally.count_transaction(height, bet, placed)
        for account, counted in positions.items():
            self.indexes.expect(schema.ACCOUNT_BETS, counted, account, height)

    def is_within_cap(self, height: int, bet: Candidate) -> bool:
        ticket, rules = read_ticket(bet.game, bet.params), self.genesis.rules_at(height)
        return ticket is not None and is_within_cap(ticket.wager, bet.stake, self.tally.pools[bet.token], rules)

    def has_room(self, height: int, bet: Candidate) -> bool:
        if not (limit := self.genesis.rules_at(height).loss_limit_basis_points):
            return True
        return self.tally.secured(bet.token) + bet.stake - reserve_of(bet) >= floor_of(
            self.tally.base[bet.token], limit
        )

    def check_draw(self, block: SealedBlock, event: Event) -> None:
        entry = self.tally.unsettled.get(event.app_id)
        recomputed = "no draw"
        if entry and entry.drawn_at is None and entry.due == block.height:
            bet = entry.bet
            if bet.sender == block.producer_owner:
                recomputed = "deferred 0"
            elif ticket := read_ticket(bet.game, bet.params):
                recomputed = f"drawn {ticket.winnings(bet.stake, block.seed, bet.app_id)}"
        stored = f"{event.kind.name.lower()} {event.amount}"
        self.expect("draws", f"bet {event.app_id} in block {block.height}", stored, recomputed)

    def check_payments(self, height: int, payments: list[Event]) -> None:
        tally, envelope = self.tally, ENVELOPES[self.genesis.rules_at(height).envelope]
        due, paid = {}, Counter[int]()
        for token, owed in tally.owed.items():
            balance, window = (
                tally.pools[token],
                (tally.window_stakes.by_token[token], tally.window_paid.by_token[token]),
            )
            due[token] = min(owed, balance, max(0, allowance(envelope, balance, *window)))
        for event in payments:
            entry = tally.unsettled.get(event.app_id)
            subject = f"the payment to bet {event.app_id} in block {height}"
            self.expect(
                "winnings", subject, event.amount, min(event.amount, entry.winnings - entry.paid if entry else 0)
            )
            if entry and entry.drawn_at != height:
                self.indexes.expect(schema.INSTALMENTS, event.amount, event.app_id, height)
            paid[event.token] += event.amount
            tally.count_payment(height, event)
        self.findings.expect_each("envelope", f"what block {height} paid in token", paid, due)
        for token in [token for token, owed in tally.owed.items() if not owed]:
            del tally.owed[token]  # or every later block would look at every token
