"""The envelopes: the choices for what limits a block's payouts. `consensus/envelope.py` applies them."""

from enum import StrEnum
from typing import Self


class Envelope(StrEnum):
    """Each row has a name, whether it spends only the window's stakes, whether it deducts the window's payments,
    and the reason that a receipt gives for a debt.
    """

    GROSS = "gross", True, False, "the gross envelope lets a block pay only as much as was staked in the window"
    NET = (
        "net",
        True,
        True,
        "the net envelope lets a block pay only the window's stakes less what was paid against them",
    )
    NONE = "none", False, False, "a block can pay only what the pool holds"

    spends_only_stakes: bool
    deducts_payments: bool
    explanation: str

    def __new__(cls, name: str, spends_only_stakes: bool, deducts_payments: bool, explanation: str) -> Self:
        row = str.__new__(cls, name)
        row._value_ = name
        row.spends_only_stakes, row.deducts_payments, row.explanation = (
            spends_only_stakes,
            deducts_payments,
            explanation,
        )
        return row


ENVELOPES = {envelope.value: envelope for envelope in Envelope}
