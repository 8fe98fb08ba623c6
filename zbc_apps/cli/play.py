"""`play aliquot`: the terminal around the pure table."""

import os
import random
import select
import sys
import termios
import time
import tty
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import TypeVar

import click

from zbc_apps.cli.output import bar, labelled
from zbc_apps.errors import InputError
from zbc_apps.fair.aliquot_table import AUTO_COLLECTS, STAKES, Round, Table
from zbc_apps.games.aliquot import ROUNDS, STEPS, WEIGHTS, blocks, credit, divisor_sum, score

Choice = TypeVar("Choice")

_HOME, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"
_ENTER_SCREEN, _LEAVE_SCREEN = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
_QUIT_KEYS = ("q", "\x04", "")
_FULL_BAR_QUOTE = 4
_HELP = "[enter] start   [space] collect   [s] stake   [w] weight   [a] auto-collect   [r] reset   [q] quit"


@click.group()
def play() -> None:
    """Games for play coins."""


@play.command()
@click.option(
    "--interval", type=click.FloatRange(0.001, 3600), default=0.8, show_default=True, help="Seconds between reveals."
)
@click.option("--seed", type=int, help="Repeat the same rounds; by default they come from the system's random source.")
def aliquot(interval: float, seed: int | None) -> None:
    """Twelve bits are revealed one by one. Collect the live quote whenever you like; every policy returns 97%."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("play needs a terminal")
    bits = random.SystemRandom() if seed is None else random.Random(seed)
    table, message = Table(interval), ""
    with _full_screen(), suppress(KeyboardInterrupt):
        while True:
            sys.stdout.write(
                _HOME + "".join(f"{line}{_CLEAR_LINE}\n" for line in _screen(table, message)) + _CLEAR_BELOW
            )
            sys.stdout.flush()
            key = _read_key(None if table.next_reveal is None else max(0, table.next_reveal - time.monotonic()))
            if key in _QUIT_KEYS:
                break
            now = time.monotonic()
            table, message = table.advance(now), message if key is None else ""
            try:
                table = _press(table, key, now, bits)
            except InputError as refusal:
                message = f"{str(refusal).capitalize()}."
    click.echo(f"You leave with {table.collect(time.monotonic()).balance:,} play coins.")


def _press(table: Table, key: str | None, now: float, bits: random.Random) -> Table:
    match key:
        case "\n" | "\r":
            return table.start(0 if table.round else bits.randrange(ROUNDS), now)
        case " " | "c":
            return table.collect(now)
        case "s":
            return table.choose(stake=_after(table.stake, STAKES))
        case "w":
            return table.choose(weight=_after(table.weight, WEIGHTS))
        case "a":
            return table.choose(auto_collect=_after(table.auto_collect, AUTO_COLLECTS))
        case "r":
            return table.reset()
    return table


def _after(current: Choice, choices: Iterable[Choice]) -> Choice:
    ring = list(choices)
    return ring[(ring.index(current) + 1) % len(ring)]


def _screen(table: Table, message: str) -> list[str]:
    lock = " (locked)" if table.round else ""
    settings = labelled(
        ("Balance", f"{table.balance:,} play coins, carry {_cut(table.carry)}"),
        ("Stake", f"{table.stake}{lock}"),
        ("Weight", table.weight + lock),
        ("Auto-collect", table.auto_collect + lock),
    )
    board = ["Press enter to start a round."]
    if table.round:
        offer, _ = credit(table.stake, table.round.quote, table.carry)
        board = [*_board(table.round), "", f"Collect now for {offer}."]
    elif table.settled:
        ended, paid = table.settled
        verdict = (
            f"Collected {paid} at step {ended.step}." if ended.quote else "The quote fell to zero: nothing is paid."
        )
        board = [*_board(ended), "", verdict]
    rules = "Three 4-bit blocks give a, b, c. The score is |u(a) - 2u(b) + u(c)|; u sums proper divisors."
    return ["ALIQUOT", rules, "", *settings, "", *board, "", message, _HELP]


def _board(shown: Round) -> list[str]:
    digits = f"{shown.bits:0{STEPS}b}"[: shown.step].ljust(STEPS, ".")
    known = [f"u({number}) = {divisor_sum(number)}" for number in blocks(shown.bits)[: shown.step // 4]]
    if shown.step == STEPS:
        known.append(f"score {score(shown.bits)}")
    return labelled(
        ("Bits", f"{digits[:4]} {digits[4:8]} {digits[8:]}   step {shown.step} of {STEPS}"),
        ("Blocks", ", ".join(known)),
        (
            "Live quote",
            f"{_cut(shown.quote)}x {bar(float(min(shown.quote, Fraction(_FULL_BAR_QUOTE))), _FULL_BAR_QUOTE)}",
        ),
    )


def _cut(value: Fraction) -> str:
    """Truncated, so that a quote never shows a threshold that it has not reached."""
    return f"{int(value * 1000) / 1000:.3f}"


def _read_key(timeout: float | None) -> str | None:
    """None if the time runs out; empty if the terminal has gone."""
    if not select.select([sys.stdin], [], [], timeout)[0]:
        return None
    return os.read(sys.stdin.fileno(), 1).decode(errors="replace").lower()


@contextmanager
def _full_screen() -> Iterator[None]:
    saved = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    sys.stdout.write(_ENTER_SCREEN)
    try:
        yield
    finally:
        sys.stdout.write(_LEAVE_SCREEN)
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, saved)
