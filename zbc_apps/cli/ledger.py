"""`rollback`, `prune`, `audit`, `rules`, `diff` and `snapshot`: looking after a ledger."""

import json
import os
import tempfile

import click

from zbc_apps.analysis import diff as diffs
from zbc_apps.analysis.queries import AuditQuery, RulesQuery, SnapshotQuery
from zbc_apps.chain.chain_files import ChainReader, read_genesis
from zbc_apps.chain.output import Output, writing
from zbc_apps.chain.replay import Replica
from zbc_apps.chain.replies import AnyJson, coverage_json, tip_json
from zbc_apps.chain.source import Source, open_input
from zbc_apps.cli import options
from zbc_apps.cli.nodes import Node, RunningNode, StoppedNode, ledger_or_api_options, query_options
from zbc_apps.cli.options import ledger_option
from zbc_apps.cli.output import Report, labelled, progress, reporting, table, wants_json, warn
from zbc_apps.errors import ErrorCode, InputError, VerificationFailed
from zbc_apps.host.audit_findings import INVARIANTS
from zbc_apps.host.inspector import available_cores
from zbc_apps.host.location import HostDirectory, Location
from zbc_apps.host.module import Module
from zbc_apps.wire.limits import choose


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


@click.command()
@ledger_or_api_options()
@click.option("--reschedule", metavar="CHAIN", help="Replace the upgrades to come with this chain file's.")
@options.no_limits_option
@reporting
def rules(node: Node, reschedule: str | None, no_limits: bool) -> Report:
    """Show the rules in force, the upgrades to come, and the hash by which two nodes can compare them."""
    if reschedule is not None:
        if not isinstance(node, StoppedNode):
            raise InputError("--reschedule changes a ledger, so it goes with --db")
        with Module(node.location) as module:
            module.reschedule(read_genesis(reschedule, limits=not no_limits))
    reply = node.ask(RulesQuery())
    rows = [(name, json.dumps(value).strip('"')) for name, value in reply["rules"].items()]
    rows += [(f"From block {each['height']}", json.dumps(each["rules"])) for each in reply["upgrades"]]
    return Report(reply, [f"For block {reply['height'] + 1}:", *labelled(*rows, ("rules_hash", reply["rules_hash"]))])


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--prefix", type=options.PREFIX, help="If the ledgers are in stopped hosts' databases: their key prefix.")
@options.no_limits_option
@reporting
def diff(a: str, b: str, prefix: bytes | None, no_limits: bool) -> Report:
    """Find the first block at which two nodes differ. Each is a ledger's directory, a node's URL or a chain file."""
    found = diffs.diff(_side(a, prefix, not no_limits), _side(b, prefix, not no_limits))
    warnings, height = [f"Warning: {warning}." for warning in found["warnings"]], found["height"]
    if found["agree"]:
        return Report(found, [f"Their roots agree up to block {height}, the lower tip.", *warnings])
    rows = [(name, " against ".join(map(json.dumps, values))) for name, values in found["rules"].items()]
    events = zip("AB", found["events"], strict=False)  # not by their names, as a URL may hold a password
    rows += [(side, json.dumps(event) if event else "no more events") for side, event in events]
    where = f"at block {height}" if found["cause"] else f"at or below block {height}"
    failure = VerificationFailed(f"they part {where}: {diffs.CAUSES[found['cause']]}", height=height)
    return Report(found, [*(labelled(*rows) if rows else ()), *warnings], failure)


def _side(name: str, prefix: bytes | None, limits: bool) -> Node:
    """A chain file is replayed on trust, as no root depends on a signature or a proof."""
    if name.lower().startswith(("http://", "https://")):
        return RunningNode(name)
    if os.path.isdir(name):
        return StoppedNode(name if prefix is None else HostDirectory(name, prefix))
    scratch = click.get_current_context().with_resource(tempfile.TemporaryDirectory(prefix="zbc-apps-"))
    with Source(name) as source:
        chain = ChainReader(source.name, source.chunks(), choose(limits))
        with Replica(scratch, chain.genesis, trust=True, jobs=available_cores()) as replica:
            replica.replay(chain.genesis, filter(None, chain.blocks()))
    return StoppedNode(scratch)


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
