"""What pruning costs and saves, and how the explorer stands up to a million bets."""

import re
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import mean, median

from benchmarks import workloads
from benchmarks.common import LEDGER, ZBC_APPS, disk_bytes, fresh, replay, report
from benchmarks.measure import seconds
from benchmarks.workloads import BETS_PER_BLOCK, chain_file, unproved_block
from zbc_apps import Module, Rules
from zbc_apps.node.devnet import Devnet
from zbc_apps.node.host import Host
from zbc_apps.node.mempool import Mempool
from zbc_apps.tools import bet_stats, format_address, sign_bet

_KEEP = 1440
_STAGE = 50_000


def bench_pruning() -> None:
    for work, chain, keep in (
        ("bets", chain_file(200, depth=10), 10),
        ("empty blocks", chain_file(20_000, bets=0), _KEEP),
    ):
        rounds = [[replay(chain, *flags).seconds for flags in ([], ["--keep", str(keep)])] for _ in range(3)]
        plain, pruned = map(median, zip(*rounds, strict=True))
        report(
            f"verified replay of {work}, with --keep",
            median(pruned / plain for plain, pruned in rounds),
            "<= 1.15",
            f"{pruned:.2f} s against {plain:.2f} s",
        )
    _bench_pruned_size()
    _bench_bytes_per_bet()


def _bench_pruned_size() -> None:
    """One block in a hundred has a bet. The size is taken as the node runs, with no compaction asked for.

    It rises and falls with LevelDB's log, and a peak would depend on catching a flush, so the means are compared.
    """
    stages: list[list[int]] = [[], [], [], []]
    with Module(fresh(LEDGER), workloads.genesis(), keep=_KEEP) as module:
        for height in range(1, 4 * _STAGE + 1):
            module.apply_block(
                unproved_block(module.tip, workloads.signed_bets(height, 1) if height % 100 == 0 else []), trust=True
            )
            if height % 200 == 0:
                stages[(height - 1) // _STAGE].append(disk_bytes(LEDGER))
        module.prune(_KEEP)
    means = list(map(mean, stages))
    detail = (
        f"means of {', '.join(f'{each / 1e6:.0f}' for each in means)} MB; at most {max(map(max, stages)) / 1e6:.0f}"
    )
    detail += f"; {disk_bytes(LEDGER) / 1e6:.1f} compacted"
    report("pruned size, block 200,000 against 100,000", means[3] / means[1], "<= 1.1", detail)


def _bench_bytes_per_bet() -> None:
    """Enough empty blocks follow for every bet to be pruned, and its hash to expire."""
    sizes = []
    for blocks in (0, 200):
        with Module(fresh(LEDGER), workloads.genesis(Rules(rollback_depth=10)), keep=10) as module:
            for block in workloads.blocks(module.tip, range(1, blocks + 1)):
                module.apply_block(block, trust=True)
            for _ in range(500):
                module.apply_block(unproved_block(module.tip), trust=True)
            module.prune(10)
        sizes.append(disk_bytes(LEDGER))
    report(
        "bytes of disk for a pruned bet", (sizes[1] - sizes[0]) / (200 * BETS_PER_BLOCK), "<= 40", "over 100,000 bets"
    )


@contextmanager
def _exploring(directory: Path) -> Iterator[str]:
    command = [ZBC_APPS, "serve", "--db", directory, "--read-only", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.findall(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


def _page_seconds(blocks: int) -> tuple[float, dict[str, float]]:
    """How long the first page takes, and then each page."""

    def get(path: str) -> bytes:
        with urllib.request.urlopen(url + path) as response:
            return response.read()

    replay(chain_file(blocks), "--trust")
    with _exploring(LEDGER) as url:
        start = time.perf_counter()
        get("/house")
        ready = time.perf_counter() - start
        while b"still being counted" in get("/producers"):
            time.sleep(0.5)
        paths = {"home": "/", "account": f"/accounts/{format_address(workloads.bettors()[0].account)}"}
        paths |= {"house": "/house", "producers": "/producers"}
        return ready, {
            name: median(seconds(lambda path=path: get(path)) for _ in range(9)) for name, path in paths.items()
        }


def bench_explorer() -> None:
    (_, small), (ready, large) = _page_seconds(200), _page_seconds(2000)
    for name, taken in large.items():
        detail = f"{taken * 1000:.0f} ms; the first page took {ready:.1f} s"
        report(f"{name} page, 1,000,000 bets against 100,000", taken / small[name], "<= 3", detail)
    _bench_blocks_beside_queries()


def _bench_blocks_beside_queries() -> None:
    def produce() -> float:
        for number in range(100):
            node.submit(
                sign_bet(
                    workloads.bettors()[number],
                    workloads.GENESIS_HASH,
                    "slots",
                    stake=module.tip.height,
                    timestamp=node.now(),
                )
            )
        return seconds(node.produce_block)

    def query() -> None:
        bet_stats(bet for bet, _ in zip(node.giving_way(module.read().bets()), iter(stop.is_set, True), strict=False))

    stop = threading.Event()
    with Host(LEDGER) as module, closing(Mempool(LEDGER)) as mempool:
        node = Devnet(module, mempool)
        quiet = median(produce() for _ in range(9))
        for thread in (threads := [threading.Thread(target=query) for _ in range(2)]):
            thread.start()
        busy = median(produce() for _ in range(9))
        stop.set()
        for thread in threads:
            thread.join()
    report(
        "devnet block beside two long queries",
        busy / quiet,
        "<= 2",
        f"{busy * 1000:.0f} ms against {quiet * 1000:.0f} ms",
    )
