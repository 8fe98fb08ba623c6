"""Comparing a record that a user supplied with one worked out here, whatever their spelling."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple

from zbc_apps.chain import values
from zbc_apps.chain.values import Inexact, located
from zbc_apps.errors import InputError, quoted


class Difference(NamedTuple):
    path: str
    stated: Any
    computed: Any

    def __str__(self) -> str:
        return f"{self.path} is stated as {quoted(self.stated)}, and works out as {quoted(self.computed)}"


def first_difference(stated: Any, computed: Any, keys_from: str) -> Difference | None:
    return next(differences(stated, computed, keys_from), None)


def differences(stated: Any, computed: Any, keys_from: str, path: str = "") -> Iterator[Difference]:
    """`keys_from` says whose keys count, `stated` or `computed`; the other side may have more."""
    if isinstance(stated, Mapping) and isinstance(computed, Mapping):
        for key in stated if keys_from == "stated" else computed:
            yield from differences(stated.get(key), computed.get(key), keys_from, f"{path}.{key}".lstrip("."))
    elif isinstance(stated, list) and isinstance(computed, list):
        for index, (left, right) in enumerate(zip_longest(stated, computed)):
            yield from differences(left, right, keys_from, f"{path}[{index}]")
    else:
        with located(path):
            is_same = _same_value(stated, computed)
        if not is_same:
            yield Difference(path, stated, computed)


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
