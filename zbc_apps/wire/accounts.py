"""An account is bytes: an i32 type, then a payload whose length the type fixes.

As text it is an address, in ZooBC's form or in those of the chains whose keys it accepts.
"""

import base64
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

import base58
from bech32m import codecs as bech32

from zbc_apps.errors import InputError, quoted
from zbc_apps.wire.hashes import blake2b, keccak, sha3
from zbc_apps.wire.text import tidy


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


_LONGEST_TEXT = 256  # base58 takes quadratic time
_ZOOBC_PREFIXES = {"ZBC": AccountType.ZBC, "ZNK": AccountType.ZBC, "ZBS": AccountType.DATASET}
_SEGWIT_TYPES = {(0, 20): AccountType.P2WPKH, (0, 32): AccountType.P2WSH, (1, 32): AccountType.TAPROOT}
_SS58_SHAPE = r"[^\W0]{35,50}"
_CARDANO_HEADER = b"\x61"
_POLKADOT_NETWORK = b"\x00"


class _Base58Check(NamedTuple):
    version: bytes
    alphabet: bytes = base58.BITCOIN_ALPHABET


_BASE58_FORMS = {
    AccountType.P2PKH: _Base58Check(b"\x00"),
    AccountType.P2SH: _Base58Check(b"\x05"),
    AccountType.TRON: _Base58Check(b"\x41"),
    AccountType.XRP: _Base58Check(b"\x00", base58.XRP_ALPHABET),
    AccountType.TEZOS: _Base58Check(b"\x06\xa1\x9f"),
}


def parse_address(text: str, *, check_case: bool = True) -> bytes:
    """The account that an address, or the hex of its typed bytes, names.

    An Ethereum address in mixed case must have the right checksum, unless `check_case` is off.
    """
    account = _parse(text, _FORMS)
    typed = tidy(text)[2:]
    is_mixed = account[0] == AccountType.ETHEREUM and len(typed) == 40 and typed not in (typed.lower(), typed.upper())
    if check_case and is_mixed and typed != format_address(account)[2:]:
        raise InputError(f"{quoted(text)} has a typo: the checksum in its capital letters is wrong")
    return account


def parse_stored_address(text: str) -> bytes:
    """The same, for a stored file, which may have Ethereum's in any case, and SS58 with any byte as its network."""
    return _parse(text, (*_FORMS, (_SS58_SHAPE, lambda typed: _read_ss58(typed, prefix_size=1))))


def _parse(text: str, forms: Iterable[tuple[str, Callable[[str], bytes]]]) -> bytes:
    trimmed = tidy(text)
    for shape, decode in forms if len(trimmed) <= _LONGEST_TEXT else ():
        if re.fullmatch(shape, trimmed):
            with suppress(ValueError, LookupError):
                if is_account(account := decode(trimmed)):
                    return account
    if re.match(r"(?i)addr1[^v]", trimmed):
        raise InputError(
            f"{quoted(text)} is not an address that ZooBC takes. Of Cardano's it takes only a key's enterprise "
            "address, which starts with addr1v, and not a base address, which starts with addr1q"
        )
    raise InputError(f"{quoted(text)} is not an address: its form is unknown or its checksum is wrong")


def format_address(account: bytes) -> str:
    """The account's usual text, or its typed hex if it has none that would read back."""
    kind, payload = split_account(check_account("account", account))
    if kind in _BASE58_FORMS:
        version, alphabet = _BASE58_FORMS[kind]
        return base58.b58encode_check(version + payload, alphabet).decode()
    match kind:
        case AccountType.ZBC:
            return zoobc_text(payload, "ZBC")
        case AccountType.DATASET:
            return zoobc_text(payload, "ZBS")
        case AccountType.ETHEREUM:
            return _ethereum_text(payload)
        case AccountType.P2WPKH | AccountType.P2WSH | AccountType.TAPROOT:
            return str(bech32.encode("bc", int(kind is AccountType.TAPROOT), payload))
        case AccountType.CARDANO:
            groups = bech32.convertbits(_CARDANO_HEADER + payload, 8, 5)
            return str(bech32.bech32_encode("addr", bytes(groups), bech32.Encoding.BECH32))
        case AccountType.POLKADOT:
            return _ss58_text(_POLKADOT_NETWORK + payload)
        case AccountType.SOLANA:
            return base58.b58encode(payload).decode()
    return account.hex()


