"""What has been done to a ledger since it was opened: counted for metrics, and logged."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter

from zbc_apps.errors import InvalidBlock, log
from zbc_apps.ledger.journal import Settled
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


class Activity:
    def __init__(self) -> None:
        self._counts = Counter(dict.fromkeys(COUNTERS, 0))
        self._insolvent: set[int] = set()
        self._lock = threading.Lock()

    def counters(self) -> dict[str, int]:
        with self._lock:
            return dict(self._counts)

    def count(self, name: str, amount: int = 1) -> None:
        with self._lock:
            self._counts[name] += amount

    def committed(self, settled: Settled) -> None:
        block = settled.block
        self.count("blocks_committed")
        for kind, count in Counter(map(_KIND, settled.events)).items() if settled.events else ():
            self.count(_EVENT_COUNTERS[kind], count)
        log.info("committed block %d with %d events, root %s", block.height, len(settled.events), block.root.hex())
        for token, pool in settled.pools.items():
            if pool.owed <= pool.balance:
                self._insolvent.discard(token)
            elif token not in self._insolvent:
                self._insolvent.add(token)
                log.warning(
                    "token %d owes %d at block %d, above its balance of %d",
                    token,
                    pool.owed,
                    block.height,
                    pool.balance,
                )

    def rolled_back(self, tip: int, height: int) -> None:
        if height < tip:
            self.count("rollbacks")
            self.count("blocks_undone", tip - height)
            log.info("rolled back from block %d to block %d", tip, height)

    def pruned(self, blocks: int) -> None:
        if blocks:
            self.count("blocks_pruned", blocks)
            log.info("pruned %d blocks", blocks)

    def invalid_block(self, error: InvalidBlock) -> None:
        self.count("invalid_blocks")
        log.warning("%s", error)

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            yield
        except InvalidBlock as error:
            self.invalid_block(error)
            raise
