"""This now lives in `limits`."""

from zbc_apps.wire.limits import check_packed

__all__ = ["check_packed"]
