"""Runs a vector with its genesis's balances in a host's bank, which must give the same results as the built-in one."""

from collections import Counter
from contextlib import contextmanager

from zbc_apps.chain.chain_files import read_genesis_record
from zbc_apps.interop.session import Session


def suits_a_host(case):
    """Only the built-in bank's balances count against a deposit."""
    steps = case.fields.values.get("steps", [{"request": {}}])
    return "balances" in steps[0]["request"].get("genesis", {}) and "bad_deposit" not in str(steps)


@contextmanager
def connect_as_a_host(_fresh):
    balances, sequence = Counter(), 0
    session = Session(None, lambda account, token: balances[account, token])

    def send(request):
        nonlocal sequence
        if request["op"] == "open":
            for account, held in read_genesis_record(request["genesis"]).balances.items():
                balances.update({(account, token): amount for token, amount in held.items()})
            request = request | {"genesis": request["genesis"] | {"balances": None}, "host_bank": True, "sequence": 0}
        reply = session.handle(request)
        for step in session.module.changes(sequence):
            balances.update(step.balance_changes)
            sequence = step.sequence
        return reply

    yield send
