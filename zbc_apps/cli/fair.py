"""`fair`: other casinos' crash, Plinko and Andar Bahar results."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import click

from zbc_apps.chain.output import Output, writing
from zbc_apps.chain.replies import Json
from zbc_apps.chain.tables import read_rows
from zbc_apps.chain.values import located
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, labelled, progress, reporting, table
from zbc_apps.errors import InputError, quoted
from zbc_apps.fair import crash_file
from zbc_apps.fair import plinko as drops
from zbc_apps.fair.columns import Named
from zbc_apps.fair.crash import Question, check_crash
from zbc_apps.fair.crash_schemes import LINKS, SCHEMES, Link, find_scheme
from zbc_apps.fair.hash_chain import MOST_LINKS, Walker, write_new_chain
from zbc_apps.fair.seeds import Seed, committed_seed, deal, spellings, tidy_hash_text
from zbc_apps.fair.verdict import Verdict
from zbc_apps.games.andar_bahar import BETS
from zbc_apps.games.game import hundredths
from zbc_apps.wire.text import tidy

_MOST_ROWS_SHOWN = 50
_MOST_NONCES = 100_000
_AGREEMENTS = {True: "agrees", False: "DIFFERS", None: "not checked"}
_ANCHOR = options.Parsed("GAME:HASH", crash_file.read_anchor)
_PLINKO_SCHEME = click.Choice(list(drops.PLINKO_SCHEMES), case_sensitive=False)


def _column_option(roles: Iterable[str]) -> options.Decorator:
    text = f"Which column has the {', '.join(roles)}: its heading, its position from 1, or `none`."
    return options.pairs_option("--column", "named", metavar="ROLE=NAME", help=text)


_all_option = click.option("--all", "show_all", is_flag=True, help="Print every row, even of a long file.")
_commitment_option = click.option("--commitment", type=options.HASH, help="The server seed's hash, shown before play.")


@click.group()
def fair() -> None:
    """Verify other casinos' crash, Plinko and Andar Bahar results."""


@fair.command(context_settings={"show_default": True})
@click.argument("file")
@click.option("--scheme", required=True, metavar="NAME", help=f"One of {', '.join(SCHEMES)}.")
@click.option("--anchor", "anchors", type=_ANCHOR, multiple=True, help="A later game, which gives the earlier hashes.")
@click.option("--salt", type=tidy_hash_text, metavar="TEXT", help="By default the scheme's own; '' for unsalted games.")
@_column_option(crash_file.HEADINGS)
@click.option("--walk/--no-walk", default=None, help="Walk to the commitment: the default, except with another --salt.")
@click.option("--commitment", type=options.HASH, help="Walk to this commitment, and not to the scheme's.")
@click.option("--max-links", type=click.IntRange(1, 10**12), default=MOST_LINKS, help="For all walks together.")
@_all_option
@reporting
def crash(file: str, scheme: str, named: Named, max_links: int, show_all: bool, **asked: Any) -> Report:
    """Check the crash games in FILE (`-` for standard input): copied text, CSV, JSON or .xlsx, in any order.

    It takes bare hashes. With a later game's hash, it also takes game numbers and results, or Stake's archive of bets.
    """
    name = find_scheme(scheme)
    with _naming(file):
        found = crash_file.read_crash_file(read_rows(file), named)
        with progress("Following the chain", None) as advance:
            verdict = check_crash(found, Question(name, walker=Walker(max_links, advance), **asked))
    rows = _row_lines(verdict.details["games"], ("line", "game", "hash", "multiplier", "recorded"), ">><>>", show_all)
    return _verdict_report(verdict, rows)


@fair.command("new-chain")
@click.argument("file")
@click.option("--games", type=click.IntRange(1, 10**9), required=True)
@click.option("--link", type=click.Choice(LINKS), default="text", show_default=True, help="What each link hashes.")
@options.force_option
@reporting
def new_chain(file: str, games: int, link: Link, force: bool) -> Report:
    """Make a crash chain from a fresh secret, and print the commitment to publish.

    FILE gets one hash a line, newest first: play it from the last line up, and keep the rest secret.
    """
    if file == "-":
        raise InputError("the chain is secret, so it goes to a file, and not to standard output")
    with writing(file, Output.SECRET, force=force) as out, progress("Hashing", games) as advance:
        commitment = write_new_chain(out, games, link, advance).hex()
    advice = f"Wrote {games:,} games to {file}. Play from the last line up; keep the rest secret."
    return Report({"commitment": commitment, "games": games, "link": link}, [f"Commitment {commitment}", advice])


