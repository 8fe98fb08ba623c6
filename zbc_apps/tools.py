"""The public surface beyond the host's API: what wallets, explorers, devnets and tests need."""

from zbc_apps.analysis.fairness import FairnessJson, fairness
from zbc_apps.analysis.stats import StatsJson, bet_stats
from zbc_apps.conformance.receipts import Verified, verify_receipt
from zbc_apps.crypto.signatures import Signer
from zbc_apps.devnet.signing import Producer, sign_bet
from zbc_apps.devnet.transfers import sign_transfer
from zbc_apps.formats.chain_files import chain_lines
from zbc_apps.formats.payload import Payload, parse_payload, transaction_payload
from zbc_apps.formats.replies import (
    AuditJson,
    BetJson,
    CoverageJson,
    PoolsJson,
    QuoteJson,
    audit_json,
    bet_json,
    coverage_json,
    pools_json,
    quote_json,
)
from zbc_apps.odds.exact import OddsJson, bet_names, bet_odds
from zbc_apps.primitives.amounts import format_amount, format_token, parse_amount
from zbc_apps.primitives.dates import format_time, parse_day
from zbc_apps.wire.accounts import AccountType
from zbc_apps.wire.address import format_address, parse_address

__all__ = [
    "AccountType",
    "AuditJson",
    "BetJson",
    "CoverageJson",
    "FairnessJson",
    "OddsJson",
    "Payload",
    "PoolsJson",
    "Producer",
    "QuoteJson",
    "Signer",
    "StatsJson",
    "Verified",
    "audit_json",
    "bet_json",
    "bet_names",
    "bet_odds",
    "bet_stats",
    "chain_lines",
    "coverage_json",
    "fairness",
    "format_address",
    "format_amount",
    "format_time",
    "format_token",
    "parse_address",
    "parse_amount",
    "parse_day",
    "parse_payload",
    "pools_json",
    "quote_json",
    "sign_bet",
    "sign_transfer",
    "transaction_payload",
    "verify_receipt",
]
