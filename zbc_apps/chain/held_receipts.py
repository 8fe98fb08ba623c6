"""A ledger's own receipt for a bet, set beside one that may have been printed earlier."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from zbc_apps.chain import values
from zbc_apps.chain.values import Fields
from zbc_apps.errors import InputError, NotFound
from zbc_apps.host.receipt_types import Receipt
from zbc_apps.wire.amounts import format_amount


def find_held(stated: Fields, look_up: Callable[[int | bytes], Receipt]) -> Receipt | None:
    """Either name may be the field that is wrong, so both are tried."""
    with suppress(InputError, NotFound):
        return look_up(stated.get("transaction_hash", values.sized_data(32)))
    with suppress(InputError, NotFound):
        return look_up(stated.get("app_id", values.int64))
    return None


def as_it_was(held: Receipt, stated: Fields) -> dict[str, Any]:
    """The fields that must agree, if the stated receipt is the ledger's at this or an earlier block."""
    now: dict[str, Any] = {key: value for key, value in held.items() if key != "note"}
    then, draw = dict(now), stated.values.get("draw")
    for key in ("deferrals", "instalments"):
        if isinstance(listed := stated.values.get(key) or [], list):
            then[key] = now[key][: len(listed)]
    if draw is None:
        then["draw"] = None
    if then != now:  # these follow from the rest, which is checked in any case
        then = {key: value for key, value in then.items() if key not in ("status", "winnings", "paid", "owed")}
    if isinstance(draw, dict) and then["draw"] and None in (draw.get("proof"), then["draw"]["proof"]):
        then["draw"] = {key: value for key, value in then["draw"].items() if key != "proof"}  # one node trusted
    return then


def held_seed(held: Receipt) -> bytes | None:
    return bytes.fromhex(held["draw"]["seed"]) if held["draw"] else None


def changes_since(receipt: Receipt, held: Receipt) -> list[str]:
    if (receipt["status"], receipt["paid"]) == (held["status"], held["paid"]):
        return []
    paid = format_amount(int(held["paid"]), int(held["token"]))
    return [f"the receipt is an old one: the ledger now has the bet as {held['status']}, with {paid} paid"]
