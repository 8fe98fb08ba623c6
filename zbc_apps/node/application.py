"""The host as an ABCI application: one method for each of CometBFT's calls."""

import json
import threading
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from hashlib import sha3_256
from itertools import accumulate
from typing import Any, NamedTuple

from zbc_apps import (
    AppsError,
    Block,
    ErrorCode,
    Event,
    EventKind,
    Header,
    InputError,
    InvalidBlock,
    LedgerBusy,
    Refused,
    __version__,
)
from zbc_apps.node.host import Host, Outcome
from zbc_apps.node.mempool import Mempool
from zbc_apps.tools import Producer, parse_address, pools_json, proved_seed

Reply = dict[str, Any]

SEED_TAG = b"zbc-apps/seed"
LARGEST_TRANSACTION = 256 * 1024
MOST_TRANSACTIONS = 10_000
"""With the size above, a chain file's limits: so every block can be exported and replayed."""

CODES = (
    *("rejected", "malformed_transaction", "bad_signature", "expired_transaction", "duplicate_transaction"),
    *("insufficient_balance", "malformed_bet", "stake_too_small", "duplicate_app_id", "bet_too_large"),
    *("pool_overflow", "loss_limit", "not_a_solo_bet", "fee_too_low", "mempool_full", "limit_exceeded"),
)
"""A refusal's number is its place here, from 1. Clients rely on it, so add only at the end."""

_ACCEPT, _REJECT = 1, 2
_LET_GO = Refused("the engine's mempool no longer has it; send it again", code=ErrorCode.MEMPOOL_FULL)


class Validator(NamedTuple):
    producer_key: bytes
    owner: bytes


class _Consensus(threading.local):
    """Each connection has its own thread, and so a stranger's cannot commit the engine's block or replace it."""

    accepted: Outcome | None = None
    finalized: Outcome | None = None


