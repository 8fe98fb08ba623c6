"""`rules` and `diff`: seeing whether two nodes will agree, and where they did not."""

import json
import os
import tempfile
from contextlib import closing

import click

from zbc_apps.analysis import diff as diffs
from zbc_apps.analysis.queries import RulesQuery
from zbc_apps.chain.chain_files import read_blocks, read_genesis
from zbc_apps.chain.replay import Replica
from zbc_apps.cli import options
from zbc_apps.cli.nodes import Node, RunningNode, StoppedNode, ledger_or_api_options
from zbc_apps.cli.options import PREFIX
from zbc_apps.cli.output import Report, labelled, reporting
from zbc_apps.errors import InputError, VerificationFailed
from zbc_apps.host.inspector import available_cores
from zbc_apps.host.location import HostDirectory
from zbc_apps.host.module import Module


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
@click.option("--prefix", type=PREFIX, help="If the ledgers are in stopped hosts' databases: their key prefix.")
@options.no_limits_option
@reporting
def diff(a: str, b: str, prefix: bytes | None, no_limits: bool) -> Report:
    """Find the first block at which two nodes differ. Each is a ledger's directory, a node's URL or a chain file."""
    found = diffs.diff(_side(a, prefix, not no_limits), _side(b, prefix, not no_limits))
    warnings, height = [f"Warning: {warning}." for warning in found["warnings"]], found["height"]
    if found["agree"]:
        return Report(found, [f"Their roots agree up to block {height}, the lower tip.", *warnings])
    rows = [(name, " against ".join(map(json.dumps, values))) for name, values in found["rules"].items()]
    rows += [
        (name, json.dumps(event) if event else "no more events")
        for name, event in zip((a, b), found["events"], strict=False)
    ]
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
    genesis = read_genesis(name, limits=limits)
    with closing(Replica(scratch, genesis, trust=True, jobs=available_cores())) as replica:
        replica.replay(genesis, read_blocks(name, limits=limits))
    return StoppedNode(scratch)
