"""What every rule is given."""

from zbc_apps.consensus import loss_limit
from zbc_apps.consensus.funds import Balances, BuiltInFunds, Funds, HostFunds
from zbc_apps.ledger.store import View
from zbc_apps.ledger.working import BlockEffect, WorkingState
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.primitives import Height


class Context:
    """One block in progress, over a view of the ledger at its parent. The rules change it, and never the ledger."""

    def __init__(
        self, view: View, height: int, genesis: Genesis, bank: Balances | None = None, latest: BlockEffect | None = None
    ) -> None:
        self.genesis = genesis
        self.rules = genesis.rules_at(height)
        self.state = WorkingState(view, Height(height), latest)
        self.loss_limit = loss_limit.start_block(self.state, genesis)
        self.fees = 0
        """What the block's solo transactions have paid so far, in ZBC."""
        self.funds: Funds
        if genesis.balances is not None:
            self.funds = BuiltInFunds(self.state)
        else:
            self.funds = Funds() if bank is None else HostFunds(bank)
