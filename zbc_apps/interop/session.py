"""The pipe's operations: a request in, a reply out. `docs/pipe.md` describes each."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

from zbc_apps import __version__
from zbc_apps.analysis.queries import QUERIES, answer
from zbc_apps.chain import values
from zbc_apps.chain.chain_files import read_block_record, read_genesis_record
from zbc_apps.chain.lines import ChainWriter, check_appendable
from zbc_apps.chain.output import Output, writing
from zbc_apps.chain.payload import read_transaction
from zbc_apps.chain.replies import AnyJson, Json, tip_json
from zbc_apps.chain.source import open_input
from zbc_apps.chain.values import Fields
from zbc_apps.errors import AppsError, ErrorCode, InputError, InvalidBlock, error_json, log, quoted
from zbc_apps.host.banks import Step, out_of_step
from zbc_apps.host.branch import Branch
from zbc_apps.host.draft import BlockResult, Draft
from zbc_apps.host.location import Location
from zbc_apps.host.mempool import Admitted, CheckState, LeftOut
from zbc_apps.host.module import Module
from zbc_apps.ledger.records import BalanceChanges
from zbc_apps.protocol.blocks import Block
from zbc_apps.wire.limits import LIFTED
from zbc_apps.wire.primitives import check_integer

PROTOCOL_VERSION = 1
_KEYS_OF_EVERY_REQUEST = ("op", "id", "sequence")
_ADMISSION = ("check", "admit", "reserve", "pick")

AskBalance = Callable[[bytes, int], int]
Handler = Callable[["Session", Fields], AnyJson]


class Operation(NamedTuple):
    handler: Handler
    keys: Collection[str]
    moves_the_bank: bool = False
    """Or leads up to a step that does."""


def _asking(name: str) -> Handler:
    return lambda session, request: answer(name, request, session.module)


OPERATIONS = {name: Operation(_asking(name), query.known_keys()) for name, query in QUERIES.items()}


def operation(*keys: str, moves_the_bank: bool = False) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        OPERATIONS[handler.__name__.removeprefix("op_")] = Operation(handler, keys, moves_the_bank)
        return handler

    return register


class _RelayedBank:
    """A `SeparateBank` in the host's process. Its steps reach it in the replies."""

    def __init__(self, balance: AskBalance, sequence: int | None) -> None:
        self.balance = balance
        self.sequence, self.is_placed = sequence or 0, sequence is not None

    def apply_step(self, step: Step) -> None:
        self.sequence = step.sequence


