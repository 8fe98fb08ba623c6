"""What `diagnose` found, as a package of plug-in games and the rules that name them."""

import json
import runpy
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from pprint import pformat
from typing import Any, NamedTuple

from zbc_apps.analysis.diagnose import Diagnosis
from zbc_apps.analysis.formulas import FAMILIES, PLAYS_FIRST, ROUNDED_ONCE, WHOLE_STAKE, Formula, selections
from zbc_apps.chain.chain_files import genesis_record
from zbc_apps.chain.output import Output, writing
from zbc_apps.chain.source import FilePath
from zbc_apps.errors import InputError
from zbc_apps.games.catalogue import ENTRY_POINTS, ZOOBC_GAMES, fingerprint
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import PluginGame, Rules
from zbc_apps.wire.hashes import sha3

_PROJECT = """[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{package}"
version = "1.0"

[project.entry-points."{group}"]
"""
_MODULE = '''"""Written by `zbc-apps diagnose`: built-in games, with the formulas that gave a node's record."""

from zbc_apps.games import Game, MultiplierWager, game_named


class Variant(MultiplierWager):
    """`reword` gives the word with which the built-in wager has the node's outcome."""

    def __init__(self, game, ours, selection, reword, rounds_once):
        super().__init__(selection, " ".join([game, *ours.name.split()[1:]]))
        self.ours, self.reword, self.rounds_once = ours, reword, rounds_once
        self.cap_multiplier, self.top_multiplier = ours.cap_multiplier, ours.top_multiplier

    def multiplier(self, word):
        return self.ours.multiplier(self.reword(word))

    def winnings(self, play_stake, words):
        if self.rounds_once:
            return play_stake * sum(self.multipliers(words)) // 100
        return super().winnings(play_stake, words)

    def largest_winnings(self, play_stake, plays):
        if self.rounds_once:
            return play_stake * plays * self.top_multiplier // 100
        return super().largest_winnings(play_stake, plays)

    def outcome(self, word):
        return self.ours.outcome(self.reword(word))

    def describe(self, word):
        return self.ours.describe(self.reword(word))

    def chances(self):
        return self.ours.chances()


def variant(name, built_in, reword, rounds_once, renumbered):
    """`renumbered` has the node's selection for each of ours that differs, in hex."""
    game = game_named(built_in)
    wagers = [
        Variant(name, wager, bytes.fromhex(renumbered.get(ours.hex(), ours.hex())), reword, rounds_once)
        for ours, wager in game.wagers.items()
    ]
    return Game(name, game.selection_size, game.usage, lambda: wagers)
'''


class Plugin(NamedTuple):
    rules: dict[str, Any]
    """As `import --rules` takes them."""
    left_out: list[str]


def check_directory(directory: FilePath, force: bool) -> None:
    path = Path(directory)
    if path.exists() and not path.is_dir():
        raise InputError(f"{directory} is a file, and the plug-in needs a directory")
    if not force and path.exists() and any(path.iterdir()):
        raise InputError(f"{directory} is not empty. Give another name, or --force to write the plug-in there")


def write_plugin(
    directory: FilePath, genesis: Genesis, found: Diagnosis, *, inputs: Iterable[FilePath] = (), force: bool = False
) -> Plugin:
    check_directory(directory, force)
    rules, formulas, left_out = _expressible(genesis.rules, found)
    # Names follow the formulas, so that a later finding can be installed beside one that a ledger uses.
    tag = sha3(repr(formulas).encode()).hex()[:6]
    package, names = f"node_games_{tag}", {formula.game: f"{formula.game}-{tag}" for formula in formulas}

    def write(name: str, text: str) -> str:
        with writing(path := Path(directory, name), Output.REPORT, inputs=inputs, force=force) as out:
            out.write(text.encode())
        return str(path)

    try:
        Path(directory).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {directory}: {error.strerror}") from None
    source = _MODULE + "".join(_game_source(names[formula.game], formula) for formula in formulas)
    written = runpy.run_path(write(f"{package}.py", source))
    entries = "".join(f'{name} = "{package}:{game.upper()}"\n' for game, name in names.items())
    write("pyproject.toml", _PROJECT.format(package=package, group=ENTRY_POINTS) + entries)
    plugins = {
        app_type: PluginGame(names[game.name], fingerprint(written[game.name.upper()]))
        for app_type, game in ZOOBC_GAMES.items()
        if game.name in names
    }
    rules = replace(rules, plugin_games={**rules.plugin_games, **plugins})
    record = {"envelope": rules.envelope, **genesis_record(replace(genesis, rules=rules)).get("rules", {})}
    write("rules.json", json.dumps(record, indent=2) + "\n")
    return Plugin(record, left_out)


def _expressible(rules: Rules, found: Diagnosis) -> tuple[Rules, list[Formula], list[str]]:
    """The rules, the formulas that need a plug-in, and the findings that neither can hold."""
    if found.envelopes and rules.envelope not in found.envelopes:
        rules = replace(rules, envelope=found.envelopes[0])
    if found.delay and found.delay > 1:
        rules = replace(rules, resolve_delay=found.delay)
    formulas, left_out = [], []
    for formula in (each.formula for each in found.games if each.formula):
        lacking = {PLAYS_FIRST: formula.plays_first, WHOLE_STAKE: formula.rounding == WHOLE_STAKE}
        lacking[f"resolve_delay is {formula.delay}"] = formula.delay != rules.resolve_delay
        left_out += [f"{formula.game}: {what}" for what, holds in lacking.items() if holds]
        if formula.numbers or formula.numbering or formula.rounding == ROUNDED_ONCE:
            formulas.append(formula)
    return rules, formulas, left_out


def _game_source(name: str, formula: Formula) -> str:
    terms = zip(formula.numbers, FAMILIES[formula.game].places, strict=False)
    word = " + ".join(f"({number})" + f" * {place}" * (place > 1) for number, place in terms) or "w"
    renumbered = {
        ours.hex(): its.hex() for its, ours in selections(formula.game, formula.numbering).items() if its != ours
    }
    return f"""

{formula.game.upper()} = variant(
    "{name}",
    "{formula.game}",
    reword=lambda w: {word},
    rounds_once={formula.rounding == ROUNDED_ONCE},
    renumbered={pformat(renumbered)},
)
"""
