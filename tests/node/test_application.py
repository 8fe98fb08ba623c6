"""The ABCI application over its real socket, with the tests in the engine's place."""

import json
import re
import socket
import struct
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from hashlib import sha3_256
from io import BytesIO
from pathlib import Path

import pytest
from google.protobuf import proto

from tests.commands import code_block
from tests.kit import ALICE, BOB, FEE, GENESIS_HASH, NOW, RIVAL, app_id, bet, flip, genesis, signed
from zbc_apps import ZBC, Upgrade, open_database
from zbc_apps.chain.chain_files import read_rules
from zbc_apps.node import abci
from zbc_apps.node.application import CODES, SEED_TAG, Application
from zbc_apps.node.directory import start_host
from zbc_apps.node.homes import make_homes
from zbc_apps.node.host import next_app_hash
from zbc_apps.tools import sign_transfer
from zbc_apps.wire.primitives import COIN

GENESIS = genesis(balances={ALICE.account: {ZBC: 10 * COIN}})
ACCEPT, REJECT = 1, 2


def transfer(amount=COIN, **options):
    return sign_transfer(ALICE, GENESIS_HASH, BOB.account, amount=amount, **{"timestamp": NOW} | options)


def with_fee(fee):
    return signed(struct.pack("<q", 5), type=1, recipient=BOB.account, fee=fee)


class Engine:
    """One connection to a node that is open until `close`."""

    def __init__(self, home, start=GENESIS, ledger="ledger"):
        self.home, self.stack = home, ExitStack()
        database = self.stack.enter_context(open_database(home.path / ledger, in_a_ledger=True))
        self.host = start_host(database, home.path / ledger, start)
        self.application = Application(self.host, home.app_state, home.validators, home.producer())
        self.server = self.stack.enter_context(abci.Server(0, self.application))
        threading.Thread(target=self.server.serve_forever, args=[0.005]).start()
        self.stack.callback(self.server.shutdown)
        self.stream, self.close = self.connect(), self.stack.close

    def connect(self):
        with socket.create_connection(self.server.server_address, timeout=30) as connection:
            return self.stack.enter_context(connection.makefile("rwb"))

    def call(self, name, stream=None, **fields):
        """Gives the reply, or the text of an exception."""
        stream, framed = stream or self.stream, BytesIO()
        for request in ({name: fields}, {"flush": {}}):
            proto.serialize_length_prefixed(abci.Request(**request), framed)
        stream.write(framed.getvalue())
        stream.flush()
        if (reply := proto.parse_length_prefixed(abci.Response, stream)).HasField("exception"):
            return reply.exception.error
        assert proto.parse_length_prefixed(abci.Response, stream).HasField("flush")
        return getattr(reply, name)

    def propose(self, *candidates, room=2**20):
        return list(self.call("prepare_proposal", txs=candidates, max_tx_bytes=room, time={"seconds": NOW}).txs)

    def block(self, transactions, **changes):
        height, proposer = self.host.tip.height + 1, next(iter(self.home.validators))
        fields = {
            "height": height,
            "hash": bytes([height]) * 32,
            "time": {"seconds": NOW},
            "proposer_address": proposer,
        }
        return fields | {"txs": transactions} | changes

    def mine(self, *transactions):
        result = self.call("finalize_block", **self.block([*self.propose(), *transactions]))
        self.call("commit")
        return result

    def check(self, transaction, **fields):
        number = self.call("check_tx", tx=transaction, **fields).code
        return CODES[number - 1] if number else None


@pytest.fixture
def home(tmp_path):
    return make_homes(tmp_path, 2, 26656, GENESIS, 1, [])[0]


@pytest.fixture
def engine(home, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)
    engine = Engine(home)
    yield engine
    engine.close()


def test_messages_have_the_engines_bytes(engine):
    engine.stream.write(bytes.fromhex("060a040a026869" + "021200"))  # Echo "hi", then Flush
    engine.stream.flush()
    assert engine.stream.read(10).hex() == "0612040a026869" + "021a00"