class Session:
    """One conversation."""

    def __init__(self, directory: Location | None, ask_balance: AskBalance | None = None) -> None:
        self._directory = directory
        self._ask_balance = ask_balance
        self._resources = ExitStack()
        self.close()

    def handle(self, request: Any) -> Json:
        request_id = request.get("id") if isinstance(request, dict) else None
        echo = {"id": request_id} if isinstance(request_id, str | int) else {}
        try:
            fields = Fields(request)
            if request_id is not None and not echo:
                raise InputError("id must be a string or an integer")
            return {**echo, "success": True, **self._operation_for(fields).handler(self, fields)}
        except AppsError as error:
            return echo | error_json(error)
        except OSError as error:
            return echo | error_json(InputError(str(error)))

    def close(self) -> None:
        self._resources.close()
        self._module: Module | None = None
        self._bank: _RelayedBank | None = None
        self._branch: Branch | None = None
        self._draft: Draft | None = None
        self._check_state: CheckState | None = None
        self._chain_file: ChainWriter | None = None

    @property
    def module(self) -> Module:
        if self._module is None:
            raise InputError("no ledger is open; send `open` first")
        return self._module

    @property
    def check_state(self) -> CheckState:
        self._check_state = self._check_state or self.module.check_state()
        return self._check_state

    @property
    def draft(self) -> Draft:
        if self._draft is None:
            raise InputError("no block is in progress; send `begin` first")
        return self._draft

    @property
    def branch(self) -> Branch:
        if self._branch is None:
            raise InputError("no branch is open; send `branch` first")
        return self._branch

    @operation("protocol", "genesis", "host_bank", "height", "hash", "keep", "chain_file")
    def op_open(self, request: Fields) -> AnyJson:
        if request.optional("protocol", values.integer) not in (None, PROTOCOL_VERSION):
            raise InputError(f"this release speaks protocol {PROTOCOL_VERSION}")
        if self._module is not None:
            raise InputError("a ledger is already open; send `close` first")
        genesis, keep = request.optional("genesis", read_genesis_record), request.optional("keep", values.integer)
        sequence, chain_file = request.optional("sequence", _sequence), request.optional("chain_file", _path)
        bank = at = None
        if request.optional("host_bank", values.flag) and self._ask_balance:
            bank = _RelayedBank(self._ask_balance, sequence)
        elif sequence:
            raise InputError("a `sequence` is that of the host's bank, so it goes with `host_bank`")
        if "height" in request or "hash" in request:
            at = request.get("height", values.integer), request.get("hash", values.data)
            sequence = request.get("sequence", _sequence)
        if chain_file and genesis:  # before the ledger takes that genesis
            check_appendable(chain_file, genesis)
        try:
            module = self._resources.enter_context(Module(self._directory, genesis, bank=bank, at=at, keep=keep))
            self._module, self._bank = module, bank
            if bank:  # it has been given no step yet
                bank.sequence = module.sequence if sequence is None else sequence
            if chain_file:
                self._chain_file = self._resources.enter_context(ChainWriter(chain_file, module.genesis))
                self._chain_file.keep_level(module)
            about = {
                "protocol": PROTOCOL_VERSION,
                "version": __version__,
                "rules_hash": module.genesis.rules_hash.hex(),
            }
            return about | self._position()
        except BaseException:
            self.close()  # the host is told that it did not open, and may now rebuild it
            raise

    @operation()
    def op_close(self, _request: Fields) -> AnyJson:
        self.close()
        return {}

    @operation("transaction", "now")
    def op_check(self, request: Fields) -> AnyJson:
        """With a block in progress and no `now`, the check is against that block so far."""
        transaction = request.get("transaction", read_transaction)
        if self._draft is not None and "now" not in request:
            return _admitted_json(self._draft.check(transaction))
        return _admitted_json(self.module.check(transaction, request.get("now", values.int64)))

    @operation("transaction", "now")
    def op_admit(self, request: Fields) -> AnyJson:
        transaction, now = request.get("transaction", read_transaction), request.get("now", values.int64)
        return _admitted_json(self.check_state.admit(transaction, now))

    @operation("account", "token", "amount")
    def op_reserve(self, request: Fields) -> AnyJson:
        self.check_state.reserve(*_holding(request), request.get("amount", values.integer))
        return {}

    @operation("transactions", "timestamp", "max_bytes", "keep_hosts")
    def op_pick(self, request: Fields) -> AnyJson:
        picked = self.module.pick(
            request.get("transactions", values.list_of(read_transaction)),
            request.get("timestamp", values.int64),
            max_bytes=request.optional("max_bytes", values.integer),
            keep_hosts=_flag(request, "keep_hosts"),
            left_out=(left_out := list[LeftOut]()),
        )
        return {
            "transactions": [transaction.hex() for transaction in picked],
            "left_out": [each._asdict() | {"transaction_hash": each.transaction_hash.hex()} for each in left_out],
        }

    @operation("block", "trust", "producing", moves_the_bank=True)
    def op_begin(self, request: Fields) -> AnyJson:
        block, trust, producing = request.get("block", _block), _flag(request, "trust"), _flag(request, "producing")
        self._draft, self._draft_height = None, block.header.height
        self._draft = (self._branch or self.module).begin(
            block.header, block.deposits, upcoming=block.transactions, trust=trust, producing=producing
        )
        return {}

    @operation("transaction")
    def op_apply(self, request: Fields) -> AnyJson:
        try:
            event = self.draft.apply(request.get("transaction", read_transaction))
        except InvalidBlock:
            self._draft = None
            raise
        return {"event": event and event.to_json(self._draft_height), "fees": str(self.draft.fees)}

    @operation("account", "token")
    def op_balance(self, request: Fields) -> AnyJson:
        return {"balance": str(self.draft.balance(*_holding(request)))}

    @operation("account", "token", "amount")
    def op_credit(self, request: Fields) -> AnyJson:
        self.draft.credit(*_holding(request), request.get("amount", values.integer))
        return {}

    @operation("account", "token", "amount")
    def op_debit(self, request: Fields) -> AnyJson:
        self.draft.debit(*_holding(request), request.get("amount", values.integer))
        return {}

    @operation("hash")
    def op_end(self, request: Fields) -> AnyJson:
        return _result_json(self.draft.end(request.optional("hash", values.data)))

    @operation(moves_the_bank=True)
    def op_commit(self, _request: Fields) -> AnyJson:
        self.draft.commit()
        self._draft = None
        return self._after_a_step()

    @operation()
    def op_drop(self, _request: Fields) -> AnyJson:
        self._draft = None
        return {}

    @operation("block", "trust", moves_the_bank=True)
    def op_block(self, request: Fields) -> AnyJson:
        result = (self._branch or self.module).apply_block(request.get("block", _block), trust=_flag(request, "trust"))
        return self._after_a_step() | _result_json(result)

    @operation("height", moves_the_bank=True)
    def op_rollback(self, request: Fields) -> AnyJson:
        changes = self.module.rollback(request.get("height", values.integer))
        return self._after_a_step(on_the_branch=False) | {"balance_changes": _changes_json(changes)}

    @operation("height", moves_the_bank=True)
    def op_branch(self, request: Fields) -> AnyJson:
        self._branch, self._draft = self.module.branch(request.get("height", values.integer)), None
        return tip_json(self.branch.tip)

    @operation(moves_the_bank=True)
    def op_switch(self, _request: Fields) -> AnyJson:
        if self._branch and self._draft:
            raise InputError("a block is in progress on the branch; send `commit` or `drop` first")
        changes, self._branch = self.branch.switch(), None
        return self._after_a_step() | {"balance_changes": _changes_json(changes)}

    @operation()
    def op_abandon(self, _request: Fields) -> AnyJson:
        self.branch.abandon()
        self._branch = self._draft = None
        return {}

    @operation("after")
    def op_changes(self, request: Fields) -> AnyJson:
        """The host is taken to apply them before its next request."""
        after = request.get("after", _sequence)
        self._place_the_bank(after)
        steps = self.module.changes(after)
        self._place_the_bank(after + len(steps))
        return {
            "steps": [
                step._asdict() | {"hash": step.hash.hex(), "balance_changes": _changes_json(step.balance_changes)}
                for step in steps
            ]
        }

    @operation("genesis")
    def op_reschedule(self, request: Fields) -> AnyJson:
        self.module.reschedule(request.get("genesis", read_genesis_record))
        return self._after_a_step(on_the_branch=False) | {"rules_hash": self.module.genesis.rules_hash.hex()}

    @operation("kind", "input")
    def op_compute(self, request: Fields) -> AnyJson:
        from zbc_apps.interop.compute import compute  # a host never needs it

        kind = request.get("kind", values.word)
        try:
            return compute(kind, request.get("input", Fields))
        except InputError as error:
            return error_json(error) | {"kind": kind}  # which tells this from an unknown operation

    @operation("keep")
    def op_prune(self, request: Fields) -> AnyJson:
        self.module.prune(request.get("keep", values.integer))
        return self._position() | {"first_height": self.module.read().first_height}

    @operation()
    def op_metrics(self, _request: Fields) -> AnyJson:
        metrics = self.module.metrics()
        figures = {"counters": metrics.counters, "gauges": metrics.gauges}
        return figures | {"rules_hash": metrics.rules_hash.hex(), "troubles": self.module.troubles()}

    @operation("path", "state_only", "height", "force")
    def op_export_snapshot(self, request: Fields) -> AnyJson:
        reader, height = self.module.read(), request.optional("height", values.integer)
        with writing(request.get("path", _path), Output.SNAPSHOT, force=_flag(request, "force")) as out:
            return reader.export_snapshot(out, state_only=_flag(request, "state_only"), height=height).to_json()

    @operation("path", "digest", "genesis", "limits")
    def op_import_snapshot(self, request: Fields) -> AnyJson:
        if self._directory is None:
            raise InputError("a snapshot is imported into a directory: start the pipe with --db")
        digest, genesis = request.get("digest", values.data), request.optional("genesis", read_genesis_record)
        limits = request.optional("limits", values.flag) is not False
        with open_input(request.get("path", _path)) as source:
            return Module.import_snapshot(self._directory, source, digest, genesis, limits=limits).to_json()

    def _operation_for(self, request: Fields) -> Operation:
        """Raises if the request has a key that the operation lacks, or its host's bank is not where it must be."""
        if (found := OPERATIONS.get(name := request.get("op", values.word))) is None:
            raise InputError(f"{quoted(name)} is not an operation")
        for key in request.values:
            if key not in found.keys and key not in _KEYS_OF_EVERY_REQUEST:
                raise InputError(f"{quoted(key)} is not a key of `{name}`; it takes {', '.join([*found.keys, 'id'])}")
        if self._module is not None and name not in ("open", "close", "changes") and "sequence" in request:
            self._place_the_bank(stated := request.get("sequence", _sequence))
            if stated != self.module.sequence:
                raise out_of_step(stated, self.module.sequence)
        bank = self._bank
        if bank and not bank.is_placed and (found.moves_the_bank or (name in _ADMISSION and self.module.sequence)):
            raise InputError(
                "nothing is written or admitted until the host has said where its bank is. Give the `sequence` of the "
                "last step that it stored, in `open` or with the request, or ask for the `changes` after that step",
                code=ErrorCode.BANK_REQUIRED,
            )
        return found

    def _place_the_bank(self, sequence: int) -> None:
        if self._bank:
            self._bank.sequence, self._bank.is_placed = sequence, True

    def _position(self) -> Json:
        return {**tip_json(self.module.tip), "sequence": self.module.sequence}

    def _after_a_step(self, on_the_branch: bool = True) -> Json:
        if self._branch and on_the_branch:
            return {**tip_json(self._branch.tip), "sequence": self.module.sequence}
        try:
            if self._chain_file:
                self._chain_file.keep_level(self.module)
        except (InputError, OSError) as error:  # the step stands, and the next one tries the file again
            log.error("the chain file is behind the ledger: %s", error)
            return self._position() | {"chain_file_error": str(error)}
        return self._position()


