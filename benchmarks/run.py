"""`make bench`: each speed as a ratio to a baseline measured in the same run.

Name sections to run only those: `python -m benchmarks.run replay live`.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks import dear, growth, operating, workloads
from benchmarks.common import LEDGER, RELEASE, ZBC_APPS, disk_bytes, fresh, released, replay, report
from benchmarks.measure import Run, beside, command_seconds, proof_rate, seconds, signature_rate
from benchmarks.workloads import BETS_PER_BLOCK, DIRECTORY, PRODUCER, block_time, chain_file
from zbc_apps import Module, Rules
from zbc_apps.chain.signing import sign_bet
from zbc_apps.games.draw import splitmix64, splitmix64_in_lanes
from zbc_apps.host.inspector import available_cores
from zbc_apps.ledger.binding import plyvel
from zbc_apps.wire.primitives import COIN

_PAIRS = 5
DEBTS = 100_000


def _replay_row(
    work: str, items: int, chain: Path, flags: list[str], baseline: Callable[[], float], target: str
) -> None:
    runs = [beside(baseline, lambda: replay(chain, *flags).seconds) for _ in range(_PAIRS)]
    taken, rate = map(median, zip(*runs, strict=True))
    ratios = sorted(items / taken / rate for taken, rate in runs)
    detail = f"{items / taken:,.0f}/s against {rate:,.0f}/s; {ratios[0]:.2f} to {ratios[-1]:.2f}"
    report(work, median(ratios), target, detail)


def bench_replay() -> None:
    bets, plain, banked = 200 * BETS_PER_BLOCK, chain_file(200), chain_file(200, bank=True)
    _replay_row("verified replay against two threads verifying", bets, plain, [], lambda: signature_rate(2), ">= 0.7")
    _replay_row("replay --trust, in V", bets, plain, ["--trust"], signature_rate, ">= 2.2")
    _replay_row("replay --trust with the built-in bank, in V", bets, banked, ["--trust"], signature_rate, ">= 1.8")
    pairs = [[replay(each, "--trust").seconds for each in (chain_file(200, plays=100), plain)] for _ in range(3)]
    report("100-play bets against single, --trust", median(many / single for many, single in pairs), "<= 2.5", "")


def bench_empty() -> None:
    _replay_row(
        "empty blocks against plain VRF verification", 20_000, chain_file(20_000, bets=0), [], proof_rate, ">= 2.3"
    )


def bench_release() -> None:
    """The two are close, so it takes many short pairs. They take turns at going first."""
    works = {
        "verified replay": (chain_file(100),),
        "replay --trust": (chain_file(100), "--trust"),
        "replay --trust with the bank": (chain_file(100, bank=True), "--trust"),
        "empty blocks": (chain_file(6000, bets=0),),
    }
    for work, arguments in works.items():
        ratios = []
        for turn in range(3 * _PAIRS):
            order = (True, False) if turn % 2 else (False, True)
            taken = {is_ours: replay(*arguments, environment=None if is_ours else released()) for is_ours in order}
            ratios.append(taken[True].seconds / taken[False].seconds)
        report(f"{work}, time against {RELEASE}'s", median(ratios), "<= 1", f"{min(ratios):.2f} to {max(ratios):.2f}")


def bench_live() -> None:
    def median_block(is_warm: bool) -> float:
        with Module(fresh(LEDGER), workloads.genesis()) as module:
            taken = []
            for block in blocks:
                if is_warm:
                    module.pick(block.transactions, block.header.timestamp)
                taken.append(seconds(lambda block=block: module.apply_block(block)))
        return median(taken)

    blocks = list(workloads.blocks(workloads.genesis(), range(1, 41)))
    runs = [beside(signature_rate, lambda: median_block(is_warm=False)) for _ in range(_PAIRS)]
    cold, warm = median(taken for taken, _ in runs), median_block(is_warm=True)
    detail = f"{cold * 1000:.0f} ms; {warm * 1000:.0f} ms after the mempool"
    ratio = median(taken * rate / BETS_PER_BLOCK for taken, rate in runs)
    report("live block against 500 verifications", ratio, "<= 1.5", detail)


def bench_switch() -> None:
    """Both ledgers end on the same three blocks; one must first undo three others."""
    genesis, ratios = workloads.genesis(), []
    *common, first, second, third = workloads.blocks(genesis, range(1, 14))
    loser = list(workloads.blocks(common[-1].header, range(21, 24)))

    def switch(module: Module) -> None:
        branch = module.branch(common[-1].header.height)
        for block in (first, second, third):
            branch.apply_block(block)
        branch.switch()

    for _ in range(7):
        with Module(fresh(LEDGER), genesis) as forked, Module(fresh(DIRECTORY / "clear"), genesis) as straight:
            for module, blocks in ((forked, [*common, *loser]), (straight, common)):
                for block in blocks:
                    module.apply_block(block, trust=True)
            applied = seconds(lambda: [straight.apply_block(block) for block in (first, second, third)])
            ratios.append(seconds(lambda: switch(forked)) / applied)
    report("a switch of three blocks against applying them", median(ratios), "<= 2", f"{applied * 1000:.0f} ms")


def bench_debts() -> None:
    """With a one-block window, a block without bets pays nothing, so its winners all become debts."""
    genesis = workloads.genesis(Rules(envelope_window=1))
    bettor = workloads.bettors()[0]
    with Module(fresh(LEDGER), genesis) as indebted, Module(fresh(DIRECTORY / "clear"), workloads.genesis()) as clear:
        stakes = range(200 * COIN, 200 * COIN + DEBTS * 11 // 10)  # about the size of a mean win
        bets = [sign_bet(bettor, genesis.genesis_hash, "crash 1.01", stake=stake, timestamp=0) for stake in stakes]
        for height, transactions in enumerate([bets, [], []], 1):
            for module in (indebted, clear):
                module.apply_block(PRODUCER.produce(module.tip, block_time(height), transactions), trust=True)
        times: dict[Module, list[float]] = {indebted: [], clear: []}
        for block in list(workloads.blocks(indebted.tip, range(4, 104))):
            for module, taken in times.items():
                taken.append(seconds(lambda module=module, block=block: module.apply_block(block)))
        debts = [module.read().pool().debts for module in times]
    slow, fast = map(median, times.values())
    detail = f"{slow * 1000:.1f} ms with {debts[0]:,} debts; {fast * 1000:.1f} ms with {debts[1]:,}"
    report("live block with debts against none", slow / fast, "<= 1.25", detail)


def bench_scale() -> None:
    def replay_large() -> Run:
        run = replay(chain)
        LEDGER.rename(ledger)
        return run

    chain, ledger = chain_file(2000), fresh(DIRECTORY / "large")
    large, small = beside(lambda: replay(chain_file(200)).seconds, replay_large)
    detail = f"{large.seconds:.1f} s against {small:.1f} s"
    report("time a bet, 1,000,000 against 100,000", large.seconds / 10 / small, "<= 1.25", detail)
    disk = disk_bytes(ledger) / (2000 * BETS_PER_BLOCK)
    report(
        "peak MB over all processes, 1,000,000 bets",
        large.peak_bytes / 1e6,
        "<= 300",
        f"{disk:.0f} bytes of disk a bet",
    )
    with Module(ledger) as module:
        app_id = next(module.read().bets(first=1000)).app_id
    commands = {
        "baseline": [sys.executable, "-c", f"import nacl.bindings, {plyvel.__name__}"],
        "--help": [ZBC_APPS, "--help"],
        "bet": [ZBC_APPS, "bet", app_id, "--db", ledger],
    }
    rounds = [{name: command_seconds(command) for name, command in commands.items()} for _ in range(30)]
    taken = {name: min(each[name] for each in rounds) for name in commands}
    for name in ("--help", "bet"):
        detail = f"{taken[name] * 1000:.0f} ms against {taken['baseline'] * 1000:.0f} ms"
        report(f"{name} against importing nacl and plyvel", taken[name] / taken["baseline"], "<= 4", detail)


def bench_words() -> None:
    plain, lanes = (
        min(seconds(lambda form=form: [form(state, 99) for state in range(2000)]) for _ in range(5))
        for form in (splitmix64, splitmix64_in_lanes)
    )
    report("splitmix64 in lanes against the plain loop", plain / lanes, ">= 2", "99 words")


SECTIONS = {
    "games": dear.bench_games,
    "tenfold": dear.bench_tenfold,
    "old-debt": dear.bench_old_debt,
    "deferrals": dear.bench_deferrals,
    "words": bench_words,
    "replay": bench_replay,
    "empty": bench_empty,
    "release": bench_release,
    "live": bench_live,
    "switch": bench_switch,
    "debts": bench_debts,
    "growth": growth.bench_growth,
    "pruning": operating.bench_pruning,
    "scale": bench_scale,
    "explorer": operating.bench_explorer,
}

if __name__ == "__main__":
    print(f"{available_cores()} cores, Python {sys.version.split()[0]}")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
