"""`rollback`, `prune`, `audit` and `snapshot`: looking after a ledger."""

import click

from zbc_apps.analysis.queries import AuditQuery, SnapshotQuery
from zbc_apps.chain.chain_files import read_genesis
from zbc_apps.chain.output import Output, writing
from zbc_apps.chain.replay import Replica
from zbc_apps.chain.replies import AnyJson, coverage_json, tip_json
from zbc_apps.chain.source import open_input
from zbc_apps.cli import options
from zbc_apps.cli.nodes import Node, StoppedNode, ledger_or_api_options, query_options
from zbc_apps.cli.options import ledger_option
from zbc_apps.cli.output import Report, labelled, progress, reporting, table, wants_json, warn
from zbc_apps.errors import ErrorCode, InputError, VerificationFailed
from zbc_apps.host.audit_findings import INVARIANTS
from zbc_apps.host.location import Location
from zbc_apps.host.module import Module


@click.command(context_settings=options.NEGATIVE_ARGUMENTS)
@click.argument("height", type=options.INTEGER)
@ledger_option()
@reporting
def rollback(height: int, db: Location) -> Report:
    """Undo the blocks above HEIGHT."""
    with StoppedNode(db).with_any_bank() as module:
        try:
            module.rollback(height)
            return _report(tip_json(module.tip))
        except InputError as error:
            if error.code != ErrorCode.BANK_REQUIRED:
                raise
            genesis = module.genesis
    with Replica(db, genesis) as copy:
        copy.undo(height)
        return _report(tip_json(copy.tip))


@click.command()
@ledger_option()
@click.option("--keep", type=options.INTEGER, required=True, metavar="N", help="At least the chain's rollback_depth.")
@reporting
def prune(db: Location, keep: int) -> Report:
    """Drop the history that is more than N blocks below the tip, and free its disk. No later result changes."""
    with Module(db) as module:
        with progress("Pruning", max(0, module.tip.height - keep - module.read().first_height)) as advance:
            module.prune(keep, advance)
        reply = {**tip_json(module.tip), **coverage_json(module.read())}
    return _report(reply, ("History", f"from block {reply['first_height']}"))


@click.command()
@ledger_or_api_options()
@reporting
def audit(node: Node) -> Report:
    """Recompute every invariant from the ledger's records. Signatures and proofs are replay's job."""
    if isinstance(node, StoppedNode):  # only the bank's host can check the supply
        node.ledger = click.get_current_context().with_resource(node.with_any_bank(migrate=False))
    summary = node.ask(AuditQuery())
    verdicts = {True: "ok", False: "FAILED", "skipped": "skipped"}
    rows = [
        (verdicts[verdict], name, summary["skipped"].get(name) or INVARIANTS.get(name, ""))
        for name, verdict in summary["invariants"].items()
    ]
    lines = [*_report(summary).lines, "", *table(rows, "<<<")]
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


@snapshot.command("export")
@click.argument("file")
@ledger_or_api_options()
@query_options(SnapshotQuery)
@options.force_option
@reporting
def export_snapshot(file: str, node: Node, query: SnapshotQuery, force: bool) -> Report:
    """Write a snapshot to FILE (`-` for standard output), and show its digest."""
    if file == "-" and wants_json():
        raise InputError("the snapshot and --json cannot both go to standard output")
    with writing(file, Output.SNAPSHOT, force=force) as out:
        info = node.snapshot(query, out)
    if file != "-":
        return _report(info.to_json())
    warn(f"digest {info.digest.hex()}")
    return Report({}, [])


@snapshot.command("digest")
@ledger_or_api_options()
@query_options(SnapshotQuery)
@reporting
def digest_snapshot(node: Node, query: SnapshotQuery) -> Report:
    """Show that snapshot's digest. Every node gets the same at one height."""
    return _report(node.ask(query))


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
    return _report(info.to_json())


def _report(reply: AnyJson, *more: tuple[str, str]) -> Report:
    rows = [(key.capitalize(), reply[key]) for key in ("height", "root", "digest") if key in reply]
    return Report(reply, labelled(*rows, *more))
