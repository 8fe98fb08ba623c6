"""Chain files as people really save them, and as they should not."""

import gzip
import json
import os
import re
import resource
import zlib

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.commands import finish, read_lines, write_lines
from tests.kit import ALICE, Chain, bet, genesis
from zbc_apps import ChainWriter, InputError, Upgrade, read_blocks, read_genesis
from zbc_apps.chain import values
from zbc_apps.chain.chain_files import (
    ChainReader,
    block_record,
    genesis_record,
    read_block_record,
    read_genesis_record,
    write_chain,
)
from zbc_apps.chain.payload import transaction_payload
from zbc_apps.chain.source import Source, read_records
from zbc_apps.tools import format_address, sign_bet
from zbc_apps.wire.hashes import sha3

JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


@pytest.fixture
def records(generated):
    return read_lines(generated)[:9]


def lines(records, end="\n", **options):
    return "".join(json.dumps(record, **options) + end for record in records)


def each_value(change):
    def walk(value):
        if isinstance(value, dict):
            return {key: walk(item) for key, item in value.items()}
        return [walk(item) for item in value] if isinstance(value, list) else change(value)

    return lambda records: lines(walk(records)).encode()


def is_hex(value):
    return isinstance(value, str) and len(value) >= 48


def each_block(change):
    return lambda records: lines([records[0], *(block | change(block) for block in records[1:])]).encode()


def as_objects(block, extra=lambda raw: {}):
    return {
        "transactions": [transaction_payload(raw) | extra(raw) for raw in map(bytes.fromhex, block["transactions"])]
    }