def test_a_crash_before_commit_leaves_nothing_and_the_same_hashes_follow(home):
    answers = []
    for _ in range(2):
        engine = Engine(home)
        assert (engine.call("info").last_block_height, engine.host.bank.balances(BOB.account)) == (0, {})
        first = engine.call("init_chain", app_state_bytes=json.dumps(home.app_state).encode(), initial_height=1)
        result = engine.call("finalize_block", **engine.block(engine.propose(transfer(), bet())))
        answers.append((first.app_hash, result.app_hash))
        if len(answers) == 2:
            engine.call("commit")
        engine.close()
    engine = Engine(home)
    info = engine.call("info")
    assert (answers[0], info.last_block_height, info.last_block_app_hash) == (answers[1], 1, answers[1][1])
    assert "another chain" in engine.call("init_chain", app_state_bytes=b"{}")
    engine.close()


def test_each_transaction_has_a_result_and_each_event_is_indexed(engine):
    results = engine.mine(transfer(), bet(), bet(stake=0), with_fee(0)).tx_results
    assert [[event.type for event in each.events] for each in results] == [
        [], ["transfer"], ["stake"], ["noop"], ["transfer"]
    ]  # fmt: skip
    indexed = {each.key: each.value for each in results[2].events[0].attributes if each.index}
    assert indexed == {"app_id": str(app_id(bet())), "account": ALICE.account.hex()}
    assert [event.type for _ in range(2) for event in engine.mine().events][:1] == ["drawn"]
    assert json.loads(engine.call("query", path=f"/balance/{BOB.account.hex()}").value) == {"0": str(COIN + 5)}
    assert json.loads(engine.call("query", path=f"/bet/{app_id(bet())}").value)["draw"]["height"] == 3
    assert json.loads(engine.call("query", path="/pool").value)["height"] == 3
    assert all(engine.call("query", path=path).code for path in ("", "/bet/x", "/bet/1", f"/bet/{2**70}", "/balance/?"))
    assert engine.host.audit().mismatches == []


def test_admission_counts_what_is_waiting_and_only_a_recheck_evicts(engine):
    waiting, key = transfer(6 * COIN), sha3_256(transfer(6 * COIN)).digest()
    assert [engine.check(each) for each in (waiting, waiting, bet(stake=5 * COIN), bet(stake=3 * COIN))] == [
        None, "duplicate_transaction", "insufficient_balance", None
    ]  # fmt: skip
    engine.mine(transfer(5 * COIN))
    assert key in engine.application.mempool.waiting()
    assert (
        engine.check(waiting, is_recheck=True) == engine.application.mempool.find(key).reason == "insufficient_balance"
    )
    engine.mine()  # the engine has not checked the bet again, so it no longer has it
    assert (engine.application.mempool.waiting(), engine.check(transfer(5 * COIN))) == ({}, "duplicate_transaction")


def test_each_refusal_has_the_number_that_the_manual_gives(engine):
    refused = b"", flip(bet()), transfer(timestamp=1), engine.propose()[0], transfer(fee=FEE - 1), bytes(2**18 + 1)
    assert [engine.call("check_tx", tx=each).code for each in refused] == [2, 3, 4, 13, 14, 16]
    listed = re.findall(r"(\d+) (\w+)", code_block("formats.md", "1 rejected"))
    assert {int(number): code for number, code in listed} == dict(enumerate(CODES, 1))


def test_a_proposal_has_its_seed_first_and_only_what_fits_together(engine):
    seed, *chosen = engine.propose(
        transfer(8 * COIN), b"junk", bet(), bet(), transfer(), transfer(), bet(stake=2 * COIN)
    )
    assert (seed[:-80], chosen) == (SEED_TAG, [bet(), bet(stake=2 * COIN), transfer()])
    for room in range(90, 700, 7):
        proposal = engine.propose(*(bet(stake=5, nonce=nonce) for nonce in range(5)), room=room)
        assert abci.Response(prepare_proposal={"txs": proposal}).prepare_proposal.ByteSize() <= room
    assert len(proposal) == 4


