"""The plain values that everything is made of: signed 64-bit integers, and named kinds of integers and bytes.

The names keep a token from being passed for an app id, or a hash for an account. Each is its plain type at run time.
The public surface takes plain values, and names them as they come in.
"""

from typing import NewType

from zbc_apps.errors import InputError, quoted

Height = NewType("Height", int)
AppId = NewType("AppId", int)
Token = NewType("Token", int)
Account = NewType("Account", bytes)
"""Its type as four bytes, then its payload."""
Hash = NewType("Hash", bytes)
"""32 bytes."""

MAX = 2**63 - 1
MIN = -(2**63)

ZBC = 0
"""The token that fees are paid in."""
DECIMALS = 8
COIN = 10**DECIMALS


def check_integer(name: str, value: object, low: int = MIN, high: int = MAX) -> int:
    if type(value) is not int or not low <= value <= high:
        raise InputError(f"{name} must be an integer from {low} to {high}, not {quoted(value)}")
    return value
