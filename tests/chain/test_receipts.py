import copy
import json
import re

import pytest

from tests.kit import ALICE_NODE, EXTRA_GAMES, RIVAL, Chain, app_id, bet, genesis
from zbc_apps import AppsError, InputError, Module, NotFound, VerificationFailed
from zbc_apps.chain.signing import Producer
from zbc_apps.chain.verify import verify_receipt
from zbc_apps.host.receipts import NODES_WORD, draw_steps
from zbc_apps.protocol.words import parse_ticket


@pytest.fixture(scope="module")
def chain():
    """Its one bet is deferred once, has several plays, and is paid in instalments."""
    for nonce in range(100):
        chain, transaction = Chain(), bet("dice under", plays=3, nonce=nonce)
        chain.add(transaction)
        chain.idle(producer=ALICE_NODE)
        chain.idle()
        if len(chain.bet(transaction).instalments) > 1:
            return chain
    pytest.fail("no nonce won")


@pytest.fixture(scope="module")
def receipt(chain):
    return chain.module.read().receipt(app_id(chain.blocks[0].transactions[0]))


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
            verified = verify_receipt(json.dumps(reader.receipt(each.app_id)).encode(), trust=True).receipt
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
    verified = verify_receipt(chain.module.read().receipt(app_id(transaction)), trust=True).receipt
    assert sum(int(play["winnings"]) for play in verified["draw"]["plays"]) == chain.bet(transaction).winnings > 0


def one_digit_changes(receipt):
    """Each field's path as a message would name it, and the receipt with that field changed."""
    for path, value in leaves(receipt):
        if path[0] not in NODES_WORD:
            last = "bet_too_large" if value is None else "01"[str(value)[-1] == "0"]
            wrong = value + 1 if isinstance(value, int) else (value or "")[:-1] + last
            yield re.sub(r"\.\d+", "[]", ".".join(map(str, path))), changed(receipt, path, wrong)


def names(error, field):
    return field.removesuffix("[]") in re.sub(r"\[\d+\]", "[]", str(error))


def test_with_no_ledger_a_changed_field_is_named_as_wrong_or_as_unchecked(receipt):
    unnoticed = set()
    for field, forged in one_digit_changes(receipt):
        try:
            unchecked = verify_receipt(forged, trust=True).unchecked
        except AppsError as error:
            unchecked = None
            message = error
        assert field in unchecked if unchecked is not None else names(message, field), field
        unnoticed |= {field} if unchecked else set()
    assert unnoticed == set(verify_receipt(receipt, trust=True).unchecked)
    assert unnoticed == {"placed.timestamp", "draw.producer_owner", "instalments[].height"}


def test_with_a_ledger_every_changed_field_is_named(chain, receipt):
    assert verify_receipt(receipt, look_up=chain.module.read().receipt).unchecked == []
    for field, forged in one_digit_changes(receipt):
        with pytest.raises(AppsError) as failure:
            verify_receipt(forged, look_up=chain.module.read().receipt)
        assert names(failure.value, field), field


def test_a_receipt_printed_at_any_earlier_block_agrees_with_the_ledger(chain, receipt):
    replica, statuses = Chain(), []
    for block in chain.blocks:
        replica.apply(block)
        old = replica.module.read().receipt(int(receipt["app_id"]))
        verified = verify_receipt(old, look_up=chain.module.read().receipt)
        statuses.append(old["status"])
        assert any("an old one" in each for each in verified.assumed) == (old["paid"] != receipt["paid"])
    assert {"pending", "owed"} <= set(statuses)
    with pytest.raises(NotFound):
        verify_receipt(receipt, look_up=Chain().module.read().receipt)


def test_the_command_compares_with_a_ledger_if_given_one(ask, ledger, tmp_path):
    won = ask("bets", "--db", ledger, "--status", "paid", "--limit", 1)["bets"][0]
    receipt, path = ask("bet", won["app_id"], "--db", ledger), tmp_path / "receipt"
    path.write_text(json.dumps(changed(receipt, ("placed", "timestamp"), receipt["placed"]["timestamp"] + 1)))
    assert "placed.timestamp" in ask("verify", path, "--trust")["unchecked"]
    assert "placed.timestamp" in ask("verify", path, "--db", ledger, status=10)["error"]
    path.write_text(json.dumps(receipt))
    assert ask("verify", path, "--db", ledger)["unchecked"] == []


@pytest.mark.parametrize(
    ("path", "value", "code"),
    [
        (("winnings",), "1", "winnings"),
        (("app_id",), "1", "app_id"),
        (("genesis_hash",), "00" * 32, "bad_signature"),
        (("draw", "seed"), "00" * 64, "bad_seed"),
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


def test_a_seed_from_the_forgers_own_key_confirms_nothing(ask, cli, receipt, tmp_path):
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
    with pytest.raises(InputError, match="nothing confirms it"):
        verify_receipt(forged)
    (tmp_path / "forged").write_text(json.dumps(forged))
    assert ask("verify", tmp_path / "forged", status=2)["code"] == "unconfirmed"
    assert ask("verify", tmp_path / "forged", "--trust")["confirmed"] is False
    assert "nothing confirms it" in cli("verify", tmp_path / "forged", "--trust").out
    with pytest.raises(VerificationFailed, match="not the one you trust"):
        verify_receipt(forged, bytes.fromhex(receipt["draw"]["seed"]))


def test_a_height_that_the_ledger_trusted_confirms_nothing(ask, chain, receipt, tmp_path):
    with Module(tmp_path / "db", chain.genesis) as module:
        for block in chain.blocks:
            module.apply_block(block, trust=True)
        own = module.read().receipt(int(receipt["app_id"]))
    for stated in (receipt, own):
        (tmp_path / "receipt").write_text(json.dumps(stated))
        command = "verify", tmp_path / "receipt", "--db", tmp_path / "db"
        assert "took block 4 on trust" in ask(*command, status=2)["error"]
        assert ask(*command, "--trust")["confirmed"] is False
        assert ask(*command, "--seed", receipt["draw"]["seed"])["confirmed"]
    assert verify_receipt(own, look_up=chain.module.read().receipt).confirmed


def test_a_bet_with_no_draw_is_confirmed_only_by_a_ledger():
    chain = Chain()
    chain.add(bet())
    pending = chain.module.read().receipt(app_id(bet()))
    with pytest.raises(InputError, match="nothing confirms it"):
        verify_receipt(pending)
    assert verify_receipt(pending, look_up=chain.module.read().receipt).confirmed


def test_a_change_in_the_middle_of_a_long_value_is_shown(receipt):
    right = receipt["draw"]["hashed_bytes"]
    wrong = changed(receipt, ("draw", "hashed_bytes"), right[:80] + "01"[right[80] == "0"] + right[81:])
    with pytest.raises(VerificationFailed, match=f"from character 81, .* works out as '{right[80:88]}'"):
        verify_receipt(wrong)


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
