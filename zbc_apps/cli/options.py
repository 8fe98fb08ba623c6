"""Arguments that several commands share."""

import functools
import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import click

from zbc_apps.chain import values
from zbc_apps.errors import InputError, quoted
from zbc_apps.games.catalogue import BUILT_IN_GAMES, all_games

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

NEGATIVE_ARGUMENTS = {"ignore_unknown_options": True}
"""Context settings under which `-52` is an argument, not an option."""


class Parsed(click.ParamType):  # type: ignore[type-arg]  # generic only in later releases of Click
    """Reads an argument as tolerantly as the same value in a file."""

    def __init__(self, name: str, convert: Callable[[Any], object]) -> None:
        self.name = name
        self._convert = convert

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._convert(value)
        except InputError as error:
            self.fail(f"{error}.", param, ctx)


def _not_empty(value: str) -> str:
    if not value:
        raise InputError("it is empty")  # an unset shell variable must not mean the current directory, or a default
    return value


class GameName(click.Choice):  # type: ignore[type-arg]
    """A built-in game, or an installed one, which is looked for only if need be."""

    def __init__(self) -> None:
        super().__init__(list(BUILT_IN_GAMES), case_sensitive=False)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        is_plugin = value not in BUILT_IN_GAMES and value in all_games()
        return value if is_plugin else super().convert(value, param, ctx)


class FiniteFloat(click.FloatRange):
    """Click's own range lets `nan` through, since it is neither below nor above a bound."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


INTEGER = Parsed("integer", values.int64)
HASH = Parsed("hex", values.sized_data(32))
SEED = Parsed("hex", values.sized_data(64))
DIRECTORY = Parsed("dir", _not_empty)
TEXT = Parsed("text", _not_empty)

force_option = click.option("--force", is_flag=True, help="Replace the output file, whatever it holds.")
no_limits_option = click.option("--no-limits", is_flag=True, help="Lift the limits on size, for a file that you trust.")
loss_limit_option = click.option(
    "--loss-limit",
    type=click.IntRange(0, 10_000),
    default=0,
    metavar="BASIS_POINTS",
    help="The most that a pool can lose in a period; 2000 is a fifth. By default there is no limit.",
)
token_option = click.option("--token", type=INTEGER, default=0, help="The token's id; by default 0, ZBC.")
plays_option = click.option("--plays", type=INTEGER, default=1, help="1 to 100; the stake is split between them.")
bet_argument = click.argument("words", metavar="BET...", nargs=-1, required=True)
STAKE_HELP = "In ZBC, such as 1.5; for another token, in its atomic units."


def _renaming(text: str) -> tuple[str, str]:
    ours, _, theirs = text.partition("=")
    if not theirs.strip():
        raise InputError(f"{quoted(text)} needs an equals sign, then a name")
    return ours.strip().lower(), theirs.strip()


def pairs_option(*names: str, read: Callable[[str], tuple[Any, Any]] = _renaming, **settings: Any) -> Decorator:
    """It may be repeated, with another key each time, and reaches the command as one dict."""

    def as_dict(_context: click.Context, _option: click.Parameter, pairs: Sequence[tuple[Any, Any]]) -> dict[Any, Any]:
        if repeated := [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]:
            raise InputError(f"{names[0]} gives {quoted(repeated[0])} twice")
        return dict(pairs)

    return click.option(*names, type=Parsed("pair", read), multiple=True, callback=as_dict, **settings)


def _prefix(value: str) -> bytes:
    return values.data(value.removeprefix("hex:")) if value.startswith("hex:") else os.fsencode(value)


PREFIX = Parsed("text|hex:digits", _prefix)


def ledger_option(help: str = "The ledger's directory.", required: bool = True) -> Decorator:
    """`--db` and `--prefix`, which reach the command as one `db`."""

    def decorate(command: Command) -> Command:
        @click.option("--db", type=DIRECTORY, required=required, help=help)
        @click.option("--prefix", type=PREFIX, help="If --db is a stopped host's database: the ledger's key prefix.")
        @functools.wraps(command)
        def run(db: str | None, prefix: bytes | None, **arguments: Any) -> Any:
            if prefix is None:
                return command(db=db, **arguments)
            if db is None:
                raise InputError("--prefix goes with --db")
            from zbc_apps.host.location import HostDirectory  # the commands that need no ledger start sooner

            return command(db=HostDirectory(db, prefix), **arguments)

        return run

    return decorate
