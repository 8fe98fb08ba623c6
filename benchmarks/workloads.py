"""The chains that the benchmarks replay. They are built once, and kept under build/bench."""

import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

from zbc_apps import ZBC, Block, Genesis, Header, Rules
from zbc_apps.chain.chain_files import write_chain
from zbc_apps.chain.signing import Parent, Producer, sign_bet
from zbc_apps.games.catalogue import ZOOBC_GAMES
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import COIN
from zbc_apps.wire.signatures import Signer

DIRECTORY = Path("build/bench")
BETS_PER_BLOCK = 500
BETTORS = 1000
GENESIS_HASH = sha3(b"benchmark")
PRODUCER = Producer(sha3(b"producer"), Signer(sha3(b"owner")).account)


@cache
def bettors() -> list[Signer]:
    return [Signer(sha3(b"bettor %d" % number)) for number in range(BETTORS)]


def genesis(rules: Rules | None = None, bank: bool = False) -> Genesis:
    """A real chain has no built-in bank: its balances are the host's."""
    balances = {bettor.account: {ZBC: 10**15} for bettor in bettors()} if bank else None
    pool = {ZBC: 10**7 * COIN}
    return Genesis(
        genesis_hash=GENESIS_HASH, timestamp=0, seed=bytes(64), pool=pool, balances=balances, rules=rules or Rules()
    )


def block_time(height: int) -> int:
    return 15 * height


def signed_bets(height: int, count: int = BETS_PER_BLOCK, plays: int = 1) -> list[bytes]:
    """An even mix of the six games, from random ZBC accounts."""
    draw = random.Random(height)
    names = [[wager.name for wager in game.wagers.values()] for game in ZOOBC_GAMES.values()]
    return [
        sign_bet(
            draw.choice(bettors()),
            GENESIS_HASH,
            draw.choice(draw.choice(names)),
            stake=draw.randrange(COIN, 100 * COIN),
            timestamp=block_time(height),
            plays=plays,
        )
        for _ in range(count)
    ]


def blocks(parent: Parent, heights: Sequence[int], bets: int = BETS_PER_BLOCK, plays: int = 1) -> Iterator[Block]:
    with ProcessPoolExecutor() as workers:
        signed = workers.map(partial(signed_bets, count=bets, plays=plays), heights, chunksize=10)
        for height, transactions in zip(heights, signed, strict=True):
            block = PRODUCER.produce(parent, block_time(height), transactions)
            parent = block.header
            yield block


def unproved_block(parent: Parent, transactions: Sequence[bytes] = (), owner: bytes = PRODUCER.owner) -> Block:
    """For workloads that are applied on trust, where proving would take most of the time."""
    height, digest = parent.height + 1, sha3(parent.hash)
    keys = {"hash": digest, "previous_hash": parent.hash, "producer_key": PRODUCER.public_key, "producer_owner": owner}
    header = Header(
        height=height, timestamp=block_time(height), seed=sha3(digest) * 2, proof=digest * 2 + digest[:16], **keys
    )
    return Block(header, transactions)


def chain_file(
    block_count: int, bets: int = BETS_PER_BLOCK, plays: int = 1, bank: bool = False, depth: int | None = None
) -> Path:
    """A small rollback `depth` lets a short chain be pruned."""
    variant = "-bank" * bank + (f"-depth-{depth}" if depth else "")
    path = DIRECTORY / f"{block_count}-blocks-{bets}-bets-{plays}-plays{variant}.jsonl"
    if not path.exists():
        print(f"building {path}", flush=True)
        DIRECTORY.mkdir(parents=True, exist_ok=True)
        write_chain(
            path,
            genesis(Rules(rollback_depth=depth) if depth else None, bank),
            blocks(genesis(), range(1, block_count + 1), bets, plays),
        )
    return path
