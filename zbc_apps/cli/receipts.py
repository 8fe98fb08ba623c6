"""`bet` and `verify`, and a receipt told for people."""

from collections.abc import Iterator, Mapping

import click

from zbc_apps.analysis.asking import SPELLINGS, BlockQuery, ReceiptQuery
from zbc_apps.chain.values import located
from zbc_apps.cli import options
from zbc_apps.cli.nodes import Node, ledger_or_api_options
from zbc_apps.cli.output import Report, labelled, money, reporting, table, wants_json
from zbc_apps.errors import InputError
from zbc_apps.host.receipts import DrawSteps, Receipt, block_times, draw_steps
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.primitives import check_integer
from zbc_apps.wire.text import format_amount, format_time, format_token, parse_amount

_HEADLINES = {
    "pending": "waiting for its draw",
    "lost": "lost",
    "paid": "won {winnings}, paid in full",
    "owed": "won {winnings}, of which {owed} is still owed",
    "noop": "a paid no-op ({reason})",
}


@click.command(context_settings=options.NEGATIVE_ARGUMENTS)
@click.argument("reference", metavar="ID", type=options.Parsed("id", SPELLINGS["id"].read))
@ledger_or_api_options()
@reporting
def bet(reference: int | bytes, node: Node) -> Report:
    """Show a bet's receipt, by app id or transaction hash. `verify` checks its JSON."""
    receipt = node.ask(ReceiptQuery(app_id=reference))
    if wants_json():
        return Report(receipt, [])
    times = block_times(receipt, lambda height: node.ask(BlockQuery(height=height, events=False))["timestamp"])
    return Report(receipt, tell_story(receipt, times))


@click.command()
@click.argument("receipt", required=False)
@click.option("--seed", type=options.SEED, help="The draw block's seed, from a source that you trust.")
@click.option("--trust", is_flag=True, help="Take the receipt's own seed, and ask only whether it holds together.")
@click.option("--app-id", type=options.INTEGER, help="With no receipt: the bet's app id.")
@click.option("--bet", metavar="WORDS", help="With no receipt: the bet, such as 'roulette red'.")
@click.option("--stake", help=f"With no receipt. {options.STAKE_HELP}")
@options.token_option
@options.plays_option
@ledger_or_api_options(required=False)
@reporting
def verify(
    receipt: str | None,
    seed: bytes | None,
    trust: bool,
    app_id: int | None,
    bet: str | None,
    stake: str | None,
    token: int,
    plays: int,
    node: Node | None,
) -> Report:
    """Check the JSON that `bet` printed (`-` for standard input) against a seed, a ledger or a node that you trust.

    With no receipt, recompute a result from --seed, --app-id, --bet and --stake.
    """
    if receipt is not None:
        if (app_id, bet, stake, token, plays) != (None, None, None, 0, 1):
            raise InputError("a receipt gives its own bet: only --seed, --trust, --db and --api go with it")
        return _check_receipt(receipt, seed, trust, node)
    if seed is None or app_id is None or bet is None or stake is None:
        raise InputError("give a receipt, or all of --seed, --app-id, --bet and --stake")
    if node is not None:
        raise InputError("--db and --api go with a receipt")
    ticket = parse_ticket(bet, plays)
    amount = check_integer("the stake, in atomic units,", parse_amount(stake, token), plays)
    steps, winnings = draw_steps(ticket, amount, seed, app_id), ticket.winnings(amount, seed, app_id)
    assumed = ["the seed is that of the bet's draw block, and the app id, bet and stake are as given"]
    lines = [f"{ticket.name} wins {format_amount(winnings, token)}", "", *labelled(*_draw_rows(steps))]
    lines += ["", *_plays_table(steps, token), "", f"Assumed: {assumed[0]}."]
    return Report({"winnings": str(winnings), "bet": ticket.name, "draw": steps, "assumed": assumed}, lines)


