"""Typed values from a parsed record. Any spelling with one meaning is taken; the rest is refused by name."""

import math
import re
from binascii import unhexlify
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple, Self, TypeVar

from zbc_apps.errors import InputError, LimitExceeded, quoted
from zbc_apps.wire.accounts import check_account, parse_stored_address
from zbc_apps.wire.primitives import check_integer
from zbc_apps.wire.text import tidy

Value = TypeVar("Value")
Key = TypeVar("Key")
Convert = Callable[[Any], Value]

_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,64}")
_FRACTIONAL_NUMBER = re.compile(r"[+-]?(?=[.,]?[0-9])[0-9]*[.,]?[0-9]*([eE][+-]?[0-9]+)?")


class Inexact(NamedTuple):
    """A JSON number with a fraction or an exponent, kept as it was written."""

    text: str

    def __repr__(self) -> str:
        return self.text


def error_at(place: str, error: InputError) -> InputError:
    return type(error)(f"{place}: {error}", code=error.code, height=error.height)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Prefix any input error with where it happened."""
    try:
        yield
    except InputError as error:
        raise error_at(place, error) from None


def integer(value: Any) -> int:
    if type(value) is int:
        return value
    written = tidy(value) if isinstance(value, str) else ""
    if _WHOLE_NUMBER.fullmatch(written):
        return int(written)
    if isinstance(value, Inexact | float) or (0 < len(written) < 64 and _FRACTIONAL_NUMBER.fullmatch(written)):
        raise InputError(
            f"{quoted(value)} has a fraction or an exponent, so it may have been rounded as a float; "
            "write the whole number in digits, as a string"
        )
    raise InputError(f"an integer was expected, not {quoted(value)}")


def int64(value: Any) -> int:
    return check_integer("the number", integer(value))


def between(low: int, high: int) -> Convert[int]:
    return lambda value: check_integer("it", integer(value), low, high)


def data(value: Any) -> bytes:
    """Raw bytes, or hex in either case, with or without `0x` and white space."""
    if isinstance(value, bytes):
        return value
    if not isinstance(value, str):
        raise InputError(f"hex was expected, not {quoted(value)}")
    try:
        return unhexlify(value)
    except ValueError:
        digits = "".join(tidy(value).split()).lower().removeprefix("0x")
    with suppress(ValueError):
        return unhexlify(digits)
    stray = re.search("[^0-9a-f]", digits)
    cause = f"it has a {stray[0]!r}" if stray else "it has an odd number of digits"
    raise InputError(f"{quoted(value)} is not hex: {cause}")


def sized_data(size: int) -> Convert[bytes]:
    def convert(value: Any) -> bytes:
        if len(found := data(value)) != size:
            raise InputError(f"{size} bytes ({2 * size} hex digits) were expected, not {len(found)}")
        return found

    return convert


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"text was expected, not {quoted(value)}")
    return value


def word(value: Any) -> str:
    """A name from a fixed list, so its case and padding mean nothing."""
    return tidy(text(value)).lower()


def flag(value: Any) -> bool:
    written = tidy(str(value)).lower()
    if written not in ("true", "false", "1", "0"):
        raise InputError(f"true or false was expected, not {quoted(value)}")
    return written in ("true", "1")


def account(value: Any) -> bytes:
    if isinstance(value, bytes):
        return check_account("it", value)
    return _recent_address(value) if len(text(value)) < 100 else parse_stored_address(value)


_recent_address = lru_cache(maxsize=1024)(parse_stored_address)
"""Every block names its producer's owner, and there are few of those."""


def list_of(convert: Convert[Value], most: float = math.inf) -> Convert[list[Value]]:
    def convert_list(values: Any) -> list[Value]:
        if not isinstance(values, list):
            raise InputError(f"a list was expected, not {quoted(values)}")
        if len(values) > most:
            raise LimitExceeded(f"{len(values):,} are over the limit of {most:,}")
        converted: list[Value] = []
        try:
            converted.extend(map(convert, values))
        except InputError as error:
            raise error_at(f"item {len(converted)}", error) from None
        return converted

    return convert_list


