"""Every table, and every field of its records.

A released table never changes. A new format adds tables, and a step in `migrations.py`.
"""

from typing import Any

from zbc_apps.ledger.records import (
    AccountTotals,
    BankLink,
    Debt,
    Exposure,
    Flows,
    HeightRange,
    Horizon,
    KeptBet,
    OpenBet,
    Pool,
    QueueUndo,
    Repeatable,
    SealedBlock,
    Sighting,
    StoredStep,
    TicketTotals,
    Undo,
    WindowShare,
)
from zbc_apps.ledger.stored_genesis import dump_genesis, load_genesis
from zbc_apps.ledger.tables import Shape, Table, list_of, plain, record

FORMAT_VERSION = 3
STEPS_KEPT = 1000

# The records of format 1.
_BLOCK = record(
    SealedBlock, "height", "hash", "previous_hash", "timestamp", "seed", "producer_key", "producer_owner", "root"
)
_SIGHTING = record(Sighting, "height", "position", "placed")
_QUEUE = list_of(record(OpenBet, "app_id", "account", "token", "stake", "game", "params"))
_POOL = record(
    Pool, "balance", "owed", "debts", "debts_from", "open_bets", "open_stakes", "window_stakes", "window_paid"
)
_DEBT = record(Debt, "account", "owed", "paid", "paid_at")
_SHARE_LIST = list_of(record(WindowShare, "token", "stakes", "paid"))
_RANGE = record(HeightRange, "first", "last")
_UNDO = record(Undo, "old_values", "bank_changes")

# The records that format 2 adds.
_EXPOSURE = record(Exposure, "period", "base", "reserved")
_HORIZON = record(Horizon, "through", "repeatable_from")
_REPEATABLE = record(Repeatable, "position", "expires", "hash")
_KEPT_FIELDS = record(KeptBet, "transaction", "timestamp", "draw_block", "previous_seed", "winnings", "instalments")
_STEP = record(StoredStep, "height", "hash", "bank_changes")

# The records that format 3 adds.
_BANK_LINK = record(BankLink, "kind", "sequence", "joined_as", "joined_at")
_QUEUE_UNDO = Shape[QueueUndo](
    load=lambda values: QueueUndo(_QUEUE.load(values[0]), values[1]),
    dump=lambda undo: (_QUEUE.dump(undo.head), undo.others),
)
_FLOWS = record(Flows, "deposits", "stakes", "payouts", "won")
_ACCOUNT_TOTALS = record(AccountTotals, "bets", "staked", "won", "fees")
_TICKET_TOTALS = record(TicketTotals, "bets", "staked", "won", "remainders")

_SHARES_BY_TOKEN = Shape[dict[int, WindowShare]](
    load=lambda shares: {share.token: share for share in _SHARE_LIST.load(shares)},
    dump=lambda shares: _SHARE_LIST.dump([share for _, share in sorted(shares.items()) if share.stakes or share.paid]),
)


def _load_kept_bet(values: Any) -> KeptBet:
    kept = _KEPT_FIELDS.load(values)
    return kept if kept.draw_block is None else kept._replace(draw_block=_BLOCK.load(kept.draw_block))


# The state, which is the same on every node at a height. The comments give each key's parts.
TIP = Table(b"t", plain(int))
BLOCKS = Table(b"h", _BLOCK)  # height
TRANSACTIONS = Table(b"x", list_of(plain(bytes)))  # height: the solo ones, no-ops included
EVENTS = Table(b"e", plain(bytes))  # height: packed, as in the root
SIGHTINGS = Table(b"i", list_of(_SIGHTING))  # app id
ACCOUNT_BETS = Table(b"a", list_of(plain(int)))  # account, height: positions
DUE = Table(b"q", _QUEUE)  # the height of their next chance to be drawn
POOLS = Table(b"p", _POOL)  # token
WINDOW = Table(b"w", _SHARES_BY_TOKEN)  # height
INDEBTED = Table(b"o", list_of(plain(int)))  # the tokens that have debts
DEBTS = Table(b"d", _DEBT)  # token, app id
INSTALMENTS = Table(b"n", plain(int))  # app id, height: payments after the draw's own block
BALANCES = Table(b"b", plain(int))  # account, token: the built-in bank
HELD = Table(b"s", plain(int))  # token: the sum of its built-in balances
EXPOSURES = Table(b"l", _EXPOSURE)  # token; from format 2

# What pruning leaves, from format 2. A state-only snapshot has them too.
HORIZON = Table(b"H", _HORIZON)
KEPT = Table(b"k", Shape(_load_kept_bet, _KEPT_FIELDS.dump))  # app id
REPEATABLE = Table(b"r", list_of(_REPEATABLE))  # height

STATE_TABLES: tuple[Table[Any], ...] = (
    *(TIP, BLOCKS, TRANSACTIONS, EVENTS, SIGHTINGS, ACCOUNT_BETS, DUE),
    *(POOLS, WINDOW, INDEBTED, DEBTS, INSTALMENTS, BALANCES, HELD, EXPOSURES),
    *(HORIZON, KEPT, REPEATABLE),
)

HISTORY_TABLES: tuple[Table[Any], ...] = (BLOCKS, TRANSACTIONS, EVENTS, SIGHTINGS, ACCOUNT_BETS, INSTALMENTS)

# This node's own records, which may differ from another's.
FORMAT = Table(b"F", plain(int))
GENESIS = Table(b"G", Shape(load_genesis, dump_genesis))
IMPORTING = Table(b"I", plain(bool))  # present while a snapshot is half written
PROOFS = Table(b"P", plain(bytes))  # height; a trusted block may lack one
TRUSTED = Table(b"T", list_of(_RANGE))  # the runs of unverified heights
FLOOR = Table(b"L", plain(int))  # the lowest height that a rollback can reach
UNDO = Table(b"U", _UNDO)  # height

# This node's own records, from format 2.
WRITES = Table(b"N", plain(int))  # how many writes there have been
MARKERS = Table(b"W", plain(bool))  # the number of the latest write
STEPS = Table(b"S", _STEP)  # sequence
UNCONFIRMED_UPGRADE = Table(b"C", plain(int))  # the height of an upgrade that only a snapshot's file has claimed
KEPT_PROOFS = Table(b"Q", plain(bytes))  # app id: the proof of a kept bet's draw block

# This node's own records, from format 3.
BANK = Table(b"J", _BANK_LINK)  # present if the chain has a host's bank
PEAK = Table(b"M", plain(int))  # the highest tip that has been undone
STILL_OWED = Table(b"O", plain(int))  # app id: what the pruned blocks left of a kept debt, once one has paid part
QUEUE_UNDO = Table(b"Z", _QUEUE_UNDO)  # only inside an undo record, in place of the block's own queue
COUNTED_FROM = Table(b"V", plain(int))  # the first block in the three tables of totals; absent until they are counted
DAYS = Table(b"D", _FLOWS)  # token, days since 1970
ACCOUNT_TOTALS = Table(b"Y", _ACCOUNT_TOTALS)  # account, token
TICKET_TOTALS = Table(b"E", _TICKET_TOTALS)  # token, the game's name, a zero byte and the params
