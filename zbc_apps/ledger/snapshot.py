"""Snapshots: the ledger at one height as one stream. `docs/formats.md` gives the format."""

import hashlib
import heapq
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple, TypedDict

from zbc_apps.errors import InputError, StorageError, VerificationFailed
from zbc_apps.ledger import schema
from zbc_apps.ledger.change import Change
from zbc_apps.ledger.migrations import migrate
from zbc_apps.ledger.records import AWAITED_BANK
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import scan_all
from zbc_apps.ledger.stored_genesis import dump_for_digest, oldest_format
from zbc_apps.ledger.tables import Table, integer_bytes, pack, unpack
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.limits import Limits, check_packed, choose

MAGIC = b"zbc-apps snapshot\n"
SNAPSHOT_VERSION = 3
"""A file has the oldest version that can hold it, so that a release that can run a chain can read its snapshots."""

_VERSION = struct.Struct("<I")
_SIZES = struct.Struct("<BI")
_TOO_SMALL_TO_MATTER = 4096
_STATE_TABLES = {table.letter: table for table in schema.STATE_TABLES}
# Nodes may differ in these, so they travel outside the digest. Undo data does not travel.
_CARRIED_TABLES: dict[bytes, Table[Any]] = {
    table.letter: table
    for table in (
        schema.GENESIS,
        schema.PROOFS,
        schema.KEPT_PROOFS,
        schema.TRUSTED,
        schema.UNCONFIRMED_UPGRADE,
        schema.BANK,
    )
}


class SnapshotJson(TypedDict):
    height: int
    root: str
    digest: str


class SnapshotInfo(NamedTuple):
    height: int
    root: bytes
    digest: bytes
    """Of the state: the same on every node at this height."""

    def to_json(self) -> SnapshotJson:
        return {"height": self.height, "root": self.root.hex(), "digest": self.digest.hex()}


def export_snapshot(
    state: State, out: BinaryIO | None, state_records: Iterable[tuple[bytes, bytes]] | None = None
) -> SnapshotInfo:
    """Of the whole ledger, or of `state_records` alone. With no stream, only work out the digest."""
    digest, checksum = StateDigest(), hashlib.sha256()

    def write(data: bytes) -> None:
        if out is not None:
            checksum.update(data)
            out.write(data)

    guards = _guards(state)
    version = 3 if guards else 2 if state_records is not None else oldest_format(state.require(schema.GENESIS))
    write(MAGIC + _VERSION.pack(version))
    records = scan_all(state.view) if state_records is None else state_records
    for key, packed in heapq.merge(sorted(guards.items()), (each for each in records if each[0] not in guards)):
        if key[:1] in _STATE_TABLES or key[:1] in _CARRIED_TABLES:
            digest.add(key, packed)
            write(_SIZES.pack(len(key), len(packed)) + key + packed)
    write(_SIZES.pack(0, 0))
    write(checksum.digest())
    return SnapshotInfo(
        state.tip.height, state.tip.root, digest.finish(state.require(schema.GENESIS), state.tip.height)
    )


def relay_snapshot(read: Callable[[int], bytes], out: BinaryIO) -> SnapshotInfo:
    """Copy a snapshot, checking that it is whole and working out its digest."""
    digest, latest = StateDigest(), {}
    for key, packed in _read_records(read, choose(False), out.write):
        digest.add(key, packed)
        latest[key[:1]] = packed
    if not latest.keys() >= {schema.GENESIS.letter, schema.BLOCKS.letter}:
        raise damaged("it has no genesis or no tip")
    genesis, tip = (
        schema.GENESIS.decode(latest[schema.GENESIS.letter]),
        schema.BLOCKS.decode(latest[schema.BLOCKS.letter]),
    )
    return SnapshotInfo(tip.height, tip.root, digest.finish(genesis, tip.height))


def _guards(state: State) -> Mapping[bytes, bytes]:
    """What makes a ledger refuse blocks that it could not apply rightly must do so in its copies too."""
    guards = {}
    migrate(migrated := Change(state.view, state.writes))
    if migrated.state.get(schema.BANK):
        guards[schema.BANK.key()] = schema.BANK.encode(AWAITED_BANK)
    if claimed := state.view.get(schema.UNCONFIRMED_UPGRADE.key()):
        guards[schema.UNCONFIRMED_UPGRADE.key()] = claimed
    return guards


class StateDigest:
    def __init__(self) -> None:
        self._hash = hashlib.sha3_256(b"zbc-apps/snapshot/1")

    def add(self, key: bytes, packed: bytes) -> None:
        if key[:1] in _STATE_TABLES:
            self._hash.update(_canonical([key, unpack(packed)]))

    def finish(self, genesis: Genesis, height: int) -> bytes:
        self._hash.update(_canonical(unpack(pack(dump_for_digest(genesis, height)))))
        return self._hash.digest()


def _canonical(value: object) -> bytes:
    """One encoding for each value, and one value for each encoding: a tag, a length, the contents."""
    match value:
        case bytes():
            tag, contents = b"b", value
        case bool():
            tag, contents = b"t" if value else b"f", b""
        case int():
            tag, contents = b"i", integer_bytes(value)
        case list():
            tag, contents = b"l", b"".join(map(_canonical, value))
        case str():
            tag, contents = b"s", value.encode()
        case None:
            tag, contents = b"n", b""
        case _:
            raise StorageError.damage(f"a record holds a {type(value).__name__}")
    return tag + len(contents).to_bytes(4, "little") + contents


def read_snapshot(source: BinaryIO, limits: Limits, digest: StateDigest) -> Iterator[tuple[bytes, bytes]]:
    """Each record, once it is known to be of a table that may travel, and has been added to the digest."""
    for key, packed in _read_records(source.read, limits):
        table = _STATE_TABLES.get(key[:1]) or _CARRIED_TABLES.get(key[:1])
        if table is None:
            raise damaged(f"key {key.hex()} belongs to no table")
        try:
            table.decode(packed)
            digest.add(key, packed)
        except (StorageError, RecursionError):
            raise damaged(f"the record under key {key.hex()} does not decode") from None
        yield key, packed


def _read_records(
    read_some: Callable[[int], bytes], limits: Limits, on_bytes: Callable[[bytes], object] = lambda _data: None
) -> Iterator[tuple[bytes, bytes]]:
    checksum = hashlib.sha256()

    def read(size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (piece := read_some(min(size - len(data), 2**20))):
                raise damaged("it is cut short")
            data += piece
        checksum.update(data)
        on_bytes(whole := bytes(data))
        return whole

    if read(len(MAGIC)) != MAGIC:
        raise InputError("this is not a zbc-apps snapshot")
    (version,) = _VERSION.unpack(read(_VERSION.size))
    if not 1 <= version <= SNAPSHOT_VERSION:
        raise InputError(f"the snapshot has format {version}, and this release reads 1 to {SNAPSHOT_VERSION}")
    previous = b""
    while (sizes := _SIZES.unpack(read(_SIZES.size))) != (0, 0):
        key_size, value_size = sizes
        key = read(key_size)
        if key <= previous:
            raise damaged("a record is out of order")
        packed = read(min(value_size, limits.record_bytes + 1))  # a damaged size shows as a file that is cut short
        if len(packed) > _TOO_SMALL_TO_MATTER:
            check_packed(packed, limits)
        yield key, packed
        previous = key
    if checksum.digest() != read(checksum.digest_size) or read_some(1):
        raise damaged("its checksum is wrong")


def damaged(cause: str) -> VerificationFailed:
    return VerificationFailed(f"the snapshot is damaged: {cause}. Nothing was imported")