@fair.command()
@click.argument("file", required=False)
@click.option("--scheme", type=_PLINKO_SCHEME, help=f"By default {drops.DEFAULT_SCHEME}.")
@click.option("--server-seed")
@click.option("--client-seed")
@_commitment_option
@click.option("--nonce", metavar="N|FIRST-LAST")
@click.option("--rows", type=int, help="8 to 16.")
@click.option("--risk", help="low, medium, high or expert.")
@click.option("--seeds", metavar="FILE", help="With a file of bets: another file that has the revealed seeds.")
@_column_option(drops.HEADINGS)
@_all_option
@reporting
def plinko(file: str | None, scheme: str | None, seeds: str | None, named: Named, show_all: bool, **bet: Any) -> Report:
    """Recompute a Plinko drop or a range of them; or check a FILE of bets (`-` for standard input).

    With a file, the other options stand in for columns that it lacks.
    """
    if file is None:
        if None in (bet[key] for key in ("server_seed", "client_seed", "nonce", "rows")):
            raise InputError("give a file of bets, or all of --server-seed, --client-seed, --nonce, --rows and --risk")
        if seeds is not None or named:
            raise InputError("--seeds and --column go with a file of bets")
        return _drops_report(scheme or drops.DEFAULT_SCHEME, **bet)
    if bet["nonce"] is not None:
        raise InputError("a file of bets has its own nonces, so it takes no --nonce")
    bet |= {key: read(bet[key]) for key, read in (("client_seed", tidy), ("commitment", bytes.hex)) if bet[key]}
    given, texts = {key.replace("_", "-"): str(cell) for key, cell in bet.items() if cell is not None}, set[str]()
    if seeds is not None:
        with _naming(seeds):
            list(read_rows(seeds, every_text=texts))
    with _naming(file):
        verdict = drops.check_plinko(list(read_rows(file, "bet|drop", texts)), texts, scheme, named, given)
    rows = _row_lines(verdict.details["drops"], ("line", *drops.Drop._fields), ">><>>", show_all)
    return _verdict_report(verdict, [*rows, f"Scheme: {verdict.details['scheme']}."])


def _drops_report(
    scheme: str, server_seed: str, client_seed: str, commitment: bytes | None, nonce: str, rows: int, risk: str | None
) -> Report:
    drops.check_risk(risk, scheme)
    seed = drops.seed_for(scheme, server_seed, commitment)
    summary, lines = _seed_report(seed, server_seed, commitment, client_seed)
    found = [drops.drop(seed.text, tidy(client_seed), each, rows, risk, scheme).to_json() for each in _nonces(nonce)]
    title = f"Scheme {scheme}. Other operators draw differently; --scheme takes {', '.join(drops.PLINKO_SCHEMES)}."
    if len(found) == 1:
        summary |= found[0]
        lines += ["", *draw_path(found[0]["path"])]
    lines += ["", *_row_lines(found, drops.Drop._fields, "><>>", show_all=True)]
    if not drops.PLINKO_SCHEMES[scheme].risks:
        lines.append("Not checked: the multiplier, as this operator's own vary with the stake.")
    elif risk and risk.strip().lower() == "expert":
        lines.append("The expert tables come from one source only.")
    return Report(summary | {"scheme": scheme, "drops": found}, [title, *lines])


def _nonces(text: str) -> range:
    parts = re.fullmatch(r"([0-9]{1,20})(?:(?:-|\.\.|:)([0-9]{1,20}))?", text.strip())
    if parts is None or not 0 <= int(parts[2] or parts[1]) - int(parts[1]) < _MOST_NONCES:
        raise InputError(f"--nonce takes a number or a range, like 1-50, of up to {_MOST_NONCES:,}; not {quoted(text)}")
    return range(int(parts[1]), int(parts[2] or parts[1]) + 1)


def draw_path(path: str) -> list[str]:
    """The board as text: pegs are dots, and the ball's turns are slashes."""
    lines = []
    for row, turn in enumerate(path):
        pegs = ["."] * (row + 1)
        pegs[path[:row].count("R")] = "\\" if turn == "R" else "/"
        lines.append(" " * (len(path) - row) + " ".join(pegs))
    return [*lines, " ".join("O" if bucket == path.count("R") else "_" for bucket in range(len(path) + 1))]


