"""A bet's receipt: JSON that holds all it takes to recompute the result with no ledger.

Bytes are hex, and ids, tokens and amounts are decimal strings.

`Facts` come from the chain, and `write_receipt` derives everything else from them. The verifier
reads the facts back and writes the receipt again, so no field can be printed and left unchecked.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, NotRequired, TypedDict

from zbc_apps.consensus.validator import Candidate, capped_payout, payout_cap
from zbc_apps.errors import NotFound
from zbc_apps.games.draw import draw, draw_preimage
from zbc_apps.games.game import Outcome
from zbc_apps.games.tickets import Ticket, read_ticket
from zbc_apps.host.bets import Bet, Instalment, Status, status_of
from zbc_apps.host.books import Books
from zbc_apps.host.history import History
from zbc_apps.ledger import schema
from zbc_apps.protocol.events import NoOp
from zbc_apps.protocol.refusals import NOOP_REASONS, malformed
from zbc_apps.wire.accounts import format_address
from zbc_apps.wire.text import format_amount, format_time, format_wait
from zbc_apps.wire.transaction import parse_head

RECEIPT_VERSION = 1
_MOST_DATED = 100


class Placement(TypedDict):
    height: int
    timestamp: int


class Play(TypedDict):
    word: str
    outcome: Outcome
    text: str
    winnings: str


class DrawSteps(TypedDict):
    seed: str
    hashed_bytes: str
    r: str
    play_stake: str
    plays: list[Play]


class Draw(DrawSteps):
    height: int
    previous_seed: str
    proof: str | None
    producer_key: str
    producer_owner: str


class Payment(TypedDict):
    height: int
    amount: str


class Ahead(TypedDict):
    debts: int
    amount: str


class Receipt(TypedDict):
    receipt_version: int
    app_id: str
    status: str
    """A `Status`."""
    reason: str | None
    """A no-op's code."""
    game: str
    bet: str | None
    plays: int | None
    token: str
    stake: str
    fee: str
    winnings: str
    paid: str
    owed: str
    account: str
    address: str
    genesis_hash: str
    resolve_delay: int
    app_type: int
    transaction: str
    transaction_hash: str
    placed: Placement
    deferrals: list[int]
    draw: Draw | None
    instalments: list[Payment]
    fingerprint: NotRequired[str]
    """That of the game, if it is a plug-in."""
    note: NotRequired[str | None]
    """Why the bet stands as it does."""
    ahead: NotRequired[Ahead]
    """For a debt: those that will be paid before it. A later win with a lower app id would join them."""
    confirmations: NotRequired[int]
    """How many blocks a node has on top of the draw's."""
    trusted: NotRequired[bool]
    """There only if the node did not verify the block of the draw or, for a bet that has none, of the placing."""


NODES_WORD = ("note", "ahead", "confirmations", "trusted")
"""The fields that tell of the node that printed a receipt. They are not verified."""


class DrawBlock(NamedTuple):
    height: int
    seed: bytes
    previous_seed: bytes
    proof: bytes | None
    producer_key: bytes
    producer_owner: bytes


class Facts(NamedTuple):
    genesis_hash: bytes
    resolve_delay: int
    app_type: int
    transaction: bytes
    bet: Candidate
    height: int
    timestamp: int
    noop: NoOp | None
    deferrals: Sequence[int]
    """The heights at which the bettor's own node produced the block."""
    draw: DrawBlock | None
    instalments: Sequence[Instalment]
    fingerprint: str | None
    """A plug-in game's; None for a built-in one."""


def receipt_for(history: History, bet: Bet) -> Receipt:
    state, genesis = history.state, history.genesis
    drawn = None
    if record := history.draw_record(bet):
        block, previous_seed, proof = record
        drawn = DrawBlock(block.height, block.seed, previous_seed, proof, block.producer_key, block.producer_owner)
    due = bet.height + genesis.rules.resolve_delay
    app_type = parse_head(bet.transaction)[0].body[0]
    plugin = genesis.rules_at(bet.height).plugin_games.get(app_type)
    facts = Facts(
        genesis_hash=genesis.genesis_hash,
        resolve_delay=genesis.rules.resolve_delay,
        app_type=app_type,
        transaction=bet.transaction,
        bet=history.candidate(bet.transaction, bet.height),
        height=bet.height,
        timestamp=bet.timestamp,
        noop=bet.noop,
        deferrals=() if bet.noop else range(due, bet.drawn_at or state.tip.height + 1),
        draw=drawn,
        instalments=bet.instalments,
        fingerprint=plugin.fingerprint if plugin else None,
    )
    receipt: Receipt = {**write_receipt(facts), "note": _note(history, bet)}
    if record and bet.status is Status.OWED:
        earlier = state.view.scan(schema.DEBTS.key(bet.token), schema.DEBTS.key(bet.token, bet.app_id))
        amounts = [schema.DEBTS.decode(packed).owed for _, packed in earlier]
        receipt["ahead"] = {"debts": len(amounts), "amount": str(sum(amounts))}
        receipt["note"] = _explain_debt(history, bet, record.block.timestamp, amounts)
    if any(first <= (bet.drawn_at or bet.height) <= last for first, last in state.trusted_runs()):
        receipt["trusted"] = True
    return receipt