FORMS = {
    "byte-order mark": lambda records: lines(records).encode("utf-8-sig"),
    "UTF-16 from PowerShell": lambda records: lines(records, "\r\n").encode("utf-16"),
    "UTF-16 big-endian, no mark": lambda records: lines(records).encode("utf-16-be"),
    "blank lines, no last newline": lambda records: ("\n" + lines(records, "\r\n \n").rstrip()).encode(),
    "one array": lambda records: json.dumps(records).encode(),
    "a pretty array": lambda records: json.dumps(records, indent="\t").encode("utf-8-sig"),
    "pretty records, sorted keys": lambda records: lines(records, indent=2, sort_keys=True).encode(),
    "gzip in two members": lambda records: (
        gzip.compress(lines(records[:3]).encode()) + gzip.compress(lines(records[3:]).encode())
    ),
    "gzipped UTF-16": lambda records: gzip.compress(lines(records).encode("utf-16")),
    "msgpack of text": lambda records: b"".join(map(msgpack.packb, records)),
    "upper-case 0x hex": each_value(lambda value: "0x" + value.upper() if is_hex(value) else value),
    "padded strings": each_value(lambda value: f" {value}\N{NO-BREAK SPACE}\n"),
    "bare integers": each_value(lambda value: int(value) if re.fullmatch(r"-?\d{1,19}", str(value)) else value),
    "nulls and unknown keys": each_block(
        lambda block: {"deposits": block.get("deposits"), "weight": 1, 'a"}[': [1.5, {"\\": "\\"}]}
    ),
    "keys in other cases": lambda records: re.sub(
        r'"([a-z_]+)":', lambda key: key[0].title().replace("_", ""), lines(records)
    ).encode(),
    "addresses as text": each_block(
        lambda block: {"producer_owner": format_address(bytes.fromhex(block["producer_owner"]))}
    ),
    "API objects": each_block(as_objects),
    "API objects with hashes": each_block(
        lambda block: as_objects(block, lambda raw: {"transaction_hash": sha3(raw).hex()})
    ),
    "API objects with bytes": each_block(
        lambda block: as_objects(block, lambda raw: {"transaction_bytes": raw.hex(), "fee": 0})
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_root_of_the_clean_file(ask, records, tmp_path, form):
    clean = ask("replay", write_lines(tmp_path / "clean", records), "--db", tmp_path / "db")
    (tmp_path / "saved").write_bytes(FORMS[form](records))
    assert ask("replay", tmp_path / "saved")["root"] == clean["root"]
    assert ask("replay", tmp_path / "saved", "--db", tmp_path / "db")["skipped"] == 8


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.msgpack", "a.msgpack.gz"])
def test_each_written_form_reads_back(generated, tmp_path, name):
    write_chain(tmp_path / name, read_genesis(generated), read_blocks(generated))
    assert read_genesis(tmp_path / name) == read_genesis(generated)
    assert list(read_blocks(tmp_path / name)) == list(read_blocks(generated))


@given(st.lists(st.dictionaries(st.text(), JSON, max_size=3), max_size=4), st.integers(1, 9), st.integers(0, 4))
def test_records_survive_any_chunking(records, size, form):
    data = [
        lines(records).encode(),
        lines(records, indent=1, ensure_ascii=False).encode("utf-8-sig"),
        json.dumps(records).encode(),
        lines(records, ensure_ascii=False).encode("utf-16"),
        b"".join(map(msgpack.packb, records)),
    ][form]
    chunks = (piece for start in range(0, len(data), size) for piece in (data[start : start + size], b""))
    assert [record.value for record in read_records(chunks) if record] == records


@given(st.data(), JSON)
def test_any_value_under_any_key_is_read_or_refused_by_name(generated, data, value):
    record, read = data.draw(
        st.sampled_from(list(zip(read_lines(generated), [read_genesis_record, read_block_record], strict=False)))
    )
    key = data.draw(st.sampled_from([*record, "upgrades", "deposits", "height"]))
    try:
        outcome = read(record | {key: value})
    except InputError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert key in outcome or (key, "starting block" in outcome) == ("height", True)
    else:
        assert read((genesis_record if read is read_genesis_record else block_record)(outcome)) == outcome


@pytest.mark.parametrize("text", ["ABCD\n", "0xabcd", "\N{NO-BREAK SPACE}0XAB cd", "ab\r\ncd\u200b"])
def test_pasted_white_space_does_not_break_hex(text):
    assert values.data(text) == b"\xab\xcd"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"height": 4', '"height": 4.0', "height: 4.0 has a fraction or an exponent"),
        ('"height": 4', '"height": "4e0"', "has a fraction or an exponent"),
        ('"height": 4', '"height": true', "height: an integer was expected"),
        ('"height": 4', '"height": "-"', "height: an integer was expected"),
        ('"height": 4', '"height": "."', "height: an integer was expected"),
        ('"height": 4', '"height": 4, "height": 4', "duplicate key 'height'"),
        (
            '"height": 4',
            '"deposits": [{"token": 9.007199254740993e15, "amount": 1}], "height": 4',
            "deposits: item 0: token",
        ),
        ('"height": 4', '"height": ' + "9" * 5000, "too many digits"),
        ('"height": 4, ', "", "height is missing"),
        ('"transactions"', '"transaction"', "'transaction' looks like a misspelling of transactions"),
        ('"transactions"', '"Trasnactions"', "'Trasnactions' looks like a misspelling of transactions"),
        ('"proof"', '"prouf"', "misspelling of proof"),
        ('"height": 4', '"height": 4, "deposit": []', "misspelling of deposits"),
        ('"height": 4', '"height": 4, "Transactions": []', "transactions is given twice"),
        ('"hash": "', '"hash": "zz', "is not hex: it has a 'z'"),
        ('"hash": "', '"hash": "00', "hash must be 32 bytes, not 33"),
        ('"producer_owner": "', '"producer_owner": "1', "is not an address"),
        (
            '"transactions": [',
            '"transactions": [{"transaction_bytes": "00", "transaction_hash": "00"}, ',
            "does not match",
        ),
        ('"]', "", "cut short or is not JSON"),
        ('"height": 4,', '"height": 4', "is not JSON"),
        ("{", "oops {", "a JSON object was expected"),
    ],
)
def test_an_unreadable_line_is_named_and_the_blocks_before_it_are_kept(ask, records, tmp_path, old, new, cause):
    (tmp_path / "chain").write_text(lines(records[:4]) + lines(records[4:5]).replace(old, new, 1) + lines(records[5:]))
    error = ask("replay", tmp_path / "chain", "--db", tmp_path / "db", status=2)["error"]
    assert "line 5: " in error
    assert cause in error
    assert ask("pool", "--db", tmp_path / "db")["height"] == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pool": {"0": "-1"}}, "the amount of token 0 in pool"),
        ({"pool": {"0": str(2**63 - 1)}}, "the supply of token 0"),
        ({"pool": {"0": 1, "00": 1}}, "given twice"),
        ({"balances": {ALICE.account.hex(): {}, format_address(ALICE.account): {}}}, "given twice"),
        ({"upgrade": []}, "misspelling of upgrades"),
        ({"Envelope": "net"}, "envelope is a rule, so it belongs inside rules"),
        ({"upgrades": [{"height": 5, "rules": {}, "min_fee": 1}]}, "min_fee is a rule"),
        ({"rules": {"cap": 5}}, "'cap' is not a rule"),
        ({"rules": {"resolve_delay": 1}}, "resolve_delay must be"),
        ({"rules": {"cap_basis_points": 10_001}}, "cap_basis_points must be"),
        ({"rules": {"envelope": "wide"}}, "envelope must be"),
        ({"rules": {"extra_games": {"plinko": 16}}}, "outside 16 to 21"),
        ({"rules": {"extra_games": {"poker": 99}}}, "no game 'poker'"),
        ({"upgrades": [{"height": 5, "rules": {"envelope_window": 9}}]}, "cannot change in an upgrade"),
        ({"upgrades": [{"height": 5, "rules": {"cap_basis_points": 0}}]}, "cap_basis_points must be"),
        ({"upgrades": [{"height": 5, "rules": {}}, {"height": 4, "rules": {}}]}, "ascending"),
        ({"height": 7}, "the hash of the starting block"),
        ({"seed": "00"}, "seed must be 32 or 64 bytes"),
    ],
)
def test_a_bad_genesis_is_named_and_makes_no_ledger(ask, records, tmp_path, change, cause):
    chain = write_lines(tmp_path / "chain", [records[0] | change])
    assert cause in ask("replay", chain, "--db", tmp_path / "db", status=2)["error"]
    assert not (tmp_path / "db").exists()


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.msgpack"])
def test_a_cut_file_is_not_taken_for_a_shorter_chain(ask, generated, tmp_path, name):
    write_chain(tmp_path / name, read_genesis(generated), read_blocks(generated))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-4])
    assert re.search(r"(line|record) \d+: .* cut short", ask("replay", tmp_path / name, status=2)["error"])


