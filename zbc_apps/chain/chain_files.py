"""Chain files: a genesis record, then one record a block."""

import gzip
import json
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Set
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgpack

from zbc_apps.chain import values
from zbc_apps.chain.output import Output, writing
from zbc_apps.chain.payload import read_transaction
from zbc_apps.chain.source import Chunks, FilePath, Record, Source, only_record, read_records
from zbc_apps.chain.values import Convert, Fields, error_at, located
from zbc_apps.consensus.validator import HOSTS_OWN, inspect, trust_signature
from zbc_apps.errors import InputError, quoted
from zbc_apps.protocol.blocks import Block, Deposit, Header, check_bytes
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import UPGRADABLE, PluginGame, Rules, Upgrade
from zbc_apps.wire.limits import USUAL, Limits, check_bet_size, choose, liftable

_RULE_NAMES = tuple(asdict(Rules()))
_GENESIS_KEYS = frozenset(Genesis.__annotations__)
_BLOCK_KEYS = frozenset([*Header.__slots__, "transactions", "deposits"])
_NON_INTEGER_RULES: dict[str, Convert[Any]] = {
    "envelope": values.word,
    "extra_games": values.map_of(values.word, values.integer),
    "plugin_games": values.map_of(
        values.integer, lambda plugin: _read_plugin(Fields.of_known(plugin, {"name", "fingerprint"}))
    ),
}
_amounts = values.map_of(values.int64, values.integer)


class ChainReader:
    """Streams a chain in any of its forms."""

    def __init__(self, name: str, chunks: Chunks, limits: Limits = USUAL) -> None:
        self._limits = limits
        self._name = name
        with liftable(), located(self._name):
            self._records = read_records(chunks, limits)
            first = next(filter(None, self._records), None)
            if first is None:
                raise InputError("it is empty: a chain starts with its genesis record")
            with located(first.place):
                self.genesis = read_genesis_record(first.value)

    def blocks(self) -> Iterator[Block | None]:
        """None marks a pause in a pipe's input."""
        with liftable(), located(self._name):
            for record in self._records:
                if record is None:
                    yield None
                elif block := self._read(record):
                    yield block

    def read_block(self, value: object) -> Block:
        block = read_block_record(value, self._limits)
        for transaction in block.transactions:
            if len(transaction) > self._limits.bet_bytes:
                games = self.genesis.rules_at(block.header.height).games
                if inspect(transaction, games, trust_signature) is not HOSTS_OWN:
                    check_bet_size(transaction)
        return block

    def _read(self, record: Record) -> Block | None:
        """None if it repeats the genesis: `tail -f` starts again from the top when a fork cuts the file back."""
        try:
            if not _is_genesis_record(record.value):
                return self.read_block(record.value)
            if differences := read_genesis_record(record.value).differences(self.genesis):
                raise InputError(f"a second genesis record starts here, which differs in {', '.join(differences)}")
            return None
        except InputError as error:
            raise error_at(record.place, error) from None


def read_genesis(path: FilePath, *, limits: bool = True) -> Genesis:
    """The genesis of a chain file."""
    with Source(path) as source:
        return ChainReader(source.name, source.chunks(), choose(limits)).genesis


def read_blocks(path: FilePath, *, limits: bool = True) -> Iterator[Block]:
    """The blocks of a chain file, one at a time. `limits=False` lifts the limits on size, for a file that you trust."""
    with Source(path) as source:
        yield from filter(None, ChainReader(source.name, source.chunks(), choose(limits)).blocks())


def encode_block(block: Block) -> bytes:
    """One record of the compact form, for a peer or a store of the host's own."""
    return bytes(msgpack.packb(block_record(block, binary=True)))


def decode_block(record: bytes, *, limits: bool = True) -> Block:
    """From one record, in JSON or the compact form."""
    check_bytes("a block's record", record)
    with liftable():
        return read_block_record(only_record(read_records(iter([record]), choose(limits))).value, choose(limits))


def chain_lines(genesis: Genesis, blocks: Iterable[Block]) -> Generator[bytes, None, None]:
    """A chain as JSON Lines."""
    yield json_line(genesis_record(genesis))
    for block in blocks:
        yield json_line(block_record(block))


def write_chain(
    path: FilePath,
    genesis: Genesis,
    blocks: Iterable[Block],
    *,
    inputs: Iterable[FilePath | None] = (),
    force: bool = False,
) -> None:
    """JSON Lines, or msgpack if the name has `.msgpack`; gzipped if it ends in `.gz`."""
    suffixes = Path(path).suffixes
    with ExitStack() as stack:
        out: Any = stack.enter_context(writing(path, Output.CHAIN, inputs=inputs, force=force))
        if suffixes[-1:] == [".gz"]:
            out = stack.enter_context(gzip.GzipFile("", "wb", 6, out, mtime=0))  # no name or time: same bytes each run
        if ".msgpack" in suffixes:
            out.write(msgpack.packb(genesis_record(genesis, binary=True)))
            out.writelines(msgpack.packb(block_record(block, binary=True)) for block in blocks)
        else:
            out.writelines(chain_lines(genesis, blocks))


