import json
from collections import Counter
from dataclasses import replace

import pytest

from tests.commands import dump, finish, read_lines, write_lines
from tests.kit import RIVAL, Chain, bet, flip, genesis
from tests.model import Model
from zbc_apps import Module, read_blocks, read_genesis
from zbc_apps.chain.chain_files import write_chain


def test_the_separate_models_chain_gives_its_events_roots_and_pools(ask, shared, shared_json, tmp_path):
    expected = shared_json("chains/sample.result.json")
    found = ask("replay", shared / "chains/sample.jsonl", "--events", tmp_path / "events", "--db", tmp_path / "db")
    assert (tmp_path / "events").read_text() == (shared / "chains/sample.events.jsonl").read_text()
    assert {
        token: {key: pool[key] for key in ("balance", "owed")} for token, pool in found["pools"].items()
    } == expected["pools"]
    with Module(tmp_path / "db") as module:
        assert [module.read().tip_at(height).root.hex() for height in range(found["height"] + 1)] == expected["roots"]


def test_a_generated_chain_is_lifelike_and_agrees_with_the_naive_model(generated, ledger, root):
    model = Model(read_genesis(generated))
    for block in read_blocks(generated):
        model = model.after(block)
    assert model.root.hex() == root
    assert len({event["event"] for event in read_lines(generated.parent / "events")}) == 6
    with Module(ledger) as module:
        bets = list(module.read().bets())
    assert len(bets) == 40 * 8
    assert (len({each.game for each in bets}), len({each.token for each in bets})) == (6, 3)
    assert {0, 1, 4, 5, 6, 7, 9} <= {each.account[0] for each in bets}
    assert {1, 100} <= {each.plays for each in bets}
    assert any(len(each.instalments) > 1 for each in bets)


@pytest.mark.parametrize("name", ["chain.jsonl", "chain.msgpack.gz"])
def test_generate_gives_the_same_bytes_for_the_same_arguments(tmp_path, name):
    def generate(seed):
        assert finish("generate", tmp_path / name, "--blocks", 3, "--bets", 30, "--seed", seed, "--force").status == 0
        return (tmp_path / name).read_bytes()

    assert generate(5) == generate(5) != generate(-5)


def test_a_second_run_resumes_and_continues_the_events_file(ask, generated, root, tmp_path):
    arguments, whole = ("--db", tmp_path / "db", "--events", events := tmp_path / "events"), generated.parent / "events"
    events.write_bytes(whole.read_bytes())  # a run that makes the ledger starts afresh
    ask("replay", write_lines(tmp_path / "half", read_lines(generated)[:16]), *arguments)
    assert read_lines(events) == [event for event in read_lines(whole) if event["height"] <= 15]
    events.write_bytes(whole.read_bytes()[: events.stat().st_size + 3000])  # as a kill leaves it
    resumed = ask("replay", generated, *arguments, "--expect-root", root)
    assert (resumed["skipped"], resumed["applied"], events.read_bytes()) == (15, 25, whole.read_bytes())
    assert (ask("replay", tmp_path / "half", *arguments)["height"], events.read_bytes()) == (40, whole.read_bytes())
    assert "the root is" in ask("replay", generated, *arguments, "--expect-root", "00" * 32, status=10)["error"]


FAULTS = {
    "bad_height": lambda block: {"height": block["height"] - 1, "hash": "00" * 32},
    "bad_parent": lambda block: {"previous_hash": "00" * 32},
    "bad_timestamp": lambda block: {"timestamp": 0},
    "bad_seed": lambda block: {"proof": None},
    "bad_deposit": lambda block: {"deposits": [{"token": 0, "amount": 2**64}]},
    "malformed_transaction": lambda block: {"transactions": [*block["transactions"], "18"]},
    "bad_signature": lambda block: {"transactions": [flip(bytes.fromhex(block["transactions"][0]), -5).hex()]},
    "duplicate_transaction": lambda block: {"transactions": block["transactions"] * 2},
}


