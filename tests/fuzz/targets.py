"""Each target takes any bytes, and may refuse them only with the module's own errors."""

import gzip
import hashlib
import io
import json
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock

from tests import kit
from zbc_apps import AppsError, Deposit, InputError, InvalidBlock, Module, Upgrade, read_blocks, read_genesis
from zbc_apps.chain.chain_files import block_record, genesis_record, write_chain
from zbc_apps.chain.payload import transaction_payload
from zbc_apps.consensus.validator import inspect, is_signed_for
from zbc_apps.interop.pipe import Pipe
from zbc_apps.interop.session import OPERATIONS
from zbc_apps.wire.accounts import AccountType, format_address, parse_address
from zbc_apps.wire.signatures import Signer, scheme_of
from zbc_apps.wire.transaction import Escrow, encode_transaction, parse_transaction

_SIGNERS = [Signer(b"k" * 32, kind) for kind in AccountType if scheme_of(kind)]
_CHAIN = kit.Chain(kit.genesis(balances={kit.ALICE.account: {0: kit.POOL}}, upgrades=[Upgrade(2, envelope="net")]))
_CHAIN.add(_CHAIN.lucky(), deposits=[Deposit(-1, 5)])
_CHAIN.idle()
_DIGEST = _CHAIN.module.read().export_snapshot(None).digest
_NEXT_HEADER = _CHAIN.next_block().header
_scratch = tempfile.TemporaryDirectory()


def transaction(data: bytes) -> None:
    inspect(data, _CHAIN.genesis.rules.games, partial(is_signed_for, kit.GENESIS_HASH))
    with suppress(InputError):
        assert encode_transaction(*parse_transaction(data)) == data
        transaction_payload(data)
    with suppress(InvalidBlock):
        draft = _CHAIN.module.begin(_NEXT_HEADER, trust=True)
        draft.apply(data)
        draft.end()


def address(data: bytes) -> None:
    try:
        account = parse_address(data.decode(errors="surrogateescape"))
    except InputError:
        return
    assert parse_address(format_address(account)) == account


def chain(data: bytes) -> None:
    path = Path(_scratch.name, "chain")
    path.write_bytes(data)
    with suppress(InputError, InvalidBlock):
        module = Module(None, read_genesis(path))
        for block in read_blocks(path):
            module.apply_block(block, trust=True)


def snapshot(data: bytes) -> None:
    """The checksum is put right, so that a mutation reaches the code behind it."""
    with suppress(AppsError):
        Module.import_snapshot(None, io.BytesIO(data + hashlib.sha256(data).digest()), _DIGEST)


def pipe(data: bytes) -> None:
    """Lines of requests, and of answers to the module's questions, after a ledger with a host's bank is opened."""
    replies = io.BytesIO()
    with mock.patch("zbc_apps.interop.session._path", side_effect=InputError("the fuzzer touches no file")):
        Pipe(io.BytesIO(_OPENING + data), replies).serve(None)
    for reply in map(json.loads, replies.getvalue().splitlines()):
        assert "ask" in reply or reply["success"] or reply["error_class"] != "internal", reply


def _lines(*messages: object) -> bytes:
    return "".join(json.dumps(message) + "\n" for message in messages).encode()


_OPENING = _lines({"op": "open", "genesis": genesis_record(kit.genesis()), "host_bank": True, "sequence": 0})


def _pipe_seeds() -> list[bytes]:
    bet, holding = kit.bet().hex(), {"account": kit.ALICE.account.hex(), "token": "0", "amount": "5"}
    block, funds = block_record(kit.Chain().next_block(kit.bet())), {"balance": str(kit.POOL)}
    whole = {"op": "block", "block": block, "trust": True, "sequence": 0}, funds
    steps = [{"op": "begin", "block": block, "trust": True}, {"op": "apply", "transaction": bet}, funds]
    steps += [{"op": op, **holding} for op in ("credit", "debit")] + [{"op": op} for op in ("end", "commit", "drop")]
    arguments = {
        "height": 1,
        "after": 0,
        "app_id": kit.app_id(kit.bet()),
        "bet": "slots",
        "status": "pending",
        "now": 0,
    }
    arguments |= {"transaction": bet, "transactions": [bet], "timestamp": kit.NOW, "stake": "5", "plays": 2, "limit": 3}
    requests = (
        {"op": op, **{key: value for key, value in arguments.items() if key in operation.keys}}
        for op, operation in OPERATIONS.items()
    )
    return [_lines(*steps), *(_lines(*whole, request) for request in requests)]


def _chain_seeds() -> list[bytes]:
    paths = [Path(_scratch.name, name) for name in ("seed.jsonl", "seed.msgpack")]
    for path in paths:
        write_chain(path, _CHAIN.genesis, _CHAIN.blocks)
    text = paths[0].read_text()
    return [*(path.read_bytes() for path in paths), text.encode("utf-16"), gzip.compress(text.encode())]


def _snapshot_seeds() -> list[bytes]:
    _CHAIN.module.read().export_snapshot(stream := io.BytesIO())
    return [stream.getvalue()[:-32]]


def _transaction_seeds() -> list[bytes]:
    escrow = Escrow(kit.BOB.account, 1, 2, b"terms", b"co", 3)
    return [*(kit.bet(signer=signer) for signer in _SIGNERS), kit.bet(version=3, escrow=escrow)]


TARGETS: dict[str, tuple[Callable[[bytes], None], Callable[[], list[bytes]]]] = {
    "transaction": (transaction, _transaction_seeds),
    "address": (address, lambda: [format_address(signer.account).encode() for signer in _SIGNERS]),
    "pipe": (pipe, _pipe_seeds),
    "chain": (chain, _chain_seeds),
    "snapshot": (snapshot, _snapshot_seeds),
}
"""Each with its first inputs."""
