"""One parsed record, its place in the input, and the ways in which it is refused."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from zbc_apps.errors import InputError, LimitExceeded, quoted
from zbc_apps.primitives import limits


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


def too_large() -> LimitExceeded:
    return LimitExceeded("the record is over the limit of 32 MiB, or is never closed")


def too_deep() -> LimitExceeded:
    return LimitExceeded(f"the record is nested over the limit of {limits.NESTING} levels")


def too_many() -> LimitExceeded:
    return LimitExceeded(f"the record is over the limit of {limits.RECORD_VALUES:,} values")
