"""The list of what else reached the pools, which no table of a node holds."""

from collections import defaultdict

from zbc_apps.chain import values
from zbc_apps.chain.parsed import located
from zbc_apps.chain.tables import read_rows
from zbc_apps.chain.values import Fields
from zbc_apps.errors import InputError
from zbc_apps.protocol.blocks import Deposit
from zbc_apps.wire.amounts import ZBC
from zbc_apps.wire.integers import check_integer


def read_deposits(path: str) -> dict[int, list[Deposit]]:
    """By height, from any table with the columns `height`, `amount` in atomic units, and perhaps `token`."""
    deposits, header = defaultdict(list), None
    with located(path):
        for line, cells, _ in read_rows(path):
            if {"height", "amount"} <= set(names := [cell.lower() for cell in cells]):
                header = names
            elif header is not None:
                with located(f"line {line}"):
                    if any(cells[len(header) :]):
                        raise InputError("it has more cells than the header")
                    row = Fields({name: cell for name, cell in zip(header, cells, strict=False) if cell})
                    amount = check_integer("amount", row.get("amount", values.integer), 1)
                    token = row.get("token", values.int64) if "token" in header else ZBC
                    deposits[row.get("height", values.int64)].append(Deposit(token, amount))
        if header is None:
            raise InputError("it needs the columns height, token and amount")
    return dict(deposits)
