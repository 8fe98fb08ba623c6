"""Comparing another implementation with this one on random chains, and shrinking a difference to a vector."""

import json
import math
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from zbc_apps.chain.chain_files import block_record, genesis_record
from zbc_apps.chain.replies import Json
from zbc_apps.chain.signing import Parent
from zbc_apps.chain.values import Fields
from zbc_apps.errors import InputError
from zbc_apps.interop.peer import CannotStart
from zbc_apps.interop.random_chains import Move, RandomChain
from zbc_apps.interop.session import Session
from zbc_apps.interop.vectors import (
    MOST_HANGS,
    SCHEMA_VERSION,
    Case,
    Connect,
    Failure,
    Symptom,
    run_case,
    write_vectors,
)
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.hashes import sha3

_LENGTHS = (20, 60, 60) * 20 + (300,)
"""Now and then a chain is long enough to overflow a counter of one byte."""
_SECONDS_TO_SHRINK = 120


class Difference(NamedTuple):
    """A chain, up to the first request that the other program does not answer as this module does."""

    genesis: Genesis
    moves: Sequence[Move]
    tips: Sequence[Parent]
    """Before each move, and after the last."""
    steps: Sequence[Json]
    """Each request, and what this module replied."""
    failure: Failure

    @property
    def blocks(self) -> int:
        return _count_blocks(self.steps)


def search(
    connect: Connect,
    seed: int,
    six_games: bool = False,
    seconds: float = math.inf,
    blocks: float = math.inf,
    on_blocks: Callable[[int], None] = lambda _count: None,
) -> tuple[int, Difference | None]:
    """How many blocks were compared, and the first difference. It finishes the chain in which it meets a limit."""
    draw, compared, deadline = random.Random(f"zbc-apps fuzz {seed}"), 0, time.monotonic() + seconds
    while not compared or (compared < blocks and time.monotonic() < deadline):
        chain = RandomChain(draw, draw.choice(_LENGTHS), six_games)
        steps, found = _play(chain.genesis, chain.moves(), connect)
        if found:
            was_compared = found.failure.symptom is Symptom.WRONG
            return compared + _count_blocks(found.steps if was_compared else found.steps[:-1]), found
        compared += _count_blocks(steps)
        on_blocks(_count_blocks(steps))
    return compared, None


def shrink(found: Difference, connect: Connect) -> Difference:
    """Take away whatever the difference does not need. An interruption only ends the work early."""
    if found.failure.symptom is Symptom.STUCK and not found.moves:
        return found
    shrinker = _Shrinker(found, connect)
    with suppress(KeyboardInterrupt, SystemExit, CannotStart):
        if not shrinker.keeps(found.genesis, found.moves):
            cause = f"{found.failure.cause}\nThe same chain did not fail in this way again, so its vector may pass."
            return found._replace(failure=found.failure._replace(cause=cause))
        shrinker.run()
    return shrinker.best


def save(found: Difference, seed: int, path: str | None = None, force: bool = False) -> str:
    """Write it as a vector file, and say where. It goes to a temporary directory rather than be lost."""
    case = {"name": f"a difference from the seed {seed}", "kind": "chain", "basis": "chosen", "steps": found.steps}
    content = json.dumps({"schema": SCHEMA_VERSION, "cases": [case]}, indent=1).encode() + b"\n"
    name = f"fuzz-{sha3(content).hex()[:12]}.json"
    try:
        write_vectors({Path(path := path or name): content}, force)
    except (InputError, OSError):
        write_vectors({Path(path := f"{tempfile.mkdtemp(prefix='zbc-apps-')}/{name}"): content})
    return path


def _count_blocks(steps: Sequence[Json]) -> int:
    return sum(step["request"]["op"] == "block" for step in steps)


