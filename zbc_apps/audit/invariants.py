"""Named invariants, recomputed from the ledger's records. A mismatch reports both sides."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from zbc_apps.audit.tally import Tally
from zbc_apps.consensus.root import next_root
from zbc_apps.games import read_ticket
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import Debt, OpenBet, SealedBlock, Sighting
from zbc_apps.ledger.state import State
from zbc_apps.ledger.tables import KeyPart, Table, key_integer
from zbc_apps.ledger.working import WorkingState
from zbc_apps.primitives.amounts import ZBC
from zbc_apps.protocol.events import Event, EventKind, pack_events
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.queries.history import History

INVARIANTS = {
    "roots": "each block follows its parent, and its root follows from its events",
    "draws": "each bet is drawn once, when due, for the winnings that the seed gives",
    "pool_balance": "each pool = deposits + stakes - payouts",
    "winnings": "paid + owed = won, for each token and each debt",
    "open_bets": "the draw queue and the open totals agree with the bets",
    "indexes": "the app id, account and instalment indexes agree with the bets",
    "window": "the envelope's window totals agree with the bets",
    "supply": "under the built-in bank, pool + balances = opening supply + deposits - fees",
    "undo": "each block that a rollback may reach has its undo record",
}


class Mismatch(NamedTuple):
    invariant: str
    subject: str
    stored: str
    recomputed: str


def audit(state: State, genesis: Genesis, on_block: Callable[[], None] = lambda: None) -> list[Mismatch]:
    """The first mismatch of each invariant that fails."""
    run = _Audit(state, genesis)
    parent = None
    for height in range(genesis.height, state.tip.height + 1):
        parent = run.check_block(height, parent)
        on_block()
    run.check_tip()
    return [run.mismatches[name] for name in INVARIANTS if name in run.mismatches]


class _Audit:
    def __init__(self, state: State, genesis: Genesis) -> None:
        self.state = state
        self.genesis = genesis
        self.history = History(state, genesis)
        self.tally = Tally(genesis, state.tip.height)
        self.pools = state.pools()
        self.index_sizes = Counter[Table[Any]]()
        self.mismatches: dict[str, Mismatch] = {}

    def expect(self, invariant: str, subject: str, stored: object, recomputed: object) -> None:
        if stored != recomputed:
            sides = (side.hex() if isinstance(side, bytes) else str(side) for side in (stored, recomputed))
            self.mismatches.setdefault(invariant, Mismatch(invariant, subject, *sides))

    def expect_each(self, invariant: str, subject: str, stored: Mapping[Any, Any], counted: Mapping[Any, Any]) -> None:
        """Absent and zero are alike."""
        for key in sorted({*stored, *counted}):
            self.expect(invariant, f"{subject} {key}", stored.get(key, 0), counted.get(key, 0))

    def check_block(self, height: int, parent: SealedBlock | None) -> SealedBlock:
        block, events = self.state.block(height), list(self.state.events(height))
        root = next_root(parent.root if parent else self.genesis.genesis_hash, height, block.hash, pack_events(events))
        self.expect("roots", f"the root of block {height}", block.root, root)
        self.expect("roots", f"the height of block {height}", block.height, height)
        self.expect("roots", f"the parent of block {height}", block.previous_hash, parent.hash if parent else b"")
        self.check_transactions(height, [event for event in events if event.kind in (EventKind.STAKE, EventKind.NOOP)])
        for event in events:
            if event.kind in (EventKind.DEFERRED, EventKind.DRAWN):
                self.check_draw(block, event)
            elif event.kind is EventKind.PAID:
                self.check_payment(height, event)
            self.tally.count_event(height, event)
        return block

    def check_transactions(self, height: int, entries: list[Event]) -> None:
        count = len(self.state.transactions(height))
        self.expect("indexes", f"the number of transactions in block {height}", count, len(entries))
        positions = defaultdict(list)
        for position, event in enumerate(entries[:count]):
            _, bet = self.history.candidate_at(height, position)
            placed, subject = event.kind is EventKind.STAKE, f"transaction {position} of block {height}"
            self.expect("indexes", f"the app id of {subject}", event.app_id, bet.app_id)
            if placed:
                self.expect(
                    "pool_balance", f"the stake of {subject}", (event.token, event.amount), (bet.token, bet.stake)
                )
            sighting, sightings = Sighting(height, position, placed), self.state.get(schema.SIGHTINGS, bet.app_id) or []
            self.expect("indexes", f"app id {bet.app_id}", sighting if sighting in sightings else sightings, sighting)
            self.index_sizes[schema.SIGHTINGS] += 1
            positions[bet.sender].append(position)
            self.tally.count_transaction(height, bet, placed)
        for account, counted in positions.items():
            self.expect_indexed(f"{account.hex()} in block {height}", counted, schema.ACCOUNT_BETS, account, height)

    def expect_indexed(self, subject: str, counted: object, table: Table[Any], *key: KeyPart) -> None:
        self.expect("indexes", subject, self.state.get(table, *key), counted)
        self.index_sizes[table] += 1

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

    def check_payment(self, height: int, event: Event) -> None:
        entry = self.tally.unsettled.get(event.app_id)
        subject = f"the payment to bet {event.app_id} in block {height}"
        self.expect("winnings", subject, event.amount, min(event.amount, entry.winnings - entry.paid if entry else 0))
        if entry and entry.drawn_at != height:
            self.expect_indexed(subject, event.amount, schema.INSTALMENTS, event.app_id, height)

    def check_tip(self) -> None:
        totals = self.tally.totals
        balances, owed = Counter(totals[EventKind.DEPOSIT]), Counter(totals[EventKind.DRAWN])
        balances.update(totals[EventKind.STAKE])
        balances.subtract(totals[EventKind.PAID])
        owed.subtract(totals[EventKind.PAID])
        self.expect_pools("pool_balance", "balance", balances)
        self.expect_pools("winnings", "owed", owed)
        self.check_debts()
        self.check_open_bets()
        self.check_window()
        self.check_index_sizes()
        self.check_supply()
        reachable = range(self.state.require(schema.FLOOR) + 1, self.state.tip.height + 1)
        undoable = {key_integer(key): 1 for key, _ in self.state.scan(schema.UNDO)}
        self.expect_each("undo", "the undo records of block", undoable, dict.fromkeys(reachable, 1))

    def expect_pools(self, invariant: str, total: str, counted: Mapping[int, int]) -> None:
        stored = {token: getattr(pool, total) for token, pool in self.pools.items()}
        self.expect_each(invariant, f"{total} of token", stored, counted)

    def check_debts(self) -> None:
        counted = {
            (entry.bet.token, app_id): Debt(entry.bet.sender, entry.winnings - entry.paid, entry.paid, entry.paid_at)
            for app_id, entry in self.tally.unsettled.items()
            if entry.drawn_at is not None
        }
        stored = {(key_integer(key, 1), key_integer(key)): debt for key, debt in self.state.scan(schema.DEBTS)}
        self.expect_each("winnings", "the debt of (token, app id)", stored, counted)
        debts = Counter(token for token, _ in counted)
        self.expect_pools("winnings", "debts", debts)
        self.expect("winnings", "the tokens with debts", self.state.get(schema.INDEBTED) or [], sorted(debts))
        reached = {token: sum(1 for _ in WorkingState(self.state.view, 0).earlier_debts(token)) for token in debts}
        self.expect_each("winnings", "the debts that the hook reaches in token", reached, debts)

    def check_open_bets(self) -> None:
        counted = {
            (entry.due, app_id): OpenBet(app_id, bet.sender, bet.token, bet.stake, bet.game, bet.params or b"")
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
        for name, counted in (("stakes", self.tally.window_stakes), ("paid", self.tally.window_paid)):
            stored = {key: getattr(share, name) for key, share in shares.items()}
            self.expect_each("window", f"the window's {name} at (height, token)", stored, counted)
            by_token = Counter[int]()
            for (_, token), amount in counted.items():
                by_token[token] += amount
            self.expect_pools("window", f"window_{name}", by_token)

    def check_index_sizes(self) -> None:
        """Every expected entry was found, so equal sizes leave no room for a stray one."""
        sizes: dict[Table[Any], int] = {
            schema.SIGHTINGS: sum(len(sightings) for _, sightings in self.state.scan(schema.SIGHTINGS)),
            schema.ACCOUNT_BETS: sum(1 for _ in self.state.scan(schema.ACCOUNT_BETS)),
            schema.INSTALMENTS: sum(1 for _ in self.state.scan(schema.INSTALMENTS)),
        }
        for table, size in sizes.items():
            self.expect("indexes", f"the size of index {table.letter.decode()}", size, self.index_sizes[table])

    def check_supply(self) -> None:
        stored = {(key[1:-8].hex(), key_integer(key)): amount for key, amount in self.state.scan(schema.BALANCES)}
        held = Counter[int]()
        for (_, token), amount in stored.items():
            held[token] += amount
        if self.genesis.balances is not None:
            supply = Counter(self.genesis.supply())
            supply.subtract(self.genesis.pool)  # counted again among the deposits
            supply.update(self.tally.totals[EventKind.DEPOSIT])
            supply[ZBC] -= self.tally.fees
            found = Counter({token: pool.balance for token, pool in self.pools.items()})
            found.update(held)
            self.expect_each("supply", "the supply of token", found, supply)
        counted = {(account.hex(), token): amount for (account, token), amount in self.tally.balances.items()}
        self.expect_each("supply", "the balance of (account, token)", stored, counted)
        sums = {key_integer(key): amount for key, amount in self.state.scan(schema.HELD)}
        self.expect_each("supply", "the sum of the balances in token", sums, held)
