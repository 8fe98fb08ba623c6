"""Prints the seconds, and the bytes of undo data, of an empty block that defers 160,000 bets again.

It uses only documented names and the stored key layout, so that it also runs on the last release.
"""

import json
import sys
import time
from hashlib import sha3_512
from statistics import median

from zbc_apps import ZBC, Block, Genesis, Header, Module
from zbc_apps.tools import Signer, sign_bet

BETTOR = Signer(bytes(range(32)))
GENESIS = Genesis(genesis_hash=bytes(32), timestamp=0, seed=bytes(64), pool={ZBC: 10**15})


def add_own_block(apps: Module, transactions: list[bytes]) -> float:
    tip, seed = apps.tip, sha3_512(apps.tip.hash).digest()
    producer = {"proof": None, "producer_key": bytes(32), "producer_owner": BETTOR.account}
    header = Header(height=tip.height + 1, hash=seed[:32], previous_hash=tip.hash, timestamp=0, seed=seed, **producer)
    start = time.perf_counter()
    apps.apply_block(Block(header, transactions), trust=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    bet = sign_bet(BETTOR, GENESIS.genesis_hash, "coin heads", stake=10**8, timestamp=0)
    with Module(sys.argv[1], GENESIS) as apps:
        for first in range(0, 160_000, 80_000):
            add_own_block(apps, [bet[:-8] + number.to_bytes(8) for number in range(first, first + 80_000)])
        taken = [add_own_block(apps, []) for _ in range(10)]
    with (sys.modules.get("plyvel") or sys.modules["plyvel_next"]).DB(sys.argv[1]) as database:
        undo = database.get(b"U" + (2**63 + 2 + len(taken)).to_bytes(8))
    print(json.dumps([median(taken[3:]), len(undo)]))
