"""The numbered steps by which a host's bank follows the ledger."""

from zbc_apps.errors import ErrorCode, InputError
from zbc_apps.ledger import schema
from zbc_apps.ledger.bank import BalanceChanges, Step, as_rows, from_rows
from zbc_apps.ledger.journal import Journal
from zbc_apps.ledger.records import StoredStep
from zbc_apps.ledger.state import State
from zbc_apps.wire.integers import check_integer

STEPS_KEPT = 1000

_START_OVER = "bring both to the same block, and set the bank's sequence to the ledger's"


def sequence(state: State) -> int:
    link = state.get(schema.BANK)
    return link.sequence if link else 0


def add_step(journal: Journal, changes: BalanceChanges) -> Step:
    """Number what the journal has just done, so that it and its step are written together."""
    link, tip = journal.state.require(schema.BANK), journal.state.tip
    number = link.sequence + 1
    journal.put(schema.BANK, link._replace(sequence=number, attached_at=min(link.attached_at, tip.height)))
    journal.put(schema.STEPS, StoredStep(tip.height, tip.hash, as_rows(changes)), number)
    if number > STEPS_KEPT:
        journal.put(schema.STEPS, None, number - STEPS_KEPT)
    return Step(number, tip.height, tip.hash, changes)


def steps_after(state: State, after: int) -> list[Step]:
    latest = sequence(state)
    if check_integer("the sequence", after, 0) > latest:
        raise out_of_step(after, latest)
    if after < latest - STEPS_KEPT:
        raise InputError(
            f"the steps after {after} are too old: the ledger keeps {latest - STEPS_KEPT + 1} to {latest}. "
            f"Restore a newer copy of the bank; or rebuild one of the two, {_START_OVER}",
            code=ErrorCode.BANK_BEHIND,
        )
    stored = ((number, state.require(schema.STEPS, number)) for number in range(after + 1, latest + 1))
    return [Step(number, step.height, step.hash, from_rows(step.bank_changes)) for number, step in stored]


def out_of_step(bank: int, ledger: int) -> InputError:
    if bank < ledger:
        return InputError(
            f"the bank is at step {bank}, and the ledger at {ledger}. Apply the changes after step {bank} first",
            code=ErrorCode.BANK_BEHIND,
        )
    return InputError(
        f"the bank is at step {bank}, and the ledger only at {ledger}: the ledger has lost its latest writes, or was "
        f"replaced. Undo the bank's steps above {ledger} and apply their blocks again; or {_START_OVER}",
        code=ErrorCode.BANK_AHEAD,
    )
