"""The shape of a receipt. Bytes are hex, and ids, tokens and amounts are decimal strings."""

from typing import NotRequired, TypedDict

from zbc_apps.games.game import Outcome


class Placement(TypedDict):
    height: int
    timestamp: int


class Play(TypedDict):
    word: str
    outcome: Outcome
    text: str
    winnings: str


class DrawSteps(TypedDict):
    seed: str
    hashed_bytes: str
    r: str
    play_stake: str
    plays: list[Play]


class Draw(DrawSteps):
    height: int
    previous_seed: str
    proof: str | None
    producer_key: str
    producer_owner: str


class Payment(TypedDict):
    height: int
    amount: str


class Receipt(TypedDict):
    receipt_version: int
    app_id: str
    status: str
    """A `Status`."""
    reason: str | None
    """A no-op's code."""
    game: str
    bet: str | None
    plays: int | None
    token: str
    stake: str
    fee: str
    winnings: str
    paid: str
    owed: str
    account: str
    address: str
    genesis_hash: str
    resolve_delay: int
    app_type: int
    transaction: str
    transaction_hash: str
    placed: Placement
    deferrals: list[int]
    draw: Draw | None
    instalments: list[Payment]
    fingerprint: NotRequired[str]
    """That of the game, if it is a plug-in."""
    note: NotRequired[str | None]
    """Why the bet stands as it does. It is the one field that `verify_receipt` does not check."""
