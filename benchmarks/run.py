"""`make bench`: each speed as a ratio to a baseline measured in the same run.

Name sections to run only those: `python -m benchmarks.run replay live`.
"""

import sys
import time
import timeit
from statistics import median

from benchmarks import growth, operating, workloads
from benchmarks.common import LEDGER, ZBC_APPS, disk_bytes, fresh, replay, report
from benchmarks.measure import command_seconds, proof_rate, seconds, signature_rate
from benchmarks.workloads import BETS_PER_BLOCK, DIRECTORY, PRODUCER, block_time, chain_file
from zbc_apps import Module, Rules
from zbc_apps.chain.signing import sign_bet
from zbc_apps.games.catalogue import BUILT_IN_GAMES
from zbc_apps.games.draw import splitmix64, splitmix64_in_lanes
from zbc_apps.games.tickets import Ticket
from zbc_apps.host.inspector import available_cores
from zbc_apps.ledger.binding import plyvel
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.amounts import COIN

BLOCKS_A_YEAR = 2_100_000
DEBTS = 100_000


def bench_replay() -> None:
    bets, runs = 200 * BETS_PER_BLOCK, {}
    for bank, suffix in ((False, ""), (True, ", built-in bank")):
        for work, flags, target in (("verified replay", [], ">= 1.0"), ("replay --trust", ["--trust"], ">= 1.8")):
            run = runs[work + suffix] = replay(chain_file(200, bank=bank), *flags)
            v, rate = signature_rate(), bets / run.seconds
            report(f"{work}{suffix}, in V", rate / v, target, f"{rate:,.0f} bets/s; V = {v:,.0f}/s")
    many, single = replay(chain_file(200, plays=100), "--trust"), runs["replay --trust"]
    detail = f"{many.seconds:.2f} s against {single.seconds:.2f} s"
    report("100-play bets against single, --trust", many.seconds / single.seconds, "<= 2.5", detail)


def bench_empty() -> None:
    chain = chain_file(20_000, bets=0)
    baseline, rate = proof_rate(), 20_000 / replay(chain, repeats=3).seconds
    detail = f"{rate:,.0f} blocks/s against {baseline:,.0f} proofs/s; a year in {BLOCKS_A_YEAR / rate / 60:.0f} min"
    report("empty blocks against plain VRF verification", rate / baseline, ">= 2.3", detail)


def bench_live() -> None:
    blocks, cold, warm = list(workloads.blocks(workloads.genesis(), range(1, 41))), [], []
    for times in (cold, warm) * 5:
        with Module(fresh(LEDGER), workloads.genesis()) as module:
            taken = []
            for block in blocks:
                if times is warm:
                    module.pick(block.transactions, block.header.timestamp)
                taken.append(seconds(lambda block=block: module.apply_block(block)))
        times.append(median(taken))
    baseline = BETS_PER_BLOCK / signature_rate()
    detail = f"{min(cold) * 1000:.1f} ms against {baseline * 1000:.1f} ms; {min(warm) * 1000:.1f} ms after the mempool"
    report("live block against 500 verifications", min(cold) / baseline, "<= 1.25", detail)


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
    small, large = replay(chain_file(200)), replay(chain_file(2000), repeats=2)
    detail = f"{large.seconds:.1f} s against {small.seconds:.1f} s"
    report("time a bet, 1,000,000 against 100,000", large.seconds / 10 / small.seconds, "<= 1.25", detail)
    v, rate = signature_rate(), 2000 * BETS_PER_BLOCK / large.seconds
    report("verified replay of 1,000,000, in V", rate / v, ">= 1.0", f"{rate:,.0f} bets/s; V = {v:,.0f}/s")
    disk = disk_bytes(LEDGER) / (2000 * BETS_PER_BLOCK)
    report(
        "peak MB over all processes, 1,000,000 bets",
        large.peak_bytes / 1e6,
        "<= 300",
        f"{disk:.0f} bytes of disk a bet",
    )
    with Module(LEDGER) as module:
        app_id = next(module.read().bets(first=1000)).app_id
    commands = {
        "baseline": [sys.executable, "-c", f"import nacl.bindings, {plyvel.__name__}"],
        "--help": [ZBC_APPS, "--help"],
        "bet": [ZBC_APPS, "bet", app_id, "--db", LEDGER],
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


def bench_games() -> None:
    def cpu_seconds(ticket: Ticket) -> float:
        def draws() -> list[int]:
            return [ticket.winnings(10**10, bytes(64), app_id) for app_id in range(100)]

        return min(timeit.repeat(draws, timer=time.process_time, number=1, repeat=7))

    dice = parse_ticket("dice under", 100)
    for name, game in BUILT_IN_GAMES.items():
        slowest = max((Ticket(name, wager, 100) for wager in list(game.wagers.values())[:40]), key=cpu_seconds)
        report(f"100 plays of {name} against dice", cpu_seconds(slowest) / cpu_seconds(dice), "<= 3", slowest.name)


SECTIONS = {
    "games": bench_games,
    "words": bench_words,
    "replay": bench_replay,
    "empty": bench_empty,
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
    signature_rate()
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