def _play(genesis: Genesis, moves: Sequence[Move], connect: Connect) -> tuple[list[Json], Difference | None]:
    """Record a vector on this module, and run it on the other program."""
    session, steps = Session(None), list[Json]()

    def succeeds(op: str, **request: object) -> bool:
        reply = session.handle(request := {"op": op, **request})
        # Only the codes of the rules are asked of another implementation.
        keys = ["error_class"] if reply.get("error_class") == "usage" else ["code", "height", "root", "events"]
        steps.append({"request": request, "expect": {key: reply[key] for key in ("success", *keys) if key in reply}})
        return bool(reply["success"])

    succeeds("open", genesis=genesis_record(genesis))
    chain: list[tuple[int, Parent]] = [(-1, genesis)]
    """Each block's level and header."""
    tips, steps_before = [chain[0][1]], []
    for move in moves:
        steps_before.append(len(steps))
        kept = [link for link in chain if link[0] < move.level]
        if kept != chain and succeeds("rollback", height=kept[-1][1].height):
            chain = kept
        with suppress(InputError):  # once in 15 million blocks, a key has no proof to offer
            block = move.on(chain[-1][1])
            if succeeds("block", block=block_record(block)):
                chain.append((move.level, block.header))
        tips.append(chain[-1][1])
    if not (failure := run_case(Case("", "", "chain", False, Fields({"steps": steps})), connect)):
        return steps, None
    played = sum(before < failure.step for before in steps_before)
    return steps, Difference(genesis, moves[:played], tips, steps[: failure.step], failure)


class _Shrinker:
    def __init__(self, found: Difference, connect: Connect) -> None:
        self.best, self._connect = found, connect
        self._hangs = int(found.failure.symptom is Symptom.STUCK)
        self._deadline = time.monotonic() + _SECONDS_TO_SHRINK
        self._tried: set[object] = set()

    def run(self) -> None:
        before = None
        while self.best is not before:
            before = self.best
            self._cut(lambda: len(self.best.moves), self._without_moves)
            self._cut(lambda: sum(len(move.contents) for move in self.best.moves), self._without_contents)
            self._cut(lambda: len(self.best.genesis.upgrades), self._without_upgrades)
            while any(self.keeps(genesis, self.best.moves) for genesis in _plainer(self.best.genesis)):
                pass

    def keeps(self, genesis: Genesis, moves: Sequence[Move]) -> bool:
        """A chain that fails in the same way becomes the best."""
        key = repr(genesis), tuple(moves)
        if key in self._tried or self._hangs >= MOST_HANGS or time.monotonic() > self._deadline:
            return False
        self._tried.add(key)
        if found := _play(genesis, moves, self._connect)[1]:
            self._hangs += found.failure.symptom is Symptom.STUCK
            if found.failure.symptom is self.best.failure.symptom:
                self.best = found
        return self.best is found

    def _cut(self, length: Callable[[], int], without: Callable[[int, int], bool]) -> None:
        """Try without each half of a list, then without each quarter, and so on."""
        size = length()
        while size:
            start = 0
            while start < length():
                if not without(start, min(start + size, length())):
                    start += size
            size = min(size, length()) // 2

    def _without_moves(self, start: int, end: int) -> bool:
        """A later start keeps the later blocks' heights. If it cuts the first blocks, it keeps the seeds too."""
        genesis, moves, tips, *_ = self.best
        rest, lost = [*moves[:start], *moves[end:]], tips[end].height - tips[start].height
        seed = genesis.seed if start else tips[end].seed
        later = replace(genesis, height=genesis.height + lost, hash=tips[end].hash, seed=seed) if lost > 0 else genesis
        heights_matter = genesis.upgrades or genesis.rules.loss_limit_basis_points
        return self.keeps(later if heights_matter or not start else genesis, rest) or self.keeps(genesis, rest)

    def _without_contents(self, start: int, end: int) -> bool:
        position = count()
        moves = [
            move._replace(contents=tuple(each for each in move.contents if not start <= next(position) < end))
            for move in self.best.moves
        ]
        return self.keeps(self.best.genesis, moves)

    def _without_upgrades(self, start: int, end: int) -> bool:
        upgrades = self.best.genesis.upgrades
        return self.keeps(replace(self.best.genesis, upgrades=[*upgrades[:start], *upgrades[end:]]), self.best.moves)


def _plainer(genesis: Genesis) -> Iterator[Genesis]:
    """Each differs in one way, and no series of them leads back."""
    rules = genesis.rules_at(genesis.height)
    upgrades = [each for each in genesis.upgrades if each.height > genesis.height]
    candidates = [replace(genesis, rules=rules, upgrades=upgrades), replace(genesis, balances=None)]
    candidates += [replace(genesis, pool={**genesis.pool, token: 0}) for token in genesis.pool]
    candidates += [replace(genesis, rules=replace(genesis.rules, **{n: v})) for n, v in asdict(Rules()).items()]
    return (each for each in candidates if each != genesis)
