"""One page of bets, newest first, with cursors to the pages on either side."""

import re
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from zbc_apps.errors import InputError
from zbc_apps.host.bets import Bet, BetFilter, Status
from zbc_apps.host.reader import Reader

MOST_BETS_SCANNED = 5000
OLDEST = "0-0"
"""As `after`, it gives the last page."""
_MOST_DEBTS_SORTED = 20_000


class Page(NamedTuple):
    bets: list[Bet]
    older: str | None
    """Pass it as `before`."""
    newer: str | None
    """Pass it as `after`."""


def page_of(reader: Reader, wanted: BetFilter, size: int, before: str | None = None, after: str | None = None) -> Page:
    """A rare filter gives short pages, as each looks at a bounded number of bets."""
    if before and after:
        raise InputError("a page is either before one bet or after one, and not both")
    height, position = _read_cursor(before or after or f"{reader.tip.height + 1}-0")
    indexed = BetFilter(
        account=wanted.account, first=wanted.first, last=wanted.last, since=wanted.since, until=wanted.until
    )
    if _is_quick_to_list(reader, wanted):
        indexed = replace(indexed, status=wanted.status, token=wanted.token)
    if after:
        listed = reader.select(replace(indexed, first=max(wanted.first, height)))
        beyond = (bet for bet in listed if (bet.height, bet.position) > (height, position))
    else:
        listed = reader.select(replace(indexed, last=min(wanted.last, height)), newest_first=True)
        beyond = (bet for bet in listed if (bet.height, bet.position) < (height, position))
    found, last = list[Bet](), None
    for last in islice(beyond, MOST_BETS_SCANNED):
        if wanted.admits(last):
            found.append(last)
            if len(found) == size:
                break
    onward = f"{last.height}-{last.position}" if last and next(beyond, None) else None
    if after:
        return Page(found[::-1], None if after == OLDEST else f"{height}-{position + 1}", onward)
    return Page(found, onward, f"{height}-{position - 1}" if before else None)


def _is_quick_to_list(reader: Reader, wanted: BetFilter) -> bool:
    """The ledger lists pending and owed bets by sorting them all. Where debts are that many, a scan soon meets them."""
    if wanted.status == Status.OWED and wanted.account is None:
        pools = reader.pools() if wanted.token is None else [reader.pool(wanted.token)]
        return sum(pool.debts for pool in pools) <= _MOST_DEBTS_SORTED
    return wanted.status in (Status.PENDING, Status.OWED)


def _read_cursor(text: str) -> tuple[int, int]:
    if parts := re.fullmatch(r"([0-9]{1,19})-(-?[0-9]{1,9})", text):
        return int(parts[1]), int(parts[2])
    raise InputError("the cursor does not mark a place in the list; start again from the first page")
