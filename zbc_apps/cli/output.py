"""What a command prints: lines for people, or one JSON object."""

import functools
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import click

from zbc_apps.errors import AppsError, error_json
from zbc_apps.wire.text import format_amount, format_time, format_token, format_wait

_BAR_WIDTH = 30


class Report(NamedTuple):
    data: Mapping[str, Any]
    lines: Iterable[str]
    failure: AppsError | None = None


def reporting(command: Callable[..., Report]) -> Callable[..., None]:
    """Give a command `--json`, and print the report that it returns."""

    @click.option("--json", is_flag=True, expose_value=False, help="Print one JSON object.")
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        click.get_current_context().exit(show(command(**arguments), wants_json()))

    return run


def wants_json() -> bool:
    return bool(click.get_current_context().obj)


def show(report: Report, as_json: bool, exit_code: int | None = None) -> int:
    failure = error_json(report.failure) if report.failure else {}
    if exit_code is not None:
        failure["exit_code"] = exit_code
    if as_json:
        sys.stdout.write(json.dumps({"success": True, **report.data, **failure}) + "\n")
    else:
        for line in report.lines:
            sys.stdout.write(printable(line) + "\n")
        if report.failure:
            sys.stdout.flush()
            code = failure.get("code", "")
            warn(f"error: {report.failure}" + (f" ({code})" if code not in str(report.failure) else ""))
    return int(failure.get("exit_code", 0))


def warn(message: str) -> None:
    try:
        sys.stderr.write(printable(message) + "\n")
    except OSError:
        discard_stream(sys.stderr.fileno())  # a message that nobody can read is no reason to stop


def discard_stream(descriptor: int) -> None:
    if (null := os.open(os.devnull, os.O_RDWR)) != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)


def printable(text: str) -> str:
    """Text from a file or a server must not steer the terminal, nor fail to encode on it."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def table(rows: Iterable[Sequence[object]], align: str) -> list[str]:
    """`align` has `<` or `>` for each column."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)).rstrip()
        for row in cells
    ]


def labelled(*rows: tuple[str, object]) -> list[str]:
    return table(rows, "<<")


def money(record: Mapping[str, Any], key: str) -> str:
    """One of the amounts of a reply that names its token."""
    return format_amount(int(record[key]), int(record["token"]))


def pool_name(record: Mapping[str, Any]) -> str:
    return format_token(int(record["token"]))


def bar(value: float, largest: float) -> str:
    length = round(_BAR_WIDTH * value / largest) if largest else 0
    block = "\N{FULL BLOCK}" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    return block * length or ("." if value else "")


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Gives a function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4) as bars:
        task = bars.add_task(description, total=total)
        yield lambda amount: bars.advance(task, amount)


def pool_lines(status: Mapping[str, Any]) -> Iterator[str]:
    history = [("History", f"from block {status['first_height']}; the rest is pruned")] if status["pruned"] else []
    yield from labelled(
        ("Height", status["height"]), ("Time", format_time(status["timestamp"])), ("Root", status["root"]), *history
    )
    rows = [("Pool", "Balance", "Owed", "Debts", "Open bets", "Largest payout", "Envelope", "Budget")]
    for each in status["pools"].values():
        balance, owed, cap, budget = (money(each, key) for key in ("balance", "owed", "max_payout", "budget"))
        rows.append((pool_name(each), balance, owed, each["debts"], each["open_bets"], cap, each["envelope"], budget))
    yield from ("", *table(rows, "<>>>>><>"))
    for each in status["pools"].values():
        if each.get("note"):
            wait = format_wait(each["oldest_debt"], status["timestamp"] - each["owed_since"])
            oldest = f"The oldest debt in {pool_name(each)} has waited {wait}"
            yield from ("", f"{oldest}, since {format_time(each['owed_since'])}.", each["note"])
        if limit := each.get("loss_limit"):
            floor, room = (money(each | limit, key) for key in ("floor", "room"))
            title = f"Loss limit of {limit['basis_points'] / 100:g}% in {pool_name(each)}"
            yield from ("", f"{title}, in the period from block {limit['period_start']}:")
            yield f"  the pool keeps at least {floor}, and new bets may put {room} more at risk."
    for warning in status["warnings"]:
        yield from ("", f"Warning: {warning}.")