def json_line(record: dict[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"


def read_genesis_record(value: Any) -> Genesis:
    fields = _beside_rules(value, _GENESIS_KEYS)
    if "genesis_hash" not in fields:
        raise InputError("genesis_hash is missing: a chain starts with its genesis record")
    return Genesis(
        genesis_hash=fields.get("genesis_hash", values.data),
        height=fields.optional("height", values.integer) or 0,
        hash=fields.optional("hash", values.data) or b"",
        timestamp=fields.get("timestamp", values.integer),
        seed=fields.get("seed", values.data),
        pool=fields.get("pool", _amounts),
        balances=fields.optional("balances", values.map_of(values.account, _amounts)),
        rules=fields.optional("rules", read_rules) or Rules(),
        upgrades=fields.optional("upgrades", values.list_of(read_upgrade)) or (),
    )


def _is_genesis_record(value: Any) -> bool:
    if not isinstance(value, dict) or "previous_hash" in value:
        return False
    fields = Fields.of_known(value, {"genesis_hash", "previous_hash"})
    return "genesis_hash" in fields and "previous_hash" not in fields


def read_block_record(value: Any, limits: Limits = USUAL) -> Block:
    fields = Fields.of_known(value, _BLOCK_KEYS)
    header = Header(
        height=fields.get("height", values.integer),
        hash=fields.get("hash", values.data),
        previous_hash=fields.get("previous_hash", values.data),
        timestamp=fields.get("timestamp", values.integer),
        seed=fields.get("seed", values.data),
        proof=fields.optional("proof", values.data) or None,
        producer_key=fields.get("producer_key", values.data),
        producer_owner=fields.get("producer_owner", values.account),
    )
    return Block(
        header,
        fields.optional("transactions", values.list_of(read_transaction, limits.block_items)) or (),
        fields.optional("deposits", values.list_of(_read_deposit, limits.block_items)) or (),
    )


def genesis_record(genesis: Genesis, binary: bool = False) -> dict[str, Any]:
    """For JSON, or with `binary` for msgpack."""
    encode = bytes if binary else bytes.hex
    record: dict[str, Any] = {"genesis_hash": encode(genesis.genesis_hash)}
    if genesis.height:
        record |= {"height": genesis.height, "hash": encode(genesis.hash)}
    record |= {"timestamp": genesis.timestamp, "seed": encode(genesis.seed), "pool": _amounts_record(genesis.pool)}
    defaults = asdict(Rules())
    if rules := {name: value for name, value in asdict(genesis.rules).items() if value != defaults[name]}:
        record["rules"] = rules_record(rules)
    if genesis.upgrades:
        record["upgrades"] = [_upgrade_record(upgrade) for upgrade in genesis.upgrades]
    if genesis.balances is not None:
        record["balances"] = {encode(account): _amounts_record(held) for account, held in genesis.balances.items()}
    return record


def block_record(block: Block, binary: bool = False) -> dict[str, Any]:
    check_bytes("the block's hash", block.header.hash, 32)
    encode = bytes if binary else bytes.hex
    header = ((name, getattr(block.header, name)) for name in Header.__slots__)
    record = {name: encode(value) if isinstance(value, bytes) else value for name, value in header if value is not None}
    record["transactions"] = [encode(transaction) for transaction in block.transactions]
    if block.deposits:
        record["deposits"] = [{"token": str(each.token), "amount": str(each.amount)} for each in block.deposits]
    return record


def read_rules(value: Any) -> Rules:
    return Rules(**read_rule_values(value))


def read_rule_values(value: Any, names: Collection[str] = _RULE_NAMES) -> dict[str, Any]:
    """Only the rules that are given."""
    fields = Fields.of_known(value, set(_RULE_NAMES))
    for name in fields.values:
        if name not in names:
            problem = "cannot change in an upgrade" if name in _RULE_NAMES else "is not a rule"
            raise InputError(f"{quoted(name)} {problem}; the choices are {', '.join(names)}")
    return {name: fields.get(name, _NON_INTEGER_RULES.get(name, values.integer)) for name in names if name in fields}


def _beside_rules(value: Any, keys: Set[str]) -> Fields:
    fields = Fields.of_known(value, {*keys, *_RULE_NAMES})
    if stray := [name for name in _RULE_NAMES if name in fields]:
        raise InputError(f"{stray[0]} is a rule, so it belongs inside rules")
    return fields


def _read_plugin(fields: Fields) -> PluginGame:
    return PluginGame(fields.get("name", values.text).strip(), fields.get("fingerprint", values.text))


def rules_record(rules: Mapping[str, Any]) -> dict[str, Any]:
    if "plugin_games" not in rules:
        return dict(rules)
    return {**rules, "plugin_games": {str(key): plugin._asdict() for key, plugin in rules["plugin_games"].items()}}


def read_upgrade(value: Any) -> Upgrade:
    fields = _beside_rules(value, {"height", "rules"})
    changes = fields.get("rules", lambda rules: read_rule_values(rules, UPGRADABLE))
    return Upgrade(fields.get("height", values.integer), **changes)


def _upgrade_record(upgrade: Upgrade) -> dict[str, Any]:
    rules = {name: value for name, value in asdict(upgrade).items() if name in UPGRADABLE and value not in (None, {})}
    return {"height": upgrade.height, "rules": rules_record(rules)}


def _read_deposit(value: Any) -> Deposit:
    fields = Fields.of_known(value, {"token", "amount"})
    return Deposit(fields.get("token", values.integer), fields.get("amount", values.integer))


def _amounts_record(amounts: Mapping[int, int]) -> dict[str, str]:
    return {str(token): str(amount) for token, amount in amounts.items()}
