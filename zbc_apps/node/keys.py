"""The devnet's keys and genesis. The keys are public: they hold only play money."""

import hashlib
import secrets
import time

from zbc_apps import ZBC, Genesis, Rules
from zbc_apps.chain.signing import Producer
from zbc_apps.wire.amounts import parse_amount
from zbc_apps.wire.signatures import Signer

TEST_KEYS = [hashlib.sha256(b"zbc-apps devnet account %d" % number).digest() for number in range(5)]
TEST_ACCOUNTS = [Signer(key) for key in TEST_KEYS]

_NODE_KEYS = [hashlib.sha256(b"zbc-apps devnet node %d" % number).digest() for number in range(4)]
# The last test account owns one node, so that its bets show what a deferral looks like.
_OWNERS = [TEST_ACCOUNTS[-1].account, *(Signer(key).account for key in _NODE_KEYS[1:])]
PRODUCERS = [Producer(key, owner) for key, owner in zip(_NODE_KEYS, _OWNERS, strict=True)]


def new_genesis(loss_limit: int = 0) -> Genesis:
    """A random hash, so that a bet signed for one devnet is void on the next."""
    million = parse_amount("1000000")
    return Genesis(
        genesis_hash=secrets.token_bytes(32),
        timestamp=int(time.time()),
        seed=secrets.token_bytes(64),
        pool={ZBC: million},
        balances={signer.account: {ZBC: million} for signer in TEST_ACCOUNTS},
        # An envelope would pay a lone developer's wins in instalments, or under `net` never in full.
        rules=Rules(
            envelope="none",
            extra_games={"plinko": 200, "andar-bahar": 201, "aliquot": 202},
            loss_limit_basis_points=loss_limit,
        ),
    )
