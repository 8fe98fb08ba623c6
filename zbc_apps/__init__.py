"""Solo bets on the ZooBC blockchain.

The names here and in `zbc_apps.tools`, `zbc_apps.games` and `zbc_apps.server` are the public surface; every other
module is internal. They load on first use, so that the command line starts quickly.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
