"""Comparing a record that a user supplied with one worked out here, whatever their spelling."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from zbc_apps.errors import InputError, quoted
from zbc_apps.formats import values
from zbc_apps.formats.parsed import Inexact, located


class Difference(NamedTuple):
    path: str
    stated: Any
    computed: Any

    def __str__(self) -> str:
        return f"{self.path} is stated as {quoted(self.stated)}, and works out as {quoted(self.computed)}"


def first_difference(stated: Any, computed: Any, keys_from: str, path: str = "") -> Difference | None:
    """`keys_from` says whose keys count, `stated` or `computed`; the other side may have more."""
    pairs: Collection[tuple[str, Any, Any]]
    if isinstance(stated, Mapping) and isinstance(computed, Mapping):
        keys = stated if keys_from == "stated" else computed
        pairs = [(f"{path}.{key}".lstrip("."), stated.get(key), computed.get(key)) for key in keys]
    elif isinstance(stated, list) and isinstance(computed, list):
        padding = [None] * abs(len(stated) - len(computed))
        items = enumerate(zip(stated + padding, computed + padding, strict=False))
        pairs = [(f"{path}[{index}]", left, right) for index, (left, right) in items]
    else:
        with located(path):
            return None if _same_value(stated, computed) else Difference(path, stated, computed)
    return next(filter(None, (first_difference(left, right, keys_from, at) for at, left, right in pairs)), None)


def _same_value(stated: Any, computed: Any) -> bool:
    if stated is None or computed is None:
        return stated in (None, []) and computed in (None, [])
    if isinstance(stated, Inexact) and stated.text != computed:
        values.integer(stated)  # names the cause: the value has been through a float
    for read in (values.word, *_readings(computed)):
        with suppress(InputError):
            if read(stated) == read(computed):
                return True
    return bool(isinstance(stated, Inexact) and stated.text == computed)


def _readings(computed: Any) -> list[values.Convert[Any]]:
    if isinstance(computed, bool):
        return [values.flag]
    # No number here is this long, and no hash or account this short.
    return [values.integer] if len(str(computed)) < 32 else [values.data, values.account]
