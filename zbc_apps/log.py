"""The standard logger `zbc_apps`, which is silent until a program configures logging.

A program that has not imported `logging` cannot be listening, so it is not imported here, where it would slow
every command.
"""

import sys
from functools import cache, partial


def _log(level: str, message: str, *values: object) -> None:
    if "logging" in sys.modules:
        getattr(_logger(), level)(message, *values, stacklevel=2)


@cache
def _logger() -> object:
    import logging

    logger = logging.getLogger("zbc_apps")
    logger.addHandler(logging.NullHandler())
    return logger


info, warning, error = (partial(_log, level) for level in ("info", "warning", "error"))
