"""What a host tells the module about a block."""

from collections.abc import Sequence
from dataclasses import dataclass

from zbc_apps.errors import InputError
from zbc_apps.wire.accounts import check_account
from zbc_apps.wire.primitives import check_integer


def check_bytes(name: str, value: object, *sizes: int) -> None:
    if not isinstance(value, bytes):
        raise InputError(f"{name} must be bytes, not {type(value).__name__}")
    if sizes and len(value) not in sizes:
        raise InputError(f"{name} must be {' or '.join(map(str, sizes))} bytes, not {len(value)}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Header:
    height: int
    hash: bytes = b""
    """The host's, and opaque here. A producer, which has none yet, gives it to `Draft.end`."""
    previous_hash: bytes
    timestamp: int
    seed: bytes
    """The output of `proof`: 64 bytes."""
    proof: bytes | None
    """A VRF proof over the previous seed. It may be None only in a trusted block."""
    producer_key: bytes
    producer_owner: bytes
    """The account that owns the producing node. Its bets are not drawn in this block."""

    def __post_init__(self) -> None:
        check_integer("height", self.height)
        check_integer("timestamp", self.timestamp)
        if self.hash != b"":
            check_bytes("hash", self.hash, 32)
        check_bytes("previous_hash", self.previous_hash, 32)
        check_bytes("producer_key", self.producer_key, 32)
        check_account("producer_owner", self.producer_owner)
        # Wrong sizes of these two make an invalid block, not bad input.
        check_bytes("seed", self.seed)
        check_bytes("proof", self.proof or b"")


@dataclass(frozen=True, slots=True)
class Deposit:
    """What the host adds to a token's pool."""

    token: int
    amount: int

    def __post_init__(self) -> None:
        check_integer("a deposit's token", self.token)
        if type(self.amount) is not int:
            raise InputError("a deposit's amount must be an integer")


@dataclass(frozen=True, slots=True)
class Block:
    header: Header
    transactions: Sequence[bytes] = ()
    deposits: Sequence[Deposit] = ()
