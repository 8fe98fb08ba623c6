"""These now live in `values`."""

from zbc_apps.chain.values import Inexact, located

__all__ = ["Inexact", "located"]
