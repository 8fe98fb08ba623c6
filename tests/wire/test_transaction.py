import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kit import bet
from zbc_apps.chain.payload import read_transaction, transaction_payload
from zbc_apps.wire.accounts import ACCOUNT_SIZES, EMPTY_ACCOUNT, AccountType
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.signatures import Signer, verify_signature
from zbc_apps.wire.transaction import (
    CreateApp,
    Escrow,
    Head,
    MalformedTransaction,
    Tail,
    encode_transaction,
    parse_create_app,
    parse_transaction,
    signing_digest,
    transaction_id,
)

I64, U32, BYTES = st.integers(-(2**63), 2**63 - 1), st.integers(0, 2**32 - 1), st.binary(max_size=40)
ACCOUNTS = st.builds(
    lambda kind, payload: (kind + payload)[: ACCOUNT_SIZES[kind]],
    st.sampled_from(sorted(set(ACCOUNT_SIZES) - {EMPTY_ACCOUNT})),
    st.binary(min_size=32, max_size=32),
)
HEADS = st.builds(
    Head, U32, st.integers(1, 3), I64, ACCOUNTS, ACCOUNTS | st.just(EMPTY_ACCOUNT), BYTES, I64, I64, U32
).map(lambda head: head._replace(survival=head.survival * (head.version > 1), expiry=head.expiry * (head.version > 2)))
ESCROWS = st.builds(Escrow, ACCOUNTS, I64, I64, st.text().map(str.encode), st.none() | BYTES, I64).map(
    lambda escrow: escrow._replace(request_id=0) if escrow.co_signature is None else escrow
)
TAILS = st.builds(Tail, st.none() | ESCROWS, BYTES, BYTES)


@given(HEADS, TAILS)
def test_a_transaction_round_trips_as_bytes_and_as_a_payload(head, tail):
    encoded = encode_transaction(head, tail)
    assert parse_transaction(encoded) == (head, tail)
    assert read_transaction(transaction_payload(encoded)) == encoded


@given(st.integers(0, 160), st.integers(0, 8), st.binary(max_size=8))
def test_whatever_parses_encodes_to_the_same_bytes(start, length, replacement):
    damaged = bet()[:start] + replacement + bet()[start + length :]
    try:
        parts = parse_transaction(damaged)
    except MalformedTransaction:
        return
    assert encode_transaction(*parts) == damaged


def test_every_cut_before_the_signature_is_malformed():
    transaction = bet(version=3, nonce=1, escrow=Escrow(AccountType.TRON.account(bytes(20)), 1, 2, b"terms", b"co", 3))
    for size in range(len(transaction) - 64):
        with pytest.raises(MalformedTransaction):
            parse_transaction(transaction[:size])


@given(st.builds(CreateApp, st.integers(0, 255), I64, I64, st.integers(0, 255), BYTES, BYTES))
def test_a_body_round_trips_and_a_cut_one_is_none(app):
    assert parse_create_app(app.encode()) == app
    assert parse_create_app(app._replace(tail=b"").encode()[:-1]) is None


@pytest.mark.parametrize("name", ["transactions", "create_app"])
def test_zoobcs_own_transactions(shared_json, name):
    for vector in shared_json(f"zoobc/{name}.json")["vectors"]:
        expected = vector["expected"]
        transaction = bytes.fromhex(expected["transaction_bytes"])
        head, tail = parse_transaction(transaction)
        unsigned = encode_transaction(head, tail._replace(signature=b""))
        assert (unsigned.hex(), head.body.hex()) == (expected["unsigned_bytes"], expected["body"])
        assert read_transaction(expected["payload"] | {"transaction_hash": expected["transaction_hash"]}) == transaction
        if vector["genesis"] != "v1":
            digest = signing_digest(bytes.fromhex(vector["genesis"]), unsigned)
            assert digest.hex() == expected["digest"]
            assert Signer(bytes.fromhex(vector["key"])).sign(digest) == tail.signature
            assert verify_signature(head.sender, digest, tail.signature)


def test_other_signers_get_the_recorded_verdicts(shared_json):
    for vector in shared_json("zoobc/other_signers.json")["vectors"]:
        transaction = bytes.fromhex(vector["transaction_bytes"])
        head, tail = parse_transaction(transaction)
        digest = signing_digest(bytes.fromhex(vector["genesis"]), transaction[: -len(tail.signature)])
        assert verify_signature(head.sender, digest, tail.signature) == vector["valid"], vector["name"]
        if vector["valid"]:
            assert transaction_id(sha3(transaction)) == int(vector["transaction_id"])
            signer = Signer(bytes.fromhex(vector["key"]), vector["account_type"])
            assert signer.account == head.sender or "uncompressed" in vector["name"]


def test_zoobcs_version_2_bytes_parse(shared_json):
    (vector,) = shared_json("zoobc/unsigned_v2.json")["vectors"]
    head, (escrow, message, _) = parse_transaction(bytes.fromhex(vector["unsigned_bytes"]))
    found = [head.version, head.survival, head.fee, escrow.commission, escrow.instruction.decode()]
    assert [*found, escrow.co_signature is not None, escrow.request_id, message.decode()] == list(
        vector["expected"].values()
    )
