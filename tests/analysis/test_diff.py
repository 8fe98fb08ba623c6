"""`rules` and `diff`."""

import json
from dataclasses import replace

import pytest

from tests.commands import code_block, finish
from tests.kit import RIVAL, Chain, app_id, bet, genesis
from zbc_apps import Module, Upgrade
from zbc_apps.analysis.asking import BlockQuery, Source
from zbc_apps.analysis.diff import diff
from zbc_apps.chain.chain_files import write_chain

START = genesis(rollback_depth=2)


@pytest.fixture
def ours(tmp_path):
    chain = Chain(START, tmp_path / "ledger")
    for nonce in range(9):
        chain.add(bet(nonce=nonce))
    chain.module.close()
    return chain


def theirs(ours, tmp_path, start=START, blocks=None):
    write_chain(tmp_path / "chain.jsonl", start, ours.blocks if blocks is None else blocks)
    return tmp_path / "ledger", tmp_path / "chain.jsonl"


def test_nodes_that_differ_only_in_what_they_may_agree_up_to_the_lower_tip(ask, ours, tmp_path, monkeypatch):
    sides = theirs(ours, tmp_path, genesis(min_fee=1, upgrades=[Upgrade(3, min_fee=2)]), ours.blocks[:6])
    assert ask("diff", *sides).items() >= {"agree": True, "height": 6, "cause": None, "warnings": []}.items()
    monkeypatch.chdir(tmp_path)
    for line in code_block("operating.md", "zbc-apps diff").splitlines():
        ask(*line.partition("#")[0].split()[1:])


def test_an_upgrade_that_only_one_has_scheduled_is_a_warning(cli, ours, tmp_path):
    output = cli("diff", *theirs(ours, tmp_path, replace(START, upgrades=[Upgrade(50, envelope="net")])))
    assert (output.status, "Warning: their rules_hash differs" in output.out) == (0, True)


@pytest.mark.parametrize(("cause", "height"), [("genesis", 0), ("blocks", 5), ("rules", 4), ("events", 7)])
def test_the_first_difference_is_found_with_its_cause(ask, cli, ours, tmp_path, cause, height):
    start = {"genesis": genesis(pool=10**12), "rules": genesis(upgrades=[Upgrade(4, cap_basis_points=1)])}.get(
        cause, START
    )
    blocks = {
        "blocks": [*ours.blocks[:4], RIVAL.produce(ours.blocks[3].header, START.timestamp)],
        "events": [replace(block, transactions=[]) if block.header.height == 7 else block for block in ours.blocks],
    }.get(cause)
    reply = ask("diff", *(sides := theirs(ours, tmp_path, start, blocks)), status=10)
    assert (reply["height"], reply["cause"]) == (height, cause)
    assert reply["events"][0].get("app_id") == (str(app_id(bet(nonce=height - 1))) if height else None)
    assert reply["rules"] == ({"cap_basis_points": [500, 1]} if cause == "rules" else {})
    assert f"they part at block {height}" in cli("diff", *sides).err


def test_a_difference_among_pruned_blocks_is_not_given_a_height_or_a_cause(ask, ours, tmp_path):
    sides = theirs(ours, tmp_path, genesis(upgrades=[Upgrade(2, cap_basis_points=1)]))
    ask("prune", "--db", sides[0], "--keep", 2)
    reply = ask("diff", *sides, status=10)
    assert (reply["cause"], "at or below block 6" in reply["error"]) == (None, True)


def test_it_reads_a_few_dozen_of_a_million_blocks():
    class LongLedger:
        """Real but for its roots, which are those of a million blocks."""

        def __init__(self, parts_at):
            self.parts_at, self.module = parts_at, Module(None, START)

        def ask(self, query):
            if not isinstance(query, BlockQuery):
                return query.answer(Source(self.module)) | {"height": 10**6}
            read.add(query.height)
            return BlockQuery(height=0).answer(Source(self.module)) | {"root": query.height >= self.parts_at}

    read = set()
    assert (diff(LongLedger(654_321), LongLedger(10**7))["height"], len(read) < 25) == (654_321, True)


def test_rules_shows_the_schedule_and_can_replace_it(ask, cli, ours, tmp_path):
    later = replace(START, upgrades=[Upgrade(10, envelope="net"), Upgrade(20, loss_limit_basis_points=5)])
    db, chain = theirs(ours, tmp_path, later, [])
    reply = ask("rules", "--db", db, "--reschedule", chain)
    assert (reply["rules"]["envelope"], reply["rules_hash"]) == ("net", later.rules_hash.hex())
    assert reply["upgrades"][1] == {"height": 20, "rules": {"loss_limit_basis_points": 5}}
    assert "From block 20" in cli("rules", "--db", db).out
    write_chain(chain, START, [], force=True)
    assert ask("rules", "--db", db, "--reschedule", chain)["upgrades"] == []
    Module(db, START).close()


def test_diff_reads_a_chain_from_a_pipe(generated, ledger):
    assert json.loads(finish("diff", "-", ledger, "--json", input=generated.read_bytes()).out).get("height") == 40
