import json
import subprocess
from collections import Counter

import pytest

import zbc_apps
from tests.commands import finish, read_lines, start
from tests.kit import ALICE, FEE, HOUSE, NOW, RIVAL, Chain, app_id, bet, genesis
from zbc_apps import Module, StorageError
from zbc_apps.chain.chain_files import block_record, genesis_record, write_chain
from zbc_apps.interop.session import Session
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import COIN

ACCOUNT = {"account": ALICE.account.hex(), "token": "0"}


@pytest.fixture
def send(tmp_path):
    """Talks to the real process, as a host whose bank holds 5 ZBC for everyone."""
    with start("pipe", "--db", tmp_path / "db", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def exchange(op, answer=5 * COIN, **request):
            message = {"op": op, **request}
            while True:
                process.stdin.write(json.dumps(message).encode() + b"\n")
                process.stdin.flush()
                reply = json.loads(process.stdout.readline())
                if "ask" not in reply:
                    return reply
                assert reply == {"ask": "balance", **ACCOUNT}
                message = {"balance": str(answer)}

        yield exchange
    assert process.returncode == 0


def test_a_host_runs_blocks_over_its_own_bank(send, tmp_path):
    chain = Chain()
    root = chain.add(bet()).root.hex()
    assert (
        send("open", genesis=genesis_record(genesis()), host_bank=True, sequence=0, id=7).items()
        >= {"id": 7, "protocol": 1}.items()
    )
    assert send("check", transaction=bet().hex(), now=NOW)["app_id"] == str(app_id(bet()))
    assert send("check", answer=0, transaction=bet().hex(), now=NOW)["code"] == "insufficient_balance"
    assert "the bank's answer" in send("check", answer="lots", transaction=bet().hex(), now=NOW)["error"]
    assert send("pick", transactions=[bet().hex()] * 2, timestamp=NOW)["transactions"] == [bet().hex()]

    for ending in ("drop", "commit"):
        assert send("begin", block=block_record(chain.blocks[0]))["success"]
        assert send("credit", **ACCOUNT, amount=3)["success"]
        assert send("apply", transaction=bet().hex())["event"]["event"] == "stake"
        assert send("debit", **ACCOUNT, amount=1)["success"]
        assert send("balance", **ACCOUNT)["balance"] == str(4 * COIN - FEE + 2)
        ended = send("end")
        assert (ended["root"], ended["balance_changes"]) == (root, [{**ACCOUNT, "amount": str(2 - COIN - FEE)}])
        assert send("pool")["height"] == 0
        assert send(ending)["success"]

    assert send("bet", app_id=app_id(bet()))["status"] == "pending"
    assert len(send("bets", account=ALICE.account.hex())["bets"]) == 1
    assert send("quote", bet="slots")["max_stake"] == "100100000"
    exported = send("export_snapshot", path=str(tmp_path / "snapshot"))
    assert send("rollback", height=0)["balance_changes"] == [{**ACCOUNT, "amount": str(COIN + FEE - 2)}]

    requests = [
        {"op": "import_snapshot", "path": str(tmp_path / "snapshot"), "digest": exported["digest"]},
        {"op": "open"},
    ]
    replies = finish("pipe", input="\n".join(map(json.dumps, requests)).encode()).out.splitlines()
    assert json.loads(replies[-1])["root"] == root


def test_a_bad_request_gets_an_error_and_the_process_carries_on():
    opening = json.dumps({"op": "open", "genesis": genesis_record(genesis())}).encode()
    bad = [b"nonsense", b"[]", b"{", b"\xff\xfe", b"{}", b'{"op": "fly"}', b'{"op": "pool"}', b'{"op": 1, "id": 1.5}']
    bad += [b"[" * 1000, b"x" * 2**25 + b"xx", b'{"op": "open", "protocol": 2}', b'{"op": "open"}']
    after = [opening, b'{"op": "end"}', b'{"op": "rollback", "height": 1e3}', b'{"op": "export_snapshot", "path": "-"}']
    output = finish("pipe", input=b"\n".join([*bad, b"", opening, *after, b'{"op": "pool"}']))
    replies = [json.loads(line) for line in output.out.splitlines()]
    assert [reply["success"] for reply in replies] == [False] * len(bad) + [True] + [False] * len(after) + [True]
    assert output.status == 0


class Host:
    """A host that takes its changes from the replies, over the session alone."""

    def __init__(self, directory):
        self.balances, self.directory, self.session = Counter({(ALICE.account, 0): 5 * COIN}), str(directory), None
        self.opened = self.restart(sequence=0)

    def balance(self, account, token):
        return self.balances[account, token]

    def restart(self, **position):
        if self.session:
            self.session.close()
        self.session = Session(self.directory, self.balance)
        return self.send("open", genesis=genesis_record(genesis()), host_bank=True, **position)

    def send(self, op, **request):
        return self.session.handle({"op": op, **request})


def test_the_steps_are_numbered_and_can_be_asked_for_again(tmp_path):
    host, block = Host(tmp_path), Chain().next_block(bet())
    applied, undone = host.send("block", block=block_record(block)), host.send("rollback", height=0)
    assert [each["sequence"] for each in (host.opened, applied, undone, host.restart())] == [0, 1, 2, 2]
    assert host.send("changes", after=0)["steps"] == [
        {"sequence": 1, "height": 1, "hash": block.header.hash.hex(), "balance_changes": applied["balance_changes"]},
        {key: undone[key] for key in ("sequence", "height", "hash", "balance_changes")},
    ]
    assert host.send("changes", after=3)["code"] == host.send("rollback", height=0, sequence=3)["code"] == "bank_ahead"
    assert host.send("block", block=block_record(block), sequence=1)["code"] == "bank_behind"


def test_a_host_that_lost_a_reply_writes_nothing_until_it_has_said_where_it_is(tmp_path):
    host, chain = Host(tmp_path), Chain()
    chain.add(bet(stake=4 * COIN))
    host.send("block", block=block_record(chain.blocks[0]))  # it never stores this reply
    host.restart()
    second = {"block": block_record(chain.next_block(bet(stake=4 * COIN, nonce=1)))}
    for op, request in (("block", second), ("begin", second), ("rollback", {"height": 0}), ("branch", {"height": 0})):
        assert host.send(op, **request)["code"] == "bank_required"
    host.restart(sequence=0)
    assert (
        host.send("block", **second)["code"]
        == host.send("pick", transactions=[], timestamp=NOW)["code"]
        == "bank_behind"
    )
    (step,) = host.send("changes", after=0)["steps"]
    host.balances[ALICE.account, 0] += int(step["balance_changes"][0]["amount"])
    assert host.send("block", **second)["code"] == "insufficient_balance"


def test_a_temporary_ledger_never_charges_a_bank_again():
    opening = {"op": "open", "genesis": genesis_record(genesis()), "host_bank": True}
    block = {"op": "block", "block": block_record(Chain().next_block(bet()))}
    requests = [
        opening | {"sequence": 1},
        opening,
        block,
        block | {"sequence": 1},
        {"op": "changes", "after": 1},
        block,
    ]
    replies = finish("pipe", input="\n".join(map(json.dumps, requests)).encode()).out.splitlines()
    assert [json.loads(line).get("code") for line in replies] == [
        "bank_ahead",
        None,
        "bank_required",
        *["bank_ahead"] * 3,
    ]


def test_a_host_joins_a_rebuilt_ledger_by_its_height_hash_and_sequence(tmp_path):
    host, chain = Host(tmp_path / "lost"), Chain(location=tmp_path / "rebuilt")
    chain.idle()
    chain.module.close()
    host.directory, at = str(tmp_path / "rebuilt"), {"height": 2, "hash": chain.blocks[1].header.hash.hex()}
    for position in ({}, {"sequence": 30}, {**at, "height": 1, "sequence": 30}):
        assert host.restart(**position)["code"] == "bank_required"
    assert host.restart(**at)["error"] == "sequence is missing"
    assert host.restart(**at, sequence=30)["sequence"] == 30
    assert host.send("block", block=block_record(HOUSE.produce(chain.blocks[1].header, NOW)))["sequence"] == 31
    assert host.restart(**at, sequence=30)["sequence"] == 31
    assert host.send("rollback", height=2)["code"] == "bank_behind"


@pytest.mark.parametrize("key", ["hostBank", "host_bnak", "Host_bank"])
def test_a_key_that_an_operation_lacks_is_refused(key):
    session = Session(None)
    assert (
        f"'{key}' is not a key"
        in session.handle({"op": "open", "genesis": genesis_record(genesis()), key: True})["error"]
    )
    assert "no ledger is open" in session.handle({"op": "pool"})["error"]


def test_a_block_whose_bets_were_announced_and_never_applied_cannot_end(tmp_path):
    host, block = Host(tmp_path), block_record(Chain().next_block(bet()))
    host.send("begin", block=block)
    assert "announced" in host.send("end")["error"]
    host.send("begin", block=block, producing=True)
    assert host.send("end")["events"] == []


def test_the_pipe_takes_any_block_that_python_does(tmp_path):
    block = Chain().next_block(*[b"\1\0\0\0"] * 10_001)
    assert Host(tmp_path).send("block", block=block_record(block))["root"] == Chain().apply(block).root.hex()


def test_the_pipe_offers_the_readers_queries_and_the_drafts_check(tmp_path):
    host, chain = Host(tmp_path), Chain()
    chain.add(bet(), bet(stake=0))
    host.send("begin", block=block_record(chain.blocks[0]))
    host.send("apply", transaction=bet().hex())
    assert host.send("check", transaction=bet().hex())["code"] == "duplicate_transaction"
    assert host.send("check", transaction=bet().hex(), now=NOW)["success"]
    applied = host.send("block", block=block_record(chain.blocks[0]))
    assert host.send("events", height=1)["events"] == applied["events"]
    assert host.send("tip_at", height=0)["root"] == host.opened["root"]
    assert [each["reason"] for each in host.send("bets", status="noop")["bets"]] == ["stake_too_small"]
    assert host.send("bets", game="dice")["bets"] == host.send("audit")["mismatches"] == []


def test_an_open_that_meets_damage_leaves_no_ledger_open(tmp_path, monkeypatch):
    def damaged(module):
        raise StorageError.damage("block checksum mismatch")

    session, request = Session(tmp_path), {"op": "open", "genesis": genesis_record(genesis())}
    with monkeypatch.context() as patch:
        patch.setattr(Module, "sequence", property(damaged))
        assert "damaged" in session.handle(request)["error"]
    Module(tmp_path).close()
    assert session.handle(request)["success"]
    session.close()


def test_a_rival_is_tried_on_a_branch_and_reaches_the_bank_and_the_chain_file_as_one_step(tmp_path):
    host, ours, theirs, file = Host(tmp_path / "db"), Chain(), Chain(), tmp_path / "chain.jsonl"
    assert host.restart(sequence=0, chain_file=str(file))["version"] == zbc_apps.__version__
    ours.add(bet(stake=4 * COIN))
    host.send("block", block=block_record(ours.blocks[0]))
    host.balances[ALICE.account, 0] -= 4 * COIN + FEE
    theirs.add(bet(stake=3 * COIN), producer=RIVAL)  # which only the refund of the first can pay for
    theirs.add()
    for ending in ("abandon", "switch"):
        assert host.send("branch", height=0)["root"] == host.opened["root"]
        assert host.send("block", block=block_record(theirs.blocks[0]))["sequence"] == 1
        assert host.send("block", block=block_record(theirs.blocks[1]) | {"timestamp": 0})["code"] == "bad_timestamp"
        host.send("begin", block=block_record(theirs.blocks[1]))
        host.send("end")
        assert "in progress" in host.send("switch")["error"]
        assert host.send("commit")["height"] == 2
        assert (host.send("pool")["height"], len(read_lines(file))) == (1, 2)
        reply = host.send(ending)
    assert (reply["root"], reply["sequence"]) == (theirs.module.tip.root.hex(), 2)
    assert reply["balance_changes"] == [{**ACCOUNT, "amount": str(COIN)}]
    assert read_lines(file)[1:] == list(map(block_record, theirs.blocks))
    assert "no branch is open" in host.send("switch")["error"]


def test_a_producer_admits_picks_and_gives_the_hash_last(tmp_path):
    host, bets = Host(tmp_path), [bet(stake=2 * COIN, nonce=nonce).hex() for nonce in range(3)]
    assert host.send("reserve", **ACCOUNT, amount=COIN)["success"]
    assert host.send("admit", transaction=bets[0], now=NOW)["expires"] == NOW + 3600
    assert (
        host.send("admit", transaction=bets[1], now=NOW).items()
        >= {"code": "insufficient_balance", "retry": True}.items()
    )
    picked = host.send("pick", transactions=["01000000", *bets], timestamp=NOW, keep_hosts=True, max_bytes=len(bets[0]))
    assert picked["transactions"] == ["01000000", bets[0]]
    assert picked["left_out"][0] == {
        "transaction_hash": sha3(bytes.fromhex(bets[1])).hex(),
        "code": "block_full",
        "retry": True,
    }
    block = Chain().next_block(bytes.fromhex(bets[0]))
    host.send("begin", block=block_record(block) | {"hash": None})
    host.send("apply", transaction=bets[0])
    assert "hash" in host.send("end")["error"]
    assert host.send("end", hash=block.header.hash.hex())["root"] == Chain().apply(block).root.hex()


@pytest.mark.parametrize("chain_file", ["another", "missing/chain"])
def test_an_opening_that_is_refused_for_its_chain_file_makes_no_ledger(tmp_path, chain_file):
    write_chain(tmp_path / "another", genesis(resolve_delay=9), [])
    request = {"op": "open", "genesis": genesis_record(genesis()), "chain_file": str(tmp_path / chain_file)}
    assert Session(tmp_path / "db").handle(request)["error_class"] == "usage"
    assert not (tmp_path / "db").exists()


def test_nothing_is_admitted_against_a_bank_that_may_have_missed_a_step(tmp_path):
    session = Session(tmp_path, lambda _account, _token: 5 * COIN)
    opening = {"op": "open", "genesis": genesis_record(genesis()), "host_bank": True}
    block = {"op": "block", "block": block_record(Chain().next_block(bet())), "sequence": 0}
    check = {"op": "check", "transaction": bet(nonce=1).hex(), "now": NOW}
    assert all(session.handle(each)["success"] for each in (opening, check, block, {"op": "close"}, opening))
    for request in (check, check | {"op": "admit"}, {"op": "pick", "transactions": [], "timestamp": NOW}):
        assert session.handle(request)["code"] == "bank_required"
    assert session.handle(check | {"sequence": 1})["success"]
    session.close()
