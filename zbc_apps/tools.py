"""The public surface beyond the host's API: what wallets, explorers, devnets and tests need."""

from zbc_apps.conformance.receipts import Verified, verify_receipt
from zbc_apps.crypto.signatures import Signer
from zbc_apps.devnet.signing import Producer, sign_bet
from zbc_apps.formats.chain_files import chain_lines
from zbc_apps.formats.payload import Payload, parse_payload, transaction_payload
from zbc_apps.formats.replies import BetJson, PoolsJson, QuoteJson, bet_json, pools_json, quote_json
from zbc_apps.odds.exact import OddsJson, bet_names, bet_odds
from zbc_apps.primitives.amounts import format_amount, format_token, parse_amount
from zbc_apps.wire.accounts import AccountType
from zbc_apps.wire.address import format_address, parse_address

__all__ = [
    "AccountType",
    "BetJson",
    "OddsJson",
    "Payload",
    "PoolsJson",
    "Producer",
    "QuoteJson",
    "Signer",
    "Verified",
    "bet_json",
    "bet_names",
    "bet_odds",
    "chain_lines",
    "format_address",
    "format_amount",
    "format_token",
    "parse_address",
    "parse_amount",
    "parse_payload",
    "pools_json",
    "quote_json",
    "sign_bet",
    "transaction_payload",
    "verify_receipt",
]