def _block(record: Any) -> Block:
    """Without the limits of a chain file, as the host has accepted it. A producer's has no hash yet."""
    if "hash" in Fields(record):
        return read_block_record(record, LIFTED)
    block = read_block_record({**record, "hash": bytes(32)}, LIFTED)
    return replace(block, header=replace(block.header, hash=b""))


def _flag(request: Fields, key: str) -> bool:
    return bool(request.optional(key, values.flag))


def _sequence(value: Any) -> int:
    return check_integer("it", values.integer(value), 0)


def _holding(request: Fields) -> tuple[bytes, int]:
    return request.get("account", values.account), request.get("token", values.int64)


def _path(value: Any) -> str:
    if (path := values.text(value)) == "-" or not path.isprintable():
        raise InputError(f"{quoted(path)} is not a file's name")
    return path


def _admitted_json(bet: Admitted) -> Json:
    return {"app_id": str(bet.app_id), "account": bet.account.hex(), "fee": str(bet.fee), "expires": bet.expires}


def _result_json(result: BlockResult) -> Json:
    return {
        "height": result.height,
        "root": result.root.hex(),
        "events": [event.to_json(result.height) for event in result.events],
        "balance_changes": _changes_json(result.balance_changes),
    }


def _changes_json(changes: BalanceChanges) -> list[Json]:
    return [
        {"account": account.hex(), "token": str(token), "amount": str(amount)}
        for (account, token), amount in sorted(changes.items())
    ]
