"""`bets` and `stats`."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import islice

import click

from zbc_apps.cli import options
from zbc_apps.cli.output import Report, reporting, table, wants_json
from zbc_apps.formats.replies import BET_COLUMNS, AnyJson, BetJson, bet_json
from zbc_apps.host.module import Module
from zbc_apps.odds.realised import realised_returns
from zbc_apps.primitives.amounts import format_amount, format_token
from zbc_apps.primitives.integers import MAX
from zbc_apps.queries.history import Status

_ROWS_PER_TABLE = 1000
_SPREADSHEET_DIGITS = 15

_from_option = click.option("--from", "first", type=options.INTEGER, default=0, help="The lowest height of placing.")
_to_option = click.option("--to", "last", type=options.INTEGER, default=MAX, help="The highest.")
_account_option = click.option("--account", type=options.ACCOUNT, help="Only this bettor's.")


@click.command()
@options.ledger_option
@_account_option
@click.option("--game", type=options.GameName())
@click.option("--status", type=click.Choice([status.value for status in Status], case_sensitive=False))
@click.option("--height", type=options.INTEGER, help="Only those placed in this block.")
@_from_option
@_to_option
@click.option("--limit", type=click.IntRange(0, MAX), help="At most this many.")
@click.option("--format", "form", type=click.Choice(["table", "jsonl", "csv"]), default="table", show_default=True)
@reporting
def bets(
    db: str,
    account: bytes | None,
    game: str | None,
    status: str | None,
    height: int | None,
    first: int,
    last: int,
    limit: int | None,
    form: str,
) -> Report:
    """List bets and paid no-ops in chain order. In JSON Lines and CSV, amounts are atomic units."""
    if height is not None:
        first, last = max(first, height), min(last, height)
    # It stays open until the command ends, as the lines are streamed.
    module = click.get_current_context().with_resource(Module(db))
    found = module.read().bets(account, first=first, last=last, status=status, game=game)
    rows = map(bet_json, islice(found, limit))
    if wants_json():
        return Report({"bets": list(rows)}, [])
    if form == "csv":
        writer = csv.writer(sys.stdout)
        writer.writerow(BET_COLUMNS)
        writer.writerows([spreadsheet_cell(value, name == "app_id") for name, value in row.items()] for row in rows)
        return Report({}, [])
    return Report({}, map(json.dumps, rows) if form == "jsonl" else _bets_table(rows))


def spreadsheet_cell(value: object, always_text: bool = False) -> str:
    """An apostrophe marks as text whatever a spreadsheet would run as a formula, or round."""
    text = "" if value is None else str(value)
    is_long_number = len(text) > _SPREADSHEET_DIGITS and re.fullmatch(r"[0-9]+(e[0-9]+)?", text)
    return f"'{text}" if always_text or is_long_number or text.startswith(tuple("=+-@\t\r")) else text


def _bets_table(rows: Iterable[BetJson]) -> Iterator[str]:
    def cells(row: AnyJson) -> tuple[object, ...]:
        stake, winnings = (format_amount(int(row[key]), int(row["token"])) for key in ("stake", "winnings"))
        name, token = row["bet"] or row["game"], format_token(int(row["token"]))
        return (
            row["height"],
            row["app_id"],
            name,
            row["plays"] or "",
            token,
            stake,
            row["status"],
            winnings,
            row["address"],
        )

    heading = ("Height", "App id", "Bet", "Plays", "Pool", "Stake", "Status", "Winnings", "Bettor")
    remaining, shown = map(cells, rows), False
    while page := list(islice(remaining, _ROWS_PER_TABLE)):
        yield from table([heading, *page], ">><><><><")
        shown = True
    if not shown:
        yield "No bets match."


@click.command()
@options.ledger_option
@_account_option
@_from_option
@_to_option
@reporting
def stats(db: str, account: bytes | None, first: int, last: int) -> Report:
    """For each game and token, show the realised return beside the exact one."""
    with Module(db) as module:
        rows = realised_returns(module.read().bets(account, first=first, last=last))
    cells = [
        (
            row["game"],
            format_token(int(row["token"])),
            f"{row['bets']:,}",
            format_amount(int(row["staked"]), int(row["token"])),
            f"{row['realised_return']:.2%}",
            "{:.1%} to {:.1%}".format(*row["interval_95"]),
            f"{row['exact_return']:.2%}",
        )
        for row in rows
    ]
    lines = table([("Game", "Pool", "Bets", "Staked", "Realised", "95% interval", "Exact"), *cells], "<<>>>>>")
    note = "The interval is a normal approximation: it is rough where a few large stakes or rare prizes dominate."
    return Report({"stats": rows}, [*lines, "", note] if rows else ["No bet has been drawn."])