@pytest.mark.parametrize("code", FAULTS)
def test_an_invalid_block_changes_nothing_and_keeps_the_earlier_ones(ask, generated, tmp_path, code):
    records = read_lines(generated)[:9]
    ask(
        "replay",
        write_lines(tmp_path / "good", records[:6]),
        "--db",
        tmp_path / "good db",
        "--events",
        tmp_path / "good events",
    )
    records[6] |= FAULTS[code](records[6])
    chain = write_lines(tmp_path / "bad", records)
    failure = ask("replay", chain, "--db", tmp_path / "db", "--events", tmp_path / "events", status=10)
    assert (failure["code"], failure["height"], failure["error_class"]) == (code, records[6]["height"], "verify_failed")
    assert dump(tmp_path / "db") == dump(tmp_path / "good db")
    assert read_lines(tmp_path / "events") == read_lines(tmp_path / "good events")
    write_lines(chain, records[:7])
    assert ask("replay", chain, "--trust", status=0 if code in ("bad_seed", "bad_signature") else 10)


def test_trusted_heights_are_remembered_and_verified_later(ask, cli, generated, ledger, tmp_path):
    records, db = read_lines(generated), tmp_path / "db"
    proofless = write_lines(tmp_path / "proofless", [record | {"proof": None} for record in records])
    assert ask("replay", proofless, "--db", db, "--trust")["trusted"] == [[1, 40]]
    assert "heights 1 to 40 were trusted" in cli("pool", "--db", db).out
    assert ask("replay", proofless, "--db", db, status=10)["code"] == "bad_seed"
    assert ask("replay", write_lines(tmp_path / "part", records[:11]), "--db", db)["trusted"] == [[11, 40]]
    assert ask("replay", generated, "--db", db)["verified"] == 30
    assert dump(db) == dump(ledger)


def test_a_forgery_that_was_trusted_is_not_cleared_by_the_honest_file(ask, generated, tmp_path):
    records = read_lines(generated)[:4]
    forged = write_lines(tmp_path / "forged", [*records[:3], records[3] | FAULTS["bad_signature"](records[3])])
    ask("replay", forged, "--db", tmp_path / "db", "--trust")
    assert ask("replay", forged, "--db", tmp_path / "db", status=10)["code"] == "bad_signature"
    assert "other contents" in ask("replay", generated, "--db", tmp_path / "db", status=2)["error"]
    assert ask("pool", "--db", tmp_path / "db")["trusted"] == [[3, 3]]


@pytest.fixture
def fork(ask, tmp_path):
    """A ledger of 6 blocks, and a chain whose last block is a rival to its block 4."""
    chain = Chain(genesis(rollback_depth=3))
    for nonce in range(1, 7):
        chain.add(bet(plays=20, nonce=nonce))
    write_chain(tmp_path / "main", chain.genesis, chain.blocks)
    ask("replay", tmp_path / "main", "--db", tmp_path / "db")
    chain.rollback(3)
    chain.add(bet(plays=20, nonce=5), producer=RIVAL)
    write_chain(tmp_path / "rival", chain.genesis, chain.blocks)
    return chain


def test_a_fork_stops_the_replay_unless_it_may_switch(ask, fork, tmp_path):
    db, before = tmp_path / "db", dump(tmp_path / "db")
    assert ask("replay", tmp_path / "rival", "--db", db, status=2)["height"] == 4
    assert dump(db) == before
    assert ask("replay", tmp_path / "rival", "--db", db, "--reorg")["root"] == fork.module.tip.root.hex()
    assert ask("snapshot", "digest", "--db", db)["digest"] == fork.module.read().export_snapshot(None).digest.hex()


def test_a_refused_fork_keeps_the_events_and_a_switch_drops_the_orphaned_ones(ask, fork, tmp_path):
    arguments = "--db", tmp_path / "new", "--events", (events := tmp_path / "events")
    ask("replay", tmp_path / "main", *arguments)
    before = read_lines(events)
    ask("replay", tmp_path / "rival", *arguments, status=2)
    assert read_lines(events) == before
    ask("replay", tmp_path / "rival", *arguments, "--reorg")
    ask("replay", tmp_path / "rival", "--events", tmp_path / "straight")
    assert read_lines(events) == read_lines(tmp_path / "straight") != before


def test_a_reorganisation_to_an_invalid_or_too_deep_block_changes_nothing(ask, fork, tmp_path):
    db, before = tmp_path / "db", dump(tmp_path / "db")
    for height, transaction, status in ((3, flip(bet()), 10), (2, bet(), 2)):
        chain = Chain(fork.genesis)
        for block in fork.blocks[:height]:
            chain.apply(block)
        write_chain(
            tmp_path / "other", fork.genesis, [*chain.blocks, chain.next_block(transaction, producer=RIVAL)], force=True
        )
        ask("replay", tmp_path / "other", "--db", db, "--reorg", status=status)
        assert dump(db) == before


