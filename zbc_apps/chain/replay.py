"""Applying a chain to a ledger in bulk: skipping what it holds, and stopping or switching at a fork."""

from collections.abc import Iterable
from contextlib import closing

from zbc_apps.chain.ahead import CheckAhead, Verdicts
from zbc_apps.chain.committer import Committer, OnCommit
from zbc_apps.chain.follow import Pause, Rewind
from zbc_apps.chain.noops import NoOpCount
from zbc_apps.consensus.context import Context
from zbc_apps.consensus.transition import apply_block, check_header, trust_seed, unsealed, verify_seed
from zbc_apps.consensus.validator import HOSTS_OWN, Fault, inspect, trust_signature
from zbc_apps.errors import ErrorCode, InputError, InvalidBlock
from zbc_apps.host.history import History
from zbc_apps.ledger.debt_order import DebtOrder
from zbc_apps.ledger.journal import Journal, Settled
from zbc_apps.ledger.pool_ledger import PoolLedger
from zbc_apps.ledger.pruning import BLOCKS_PER_COMMIT, prune
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import View
from zbc_apps.protocol.blocks import Block, Header
from zbc_apps.protocol.genesis import Genesis

_PRUNING_INTERVAL = 16
"""Blocks. Finding where to prune costs more than pruning an empty block, so several are done together."""


