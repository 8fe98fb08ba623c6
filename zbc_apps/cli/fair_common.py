"""What the `fair` commands share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import click

from zbc_apps.chain.replies import Json
from zbc_apps.errors import InputError
from zbc_apps.fair.seeds import Seed, tidy_seed
from zbc_apps.fair.verdict import Verdict

MOST_ROWS_SHOWN = 50


def _read_roles(_context: click.Context, _option: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise InputError("--column takes a role and a heading or position, such as --column result=BustedAt")
    return {role.strip().lower(): name.strip() for role, _, name in (pair.partition("=") for pair in pairs)}


def column_option(roles: Sequence[str]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    text = f"Which column has the {', '.join(roles)}: its heading, its position from 1, or `none`."
    return click.option("--column", "named", metavar="ROLE=NAME", multiple=True, callback=_read_roles, help=text)


all_option = click.option("--all", "show_all", is_flag=True, help="Print every row, even of a long file.")


def seed_report(seed: Seed, pasted: str, commitment: bytes | None, client_seed: str = "") -> tuple[Json, list[str]]:
    verdict = "matches the one given" if commitment else "not checked: compare it with the one shown before you bet"
    notes = []
    if pasted != tidy_seed(pasted) and seed.text != pasted:
        notes.append("White space was dropped from around the server seed.")
    if client_seed != tidy_seed(client_seed):
        notes.append("White space was dropped from around the client seed.")
    if seed.text not in (pasted, tidy_seed(pasted)):
        notes.append(f"The server seed was read as {seed.text}")
    summary = {
        "server_seed": seed.text,
        "commitment": seed.commitment.hex(),
        "commitment_checked": commitment is not None,
        "hashed_as": seed.form,
        "notes": notes,
    }
    return summary, [f"Commitment {seed.commitment.hex()}, of the seed as {seed.form} ({verdict})", *notes]


def counts_json(agreements: Iterable[bool | None]) -> Json:
    counts = Counter(agreements)
    return {
        "compared": counts[True] + counts[False],
        "agree": counts[True],
        "differ": counts[False],
        "unchecked": counts[None],
    }


def summary_lines(counts: Json, columns: Mapping[str, str], verdict: Verdict) -> Iterator[str]:
    if len(columns) > 1:
        yield (
            "Columns taken: "
            + "; ".join(f"{name} as the {role.replace('-', ' ')}" for role, name in columns.items())
            + "."
        )
    yield "Results: {agree:,} agree, {differ:,} differ, and {unchecked:,} were not checked.".format(**counts)
    findings = [
        *(f"False: {each.text}" for each in sorted(verdict.false)),
        *(f"In doubt: {each}" for each in verdict.doubts),
    ]
    if len(findings) > 1:
        yield from (f"{each.rstrip('.')}." for each in findings[:MOST_ROWS_SHOWN])
    if len(findings) > MOST_ROWS_SHOWN:
        yield f"There are {len(findings) - MOST_ROWS_SHOWN:,} more, which --json lists."
    yield from (f"Note: {each}." for each in verdict.notes)


def verdict_json(verdict: Verdict) -> Json:
    false = [each._asdict() for each in sorted(verdict.false)]
    return {"false": false, "doubts": verdict.doubts, "notes": verdict.notes}


def reasons_not_checked(notes: Iterable[str], noun: str) -> list[str]:
    return [f"{count:,} {noun}{'s' * (count > 1)}: {note}" for note, count in Counter(notes).items()]


def file_name(path: str) -> str:
    return "standard input" if path == "-" else path
