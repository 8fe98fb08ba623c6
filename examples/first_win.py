"""Print the app id of a ledger's first winning bet of a few plays: `python examples/first_win.py LEDGER`."""

import sys

from zbc_apps import Module

with Module(sys.argv[1]) as module:
    print(next(bet.app_id for bet in module.read().bets() if bet.winnings and bet.plays in range(2, 6)))