@fair.command()
@click.argument("seed_text", metavar="SEED")
@click.option("--commitment", type=options.HASH, required=True)
@reporting
def seed(seed_text: str, commitment: bytes) -> Report:
    """Check a revealed seed, such as a crash round's, against the SHA-256 published before play.

    The seed is tried as text, and as the bytes that its hex digits spell.
    """
    summary, lines = _seed_report(committed_seed(seed_text, commitment), seed_text, commitment)
    not_checked = ["the multiplier", "that the commitment was published before play"]
    return Report(summary | {"not_checked": not_checked}, [*lines, f"Not checked: {'; '.join(not_checked)}."])


@fair.command("andar-bahar")
@click.option("--server-seed", required=True)
@click.option("--client-seed", required=True)
@_commitment_option
@click.option("--nonce", type=click.IntRange(0), required=True)
@reporting
def andar_bahar(server_seed: str, client_seed: str, commitment: bytes | None, nonce: int) -> Report:
    """Deal a round of Andar Bahar from a seed pair: boosts, joker, race and payouts."""
    secret = next(spellings(server_seed)) if commitment is None else committed_seed(server_seed, commitment)
    summary, lines = _seed_report(secret, server_seed, commitment, client_seed)
    joker, race, played = deal(secret.text, tidy(client_seed), nonce)
    payouts = {bet: hundredths(played.multiplier(bet)) for bet in BETS}
    note = "The stream is Betkyo's, but how a draw picks a card is not published: these may not be Betkyo's deals."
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


def _seed_report(seed: Seed, pasted: str, commitment: bytes | None, client_seed: str = "") -> tuple[Json, list[str]]:
    verdict = "matches the one given" if commitment else "not checked: compare it with the one shown before you bet"
    notes = []
    if pasted != tidy(pasted) and seed.text != pasted:
        notes.append("White space was dropped from around the server seed.")
    if client_seed != tidy(client_seed):
        notes.append("White space was dropped from around the client seed.")
    if seed.text not in (pasted, tidy(pasted)):
        notes.append(f"The server seed was read as {seed.text}")
    summary = {
        "server_seed": seed.text,
        "commitment": seed.commitment.hex(),
        "commitment_checked": commitment is not None,
        "hashed_as": seed.form,
        "notes": notes,
    }
    return summary, [f"Commitment {seed.commitment.hex()}, of the seed as {seed.form} ({verdict})", *notes]


def _row_lines(rows: Sequence[Json], keys: Sequence[str], align: str, show_all: bool) -> list[str]:
    if len(rows) > _MOST_ROWS_SHOWN and not show_all:
        return [f"--all prints the {len(rows):,} rows."]
    cells = (
        [*("-" if row.get(key) is None else row[key] for key in keys), _AGREEMENTS[row.get("agrees")] * ("line" in row)]
        for row in rows
    )
    return [*table([[*map(str.title, keys), ""], *cells], align + "<"), ""]


def _verdict_report(verdict: Verdict, above: Iterable[str]) -> Report:
    summary = verdict.to_json()
    return Report(summary, [*above, *_verdict_lines(summary)], verdict.failure())


def _verdict_lines(verdict: Json) -> Iterator[str]:
    if len(verdict["columns"]) > 1:
        taken = (f"{name} as the {role.replace('-', ' ')}" for role, name in verdict["columns"].items())
        yield f"Columns taken: {'; '.join(taken)}."
    yield "Results: {agree:,} agree, {differ:,} differ, and {unchecked:,} were not checked.".format(**verdict)
    findings = [f"False: {each['text']}" for each in verdict["false"]]
    findings += [f"In doubt: {each}" for each in verdict["doubts"]]
    if len(findings) > 1:  # one alone is the error
        yield from (f"{each.rstrip('.')}." for each in findings[:_MOST_ROWS_SHOWN])
    if len(findings) > _MOST_ROWS_SHOWN:
        yield f"There are {len(findings) - _MOST_ROWS_SHOWN:,} more, which --json lists."
    for key, label in (("notes", "Note"), ("checked", "Checked"), ("not_checked", "Not checked")):
        yield from (f"{label}: {each}." for each in verdict[key])


def _naming(path: str) -> AbstractContextManager[None]:
    return located("standard input" if path == "-" else path)
