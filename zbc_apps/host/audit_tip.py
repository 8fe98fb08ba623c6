"""Comparing what the ledger holds at its tip with what its history adds up to."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from zbc_apps.consensus.loss_limit import period_start
from zbc_apps.host.audit_findings import Findings
from zbc_apps.host.audit_tally import Tally
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import Debt, OpenBet
from zbc_apps.ledger.state import State
from zbc_apps.ledger.tables import key_integer
from zbc_apps.ledger.working import WorkingState
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.amounts import ZBC
from zbc_apps.wire.names import Height


class TipCheck:
    def __init__(self, state: State, genesis: Genesis, tally: Tally, findings: Findings) -> None:
        self.state = state
        self.genesis = genesis
        self.tally = tally
        self.expect, self.expect_each = findings.expect, findings.expect_each
        self.pools = state.pools()

    def run(self) -> None:
        self.expect_pools("pool_balance", "balance", self.tally.pools)
        self.expect_pools("winnings", "owed", self.tally.owed)
        self.check_debts()
        self.check_open_bets()
        self.check_window()
        self.check_supply()
        self.check_loss_limit()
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
