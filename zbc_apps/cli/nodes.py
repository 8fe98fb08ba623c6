"""The node that a command asks: a stopped one's ledger, or a running one's API."""

import functools
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from zbc_apps.analysis.queries import (
    AuditQuery,
    BetsQuery,
    PoolQuery,
    Query,
    ReceiptQuery,
    Reply,
    SnapshotQuery,
    Source,
    spelling_of,
)
from zbc_apps.chain.replies import AnyJson, CoverageJson
from zbc_apps.cli import options
from zbc_apps.cli.options import Command, Decorator, ledger_option
from zbc_apps.cli.output import progress
from zbc_apps.errors import InputError
from zbc_apps.host.location import Location
from zbc_apps.host.module import Module
from zbc_apps.host.receipts import Receipt
from zbc_apps.ledger.snapshot import SnapshotInfo, relay_snapshot
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.limits import choose

if TYPE_CHECKING:
    from zbc_apps.node.client import Client


class Node(ABC):
    """Any query goes through `ask`. The other abstract methods stream, or need the node's bank."""

    @abstractmethod
    def ask(self, query: Query[Reply]) -> Reply: ...
    @abstractmethod
    def bets(self, query: BetsQuery) -> Iterator[AnyJson]: ...
    @abstractmethod
    def chain(self, limits: bool) -> tuple[Genesis, Iterator[Block]]: ...
    @abstractmethod
    def snapshot(self, out: BinaryIO | None, state_only: bool, height: int | None) -> SnapshotInfo: ...
    @abstractmethod
    def check(self, transaction: bytes, now: int) -> int: ...

    def receipt(self, reference: int | bytes) -> Receipt:
        return self.ask(ReceiptQuery(app_id=reference))

    def coverage(self) -> CoverageJson:
        status = self.ask(PoolQuery())
        return {"first_height": status["first_height"], "pruned": status["pruned"]}


class StoppedNode(Node):
    def __init__(self, location: Location) -> None:
        self._location = location

    @functools.cached_property
    def module(self) -> Module:
        """It stays open until the command ends, as some answers are streamed."""
        return click.get_current_context().with_resource(Module(self._location))

    def ask(self, query: Query[Reply]) -> Reply:
        if isinstance(query, AuditQuery):  # only the bank's host can check the supply
            self.module = open_with_any_bank(self._location, migrate=False)
        if not query.is_long:
            return query.answer(Source(self.module))
        reader = self.module.read()
        with progress("Reading", reader.tip.height - reader.first_height + 1) as advance:
            return query.answer(Source(self.module, lambda blocks: advance(blocks) if blocks else None))

    def bets(self, query: BetsQuery) -> Iterator[AnyJson]:
        return query.rows(Source(self.module))

    def chain(self, limits: bool) -> tuple[Genesis, Iterator[Block]]:
        return self.module.genesis, self.module.read().blocks()

    def snapshot(self, out: BinaryIO | None, state_only: bool, height: int | None) -> SnapshotInfo:
        return self.module.read().export_snapshot(out, state_only=state_only, height=height)

    def check(self, transaction: bytes, now: int) -> int:
        return open_with_any_bank(self._location).check(transaction, now).app_id


class RunningNode(Node):
    def __init__(self, url: str) -> None:
        self._client = connect(url)

    def ask(self, query: Query[Reply]) -> Reply:
        return self._client.ask(query)

    def bets(self, query: BetsQuery) -> Iterator[AnyJson]:
        return map(json.loads, self._client.stream("bets.jsonl", query.written()))

    def chain(self, limits: bool) -> tuple[Genesis, Iterator[Block]]:
        from zbc_apps.chain.chain_files import ChainReader  # the queries start sooner without it

        reader = ChainReader(self._client.url, self._client.chunks("chain"), choose(limits))
        return reader.genesis, filter(None, reader.blocks())

    def snapshot(self, out: BinaryIO | None, state_only: bool, height: int | None) -> SnapshotInfo:
        query = SnapshotQuery(state_only=state_only, height=height)
        if out is not None:
            return relay_snapshot(self._client.stream("snapshot", query.written()).read, out)
        reply = self.ask(query)
        return SnapshotInfo(reply["height"], bytes.fromhex(reply["root"]), bytes.fromhex(reply["digest"]))

    def check(self, transaction: bytes, now: int) -> int:
        return self._client.check(transaction, now)


def connect(url: str) -> "Client":
    """It closes with the command."""
    from zbc_apps.node.client import Client  # httpx is slow to load

    return click.get_current_context().with_resource(Client(url))


def open_with_any_bank(location: Location, migrate: bool = True) -> Module:
    """Our own nodes keep their balances with the ledger, so a command can be its host. It closes with the command."""
    from zbc_apps.node.directory import open_with_bank

    context = click.get_current_context()
    if isinstance(location, str):
        return context.with_resource(open_with_bank(Path(location), migrate))
    return context.with_resource(Module(location))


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
                return command(node=RunningNode(api), **arguments)
            return command(node=db and StoppedNode(db), **arguments)

        return run

    return decorate


def query_options(record: type[Query[AnyJson]]) -> Decorator:
    """An option for each of the record's fields. They reach the command as one `query`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> Any:
            given = {key: value for key in record.known_keys() if (value := arguments.pop(key)) is not None}
            return command(query=record(**given), **arguments)

        for field in reversed(fields(record)):
            kind, name = field.metadata["kind"], field.metadata["option"] or f"--{field.name.replace('_', '-')}"
            how: dict[str, Any] = (
                {"is_flag": True} if kind == "flag" else {"type": options.Parsed(kind, spelling_of(field).read)}
            )
            click.option(name, field.name, help=field.metadata["help"], **how)(run)
        return run

    return decorate
