"""A chain's parameters, and the upgrades that change them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, TypeVar

from zbc_apps.errors import InputError, quoted
from zbc_apps.games.catalogue import BUILT_IN_GAMES, EXTRA_GAMES, ZOOBC_GAMES
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.wire.primitives import check_integer

Key = TypeVar("Key")
Value = TypeVar("Value")
LONGEST_DELAY = 1_000_000
UPGRADABLE = ("cap_basis_points", "envelope", "min_fee", "extra_games", "loss_limit_basis_points", "plugin_games")


class FrozenDict(dict[Key, Value]):
    """It is a `dict`, so that it compares, prints, copies and becomes JSON as one does, but it cannot change."""

    def _refuse(self, *_arguments: object, **_keywords: object) -> NoReturn:
        raise TypeError("this mapping is part of a frozen record; make a new record with dataclasses.replace")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type, tuple[dict[Key, Value]]]:
        return type(self), (dict(self),)


class PluginGame(NamedTuple):
    """A chain's choice of an installed game, as `zbc-apps games` lists it."""

    name: str
    fingerprint: str


@dataclass(frozen=True)
class Rules:
    """The parameters that a chain runs under. The rules that read them are in `consensus/`."""

    resolve_delay: int = 2
    """Blocks from a bet's inclusion to its draw."""
    cap_basis_points: int = 500
    """The largest payout of one bet, as a share of the pool."""
    envelope: str = "gross"
    """How a block's payouts are limited: an `Envelope`, or its name."""
    envelope_window: int = 5760
    """How many blocks the envelope looks back over."""
    min_fee: int = 2_500_000
    """For admission only; never checked in a block."""
    rollback_depth: int = 1440
    """How far below the highest tip reached the ledger can be undone."""
    extra_games: Mapping[str, int] = field(default_factory=dict)
    """The app type of each opt-in game that the chain has."""
    loss_limit_basis_points: int = 0
    """The most that a pool can lose in a period, as a share of what it had; 0 turns the limit off."""
    plugin_games: Mapping[int, PluginGame] = field(default_factory=dict)
    """By app type. Each replaces whatever that type meant before."""

    def __post_init__(self) -> None:
        check_integer("loss_limit_basis_points", self.loss_limit_basis_points, 0, 10_000)
        object.__setattr__(self, "plugin_games", _read_plugins(self.plugin_games))
        check_integer("resolve_delay", self.resolve_delay, 2, LONGEST_DELAY)
        check_integer("cap_basis_points", self.cap_basis_points, 1, 10_000)
        check_integer("envelope_window", self.envelope_window, 1)
        check_integer("min_fee", self.min_fee, 0)
        check_integer("rollback_depth", self.rollback_depth, 0)
        if not isinstance(self.envelope, str) or self.envelope not in ENVELOPES:
            raise InputError(f"envelope must be one of {', '.join(ENVELOPES)}, not {quoted(self.envelope)}")
        names = [game.name for game in EXTRA_GAMES]
        for name, app_type in self.extra_games.items():
            if name not in names:
                raise InputError(f"extra_games has no game {quoted(name)}; the choices are {', '.join(names)}")
            check_integer(f"the app type of {name}", app_type, 0, 255)
        if len({*ZOOBC_GAMES, *self.extra_games.values()}) != len(ZOOBC_GAMES) + len(self.extra_games):
            raise InputError("each of extra_games needs an app type of its own, outside 16 to 21")
        object.__setattr__(self, "extra_games", FrozenDict(sorted(self.extra_games.items())))

    @cached_property
    def games(self) -> Mapping[int, str]:
        """The name of each of the chain's games, by app type."""
        extra = {app_type: name for name, app_type in self.extra_games.items()}
        plugins = {app_type: plugin.name for app_type, plugin in self.plugin_games.items()}
        return FrozenDict({app_type: game.name for app_type, game in ZOOBC_GAMES.items()} | extra | plugins)

    def deciding_lines(self) -> list[str]:
        """Each rule that can change a block's result, as a line of text."""
        names = "resolve_delay", "cap_basis_points", "envelope", "envelope_window", "loss_limit_basis_points"
        games = {app_type: " ".join(self.plugin_games.get(app_type, [name])) for app_type, name in self.games.items()}
        return [
            *(f"{name} {getattr(self, name)}" for name in names),
            *(f"game {app_type} {games[app_type]}" for app_type in sorted(games)),
        ]

    def app_type(self, game: str) -> int:
        for app_type, name in self.games.items():
            if name == game:
                return app_type
        games = ", ".join(self.games.values())
        raise InputError(f"{game} is not one of this chain's games ({games}); extra_games or plugin_games can add it")


@dataclass(frozen=True)
class Upgrade:
    """New values for some rules, from `height` on. None leaves a rule as it is."""

    height: int
    cap_basis_points: int | None = None
    envelope: str | None = None
    min_fee: int | None = None
    extra_games: Mapping[str, int] = field(default_factory=dict)
    """Games to add; those that the chain has stay."""
    loss_limit_basis_points: int | None = None
    plugin_games: Mapping[int, PluginGame] = field(default_factory=dict)
    """Games to add, or to put in the place of others."""

    def __post_init__(self) -> None:
        check_integer("an upgrade's height", self.height, 0)
        object.__setattr__(self, "plugin_games", _read_plugins(self.plugin_games))
        object.__setattr__(self, "extra_games", FrozenDict(sorted(self.extra_games.items())))

    def applied_to(self, rules: Rules) -> Rules:
        for name, app_type in self.extra_games.items():
            if rules.extra_games.get(name, app_type) != app_type:
                raise InputError(f"the upgrade at height {self.height} moves {name} to another app type")
            if name not in rules.extra_games and app_type in rules.plugin_games:
                raise InputError(f"the upgrade at height {self.height} gives {name} a plug-in game's app type")
        changes = {name: value for name in UPGRADABLE if (value := getattr(self, name)) is not None}
        changes["extra_games"] = {**rules.extra_games, **self.extra_games}
        changes["plugin_games"] = {**rules.plugin_games, **self.plugin_games}
        return replace(rules, **changes)


def _read_plugins(plugins: Mapping[int, Any]) -> Mapping[int, PluginGame]:
    """Each may be a `PluginGame`, a pair, or a mapping as in a chain file."""
    read = {}
    for app_type, given in plugins.items():
        match given:
            case {"name": str(name), "fingerprint": str(fingerprint)} | [str(name), str(fingerprint)]:
                if name in BUILT_IN_GAMES:
                    raise InputError(f"{name} is a built-in game; a plug-in that replaces it needs a name of its own")
                check_integer(f"the app type of {quoted(name)}", app_type, 0, 255)
                read[app_type] = PluginGame(name, fingerprint.strip().lower().removeprefix("0x"))
            case _:
                raise InputError(f"a plug-in game needs a name and a fingerprint, not {quoted(given)}")
    return FrozenDict(sorted(read.items()))
