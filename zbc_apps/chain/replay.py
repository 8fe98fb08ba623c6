"""Applying a chain to a ledger in bulk: skipping what it holds, and stopping or switching at a fork."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing

from zbc_apps.chain.ahead import CheckAhead, Pause, Verdicts
from zbc_apps.chain.bulk import BulkWriter, Progress
from zbc_apps.chain.lines import EventsFile
from zbc_apps.consensus.context import Context
from zbc_apps.consensus.transition import Transition, check_header, trust_seed, verify_seed
from zbc_apps.consensus.validator import HOSTS_OWN, Candidate, Fault, Inspection, inspect, trust_signature
from zbc_apps.errors import ErrorCode, InputError, InvalidBlock, NotFound
from zbc_apps.host.history import History
from zbc_apps.host.location import Location
from zbc_apps.host.module import Module
from zbc_apps.host.pruning import check_keep
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import SealedBlock
from zbc_apps.ledger.state import State
from zbc_apps.protocol.blocks import Block, Header
from zbc_apps.protocol.events import Event, EventKind, NoOp
from zbc_apps.protocol.genesis import Genesis, require_games


class Replica(Module):
    """A module with no host, which takes its blocks from a chain."""

    def __init__(
        self,
        location: Location,
        genesis: Genesis,
        *,
        trust: bool = False,
        reorg: bool = False,
        jobs: int = 1,
        keep: int | None = None,
        events: EventsFile | None = None,
    ) -> None:
        self.progress, self.noops = Progress(), NoOpCount()
        self._trust, self._reorg, self._events = trust, reorg, events
        if keep is not None:
            check_keep(keep, genesis)
        with ExitStack() as stack:
            self._ahead = stack.enter_context(closing(CheckAhead(genesis, trust, jobs)))
            try:
                super().__init__(location)  # a ledger that exists takes the genesis only with its next write
            except NotFound:
                super().__init__(location, genesis)
            stack.callback(super().close)
            self.created, self._writer.keep = self._writer.created, keep
            self._ledger.stage().adopt(genesis)
            if events and self.created:
                events.start(genesis.height, self.read().events(genesis.height))
            elif events:
                events.resume(self.tip.hash)
            self._resources = stack.pop_all()

    def replay(self, genesis: Genesis, blocks: Iterable[Block | Pause]) -> None:
        """At a pause, all before it is written. So is all before an error, unless that is an unfinished rival."""
        require_games(genesis.rules, *genesis.upgrades)
        self._genesis = self._ahead.genesis = genesis
        self._previous: Header | None = None
        """The input's last block so far."""
        self._bulk = BulkWriter(self._writer, genesis, self._events, self.progress)
        with closing(self._bulk):
            try:
                item: object = None
                for item in self._ahead.check(blocks, self._is_known):
                    self._pause(item) if isinstance(item, Pause) else self._take(*item)
                if item is not Pause.INTERRUPTED:
                    self._pause(Pause.END)
            except (InvalidBlock, InputError) as error:
                if isinstance(error, InvalidBlock) or self._bulk.change.is_step:  # else a refusal changes nothing
                    self._bulk.keep_what_is_valid()
                if isinstance(error, InvalidBlock):
                    self._met(error)
                raise

    def undo(self, height: int) -> None:
        """As `rollback`, which a copy that awaits its bank would refuse."""
        with closing(BulkWriter(self._writer, self.genesis, None, self.progress)) as bulk:
            bulk.roll_back(height)
            bulk.flush()

    def shortfall(self) -> NotFound | None:
        """What it was asked to verify, and could not."""
        cause = (
            f"{self.progress.unverifiable:,} blocks were applied on trust and have since been pruned, so the ledger "
            "cannot show that they are the file's. To verify them, replay into a new ledger; or else give --trust"
        )
        return NotFound(cause, code=ErrorCode.PRUNED) if self.progress.unverifiable else None

    def free_disk(self) -> None:
        """LevelDB frees it by itself as later blocks come. After a bulk of pruning, that could take long."""
        if 4 * self._writer.activity.counters()["blocks_pruned"] > self.tip.height - self.genesis.height:
            self._ledger.store.compact()

    def holds(self, header: Header) -> bool:
        """Or has pruned."""
        state = self._ledger.state()
        found = state.get(schema.BLOCKS, header.height)
        return found.hash == header.hash if found else header.height <= state.pruned_through

    def report(self, cause: str, trouble: str) -> None:
        """Until the next block, or until the replica is level with its input."""
        self._writer.activity.troubles = {cause: trouble}

    def close(self) -> None:
        self._resources.close()

    def _take(self, block: Block, verdicts: Verdicts | None) -> None:
        header = block.header
        if not self._genesis.height < header.height <= self._bulk.tip.height:
            self._append(block, verdicts)
        elif header.height <= (state := self._bulk.change.state).pruned_through:
            self._pass_pruned(block, verdicts)
        elif state.block(header.height).hash != header.hash:
            self._fork(header)
            self._append(block, verdicts)
        elif self._is_known(block):
            _check_held(state, self._genesis, block, self._trust)
            self.progress.skipped += 1
        else:
            parent = state.block(header.height - 1)
            _check_proofs(header, parent, verdicts or self._ahead.check_now(block, parent.seed))
            _check_held(state, self._genesis, block, self._trust)
            self._bulk.mark_verified(header.height, header.proof or b"")
            self.progress.verified += 1
        self._previous = header

    def _is_known(self, block: Block) -> bool:
        """Held or pruned, with no signature or proof left to check."""
        height = block.header.height
        if not self._genesis.height < height <= self._bulk.tip.height:
            return False
        state = self._bulk.change.state
        if height > state.pruned_through and state.block(height).hash != block.header.hash:
            return False
        return self._trust or not any(first <= height <= last for first, last in state.trusted_runs())

    def _append(self, block: Block, verdicts: Verdicts | None) -> None:
        header, bulk = block.header, self._bulk
        bulk.check_bank()
        verdicts = verdicts or self._ahead.check_now(block, bulk.tip.seed)
        context = Context(bulk.change, header.height, self._genesis, latest=self._writer.latest)
        transition = Transition(context, header, block.deposits, trust_seed if self._trust else verdicts.is_proved)
        for transaction, inspection in zip(block.transactions, verdicts.inspections, strict=True):
            transition.apply(transaction, inspection)
        effect = transition.end(header.hash)
        bulk.add(effect, self._trust)
        self.noops.count_block(verdicts.inspections, effect.events, len(block.deposits))

    def _pass_pruned(self, block: Block, verdicts: Verdicts | None) -> None:
        header, genesis = block.header, self._genesis
        previous = self._previous
        parent = SealedBlock.of(previous) if previous and previous.height == header.height - 1 else None
        if header.height == genesis.height + 1:
            parent = SealedBlock.starting(genesis)
        if not self._is_known(block):
            if parent:
                _check_proofs(header, parent, verdicts or self._ahead.check_now(block, parent.seed))
            self.progress.unverifiable += 1
        _check_pruned(self._bulk.change.state, genesis, block, parent)
        self.progress.skipped += 1

    def _fork(self, header: Header) -> None:
        height, previous = header.height, self._previous
        if header.previous_hash != self._bulk.change.state.block(height - 1).hash:
            if previous is None:
                raise InputError(f"the file starts at height {height}, on a branch that forks below it", height=height)
            if previous.height != height - 1:
                raise InvalidBlock.at(height, ErrorCode.BAD_HEIGHT, f"it follows block {previous.height} in the file")
            raise InvalidBlock.at(height, ErrorCode.BAD_PARENT, f"its previous_hash is not {previous.hash.hex()}")
        if not self._reorg:
            cause = f"the chain forks from the ledger at height {height}; --reorg switches to it"
            raise InputError(cause, height=height)
        self._bulk.roll_back(height - 1)

    def _pause(self, pause: Pause) -> None:
        bulk, end = self._bulk, self._previous.height if self._previous else None
        if bulk.is_trying_a_rival and pause in (Pause.FOR_NOW, Pause.INTERRUPTED):
            return
        was_cut = pause is Pause.END_AFTER_A_CUT
        if was_cut and end is not None and bulk.change.state.require(schema.FLOOR) <= end < bulk.tip.height:
            bulk.roll_back(end)
        bulk.flush()
        if self._events and pause is Pause.END:
            self._events.cut_back(bulk.tip.height)
        if bulk.tip.height in (end, self._genesis.height):
            self._writer.activity.troubles = {}
        elif was_cut:
            self.report("chain_file", f"the followed file ends below the replica's tip, block {bulk.tip.height}")


