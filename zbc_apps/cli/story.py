"""A receipt, told for people."""

from collections.abc import Iterator

from zbc_apps.cli.output import labelled, table
from zbc_apps.host.receipts import DrawSteps, Receipt
from zbc_apps.wire.amounts import format_amount, format_token

_HEADLINES = {
    "pending": "waiting for its draw",
    "lost": "lost",
    "paid": "won {winnings}, paid in full",
    "owed": "won {winnings}, of which {owed} is still owed",
    "noop": "a paid no-op ({reason})",
}


def tell_story(receipt: Receipt) -> Iterator[str]:
    token, draw, deferrals = int(receipt["token"]), receipt["draw"], receipt["deferrals"]
    amounts = {key: format_amount(int(receipt[key]), token) for key in ("stake", "winnings", "owed")}
    yield f"Bet {receipt['app_id']}: " + _HEADLINES[receipt["status"]].format(reason=receipt["reason"], **amounts)
    plays = f", {receipt['plays']} plays" if (receipt["plays"] or 1) > 1 else ""
    rows = [
        ("Bet", (receipt["bet"] or f"{receipt['game']}, malformed") + plays),
        ("Stake", amounts["stake"] + (f" of {format_token(token)}" if token else "")),
        ("Fee", format_amount(int(receipt["fee"]))),
        ("Bettor", receipt["address"]),
        ("Transaction", receipt["transaction_hash"]),
        ("Placed", f"in block {receipt['placed']['height']}"),
    ]
    if deferrals:
        blocks = f"block {deferrals[0]}" if len(deferrals) == 1 else f"blocks {deferrals[0]} to {deferrals[-1]}"
        rows.append(("Deferred", f"in {blocks}, which the bettor's own node produced"))
    if draw:
        rows += [("Drawn", f"in block {draw['height']}"), *draw_rows(draw)]
    yield ""
    yield from labelled(*rows)
    if draw:
        yield ""
        yield from plays_table(draw, token)
    if receipt["instalments"]:
        yield ""
    for instalment in receipt["instalments"]:
        yield f"Paid {format_amount(int(instalment['amount']), token)} in block {instalment['height']}"
    if note := receipt.get("note"):
        yield from ("", note)
    if receipt.get("trusted"):
        yield from ("", "This node took the bet's block on trust: it has not checked its signatures or its proof.")


def draw_rows(draw: DrawSteps) -> list[tuple[str, str]]:
    return [
        ("Seed", draw["seed"]),
        ("Hashed bytes", draw["hashed_bytes"]),
        ("r", f"{draw['r']} (the first 8 bytes of their SHA3-256, little-endian)"),
    ]


def plays_table(draw: DrawSteps, token: int) -> list[str]:
    stake = format_amount(int(draw["play_stake"]), token)
    rows = [
        (number, play["word"], play["text"], stake, format_amount(int(play["winnings"]), token))
        for number, play in enumerate(draw["plays"], 1)
    ]
    return table([("Play", "Word", "Outcome", "Stake", "Wins"), *rows], ">><>>")
