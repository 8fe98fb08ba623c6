"""The operations: a request in, a reply out."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from zbc_apps.chain import values
from zbc_apps.chain.atomic import replacing
from zbc_apps.chain.chain_records import read_block_record, read_genesis_record
from zbc_apps.chain.failures import error_json
from zbc_apps.chain.parsed import Inexact
from zbc_apps.chain.payload import read_transaction
from zbc_apps.chain.replies import AnyJson, Json, audit_json, bet_json, pools_json, quote_json, tip_json
from zbc_apps.chain.values import Fields
from zbc_apps.errors import AppsError, InputError, quoted
from zbc_apps.host.banking import RelayedBank
from zbc_apps.host.draft import BlockResult, Draft
from zbc_apps.host.location import Location
from zbc_apps.host.module import Module
from zbc_apps.ledger.bank import BalanceChanges
from zbc_apps.ledger.steps import out_of_step
from zbc_apps.wire.integers import MAX, check_integer

PROTOCOL_VERSION = 1
_LONGEST_PAGE = 10_000


class Session:
    """One conversation. Each `op_` method is an operation; its result is the reply's own keys."""

    def __init__(self, directory: Location | None, host_bank: RelayedBank | None = None) -> None:
        self._directory = directory
        self._host_bank = host_bank
        self._module: Module | None = None
        self._draft: Draft | None = None
        self._draft_height = 0

    def handle(self, request: Any) -> Json:
        request_id = request.get("id") if isinstance(request, dict) else None
        echo = {"id": request_id} if isinstance(request_id, str | int) else {}
        try:
            fields = Fields(request)
            if isinstance(request_id, Inexact | list | dict):
                raise InputError("id must be a string or an integer")
            name = fields.get("op", values.word)
            operation: Callable[[Fields], AnyJson] | None = getattr(self, f"op_{name}", None)
            if operation is None:
                raise InputError(f"{quoted(name)} is not an operation")
            return {**echo, "success": True, **operation(fields)}
        except AppsError as error:
            return echo | error_json(error)
        except OSError as error:
            return echo | error_json(InputError(str(error)))

    @property
    def module(self) -> Module:
        if self._module is None:
            raise InputError("no ledger is open; send `open` first")
        return self._module

    @property
    def draft(self) -> Draft:
        if self._draft is None:
            raise InputError("no block is in progress; send `begin` first")
        return self._draft

    def op_open(self, request: Fields) -> AnyJson:
        if request.optional("protocol", values.integer) not in (None, PROTOCOL_VERSION):
            raise InputError(f"this release speaks protocol {PROTOCOL_VERSION}")
        if self._module is not None:
            raise InputError("a ledger is already open; send `close` first")
        genesis = request.optional("genesis", read_genesis_record)
        bank = self._host_bank if request.optional("host_bank", values.flag) else None
        if bank is not None:
            bank.knows_its_steps = False
        self._module = Module(self._directory, genesis, bank=bank, keep=request.optional("keep", values.integer))
        try:
            return {"protocol": PROTOCOL_VERSION, **self._position()}
        except BaseException:
            self.op_close()  # the host is told that it did not open, and may now rebuild it
            raise

    def op_close(self, _request: Fields | None = None) -> AnyJson:
        if self._module is not None:
            self._module.close()
        self._module = self._draft = None
        return {}

    def op_check(self, request: Fields) -> AnyJson:
        """With a block in progress and no `now`, the check is against that block so far."""
        transaction = request.get("transaction", read_transaction)
        if self._draft is not None and "now" not in request:
            bet = self._draft.check(transaction)
        else:
            bet = self.module.check(transaction, request.get("now", values.int64))
        return {"app_id": str(bet.app_id), "account": bet.account.hex(), "fee": str(bet.fee)}

    def op_pick(self, request: Fields) -> AnyJson:
        candidates = request.get("transactions", values.list_of(read_transaction))
        picked = self.module.pick(candidates, request.get("timestamp", values.int64))
        return {"transactions": [transaction.hex() for transaction in picked]}

    def op_begin(self, request: Fields) -> AnyJson:
        block, trust = request.get("block", read_block_record), bool(request.optional("trust", values.flag))
        self._check_sequence(request)
        self._draft = None
        self._draft = self.module.begin(block.header, block.deposits, upcoming=block.transactions, trust=trust)
        self._draft_height = block.header.height
        return {}

    def op_apply(self, request: Fields) -> AnyJson:
        event = self.draft.apply(request.get("transaction", read_transaction))
        return {"event": event and event.to_json(self._draft_height), "fees": str(self.draft.fees)}

    def op_balance(self, request: Fields) -> AnyJson:
        return {"balance": str(self.draft.balance(*_holding(request)))}

    def op_credit(self, request: Fields) -> AnyJson:
        self.draft.credit(*_holding(request), request.get("amount", values.integer))
        return {}

    def op_debit(self, request: Fields) -> AnyJson:
        self.draft.debit(*_holding(request), request.get("amount", values.integer))
        return {}

    def op_end(self, _request: Fields) -> AnyJson:
        return _result_json(self.draft.end())

    def op_commit(self, _request: Fields) -> AnyJson:
        self.draft.commit()
        self._draft = None
        return self._position()

    def op_drop(self, _request: Fields) -> AnyJson:
        self._draft = None
        return {}

    def op_block(self, request: Fields) -> AnyJson:
        block, trust = request.get("block", read_block_record), bool(request.optional("trust", values.flag))
        self._check_sequence(request)
        return _result_json(self.module.apply_block(block, trust=trust)) | {"sequence": self.module.sequence}

    def op_rollback(self, request: Fields) -> AnyJson:
        self._check_sequence(request)
        reversal = self.module.rollback(request.get("height", values.integer))
        return {**self._position(), "balance_changes": _changes_json(reversal)}

    def op_changes(self, request: Fields) -> AnyJson:
        steps = self.module.changes(request.get("after", values.integer))
        self._trust_the_host()
        return {
            "steps": [
                {
                    "sequence": sequence,
                    "height": height,
                    "hash": tip_hash.hex(),
                    "balance_changes": _changes_json(changes),
                }
                for sequence, height, tip_hash, changes in steps
            ]
        }

    def op_tip_at(self, request: Fields) -> AnyJson:
        return tip_json(self.module.read().tip_at(request.get("height", values.integer)))

    def op_events(self, request: Fields) -> AnyJson:
        height = request.get("height", values.integer)
        return {"events": [event.to_json(height) for event in self.module.read().events(height)]}

    def op_audit(self, _request: Fields) -> AnyJson:
        return audit_json(self.module.audit())

    def op_compute(self, request: Fields) -> AnyJson:
        from zbc_apps.interop.compute import compute  # a host never needs it

        kind = request.get("kind", values.word)
        try:
            return compute(kind, request.get("input", Fields))
        except InputError as error:
            return error_json(error) | {"kind": kind}  # which tells this from an unknown operation

    def op_prune(self, request: Fields) -> AnyJson:
        self.module.prune(request.get("keep", values.integer))
        return self._position() | {"first_height": self.module.read().first_height}

    def op_metrics(self, _request: Fields) -> AnyJson:
        metrics = self.module.metrics()
        return {"counters": metrics.counters, "gauges": metrics.gauges}

    def op_pool(self, _request: Fields) -> AnyJson:
        return pools_json(self.module.read())

    def op_bet(self, request: Fields) -> AnyJson:
        reference = request.optional("transaction_hash", values.sized_data(32)) or request.get("app_id", values.int64)
        return self.module.read().receipt(reference)

    def op_bets(self, request: Fields) -> AnyJson:
        first, last = request.optional("first", values.int64), request.optional("last", values.int64)
        limit = check_integer("limit", request.optional("limit", values.integer) or 100, 1, _LONGEST_PAGE)
        account = request.optional("account", values.account)
        bets = self.module.read().bets(
            account,
            first=first or 0,
            last=MAX if last is None else last,
            newest_first=bool(request.optional("newest_first", values.flag)),
            status=request.optional("status", values.word),
            game=request.optional("game", values.word),
            token=request.optional("token", values.int64),
        )
        return {"bets": [bet_json(bet) for bet in islice(bets, limit)], "first_height": self.module.read().first_height}

    def op_quote(self, request: Fields) -> AnyJson:
        plays = request.optional("plays", values.integer)
        quote = self.module.read().quote(
            request.get("bet", values.text),
            token=request.optional("token", values.integer) or 0,
            stake=request.optional("stake", values.integer),
            plays=1 if plays is None else plays,
        )
        return quote_json(quote)

    def op_export_snapshot(self, request: Fields) -> AnyJson:
        reader = self.module.read()
        with replacing(request.get("path", _path)) as out:
            state_only, height = (
                bool(request.optional("state_only", values.flag)),
                request.optional("height", values.integer),
            )
            return reader.export_snapshot(out, state_only=state_only, height=height).to_json()

    def op_import_snapshot(self, request: Fields) -> AnyJson:
        if self._directory is None:
            raise InputError("a snapshot is imported into a directory: start the pipe with --db")
        digest, genesis = request.get("digest", values.data), request.optional("genesis", read_genesis_record)
        limits = request.optional("limits", values.flag) is not False
        with open(request.get("path", _path), "rb") as source:
            return Module.import_snapshot(self._directory, source, digest, genesis, limits=limits).to_json()

    def _position(self) -> Json:
        return {**tip_json(self.module.tip), "sequence": self.module.sequence}

    def _check_sequence(self, request: Fields) -> None:
        """A host that states its bank's sequence is refused unless the two are level."""
        if (stated := request.optional("sequence", values.integer)) is not None:
            if stated != self.module.sequence:
                raise out_of_step(stated, self.module.sequence)
            self._trust_the_host()

    def _trust_the_host(self) -> None:
        if self._host_bank is not None:
            self._host_bank.knows_its_steps = True


def _holding(request: Fields) -> tuple[bytes, int]:
    return request.get("account", values.account), request.get("token", values.int64)


def _path(value: Any) -> str:
    if (path := values.text(value)) == "-" or not path.isprintable():
        raise InputError(f"{quoted(path)} is not a file's name")
    return path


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
