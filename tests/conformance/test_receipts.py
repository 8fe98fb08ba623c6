import copy
import json

import pytest

from tests.kit import ALICE_NODE, EXTRA_GAMES, RIVAL, Chain, app_id, bet, genesis
from zbc_apps import AppsError, Module, VerificationFailed
from zbc_apps.conformance.receipts import verify_receipt
from zbc_apps.devnet.signing import Producer
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.queries.receipts import draw_steps


@pytest.fixture(scope="module")
def receipt():
    """Deferred once, with several plays, and paid in instalments."""
    for nonce in range(100):
        chain, transaction = Chain(), bet("dice under", plays=3, nonce=nonce)
        chain.add(transaction)
        chain.idle(producer=ALICE_NODE)
        chain.idle()
        if len(chain.bet(transaction).instalments) > 1:
            return chain.module.read().receipt(app_id(transaction))
    pytest.fail("no nonce won")


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def changed(document, path, value):
    result = holder = copy.deepcopy(document)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return result


def test_every_receipt_of_a_lifelike_chain_verifies(ledger):
    with Module(ledger) as module:
        reader = module.read()
        for each in reader.bets():
            verified = verify_receipt(json.dumps(reader.receipt(each.app_id)).encode()).receipt
            assert (verified["status"], int(verified["winnings"]), int(verified["paid"])) == (
                each.status,
                each.winnings,
                each.paid,
            )


@pytest.mark.parametrize("words", ["plinko 16 high", "andar-bahar bahar", "aliquot cube 1.75"])
def test_the_extra_games_have_receipts_like_the_six(words):
    chain, transaction = Chain(genesis(extra_games=EXTRA_GAMES)), bet(words, 10_007, plays=30)
    chain.add(transaction)
    chain.idle()
    verified = verify_receipt(chain.module.read().receipt(app_id(transaction))).receipt
    assert sum(int(play["winnings"]) for play in verified["draw"]["plays"]) == chain.bet(transaction).winnings > 0


def test_no_field_can_change_unnoticed_except_those_listed_as_assumed(receipt):
    unnoticed = set()
    for path, value in leaves(receipt):
        wrong = (
            value + 1
            if isinstance(value, int)
            else "bet_too_large"
            if value is None
            else value[:-1] + "01"[value[-1] == "0"]
        )
        try:
            verify_receipt(changed(receipt, path, wrong))
        except AppsError:
            continue
        unnoticed.add(path)
    assert unnoticed == {("note",), ("placed", "timestamp"), ("draw", "producer_owner"), ("instalments", 1, "height")}


@pytest.mark.parametrize(
    ("path", "value", "code"),
    [
        (("winnings",), "1", "winnings"),
        (("app_id",), "1", "app_id"),
        (("genesis_hash",), "00" * 32, "bad_signature"),
        (("draw", "seed"), "00" * 64, "bad_seed"),
        (("draw", "proof"), None, "bad_seed"),
        (("draw", "height"), 3, "draw_height"),
        (("deferrals",), [], "draw_height"),
        (("draw", "r"), "1", "draw"),
        (("placed", "timestamp"), 0, "expired_transaction"),
        (("resolve_delay",), 1, "rules"),
    ],
)
def test_an_inconsistency_is_named(ask, receipt, tmp_path, path, value, code):
    (tmp_path / "receipt").write_text(json.dumps(changed(receipt, path, value)))
    assert ask("verify", tmp_path / "receipt", status=10)["code"] == code


def test_a_seed_from_the_forgers_own_key_passes_only_until_a_trusted_seed_is_given(receipt):
    parent = type(
        "Parent", (), {"height": 3, "hash": bytes(32), "seed": bytes.fromhex(receipt["draw"]["previous_seed"])}
    )
    header, ticket = Producer(bytes(32), RIVAL.owner).produce(parent, 0).header, parse_ticket("dice under", 3)
    arguments = int(receipt["stake"]), header.seed, int(receipt["app_id"])
    winnings = str(ticket.winnings(*arguments))
    draw = (
        receipt["draw"]
        | draw_steps(ticket, *arguments)
        | {"proof": header.proof.hex(), "producer_key": header.producer_key.hex()}
    )
    forged = receipt | {"draw": draw, "winnings": winnings, "owed": winnings, "paid": "0", "instalments": []}
    forged["status"] = "lost" if winnings == "0" else "owed"
    assert any("a key of their own" in each for each in verify_receipt(forged).assumed)
    with pytest.raises(VerificationFailed, match="not the one you trust"):
        verify_receipt(forged, bytes.fromhex(receipt["draw"]["seed"]))


def test_a_receipt_is_read_tolerantly_but_not_once_rounded(ask, receipt, tmp_path):
    saved = receipt | {"app_id": int(receipt["app_id"]), "plays": " 3", "account": receipt["address"], "new": 1}
    saved |= {key: "0x" + receipt[key].upper() for key in ("transaction", "transaction_hash")}
    (tmp_path / "receipt").write_bytes(
        json.dumps(saved, indent=2, sort_keys=True).replace("\n", "\r\n").encode("utf-16")
    )
    verdict = ask("verify", tmp_path / "receipt", "--seed", receipt["draw"]["seed"].upper())
    assert (verdict["winnings"], "trusted seed" in verdict["checked"]) == (receipt["winnings"], True)
    (tmp_path / "receipt").write_text(json.dumps(receipt | {"app_id": float(receipt["app_id"])}))
    assert "rounded as a float" in ask("verify", tmp_path / "receipt", status=2)["error"]


def test_a_result_is_recomputed_from_a_seed_alone(ask, receipt):
    arguments = "--seed", receipt["draw"]["seed"], "--app-id", receipt["app_id"], "--bet", "dice under", "--plays", 3
    assert ask("verify", *arguments, "--stake", "1")["winnings"] == receipt["winnings"]
    ask("verify", *arguments, status=2)
