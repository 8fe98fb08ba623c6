"""The node that a command asks: a stopped one's ledger, or a running one's API."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TypedDict

import click

from zbc_apps.chain import values
from zbc_apps.chain.replies import AnyJson, Json, audit_json, bet_json, coverage_json, pools_json, quote_json
from zbc_apps.cli import options
from zbc_apps.cli.output import progress
from zbc_apps.errors import InputError
from zbc_apps.host.bets import Bet
from zbc_apps.host.location import HostDirectory, Location
from zbc_apps.host.module import Module
from zbc_apps.host.receipts import Receipt
from zbc_apps.ledger.snapshot import SnapshotInfo
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.genesis import Genesis

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


class Selection(TypedDict, total=False):
    """The arguments of `Reader.bets`."""

    account: bytes | None
    first: int
    last: int
    status: str | None
    game: str | None
    token: int | None
    since: int | None
    until: int | None


class Node(Protocol):
    def pools(self) -> Json: ...
    def coverage(self) -> AnyJson: ...
    def receipt(self, reference: int | bytes) -> Receipt: ...
    def quote(self, bet: str, token: int, stake: int | None, plays: int) -> AnyJson: ...
    def check(self, transaction: bytes, now: int) -> int: ...
    def bets(self, selection: Selection) -> Iterator[AnyJson]: ...
    def stats(self, selection: Selection, by: str) -> AnyJson: ...
    def fairness(self, selection: Selection) -> AnyJson: ...
    def audit(self) -> AnyJson: ...
    def chain(self, limits: bool) -> tuple[Genesis, Iterator[Block]]: ...
    def snapshot(self, out: BinaryIO | None, state_only: bool, height: int | None) -> SnapshotInfo: ...


class StoppedNode:
    def __init__(self, location: Location) -> None:
        self._location = location

    @functools.cached_property
    def _module(self) -> Module:
        """It stays open until the command ends, as some answers are streamed."""
        return click.get_current_context().with_resource(Module(self._location))

    def pools(self) -> Json:
        return dict(pools_json(self._module.read()))

    def coverage(self) -> AnyJson:
        return coverage_json(self._module.read())

    def receipt(self, reference: int | bytes) -> Receipt:
        return self._module.read().receipt(reference)

    def quote(self, bet: str, token: int, stake: int | None, plays: int) -> AnyJson:
        return quote_json(self._module.read().quote(bet, token=token, stake=stake, plays=plays))

    def check(self, transaction: bytes, now: int) -> int:
        return open_with_any_bank(self._location).check(transaction, now).app_id

    def bets(self, selection: Selection) -> Iterator[AnyJson]:
        return map(bet_json, self._module.read().bets(**selection))

    def stats(self, selection: Selection, by: str) -> AnyJson:
        from zbc_apps.analysis.stats import bet_stats  # these would slow the start of every other command

        return {**bet_stats(self._with_progress(selection), by), **self.coverage()}

    def fairness(self, selection: Selection) -> AnyJson:
        from zbc_apps.analysis.fairness import fairness

        return {**fairness(self._with_progress(selection)), **self.coverage()}

    def audit(self) -> AnyJson:
        reader = self._module.read()
        with progress("Auditing", reader.tip.height - reader.first_height + 1) as advance:
            return audit_json(self._module.audit(lambda: advance(1)))

    def chain(self, limits: bool) -> tuple[Genesis, Iterator[Block]]:
        return self._module.genesis, self._module.read().blocks()

    def snapshot(self, out: BinaryIO | None, state_only: bool, height: int | None) -> SnapshotInfo:
        return self._module.read().export_snapshot(out, state_only=state_only, height=height)

    def _with_progress(self, selection: Selection) -> Iterator[Bet]:
        reader = self._module.read()
        height = reader.first_height
        with progress("Reading", reader.tip.height - height) as advance:
            for bet in reader.bets(**selection):
                if bet.height > height:
                    advance(bet.height - height)
                    height = bet.height
                yield bet


def open_with_any_bank(location: Location) -> Module:
    """A devnet's balances are beside its ledger, so a command can act as its host. It closes with the command."""
    from zbc_apps.node.directory import open_with_bank

    context = click.get_current_context()
    if isinstance(location, str):
        return context.with_resource(open_with_bank(Path(location)))[0]
    return context.with_resource(Module(location))


def _prefix(value: str) -> bytes:
    return values.data(value.removeprefix("hex:")) if value.startswith("hex:") else os.fsencode(value)


_PREFIX = options.Parsed("text|hex:digits", _prefix)


def ledger_option(help: str = "The ledger's directory.", required: bool = True) -> Decorator:
    """`--db` and `--prefix`, which reach the command as one `db`."""

    def decorate(command: Command) -> Command:
        @click.option("--db", type=options.DIRECTORY, required=required, help=help)
        @click.option("--prefix", type=_PREFIX, help="If --db is a stopped host's database: the ledger's key prefix.")
        @functools.wraps(command)
        def run(db: str | None, prefix: bytes | None, **arguments: Any) -> Any:
            if prefix is None:
                return command(db=db, **arguments)
            if db is None:
                raise InputError("--prefix goes with --db")
            return command(db=HostDirectory(db, prefix), **arguments)

        return run

    return decorate


def ledger_or_api_options(required: bool = True) -> Decorator:
    """`--db` or `--api`, which reach the command as one `node`."""

    def decorate(command: Command) -> Command:
        @ledger_option(required=False)
        @click.option("--api", metavar="URL", help="Or: ask a running node.")
        @functools.wraps(command)
        def run(db: Location | None, api: str | None, **arguments: Any) -> Any:
            if (db is None) == (api is None) and (required or db is not None):
                raise InputError("give either --db DIR or --api URL")
            if api is not None:
                from zbc_apps.cli.api import RunningNode  # urllib is slow to load

                return command(node=RunningNode(api), **arguments)
            return command(node=db and StoppedNode(db), **arguments)

        return run

    return decorate
