"""`rollback`, `prune`, `audit` and `snapshot`: looking after a ledger."""

import click

from zbc_apps.analysis.queries import AuditQuery
from zbc_apps.chain.chain_files import read_genesis
from zbc_apps.chain.output import Output, writing
from zbc_apps.chain.replay import Replica
from zbc_apps.chain.replies import coverage_json, tip_json
from zbc_apps.chain.source import open_input
from zbc_apps.cli import options
from zbc_apps.cli.nodes import Node, ledger_or_api_options, open_with_any_bank
from zbc_apps.cli.options import ledger_option
from zbc_apps.cli.output import Report, labelled, progress, reporting, table, wants_json, warn
from zbc_apps.errors import ErrorCode, InputError, VerificationFailed
from zbc_apps.host.audit_findings import INVARIANTS
from zbc_apps.host.location import Location
from zbc_apps.host.module import Module
from zbc_apps.ledger.snapshot import SnapshotInfo


@click.command(context_settings=options.NEGATIVE_ARGUMENTS)
@click.argument("height", type=options.INTEGER)
@ledger_option()
@reporting
def rollback(height: int, db: Location) -> Report:
    """Undo the blocks above HEIGHT."""
    with click.Context(rollback):  # which closes the ledger, for the replica
        module = open_with_any_bank(db)
        try:
            module.rollback(height)
            return _tip_report(module)
        except InputError as error:
            if error.code != ErrorCode.BANK_REQUIRED:
                raise
            genesis = module.genesis
    with Replica(db, genesis) as copy:
        copy.undo(height)
        return _tip_report(copy)


def _tip_report(module: Module) -> Report:
    return Report(tip_json(module.tip), labelled(("Height", module.tip.height), ("Root", module.tip.root.hex())))


@click.command()
@ledger_option()
@click.option("--keep", type=options.INTEGER, required=True, metavar="N", help="At least the chain's rollback_depth.")
@reporting
def prune(db: Location, keep: int) -> Report:
    """Drop the history that is more than N blocks below the tip, and free its disk. No later result changes."""
    with Module(db) as module:
        with progress("Pruning", max(0, module.tip.height - keep - module.read().first_height)) as advance:
            module.prune(keep, advance)
        tip, coverage = module.tip, coverage_json(module.read())
    lines = labelled(
        ("Height", tip.height), ("Root", tip.root.hex()), ("History", f"from block {coverage['first_height']}")
    )
    return Report({**tip_json(tip), **coverage}, lines)


@click.command()
@ledger_or_api_options()
@reporting
def audit(node: Node) -> Report:
    """Recompute every invariant from the ledger's records. Signatures and proofs are replay's job."""
    summary = node.ask(AuditQuery())
    verdicts = {True: "ok", False: "FAILED", "skipped": "skipped"}
    rows = [
        (verdicts[verdict], name, summary["skipped"].get(name) or INVARIANTS.get(name, ""))
        for name, verdict in summary["invariants"].items()
    ]
    lines = [*labelled(("Height", summary["height"]), ("Root", summary["root"])), "", *table(rows, "<<<")]
    if summary["pruned"]:
        first, roots_from = summary["first_height"], summary["roots_from"]
        lines += ["", f"The ledger is pruned. The state before block {first} was taken as it is stored,"]
        lines += [f"and roots were recomputed from block {roots_from} on."]
    for each in summary["mismatches"]:
        sides = labelled(("  stored", each["stored"]), ("  recomputed", each["recomputed"]))
        lines += ["", f"{each['invariant']}: {each['subject']}", *sides]
    failed = [each["invariant"] for each in summary["mismatches"]]
    failure = VerificationFailed(f"the ledger breaks {', '.join(failed)}; rebuild it by replaying into a new directory")
    return Report(summary, lines, failure if failed else None)


@click.group()
def snapshot() -> None:
    """Export or import a ledger at one height."""


_state_only_option = click.option("--state-only", is_flag=True, help="Leave the history out, as if it were all pruned.")
_height_option = click.option(
    "--height", type=options.INTEGER, help="Any that a rollback could reach; by default the tip."
)


@snapshot.command("export")
@click.argument("file")
@ledger_or_api_options()
@_state_only_option
@_height_option
@options.force_option
@reporting
def export_snapshot(file: str, node: Node, state_only: bool, height: int | None, force: bool) -> Report:
    """Write a snapshot to FILE (`-` for standard output), and show its digest."""
    if file == "-" and wants_json():
        raise InputError("the snapshot and --json cannot both go to standard output")
    with writing(file, Output.SNAPSHOT, force=force) as out:
        info = node.snapshot(out, state_only, height)
    if file != "-":
        return _report(info)
    warn(f"digest {info.digest.hex()}")
    return Report({}, [])


@snapshot.command("digest")
@ledger_or_api_options()
@_state_only_option
@_height_option
@reporting
def digest_snapshot(node: Node, state_only: bool, height: int | None) -> Report:
    """Show that snapshot's digest. Every node gets the same at one height."""
    return _report(node.snapshot(None, state_only, height))


@snapshot.command("import")
@click.argument("file")
@ledger_option()
@click.option("--digest", type=options.HASH, required=True, help="From a node that you trust.")
@click.option("--genesis", metavar="CHAIN", help="Your own chain file, whose genesis gives the upgrades to come.")
@options.no_limits_option
@reporting
def import_snapshot(file: str, db: Location, digest: bytes, genesis: str | None, no_limits: bool) -> Report:
    """Make a new ledger from FILE (`-` for standard input). On any failure nothing is left behind."""
    own = None if genesis is None else read_genesis(genesis, limits=not no_limits)
    with open_input(file) as source:
        info = Module.import_snapshot(db, source, digest, own, limits=not no_limits)
    if own is None:
        warn("note: a digest does not cover the upgrades to come, so the ledger has none until it is given a genesis")
    return _report(info)


def _report(info: SnapshotInfo) -> Report:
    return Report(
        info.to_json(), labelled(("Height", info.height), ("Root", info.root.hex()), ("Digest", info.digest.hex()))
    )
