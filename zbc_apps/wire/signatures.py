"""Which account type signs by which scheme."""

from functools import cache

from zbc_apps.errors import InputError
from zbc_apps.wire.accounts import AccountType
from zbc_apps.wire.curve25519 import ED25519, HashedEd25519, Sr25519
from zbc_apps.wire.scheme import Scheme


@cache
def scheme_of(account_type: int) -> Scheme | None:
    """None for the types that cannot sign."""
    match account_type:
        case AccountType.ZBC | AccountType.SOLANA:
            return ED25519
        case AccountType.CARDANO:
            return HashedEd25519(28)
        case AccountType.TEZOS:
            return HashedEd25519(20)
        case AccountType.POLKADOT:
            return Sr25519()

    from zbc_apps.wire import secp256k1  # slow to load, and most commands never need it

    match account_type:
        case AccountType.ETHEREUM | AccountType.TRON:
            return secp256k1.Ethereum()
        case AccountType.BITCOIN_LEGACY | AccountType.P2PKH | AccountType.P2WPKH | AccountType.XRP:
            return secp256k1.Bitcoin()
        case AccountType.P2SH:
            return secp256k1.BitcoinScriptHash()
        case AccountType.TAPROOT:
            return secp256k1.Taproot()
    return None


def verify_signature(account: bytes, digest: bytes, signature: bytes) -> bool:
    scheme = scheme_of(account[0])
    return scheme is not None and scheme.verify(account[4:], digest, signature)


class Signer:
    """A 32-byte private key under one account type. No message or `repr` shows the key."""

    def __init__(self, key: bytes, account_type: AccountType = AccountType.ZBC) -> None:
        scheme = scheme_of(account_type)
        if scheme is None:
            raise InputError(f"accounts of type {account_type} cannot sign")
        if len(key) != 32:
            raise InputError("a private key is 32 bytes (64 hex digits)")
        try:
            self.account = AccountType(account_type).account(scheme.payload(key))
        except ValueError:
            raise InputError("the key is outside the range of secp256k1 private keys") from None
        self._scheme = scheme
        self._key = key

    def sign(self, digest: bytes) -> bytes:
        return self._scheme.sign(self._key, digest)
