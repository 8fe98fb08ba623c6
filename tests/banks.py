"""Hosts' banks, which can be told to fail."""

from collections import Counter

import pytest

from tests.kit import ALICE, BOB
from zbc_apps import ZBC, AppsError


class Crash(Exception):
    pass


def refusal(action, *arguments, **options):
    """The code of the module's error."""
    with pytest.raises(AppsError) as caught:
        action(*arguments, **options)
    return caught.value.code


class Balances:
    def __init__(self, alice=0, bob=0):
        self.balances = +Counter({(ALICE.account, ZBC): alice, (BOB.account, ZBC): bob})
        self.fails = False

    def balance(self, account, token):
        return self.balances[account, token]


class DictBank(Balances):
    """It has no sequence and ignores the batch, so it is right only for a ledger in memory."""

    def apply(self, changes, batch):
        if self.fails:
            raise Crash
        self.balances.update(changes)


class BatchBank:
    """Everyone starts with the same amount."""

    def __init__(self, database, opening=0):
        self.database, self.opening, self.fails = database, opening, False

    def balance(self, account, token):
        return int(self.database.get(b"balance/%d/%b" % (token, account)) or self.opening)

    def apply(self, changes, batch):
        for (account, token), amount in changes.items():
            batch.put(b"balance/%d/%b" % (token, account), b"%d" % (self.balance(account, token) + amount))
        if self.fails:
            raise Crash


class NumberedBank(Balances):
    def __init__(self, **balances):
        super().__init__(**balances)
        self.steps = []

    @property
    def sequence(self):
        return len(self.steps)

    @property
    def at(self):
        return self.steps[-1][1:3]

    def apply_step(self, step):
        if self.fails:
            raise Crash
        assert step.sequence == self.sequence + 1
        self.balances.update(step.balance_changes)
        self.steps.append(step)

    def undo_last_step(self):
        self.balances.subtract(self.steps.pop().balance_changes)
