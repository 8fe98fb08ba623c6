"""Another implementation, with a rare fault planted in it. `python -m tests.interop.double [FAULT]` speaks the pipe.

The naive model gives its blocks' results. The module answers for what the model takes on trust, or does not know.
"""

import json
import sys
from contextlib import contextmanager
from dataclasses import replace

from tests.model import Invalid, Model
from zbc_apps import Event, EventKind
from zbc_apps.chain.chain_files import read_block_record, read_genesis_record
from zbc_apps.interop.session import Session

_CODES_OF_THE_MODEL = (None, "insufficient_balance", "duplicate_transaction")


class Sound(Model):
    def rolled_back_from(self, tip):
        """Called on the block that a rollback goes to."""

    def refused(self, block):
        """Called on the parent of an invalid block."""

    def debts(self):
        return [bet for bet in self.bets if bet["paid"] < bet["won"] and bet["drawn"] < self.height]

    def overdue(self, bet):
        """How often it has been deferred, if it is still open."""
        return self.height - bet["placed"] - self.rule("resolve_delay") if bet["drawn"] is None else -1

    def upgraded(self, name):
        """The heights so far at which an upgrade gave that rule."""
        return [each.height for each in self.rules_so_far()[1:] if getattr(each, name) is not None]


class FifthDeferral(Sound):
    """A bet is deferred only four times."""

    most = 4

    def draw(self, header):
        is_spent = any(self.overdue(bet) >= self.most and bet["account"] == header.producer_owner for bet in self.bets)
        super().draw(replace(header, producer_owner=bytes(36)) if is_spent else header)


class SeventeenthDeferral(FifthDeferral):
    """The count of deferrals has four bits."""

    most = 16


class DeferredFirst(Sound):
    """A bet that was deferred twice is drawn before the others, whatever its app id."""

    def draw(self, header):
        late, start = {bet["id"] for bet in self.bets if self.overdue(bet) >= 2}, len(self.events)
        super().draw(header)
        self.events[start:] = sorted(self.events[start:], key=lambda event: event[1] not in late)


class DeferralLostInARollback(Sound):
    """Undoing the draw of a bet that was deferred does not queue it again."""

    def rolled_back_from(self, tip):
        drawn = {bet["id"] for bet in tip.bets if bet["drawn"] is not None}
        self.bets = [bet for bet in self.bets if not (self.overdue(bet) >= 0 and bet["id"] in drawn)]


class InstalmentAfterARollback(Sound):
    """A rollback does not take back a second instalment that left the bet still owed."""

    def rolled_back_from(self, tip):
        paid = {bet["id"]: bet["paid"] for bet in tip.bets if bet["paid"] < bet["won"]}
        for bet in self.bets:
            bet["paid"] = bet["paid"] and paid.get(bet["id"], bet["paid"])


class WindowsEdgeAfterAnUpgrade(Sound):
    """What was staked just before a change of envelope leaves the window a block late."""

    is_paying = False

    def pay(self, token):
        self.is_paying = True
        super().pay(token)
        self.is_paying = False

    def rule(self, name):
        value = super().rule(name)
        is_the_edge = name == "envelope_window" and self.height - value + 1 in self.upgraded("envelope")
        return value + 1 if is_the_edge and self.is_paying else value


class UpgradeOutlivesARollback(Sound):
    """The rules are kept in a variable, which a rollback below an upgrade does not put back."""

    peak = 0

    def rolled_back_from(self, tip):
        self.peak = max(tip.peak, tip.height)

    def rules_so_far(self):
        height = max(self.height, self.peak)
        return [self.genesis.rules, *(each for each in self.genesis.upgrades if each.height <= height)]


class LongBacklog(Sound):
    """Only the first eight debts of a token are read in a block."""

    def pay(self, token):
        unread = sorted((bet for bet in self.debts() if bet["token"] == token), key=lambda bet: bet["id"])[8:]
        winnings = [bet["won"] for bet in unread]
        for bet in unread:
            bet["won"] = bet["paid"]
        super().pay(token)
        for bet, won in zip(unread, winnings, strict=True):
            bet["won"] = won


class OldDebtForfeited(Sound):
    """A debt is dropped twelve blocks after its draw."""

    def pay(self, token):
        for bet in self.debts():
            if self.height - bet["drawn"] >= 12:
                bet["won"] = bet["paid"]
        super().pay(token)


class InstalmentThroughAFloat(Sound):
    """What a bet is still owed is kept as a double."""

    def pay(self, token):
        for bet in self.debts():
            bet["won"] = bet["paid"] + int(float(bet["won"] - bet["paid"]))
        super().pay(token)


class InvalidBlocksDeposit(Sound):
    """A deposit stays in the loss limit's base, though its block was refused."""

    def refused(self, block):
        for deposit in block.deposits:
            self.base[deposit.token] = self.base.get(deposit.token, 0) + deposit.amount


class BaseOutlivesARollback(Sound):
    """A rollback does not put back the loss limit's base."""

    def rolled_back_from(self, tip):
        self.base = dict(tip.base)


class WinningsOutliveARollback(Sound):
    """A rollback does not take winnings back from the bank."""

    def rolled_back_from(self, tip):
        paid = {bet["id"]: bet["paid"] for bet in self.bets}
        for bet in tip.bets:
            self.move(bet["account"], bet["token"], bet["paid"] - paid.get(bet["id"], 0))


class NoOpOutlivesARollback(Sound):
    """A rollback forgets the hashes of the bets that it undoes, but not those of the paid no-ops."""

    def rolled_back_from(self, tip):
        placed = {bet["id"] for bet in tip.bets}
        self.hashes += [each for each in tip.hashes if int.from_bytes(each[:8], "little", signed=True) not in placed]


FAULTS = {name: each for name, each in globals().items() if isinstance(each, type) and Sound in each.__mro__[1:]}


class Double:
    def __init__(self, model=Sound):
        self._model, self._session = model, Session(None)
        self._chain, self._accounts = [], {}

    def handle(self, request):
        reply = self._session.handle(request)
        match request["op"]:
            case "open" if reply["success"]:
                self._chain = [self._model(read_genesis_record(request["genesis"]))]
            case "rollback" if reply["success"] and self._chain:
                tip = self._chain[-1]
                self._chain = [each for each in self._chain if each.height <= reply["height"]]
                self._chain[-1].rolled_back_from(tip)
            case "block" if self._chain:
                return self._apply(read_block_record(request["block"]), reply)
            case "commit" | "branch":
                self._chain = []  # the model cannot follow
        return reply

    def _apply(self, block, reply):
        if reply.get("code") in _CODES_OF_THE_MODEL:
            try:
                self._chain.append(model := self._chain[-1].after(block))
                self._accounts |= {event.get("app_id"): event.get("account", "") for event in reply.get("events", [])}
                events = [self._event(*event).to_json(model.height) for event in model.events]
                return {"success": True, "height": model.height, "root": model.root.hex(), "events": events}
            except Invalid as error:
                reply = {"success": False, "code": str(error), "height": block.header.height}
        self._chain[-1].refused(block)
        return reply

    def _event(self, kind, app_id, token, amount):
        return Event(EventKind(kind), app_id, token, amount, bytes.fromhex(self._accounts.get(str(app_id), "")))


def connect_to(model):
    @contextmanager
    def connect(_fresh):
        yield Double(model).handle

    return connect


if __name__ == "__main__":
    double = Double(FAULTS[sys.argv[1]] if sys.argv[1:] else Sound)
    for line in sys.stdin:
        print(json.dumps(double.handle(json.loads(line))), flush=True)