def test_a_bad_proposal_is_rejected_and_is_never_finalized(engine):
    (seed,), other = engine.propose(), list(engine.home.validators)[1]
    forged = SEED_TAG + RIVAL.produce(engine.host.tip, NOW).header.proof
    bad_lists = [[], [bet()], [bet(), seed], [seed, seed], [forged], [flip(seed)], [seed[:-1]], [seed[-80:]]]
    bad_transactions = [b"", flip(bet()), flip(transfer()), transfer(10 * COIN), with_fee(-1), with_fee(2**63 - 1)]
    bad_transactions += [signed(b"", type=7), transfer(timestamp=1), transfer(message=bytes(2**18))]
    bad_lists += [*([seed, each] for each in bad_transactions), [seed, bet(), bet()], [seed, transfer(), transfer()]]
    blocks = [engine.block(each) for each in bad_lists]
    blocks += [engine.block([seed], proposer_address=each) for each in (other, b"")]
    for block in [*blocks, engine.block([seed], time={"seconds": NOW - 1}), engine.block([seed], height=2)]:
        assert engine.call("process_proposal", **block).status == REJECT
        assert "is invalid" in engine.call("finalize_block", engine.connect(), **block)
    assert engine.host.tip.height == 0


def test_the_block_that_is_finalized_need_not_be_the_last_that_was_accepted(engine):
    first, second = (engine.block(engine.propose(transfer(amount))) for amount in (1, 2))
    assert [engine.call("process_proposal", **each).status for each in (first, second)] == [ACCEPT, ACCEPT]
    engine.call("finalize_block", **first)
    assert "no finalized block" in engine.call("commit", engine.connect())  # a stranger's
    engine.call("commit")
    assert engine.host.bank.balances(BOB.account) == {ZBC: 1}


@pytest.mark.parametrize("junk", [b"\0", b"\xff" * 11, b"\xff\xff\xff\x7f", b"\x03abc", b"\x02\x6a\0", b"GET /" * 20])
def test_garbage_on_the_socket_is_refused_and_ends_only_its_own_connection(engine, junk):
    (stream := engine.connect()).write(junk)
    stream.flush()
    assert proto.parse_length_prefixed(abci.Response, stream).exception.error
    assert engine.mine(bet()).app_hash == engine.call("info").last_block_app_hash


@pytest.mark.parametrize("piece", [1, 100, 10**6])
def test_a_run_of_checks_is_answered_in_order_however_it_is_cut_up(engine, piece):
    bets = [bet(stake=100, nonce=nonce, timestamp=int(time.time())) for nonce in range(1, 41)]
    framed = BytesIO()
    for transaction in (*bets, flip(bets[0]), bets[1], b""):
        proto.serialize_length_prefixed(abci.Request(check_tx={"tx": transaction}), framed)
    framed.seek(0)
    while data := framed.read(piece):
        engine.stream.write(data)
        engine.stream.flush()
    replies = [proto.parse_length_prefixed(abci.Response, engine.stream).check_tx for _ in range(43)]
    assert [each.data for each in replies[:40]] == [sha3_256(each).digest() for each in bets]
    refusals = ["bad_signature", "duplicate_transaction", "malformed_transaction"]
    assert [CODES[each.code - 1] for each in replies[40:]] == refusals


def test_a_block_is_committed_during_a_slow_query(engine, monkeypatch):
    mined = []
    monkeypatch.setattr("zbc_apps.node.application.pools_json", lambda _: mined.append(engine.mine(bet())))
    assert engine.call("query", engine.connect(), path="/pool").code == 0
    assert len(mined) == engine.host.tip.height == 1


def test_the_app_hash_covers_the_rules_in_force_and_the_balances_and_no_local_choice(home):
    def hashes(name, **changes):
        engine = Engine(home, replace(GENESIS, **changes), name)
        found = [engine.mine().app_hash for _ in range(2)]
        engine.close()
        return found

    usual, upgraded = hashes("usual"), hashes("upgraded", upgrades=[Upgrade(2, envelope="net")])
    assert (upgraded[0] == usual[0], upgraded[1] == usual[1]) == (True, False)
    assert hashes("local", rules=replace(GENESIS.rules, min_fee=1, rollback_depth=1)) == usual
    assert hashes("richer", balances={ALICE.account: {ZBC: 11 * COIN}})[0] != usual[0]


@pytest.mark.parametrize("case", json.loads(Path(__file__).with_name("app_hashes.json").read_text()))
def test_the_app_hashs_vectors(case):
    changes = {(bytes.fromhex(account), int(token)): int(amount) for account, token, amount in case["balance_changes"]}
    found = next_app_hash(
        bytes.fromhex(case["previous"]), bytes.fromhex(case["root"]), read_rules(case["rules"]), changes
    )
    assert found.hex() == sha3_256(bytes.fromhex(case["hashed_bytes"])).hexdigest() == case["app_hash"]
