"""What a transaction asks for, in words, for one that has no receipt."""

from typing import NamedTuple

from zbc_apps import Rules
from zbc_apps.consensus.validator import Candidate, inspect, trust_signature
from zbc_apps.games.tickets import read_ticket
from zbc_apps.node.transfers import read_transfer
from zbc_apps.wire.address import format_address
from zbc_apps.wire.amounts import format_amount
from zbc_apps.wire.transaction import parse_head


class Summary(NamedTuple):
    title: str
    text: str
    account: bytes
    """The bettor, or a transfer's recipient."""
    app_id: int | None


def summarise(transaction: bytes, rules: Rules) -> Summary:
    """The node has admitted it, so it is a bet or a transfer."""
    if not isinstance(bet := inspect(transaction, rules.games, trust_signature), Candidate):
        sender, recipient, amount, _ = read_transfer(parse_head(transaction)[0])
        return Summary("Transfer", f"{format_amount(amount)} from {format_address(sender)} to", recipient, None)
    ticket = read_ticket(bet.game, bet.params)
    title = bet.game if ticket is None else ticket.name + (f", {ticket.plays} plays" if ticket.plays > 1 else "")
    return Summary(title.capitalize(), f"A stake of {format_amount(bet.stake, bet.token)} by", bet.sender, bet.app_id)
