"""`fair`: the group, `fair seed` and `fair andar-bahar`."""

import click

from zbc_apps.cli import options
from zbc_apps.cli.fair_common import seed_report
from zbc_apps.cli.fair_crash import crash, new_chain
from zbc_apps.cli.fair_plinko import plinko
from zbc_apps.cli.output import Report, labelled, reporting
from zbc_apps.fair import andar_bahar as cards
from zbc_apps.fair.seeds import committed_seed, spellings, tidy_seed
from zbc_apps.games.andar_bahar import BETS
from zbc_apps.games.game import hundredths


@click.group(commands=[crash, new_chain, plinko])
def fair() -> None:
    """Verify other casinos' crash, Plinko and Andar Bahar results."""


@fair.command()
@click.argument("seed_text", metavar="SEED")
@click.option("--commitment", type=options.HASH, required=True)
@reporting
def seed(seed_text: str, commitment: bytes) -> Report:
    """Check a revealed seed, such as a crash round's, against the SHA-256 published before play.

    The seed is tried as text, and as the bytes that its hex digits spell.
    """
    summary, lines = seed_report(committed_seed(seed_text, commitment), seed_text, commitment)
    not_checked = ["the multiplier", "that the commitment was published before play"]
    return Report(summary | {"not_checked": not_checked}, [*lines, f"Not checked: {'; '.join(not_checked)}."])


@fair.command("andar-bahar")
@click.option("--server-seed", required=True)
@click.option("--client-seed", required=True)
@click.option("--commitment", type=options.HASH, help="The server seed's hash, shown before you bet.")
@click.option("--nonce", type=click.IntRange(0), required=True)
@reporting
def andar_bahar(server_seed: str, client_seed: str, commitment: bytes | None, nonce: int) -> Report:
    """Deal a round of Andar Bahar from a seed pair: boosts, joker, race and payouts."""
    secret = next(spellings(server_seed)) if commitment is None else committed_seed(server_seed, commitment)
    summary, lines = seed_report(secret, server_seed, commitment, client_seed)
    joker, race, played = cards.deal(secret.text, tidy_seed(client_seed), nonce)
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
