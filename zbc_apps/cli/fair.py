"""`fair`: the group, and the verifiers that start from a seed pair."""

import re
from collections.abc import Callable

import click

from zbc_apps.cli import options
from zbc_apps.cli.fair_crash import crash, new_chain
from zbc_apps.cli.output import Report, labelled, reporting, table
from zbc_apps.errors import InputError, quoted
from zbc_apps.fair import andar_bahar as cards
from zbc_apps.fair.plinko import draw_path, drop
from zbc_apps.fair.seeds import commitment_to, committed_seed, tidy_seed
from zbc_apps.formats.replies import Json
from zbc_apps.games.andar_bahar import BETS
from zbc_apps.games.game import hundredths

_MOST_NONCES = 100_000


@click.group(commands=[crash, new_chain])
def fair() -> None:
    """Verify other casinos' crash, Plinko and Andar Bahar results."""


def _seed_pair_options(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--commitment", type=options.HASH, help="The server seed's hash, shown before you bet.")(
        command
    )
    return click.option("--server-seed", required=True)(click.option("--client-seed", required=True)(command))


def _commitment_report(server_seed: str, pasted: str, commitment: bytes | None) -> tuple[Json, list[str]]:
    found = commitment_to(server_seed).hex()
    verdict = "matches the one given" if commitment else "not checked: compare it with the one shown before you bet"
    lines = [f"Commitment {found} ({verdict})"]
    if server_seed != tidy_seed(pasted):
        lines.append(f"The server seed was read as {server_seed}")
    return {"server_seed": server_seed, "commitment": found, "commitment_checked": commitment is not None}, lines


@fair.command()
@click.argument("seed_text", metavar="SEED")
@click.option("--commitment", type=options.HASH, required=True)
@reporting
def seed(seed_text: str, commitment: bytes) -> Report:
    """Check a revealed seed, such as a crash round's, against the SHA-256 published before play."""
    summary, lines = _commitment_report(committed_seed(seed_text, commitment), seed_text, commitment)
    not_checked = ["the multiplier", "that the commitment was published before play"]
    return Report(summary | {"not_checked": not_checked}, [*lines, f"Not checked: {'; '.join(not_checked)}."])


@fair.command()
@_seed_pair_options
@click.option("--nonce", required=True, metavar="N|FIRST-LAST")
@click.option("--rows", type=int, required=True, help="8 to 16.")
@click.option("--risk", required=True, help="low, medium, high or expert.")
@reporting
def plinko(server_seed: str, client_seed: str, commitment: bytes | None, nonce: str, rows: int, risk: str) -> Report:
    """Recompute a Stake-style Plinko drop, or a range of them."""
    secret, risk = committed_seed(server_seed, commitment), risk.strip().lower()
    summary, lines = _commitment_report(secret, server_seed, commitment)
    drops = [drop(secret, tidy_seed(client_seed), each, rows, risk) for each in _nonces(nonce)]
    summary["drops"] = [each._asdict() | {"multiplier": hundredths(each.multiplier)} for each in drops]
    if len(drops) == 1:
        summary |= summary["drops"][0]
        lines += ["", *draw_path(drops[0].path)]
    lines += [
        "",
        *table([("Nonce", "Path", "Bucket", "Multiplier"), *(each.values() for each in summary["drops"])], "><>>"),
    ]
    if risk == "expert":
        lines += ["", "The expert tables come from one source only."]
    return Report(summary, lines)


def _nonces(text: str) -> range:
    parts = re.fullmatch(r"([0-9]{1,20})(?:(?:-|\.\.|:)([0-9]{1,20}))?", text.strip())
    if parts is None or not 0 <= int(parts[2] or parts[1]) - int(parts[1]) < _MOST_NONCES:
        raise InputError(
            f"--nonce takes a number, or a range such as 1-50 of at most {_MOST_NONCES:,}; not {quoted(text)}"
        )
    return range(int(parts[1]), int(parts[2] or parts[1]) + 1)


@fair.command("andar-bahar")
@_seed_pair_options
@click.option("--nonce", type=click.IntRange(0), required=True)
@reporting
def andar_bahar(server_seed: str, client_seed: str, commitment: bytes | None, nonce: int) -> Report:
    """Deal a round of Andar Bahar from a seed pair: boosts, joker, race and payouts."""
    secret = committed_seed(server_seed, commitment)
    summary, lines = _commitment_report(secret, server_seed, commitment)
    joker, race, played = cards.deal(secret, tidy_seed(client_seed), nonce)
    payouts = {bet: hundredths(played.multiplier(bet)) for bet in BETS}
    note = (
        "The random stream is Betkyo's, but how a draw picks a card is not published: these may not be Betkyo's deals."
    )
    summary |= {"boosts": played.boosts, "joker": joker, "race": race, "cards": played.cards, "winner": played.winner}
    rows = labelled(
        ("Boosts", played.boost_text),
        ("Joker", joker),
        ("Andar", " ".join(race[::2])),
        ("Bahar", " ".join(race[1::2])),
        ("Result", f"{played.winner} wins at card {played.cards}"),
        ("Pays", ", ".join(f"{bet} {payouts[bet]}x" for bet in (played.winner, played.bucket))),
    )
    return Report(summary | {"payouts": payouts, "note": note}, [*lines, "", *rows, "", note])