class NoOpCount:
    """A wrong rule for a game's selections turns its real bets into paid no-ops, so a replay counts them."""

    def __init__(self) -> None:
        self.by_game: dict[str, Counter[str]] = defaultdict(Counter)
        """Then by reason."""
        self._transactions = Counter[str]()

    def count_block(self, inspections: Iterable[Inspection], events: Sequence[Event], deposits: int) -> None:
        """After its deposits, a block has one event for each solo transaction."""
        games, noop = [each.game for each in inspections if type(each) is Candidate], EventKind.NOOP
        if games:
            self._transactions.update(games)
        for game, event in zip(games, events[deposits:], strict=False):
            if event.kind is noop:
                self.by_game[game][NoOp(event.amount).code] += 1

    def warnings(self) -> list[str]:
        """A node's mempool refuses no-ops, so a real chain has few."""
        return [
            f"{count:,} of {self._transactions[game]:,} {game} bets were {reason} no-ops: {_likely_cause(reason)}"
            for game, reasons in sorted(self.by_game.items())
            for reason, count in reasons.items()
            if 2 * count > self._transactions[game]
        ]


def _likely_cause(reason: str) -> str:
    if reason == NoOp.MALFORMED_BET.code:
        return "this chain's selection bytes may differ from the ones chosen here"
    return "check the opening pools, the deposits and the chain's parameters"


