"""This now lives in `tables`."""

from zbc_apps.chain.tables import Row

__all__ = ["Row"]
