"""What has been done to a ledger since it was opened: counted for metrics, and logged."""

import threading
from collections import Counter
from dataclasses import dataclass
from operator import itemgetter

from zbc_apps.errors import InvalidBlock, log
from zbc_apps.host.quotes import PoolStatus
from zbc_apps.ledger.change import Change
from zbc_apps.ledger.working import BlockEffect
from zbc_apps.protocol.events import EventKind

_EVENT_COUNTERS = {
    EventKind.DEPOSIT: "deposits",
    EventKind.STAKE: "bets_placed",
    EventKind.NOOP: "noops",
    EventKind.DEFERRED: "deferrals",
    EventKind.DRAWN: "bets_drawn",
    EventKind.PAID: "payments",
}
_KIND = itemgetter(0)
COUNTERS = (
    *("blocks_committed", "invalid_blocks", "rollbacks", "blocks_undone", "blocks_pruned", "checks_refused"),
    *_EVENT_COUNTERS.values(),
)


@dataclass(frozen=True, slots=True)
class Metrics:
    counters: dict[str, int]
    """Since the ledger was opened. A step in the host's batch counts when it is put there."""
    gauges: dict[str, int]
    pools: list[PoolStatus]
    rules_hash: bytes


class Activity:
    def __init__(self) -> None:
        self.troubles: dict[str, str] = {}
        """Those that the next block ends."""
        self._counts = Counter(dict.fromkeys(COUNTERS, 0))
        self._insolvent: set[int] = set()
        self._lock = threading.RLock()

    def counters(self) -> dict[str, int]:
        with self._lock:
            return dict(self._counts)

    def count(self, name: str, amount: int = 1) -> None:
        with self._lock:
            self._counts[name] += amount

    def record(self, change: Change) -> None:
        if change.undone:
            self.count("rollbacks")
            self.count("blocks_undone", change.undone)
            log.info("rolled back from block %d to block %d", change.undone_to + change.undone, change.undone_to)
        if change.blocks:
            self.troubles = {}
            self.count("blocks_committed", len(change.blocks))
        for effect in change.blocks:
            self._committed(effect)
        if change.pruned:
            self.count("blocks_pruned", change.pruned)
            log.info("pruned %d blocks", change.pruned)

    def invalid_block(self, error: InvalidBlock) -> None:
        self.count("invalid_blocks")
        log.warning("%s", error)

    def _committed(self, effect: BlockEffect) -> None:
        block = effect.block
        for kind, count in Counter(map(_KIND, effect.events)).items() if effect.events else ():
            self.count(_EVENT_COUNTERS[kind], count)
        log.info("committed block %d with %d events, root %s", block.height, len(effect.events), block.root.hex())
        for token, pool in effect.pools.items():
            if pool.owed <= pool.balance:
                self._insolvent.discard(token)
            elif token not in self._insolvent:
                self._insolvent.add(token)
                message = "token %d owes %d at block %d, above its balance of %d"
                log.warning(message, token, pool.owed, block.height, pool.balance)