class Application:
    def __init__(
        self, host: Host, app_state: Any, validators: Mapping[bytes, Validator], producer: Producer | None
    ) -> None:
        """The host was opened from `app_state`. `validators` are by consensus address. A follower has no producer."""
        self.host, self.validators = host, validators
        self.mempool = Mempool(None)
        """What the engine's mempool holds, as far as its checks show, and why it let others go."""
        self._app_state, self._producer = app_state, producer
        self._lock, self._consensus, self._check_state = threading.Lock(), _Consensus(), host.check_state()
        self._tips_time = host.tip.timestamp
        self._checked: set[bytes] = set()
        """The hashes of the transactions that the check state holds."""

    def expect(self, transactions: list[bytes]) -> None:
        self._check_state.expect(transactions)

    def answer(self, call: str, request: Any) -> Reply:
        if call in ("flush", "list_snapshots", "load_snapshot_chunk"):  # there is no state sync
            return {}
        with nullcontext() if call == "query" else self._lock:  # a long query must not hold up a block
            reply: Reply = getattr(self, call)(request)
        return reply

    def echo(self, request: Any) -> Reply:
        return {"message": request.message}

    def info(self, _request: Any) -> Reply:
        height = self.host.tip.height
        app_hash = self.host.standing(height).app_hash if height else b""
        return {
            "data": "zbc-apps",
            "version": __version__,
            "last_block_height": height,
            "last_block_app_hash": app_hash,
        }

    def init_chain(self, request: Any) -> Reply:
        if request.initial_height > 1 or self.host.tip.height or json.loads(request.app_state_bytes) != self._app_state:
            raise InputError("the engine is starting another chain than the one in this node's ledger and genesis.json")
        return {"app_hash": self.host.standing(0).app_hash}

    def check_tx(self, request: Any) -> Reply:
        transaction, now = request.tx, max(int(time.time()), self._tips_time)
        key = sha3_256(transaction).digest()
        try:
            check_size(transaction)
            if key not in self._checked:
                self.mempool.add(self.host.admit(transaction, now, self._check_state, trust=request.is_recheck))
            elif not request.is_recheck:
                raise Refused("the transaction is already waiting", code=ErrorCode.DUPLICATE_TRANSACTION)
        except (Refused, LedgerBusy) as refusal:
            if request.is_recheck:
                self.mempool.settle([], {key: refusal})
            return _refusal(refusal) | {"codespace": "zbc-apps"}
        self._checked.add(key)
        return {"data": key}

    def prepare_proposal(self, request: Any) -> Reply:
        """With no seed to offer it proposes an empty block, which is rejected, and the turn passes."""
        now = request.time.seconds
        with suppress(InputError):  # once in 15 million blocks, a key has no proof
            if self._producer and (proof := self._producer.produce(self.host.tip, now).header.proof):
                offered = [SEED_TAG + proof, *request.txs][:MOST_TRANSACTIONS]
                ends = accumulate(len(each) + 4 for each in offered)  # protobuf adds a tag, and up to 3 of length
                fitting = [each for each, end in zip(offered, ends, strict=True) if end <= request.max_tx_bytes]
                return {"txs": fitting[:1] + self.host.choose(fitting[1:], now)}
        return {}

    def process_proposal(self, request: Any) -> Reply:
        try:
            self._consensus.accepted = self.host.run(self._read_block(request))
        except InvalidBlock:
            return {"status": _REJECT}
        return {"status": _ACCEPT}

    def finalize_block(self, request: Any) -> Reply:
        block, outcome = self._read_block(request), self._consensus.accepted
        self._consensus.finalized = outcome = outcome if outcome and outcome.block == block else self.host.run(block)
        placed = (each for each in outcome.result.events if each.kind in (EventKind.STAKE, EventKind.NOOP))
        results: list[Reply] = [{}]  # the seed's
        for position, transaction in enumerate(block.transactions):
            if transfer := outcome.transfers.get(position):
                parties = {"account": transfer.sender.hex(), "recipient": transfer.recipient.hex()}
                event = _event("transfer", parties | {"amount": transfer.amount})
            else:
                event = _bets_event(next(placed))
            results.append({"data": sha3_256(transaction).digest(), "events": [event]})
        later = [_bets_event(each) for each in outcome.result.events if each.kind > EventKind.NOOP]
        return {"events": later, "tx_results": results, "app_hash": outcome.standing.app_hash}

    def commit(self, _request: Any) -> Reply:
        if (outcome := self._consensus.finalized) is None:
            raise InputError("there is no finalized block to commit")
        self.host.commit(outcome)
        self._tips_time = outcome.block.header.timestamp
        self._consensus.accepted = self._consensus.finalized = None
        mined = {sha3_256(transaction).digest() for transaction in outcome.block.transactions}
        # The engine checks all that it holds after each block, so it no longer holds what it has not checked.
        self.mempool.settle(mined, dict.fromkeys(self.mempool.waiting().keys() - self._checked - mined, _LET_GO))
        self._checked.clear()
        return {}

    def query(self, request: Any) -> Reply:
        reader, value = self.host.read(), object()
        try:
            match request.path.strip("/").split("/"):
                case _ if request.height not in (0, reader.tip.height):
                    raise InputError("only the latest height can be queried")
                case ["pool"]:
                    value = pools_json(reader)
                case ["bet", name]:
                    value = reader.receipt(bytes.fromhex(name) if len(name) == 64 else int(name))
                case ["balance", address] if self.host.bank:
                    with self._lock:  # so that the height is that of the balances
                        reader, held = self.host.read(), self.host.bank.balances(parse_address(address))
                    value = {str(token): str(amount) for token, amount in held.items()}
                case _:
                    raise InputError("the paths are /pool, /bet/ID and /balance/ADDRESS")
        except (AppsError, ValueError) as error:
            return _refusal(error)
        return {"value": json.dumps(value).encode(), "height": reader.tip.height}

    def _read_block(self, request: Any) -> Block:
        """A second seed transaction is neither a bet nor a transfer, so the host refuses that."""
        tip, validator = self.host.tip, self.validators.get(request.proposer_address)
        first, *transactions = request.txs or [b""]
        proof = first.removeprefix(SEED_TAG)
        if not (validator and proof != first and (seed := proved_seed(proof, validator.producer_key, tip.seed))):
            raise InvalidBlock.at(request.height, ErrorCode.BAD_SEED, "it does not start with its proposer's seed")
        if len(request.txs) > MOST_TRANSACTIONS or any(len(each) > LARGEST_TRANSACTION for each in transactions):
            raise InvalidBlock.at(request.height, ErrorCode.LIMIT_EXCEEDED, "it would not fit in a chain file")
        header = Header(
            height=request.height,
            hash=request.hash,
            previous_hash=tip.hash,
            timestamp=request.time.seconds,
            seed=seed,
            proof=proof,
            producer_key=validator.producer_key,
            producer_owner=validator.owner,
        )
        return Block(header, transactions)


def check_size(transaction: bytes) -> None:
    if len(transaction) > LARGEST_TRANSACTION:
        raise Refused("the transaction is over the limit of 256 KiB", code=ErrorCode.LIMIT_EXCEEDED)


def _refusal(error: Exception) -> Reply:
    code = getattr(error, "code", None)
    return {"code": 1 + (CODES.index(code) if code in CODES else 0), "log": str(error)}


def _bets_event(event: Event) -> Reply:
    details = {key: value for key, value in event.to_json(0).items() if key not in ("height", "event")}
    return _event(event.kind.name.lower(), details)


def _event(kind: str, details: Mapping[str, object]) -> Reply:
    indexed = "app_id", "account", "recipient"
    attributes = [{"key": key, "value": str(value), "index": key in indexed} for key, value in details.items()]
    return {"type": kind, "attributes": attributes}
