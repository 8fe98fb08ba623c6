"""`pool`, `quote` and `check`: commands that only read."""

import time

import click

from zbc_apps.analysis.queries import PoolQuery, QuoteQuery
from zbc_apps.chain.payload import parse_payload, read_transaction
from zbc_apps.chain.replies import AnyJson
from zbc_apps.chain.source import read_text
from zbc_apps.chain.values import located
from zbc_apps.cli import options
from zbc_apps.cli.nodes import Node, ledger_or_api_options, query_options
from zbc_apps.cli.output import Report, labelled, pool_lines, reporting
from zbc_apps.errors import ErrorCode
from zbc_apps.wire.amounts import format_amount, parse_amount


@click.command()
@ledger_or_api_options()
@query_options(PoolQuery)
@reporting
def pool(node: Node, query: PoolQuery) -> Report:
    """Show the tip, and each token's balance, debts, open bets and envelope."""
    status = node.ask(query)
    return Report(status, pool_lines(status))


@click.command()
@options.bet_argument
@click.option("--stake", help=f"{options.STAKE_HELP} By default the largest allowed.")
@options.token_option
@options.plays_option
@ledger_or_api_options()
@reporting
def quote(words: tuple[str, ...], stake: str | None, token: int, plays: int, node: Node) -> Report:
    """Show the largest stake that a bet such as `roulette red` may have now, and what a win would pay."""
    name, amount = " ".join(words), None if stake is None else parse_amount(stake, token)
    answer: AnyJson = node.ask(QuoteQuery(bet=name, stake=amount, token=token, plays=plays))

    def money(key: str) -> str:
        return format_amount(int(answer[key]), token)

    limited = ", under the loss limit" if answer["limited_by"] == ErrorCode.LOSS_LIMIT else ""
    rows = [("Bet", answer["name"]), ("Largest stake", money("max_stake") + limited)]
    rows.append(("Stake", money("stake") + ("" if answer["allowed"] else " (would be refused)")))
    if plays > 1:
        rows.append(
            (f"Each of {plays} plays", f"stakes {money('play_stake')}, and wins at most {money('play_winnings')}")
        )
    rows.append(("Top win", money("winnings")))
    if answer["allowed"]:
        rows.append(
            ("Paid at once", f"{money('paid_at_once')}, if nobody else bets or wins first; any rest stays owed")
        )
    return Report(answer, labelled(*rows))


@click.command()
@click.argument("transaction", metavar="TX")
@ledger_or_api_options()
@click.option("--now", type=options.INTEGER, metavar="UNIX", help="The time to check at; by default the clock's.")
@reporting
def check(transaction: str, node: Node, now: int | None) -> Report:
    """Check a bet as the mempool would. TX is hex or the node API's JSON; `-` reads it from standard input.

    With --db, a host's balances are out of reach, so the sender is taken to be funded unless the ledger has a bank.
    """
    with located("TX"):
        text = read_text("-") if transaction == "-" else transaction
        is_json = text.lstrip().startswith("{")
        raw = parse_payload(text.encode(errors="replace")) if is_json else read_transaction(text)
    app_id = node.check(raw, int(time.time()) if now is None else now)
    return Report({"app_id": str(app_id)}, [f"Admitted, as app id {app_id}."])
