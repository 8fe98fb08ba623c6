"""`fair plinko`."""

import re
from collections.abc import Mapping

import click

from zbc_apps.chain.parsed import located
from zbc_apps.chain.replies import Json
from zbc_apps.chain.tables import read_rows
from zbc_apps.cli import fair_common as common
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, reporting, table
from zbc_apps.errors import InputError, quoted
from zbc_apps.fair.plinko import PLINKO_SCHEMES, Drop, check_risk, draw_path, drop, seed_for
from zbc_apps.fair.plinko_bets import ROLES, check_bets, index_seeds, read_bets
from zbc_apps.fair.seeds import tidy_seed
from zbc_apps.games.game import hundredths

_MOST_NONCES = 100_000


@click.command()
@click.argument("file", required=False)
@click.option(
    "--scheme", type=click.Choice(list(PLINKO_SCHEMES), case_sensitive=False), default="stake", show_default=True
)
@click.option("--server-seed")
@click.option("--client-seed")
@click.option("--commitment", type=options.HASH, help="The server seed's hash, shown before you bet.")
@click.option("--nonce", metavar="N|FIRST-LAST")
@click.option("--rows", type=int, help="8 to 16.")
@click.option("--risk", help="low, medium, high or expert.")
@click.option("--seeds", metavar="FILE", help="With a file of bets: another file that has the revealed seeds.")
@common.column_option(ROLES)
@common.all_option
@reporting
def plinko(
    file: str | None,
    scheme: str,
    server_seed: str | None,
    client_seed: str | None,
    commitment: bytes | None,
    nonce: str | None,
    rows: int | None,
    risk: str | None,
    seeds: str | None,
    named: Mapping[str, str],
    show_all: bool,
) -> Report:
    """Recompute a Plinko drop or a range of them; or check a FILE of bets (`-` for standard input).

    With a file, the other options stand in for columns that it lacks.
    """
    if risk is not None:
        check_risk(risk, scheme)
    if file is not None:
        if nonce is not None:
            raise InputError("a file of bets has its own nonces, so it takes no --nonce")
        given = {"client-seed": client_seed and tidy_seed(client_seed), "rows": rows, "risk": risk}
        given["commitment"] = commitment.hex() if commitment else None
        defaults = {role: str(value) for role, value in given.items() if value is not None}
        return _check_file(file, scheme, named, defaults, server_seed, seeds, show_all)
    if server_seed is None or client_seed is None or nonce is None or rows is None:
        raise InputError("give a file of bets, or all of --server-seed, --client-seed, --nonce, --rows and --risk")
    if risk is None and PLINKO_SCHEMES[scheme].risks:
        raise InputError("the multiplier depends on the risk, so give --risk")
    seed = seed_for(scheme, server_seed, commitment)
    summary, lines = common.seed_report(seed, server_seed, commitment, client_seed)
    drops = [drop(seed.text, tidy_seed(client_seed), each, rows, risk, scheme) for each in _nonces(nonce)]
    summary |= {"scheme": scheme, "drops": list(map(_drop_json, drops))}
    lines = [f"Scheme {scheme}. Other operators draw differently; --scheme takes {', '.join(PLINKO_SCHEMES)}.", *lines]
    if len(drops) == 1:
        summary |= summary["drops"][0]
        lines += ["", *draw_path(drops[0].path)]
    cells = ([value if value is not None else "-" for value in each.values()] for each in summary["drops"])
    lines += ["", *table([("Nonce", "Path", "Bucket", "Multiplier"), *cells], "><>>")]
    if not PLINKO_SCHEMES[scheme].risks:
        lines += ["", "Not checked: the multiplier, as this operator's own vary with the stake."]
    elif risk and risk.strip().lower() == "expert":
        lines += ["", "The expert tables come from one source only."]
    return Report(summary, lines)


def _drop_json(found: Drop) -> Json:
    return found._asdict() | {"multiplier": None if found.multiplier is None else hundredths(found.multiplier)}


def _nonces(text: str) -> range:
    parts = re.fullmatch(r"([0-9]{1,20})(?:(?:-|\.\.|:)([0-9]{1,20}))?", text.strip())
    if parts is None or not 0 <= int(parts[2] or parts[1]) - int(parts[1]) < _MOST_NONCES:
        raise InputError(
            f"--nonce takes a number, or a range such as 1-50 of at most {_MOST_NONCES:,}; not {quoted(text)}"
        )
    return range(int(parts[1]), int(parts[2] or parts[1]) + 1)


def _check_file(
    file: str,
    scheme: str,
    named: Mapping[str, str],
    defaults: dict[str, str],
    server_seed: str | None,
    seeds: str | None,
    show_all: bool,
) -> Report:
    texts = {server_seed or ""}
    if seeds is not None:
        with located(common.file_name(seeds)):
            list(read_rows(seeds, every_text=texts))
    with located(common.file_name(file)):
        bets, columns = read_bets(read_rows(file, "bet|drop", texts), named, defaults)
    if server_seed is not None:
        if "commitment" in defaults:
            seed_for(scheme, server_seed, bytes.fromhex(defaults["commitment"]))
        bets = [
            bet if "commitment" in bet.cells else bet._replace(cells={"server-seed": server_seed, **bet.cells})
            for bet in bets
        ]
    check = check_bets(bets, index_seeds(texts), scheme)
    if not any(row.drop for row in check.rows) and not check.verdict.failure():
        check.verdict.doubts.append(
            "no bet has its revealed server seed. Rotate your seed pair at the operator, and give the old seed "
            "as --server-seed, or a file of them as --seeds"
        )
    rows = [
        {"line": row.bet.line, **(_drop_json(row.drop) if row.drop else {}), "agrees": row.agrees, "note": row.note}
        for row in check.rows
    ]
    counts = common.counts_json(row.agrees for row in check.rows)
    not_checked = common.reasons_not_checked((row.note or "" for row in check.rows if row.agrees is None), "bet")
    if unpriced := sum(
        "multiplier" in row.bet.cells and row.drop is not None and row.drop.multiplier is None for row in check.rows
    ):
        not_checked.append(f"{unpriced:,} multipliers, as no pay table is on record for their scheme and risk")
    if not all("commitment" in bet.cells for bet in bets):
        not_checked.append("the server seeds of the bets that have no commitment")
    not_checked.append("that each commitment was shown before its bets, and that winners were paid")
    verdicts = {True: "agrees", False: "DIFFERS", None: "not checked"}
    cells = [
        [
            row["line"],
            *(row.get(key) if row.get(key) is not None else "-" for key in Drop._fields),
            verdicts[row["agrees"]],
        ]
        for row in (rows if show_all or len(rows) <= common.MOST_ROWS_SHOWN else ())
    ]
    lines = [*table([("Line", "Nonce", "Path", "Bucket", "Multiplier", ""), *cells], ">><>><"), ""] if cells else []
    lines += [f"Scheme: {scheme}.", *common.summary_lines(counts, columns, check.verdict)]
    lines += [f"Not checked: {each}." for each in not_checked]
    summary = {"scheme": scheme, "drops": rows, "columns": columns, "not_checked": not_checked}
    return Report(summary | counts | common.verdict_json(check.verdict), lines, check.verdict.failure())
