"""`games`, `odds` and `play`: the commands about the games themselves, which need no ledger."""

import os
import random
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import groupby
from typing import Any

import click

from zbc_apps.analysis.odds import Odds, odds_by_game, plinko_table_odds, session_odds
from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import read_text
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, bar, labelled, reporting, show, table, wants_json
from zbc_apps.errors import InputError, VerificationFailed
from zbc_apps.fair.aliquot_table import Round, Table, credit
from zbc_apps.fair.crash_schemes import scheme_odds
from zbc_apps.games.aliquot import DIVISOR_SUMS, ROUNDS, STEPS, blocks, score
from zbc_apps.games.catalogue import BUILT_IN_GAMES, all_games, fingerprint, game_named, installed
from zbc_apps.interop.game_check import CHECKS, check_game

_MOST_ROWS = 40
_HOME, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"
_ENTER_SCREEN, _LEAVE_SCREEN = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
_QUIT_KEYS = ("q", "\x04", "")
_SETTING_KEYS = {"s": "stake", "w": "weight", "a": "auto_collect"}
_FULL_BAR_QUOTE = 4
_HELP = "[enter] start   [space] collect   [s] stake   [w] weight   [a] auto-collect   [r] reset   [q] quit"


@click.group(invoke_without_command=True)
@click.option("--json", is_flag=True, expose_value=False, help="Print one JSON object.")
@click.pass_context
def games(context: click.Context) -> None:
    """List the built-in and installed games, each with the fingerprint that a chain names it by."""
    if context.invoked_subcommand is None:
        context.exit(show(_listing(), wants_json()))


def _listing() -> Report:
    rows, broken = [], dict(installed().broken)
    for name, game in all_games().items():
        try:
            origin = "built-in" if name in BUILT_IN_GAMES else "plug-in"
            rows.append({"name": name, "origin": origin, "bets": len(game.wagers), "fingerprint": fingerprint(game)})
        except InputError as error:
            broken[name] = str(error)
    lines = table([("Game", "Origin", "Bets", "Fingerprint"), *(list(row.values()) for row in rows)], "<<><")
    lines += [f"Unusable: {name}: {why}" for name, why in broken.items()]
    return Report({"games": rows, "broken": broken}, lines)


@games.command()
@click.argument("name")
@reporting
def check(name: str) -> Report:
    """Test that a game uses integers only, is repeatable, keeps within its cap, and pays as its chances say."""
    game = game_named(name)
    failures = check_game(game)
    rows = [("FAILED" if key in failures else "ok", key, failures.get(key, text)) for key, (_, text) in CHECKS.items()]
    summary = {"name": name, "checks": {key: key not in failures for key in CHECKS}, "failures": failures}
    if failures:
        return Report(summary, table(rows, "<<<"), VerificationFailed(f"{name} fails on {', '.join(failures)}"))
    found = fingerprint(game)
    return Report(summary | {"fingerprint": found}, [*table(rows, "<<<"), "", *labelled(("Fingerprint", found))])


@click.command()
@click.argument("words", metavar="[GAME [SELECTION]...]", nargs=-1)
@click.option("--plays", type=int, help="Also price a session of this many equal plays.")
@click.option("--table", "pasted", metavar="TEXT", help="Price these Plinko multipliers; `-` reads standard input.")
@click.option("--scheme", metavar="NAME", help="With `crash TARGET`: price another casino's formula.")
@reporting
def odds(words: tuple[str, ...], plays: int | None, pasted: str | None, scheme: str | None) -> Report:
    """Show the exact odds of a bet, of every bet of a game, or of every game."""
    name = " ".join(words)
    if pasted is not None:
        if name.lower() not in ("", "plinko") or scheme is not None:
            raise InputError("--table goes with `plinko` alone")
        return _bet_report(plinko_table_odds(read_text("-", limit=2**16) if pasted == "-" else pasted), plays)
    if scheme is not None:
        return _bet_report(scheme_odds(name, scheme), plays)
    prices = odds_by_game(name)
    first, *others = (price for game in prices.values() for price in game)
    if not others:
        return _bet_report(first, plays)
    if plays is not None:
        raise InputError("--plays needs one bet, such as `odds coin heads --plays 100`")
    return _table_report(prices)


def _bet_report(price: Odds, plays: int | None) -> Report:
    summary: dict[str, Any] = dict(price.to_json())
    lines = labelled(
        ("Bet", price.name),
        ("Return", f"{summary['rtp']} = {float(price.rtp):.4%}"),
        ("House edge", f"{summary['edge']} = {float(1 - price.rtp):.4%}"),
        ("Deviation", f"{price.deviation:.3f} stakes"),
        ("Losing plays", f"{float(price.loss_probability):.2%}"),
        ("Top prize", f"{_times(price.top_payout)}, once in {float(1 / price.top_probability):,.1f} plays"),
        ("Wait for it", f"median {summary['median_wait']:,} plays; 95% within {summary['wait_95']:,}"),
    )
    likeliest = float(max(chance.probability for chance in price.chances))
    rows = [
        (label, _times(payout), odds, f"{float(odds):.4%}", f"{float(odds * payout):.2%}", bar(float(odds), likeliest))
        for label, odds, payout in price.chances
    ]
    lines += ["", *table([("Outcome", "Pays", "Probability", "", "Return", ""), *rows], "<>>>><")]
    if plays is not None:
        summary["session"] = session_odds(price, plays)
        lines += ["", *_session_lines(summary["session"])]
    return Report(summary, lines)


