"""Signatures and proofs need no state, so replay checks them ahead, on other cores.

Verdicts come back as values, in block order, so the first error is the same for any number of jobs.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from zbc_apps.chain.workers import Workers
from zbc_apps.consensus.transition import verify_seed
from zbc_apps.consensus.validator import Candidate, Inspection, SignatureCheck, inspect, is_signed_for, trust_signature
from zbc_apps.errors import InputError
from zbc_apps.protocol.blocks import Block, Header
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.vrf import is_proved_seed

# Work is counted in signatures.
_WORK_PER_PROOF = 16
_WORK_PER_BATCH = 500
"""So that a batch fits in a pipe's buffer, and sending it does not wait for the worker."""
_BYTES_PER_WORK = 1000
_AS_TUPLE = attrgetter(*Candidate.__match_args__)


class Pause(Enum):
    """Why no block comes next."""

    FOR_NOW = auto()
    END = auto()
    END_AFTER_A_CUT = auto()
    """The input used to go further, so its host has undone the rest."""
    INTERRUPTED = auto()
    """The input has changed, or is no longer wanted. Where it would have ended is not known."""


class Verdicts(NamedTuple):
    inspections: list[Inspection]
    previous_seed: bytes
    """The seed that the proof was checked against: that of the file's previous block."""
    proved: bool

    def is_proved(self, header: Header, previous_seed: bytes) -> bool:
        return self.proved if previous_seed == self.previous_seed else verify_seed(header, previous_seed)


class _Task(NamedTuple):
    claim: tuple[bytes, bytes | None, bytes] | None
    """The seed, the proof and the producer's key, unless they are trusted. A whole header is slow to pickle."""
    previous_seed: bytes
    transactions: Sequence[bytes]
    games: Mapping[int, str]
    is_signed: SignatureCheck


_Batch = list[tuple[Block, _Task | None]]
"""A known block has no task."""
_Result = tuple[list[Any], bool]


class CheckAhead:
    def __init__(self, genesis: Genesis, trust: bool, jobs: int) -> None:
        """Make it before opening the ledger: a forked worker would inherit the ledger's files and lock."""
        self.trust = trust
        self.genesis = genesis
        self._is_signed = trust_signature if trust else partial(is_signed_for, genesis.genesis_hash)
        self._batches_ahead = 4 * jobs if jobs > 1 else 0
        self._workers = Workers(_run_tasks, jobs if jobs > 1 else 0)

    def check_now(self, block: Block, previous_seed: bytes) -> Verdicts:
        task = self._task(block, previous_seed)
        return _verdicts(task, _run_task(task))

    def check(
        self, blocks: Iterable[Block | Pause], is_known: Callable[[Block], bool]
    ) -> Iterator[tuple[Block, Verdicts | None] | Pause]:
        """Each block, with verdicts unless it is known; and each pause, once all before it is out."""
        waiting: deque[_Batch] = deque()

        def release(keep: int) -> Iterator[tuple[Block, Verdicts | None]]:
            while len(waiting) > keep:
                results = iter(self._workers.take())
                for block, task in waiting.popleft():
                    yield block, _verdicts(task, next(results)) if task else None

        try:
            for batch in self._batches(blocks, is_known):
                if not isinstance(batch, list):
                    yield from release(0)
                    yield batch
                else:
                    waiting.append(batch)
                    self._workers.submit([task for _, task in batch if task])
                    yield from release(self._batches_ahead)
        except InputError:
            yield from release(0)  # the blocks before an unreadable line still count
            raise
        yield from release(0)

    def close(self) -> None:
        self._workers.close()

    def _batches(self, blocks: Iterable[Block | Pause], is_known: Callable[[Block], bool]) -> Iterator[_Batch | Pause]:
        batch, work, previous_seed = _Batch(), 0, self.genesis.seed
        try:
            for block in blocks:
                if isinstance(block, Block):
                    batch.append((block, None if is_known(block) else self._task(block, previous_seed)))
                    previous_seed = block.header.seed
                    work += _WORK_PER_PROOF + len(block.transactions)
                    work += sum(map(len, block.transactions)) // _BYTES_PER_WORK
                if not isinstance(block, Block) or work >= _WORK_PER_BATCH:
                    yield batch
                    batch, work = _Batch(), 0
                if not isinstance(block, Block):
                    yield block
        except InputError:
            yield batch
            raise
        yield batch

    def _task(self, block: Block, previous_seed: bytes) -> _Task:
        header = block.header
        claim = None if self.trust else (header.seed, header.proof, header.producer_key)
        return _Task(
            claim, previous_seed, block.transactions, self.genesis.rules_at(header.height).games, self._is_signed
        )


def _run_tasks(tasks: list[_Task]) -> list[_Result]:
    return list(map(_run_task, tasks))


def _run_task(task: _Task) -> _Result:
    """Candidates travel as plain tuples, which pickle several times faster."""
    claim, previous_seed, transactions, games, is_signed = task
    inspections = (inspect(transaction, games, is_signed) for transaction in transactions)
    plain = [_AS_TUPLE(each) if type(each) is Candidate else each for each in inspections]
    return plain, claim is None or is_proved_seed(*claim, previous_seed)


def _verdicts(task: _Task, result: _Result) -> Verdicts:
    plain, proved = result
    return Verdicts([Candidate(*each) if type(each) is tuple else each for each in plain], task.previous_seed, proved)
