"""One page of bets, newest first, with cursors to the pages on either side."""

import re
from itertools import islice
from typing import NamedTuple

from zbc_apps import Bet, InputError, Reader, Status

MOST_BETS_SCANNED = 5000
OLDEST = "0-0"
"""As `after`, it gives the last page."""
_MOST_DEBTS_SORTED = 20_000


class Filter(NamedTuple):
    account: bytes | None = None
    status: str | None = None
    game: str | None = None
    token: int | None = None

    def admits(self, bet: Bet) -> bool:
        return self.game in (None, bet.game) and self.token in (None, bet.token) and self.status in (None, bet.status)


class Page(NamedTuple):
    bets: list[Bet]
    older: str | None
    """Pass it as `before`."""
    newer: str | None
    """Pass it as `after`."""


def page_of(reader: Reader, wanted: Filter, size: int, before: str | None = None, after: str | None = None) -> Page:
    """A rare filter gives short pages, as each looks at a bounded number of bets."""
    if before and after:
        raise InputError("a page is either before one bet or after one, and not both")
    height, position = _read_cursor(before or after or f"{reader.tip.height + 1}-0")
    status = wanted.status if _is_quick_to_list(reader, wanted) else None
    token = wanted.token if status else None
    if after:
        listed = reader.bets(wanted.account, first=height, status=status, token=token)
        beyond = (bet for bet in listed if (bet.height, bet.position) > (height, position))
    else:
        listed = reader.bets(wanted.account, last=height, newest_first=True, status=status, token=token)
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


def _is_quick_to_list(reader: Reader, wanted: Filter) -> bool:
    """The ledger lists pending and owed bets by sorting them all. Where debts are that many, a scan soon meets them."""
    if wanted.status == Status.OWED and wanted.account is None:
        pools = reader.pools() if wanted.token is None else [reader.pool(wanted.token)]
        return sum(pool.debts for pool in pools) <= _MOST_DEBTS_SORTED
    return wanted.status in (Status.PENDING, Status.OWED)


def _read_cursor(text: str) -> tuple[int, int]:
    if parts := re.fullmatch(r"([0-9]{1,19})-(-?[0-9]{1,9})", text):
        return int(parts[1]), int(parts[2])
    raise InputError("the cursor does not mark a place in the list; start again from the first page")
