"""The table of commands, and the one place where an error becomes a message and an exit code."""

import errno
import gc
import importlib
import keyword
import logging
import os
import sys
from collections import Counter
from collections.abc import Sequence

import click

from zbc_apps.cli.output import Report, discard_stream, show
from zbc_apps.errors import AppsError, InputError, without_keys

# The summaries live here so that `--help` loads none of the commands.
COMMANDS = {
    "replay": ("replay", "Apply a chain file to a ledger."),
    "generate": ("chains", "Write a signed devnet chain."),
    "import": ("chains", "Turn a node's tables into a chain file."),
    "diagnose": ("replay", "Look for the rules that give a node's record."),
    "export": ("chains", "Write a ledger's blocks as a chain file."),
    "rollback": ("ledger", "Undo the blocks above a height."),
    "prune": ("ledger", "Drop a ledger's old history."),
    "audit": ("ledger", "Recompute every invariant of a ledger."),
    "rules": ("ledger", "Show a ledger's rules and upgrades, or reschedule them."),
    "diff": ("ledger", "Find the first block at which two nodes differ."),
    "snapshot": ("ledger", "Export or import a ledger at one height."),
    "pool": ("queries", "Show the tip and each token's pool."),
    "statement": ("listing", "Show what moved in each pool, by day or month."),
    "bet": ("receipts", "Show a bet's receipt."),
    "quote": ("queries", "Show the largest stake for a bet, and what it would win."),
    "check": ("queries", "Check a transaction as the mempool would."),
    "bets": ("listing", "List bets as a table, JSON Lines, CSV or Parquet."),
    "stats": ("queries", "Show who won, by game, token, day, account or producer."),
    "fairness": ("queries", "Find producers and accounts that did better than chance allows."),
    "verify": ("receipts", "Check a receipt against a seed, a ledger or a node, or recompute a draw."),
    "sign": ("sign", "Build a signed bet, and perhaps place it."),
    "vectors": ("vectors", "Run conformance vectors."),
    "pipe": ("hosting", "Serve a host in any language over standard input and output."),
    "serve": ("hosting", "Run a devnet node and bet explorer."),
    "cometbft": ("hosting", "Run a network of validators under CometBFT."),
    "games": ("games", "List the built-in and installed games, or check one."),
    "odds": ("games", "Show exact odds."),
    "risk": ("queries", "Simulate the risk to a pool."),
    "fair": ("fair", "Verify other casinos' crash, Plinko and Andar Bahar results."),
    "play": ("games", "Play Aliquot for play coins."),
}
_INTERRUPTED = 130
_OUTPUT_CLOSED = 141
_OUT_OF_FILES = os.strerror(errno.EMFILE)
"""Libraries wrap this error in their own, and keep only its text."""


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"zbc_apps.cli.{COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, f"{cmd_name}_" if keyword.iskeyword(cmd_name) else cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="zbc-apps")
@click.option("--json", is_flag=True, expose_value=False, help="Print one JSON object; it may also follow the command.")
@click.option(
    "--log-level",
    type=click.Choice(["info", "warning", "error"], case_sensitive=False),
    envvar="ZBC_APPS_LOG",
    show_envvar=True,
    help="Log to standard error; by default nothing is logged.",
)
def commands(log_level: str | None) -> None:
    """Solo bets on the ZooBC blockchain: replay them, check them and price them."""
    if log_level:
        logging.basicConfig(level=log_level.upper(), format="%(asctime)s %(levelname)s %(message)s")


def main() -> None:
    _replace_closed_streams()
    # Commands make few cycles. Looking for them as modules load, in a replay and at exit takes a tenth of the time.
    gc.set_threshold(100_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    try:
        status = _run_command(list(arguments))
        sys.stdout.flush()
    except BrokenPipeError:
        discard_stream(sys.stdout.fileno())  # or the flush at exit would complain
        return _OUTPUT_CLOSED
    return status


def _run_command(arguments: list[str]) -> int:
    """Click's own `main` is not used, as it turns a closed pipe into exit code 1."""
    if "_ZBC_APPS_COMPLETE" in os.environ:
        commands.main(arguments, "zbc-apps")  # shell completion, which exits
    try:
        _refuse_repeated_options(commands, arguments)
        with commands.make_context("zbc-apps", list(arguments), obj="--json" in arguments) as context:
            commands.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except BrokenPipeError:
        raise
    except (click.Abort, KeyboardInterrupt):
        return _fail(AppsError("interrupted; whatever was committed is kept"), arguments, _INTERRUPTED)
    except click.exceptions.NoArgsIsHelpError as error:
        if "--json" in arguments:
            return _fail(InputError("a command is needed; see --help"), arguments)
        error.show()
        return error.exit_code
    except click.ClickException as error:
        return _fail(InputError(f"{error.format_message()} See --help."), arguments)
    except AppsError as error:
        return _fail(error, arguments)
    except Exception as error:
        if os.environ.get("ZBC_APPS_DEBUG"):
            raise
        is_the_systems = isinstance(error, OSError) or _OUT_OF_FILES in str(error)
        hint = "" if is_the_systems else ". This is a bug or a damaged ledger; ZBC_APPS_DEBUG=1 shows where"
        return _fail(AppsError(f"{type(error).__name__}: {error}{hint}"), arguments)
    return 0


def _refuse_repeated_options(command: click.Command, arguments: list[str]) -> None:
    """Click would keep the last value, and drop the others in silence."""
    context = click.Context(command, resilient_parsing=True, **command.context_settings)
    _, rest, given = command.make_parser(context).parse_args(list(arguments))
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and not _may_repeat(option):
            names = " or ".join([*option.opts, *option.secondary_opts])
            raise click.UsageError(f"{names} is given {times} times, and takes only one value.")
    if isinstance(command, click.Group) and rest and (inner := command.get_command(context, rest[0])):
        _refuse_repeated_options(inner, rest[1:])


def _may_repeat(option: click.Option) -> bool:
    return option.multiple or option.count or (option.is_flag and not option.secondary_opts)


def _replace_closed_streams() -> None:
    """Otherwise the next file that is opened, perhaps the ledger's, would take a closed stream's place."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            discard_stream(descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r"))


def _fail(error: AppsError, arguments: list[str], exit_code: int | None = None) -> int:
    error.args = (without_keys(str(error), " ".join(arguments)),)
    if _OUT_OF_FILES in str(error) and "ulimit" not in str(error):
        limit = os.sysconf("SC_OPEN_MAX")
        error.args = (f"{error}. The limit on open files is {limit:,}; raise it with `ulimit -n`",)
    return show(Report({}, [], error), "--json" in arguments, exit_code)
