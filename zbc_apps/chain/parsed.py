"""One parsed record, and its place in the input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from zbc_apps.errors import InputError, quoted


class Record(NamedTuple):
    place: str
    """Such as `line 12`."""
    value: Any


class Inexact(NamedTuple):
    """A JSON number with a fraction or an exponent, kept as it was written."""

    text: str

    def __repr__(self) -> str:
        return self.text


@contextmanager
def located(place: str) -> Iterator[None]:
    """Prefix any input error with where it happened."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}", code=error.code, height=error.height) from None


def unique_keys(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    record = {}
    for key, value in pairs:
        if key in record:
            raise InputError(f"duplicate key {quoted(key)}")
        record[key] = value
    return record