def zoobc_text(payload: bytes, prefix: str) -> str:
    digits = base64.b32encode(payload + sha3(payload + prefix.encode())[:3]).decode()
    return "_".join([prefix, *(digits[start : start + 8] for start in range(0, 56, 8))])


def _ethereum_text(payload: bytes) -> str:
    """Mixed case carries a checksum (EIP-55)."""
    digits = payload.hex()
    marks = keccak(digits.encode()).hex()
    return "0x" + "".join(d.upper() if mark >= "8" else d for d, mark in zip(digits, marks, strict=False))


def _ss58_text(network_and_key: bytes) -> str:
    return base58.b58encode(network_and_key + blake2b(b"SS58PRE" + network_and_key, 64)[:2]).decode()


def _read_ethereum(text: str) -> bytes:
    return AccountType.ETHEREUM.account(bytes.fromhex(text[2:]))


def _read_zoobc(text: str) -> bytes:
    compact = re.sub(r"[\s_-]", "", text).upper()
    prefix, payload = compact[:3], base64.b32decode(compact[3:])[:32]
    if zoobc_text(payload, prefix).replace("_", "") != compact:
        raise ValueError("wrong checksum")
    return _ZOOBC_PREFIXES[prefix].account(payload)


def _read_segwit(text: str) -> bytes:
    version, program = bech32.decode(text.lower().partition("1")[0], text)
    return _SEGWIT_TYPES[version, len(program)].account(bytes(program))


def _read_cardano(text: str) -> bytes:
    prefix, groups, encoding = bech32.bech32_decode(text)
    data = bytes(bech32.convertbits(groups, 5, 8, False))
    if (prefix, encoding, data[:1]) != ("addr", bech32.Encoding.BECH32, _CARDANO_HEADER):
        raise ValueError("not an enterprise address")
    return AccountType.CARDANO.account(data[1:])


def _base58_reader(kind: AccountType) -> Callable[[str], bytes]:
    version, alphabet = _BASE58_FORMS[kind]

    def read(text: str) -> bytes:
        data = base58.b58decode_check(text, alphabet)
        if not data.startswith(version):
            raise ValueError("wrong version")
        return kind.account(data[len(version) :])

    return read


def _read_ss58(text: str, prefix_size: int | None = None) -> bytes:
    """The network is one byte under 64, or two bytes whose first is from 64 to 127."""
    data = base58.b58decode(text)
    size = prefix_size or {0: 1, 1: 2}[data[0] // 64]
    if _ss58_text(data[: size + 32]) != text:
        raise ValueError("wrong checksum")
    return AccountType.POLKADOT.account(data[size : size + 32])


def _read_hex(text: str) -> bytes:
    data = bytes.fromhex(text.lower().removeprefix("0x"))
    return data if is_account(data) else AccountType.ZBC.account(data)


# The first form that fits and decodes wins, so the order matters.
_FORMS: tuple[tuple[str, Callable[[str], bytes]], ...] = (
    (r"0[xX][0-9a-fA-F]{40}", _read_ethereum),
    (r"[zZ][0-9a-zA-Z\s_-]+", _read_zoobc),
    (r"(?i)(bc|tb|bcrt)1\w+", _read_segwit),
    (r"1\w{25,34}", _base58_reader(AccountType.P2PKH)),
    (r"3\w{25,34}", _base58_reader(AccountType.P2SH)),
    (r"(?i)addr1\w+", _read_cardano),
    (r"T\w{33}", _base58_reader(AccountType.TRON)),
    (r"r\w{24,34}", _base58_reader(AccountType.XRP)),
    (r"tz1\w+", _base58_reader(AccountType.TEZOS)),
    (_SS58_SHAPE, _read_ss58),
    (r"\w{32,44}", lambda text: AccountType.SOLANA.account(base58.b58decode(text))),
    (r"(0[xX])?[0-9a-fA-F]+", _read_hex),
)
