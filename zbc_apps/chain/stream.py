"""A stream of records in any form: JSON Lines, pretty-printed JSON, one JSON array, or msgpack."""

from collections.abc import Iterable, Iterator
from typing import Any

from zbc_apps.chain.json_stream import JsonScanner
from zbc_apps.chain.msgpack_stream import msgpack_records
from zbc_apps.chain.parsed import Record, located
from zbc_apps.chain.source import Chunks, Source, as_utf8, peek
from zbc_apps.errors import InputError
from zbc_apps.wire.limits import USUAL, Limits
from zbc_apps.wire.packed import MAPS


def read_records(chunks: Chunks, limits: Limits = USUAL) -> Iterator[Record | None]:
    """None marks a pause in a pipe's input."""
    start, chunks = peek(chunks)
    if start and start[0] in MAPS:
        yield from msgpack_records(chunks, limits)
    else:
        yield from JsonScanner(as_utf8(chunks), limits).records()


def read_file(path: str) -> Iterator[Record]:
    with Source(path) as source, located(source.name):
        for record in read_records(source.chunks()):
            if record is not None:
                yield Record(f"{source.name}: {record.place}", record.value)


def parse_json(data: bytes, limits: Limits = USUAL) -> Any:
    """The one JSON object in a request or a pasted text."""
    return only_record(filter(None, JsonScanner(as_utf8(iter([data])), limits).records())).value


def only_record(records: Iterable[Record]) -> Record:
    stream = iter(records)
    first = next(stream, None)
    if first is None:
        raise InputError("the input is empty; one JSON object was expected")
    if second := next(stream, None):
        raise InputError(f"{second.place}: a second record starts here; one JSON object was expected")
    return first
