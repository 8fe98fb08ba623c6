"""The HTTP API and the explorer. `explorer` is the one public name here, and it needs the `server` extra."""

from zbc_apps.node.app import explorer

__all__ = ["explorer"]
