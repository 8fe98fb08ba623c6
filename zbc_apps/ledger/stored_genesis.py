"""The genesis as a ledger stores it, and as a snapshot's digest covers it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from zbc_apps.errors import InputError
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import Rules, Upgrade

# By format. A released format's list never changes: a new parameter needs a new format.
RULE_FIELDS = {
    1: ("resolve_delay", "cap_basis_points", "envelope", "envelope_window", "min_fee", "rollback_depth", "extra_games"),
    2: (
        *("resolve_delay", "cap_basis_points", "envelope", "envelope_window", "min_fee", "rollback_depth"),
        *("extra_games", "loss_limit_basis_points", "plugin_games"),
    ),
}
UPGRADE_FIELDS = {
    1: ("height", "cap_basis_points", "envelope", "min_fee", "extra_games"),
    2: ("height", "cap_basis_points", "envelope", "min_fee", "extra_games", "loss_limit_basis_points", "plugin_games"),
}
_LOCAL_FIELDS = ("rollback_depth",)
"""Each node chooses these for itself, as they change no result."""


def dump_genesis(genesis: Genesis) -> list[object]:
    """In the oldest format that holds all of it, so that a new parameter changes no digest of a chain without it."""
    return _dump(genesis, leave_out=())


def dump_for_digest(genesis: Genesis, height: int) -> list[object]:
    """Only what every node agrees on at that height."""
    return _dump(genesis.until(height), leave_out=_LOCAL_FIELDS)


def check_same_chain(subject: str, held: Genesis, given: Genesis, height: int) -> None:
    """Raises unless the two give the same results for the blocks up to that height."""
    local = {name: getattr(held.rules, name) for name in _LOCAL_FIELDS}
    comparable = replace(given, rules=replace(given.rules, **local), upgrades=held.upgrades)
    if differences := held.differences(comparable):
        raise InputError(f"{subject} is of another chain: its genesis differs in {', '.join(differences)}")
    passed, due = set(held.until(height).upgrades), set(given.until(height).upgrades)
    if passed != due:
        at = min(upgrade.height for upgrade in passed ^ due)
        lack = f"{subject} missed the upgrade" if all(each.height != at for each in passed) else ""
        cause = lack or f"this genesis lacks, or changes, the upgrade that {subject} has passed"
        raise InputError(
            f"{cause} at height {at}, so its blocks from there on ran under other rules. "
            f"If this genesis is the right one, first roll back to height {at - 1}",
            height=at,
        )


def load_genesis(values: Any) -> Genesis:
    genesis_hash, height, block_hash, timestamp, seed, pool, balances, rules, upgrades = values
    version = [len(names) for names in RULE_FIELDS.values()].index(len(rules)) + 1
    return Genesis(
        genesis_hash=genesis_hash,
        height=height,
        hash=block_hash,
        timestamp=timestamp,
        seed=seed,
        pool=dict(pool),
        balances=None if balances is None else {account: dict(held) for account, held in balances},
        rules=Rules(**_load_fields(RULE_FIELDS[version], rules)),
        upgrades=[Upgrade(**_load_fields(UPGRADE_FIELDS[version], upgrade)) for upgrade in upgrades],
    )


def oldest_format(genesis: Genesis) -> int:
    def survives(record: Rules | Upgrade, names: Sequence[str]) -> bool:
        return type(record)(**{name: getattr(record, name) for name in names}) == record

    return min(
        version
        for version, names in RULE_FIELDS.items()
        if survives(genesis.rules, names) and all(survives(each, UPGRADE_FIELDS[version]) for each in genesis.upgrades)
    )


def _dump(genesis: Genesis, leave_out: Sequence[str]) -> list[object]:
    version, balances = oldest_format(genesis), genesis.balances
    return [
        genesis.genesis_hash,
        genesis.height,
        genesis.hash,
        genesis.timestamp,
        genesis.seed,
        list(genesis.pool.items()),
        None if balances is None else [[account, list(held.items())] for account, held in balances.items()],
        _dump_fields([name for name in RULE_FIELDS[version] if name not in leave_out], genesis.rules),
        [_dump_fields(UPGRADE_FIELDS[version], upgrade) for upgrade in genesis.upgrades],
    ]


def _dump_fields(names: Sequence[str], record: Rules | Upgrade) -> list[object]:
    """A mapping is stored as a list of pairs."""
    values = (getattr(record, name) for name in names)
    return [list(value.items()) if isinstance(value, Mapping) else value for value in values]


def _load_fields(names: Sequence[str], values: Any) -> dict[str, Any]:
    return {name: dict(value) if isinstance(value, list) else value for name, value in zip(names, values, strict=True)}
