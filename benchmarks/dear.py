"""The dearest blocks that a bettor can arrange. At ten times the size, each item may cost at most 1.3 times as much."""

import json
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks import workloads
from benchmarks.common import LEDGER, RELEASE, fresh, released, report
from benchmarks.measure import seconds
from benchmarks.workloads import DIRECTORY, GENESIS_HASH, PRODUCER, block_time, unproved_block
from zbc_apps import ZBC, Module, Rules, Upgrade
from zbc_apps.chain.signing import sign_bet
from zbc_apps.games.catalogue import BUILT_IN_GAMES
from zbc_apps.games.tickets import Ticket
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.primitives import COIN
from zbc_apps.wire.transaction import encode_transaction, parse_transaction

Work = Callable[[], float]
"""Gives the seconds that it took, and leaves the ledger as it found it."""
Open = Callable[..., Module]

_PAIRS = 5


def _bets(module: Module, count: int, words: str = "crash 1.01", stake: int = COIN, token: int = ZBC) -> list[bytes]:
    """They differ in their signatures, so only a trusted block takes them."""
    now = block_time(module.tip.height + 1)
    bet = sign_bet(workloads.bettors()[0], GENESIS_HASH, words, stake=stake, timestamp=now, token=token)
    return [bet[:-8] + number.to_bytes(8) for number in range(count)]


def _add(module: Module, transactions: Sequence[bytes] = (), owner: bytes = PRODUCER.owner) -> float:
    block = unproved_block(module.tip, transactions, owner)
    return seconds(lambda: module.apply_block(block, trust=True))


def _adding(module: Module, *blocks: Sequence[bytes]) -> Work:
    def work() -> float:
        height, taken = module.tip.height, sum(_add(module, transactions) for transactions in blocks)
        module.rollback(height)
        return taken

    return work


def _undoing(module: Module, blocks: Iterable[Callable[[], Sequence[bytes]]]) -> Work:
    def work() -> float:
        height = module.tip.height
        for transactions in blocks:
            _add(module, transactions())
        return seconds(lambda: module.rollback(height))

    return work


def _paying_a_backlog(opened: Open, debts: int) -> Work:
    """With a window of one block, no stake counts by its draw. The upgrade then lets the pool pay."""
    module = opened(Rules(envelope_window=1), upgrades=[Upgrade(4, envelope="none")])
    for transactions in (_bets(module, debts), [], []):
        _add(module, transactions)
    return _adding(module, [])


def _many_tokens(opened: Open, tokens: int) -> Work:
    module = opened(Rules(envelope_window=1, loss_limit_basis_points=2000), pool=dict.fromkeys(range(tokens), 10**12))
    return _adding(module, [_bets(module, 1, token=token)[0] for token in range(tokens)], [], [], [])


def _many_accounts(opened: Open, count: int) -> Work:
    accounts = [bytes(4) + number.to_bytes(32) for number in range(count)]
    module = opened(balances={account: {ZBC: 10 * COIN} for account in accounts})
    head, tail = parse_transaction(_bets(module, 1)[0])
    return _adding(module, [encode_transaction(head._replace(sender=each), tail) for each in accounts], [], [])


def _large_messages(opened: Open, count: int) -> Work:
    module, message = opened(), bytes(250 * 1024)
    parsed = map(parse_transaction, _bets(module, count))
    return _adding(module, [encode_transaction(head, tail._replace(message=message)) for head, tail in parsed], [], [])


def _deep_rollback(opened: Open, depth: int) -> Work:
    module = opened()
    return _undoing(module, [lambda: _bets(module, 20)] * depth)


def _undoing_deferred_draws(opened: Open, blocks: int) -> Work:
    module = opened()
    for _ in range(blocks):
        _add(module, _bets(module, 500), workloads.bettors()[0].account)
    return _undoing(module, [list])


def _compare(work: str, prepare: Callable[[Open, int], Work], usual: int) -> None:
    def opener(size: int) -> Open:
        return lambda rules=None, **changes: stack.enter_context(
            Module(fresh(DIRECTORY / f"dear-{size}"), replace(workloads.genesis(rules), **changes))
        )

    with ExitStack() as stack:
        small, large = (prepare(opener(size), size) for size in (usual, 10 * usual))
        pairs = [(small(), large()) for _ in range(_PAIRS)]
    less, more = map(median, zip(*pairs, strict=True))
    detail = f"{more:.2f} s for {10 * usual:,}; {less:.2f} s for {usual:,}"
    report(work, median(more / less / 10 for less, more in pairs), "<= 1.3", detail)


def bench_tenfold() -> None:
    _compare("paying off a backlog, for each debt", _paying_a_backlog, 40_000)
    _compare("a bet in each of many tokens", _many_tokens, 1000)
    _compare("a bet from each of many accounts", _many_accounts, 1000)
    _compare("bets with messages of 250 KiB", _large_messages, 50)
    _compare("a deep rollback, for each block", _deep_rollback, 144)
    _compare("undoing a draw deferred from many blocks", _undoing_deferred_draws, 10)


def bench_old_debt() -> None:
    """A stake of one unit in each window has the debt paid one unit in every block."""
    genesis = workloads.genesis(Rules(resolve_delay=100, envelope_window=100, rollback_depth=10))
    with (
        Module(fresh(LEDGER), genesis, keep=10) as owing,
        Module(fresh(DIRECTORY / "clear"), genesis, keep=10) as clear,
    ):
        _add(owing, _bets(owing, 1))
        _add(clear)
        pairs = [
            [
                _add(module, _bets(module, 1, "lottery 0", stake=1) if height % 100 == 1 else [])
                for module in (owing, clear)
            ]
            for height in range(2, 10_001)
        ][-500:]
        instalments = max(len(bet.instalments) for bet in owing.read().bets(status="owed"))
    slow, fast = (1000 * median(times) for times in zip(*pairs, strict=True))
    detail = f"{slow:.2f} ms after {instalments:,} instalments; {fast:.2f} ms"
    report("pruned, empty block with an old debt against none", median(a / b for a, b in pairs), "<= 1.5", detail)


def bench_deferrals() -> None:
    def run(environment: dict[str, str] | None) -> list[float]:
        command = [sys.executable, Path(__file__).with_name("deferring.py"), fresh(LEDGER)]
        return json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)

    pairs = [(run(None), run(released())) for _ in range(3)]
    for index, (what, target, unit) in enumerate((("time", "<= 0.5", "s"), ("undo data", "<= 0.1", "bytes"))):
        ours, theirs = (median(each[index] for each in side) for side in zip(*pairs, strict=True))
        ratio = median(new[index] / old[index] for new, old in pairs)
        detail = f"{round(ours, 2):,} against {round(theirs, 2):,} {unit}"
        report(f"deferring 160,000 again, {what} against {RELEASE}", ratio, target, detail)


def bench_games() -> None:
    def cpu_seconds(ticket: Ticket) -> float:
        def draws() -> list[int]:
            return [ticket.winnings(10**10, bytes(64), app_id) for app_id in range(100)]

        return min(timeit.repeat(draws, timer=time.process_time, number=1, repeat=7))

    dice = parse_ticket("dice under", 100)
    for name, game in BUILT_IN_GAMES.items():
        slowest = max((Ticket(name, wager, 100) for wager in list(game.wagers.values())[:40]), key=cpu_seconds)
        ratio = median(cpu_seconds(slowest) / cpu_seconds(dice) for _ in range(_PAIRS))
        report(f"100 plays of {name} against dice", ratio, "<= 3", slowest.name)
