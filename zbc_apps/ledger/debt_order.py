"""The lowest app ids that have debts, remembered from one block to the next.

Debts are paid in ascending app id, and new ones arrive anywhere. A scan for the lowest would pass the deleted key of
every debt that has been paid off, so a block's cost would grow for as long as a backlog lasts. This is only a short
cut: without it the scan gives the same debts.
"""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

_MOST_IDS = 8192


@dataclass(slots=True)
class Lowest:
    """Every debt of one token whose app id is at most `bound`."""

    app_ids: list[int]
    bound: int

    def after(self, changed: Mapping[int, bool]) -> "Lowest":
        """`changed` says, by app id, whether there is a debt now."""
        app_ids = list(self.app_ids)
        for app_id, is_owed in changed.items():
            at = bisect_left(app_ids, app_id)
            was_owed = app_ids[at : at + 1] == [app_id]
            if was_owed and not is_owed:
                del app_ids[at]
            elif is_owed and not was_owed and app_id <= self.bound:
                app_ids.insert(at, app_id)
        if len(app_ids) > _MOST_IDS:
            return Lowest(app_ids[: _MOST_IDS // 2], app_ids[_MOST_IDS // 2 - 1])
        return Lowest(app_ids, self.bound)


class DebtOrder(NamedTuple):
    root: bytes
    """That of the block which left the debts so. A root fixes every debt, so any block on top of it may use this."""
    by_token: Mapping[int, Lowest]
