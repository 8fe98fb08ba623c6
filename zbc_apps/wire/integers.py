"""The range of amounts, tokens, ids and times: signed 64-bit."""

from zbc_apps.errors import InputError, quoted

MAX = 2**63 - 1
MIN = -(2**63)


def check_integer(name: str, value: object, low: int = MIN, high: int = MAX) -> int:
    if type(value) is not int or not low <= value <= high:
        raise InputError(f"{name} must be an integer from {low} to {high}, not {quoted(value)}")
    return value
