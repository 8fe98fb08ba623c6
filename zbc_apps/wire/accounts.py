"""An account is bytes: an i32 type, then a payload whose length the type fixes."""

from enum import IntEnum

from zbc_apps.errors import InputError, quoted


class AccountType(IntEnum):
    ZBC = 0
    BITCOIN_LEGACY = 1
    EMPTY = 2
    EID = 3
    ETHEREUM = 4
    P2PKH = 5
    P2SH = 6
    P2WPKH = 7
    P2WSH = 8
    TAPROOT = 9
    DATASET = 10
    SOLANA = 11
    POLKADOT = 12
    CARDANO = 13
    XRP = 14
    TRON = 15
    TEZOS = 16

    def account(self, payload: bytes) -> bytes:
        return self.to_bytes(4, "little") + payload


_TYPES_BY_PAYLOAD_SIZE = {0: (2,), 20: (1, 4, 5, 6, 7, 14, 15, 16), 28: (13,), 32: (0, 3, 8, 9, 10, 11, 12)}

ACCOUNT_SIZES = {
    AccountType(number).account(b""): 4 + size for size, numbers in _TYPES_BY_PAYLOAD_SIZE.items() for number in numbers
}
"""An account's whole size, by its first four bytes."""

EMPTY_ACCOUNT = AccountType.EMPTY.account(b"")


def is_account(data: object) -> bool:
    return isinstance(data, bytes) and ACCOUNT_SIZES.get(data[:4]) == len(data)


def check_account(name: str, data: bytes) -> bytes:
    if not is_account(data):
        raise InputError(f"{name} must be an account's typed bytes, not {quoted(data)}")
    return data


def split_account(account: bytes) -> tuple[AccountType, bytes]:
    return AccountType(account[0]), account[4:]
