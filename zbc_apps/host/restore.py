"""Making a ledger from a snapshot. Whatever its digest does not cover is checked, or not taken from the file."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import BinaryIO

from zbc_apps.errors import InputError, StorageError, VerificationFailed
from zbc_apps.host.location import Location, opening
from zbc_apps.ledger import schema
from zbc_apps.ledger.change import Change
from zbc_apps.ledger.ledger import Ledger
from zbc_apps.ledger.records import AWAITED_BANK, SealedBlock
from zbc_apps.ledger.snapshot import SnapshotInfo, StateDigest, damaged, read_snapshot
from zbc_apps.ledger.state import State
from zbc_apps.ledger.stored_genesis import check_same_chain
from zbc_apps.ledger.tables import key_integer
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.limits import Limits, liftable
from zbc_apps.wire.vrf import is_proved_seed

_BYTES_PER_WRITE = 2**20


def import_snapshot(
    location: Location | None, source: BinaryIO, trusted_digest: bytes, genesis: Genesis | None, limits: Limits
) -> SnapshotInfo:
    """The records become a ledger only in the last write, once all is known to be right."""
    with opening(location, create=True) as ledger:
        if ledger.exists:
            raise InputError("a snapshot is imported only into an empty ledger, and this one holds a chain")
        ledger.erase_unfinished_import()
        try:
            with liftable():
                digest = _copy(ledger, source, limits)
            change = ledger.stage()
            claimed, height = change.state.get(schema.GENESIS), change.state.get(schema.TIP)
            if claimed is None or height is None:
                raise damaged("it has no genesis or no tip")
            if (found := digest.finish(claimed, height)) != trusted_digest:
                raise VerificationFailed(f"the snapshot's digest is {found.hex()}, not {trusted_digest.hex()}")
            _take_genesis(change, claimed, genesis)
            _check_proofs(change)
            has_a_bank = change.state.get(schema.BANK) and claimed.balances is None
            change.put(schema.BANK, AWAITED_BANK if has_a_bank else None)
            change.put(schema.IMPORTING, None)
            info = SnapshotInfo(height, change.state.tip.root, found)
            ledger.write(change)
        except BaseException:
            with suppress(StorageError):  # what a failed disk leaves is still no ledger, and the next import removes it
                ledger.erase_unfinished_import()
            raise
    ledger.store.close()
    return info


def _copy(ledger: Ledger, source: BinaryIO, limits: Limits) -> StateDigest:
    digest, change, size = StateDigest(), ledger.stage(), 0
    change.put(schema.IMPORTING, True)
    for key, packed in read_snapshot(source, limits, digest):
        change.changes[key] = packed
        if (size := size + len(key) + len(packed)) >= _BYTES_PER_WRITE:
            ledger.write(change)
            change, size = ledger.stage(), 0
    ledger.write(change)
    return digest


def _take_genesis(change: Change, claimed: Genesis, own: Genesis | None) -> None:
    """Without the caller's own, the file's word for an upgrade to come only stops the ledger at that height."""
    height, unconfirmed = change.state.tip.height, None
    if own is None:
        own = replace(claimed.until(height), rules=replace(claimed.rules, rollback_depth=Rules().rollback_depth))
        claims = [change.state.get(schema.UNCONFIRMED_UPGRADE), *(each.height for each in claimed.upgrades)]
        unconfirmed = min((claim for claim in claims if claim is not None and claim > height), default=None)
    check_same_chain("the snapshot", claimed, own, height)
    change.start(own, floor=height)
    change.put(schema.UNCONFIRMED_UPGRADE, unconfirmed)


def _check_proofs(change: Change) -> None:
    """A block that the file does not call trusted must have its true proof. A trusted one loses a false proof."""
    state = State(change.base or change)
    runs, start, tip = state.trusted_runs(), change.genesis.height, state.tip.height
    edges = [start, *(edge for first, last in runs for edge in (first, last)), tip + 1]
    if any(type(edge) is not int for edge in edges) or any(
        low > high or (low == high and number % 2 == 0) for number, (low, high) in enumerate(pairwise(edges))
    ):
        raise damaged(f"its trusted heights are not in order between {start + 1} and {tip}")

    def check(key: bytes, block: SealedBlock, previous_seed: bytes) -> None:
        proof = None if (packed := state.view.get(key)) is None else schema.PROOFS.decode(packed)
        if not is_proved_seed(block.seed, proof, block.producer_key, previous_seed):
            if not any(first <= block.height <= last for first, last in runs):
                raise damaged(f"it has no true proof for block {block.height}, which it does not call trusted")
            change.changes[key] = None

    held = (block for _, block in state.scan_from(schema.BLOCKS, max(start, state.pruned_through)))
    for parent, block in pairwise(held):
        check(schema.PROOFS.key(block.height), block, parent.seed)
    for key, kept in state.scan(schema.KEPT):
        if kept.draw_block:
            check(schema.KEPT_PROOFS.key(key_integer(key)), kept.draw_block, kept.previous_seed)
    for key, _ in state.scan(schema.PROOFS):
        if not max(start, state.pruned_through) < key_integer(key) <= tip:
            change.changes[key] = None
