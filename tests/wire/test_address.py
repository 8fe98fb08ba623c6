import base58
import pytest
from bech32m import codecs as bech32
from hypothesis import given
from hypothesis import strategies as st

from tests.kit import BOB
from zbc_apps import InputError
from zbc_apps.chain import values
from zbc_apps.wire.accounts import ACCOUNT_SIZES, format_address, is_account, parse_address, zoobc_text
from zbc_apps.wire.hashes import blake2b
from zbc_apps.wire.signatures import Signer


@pytest.mark.parametrize("kind", ACCOUNT_SIZES, ids=lambda kind: str(kind[0]))
@given(payload=st.binary(min_size=32, max_size=32))
def test_every_account_reads_back_from_its_text_and_its_hex(kind, payload):
    account = (kind + payload)[: ACCOUNT_SIZES[kind]]
    assert parse_address(f"\N{NO-BREAK SPACE}{format_address(account)}\n") == account
    assert parse_address("0x" + account.hex().upper()) == account


@given(st.sampled_from(["", "ZBC_", "bc1", "addr1", "tz1", "0x", "1", "T", "r"]), st.text())
def test_any_text_is_an_account_or_a_clear_error(prefix, text):
    try:
        outcome = is_account(parse_address(prefix + text))
    except InputError as error:
        outcome = "is not an address" in str(error)
    assert outcome


def test_zoobcs_address_vectors(shared_json):
    for vector in shared_json("zoobc/addresses.json")["vectors"]:
        if vector["valid"]:
            assert parse_address(vector["input"]).hex() == vector["address_bytes"]
        else:
            with pytest.raises(InputError):
                parse_address(vector["input"])


def test_zoobcs_keys_and_foreign_addresses(shared_json):
    keys = shared_json("zoobc/keys.json")
    for vector in keys["vectors"]:
        account = Signer(bytes.fromhex(vector["seed"])).account
        assert (format_address(account), zoobc_text(account[4:], "ZNK")) == (vector["address"], vector["node_address"])
    for vector in keys["foreign_accounts"]["accounts"]:
        account = parse_address(vector["address"])
        assert (account[0], format_address(account)) == (vector["account_type"], vector["address"])


def test_an_ss58_address_with_an_unknown_network_is_refused_when_typed_and_still_read_from_a_file():
    prefixed = b"\xc8" + bytes(range(32))
    text = base58.b58encode(prefixed + blake2b(b"SS58PRE" + prefixed, 64)[:2]).decode()
    with pytest.raises(InputError):
        parse_address(text)
    assert values.account(text)[4:] == bytes(range(32))


def test_a_typo_in_a_mixed_case_ethereum_address_is_refused_when_typed_and_still_read_from_a_file():
    text = format_address(BOB.account)
    typo = text[:-1] + ("0" if text[-1] != "0" else "1")
    assert parse_address(f"\u200b{text}\ufeff") == parse_address(text.lower()) == BOB.account
    with pytest.raises(InputError, match="checksum"):
        parse_address(typo)
    assert values.account(typo) == parse_address(typo, check_case=False) == parse_address(typo.lower())


def test_a_cardano_base_address_is_refused_by_naming_the_kind_that_is_taken():
    groups = bech32.convertbits(b"\x01" + bytes(range(56)), 8, 5)
    with pytest.raises(InputError, match=r"only a key's enterprise address.*not a base address"):
        parse_address(bech32.bech32_encode("addr", bytes(groups), bech32.Encoding.BECH32))
