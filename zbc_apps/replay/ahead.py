"""Signatures and proofs need no state, so replay checks them ahead, on other cores.

Verdicts come back as values, in block order, so the first error is the same for any number of jobs.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from zbc_apps.consensus.transition import verify_seed
from zbc_apps.consensus.validator import Candidate, Inspection, inspect
from zbc_apps.errors import InputError
from zbc_apps.protocol.blocks import Block, Header
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.replay.workers import Workers

# Work is counted in signatures.
_WORK_PER_PROOF = 16
_WORK_PER_BATCH = 1000
_BYTES_PER_WORK = 1000


class Verdicts(NamedTuple):
    inspections: list[Inspection]
    previous_seed: bytes
    """The seed that the proof was checked against: that of the file's previous block."""
    proved: bool

    def is_proved(self, header: Header, previous_seed: bytes) -> bool:
        return self.proved if previous_seed == self.previous_seed else verify_seed(header, previous_seed)


class _Task(NamedTuple):
    header: Header
    previous_seed: bytes
    transactions: Sequence[bytes]
    games: Mapping[int, str]
    genesis_hash: bytes | None
    """None when trusting."""


class _Batch(NamedTuple):
    blocks: list[Block]
    tasks: list[_Task | None]


_Results = list[tuple[list[Any], bool] | None]


class CheckAhead:
    def __init__(self, genesis: Genesis, trust: bool, jobs: int) -> None:
        """Make it before opening the ledger: a forked worker would inherit the ledger's files and lock."""
        self.trust = trust
        self._genesis = genesis
        self._jobs = jobs
        self._workers = Workers(jobs) if jobs > 1 else None

    def check_now(self, block: Block, previous_seed: bytes) -> Verdicts:
        task = self._task(block, previous_seed)
        return _verdicts(task, _run_task(task))

    def check(
        self, blocks: Iterable[Block | None], is_known: Callable[[Block], bool]
    ) -> Iterator[tuple[Block, Verdicts | None] | None]:
        """Each block, with verdicts unless it is known; and None for each pause, once all before it is out."""
        waiting: deque[tuple[_Batch, Future[_Results]]] = deque()

        def release(keep: int) -> Iterator[tuple[Block, Verdicts | None]]:
            while len(waiting) > keep:
                batch, results = waiting.popleft()
                for block, task, result in zip(batch.blocks, batch.tasks, results.result(), strict=True):
                    yield block, _verdicts(task, result) if task and result else None

        try:
            for batch in self._batches(blocks, is_known):
                if batch is None:
                    yield from release(0)
                    yield None
                else:
                    waiting.append((batch, self._submit(batch.tasks)))
                    yield from release(2 * self._jobs if self._workers else 0)
        except InputError:
            yield from release(0)  # the blocks before an unreadable line still count
            raise
        yield from release(0)

    def close(self) -> None:
        if self._workers:
            self._workers.close()

    def _batches(self, blocks: Iterable[Block | None], is_known: Callable[[Block], bool]) -> Iterator[_Batch | None]:
        batch, work, previous_seed = _Batch([], []), 0, self._genesis.seed
        try:
            for block in blocks:
                if block is not None:
                    batch.blocks.append(block)
                    batch.tasks.append(None if is_known(block) else self._task(block, previous_seed))
                    previous_seed = block.header.seed
                    work += _WORK_PER_PROOF + len(block.transactions)
                    work += sum(map(len, block.transactions)) // _BYTES_PER_WORK
                if block is None or work >= _WORK_PER_BATCH:
                    yield batch
                    batch, work = _Batch([], []), 0
                if block is None:
                    yield None
        except InputError:
            yield batch
            raise
        yield batch

    def _task(self, block: Block, previous_seed: bytes) -> _Task:
        games = self._genesis.rules_at(block.header.height).games
        genesis_hash = None if self.trust else self._genesis.genesis_hash
        return _Task(block.header, previous_seed, block.transactions, games, genesis_hash)

    def _submit(self, tasks: list[_Task | None]) -> Future[_Results]:
        if self._workers and any(tasks):
            return self._workers.submit(_run_tasks, tasks)
        done = Future[_Results]()
        done.set_result(_run_tasks(tasks))
        return done


def _run_tasks(tasks: list[_Task | None]) -> _Results:
    return [_run_task(task) if task else None for task in tasks]


def _run_task(task: _Task) -> tuple[list[Any], bool]:
    """Candidates travel as plain tuples, which pickle several times faster."""
    header, previous_seed, transactions, games, genesis_hash = task
    inspections = (inspect(transaction, games, genesis_hash) for transaction in transactions)
    plain = [tuple(each) if isinstance(each, Candidate) else each for each in inspections]
    return plain, genesis_hash is None or verify_seed(header, previous_seed)


def _verdicts(task: _Task, result: tuple[list[Any], bool]) -> Verdicts:
    plain, proved = result
    return Verdicts(
        [Candidate._make(each) if type(each) is tuple else each for each in plain], task.previous_seed, proved
    )