def _session_lines(session: Json) -> Iterator[str]:
    yield f"After {session['plays']:,} plays, {session['ahead']:.2%} of sessions are ahead."
    yield "Return: 10th percentile {p10:.1%}, median {p50:.1%}, 90th {p90:.1%}.".format(**session)
    if session["grid"]:
        yield f"These are approximate: payouts were placed on a grid of {session['grid']:.2g} stakes."
    likeliest = max(each["probability"] for each in session["histogram"])
    rows = [
        (
            f"{each['from']:.1%}",
            "and up" if each["to"] is None else f"to under {each['to']:.1%}",
            f"{each['probability']:.1%}",
            bar(each["probability"], likeliest),
        )
        for each in session["histogram"]
    ]
    yield ""
    yield from table(rows, "><><")


def _table_report(by_game: Mapping[str, Sequence[Odds]]) -> Report:
    rows: list[tuple[str, ...]] = [("Bet", "Return", "", "Edge", "Deviation", "Top prize", "Once in")]
    bets, notes = [], []
    for game, prices in by_game.items():
        bets += [{key: value for key, value in price.to_json().items() if key != "outcomes"} for price in prices]
        alike = [list(group) for _, group in groupby(prices, lambda price: price.chances)]
        if len(by_game) > 1 and len(alike) > _MOST_ROWS:
            notes += ["", f"`odds {game}` lists all {len(prices)} of that game's bets."]
            alike = [alike[0], *alike[99::100]]
        rows += map(_table_row, alike)
    returns = {bet["rtp"] for bet in bets}
    common = {"rtp": returns.pop()} if len(returns) == 1 else {}
    return Report({"bets": bets} | common, table(rows, "<>>>>>>") + notes)


def _table_row(alike: list[Odds]) -> tuple[str, ...]:
    price = alike[0]
    last = alike[-1].name.partition(" ")[2]
    return (
        price.name + ("" if len(alike) == 1 else f", {last}" if len(alike) == 2 else f" to {last}"),
        str(price.rtp),
        f"{float(price.rtp):.2%}",
        f"{float(1 - price.rtp):.2%}",
        f"{price.deviation:.3f}",
        _times(price.top_payout),
        f"{float(1 / price.top_probability):,.1f}",
    )


def _times(payout: Fraction) -> str:
    return f"{float(payout):,.6f}".rstrip("0").rstrip(".") + "x"


@click.group()
def play() -> None:
    """Games for play coins."""


@play.command()
@click.option(
    "--interval", type=options.FiniteFloat(0.001, 3600), default=0.8, show_default=True, help="Seconds between reveals."
)
@click.option("--seed", type=int, help="Repeat the same rounds; by default they come from the system's random source.")
def aliquot(interval: float, seed: int | None) -> None:
    """Twelve bits are revealed one by one. Collect the live quote whenever you like; every policy returns 97%."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("play needs a terminal")
    bits = random.SystemRandom() if seed is None else random.Random(seed)
    state, message = Table(interval), ""
    with _full_screen(), suppress(KeyboardInterrupt):
        while True:
            lines = "".join(f"{line}{_CLEAR_LINE}\n" for line in _screen(state, message))
            click.echo(_HOME + lines + _CLEAR_BELOW, nl=False)
            key = _read_key(None if state.next_reveal is None else max(0, state.next_reveal - time.monotonic()))
            if key in _QUIT_KEYS:
                break
            now = time.monotonic()
            state, message = state.advance(now), message if key is None else ""
            try:
                state = _press(state, key, now, bits)
            except InputError as refusal:
                message = f"{str(refusal).capitalize()}."
    click.echo(f"You leave with {state.collect(time.monotonic()).balance:,} play coins.")


def _press(state: Table, key: str | None, now: float, bits: random.Random) -> Table:
    if key in ("\n", "\r"):
        return state.start(0 if state.round else bits.randrange(ROUNDS), now)
    if key in (" ", "c"):
        return state.collect(now)
    if key in _SETTING_KEYS:
        return state.cycle(_SETTING_KEYS[key])
    return state.reset() if key == "r" else state


def _screen(state: Table, message: str) -> list[str]:
    lock = " (locked)" if state.round else ""
    settings = labelled(
        ("Balance", f"{state.balance:,} play coins, carry {_cut(state.carry)}"),
        ("Stake", f"{state.stake}{lock}"),
        ("Weight", state.weight + lock),
        ("Auto-collect", state.auto_collect + lock),
    )
    board = ["Press enter to start a round."]
    if state.round:
        offer, _ = credit(state.stake, state.round.quote, state.carry)
        board = [*_board(state.round), "", f"Collect now for {offer}."]
    elif state.settled:
        ended, paid = state.settled
        verdict = f"Collected {paid} at step {ended.step}."
        board = [*_board(ended), "", verdict if ended.quote else "The quote fell to zero: nothing is paid."]
    rules = "Three 4-bit blocks give a, b, c. The score is |u(a) - 2u(b) + u(c)|; u sums proper divisors."
    return ["ALIQUOT", rules, "", *settings, "", *board, "", message, _HELP]


def _board(shown: Round) -> list[str]:
    digits = f"{shown.bits:0{STEPS}b}"[: shown.step].ljust(STEPS, ".")
    known = [f"u({number}) = {DIVISOR_SUMS[number]}" for number in blocks(shown.bits)[: shown.step // 4]]
    if shown.step == STEPS:
        known.append(f"score {score(shown.bits)}")
    return labelled(
        ("Bits", f"{digits[:4]} {digits[4:8]} {digits[8:]}   step {shown.step} of {STEPS}"),
        ("Blocks", ", ".join(known)),
        ("Live quote", f"{_cut(shown.quote)}x {bar(min(float(shown.quote), _FULL_BAR_QUOTE), _FULL_BAR_QUOTE)}"),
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
