"""A block's transition: header, deposits, transactions, then the hook. It reads, and never writes."""

from collections.abc import Callable, Iterable
from typing import cast

from zbc_apps.consensus.hook import run_hook
from zbc_apps.consensus.validator import Candidate, Fault, Inspection, judge
from zbc_apps.crypto import vrf
from zbc_apps.errors import InvalidBlock, Refused
from zbc_apps.ledger.bank import Bank, BuiltInFunds, Funds, HostFunds
from zbc_apps.ledger.records import OpenBet, SealedBlock
from zbc_apps.ledger.sealing import Settled, seal
from zbc_apps.ledger.store import View
from zbc_apps.ledger.working import WorkingState
from zbc_apps.primitives.amounts import ZBC
from zbc_apps.primitives.integers import MAX
from zbc_apps.protocol.blocks import Deposit, Header
from zbc_apps.protocol.events import Event, EventKind, NoOp
from zbc_apps.protocol.genesis import Genesis

SeedCheck = Callable[[Header, bytes], bool]
"""Given a header and the previous seed: is the new seed proved? Replay answers from work done ahead."""


def verify_seed(header: Header, previous_seed: bytes) -> bool:
    return vrf.is_proved_seed(header.seed, header.proof, header.producer_key, previous_seed)


def trust_seed(_header: Header, _previous_seed: bytes) -> bool:
    return True


class Transition:
    def __init__(self, view: View, height: int, genesis: Genesis, bank: Bank | None = None) -> None:
        self.state = WorkingState(view, height)
        self.rules = genesis.rules_at(height)
        self.fees = 0
        self.funds: Funds = Funds()
        if genesis.balances is not None:
            self.funds = BuiltInFunds(self.state)
        elif bank is not None:
            self.funds = HostFunds(bank)

    def begin(self, header: Header, deposits: Iterable[Deposit], is_proved: SeedCheck) -> None:
        check_header(header, self.state.before.tip, is_proved)
        for deposit in deposits:
            supply = self.state.pools[deposit.token].balance + self.funds.held(deposit.token)
            if not 0 < deposit.amount <= MAX - supply:
                cause = f"a deposit of token {deposit.token} must be from 1 to {MAX - supply}, not {deposit.amount}"
                raise InvalidBlock.at(header.height, "bad_deposit", cause)
            self.state.deposit(deposit.token, deposit.amount)

    def apply(self, header: Header, position: int, transaction: bytes, inspection: Inspection) -> Event | None:
        """The `stake` or `noop` event; None for a transaction that is the host's."""
        if inspection is None:
            return None
        try:
            if isinstance(inspection, Fault):
                raise Refused(inspection.cause, code=inspection.code)
            noop = judge(inspection, self.state, self.funds, self.rules, header.timestamp)
        except Refused as refusal:
            raise InvalidBlock.at(header.height, refusal.code, f"transaction {position}: {refusal}") from None
        return self.enter(transaction, inspection, noop)

    def enter(self, transaction: bytes, bet: Candidate, noop: NoOp | None) -> Event:
        """Take the fee of a judged bet and, unless it is a no-op, place it."""
        state = self.state
        state.record(transaction, bet.app_id, bet.sender, placed=noop is None)
        self.funds.changes[bet.sender, ZBC] -= bet.fee
        self.fees += bet.fee
        if noop is None:
            self.funds.changes[bet.sender, bet.token] -= bet.stake
            state.take_stake(bet.token, bet.stake)
            open_bet = OpenBet(bet.app_id, bet.sender, bet.token, bet.stake, bet.game, cast("bytes", bet.params))
            state.due[state.height + self.rules.resolve_delay].append(open_bet)
            event = Event(EventKind.STAKE, bet.app_id, bet.token, bet.stake, bet.sender)
        else:
            event = Event(EventKind.NOOP, bet.app_id, 0, noop.value, bet.sender)
        state.events.append(event)
        return event

    def end(self, header: Header) -> Settled:
        run_hook(self.state, self.funds, self.rules, header)
        return seal(self.state, self.funds, header)


def check_header(header: Header, tip: SealedBlock, is_proved: SeedCheck) -> None:
    height = header.height
    if height != tip.height + 1:
        raise InvalidBlock.at(height, "bad_height", f"the next height is {tip.height + 1}")
    if header.previous_hash != tip.hash:
        raise InvalidBlock.at(height, "bad_parent", f"its previous_hash is not {tip.hash.hex()}")
    if header.timestamp < tip.timestamp:
        raise InvalidBlock.at(height, "bad_timestamp", f"its time is before its parent's, {tip.timestamp}")
    if len(header.seed) != vrf.OUTPUT_SIZE:
        raise InvalidBlock.at(height, "bad_seed", f"its seed is {len(header.seed)} bytes, not {vrf.OUTPUT_SIZE}")
    if not is_proved(header, tip.seed):
        cause = "it has no proof" if header.proof is None else "its proof does not give its seed under producer_key"
        raise InvalidBlock.at(height, "bad_seed", cause)
