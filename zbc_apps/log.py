"""The standard logger `zbc_apps`, which is silent until a program configures logging.

A program that has not imported `logging` cannot be listening, so it is not imported here, where it would slow
every command.
"""

import sys
from functools import partial


def _log(level: str, message: str, *values: object) -> None:
    if logging := sys.modules.get("logging"):
        logger = logging.getLogger("zbc_apps")
        if not logger.handlers:
            logger.addHandler(logging.NullHandler())
        getattr(logger, level)(message, *values, stacklevel=2)


info, warning, error = (partial(_log, level) for level in ("info", "warning", "error"))
