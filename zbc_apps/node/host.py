"""The one host that the devnet and CometBFT both drive: the module, a bank, and ZooBC's transfers between the bets.

It uses only the module's public surface, as any other host would.
"""

import struct
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha3_256
from os import PathLike
from typing import NamedTuple

from zbc_apps import (
    ZBC,
    Audit,
    BalanceChanges,
    Block,
    BlockResult,
    CheckState,
    Database,
    Draft,
    ErrorCode,
    InvalidBlock,
    Mismatch,
    Module,
    Reader,
    Refused,
    Rules,
    StorageError,
    WriteBatch,
)
from zbc_apps.node.bank import LedgerBank, MinedTransfer, Standing
from zbc_apps.node.mempool import Waiting
from zbc_apps.tools import Transfer, check_transfer, format_amount, is_transfer


class Outcome(NamedTuple):
    """A block that has been run, and not yet written."""

    block: Block
    draft: Draft
    result: BlockResult
    transfers: dict[int, Transfer]
    """By position."""
    standing: Standing


def next_app_hash(previous: bytes, root: bytes, rules: Rules, changes: BalanceChanges) -> bytes:
    """It covers what the root does not: the rules and the balances. `docs/formats.md` gives its bytes."""
    in_force = sha3_256("".join(f"{line}\n" for line in rules.deciding_lines()).encode()).digest()
    moves = (account + struct.pack("<qq", token, amount) for (account, token), amount in sorted(changes.items()))
    return sha3_256(b"".join([b"zbc-apps/app", previous, root, in_force, *moves])).digest()


