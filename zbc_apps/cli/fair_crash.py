"""`fair crash` and `fair new-chain`."""

import os
import re
import secrets
from collections.abc import Mapping, Sequence
from itertools import islice

import click

from zbc_apps.chain.parsed import located
from zbc_apps.chain.replies import Json
from zbc_apps.chain.tables import read_rows
from zbc_apps.cli import fair_common as common
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, progress, reporting, table
from zbc_apps.errors import InputError, quoted
from zbc_apps.fair.cells import hash_in, whole_number
from zbc_apps.fair.crash import Checked, CrashCheck, Question, check_history
from zbc_apps.fair.crash_chain import ANCHOR_LINE
from zbc_apps.fair.crash_schemes import SCHEMES, find_scheme
from zbc_apps.fair.hash_chain import LINKS, Link, earlier_hashes, links_to
from zbc_apps.fair.history import ROLES, Game, History, read_history
from zbc_apps.fair.seeds import tidy_hash_text
from zbc_apps.fair.verdict import Finding
from zbc_apps.games.game import hundredths

_HASHES_PER_WRITE = 10_000


def _read_anchor(text: str) -> Game:
    number, _, digits = re.sub(r"\s*[:=]\s*", ":", text.strip()).rpartition(":")
    anchor = Game(ANCHOR_LINE, hash_in(digits), whole_number(number), ())
    if anchor.hash is None or anchor.number is None:
        raise InputError(f"{quoted(text)} is not a game's number, a colon, and its hash of 64 hex digits")
    return anchor


@click.command()
@click.argument("file")
@click.option("--scheme", required=True, metavar="NAME", help=f"One of {', '.join(SCHEMES)}.")
@click.option(
    "--anchor",
    "anchors",
    type=options.Parsed("GAME:HASH", _read_anchor),
    multiple=True,
    help="A later game's number and hash, from which the earlier games' hashes follow.",
)
@click.option("--salt", metavar="TEXT", help="By default the scheme's own; '' for BC.Game's unsalted games.")
@common.column_option(ROLES)
@click.option("--walk", is_flag=True, help="Also walk the chain to the scheme's published commitment.")
@click.option("--commitment", type=options.HASH, help="Walk to this commitment instead.")
@click.option(
    "--max-links", type=click.IntRange(1, 10**12), default=20_000_000, show_default=True, help="For any one walk."
)
@common.all_option
@reporting
def crash(
    file: str,
    scheme: str,
    anchors: Sequence[Game],
    salt: str | None,
    named: Mapping[str, str],
    walk: bool,
    commitment: bytes | None,
    max_links: int,
    show_all: bool,
) -> Report:
    """Check the crash games in FILE (`-` for standard input): copied text, CSV, JSON or .xlsx, in any order.

    It takes bare hashes, or a table of game numbers and results with at least one later game's hash.
    """
    name, salt = find_scheme(scheme), None if salt is None else tidy_hash_text(salt)
    if walk and commitment is None and SCHEMES[name].commitment is None:
        raise InputError(f"no commitment is on record for {name}; give --commitment")
    with located(common.file_name(file)):
        history = read_history(read_rows(file), named)
        if not history.games:
            raise InputError(history.unreadable[0][1])
        with progress("Following the chain", _links_expected([*history.games, *anchors], max_links)) as advance:
            check = check_history(history.games, Question(name, salt, anchors, max_links, advance))
    check.verdict.doubts += [cause for _, cause in history.unreadable]
    counts = common.counts_json([*(row.agrees for row in check.rows), *(None for _ in history.unreadable)])
    summary: Json = {"scheme": name, "games": list(map(_game_json, check.rows)), "skipped_lines": history.titles}
    checked, not_checked = _coverage(history, check, salt, counts)
    for era, chain in check.chains.items():
        if chain.order:
            summary |= {"link": chain.link, "order": chain.order}
        if not (walk or commitment) or check.verdict.failure() or chain.newest is None:
            not_checked.append("that the chain leads to a commitment published before play (--walk or --commitment)")
            continue
        target = commitment or bytes.fromhex(SCHEMES[era].commitment or "")
        forms = [chain.link] if chain.linked or SCHEMES[era].link else LINKS
        if (links := _walk(chain.newest, target, forms, max_links)) is None:
            check.verdict.false.append(
                Finding(0, f"the chain does not reach the commitment within {max_links:,} links")
            )
        else:
            summary["links_to_commitment"] = links
            checked.append(f"the newest game is {links:,} links from the commitment {target.hex()}")
    failure, not_checked = check.verdict.failure(), [*dict.fromkeys(not_checked), "that winners were paid"]
    checked = [] if failure else checked
    lines = _table(check.rows) if show_all or len(check.rows) <= common.MOST_ROWS_SHOWN else []
    lines += common.summary_lines(counts, history.columns, check.verdict)
    lines += [*(f"Checked: {each}." for each in checked), *(f"Not checked: {each}." for each in not_checked)]
    summary |= {"columns": history.columns, "checked": checked, "not_checked": not_checked, "fits": check.fits}
    return Report(summary | counts | common.verdict_json(check.verdict), lines, failure)