def write_receipt(facts: Facts) -> Receipt:
    bet, drawn = facts.bet, facts.draw
    ticket = read_ticket(bet.game, bet.params)
    winnings = ticket.winnings(bet.stake, drawn.seed, bet.app_id) if ticket and drawn else 0
    paid = sum(instalment.amount for instalment in facts.instalments)
    receipt: Receipt = {
        "receipt_version": RECEIPT_VERSION,
        "app_id": str(bet.app_id),
        "status": status_of(facts.noop is not None, drawn is not None, winnings, paid).value,
        "reason": facts.noop.code.value if facts.noop else None,
        "game": bet.game,
        "bet": ticket.name if ticket else None,
        "plays": ticket.plays if ticket else None,
        "token": str(bet.token),
        "stake": str(bet.stake),
        "fee": str(bet.fee),
        "winnings": str(winnings),
        "paid": str(paid),
        "owed": str(winnings - paid),
        "account": bet.sender.hex(),
        "address": format_address(bet.sender),
        "genesis_hash": facts.genesis_hash.hex(),
        "resolve_delay": facts.resolve_delay,
        "app_type": facts.app_type,
        "transaction": facts.transaction.hex(),
        "transaction_hash": bet.hash.hex(),
        "placed": {"height": facts.height, "timestamp": facts.timestamp},
        "deferrals": list(facts.deferrals),
        "draw": _draw(drawn, draw_steps(ticket, bet.stake, drawn.seed, bet.app_id)) if ticket and drawn else None,
        "instalments": [{"height": height, "amount": str(amount)} for height, amount in facts.instalments],
    }
    if facts.fingerprint is not None:
        receipt["fingerprint"] = facts.fingerprint
    return receipt


def draw_steps(ticket: Ticket, stake: int, seed: bytes, app_id: int) -> DrawSteps:
    """Each step from the seed to the winnings."""
    words, play_stake, wager = draw(seed, app_id, ticket.plays), ticket.play_stake(stake), ticket.wager
    # A game may carry fractions between plays, so a play wins what it adds to the total.
    totals = [wager.winnings(play_stake, words[:count]) for count in range(len(words) + 1)]
    return {
        "seed": seed.hex(),
        "hashed_bytes": draw_preimage(seed, app_id).hex(),
        "r": str(words[0]),
        "play_stake": str(play_stake),
        "plays": [
            {
                "word": str(word),
                "outcome": _as_json(wager.outcome(word)),
                "text": wager.describe(word),
                "winnings": str(b - a),
            }
            for word, a, b in zip(words, totals, totals[1:], strict=False)
        ],
    }


def _as_json(outcome: Outcome) -> Outcome:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in outcome.items()}


def _draw(block: DrawBlock, steps: DrawSteps) -> Draw:
    return {
        "height": block.height,
        "previous_seed": block.previous_seed.hex(),
        "proof": None if block.proof is None else block.proof.hex(),
        "producer_key": block.producer_key.hex(),
        "producer_owner": block.producer_owner.hex(),
        **steps,
    }


def _noop_cause(history: History, bet: Bet, noop: NoOp) -> str:
    if (ticket := read_ticket(bet.game, history.candidate(bet.transaction, bet.height).params)) is None:
        return str(malformed(bet.transaction, bet.game))
    if noop is not NoOp.BET_TOO_LARGE:
        return NOOP_REASONS[noop]
    cause = f"{NOOP_REASONS[noop]}. It could pay {format_amount(capped_payout(ticket.wager, bet.stake), bet.token)}"
    if (balance := Books(history).balance_before(bet.token, bet.height, bet.position)) is None:
        return cause
    cap = payout_cap(balance, history.genesis.rules_at(bet.height))
    return f"{cause}, and the cap was {format_amount(cap, bet.token)}, on a pool of {format_amount(balance, bet.token)}"


def _note(history: History, bet: Bet) -> str | None:
    """Why the bet stands as it does, where that is not plain."""
    if bet.noop:
        return f"The fee was paid and no stake moved: {_noop_cause(history, bet, bet.noop)}."
    if bet.status is Status.PENDING:
        due = max(bet.height + history.genesis.rules.resolve_delay, history.state.tip.height + 1)
        return f"It will be drawn in block {due}, or the first after it that the bettor's own node does not produce."
    return None


def _explain_debt(history: History, bet: Bet, drawn: int, ahead: list[int]) -> str:
    from zbc_apps.host.quotes import pool_statuses  # only a debt's receipt needs it

    (pool,) = pool_statuses(history.state, history.genesis, [bet.token])
    wait, place = format_wait(bet.debt_age or 0, history.state.tip.timestamp - drawn), "It is first in the queue"
    if ahead:
        debts = "1 debt of" if len(ahead) == 1 else f"{len(ahead):,} debts that total"
        place = f"{debts} {format_amount(sum(ahead), bet.token)} will be paid before it"
    return (
        f"It has been owed since {format_time(drawn)}, for {wait}. "
        f"{place}, though a later win with a lower app id would go ahead. "
        f"The next block can pay {format_amount(pool.budget, bet.token)}. "
        f"{pool.what_pays_debts()} A debt is never forfeited."
    )


def block_times(receipt: Receipt, time_of: Callable[[int], int]) -> dict[int, int]:
    """By height, of its placing, its draw and its latest instalments, as far as those blocks are held."""
    times = {receipt["placed"]["height"]: receipt["placed"]["timestamp"]}
    drawn = [receipt["draw"]["height"]] if receipt["draw"] else []
    for height in {*drawn, *(each["height"] for each in receipt["instalments"][-_MOST_DATED:])}:
        with suppress(NotFound):
            times[height] = time_of(height)
    return times
