"""`rollback`, `audit` and `snapshot`: looking after a ledger."""

from contextlib import closing

import click

from zbc_apps.audit import invariants
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, labelled, progress, reporting, table, wants_json, warn
from zbc_apps.errors import InputError, VerificationFailed
from zbc_apps.formats.atomic import replacing
from zbc_apps.formats.replies import tip_json
from zbc_apps.formats.source import open_stream
from zbc_apps.host.location import open_ledger
from zbc_apps.host.module import Module
from zbc_apps.ledger.snapshot import SnapshotInfo


@click.command(context_settings=options.NEGATIVE_ARGUMENTS)
@click.argument("height", type=options.INTEGER)
@options.ledger_option
@reporting
def rollback(height: int, db: str) -> Report:
    """Undo the blocks above HEIGHT."""
    with Module(db) as module:
        module.rollback(height)
        tip = module.tip
    return Report(tip_json(tip), labelled(("Height", tip.height), ("Root", tip.root.hex())))


@click.command()
@options.ledger_option
@reporting
def audit(db: str) -> Report:
    """Recompute every invariant from the ledger's records. Signatures and proofs are replay's job."""
    ledger = open_ledger(db)
    with closing(ledger.store):
        state = ledger.state()
        with progress("Auditing", state.tip.height - ledger.genesis.height + 1) as advance:
            mismatches = invariants.audit(state, ledger.genesis, lambda: advance(1))
    failed = [mismatch.invariant for mismatch in mismatches]
    rows = [("FAILED" if name in failed else "ok", name, meaning) for name, meaning in invariants.INVARIANTS.items()]
    lines = [*labelled(("Height", state.tip.height), ("Root", state.tip.root.hex())), "", *table(rows, "<<<")]
    for name, subject, stored, recomputed in mismatches:
        lines += ["", f"{name}: {subject}", *labelled(("  stored", stored), ("  recomputed", recomputed))]
    summary = {
        "height": state.tip.height,
        "root": state.tip.root.hex(),
        "invariants": {name: name not in failed for name in invariants.INVARIANTS},
        "mismatches": [mismatch._asdict() for mismatch in mismatches],
    }
    failure = VerificationFailed(f"the ledger breaks {', '.join(failed)}; rebuild it by replaying into a new directory")
    return Report(summary, lines, failure if failed else None)


@click.group()
def snapshot() -> None:
    """Export or import the state at the tip."""


@snapshot.command("export")
@click.argument("file")
@options.ledger_option
@reporting
def export_snapshot(file: str, db: str) -> Report:
    """Write the state at the tip to FILE (`-` for standard output), and show its digest."""
    if file == "-" and wants_json():
        raise InputError("the snapshot and --json cannot both go to standard output")
    with Module(db) as module, replacing(file) as out:
        info = module.read().export_snapshot(out)
    if file != "-":
        return _report(info)
    warn(f"digest {info.digest.hex()}")
    return Report({}, [])


@snapshot.command("digest")
@options.ledger_option
@reporting
def digest_snapshot(db: str) -> Report:
    """Show the digest of the state at the tip. Every node at that height gets the same."""
    with Module(db) as module:
        return _report(module.read().export_snapshot(None))


@snapshot.command("import")
@click.argument("file")
@options.ledger_option
@click.option("--digest", type=options.HASH, required=True, help="From a node that you trust.")
@reporting
def import_snapshot(file: str, db: str, digest: bytes) -> Report:
    """Make a new ledger from FILE (`-` for standard input). On any failure nothing is left behind."""
    with open_stream(file) as source:
        info = Module.import_snapshot(db, source, digest)
    with Module(db) as module:
        coming = [str(upgrade.height) for upgrade in module.genesis.upgrades if upgrade.height > info.height]
    if coming:
        warn(f"note: the digest does not cover the upgrades at {', '.join(coming)}; your own genesis will replace them")
    return _report(info)


def _report(info: SnapshotInfo) -> Report:
    return Report(
        info.to_json(), labelled(("Height", info.height), ("Root", info.root.hex()), ("Digest", info.digest.hex()))
    )