def map_of(convert_key: Convert[Key], convert: Convert[Value]) -> Convert[dict[Key, Value]]:
    def convert_map(values: Any) -> dict[Key, Value]:
        converted = {}
        for written, value in Fields(values).values.items():
            if (key := convert_key(written)) in converted:
                raise InputError(f"{quoted(written)} is given twice, under different spellings")
            with located(quoted(written)):
                converted[key] = convert(value)
        return converted

    return convert_map


class Fields:
    """A record's keys. Null counts as absent, and a key that nobody asks for is ignored."""

    def __init__(self, values: Any) -> None:
        if not isinstance(values, dict):
            raise InputError(f"an object was expected, not {quoted(values)}")
        self.values: Mapping[Any, Any] = values

    @classmethod
    def of_known(cls, values: Any, known: Set[str]) -> Self:
        """A known key is read in any case. A misspelt one is refused, since ignoring it would give a wrong result."""
        if (fields := cls(values)).values.keys() <= known:
            return fields
        return cls(dict(zip(_read_keys(tuple(values), frozenset(known)), values.values(), strict=True)))

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def get(self, key: str, convert: Convert[Value]) -> Value:
        if (value := self.values.get(key)) is None:
            raise InputError(f"{key} is missing")
        try:
            return convert(value)
        except InputError as error:
            raise error_at(key, error) from None

    def optional(self, key: str, convert: Convert[Value]) -> Value | None:
        return None if self.values.get(key) is None else self.get(key, convert)


@lru_cache(maxsize=4)  # every block of a file has much the same keys
def _read_keys(written: tuple[Any, ...], known: frozenset[str]) -> tuple[Any, ...]:
    names, spellings = {_letters(name): name for name in sorted(known)}, list(map(_letters, written))
    keys = tuple(map(names.get, spellings, written))
    for letters, name in names.items():
        if (times := keys.count(name)) > 1:
            raise InputError(f"{name} is given twice, under different spellings")
        for key, spelling in () if times else zip(keys, spellings, strict=True):
            if key not in known and _is_a_letter_away(spelling, letters):
                raise InputError(f"{quoted(key)} looks like a misspelling of {name}; correct it or remove it")
    return keys


def _letters(key: object) -> str:
    """The same for `previous_hash`, `previousHash` and `Previous Hash`."""
    return re.sub("[-_ ]", "", tidy(key.decode("latin-1") if isinstance(key, bytes) else str(key))).lower()


def _is_a_letter_away(left: str, right: str) -> bool:
    """One letter is added, dropped or changed, or two neighbours are swapped."""
    while left and left[:1] == right[:1]:
        left, right = left[1:], right[1:]
    return right in (left[1:], right[:1] + left, right[:1] + left[1:], left[1::-1] + left[2:])


class Difference(NamedTuple):
    path: str
    stated: Any
    computed: Any

    def describe(self, other_side: str = "works out as") -> str:
        """Long texts are cut short in a message, and may then look equal, so the place where they part is shown."""
        path, stated, computed = self
        if isinstance(stated, str) and isinstance(computed, str) and quoted(stated) == quoted(computed):
            at = next(at for at, (left, right) in enumerate(zip_longest(stated, computed)) if left != right)
            path, stated, computed = f"{path}, from character {at + 1},", stated[at : at + 8], computed[at : at + 8]
        return f"{path} is stated as {quoted(stated)}, and {other_side} {quoted(computed)}"

    def __str__(self) -> str:
        return self.describe()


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
        integer(stated)  # names the cause: the value has been through a float
    for read in (word, *_readings(computed)):
        with suppress(InputError):
            if read(stated) == read(computed):
                return True
    return bool(isinstance(stated, Inexact) and stated.text == computed)


def _readings(computed: Any) -> list[Convert[Any]]:
    if isinstance(computed, bool):
        return [flag]
    # No number here is this long, and no hash or account this short.
    return [integer] if len(str(computed)) < 32 else [data, account]
