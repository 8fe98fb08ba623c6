import json
import subprocess
from collections import Counter

import pytest

from tests.commands import finish, start
from tests.kit import ALICE, FEE, NOW, Chain, app_id, bet, genesis
from zbc_apps import Module, StorageError
from zbc_apps.chain.chain_records import block_record, genesis_record
from zbc_apps.host.banking import RelayedBank
from zbc_apps.interop.session import Session
from zbc_apps.wire.amounts import COIN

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
        send("open", genesis=genesis_record(genesis()), host_bank=True, id=7).items()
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


class Host(RelayedBank):
    """A host that takes its changes from the replies, over the session alone."""

    def __init__(self, directory):
        self.balances, self.directory, self.session = Counter({(ALICE.account, 0): 5 * COIN}), str(directory), None
        self.opened = self.restart()

    def balance(self, account, token):
        return self.balances[account, token]

    def restart(self):
        if self.session:
            self.session.op_close()
        self.session = Session(self.directory, self)
        return self.send("open", genesis=genesis_record(genesis()), host_bank=True)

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


@pytest.mark.parametrize("charged", [False, True])
def test_a_host_that_knows_no_steps_cannot_undo_a_bet_that_it_never_charged_for(tmp_path, charged):
    host = Host(tmp_path)
    host.send("block", block=block_record(Chain().next_block(bet())))
    host.balances[ALICE.account, 0] -= charged * (COIN + FEE)
    host.restart()
    assert host.send("rollback", height=0).get("code") == (None if charged else "bank_behind")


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
    session.op_close()
