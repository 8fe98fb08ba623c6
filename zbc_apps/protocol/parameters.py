"""A chain's parameters, and the upgrades that change them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from zbc_apps.errors import InputError, quoted
from zbc_apps.games import EXTRA_GAMES, ZOOBC_GAMES
from zbc_apps.primitives.frozen import FrozenDict
from zbc_apps.primitives.integers import check_integer
from zbc_apps.protocol.envelopes import ENVELOPES

LONGEST_DELAY = 1_000_000
UPGRADABLE = ("cap_basis_points", "envelope", "min_fee", "extra_games")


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

    def __post_init__(self) -> None:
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
        if len(self.games) != len(ZOOBC_GAMES) + len(self.extra_games):
            raise InputError("each of extra_games needs an app type of its own, outside 16 to 21")
        object.__setattr__(self, "extra_games", FrozenDict(sorted(self.extra_games.items())))

    @cached_property
    def games(self) -> Mapping[int, str]:
        """The name of each of the chain's games, by app type."""
        extra = {app_type: name for name, app_type in self.extra_games.items()}
        return FrozenDict({app_type: game.name for app_type, game in ZOOBC_GAMES.items()} | extra)

    def app_type(self, game: str) -> int:
        for app_type, name in self.games.items():
            if name == game:
                return app_type
        raise InputError(f"{game} is not one of this chain's games: its extra_games do not turn it on")


@dataclass(frozen=True)
class Upgrade:
    """New values for some rules, from `height` on. None leaves a rule as it is."""

    height: int
    cap_basis_points: int | None = None
    envelope: str | None = None
    min_fee: int | None = None
    extra_games: Mapping[str, int] = field(default_factory=dict)
    """Games to add; those that the chain has stay."""

    def __post_init__(self) -> None:
        check_integer("an upgrade's height", self.height, 0)
        object.__setattr__(self, "extra_games", FrozenDict(sorted(self.extra_games.items())))

    def applied_to(self, rules: Rules) -> Rules:
        for name, app_type in self.extra_games.items():
            if rules.extra_games.get(name, app_type) != app_type:
                raise InputError(f"the upgrade at height {self.height} moves {name} to another app type")
        changes = {name: value for name in UPGRADABLE if (value := getattr(self, name)) is not None}
        changes["extra_games"] = {**rules.extra_games, **self.extra_games}
        return replace(rules, **changes)