@pytest.mark.parametrize("form", ["lines", "pretty", "msgpack", "gzip"])
def test_a_pause_in_a_pipe_comes_after_every_whole_block(records, form):
    packed = [
        msgpack.packb(each) if form == "msgpack" else lines([each], indent=form == "pretty" or None).encode()
        for each in records
    ]
    data, zipper = b"".join(packed[:4]) + packed[4][:-100], zlib.compressobj(wbits=31)
    pieces = [data[: -len(packed[4])], data[-len(packed[4]) :], packed[4][-100:]]
    if form == "gzip":
        pieces = [zipper.compress(piece) + zipper.flush(zlib.Z_SYNC_FLUSH) for piece in pieces]
    reader, writer = os.pipe()
    with open(reader), open(writer, "wb", buffering=0) as out, Source(f"/dev/fd/{reader}") as source:
        out.write(pieces[0])
        blocks = ChainReader("the pipe", source.chunks()).blocks()
        for piece, heights in zip([b"", *pieces[1:]], [[1, 2], [3], [4]], strict=True):
            out.write(piece)
            assert [block.header.height for block in iter(blocks.__next__, None)] == heights


def gzip_bomb(start, filler):
    return gzip.compress(start) + gzip.compress(filler * (2**24 // len(filler))) * 200


BOMBS = {
    "a long string": lambda: gzip_bomb(b'{"x": "', b"a"),
    "a long string with an emoji": lambda: gzip_bomb('{"x": "\N{GAME DIE}'.encode(), b"a"),
    "very deep JSON": lambda: b'{"x": ' + b"[" * 100_000,
    "blank space": lambda: gzip_bomb(b"", b" \n"),
    "escapes": lambda: gzip_bomb(b'{"x": "', b'\\"'),
    "empty objects": lambda: b'{"x": [' + b"{}," * 10_000_000 + b"{}]}",
    "small numbers": lambda: b'{"x": [' + b"999," * 8_000_000 + b"1]}",
    "deep JSON": lambda: b'{"x": ' + b"[" * 32 + b"]" * 32 + b"}",
    "deep msgpack": lambda: b"\x81\xa1x" + b"\x91" * 32 + b"\0",
    "very deep msgpack": lambda: b"\x81\xa1x" + b"\x91" * 100_000,
    "long msgpack": lambda: gzip_bomb(b"\x81\xa1x\xc6\xff\xff\xff\xff", b"a"),
    "wide msgpack": lambda: b"\x81\xa1x\xdc\x01\xf4" + (b"\xdc\xea\x60" + b"\x80" * 60_000) * 500,
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_the_limits_hold_under_a_memory_cap(tmp_path, bomb):
    (tmp_path / "bomb").write_bytes(BOMBS[bomb]())
    output = finish(
        "replay",
        tmp_path / "bomb",
        "--json",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**28, 2**28)),
    )
    assert (output.status, json.loads(output.out).get("code")) == (2, "limit_exceeded")
    assert ("--no-limits" in output.out) == ("deep" not in bomb)


@pytest.mark.parametrize(("key", "item"), [("transactions", "01000000"), ("deposits", {"token": 0, "amount": 1})])
def test_a_block_has_at_most_10000_items(ask, records, tmp_path, key, item):
    ask("replay", write_lines(tmp_path / "chain", [records[0], records[1] | {key: [item] * 10_000}]))
    over = write_lines(tmp_path / "chain", [records[0], records[1] | {key: [item] * 10_001}])
    assert ask("replay", over, status=2)["code"] == "limit_exceeded"


def test_only_a_solo_bet_is_limited_to_256_kib(ask, tmp_path):
    chain = Chain()

    def replay(size, status):
        large = sign_bet(
            ALICE,
            chain.genesis.genesis_hash,
            "coin heads",
            stake=1,
            timestamp=chain.genesis.timestamp,
            message=bytes(size - len(bet())),
        )
        write_chain(tmp_path / "chain", chain.genesis, [chain.next_block(large, b"\x01" + bytes(2**19))], force=True)
        return ask("replay", tmp_path / "chain", status=status)

    assert replay(2**18, 0)["height"] == 1
    assert replay(2**18 + 1, 2)["code"] == "limit_exceeded"


def test_the_chain_writer_takes_a_new_upgrade_and_no_other_chain(tmp_path):
    chain, path = Chain(), tmp_path / "chain"
    with ChainWriter(path, chain.genesis) as writer:
        writer.append(chain.next_block())
    with pytest.raises(InputError, match="differs in pool"):
        ChainWriter(path, genesis(5))
    upgraded = genesis(upgrades=[Upgrade(9, envelope="net")])
    with ChainWriter(path, upgraded) as writer:
        assert (writer.height, read_genesis(path)) == (1, upgraded)


def test_the_chain_writer_follows_forks_and_recovers_from_a_cut_line(tmp_path):
    chain, path = Chain(), tmp_path / "chain"
    chain.idle(3)
    with ChainWriter(path, chain.genesis) as writer:
        for block in chain.blocks:
            writer.append(block)
        chain.rollback(1)
        chain.add(bet())
        writer.append(chain.blocks[-1])
    path.write_bytes(path.read_bytes() + b'{"height": 3, "ha')
    chain.idle()
    with ChainWriter(path, chain.genesis) as writer:
        with pytest.raises(InputError, match="ends at 2"):
            writer.append(chain.blocks[-1])
        for block in chain.module.read().blocks(writer.height + 1):
            writer.append(block)
    assert [block.header for block in read_blocks(path)] == [block.header for block in chain.blocks]
