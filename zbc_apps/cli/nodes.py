"""The node that a command asks: a stopped one's ledger, or a running one's API. It closes with the command.

Any query goes through `ask`. The other methods stream, or need the node's bank. What only they use is loaded late.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from zbc_apps.analysis.asking import Archive, Query, Reply, Source, spelling_of
from zbc_apps.cli import options
from zbc_apps.cli.options import Command, Decorator, ledger_option
from zbc_apps.cli.output import progress
from zbc_apps.errors import InputError
from zbc_apps.host.location import Location
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.genesis import Genesis

if TYPE_CHECKING:
    from zbc_apps.analysis.queries import BetsQuery, SnapshotQuery
    from zbc_apps.chain.replies import AnyJson
    from zbc_apps.host.module import Module
    from zbc_apps.ledger.snapshot import SnapshotInfo


class StoppedNode:
    def __init__(self, location: Location) -> None:
        self.location = location

    @functools.cached_property
    def ledger(self) -> Archive | Module:
        return click.get_current_context().with_resource(closing(Archive(self.location)))

    def ask(self, query: Query[Reply]) -> Reply:
        if not query.is_long:
            return query.answer(Source(self.ledger))
        reader = self.ledger.read()
        with progress("Reading", reader.tip.height - reader.first_height + 1) as advance:
            return query.answer(Source(self.ledger, lambda blocks: advance(blocks) if blocks else None))

    def bets(self, query: BetsQuery) -> Iterator[AnyJson]:
        return query.rows(Source(self.ledger))

    def chain(self, limits: bool) -> tuple[Genesis, Iterator[Block]]:
        return self.ledger.genesis, self.ledger.read().blocks()

    def snapshot(self, query: SnapshotQuery, out: BinaryIO) -> SnapshotInfo:
        return self.ledger.read().export_snapshot(out, state_only=query.state_only, height=query.height)

    def check(self, transaction: bytes, now: int) -> int:
        with self.with_any_bank() as module:
            return module.check(transaction, now).app_id

    def with_any_bank(self, migrate: bool = True) -> AbstractContextManager[Module]:
        """Our own nodes keep their balances with the ledger, so a command can be its host."""
        from zbc_apps.host.module import Module
        from zbc_apps.node.directory import open_with_bank

        return open_with_bank(Path(self.location), migrate) if isinstance(self.location, str) else Module(self.location)


class RunningNode:
    def __init__(self, url: str) -> None:
        from zbc_apps.node.client import Client

        self.client = click.get_current_context().with_resource(Client(url))

    def ask(self, query: Query[Reply]) -> Reply:
        return self.client.ask(query)

    def bets(self, query: BetsQuery) -> Iterator[AnyJson]:
        return map(json.loads, self.client.stream("bets.jsonl", query.written()))

    def chain(self, limits: bool) -> tuple[Genesis, Iterator[Block]]:
        from zbc_apps.chain.chain_files import ChainReader
        from zbc_apps.wire.limits import choose

        reader = ChainReader(self.client.url, self.client.chunks("chain"), choose(limits))
        return reader.genesis, filter(None, reader.blocks())

    def snapshot(self, query: SnapshotQuery, out: BinaryIO) -> SnapshotInfo:
        from zbc_apps.ledger.snapshot import relay_snapshot

        return relay_snapshot(self.client.stream("snapshot", query.written()).read, out)

    def check(self, transaction: bytes, now: int) -> int:
        return self.client.check(transaction, now)


Node = StoppedNode | RunningNode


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


def query_options(record: type[Query[Any]]) -> Decorator:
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
