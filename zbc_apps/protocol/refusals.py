"""The wording of the validator's refusals. ZooBC's clients match `bet too large for the apps pool`,
`insufficient balance`, `fee too low` and `unknown token`, so those phrases stay.
"""

from zbc_apps.errors import ErrorCode, Refused
from zbc_apps.games.catalogue import game_named
from zbc_apps.protocol.events import NoOp
from zbc_apps.wire.accounts import EMPTY_ACCOUNT
from zbc_apps.wire.text import format_amount, format_time, format_token
from zbc_apps.wire.transaction import parse_create_app, parse_transaction

NOOP_REASONS = {
    NoOp.MALFORMED_BET: "it is not a solo bet: that has one seat, a valid selection, 1 to 100 plays, "
    "nothing after its params, no recipient and no escrow",
    NoOp.STAKE_TOO_SMALL: "the stake is less than one atomic unit a play",
    NoOp.DUPLICATE_APP_ID: "another bet already has its app id",
    NoOp.BET_TOO_LARGE: "bet too large for the apps pool",
    NoOp.POOL_OVERFLOW: "the stake would take the pool past the largest amount",
    NoOp.LOSS_LIMIT: "a win could take the pool past its loss limit for this period",
}


def expired(earliest: int, latest: int, now: int) -> Refused:
    cause = f"the transaction is valid from {format_time(earliest)} to {format_time(latest)}"
    return Refused(
        f"{cause}, and the time is {format_time(now)}", code=ErrorCode.EXPIRED_TRANSACTION, retry=now < earliest
    )


def duplicate(height: int) -> Refused:
    return Refused(f"the transaction is already in block {height}", code=ErrorCode.DUPLICATE_TRANSACTION)


def fee_too_low(fee: int, least: int) -> Refused:
    cause = f"fee too low: {format_amount(fee)} is under the minimum of {format_amount(least)}"
    return Refused(cause, code=ErrorCode.FEE_TOO_LOW)


def cannot_pay_fee(fee: int) -> Refused:
    return Refused(
        f"insufficient balance for the fee of {format_amount(fee)}", code=ErrorCode.INSUFFICIENT_BALANCE, retry=True
    )


def cannot_pay_stake(stake: int, token: int, fee: int) -> Refused:
    cause = f"insufficient balance for the stake of {format_amount(stake, token)} and the fee of {format_amount(fee)}"
    return Refused(cause, code=ErrorCode.INSUFFICIENT_BALANCE, retry=True)


def no_room(reason: NoOp, token: int, largest: int, has_pool: bool) -> Refused:
    advice = f"The most that this bet may stake now is {format_amount(largest, token)}"
    if not has_pool:
        advice = f"There is no pool for {format_token(token)}: unknown token"
    return Refused(f"{NOOP_REASONS[reason]}. {advice}", code=reason.code, retry=reason is not NoOp.POOL_OVERFLOW)


def too_small(smallest: int, token: int) -> Refused:
    cause = f"{NOOP_REASONS[NoOp.STAKE_TOO_SMALL]}. The least that it may be is {format_amount(smallest, token)}"
    return Refused(cause, code=ErrorCode.STAKE_TOO_SMALL)


def malformed(transaction: bytes, game_name: str) -> Refused:
    return Refused(f"it is not a solo bet: {_malformation(transaction, game_name)}", code=ErrorCode.MALFORMED_BET)


def _malformation(transaction: bytes, game_name: str) -> str:
    (head, tail), game = parse_transaction(transaction), game_named(game_name)
    if (app := parse_create_app(head.body)) is None:
        return "its body is cut short"
    selection, plays = app.params[: game.selection_size], app.params[game.selection_size :]
    faults = {
        f"it has {app.seats} seats, and not 1": app.seats != 1,
        "it has bytes after its params": app.tail,
        "it has a recipient": head.recipient != EMPTY_ACCOUNT,
        "it has an escrow": tail.escrow,
        f"it has no params, and {game.name} needs a selection": not app.params and game.selection_size,
        f"its params start with {selection.hex()}, which is no selection of {game.name}": selection not in game.wagers,
        "its params have more than a selection and a number of plays": len(plays) > 1,
    }
    return next((fault for fault, applies in faults.items() if applies), "its number of plays is not from 1 to 100")
