"""The fairness test for the Producers page. It uses floats, so a thread keeps it, and not the ledger."""

import threading
from collections.abc import Callable

from zbc_apps.analysis.fairness import Fairness, FairnessJson
from zbc_apps.analysis.stats import Totals
from zbc_apps.errors import AppsError, NotFound, log
from zbc_apps.host.module import Module
from zbc_apps.host.reader import Reader
from zbc_apps.protocol.events import EventKind

_PATIENCE_SECONDS = 0.5


class Watch:
    """It works only when it is asked, and goes on from where it stopped. `give_way` is called between blocks."""

    def __init__(self, module: Module, give_way: Callable[[], None]) -> None:
        self._module, self._give_way = module, give_way
        self._lock, self._thread = threading.Lock(), threading.Thread()
        self._start_again()

    def catch_up(self) -> None:
        """It waits a moment at most."""
        with self._lock:
            if not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, name="zbc-apps fairness", daemon=True)
                self._thread.start()
        self._thread.join(_PATIENCE_SECONDS)

    def _start_again(self) -> None:
        self._reader, self._test = self._module.read(), Fairness()
        self.first_height = self._reader.first_height
        self.height = self.first_height - 1
        """The draws up to this block have been counted."""
        self.report: tuple[int, FairnessJson] | None = None
        """The latest, with the height that it reaches."""

    def _run(self) -> None:
        try:
            try:
                self._follow(self._module.read())
            except NotFound:  # pruning has overtaken it
                self._start_again()
                self._follow(self._reader)
        except AppsError as error:
            self.height, self._test = self.first_height - 1, Fairness()
            log.info("the test of producers has stopped: %s", error)

    def _follow(self, reader: Reader) -> None:
        while self.height >= self.first_height and (
            self.height > reader.tip.height or reader.tip_at(self.height) != self._reader.tip_at(self.height)
        ):
            self._count(self.height, -1)
            self.height, self.report = self.height - 1, None
        self._reader = reader
        while self.height < reader.tip.height:
            self._count(self.height + 1, 1)
            self.height += 1
        if self.report is None or self.report[0] != self.height:
            self.report = self.height, self._test.report(self._give_way)

    def _count(self, height: int, sign: int) -> None:
        self._give_way()
        for event in self._reader.events(height, accounts=False):
            if event.kind is EventKind.DRAWN:
                bet = self._reader.bet(event.app_id)
                self._test.add(bet, Totals.of(bet, sign))
