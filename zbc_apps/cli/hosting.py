"""`pipe` and `serve`: the commands that keep running."""

import sys
import tempfile
from contextlib import nullcontext

import click

from zbc_apps.cli import options
from zbc_apps.errors import InputError
from zbc_apps.formats.chain_files import read_genesis
from zbc_apps.pipe.streams import Pipe


@click.command()
@click.option("--db", type=options.DIRECTORY, help="The ledger's directory; by default a temporary one.")
def pipe(db: str | None) -> None:
    """Answer JSON Lines requests on standard input, for a host in any language."""
    with nullcontext(db) if db else tempfile.TemporaryDirectory(prefix="zbc-apps-") as directory:
        Pipe(sys.stdin.buffer, sys.stdout.buffer).serve(directory)


@click.command(context_settings={"show_default": True})
@options.ledger_option
@click.option("--genesis", metavar="CHAIN", help="Start from this chain file's genesis; by default a funded devnet.")
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, help="0 picks a free one.")
@click.option("--allow-host", metavar="NAME", multiple=True, help="Another name that clients may call this server.")
@click.option("--block-time", type=click.FloatRange(0.01, 86400), default=2.0, metavar="SECONDS")
@click.option("--read-only", is_flag=True, help="Explore a ledger without producing blocks.")
@options.loss_limit_option
def serve(
    db: str,
    genesis: str | None,
    host: str,
    port: int,
    allow_host: tuple[str, ...],
    block_time: float,
    read_only: bool,
    loss_limit: int,
) -> None:
    """Run a one-process devnet with play money, ZooBC's HTTP API and a bet explorer."""
    if read_only and genesis is not None:
        raise InputError("--read-only explores a ledger that exists, so it takes no --genesis")
    if loss_limit and (read_only or genesis is not None):
        raise InputError("--loss-limit is for a new devnet; any other chain has its limit in its genesis")
    try:
        from zbc_apps.server.run import run_server
    except ModuleNotFoundError as error:
        raise InputError(f"serve needs the `server` extra ({error.name} is missing): pip install '.[server]'") from None
    run_server(
        db,
        read_genesis(genesis) if genesis else None,
        host,
        port,
        allow_host,
        None if read_only else block_time,
        loss_limit,
    )
