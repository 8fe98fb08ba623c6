"""The genesis record and the block record of a chain file, in both directions."""

from collections.abc import Collection, Mapping, Set
from dataclasses import asdict
from typing import Any

from zbc_apps.chain import values
from zbc_apps.chain.payload import read_transaction
from zbc_apps.chain.values import Convert, Fields, Value
from zbc_apps.errors import InputError, LimitExceeded, quoted
from zbc_apps.protocol.blocks import Block, Deposit, Header, check_bytes
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import UPGRADABLE, PluginGame, Rules, Upgrade
from zbc_apps.wire.limits import USUAL, Limits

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


def is_genesis_record(value: Any) -> bool:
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
        fields.optional("transactions", _limited_list(read_transaction, limits.block_items)) or (),
        fields.optional("deposits", _limited_list(_read_deposit, limits.block_items)) or (),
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


def _limited_list(convert: Convert[Value], most: int) -> Convert[list[Value]]:
    def convert_list(items: Any) -> list[Value]:
        if isinstance(items, list) and len(items) > most:
            raise LimitExceeded(f"{len(items):,} are over the limit of {most:,} a block")
        return values.list_of(convert)(items)

    return convert_list
