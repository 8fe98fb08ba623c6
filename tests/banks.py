"""Hosts' banks, which can be told to fail."""

from collections import Counter

from tests.kit import ALICE, BOB
from zbc_apps import ZBC


class Crash(Exception):
    pass


class Balances:
    def __init__(self, alice=0, bob=0):
        self.balances = +Counter({(ALICE.account, ZBC): alice, (BOB.account, ZBC): bob})
        self.fail_after = None

    def balance(self, account, token):
        return self.balances[account, token]


class DictBank(Balances):
    """As a bank was written for release e803259. It stores one balance at a time."""

    def apply(self, changes, batch):
        self.balances.update(dict(list(changes.items())[: self.fail_after]))
        if self.fail_after is not None:
            raise Crash


class NumberedBank(Balances):
    def __init__(self, **balances):
        super().__init__(**balances)
        self.steps = []

    @property
    def sequence(self):
        return len(self.steps)

    def apply_step(self, step):
        if self.fail_after is not None:
            raise Crash
        self.balances.update(step.balance_changes)
        self.steps.append(step)

    def undo_last_step(self):
        self.balances.subtract(self.steps.pop().balance_changes)
