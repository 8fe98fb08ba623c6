"""Costs that once grew faster than their input. At ten times the size, each may take twelve times the CPU."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks import workloads
from benchmarks.common import LEDGER, ZBC_APPS, fresh, replay, report
from benchmarks.measure import cpu_seconds, run_watched, seconds
from benchmarks.workloads import DIRECTORY, GENESIS_HASH, block_time, chain_file, unproved_block
from zbc_apps import Module, Rules
from zbc_apps.chain.chain_files import write_chain
from zbc_apps.chain.signing import sign_bet
from zbc_apps.cli.main import run
from zbc_apps.wire.primitives import COIN


def _bets(count: int, height: int, words: str = "coin heads", stake: int = COIN, tokens: bool = False) -> list[bytes]:
    bettor, time = workloads.bettors()[0], block_time(height)
    return [
        sign_bet(bettor, GENESIS_HASH, words, stake=stake + number, timestamp=time, token=number * tokens)
        for number in range(count)
    ]


def _command_cpu(*arguments: object) -> float:
    """In this process, so that starting Python does not hide the work."""
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        return cpu_seconds(lambda: _succeed(list(map(str, arguments))))


def _succeed(arguments: list[str]) -> None:
    if run(arguments):
        raise RuntimeError(f"{arguments} failed")


def _compare(work: str, cost: Callable[[int], float], small: int, large: int, target: str = "<= 12") -> None:
    less, more = cost(small), cost(large)
    report(work, more / less, target, f"{more * 1000:,.1f} ms at {large:,}; {less * 1000:,.1f} ms at {small:,}")


def _listing_with_own_producer(blocks: int) -> float:
    with Module(fresh(LEDGER), workloads.genesis()) as module:
        for height in range(1, blocks + 1):
            module.apply_block(unproved_block(module.tip, _bets(1, height), workloads.bettors()[0].account), trust=True)
    return _command_cpu("bets", "--db", LEDGER) + _command_cpu("stats", "--db", LEDGER)


def _pool_with_tokens(tokens: int) -> float:
    genesis = replace(workloads.genesis(Rules(envelope_window=3)), pool=dict.fromkeys(range(tokens), 10**12))
    with Module(fresh(LEDGER), genesis) as module:
        for transactions in (_bets(tokens, 1, tokens=True), [], []):
            module.apply_block(unproved_block(module.tip, transactions), trust=True)
    return _command_cpu("pool", "--db", LEDGER)


def _quote_with_delay(delay: int) -> float:
    Module(fresh(LEDGER), workloads.genesis(Rules(resolve_delay=delay))).close()
    return _command_cpu("quote", "slots", "--db", LEDGER)


def _bench_deferrals() -> None:
    genesis, blocks, path = workloads.genesis(), [], DIRECTORY / "deferred.jsonl"
    for height in range(1, 403):
        parent = blocks[-1].header if blocks else genesis
        blocks.append(unproved_block(parent, _bets(5000 * (height == 1), 1), workloads.bettors()[0].account))
    write_chain(path, genesis, blocks)
    for flags in ([], ["--events", os.devnull]):
        peak = replay(path, "--trust", *flags).peak_bytes / 1e6
        report(f"peak MB, 5,000 bets deferred{', --events' * bool(flags)}", peak, "<= 300", "for 400 blocks")


def _bench_backlog() -> None:
    """Nearly every bet wins a little more than the net envelope can pay, so debts are made and paid off all along."""

    def add(module: Module) -> float:
        height = module.tip.height + 1
        block = unproved_block(module.tip, _bets(10 if height > 1 else 2000, height, "crash 1.01"))
        return seconds(lambda: module.apply_block(block, trust=True))

    genesis = workloads.genesis(Rules(envelope="net", envelope_window=1))
    with Module(fresh(LEDGER), genesis) as old, Module(fresh(DIRECTORY / "young"), genesis) as young:
        for module in [old] * 6000 + [young] * 100:
            add(module)
        pairs = [(add(old), add(young)) for _ in range(500)]
        debts = old.read().pool().debts
    late, early = map(median, zip(*pairs, strict=True))
    detail = f"{late * 1000:.2f} ms against {early * 1000:.2f} ms, with {debts:,} debts"
    report("block 6,000 of a backlog against block 100", median(a / b for a, b in pairs), "<= 1.25", detail)


def _bench_history() -> None:
    ledgers: dict[int, Path] = {}
    for bets in (20_000, 200_000):
        replay(chain_file(bets // workloads.BETS_PER_BLOCK), "--trust")
        ledgers[bets] = LEDGER.rename(fresh(DIRECTORY / f"ledger-{bets}"))
    for words, target in (
        ("bets --json", "<= 12"),
        ("stats --by account", "<= 12"),
        ("audit", "<= 12"),
        ("bets --status pending", "<= 1.5"),
        ("bets --status owed", "<= 1.5"),
    ):
        _compare(words, lambda bets, words=words: _command_cpu(*words.split(), "--db", ledgers[bets]), *ledgers, target)
    less, more = (run_watched([ZBC_APPS, "bets", "--json", "--db", each]).peak_bytes / 1e6 for each in ledgers.values())
    report("peak MB, bets --json at 200,000", more, "<= 150", f"{less:.0f} MB at 20,000; LevelDB maps its files")


def bench_growth() -> None:
    _compare("bets and stats, every draw deferred", _listing_with_own_producer, 200, 2000)
    _compare("pool, with tokens leaving the window", _pool_with_tokens, 100, 1000)
    _compare("quote, by resolve_delay", _quote_with_delay, 2, 1_000_000, "<= 2")
    _compare(
        "risk, by trials", lambda trials: _command_cpu("risk", "--trials", trials, "--blocks", 2), 100_000, 1_000_000
    )
    _bench_deferrals()
    _bench_backlog()
    _bench_history()
