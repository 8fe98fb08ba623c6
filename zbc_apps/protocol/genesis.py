"""Where a chain starts, and under which rules."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import accumulate, pairwise

from zbc_apps.errors import InputError
from zbc_apps.games.catalogue import require_game
from zbc_apps.protocol.blocks import check_bytes
from zbc_apps.protocol.parameters import FrozenDict, Rules, Upgrade
from zbc_apps.wire.accounts import check_account
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import MAX, check_integer

HIGHEST_START = 2**62
"""Leaves room for every later height to fit in 64 bits."""


@dataclass(frozen=True, kw_only=True)
class Genesis:
    genesis_hash: bytes
    """The hash of block 0, which signatures are bound to."""
    timestamp: int
    seed: bytes
    """The starting block's, as is `timestamp`."""
    pool: Mapping[int, int]
    """Each token's opening balance."""
    balances: Mapping[bytes, Mapping[int, int]] | None = None
    """By account, then token. Anything but None turns the built-in bank on."""
    rules: Rules = field(default_factory=Rules)
    upgrades: Sequence[Upgrade] = ()
    height: int = 0
    """The block to start from, with no bets open and an empty window."""
    hash: bytes = b""
    """That block's hash; it may be left out at height 0."""

    def __post_init__(self) -> None:
        self._check_start()
        self._normalise("hash", self.hash or self.genesis_hash)
        self._normalise("pool", _positive_amounts("pool", self.pool))
        if self.balances is not None:
            held = {check_account("balances", a): _positive_amounts("balances", b) for a, b in self.balances.items()}
            self._normalise(
                "balances", FrozenDict((account, held[account]) for account in sorted(held) if held[account])
            )
        for token, amount in self.supply().items():
            if amount > MAX:
                raise InputError(f"the supply of token {token} is {amount}, above the largest amount, {MAX}")
        self._normalise("upgrades", tuple(self.upgrades))
        if any(later.height <= earlier.height for earlier, later in pairwise(self.upgrades)):
            raise InputError("upgrades must be in ascending height, one to a height")
        eras = accumulate(self.upgrades, lambda rules, upgrade: upgrade.applied_to(rules), initial=self.rules)
        self._normalise("_eras", list(eras))

    def rules_at(self, height: int) -> Rules:
        eras: list[Rules] = vars(self)["_eras"]
        return eras[bisect_right(self.upgrades, height, key=lambda upgrade: upgrade.height)]

    @cached_property
    def rules_hash(self) -> bytes:
        """The same on all nodes that will agree on every root. `docs/rules.md` gives its bytes."""
        lines = ["zbc-apps/rules", f"genesis_hash {self.genesis_hash.hex()}", f"height {self.height}"]
        lines += [f"hash {self.hash.hex()}", f"timestamp {self.timestamp}", f"seed {self.seed.hex()}"]
        lines += [f"pool {token} {amount}" for token, amount in self.pool.items()]
        before: list[str] = []
        for height in (self.height, *(each.height for each in self.upgrades if each.height > self.height)):
            now = self.rules_at(height).deciding_lines()
            lines += [f"from {height} {line}" for line in now if line not in before]
            before = now
        return sha3("".join(f"{line}\n" for line in lines).encode())

    def supply(self) -> Mapping[int, int]:
        """Each token's opening pool plus its opening balances."""
        total = Counter(self.pool)
        for amounts in (self.balances or {}).values():
            total.update(amounts)
        return total

    def until(self, height: int) -> "Genesis":
        """This genesis without the upgrades that are still to come at that height."""
        return replace(self, upgrades=[upgrade for upgrade in self.upgrades if upgrade.height <= height])

    def differences(self, other: "Genesis") -> list[str]:
        return [key.name for key in fields(self) if getattr(self, key.name) != getattr(other, key.name)]

    def _check_start(self) -> None:
        check_bytes("genesis_hash", self.genesis_hash, 32)
        check_bytes("seed", self.seed, 32, 64)
        check_integer("timestamp", self.timestamp)
        if check_integer("height", self.height, 0, HIGHEST_START) > 0:
            check_bytes(f"the hash of the starting block, {self.height},", self.hash, 32)
        elif self.hash not in (b"", self.genesis_hash):
            raise InputError("at height 0, hash must be the genesis_hash")

    def _normalise(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


def require_games(*schedule: Rules | Upgrade) -> None:
    """Raises unless every plug-in game that these name is installed, with its fingerprint."""
    for rules in schedule:
        for plugin in rules.plugin_games.values():
            require_game(*plugin)


def _positive_amounts(name: str, amounts: Mapping[int, int]) -> dict[int, int]:
    for token, amount in amounts.items():
        check_integer(f"a token in {name}", token)
        check_integer(f"the amount of token {token} in {name}", amount, 0)
    return FrozenDict((token, amounts[token]) for token in sorted(amounts) if amounts[token])
