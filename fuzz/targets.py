"""Each target takes any bytes, and may refuse them only with the module's own errors."""

import gzip
import hashlib
import io
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from tests import kit
from zbc_apps import AppsError, Deposit, InputError, InvalidBlock, Module, Upgrade, read_blocks, read_genesis
from zbc_apps.consensus.validator import inspect, is_signed_for
from zbc_apps.crypto.signatures import Signer, scheme_of
from zbc_apps.formats.chain_files import write_chain
from zbc_apps.formats.payload import transaction_payload
from zbc_apps.ledger.snapshot import import_snapshot
from zbc_apps.ledger.store import MemoryStore, scan_all
from zbc_apps.wire.accounts import AccountType
from zbc_apps.wire.address import format_address, parse_address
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
    store = MemoryStore()
    try:
        import_snapshot(store, io.BytesIO(data + hashlib.sha256(data).digest()), _DIGEST)
    except AppsError:
        assert not any(scan_all(store.view()))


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
    "chain": (chain, _chain_seeds),
    "snapshot": (snapshot, _snapshot_seeds),
}
"""Each with its first inputs."""
