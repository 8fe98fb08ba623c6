"""The name by which the tests' model reads the pay tables."""

from zbc_apps.games.plinko import pay_table

__all__ = ["pay_table"]