def _check_receipt(path: str, seed: bytes | None, trust: bool, node: Node | None) -> Report:
    from zbc_apps.chain.source import only_record, read_file  # `bet` starts sooner without these
    from zbc_apps.chain.verify import verify_receipt

    place, stated = only_record(read_file(path))
    look_up = (lambda reference: node.ask(ReceiptQuery(app_id=reference))) if node else None
    with located(place):
        verified = verify_receipt(stated, seed, look_up, trust=trust)
    receipt, checked, assumed, unchecked, confirmed = verified
    verdict = "The receipt is confirmed." if confirmed else "The receipt holds together, but nothing confirms it."
    lines = [*tell_story(receipt), "", f"{verdict} Checked: {', '.join(checked)}."]
    if unchecked:
        lines.append(f"Not checked, as only a ledger can confirm them (--db or --api): {', '.join(unchecked)}.")
    summary = {key: receipt[key] for key in ("app_id", "status", "winnings", "paid")}
    findings = {"confirmed": confirmed, "checked": checked, "unchecked": unchecked, "assumed": assumed}
    return Report(summary | findings, [*lines, "Assumed:", *(f"- {each}" for each in assumed)])


def tell_story(receipt: Receipt, times: Mapping[int, int] | None = None) -> Iterator[str]:
    known = times or {receipt["placed"]["height"]: receipt["placed"]["timestamp"]}

    def when(height: int) -> str:
        return f"in block {height}" + (f", at {format_time(known[height])}" if height in known else "")

    token, draw, deferrals = int(receipt["token"]), receipt["draw"], receipt["deferrals"]
    amounts = {key: money(receipt, key) for key in ("stake", "winnings", "owed")}
    yield f"Bet {receipt['app_id']}: " + _HEADLINES[receipt["status"]].format(reason=receipt["reason"], **amounts)
    plays = f", {receipt['plays']} plays" if (receipt["plays"] or 1) > 1 else ""
    rows = [
        ("Bet", (receipt["bet"] or f"{receipt['game']}, malformed") + plays),
        ("Stake", amounts["stake"] + (f" of {format_token(token)}" if token else "")),
        ("Fee", format_amount(int(receipt["fee"]))),
        ("Bettor", receipt["address"]),
        ("Transaction", receipt["transaction_hash"]),
        ("Placed", when(receipt["placed"]["height"])),
    ]
    if deferrals:
        blocks = f"block {deferrals[0]}" if len(deferrals) == 1 else f"blocks {deferrals[0]} to {deferrals[-1]}"
        rows.append(("Deferred", f"in {blocks}, which the bettor's own node produced"))
    if draw:
        rows += [("Drawn", when(draw["height"])), *_draw_rows(draw)]
    yield from ("", *labelled(*rows))
    if draw:
        yield from ("", *_plays_table(draw, token))
    if receipt["instalments"]:
        yield ""
    for instalment in receipt["instalments"]:
        yield f"Paid {format_amount(int(instalment['amount']), token)} {when(instalment['height'])}"
    if note := receipt.get("note"):
        yield from ("", note)
    if receipt.get("trusted"):
        yield from ("", "This node took the bet's block on trust: it has not checked its signatures or its proof.")


def _draw_rows(draw: DrawSteps) -> list[tuple[str, str]]:
    return [
        ("Seed", draw["seed"]),
        ("Hashed bytes", draw["hashed_bytes"]),
        ("r", f"{draw['r']} (the first 8 bytes of their SHA3-256, little-endian)"),
    ]


def _plays_table(draw: DrawSteps, token: int) -> list[str]:
    stake = format_amount(int(draw["play_stake"]), token)
    rows = [
        (number, play["word"], play["text"], stake, format_amount(int(play["winnings"]), token))
        for number, play in enumerate(draw["plays"], 1)
    ]
    return table([("Play", "Word", "Outcome", "Stake", "Wins"), *rows], ">><>>")
