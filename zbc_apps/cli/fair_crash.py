"""`fair crash` and `fair new-chain`."""

import os
import secrets
from collections.abc import Sequence
from itertools import islice

import click

from zbc_apps.cli import options
from zbc_apps.cli.output import Report, progress, reporting, table
from zbc_apps.errors import InputError, VerificationFailed
from zbc_apps.fair.crash import CrashCheck, check_games
from zbc_apps.fair.crash_schemes import SCHEMES, find_scheme
from zbc_apps.fair.hash_chain import LINKS, Link, earlier_hashes, links_to
from zbc_apps.fair.pasted_games import PastedGame, read_games
from zbc_apps.fair.seeds import tidy_hash_text
from zbc_apps.formats.parsed import located
from zbc_apps.formats.replies import Json
from zbc_apps.formats.source import read_text
from zbc_apps.games.game import hundredths

_LARGEST_LIST = 256 * 2**20
_HASHES_PER_WRITE = 10_000


@click.command()
@click.argument("file")
@click.option("--scheme", required=True, metavar="NAME", help=f"One of {', '.join(SCHEMES)}.")
@click.option("--salt", metavar="TEXT", help="By default the scheme's own; '' for BC.Game's unsalted games.")
@click.option("--walk", is_flag=True, help="Also walk the chain to the scheme's published commitment.")
@click.option("--commitment", type=options.HASH, help="Walk to this commitment instead.")
@click.option(
    "--max-links", type=click.IntRange(1, 10**12), default=20_000_000, show_default=True, help="For the walk."
)
@reporting
def crash(file: str, scheme: str, salt: str | None, walk: bool, commitment: bytes | None, max_links: int) -> Report:
    """Check consecutive crash games in FILE (`-` for standard input), oldest or newest first.

    It takes bare hashes, or a copied table whose game numbers and multipliers are then checked too.
    """
    name, salt = find_scheme(scheme), None if salt is None else tidy_hash_text(salt)
    if walk and commitment is None:
        if (published := SCHEMES[name].commitment) is None:
            raise InputError(f"no commitment is on record for {name}; give --commitment")
        commitment = bytes.fromhex(published)
    text = read_text(file, _LARGEST_LIST)
    with located("standard input" if file == "-" else file):
        games, titles = read_games(text)
        check = check_games(games, name, salt)
    rows = [
        {"hash": game.hash.hex(), "multiplier": None if point is None else hundredths(point), "line": game.line}
        | ({} if game.number is None else {"game": game.number})
        | ({"note": caveat} if caveat else {})
        for game, (point, caveat) in zip(games, check.results, strict=True)
    ]
    failure = check.failure and check.failure.cause
    checked, not_checked = _coverage(games, check, name, salt)
    summary: Json = {"scheme": name, "games": rows, "skipped_lines": titles}
    if check.order:
        summary |= {"link": check.order.link, "order": check.order.direction}
    if commitment is None or failure:
        not_checked.append("that the chain leads to a commitment published before play (--walk or --commitment)")
    elif (links := _walk(games, check, name, commitment, max_links)) is None:
        failure = f"the chain does not reach the commitment within {max_links:,} links"
    else:
        summary["links_to_commitment"] = links
        checked.append(f"the newest game is {links:,} links from the commitment {commitment.hex()}")
    if titles:
        not_checked.append(f"lines with no hash, taken as titles: {', '.join(map(str, titles))}")
    not_checked.append("that winners were paid")
    cells = [
        (row["line"], row.get("game", ""), row["hash"], row["multiplier"] or "-", row.get("note", "")) for row in rows
    ]
    lines = [*table([("Line", "Game", "Hash", "Multiplier", ""), *cells], ">><><"), ""]
    lines += [f"Checked: {each}." for each in ([] if failure else checked)] + [
        f"Not checked: {each}." for each in not_checked
    ]
    summary |= {"checked": [] if failure else checked, "not_checked": not_checked}
    return Report(summary, lines, VerificationFailed(failure) if failure else None)


def _coverage(
    games: Sequence[PastedGame], check: CrashCheck, name: str, salt: str | None
) -> tuple[list[str], list[str]]:
    checked, not_checked = [], []
    if check.order:
        checked.append(f"{len(games) - 1:,} links, hashed as {check.order.link}, {check.order.direction}")
    elif len(games) == 1:
        not_checked.append("links, as there is one hash")
    if check.compared:
        checked.append(f"{check.compared:,} pasted multipliers")
    if SCHEMES[name].result is None:
        return checked, [*not_checked, f"the multipliers: too little is published to recompute them for {name}"]
    if check.compared < len(games):
        not_checked.append(f"what the casino showed for {len(games) - check.compared:,} games: compare by eye")
    used = SCHEMES[name].salt if salt is None else salt
    return checked, [*not_checked, f"that the salt for these games is {used or 'none'}, and was announced in advance"]


def _walk(games: Sequence[PastedGame], check: CrashCheck, name: str, commitment: bytes, most: int) -> int | None:
    newest = games[0 if check.order is None or check.order.newest_first else -1]
    known = check.order.link if check.order else SCHEMES[name].link
    for link in [known] if known else LINKS:
        with progress("Walking", most) as advance:
            if (links := links_to(newest.hash, commitment, link, most, advance)) is not None:
                return links
    return None


@click.command("new-chain")
@click.argument("file")
@click.option("--games", type=click.IntRange(1, 10**9), required=True)
@click.option("--link", type=click.Choice(LINKS), default="text", show_default=True, help="What each link hashes.")
@reporting
def new_chain(file: str, games: int, link: Link) -> Report:
    """Make a crash chain from a fresh secret, and print the commitment to publish.

    FILE gets one hash a line, newest first: play it from the last line up, and keep the rest secret.
    """
    hashes = earlier_hashes(secrets.token_bytes(32), link)
    try:
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)  # a committed chain cannot be remade
    except OSError as error:
        raise InputError(f"cannot create {file}: {error.strerror}") from None
    with open(descriptor, "w", encoding="ascii") as out, progress("Hashing", games) as advance:
        for done in range(0, games, _HASHES_PER_WRITE):
            out.writelines(f"{each.hex()}\n" for each in islice(hashes, min(_HASHES_PER_WRITE, games - done)))
            advance(_HASHES_PER_WRITE)
    commitment = next(hashes).hex()
    lines = [
        f"Commitment {commitment}",
        f"Wrote {games:,} games to {file}. Play from the last line up; keep the rest secret.",
    ]
    return Report({"commitment": commitment, "games": games, "link": link}, lines)