def _check_held(state: State, genesis: Genesis, block: Block, trust: bool) -> None:
    """A hash is opaque here, so it does not show that the file's block is the one that was applied."""
    header = block.header
    held, solo = History(state, genesis).block(header.height), list(block.transactions)
    if solo != held.transactions:
        games = genesis.rules_at(header.height).games
        solo = [each for each in solo if inspect(each, games, trust_signature) is not HOSTS_OWN]
    if (SealedBlock.of(held.header), held.transactions, held.deposits) != (
        SealedBlock.of(header),
        solo,
        list(block.deposits),
    ):
        raise InputError(
            f"block {header.height} has the hash of one that the ledger holds, but other contents. "
            "If the file is right, roll back below that block, or replay into a new ledger",
            height=header.height,
        )
    if header.proof not in (None, held.header.proof) and not trust:
        check_header(header, state.block(header.height - 1), verify_seed)


def _check_proofs(header: Header, parent: SealedBlock, verdicts: Verdicts) -> None:
    """All that applying the block on trust left out."""
    check_header(header, parent, verdicts.is_proved)
    for position, inspection in enumerate(verdicts.inspections):
        if isinstance(inspection, Fault):
            raise InvalidBlock.at(header.height, inspection.code, f"transaction {position}: {inspection.cause}")


def _check_pruned(state: State, genesis: Genesis, block: Block, parent: SealedBlock | None) -> None:
    """The ledger still knows the last few pruned headers, and where every app id was mined. `parent` is the file's."""
    header, games = block.header, genesis.rules_at(block.header.height).games
    held = state.get(schema.BLOCKS, header.height)
    bets = (inspect(transaction, games, trust_signature) for transaction in block.transactions)
    if (
        (held is not None and held.hash != header.hash)
        or (parent is not None and parent.hash != header.previous_hash)
        or not all(
            any((seen.height, seen.position) == (header.height, position) for seen in sightings or ())
            for position, bet in enumerate(each for each in bets if isinstance(each, Candidate))
            for sightings in [state.get(schema.SIGHTINGS, bet.app_id)]
        )
    ):
        cause = f"the chain forks from the ledger at or below height {header.height}, which has been pruned"
        raise InputError(cause, code=ErrorCode.ROLLBACK_TOO_DEEP, height=header.height)
