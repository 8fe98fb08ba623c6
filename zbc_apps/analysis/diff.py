"""Finding where two nodes part, and why. A root covers every block before it, so a few dozen of them tell."""

from bisect import bisect_left
from itertools import zip_longest
from typing import Protocol, TypedDict

from zbc_apps.analysis.asking import BlockQuery, Query, Reply
from zbc_apps.analysis.queries import PoolQuery, RulesQuery
from zbc_apps.errors import ErrorCode, NotFound
from zbc_apps.protocol.events import EventJson

CAUSES = {
    "genesis": "they start from different roots",
    "blocks": "they applied different blocks there",
    "rules": "they applied the same block under different rules",
    "events": "they applied the same block under the same rules, and got different events",
    None: "one of them has pruned the blocks that would show where",
}
_LOCAL_RULES = ("min_fee", "rollback_depth")


class Side(Protocol):
    def ask(self, query: Query[Reply]) -> Reply: ...


class DiffJson(TypedDict):
    agree: bool
    height: int
    """The first whose roots differ, as far as can be seen; or, if they agree, the lower tip."""
    cause: str | None
    rules: dict[str, list[object]]
    """Each rule that differs there, with both values."""
    events: list[EventJson | None]
    """The first that differs, on each side."""
    warnings: list[str]


def diff(a: Side, b: Side) -> DiffJson:
    sides = a, b
    pools = [side.ask(PoolQuery()) for side in sides]
    lowest = max(pool["first_height"] - pool["pruned"] for pool in pools)  # the last pruned block's root is still held
    heights = range(lowest, min(pool["height"] for pool in pools) + 1)
    if not heights:
        cause = f"they hold no height in common: one ends at block {heights.stop - 1}, and one starts at {lowest}"
        raise NotFound(cause, code=ErrorCode.PRUNED if any(pool["pruned"] for pool in pools) else None)

    def differ(height: int) -> bool:
        return len({side.ask(BlockQuery(height=height, events=False))["root"] for side in sides}) > 1

    found = DiffJson(agree=not differ(heights[-1]), height=heights[-1], cause=None, rules={}, events=[], warnings=[])
    if len({side.ask(RulesQuery())["rules_hash"] for side in sides}) > 1:
        found["warnings"].append("their rules_hash differs, so their genesis or one of their upgrades does")
    if found["agree"]:
        return found
    height = found["height"] = heights[bisect_left(heights, True, key=differ)]
    if any(pool["pruned"] and height < pool["first_height"] for pool in pools):
        return found

    first, second = (side.ask(BlockQuery(height=height)) for side in sides)
    ours, theirs = (side.ask(RulesQuery(height=height - 1))["rules"] for side in sides)
    pairs = zip_longest(first.get("events", ()), second.get("events", ()))
    found["events"] = next((list(pair) for pair in pairs if pair[0] != pair[1]), [])
    found["rules"] = {
        key: [ours[key], theirs[key]] for key in ours if ours[key] != theirs[key] and key not in _LOCAL_RULES
    }
    if height == lowest:
        found["cause"] = "genesis"
    elif any(dict(first)[key] != dict(second)[key] for key in ("block_hash", "timestamp", "seed")):
        found["cause"] = "blocks"
    else:
        found["cause"] = "rules" if found["rules"] else "events"
    return found
