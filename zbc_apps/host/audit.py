"""Recomputing every invariant from the ledger's records: block by block, then at the tip."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from zbc_apps.consensus.envelope import allowance
from zbc_apps.consensus.loss_limit import floor_of, period_start
from zbc_apps.consensus.transition import next_root
from zbc_apps.consensus.validator import Candidate, is_within_cap
from zbc_apps.games.tickets import read_ticket
from zbc_apps.host.audit_findings import Audit, Findings, IndexCheck
from zbc_apps.host.audit_tally import Tally, reserve_of
from zbc_apps.host.history import History
from zbc_apps.ledger import schema
from zbc_apps.ledger.change import rewound
from zbc_apps.ledger.records import Debt, OpenBet, SealedBlock, Sighting
from zbc_apps.ledger.state import State
from zbc_apps.ledger.tables import Table, key_integer
from zbc_apps.ledger.working import WorkingState
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.protocol.events import Event, EventKind, NoOp, pack_events
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.primitives import ZBC, Height
from zbc_apps.wire.text import DAY


def audit(state: State, genesis: Genesis, on_block: Callable[[], None] = lambda: None) -> Audit:
    run = _Run(state, genesis, look_up=False)
    if not run.check_all(on_block):
        run = _Run(state, genesis, look_up=True)
        run.check_all(lambda: None)
    skipped = {"supply": "the balances are not in the ledger"} if genesis.balances is None else {}
    if state.get(schema.COUNTED_FROM) is None:
        skipped["totals"] = "an older ledger gains them with its first write"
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
        self.expect, self.expect_each = self.findings.expect, self.findings.expect_each
        self.pools = state.pools()
        self.indexes = IndexCheck(state, self.findings, look_up, self.first)

    def check_all(self, on_block: Callable[[], None]) -> bool:
        """False if an index differs, which only a run that looks each entry up can name."""
        pruned = self.state.pruned_through
        parent = self.state.block(pruned) if pruned >= 0 else None
        for height in range(self.history.first_height, self.state.tip.height + 1):
            parent = self.check_block(height, parent)
            on_block()
        self.check_tip()
        return self.indexes.finish()

    def check_block(self, height: int, parent: SealedBlock | None) -> SealedBlock:
        block, events = self.state.block(height), list(self.state.events(height))
        root = next_root(parent.root if parent else self.genesis.genesis_hash, height, block.hash, pack_events(events))
        self.expect("roots", f"the root of block {height}", block.root, root)
        self.expect("roots", f"the height of block {height}", block.height, height)
        self.expect("roots", f"the parent of block {height}", block.previous_hash, parent.hash if parent else b"")
        self.tally.count_flows(block.timestamp, events)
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
        self.expect_each("envelope", f"what block {height} paid in token", paid, due)
        for token in [token for token, owed in tally.owed.items() if not owed]:
            del tally.owed[token]  # or every later block would look at every token

    def check_tip(self) -> None:
        self.expect_pools("pool_balance", "balance", self.tally.pools)
        self.expect_pools("winnings", "owed", self.tally.owed)
        self.check_debts()
        self.check_open_bets()
        self.check_window()
        self.check_supply()
        self.check_loss_limit()
        if self.state.get(schema.COUNTED_FROM) is not None:
            self.check_totals()
        reachable = range(self.state.require(schema.FLOOR) + 1, self.state.tip.height + 1)
        undoable = {key_integer(key): 1 for key, _ in self.state.scan(schema.UNDO)}
        self.expect_each("undo", "the undo records of block", undoable, dict.fromkeys(reachable, 1))

    def expect_pools(self, invariant: str, total: str, counted: Mapping[Any, int]) -> None:
        stored = {token: getattr(pool, total) for token, pool in self.pools.items()}
        self.expect_each(invariant, f"{total} of token", stored, counted)

    def check_debts(self) -> None:
        counted = {
            (entry.bet.token, app_id): Debt(
                entry.bet.sender, entry.winnings - entry.paid, entry.paid, Height(entry.paid_at)
            )
            for app_id, entry in self.tally.unsettled.items()
            if entry.drawn_at is not None
        }
        stored = {(key_integer(key, 1), key_integer(key)): debt for key, debt in self.state.scan(schema.DEBTS)}
        self.expect_each("winnings", "the debt of (token, app id)", stored, counted)
        debts = Counter(token for token, _ in counted)
        self.expect_pools("winnings", "debts", debts)
        self.expect("winnings", "the tokens with debts", self.state.get(schema.INDEBTED) or [], sorted(debts))
        reached = {
            token: sum(1 for _ in WorkingState(self.state.view, Height(0)).earlier_debts(token)) for token in debts
        }
        self.expect_each("winnings", "the debts that the hook reaches in token", reached, debts)

    def check_open_bets(self) -> None:
        counted = {
            (entry.due, app_id): OpenBet(bet.app_id, bet.sender, bet.token, bet.stake, bet.game, bet.params or b"")
            for app_id, entry in self.tally.unsettled.items()
            if entry.drawn_at is None and (bet := entry.bet)
        }
        queued = [(key_integer(key), bet) for key, bets in self.state.scan(schema.DUE) for bet in bets]
        self.expect_each("open_bets", "(due height, app id)", {(due, bet.app_id): bet for due, bet in queued}, counted)
        self.expect("open_bets", "the length of the draw queue", len(queued), len(counted))
        stakes = Counter[int]()
        for (due, app_id), open_bet in counted.items():
            self.expect("draws", f"the height at which bet {app_id} is due", due, max(due, self.state.tip.height + 1))
            stakes[open_bet.token] += open_bet.stake
        self.expect_pools("open_bets", "open_stakes", stakes)
        self.expect_pools("open_bets", "open_bets", Counter(open_bet.token for open_bet in counted.values()))

    def check_window(self) -> None:
        shares = {
            (key_integer(key), each.token): each
            for key, all_ in self.state.scan(schema.WINDOW)
            for each in all_.values()
        }
        for name, window in (("stakes", self.tally.window_stakes), ("paid", self.tally.window_paid)):
            stored = {key: getattr(share, name) for key, share in shares.items()}
            counted = {(at, token): each for at, amounts in window.by_height.items() for token, each in amounts.items()}
            self.expect_each("window", f"the window's {name} at (height, token)", stored, counted)
            self.expect_pools("window", f"window_{name}", window.by_token)

    def check_loss_limit(self) -> None:
        """A token's stored base is that of the last period in which anything happened to it."""
        height, stored = (
            self.state.tip.height,
            {key_integer(key): each for key, each in self.state.scan(schema.EXPOSURES)},
        )
        is_on = self.genesis.rules_at(height).loss_limit_basis_points > 0
        reserved = {token: each.reserved for token, each in stored.items()}
        self.expect_each("loss_limit", "the reserves in token", reserved, self.tally.reserved if is_on else {})
        for token, each in stored.items():
            is_current = each.period == period_start(self.genesis, height)
            base = each.base if is_current else max(0, self.tally.secured(token))
            self.expect("loss_limit", f"the base of token {token}", base, self.tally.base[token])

    def check_supply(self) -> None:
        stored = {(key[1:-8].hex(), key_integer(key)): amount for key, amount in self.state.scan(schema.BALANCES)}
        held = Counter[int]()
        for (_, token), amount in stored.items():
            held[token] += amount
        if self.genesis.balances is not None:
            supply = self.tally.opening_supply.copy()
            supply.update(self.tally.deposits)
            supply[ZBC] -= self.tally.fees
            found = Counter({token: pool.balance for token, pool in self.pools.items()})
            found.update(held)
            self.expect_each("supply", "the supply of token", found, supply)
        counted = {(account.hex(), token): amount for (account, token), amount in self.tally.balances.items()}
        self.expect_each("supply", "the balance of (account, token)", stored, counted)
        sums = {key_integer(key): amount for key, amount in self.state.scan(schema.HELD)}
        self.expect_each("supply", "the sum of the balances in token", sums, held)

    def check_totals(self) -> None:
        """Those of pruned blocks cannot be counted again, but all three tables must agree on what was won."""
        state, pruned = self.state, self.state.pruned_through
        tables: dict[str, Table[Any]] = {
            "day": schema.DAYS,
            "account": schema.ACCOUNT_TOTALS,
            "ticket": schema.TICKET_TOTALS,
        }
        won = {name: Counter[int]() for name in tables}
        for name, table in tables.items():
            stored = dict(state.scan(table))
            for key, sums in stored.items():
                won[name][key_integer(key, -8 if name == "account" else 1)] += sums.won
            for key in sorted({*stored, *self.tally.totals[table]}):
                if pruned < 0 or (name == "day" and key_integer(key) > state.block(pruned).timestamp // DAY):
                    found = stored[key]._asdict() if key in stored else {}
                    self.expect_each("totals", f"{name} {key[1:].hex()}:", found, self.tally.totals[table][key])
            self.expect_each("totals", f"the winnings by {name} in token", won[name], won["day"])