def test_the_stated_depth_works_right_after_a_bulk_replay_and_one_more_is_refused(ask, fork, tmp_path):
    db, before = tmp_path / "db", dump(tmp_path / "db")
    for height in (2, 7, -1):
        ask("rollback", height, "--db", db, status=2)
    assert dump(db) == before
    assert ask("rollback", 3, "--db", db)["root"] == fork.module.read().tip_at(3).root.hex()
    ask("rollback", 2, "--db", db, status=2)
    ask("audit", "--db", db)


def test_a_refused_run_leaves_the_events_file_and_the_chain_alone(ask, fork, generated, tmp_path):
    (tmp_path / "events").write_text("kept")
    assert (
        "another chain"
        in ask("replay", generated, "--db", tmp_path / "db", "--events", tmp_path / "events", status=2)["error"]
    )
    assert (tmp_path / "events").read_text() == "kept"
    assert "other files" in ask("replay", tmp_path / "main", "--events", tmp_path / "main", status=2)["error"]
    assert len(read_lines(tmp_path / "main")) == 7


def test_an_exported_ledger_replays_to_the_same_root(ask, ledger, root, tmp_path):
    ask("export", tmp_path / "chain.msgpack.gz", "--db", ledger)
    assert ask("replay", tmp_path / "chain.msgpack.gz")["root"] == root


def test_events_roots_and_the_first_error_are_the_same_for_any_number_of_jobs(ask, tmp_path):
    ask("generate", tmp_path / "chain", "--blocks", 50, "--bets", 100)
    records = read_lines(tmp_path / "chain")
    records[45] |= FAULTS["duplicate_transaction"](records[45])
    records[46] |= FAULTS["bad_signature"](records[46])
    write_lines(tmp_path / "chain", [*records[:48], {"unreadable": 1}])
    outcomes = Counter()
    for jobs in (1, 2, 3):
        db = tmp_path / str(jobs)
        output = finish(
            "replay", tmp_path / "chain", "--db", db, "--events", tmp_path / "events", "--jobs", jobs, "--json"
        )
        outcomes[output, (tmp_path / "events").read_text(), str(dump(db))] += 1
    assert list(outcomes.values()) == [3]
    assert (json.loads(output.out)["code"], json.loads(output.out)["height"], output.err) == (
        "duplicate_transaction",
        45,
        "",
    )


@pytest.mark.parametrize(
    ("key", "change", "status"),
    [
        ("transactions", lambda transactions: transactions[1:], 2),
        ("transactions", lambda transactions: [*transactions, "00"], 2),
        ("timestamp", lambda timestamp: timestamp + 1, 2),
        ("proof", lambda proof: proof[::-1], 10),
        ("transactions", lambda transactions: ["01000000", *transactions], 0),
    ],
)
def test_a_held_hash_with_other_contents_is_not_passed_silently(ask, generated, tmp_path, key, change, status):
    ask("replay", generated, "--db", tmp_path / "db")
    records = read_lines(generated)
    records[7][key] = change(records[7][key])
    reply = ask("replay", write_lines(tmp_path / "changed", records), "--db", tmp_path / "db", status=status)
    assert reply["height"] == (7 if status else 40)


def rival_chain(tmp_path, fork, height, length, invalid_at=None):
    """The fork's chain up to that height, then blocks of another producer's."""
    chain = Chain(fork.genesis)
    for block in fork.blocks[:height]:
        chain.apply(block)
    for nonce in range(length):
        chain.add(bet(plays=20, nonce=100 + nonce), producer=RIVAL)
    blocks = [
        replace(each, transactions=[flip(bet())]) if each.header.height == invalid_at else each for each in chain.blocks
    ]
    write_chain(tmp_path / "other", fork.genesis, blocks, force=True)
    return chain


