"""`games` and `games check`."""

import click

from zbc_apps.cli.output import Report, labelled, reporting, show, table, wants_json
from zbc_apps.errors import InputError, VerificationFailed
from zbc_apps.games.catalogue import BUILT_IN_GAMES, all_games, game_named, installed
from zbc_apps.games.fingerprint import fingerprint
from zbc_apps.interop.game_check import CHECKS, check_game


@click.group(invoke_without_command=True)
@click.option("--json", is_flag=True, expose_value=False, help="Print one JSON object.")
@click.pass_context
def games(context: click.Context) -> None:
    """List the built-in and installed games, each with the fingerprint that a chain names it by."""
    if context.invoked_subcommand is None:
        context.exit(show(_listing(), wants_json()))


def _listing() -> Report:
    rows, broken = [], dict(installed().broken)
    for name, game in all_games().items():
        try:
            origin = "built-in" if name in BUILT_IN_GAMES else "plug-in"
            rows.append({"name": name, "origin": origin, "bets": len(game.wagers), "fingerprint": fingerprint(game)})
        except InputError as error:
            broken[name] = str(error)
    lines = table([("Game", "Origin", "Bets", "Fingerprint"), *(list(row.values()) for row in rows)], "<<><")
    return Report(
        {"games": rows, "broken": broken}, lines + [f"Unusable: {name}: {why}" for name, why in broken.items()]
    )


@games.command()
@click.argument("name")
@reporting
def check(name: str) -> Report:
    """Test that a game uses integers only, is repeatable, keeps within its cap, and pays as its chances say."""
    game = game_named(name)
    failures = check_game(game)
    rows = [("FAILED" if key in failures else "ok", key, failures.get(key, meaning)) for key, meaning in CHECKS.items()]
    summary = {"name": name, "checks": {key: key not in failures for key in CHECKS}, "failures": failures}
    if failures:
        return Report(summary, table(rows, "<<<"), VerificationFailed(f"{name} fails on {', '.join(failures)}"))
    found = fingerprint(game)
    return Report(summary | {"fingerprint": found}, [*table(rows, "<<<"), "", *labelled(("Fingerprint", found))])
