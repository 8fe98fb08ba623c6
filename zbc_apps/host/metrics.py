"""Counters and gauges for a host's monitoring."""

from dataclasses import dataclass

from zbc_apps.host.quotes import PoolStatus


@dataclass(frozen=True, slots=True)
class Metrics:
    counters: dict[str, int]
    """Since the ledger was opened. A step in the host's batch counts when it is put there."""
    gauges: dict[str, int]
    pools: list[PoolStatus]