@pytest.mark.parametrize("branch_bytes", [2**28, 1], ids=["in memory", "outgrowing a branch"])
@pytest.mark.parametrize(
    ("length", "invalid_at", "tip"), [(5, 5, None), (5, 6, None), (2, 5, None), (5, 7, 6), (2, None, 5), (5, None, 8)]
)
def test_a_rival_is_taken_only_if_it_is_valid_as_far_as_the_tip(
    ask, fork, tmp_path, monkeypatch, branch_bytes, length, invalid_at, tip
):
    monkeypatch.setattr("zbc_apps.host.branch.BRANCH_BYTES", branch_bytes)
    db, events, straight = tmp_path / "other db", tmp_path / "events", tmp_path / "straight"
    ask("replay", tmp_path / "main", "--db", db, "--events", events)
    before, rival = (dump(db), events.read_bytes()), rival_chain(tmp_path, fork, 3, length, invalid_at)
    ask("replay", tmp_path / "other", "--db", db, "--events", events, status=2)
    assert (dump(db), events.read_bytes()) == before
    ask("replay", tmp_path / "other", "--db", db, "--events", events, "--reorg", status=10 if invalid_at else 0)
    if tip is None:
        assert (dump(db), events.read_bytes()) == before
    else:
        ask("replay", tmp_path / "other", "--events", straight, status=10 if invalid_at else 0)
        assert (ask("audit", "--db", db)["root"], read_lines(events)) == (
            rival.module.read().tip_at(tip).root.hex(),
            read_lines(straight),
        )


def test_a_rival_that_ends_below_a_pruned_ledgers_history_is_not_passed(ask, fork, tmp_path):
    long = rival_chain(tmp_path, fork, 3, 20)
    ask("replay", tmp_path / "other", "--db", db := tmp_path / "pruned", "--keep", 3)
    assert ask("replay", tmp_path / "main", "--db", db, status=2)["height"] == 4
    write_chain(tmp_path / "start", long.genesis, long.blocks[:6])
    assert ask("replay", tmp_path / "start", "--db", db)["skipped"] == 6


def test_trusted_blocks_that_are_pruned_are_never_called_verified(ask, fork, tmp_path):
    honest = rival_chain(tmp_path, fork, 3, 20, invalid_at=5)
    ask("replay", tmp_path / "other", "--db", db := tmp_path / "pruned", "--keep", 3, "--trust")
    assert ask("replay", tmp_path / "other", "--db", db, status=10)["code"] == "bad_signature"
    write_chain(tmp_path / "honest", honest.genesis, honest.blocks)
    ask("replay", tmp_path / "honest", "--db", db := tmp_path / "second", "--keep", 3, "--trust")
    reply = ask("replay", tmp_path / "honest", "--db", db, status=7)
    assert (reply["code"], reply["trusted"], reply["verified"]) == ("pruned", [[1, 19]], 4)


def test_an_events_file_in_the_ledgers_directory_resumes_and_a_link_to_a_ledgers_file_is_refused(ask, fork, tmp_path):
    command = ["replay", tmp_path / "main", "--db", (db := tmp_path / "new"), "--events"]
    ask(*command[:-1])
    ask("rollback", 3, "--db", db)
    ask(*command, db / "events.jsonl")
    ask(*command, db / "events.jsonl")
    (tmp_path / "link").hardlink_to(db / "LOCK")
    assert "another name" in ask(*command, tmp_path / "link", status=2)["error"]


@pytest.mark.parametrize("step", ["zbc_apps.chain.lines.EventsFile.add_waiting", "zbc_apps.host.writer.Writer.write"])
def test_events_follow_the_ledger_and_none_is_lost_to_a_crash(ask, cli, generated, tmp_path, monkeypatch, step):
    write_lines(tmp_path / "start", read_lines(generated)[:3])
    arguments = "--db", tmp_path / "db", "--events", (events := tmp_path / "events"), "--trust"
    ask("replay", tmp_path / "start", *arguments)
    before = events.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(step, None)
        with pytest.raises(TypeError):
            cli("replay", generated, *arguments)
    assert events.read_bytes() == before
    ask("replay", generated, *arguments)
    assert events.read_bytes() == (generated.parent / "events").read_bytes()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["db", "events", "start"]


def test_force_does_not_give_up_the_chain_on_standard_input_for_its_events(generated, tmp_path):
    (chain := tmp_path / "chain").write_bytes(generated.read_bytes())
    with chain.open("rb") as stdin:
        assert finish("replay", "-", "--events", chain, "--force", stdin=stdin).status == 2
    assert chain.read_bytes() == generated.read_bytes()
