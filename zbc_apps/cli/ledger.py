"""`rollback`, `audit` and `snapshot`: looking after a ledger."""

import click

from zbc_apps.audit.findings import INVARIANTS
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, labelled, progress, reporting, table, wants_json, warn
from zbc_apps.errors import InputError, VerificationFailed
from zbc_apps.formats.atomic import replacing
from zbc_apps.formats.chain_files import read_genesis
from zbc_apps.formats.replies import audit_json, tip_json
from zbc_apps.formats.source import open_stream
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
    with Module(db) as module, progress("Auditing", module.tip.height - module.read().first_height + 1) as advance:
        summary = audit_json(module.audit(lambda: advance(1)))
    verdicts = {True: "ok", False: "FAILED", "skipped": "skipped"}
    rows = [
        (verdicts[verdict], name, summary["skipped"].get(name) or INVARIANTS.get(name, ""))
        for name, verdict in summary["invariants"].items()
    ]
    lines = [*labelled(("Height", summary["height"]), ("Root", summary["root"])), "", *table(rows, "<<<")]
    for each in summary["mismatches"]:
        sides = labelled(("  stored", each["stored"]), ("  recomputed", each["recomputed"]))
        lines += ["", f"{each['invariant']}: {each['subject']}", *sides]
    failed = [each["invariant"] for each in summary["mismatches"]]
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
@click.option("--genesis", metavar="CHAIN", help="Your own chain file, whose genesis gives the upgrades to come.")
@options.no_limits_option
@reporting
def import_snapshot(file: str, db: str, digest: bytes, genesis: str | None, no_limits: bool) -> Report:
    """Make a new ledger from FILE (`-` for standard input). On any failure nothing is left behind."""
    own = None if genesis is None else read_genesis(genesis, limits=not no_limits)
    with open_stream(file) as source:
        info = Module.import_snapshot(db, source, digest, own, limits=not no_limits)
    if own is None:
        warn("note: a digest does not cover the upgrades to come, so the ledger has none until it is given a genesis")
    return _report(info)


def _report(info: SnapshotInfo) -> Report:
    return Report(
        info.to_json(), labelled(("Height", info.height), ("Root", info.root.hex()), ("Digest", info.digest.hex()))
    )