class Host(Module):
    def __init__(self, location: Database | str | PathLike[str] | None, bank: LedgerBank | None = None) -> None:
        """With no bank, it has no transfers and no app hash."""
        super().__init__(location, bank=bank, at=bank.at if bank else None)
        self.bank = bank
        self._is_level = threading.Lock()
        if bank and not bank.standing((tip := self.tip).height):  # it is new, or was rolled back to before it came
            supply, rules = _supply(self.read(), bank.holdings()), self.genesis.rules_at(tip.height)
            first = Standing(next_app_hash(bytes(32), tip.root, rules, dict(bank.holdings())), supply)
            with self.batch() as batch:
                bank.put_standing(batch, tip.height, first, rules.rollback_depth)

    def standing(self, height: int) -> Standing:
        if standing := self.bank.standing(height) if self.bank else Standing(b"", {}):
            return standing
        raise StorageError.damage(f"the host's record of block {height} is missing")

    def admit(self, transaction: bytes, now: int, state: CheckState | None = None, trust: bool = False) -> Waiting:
        """Raises `Refused` unless it is good by itself, or on top of `state`. `trust` skips a transfer's signature."""
        if not (self.bank and is_transfer(transaction)):
            bet = state.admit(transaction, now) if state else self.check(transaction, now)
            return Waiting(transaction, bet.account, bet.fee + (bet.stake if bet.token == ZBC else 0))
        min_fee = self.genesis.rules_at(self.tip.height + 1).min_fee
        sender, _, amount, fee = self._check_transfer(transaction, now, min_fee, trust)
        try:
            (state or self.check_state()).reserve(sender, ZBC, amount + fee)
        except Refused:
            raise _uncovered(amount, fee) from None
        return Waiting(transaction, sender, amount + fee)

    def choose(self, candidates: Sequence[bytes], now: int) -> list[bytes]:
        """Those that the next block can carry together: the bets, and then the transfers that are still covered."""
        chosen = self.pick(candidates, now)
        if transfers := dict.fromkeys(filter(is_transfer, candidates)):
            state, bets, chosen = self.check_state(), chosen, []
            for transaction in (*bets, *transfers):
                with suppress(Refused):
                    chosen.append(self.admit(transaction, now, state).transaction)
        return chosen

    def run(self, block: Block) -> Outcome:
        """Nothing is written. Raises `InvalidBlock`."""
        header, transfers, seen = block.header, {}, set()
        draft = self.begin(header, upcoming=block.transactions)
        for position, transaction in enumerate(block.transactions):
            if draft.apply(transaction):
                continue
            try:
                if not (self.bank and is_transfer(transaction)):
                    raise Refused("it is neither a solo bet nor a transfer", code=ErrorCode.NOT_A_SOLO_BET)
                if transaction in seen:
                    raise Refused("the block has it twice", code=ErrorCode.DUPLICATE_TRANSACTION)
                seen.add(transaction)
                transfers[position] = transfer = self._check_transfer(transaction, header.timestamp)
                if draft.balance(transfer.sender, ZBC) < transfer.amount + transfer.fee:
                    raise _uncovered(transfer.amount, transfer.fee)
                draft.debit(transfer.sender, ZBC, transfer.amount + transfer.fee)
                draft.credit(transfer.recipient, ZBC, transfer.amount)
            except Refused as refusal:
                raise InvalidBlock.at(header.height, refusal.code, f"transaction {position}: {refusal}") from None
        result, before = draft.end(), self.standing(header.height - 1)
        rules = self.genesis.rules_at(header.height)
        app_hash = next_app_hash(before.app_hash, result.root, rules, result.balance_changes)
        fees = draft.fees + sum(transfer.fee for transfer in transfers.values())  # they go to nobody
        supply = before.supply | {ZBC: before.supply.get(ZBC, 0) - fees}
        return Outcome(block, draft, result, transfers, Standing(app_hash, supply))

    def commit(self, outcome: Outcome) -> None:
        """The block, the balances, the transfers and the app hash are one synced write."""
        if self.bank is None:
            outcome.draft.commit()
            return
        header, transactions = outcome.block.header, outcome.block.transactions
        transfers = (MinedTransfer(transactions[position], header.height, position) for position in outcome.transfers)
        with self._is_level, self.batch() as batch:
            self.bank.advance(batch, header.height, header.hash, transfers)
            self.bank.put_standing(batch, header.height, outcome.standing, self.genesis.rules.rollback_depth)
            outcome.draft.commit(batch)

    def rollback(self, height: int, batch: WriteBatch | None = None) -> BalanceChanges:
        """The transfers of the undone blocks are forgotten in the same write."""
        if self.bank is None:
            return super().rollback(height, batch)
        with self._is_level, self.batch() as own:
            changes = super().rollback(height, batch or own)
            self.bank.retreat(batch or own, self.read().tip_at(height))
        return changes

    def audit(self, on_block: Callable[[], None] = lambda: None) -> Audit:
        """The module skips the supply, since the balances are not its own."""
        audit = super().audit(on_block)
        if self.bank is None:
            return audit
        with self._is_level:
            reader, holdings, due = self.read(), self.bank.holdings(), self.standing(self.tip.height).supply
        stored = _supply(reader, holdings)
        wrong = [
            Mismatch("supply", f"the supply of token {token}", str(stored.get(token, 0)), str(due.get(token, 0)))
            for token in sorted({*stored, *due})
            if stored.get(token, 0) != due.get(token, 0)
        ]
        skipped = {name: why for name, why in audit.skipped.items() if name != "supply"}
        return replace(audit, mismatches=audit.mismatches + wrong[:1], skipped=skipped)

    def _check_transfer(self, transaction: bytes, now: int, min_fee: int = 0, trust: bool = False) -> Transfer:
        if self.bank and (mined := self.bank.find(sha3_256(transaction).digest())):
            raise Refused(f"the transaction is already in block {mined.height}", code=ErrorCode.DUPLICATE_TRANSACTION)
        return check_transfer(transaction, self.genesis.genesis_hash, now, min_fee=min_fee, trust=trust)


def _supply(reader: Reader, holdings: Iterable[tuple[tuple[bytes, int], int]]) -> dict[int, int]:
    supply = Counter({pool.token: pool.balance for pool in reader.pools()})
    for (_, token), amount in holdings:
        supply[token] += amount
    return dict(supply)


def _uncovered(amount: int, fee: int) -> Refused:
    cause = f"insufficient balance for {format_amount(amount)} and the fee of {format_amount(fee)}"
    return Refused(cause, code=ErrorCode.INSUFFICIENT_BALANCE, retry=True)