def _links_expected(games: Sequence[Game], most: int) -> int | None:
    numbers = [game.number for game in games if game.number is not None]
    return min(most, max(numbers) - min(numbers)) if numbers else None


def _game_json(row: Checked) -> Json:
    game, point = row.game, row.result.point
    found = {"hash": game.hash and game.hash.hex(), "multiplier": None if point is None else hundredths(point)}
    extras = {"game": game.number, "recorded": f"{game.recorded[0]:.2f}" if game.recorded else None}
    extras |= {"agrees": row.agrees, "note": row.result.caveat}
    return found | {"line": game.line} | {key: value for key, value in extras.items() if value is not None}


def _table(rows: Sequence[Checked]) -> list[str]:
    def cells(game: Json) -> tuple[object, ...]:
        verdict = {True: "agrees", False: f"DIFFERS from {game.get('recorded')}", None: ""}[game.get("agrees")]
        return game["line"], game.get("game", ""), game["hash"] or "-", game["multiplier"] or "-", verdict

    return [
        *table([("Line", "Game", "Hash", "Multiplier", ""), *(cells(_game_json(row)) for row in rows)], ">><><"),
        "",
    ]


def _coverage(history: History, check: CrashCheck, salt: str | None, counts: Json) -> tuple[list[str], list[str]]:
    checked = []
    not_checked = common.reasons_not_checked(filter(None, (row.result.caveat for row in check.rows)), "result")
    if unshown := sum(not row.game.recorded and row.result.point is not None for row in check.rows):
        advice = "compare by eye" + ", with --all" * (len(check.rows) > common.MOST_ROWS_SHOWN)
        advice += "" if "result" in history.columns else ", or name a column with --column result=NAME"
        not_checked.append(f"what the casino showed for {unshown:,} game{'s' * (unshown > 1)}: {advice}")
    for era, chain in check.chains.items():
        if chain.linked:
            gaps = f", across {chain.missing:,} games that have no hash here" if chain.missing else ""
            checked.append(f"{chain.linked:,} links, hashed as {chain.link}, {chain.order or 'from the anchor'}{gaps}")
        elif len({game.hash for game in chain.games}) == 1:
            not_checked.append("links, as there is one hash")
        if SCHEMES[era].result:
            used = SCHEMES[era].salt if salt is None else salt
            not_checked.append(f"that {era}'s salt for these games is {used or 'none'}, and was announced in advance")
    if counts["compared"]:
        checked.append(f"{counts['compared']:,} pasted multipliers")
    if history.titles:
        listed = ", ".join(map(str, history.titles[:10])) + (" and others" if len(history.titles) > 10 else "")
        not_checked.append(f"lines taken as titles or headings: {listed}")
    return checked, not_checked


def _walk(newest: bytes, commitment: bytes, forms: Sequence[Link], most: int) -> int | None:
    for link in forms:
        with progress("Walking to the commitment", most) as advance:
            if (links := links_to(newest, commitment, link, most, advance)) is not None:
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
