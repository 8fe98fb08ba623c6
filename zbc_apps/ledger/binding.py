"""The Python binding of LevelDB: plyvel, or its fork plyvel-next where plyvel has no wheel.

The two have the same interface and file format, but each has exception classes of its own.
"""

import sys
from typing import Protocol

try:
    import plyvel
except ModuleNotFoundError:
    import plyvel_next as plyvel

__all__ = ["LevelDB", "error_classes", "plyvel"]


class LevelDB(Protocol):
    """An open database of either binding."""

    def snapshot(self) -> object: ...

    def write_batch(self, *, transaction: bool, sync: bool) -> object: ...


def error_classes(name: str = "Error") -> tuple[type[Exception], ...]:
    """The class of that name in each binding that is loaded, since a host may have opened its database with either."""
    return tuple(getattr(sys.modules[each], name) for each in ("plyvel", "plyvel_next") if sys.modules.get(each))