class Replay:
    def __init__(
        self, ledger: PoolLedger, ahead: CheckAhead, reorg: bool, on_commit: OnCommit | None, keep: int | None = None
    ) -> None:
        self.applied = self.skipped = self.verified = 0
        """Blocks that were new; that were held; and that were held on trust and are now checked."""
        self.noops = NoOpCount()
        self.first_applied: int | None = None
        self._ledger = ledger
        self._trust = ahead.trust
        self._reorg = reorg
        self._ahead = ahead
        self._on_commit = on_commit
        self._tip = ledger.state().tip
        self._previous: Header | None = None
        self._keep = keep
        self._debt_order: DebtOrder | None = None
        self.pruned = 0

    def run(self, blocks: Iterable[Block | Pause]) -> None:
        """At a pause, all before it is committed. So is all before an error."""
        self._committer = Committer(self._ledger, self._on_commit)
        with closing(self._committer) as committer, self._ledger.activity.watching():
            try:
                for item in self._ahead.check(blocks, self._is_known):
                    if item is None or isinstance(item, Rewind):
                        self._pause(item)
                    else:
                        self._take(*item)
                        committer.write_if_full()
            except (InvalidBlock, InputError):
                committer.flush()
                raise
            self._pause(None)

    def free_disk(self) -> None:
        """LevelDB frees it by itself as later blocks come. After a bulk of pruning, that could take long."""
        if 4 * self.pruned > self._tip.height - self._ledger.genesis.height:
            self._ledger.store.compact()

    def adopt(self, genesis: Genesis) -> None:
        """Between two runs, for a file whose upgrades to come have changed."""
        self._ledger.adopt(genesis)
        self._ahead.genesis, self._previous = genesis, None

    def _pause(self, pause: Pause) -> None:
        if pause is not None and pause.height < self._tip.height:
            self._roll_back(self._committer.journal, pause.height)
            self._tip, self._previous = self._committer.journal.state.tip, None
        while self._prune():  # what an earlier run kept
            self._committer.write_if_full()
        self._committer.flush()

    def _prune(self) -> int:
        if self._keep is None:
            return 0
        count = prune(self._committer.journal, self._ledger.genesis, self._keep, _PRUNING_INTERVAL * BLOCKS_PER_COMMIT)
        self.pruned += count
        self._ledger.activity.pruned(count)
        return count

    def _roll_back(self, journal: Journal, height: int) -> None:
        journal.roll_back(height)
        self._ledger.activity.rolled_back(self._tip.height, height)

    def _take(self, block: Block, verdicts: Verdicts | None) -> None:
        header = block.header
        if self._is_pruned(header):
            self._check_pruned(header)
            self.skipped += 1
        elif self._is_known(block):
            self._check_held(block)
            self.skipped += 1
        elif self._holds(header):
            self._verify_trusted(block, verdicts)
        elif self._ledger.genesis.height < header.height <= self._tip.height:
            self._switch_branch(block, verdicts)
        else:
            self._append(self._committer.journal, block, verdicts)
        self._previous = header
        if header.height % _PRUNING_INTERVAL == 0:
            self._prune()

    def _is_pruned(self, header: Header) -> bool:
        is_old = self._ledger.genesis.height < header.height <= self._tip.height
        return is_old and header.height <= self._committer.journal.state.pruned_through

    def _check_pruned(self, header: Header) -> None:
        """Of the pruned blocks, only the last is still known by its hash."""
        state = self._committer.journal.state
        if header.height == state.pruned_through and header.hash != state.block(header.height).hash:
            cause = f"the chain forks from the ledger at or below height {header.height}, which has been pruned"
            raise InputError(cause, code=ErrorCode.ROLLBACK_TOO_DEEP, height=header.height)

    def _holds(self, header: Header) -> bool:
        if not self._ledger.genesis.height < header.height <= self._tip.height:
            return False
        return self._committer.journal.state.block(header.height).hash == header.hash

    def _is_known(self, block: Block) -> bool:
        """Held, with nothing left to check."""
        if self._is_pruned(block.header):
            return True
        if not self._holds(block.header):
            return False
        trusted = self._committer.journal.state.trusted_runs()
        return self._trust or not any(first <= block.header.height <= last for first, last in trusted)

    def _append(self, journal: Journal, block: Block, verdicts: Verdicts | None) -> None:
        settled = self._settle(journal, block, verdicts)
        journal.append(settled, self._trust)
        self._tip, self._debt_order = settled.block, settled.debt_order
        self._committer.note(settled, sum(map(len, block.transactions)))
        self.applied += 1
        self.first_applied = min(self.first_applied or self._tip.height, self._tip.height)

    def _settle(self, view: View, block: Block, verdicts: Verdicts | None) -> Settled:
        header = block.header
        verdicts = verdicts or self._ahead.check_now(block, State(view).tip.seed)
        context = Context(view, header.height, self._ledger.genesis, debt_order=self._debt_order)
        settled = apply_block(context, block, verdicts.inspections, trust_seed if self._trust else verdicts.is_proved)
        self.noops.count_block(verdicts.inspections, settled.events, len(block.deposits))
        return settled

    def _switch_branch(self, block: Block, verdicts: Verdicts | None) -> None:
        header, height = block.header, block.header.height
        if header.previous_hash != self._committer.journal.state.block(height - 1).hash:
            if self._previous is None:
                raise InputError(f"the file starts at height {height}, on a branch that forks below it", height=height)
            if self._previous.height != height - 1:
                raise InvalidBlock.at(
                    height, ErrorCode.BAD_HEIGHT, f"it follows block {self._previous.height} in the file"
                )
            raise InvalidBlock.at(height, ErrorCode.BAD_PARENT, f"its previous_hash is not {self._previous.hash.hex()}")
        if not self._reorg:
            raise InputError(
                f"the chain forks from the ledger at height {height}; --reorg switches to it", height=height
            )
        # Apart from the main journal, so that an invalid first block leaves the old branch whole.
        trial = Journal(self._committer.journal, self._ledger.genesis)
        self._roll_back(trial, height - 1)
        self._append(trial, block, verdicts)
        self._committer.journal.changes.update(trial.changes)

    def _verify_trusted(self, block: Block, verdicts: Verdicts | None) -> None:
        header, state = block.header, self._committer.journal.state
        parent = state.block(header.height - 1)
        verdicts = verdicts or self._ahead.check_now(block, parent.seed)
        check_header(header, parent, verdicts.is_proved)
        for position, inspection in enumerate(verdicts.inspections):
            if isinstance(inspection, Fault):
                raise InvalidBlock.at(header.height, inspection.code, f"transaction {position}: {inspection.cause}")
        self._check_held(block)
        self._committer.journal.mark_verified(header.height, header.proof or b"")
        self.verified += 1

    def _check_held(self, block: Block) -> None:
        """A block's hash is opaque here, so it does not show that the file's block is the one that was applied."""
        header, genesis, state = block.header, self._ledger.genesis, self._committer.journal.state
        held, solo = History(state, genesis).block(header.height), list(block.transactions)
        if solo != held.transactions:
            games = genesis.rules_at(header.height).games
            solo = [each for each in solo if inspect(each, games, trust_signature) is not HOSTS_OWN]
        if (unsealed(held.header), held.transactions, held.deposits) != (unsealed(header), solo, list(block.deposits)):
            raise InputError(
                f"block {header.height} has the hash of one that the ledger holds, but other contents. "
                "If the file is right, roll back below that block, or replay into a new ledger",
                height=header.height,
            )
        if header.proof not in (None, held.header.proof) and not self._trust:
            check_header(header, state.block(header.height - 1), verify_seed)
