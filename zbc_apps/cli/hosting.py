"""`pipe`, `serve` and `cometbft`: the commands that run a node."""

import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import click

from zbc_apps.chain.chain_files import read_genesis
from zbc_apps.cli import options
from zbc_apps.cli.options import Command, ledger_option
from zbc_apps.cli.output import Report, reporting, table, warn
from zbc_apps.errors import InputError
from zbc_apps.host.location import Location
from zbc_apps.host.module import Module


@click.command()
@ledger_option("The ledger's directory; by default a temporary one.", required=False)
def pipe(db: Location | None) -> None:
    """Answer JSON Lines requests on standard input, for a host in any language."""
    from zbc_apps.interop.pipe import Pipe  # a replay, which shares these options, starts sooner without it

    with nullcontext(db) if db else tempfile.TemporaryDirectory(prefix="zbc-apps-") as directory:
        Pipe(sys.stdin.buffer, sys.stdout.buffer).serve(directory)


def address_options(command: Command) -> Command:
    wallet = "A web wallet that may call the API, but not the faucet."
    another = "Another name that clients may call this server."
    command = click.option("--allow-origin", "origins", metavar="URL", multiple=True, help=wallet)(command)
    command = click.option("--allow-host", "names", metavar="NAME", multiple=True, help=another)(command)
    return click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")(command)


@click.command(context_settings={"show_default": True})
@ledger_option()
@click.option("--genesis", metavar="CHAIN", help="Start from this chain file's genesis; by default a funded devnet.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, help="0 picks a free one.")
@address_options
@click.option("--block-time", type=options.FiniteFloat(0.01, 86400), default=2.0, metavar="SECONDS")
@click.option("--read-only", is_flag=True, help="Explore a ledger without producing blocks.")
@click.option(
    "--loss-limit",
    type=click.IntRange(0, 10_000),
    metavar="BASIS_POINTS",
    help="The most that a new devnet's pool can lose in a period; by default 2000, a fifth. 0 is no limit.",
)
def serve(
    db: Location,
    genesis: str | None,
    host: str,
    port: int,
    names: tuple[str, ...],
    origins: tuple[str, ...],
    block_time: float,
    read_only: bool,
    loss_limit: int | None,
) -> None:
    """Run a one-process devnet with play money, ZooBC's HTTP API and a bet explorer."""
    if read_only and genesis is not None:
        raise InputError("--read-only explores a ledger that exists, so it takes no --genesis")
    if loss_limit and (read_only or genesis is not None):
        raise InputError("--loss-limit is for a new devnet; any other chain has its limit in its genesis")
    if not (read_only or isinstance(db, str)):
        raise InputError("a host's database can only be explored: --prefix goes with --read-only")
    with needing_the_server():
        from zbc_apps.node.devnet import Devnet, banner
        from zbc_apps.node.directory import open_devnet, open_with_bank
        from zbc_apps.node.view import Node
        from zbc_apps.server import listening, serving
    start = read_genesis(genesis) if genesis else None
    with ExitStack() as stack:
        stop = stack.enter_context(until_signalled())
        listener = stack.enter_context(listening(host, port, names, origins))
        if not isinstance(db, str):
            node = Node(stack.enter_context(Module(db)))
        elif read_only:
            node = Node(stack.enter_context(open_with_bank(Path(db))))
        else:
            node = stack.enter_context(open_devnet(Path(db), start, loss_limit))
            node.block_time = block_time
        stack.enter_context(serving(node, listener, stop))
        if isinstance(node, Devnet):
            print(banner(node, listener.url), flush=True)
            node.produce_blocks(stop)
        else:
            print(f"Exploring a ledger, read-only, on {listener.url}", flush=True)
            stop.wait()


@click.group(context_settings={"show_default": True})
def cometbft() -> None:
    """Run the module on a network of CometBFT validators."""


@cometbft.command("init")
@click.argument("directory", metavar="DIR", type=options.DIRECTORY)
@click.option("--nodes", type=click.IntRange(1, 100), help="How many validators: 4, or one for each --host.")
@click.option("--port", type=click.IntRange(1, 65535), default=26656, help="Node i uses four ports from this + 10i.")
@click.option("--genesis", metavar="CHAIN", help="Start from this chain file's genesis; by default fund new keys.")
@click.option("--block-time", type=options.FiniteFloat(0.01, 3600), default=1.0, metavar="SECONDS")
@click.option("--host", "hosts", multiple=True, help="The machine of each node in turn; by default all are this one.")
@reporting
def init_network(
    directory: str, nodes: int | None, port: int, genesis: str | None, block_time: float, hosts: tuple[str, ...]
) -> Report:
    """Make a home in DIR for each validator of a new network."""
    with needing_the_server("cometbft"):
        from zbc_apps.node.homes import make_homes
    start = read_genesis(genesis) if genesis else None
    homes = make_homes(Path(directory), nodes or len(hosts) or 4, port, start, block_time, hosts)
    rows = [{"home": str(home.path), "api": f"http://127.0.0.1:{home.api_port}", "rpc": home.rpc} for home in homes]
    lines = table([("Home", "API and explorer", "Engine's RPC"), *(list(row.values()) for row in rows)], "<<<")
    return Report({"nodes": rows}, lines if start else [*lines, f"The funded keys are in {Path(directory, 'keys')}"])


@cometbft.command("run")
@click.argument("path", metavar="HOME", type=options.DIRECTORY)
@click.option("--genesis", metavar="CHAIN", help="The network's genesis, with upgrades to add.")
@address_options
def run_node(path: str, genesis: str | None, host: str, names: tuple[str, ...], origins: tuple[str, ...]) -> None:
    """Run one node: the application, its API and explorer, and the engine. If either stops, both do."""
    with needing_the_server("cometbft"):
        from zbc_apps.node.engine import open_node
        from zbc_apps.node.homes import Home
        from zbc_apps.server import listening, serving
    home = Home(Path(path))
    with (
        until_signalled() as stop,
        listening(host, home.api_port, names, origins) as listener,
        open_node(home, read_genesis(genesis) if genesis else None) as node,
        serving(node, listener, stop),
    ):
        print(f"{path} is on {listener.url}, at height {node.module.tip.height}", flush=True)
        node.run_engine(stop, warn)


@contextmanager
def needing_the_server(extra: str = "server") -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs the `{extra}` extra ({error.name} is missing): pip install '.[{extra}]'"
        ) from None


@contextmanager
def until_signalled() -> Iterator[threading.Event]:
    """Ctrl-C or a polite kill sets the event, so that the command can end in order."""
    stop = threading.Event()

    def on_signal(*_details: object) -> None:
        threading.Thread(target=stop.set).start()  # the interrupted code may hold the event's lock

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, on_signal))
        yield stop
