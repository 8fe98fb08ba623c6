"""The public surface beyond the host's API: what wallets, explorers, devnets and tests need."""

from zbc_apps.analysis.fairness import FairnessJson, fairness
from zbc_apps.analysis.odds import OddsJson, bet_names, bet_odds
from zbc_apps.analysis.stats import StatsJson, bet_stats
from zbc_apps.chain.chain_files import chain_lines
from zbc_apps.chain.payload import Payload, parse_payload, transaction_payload
from zbc_apps.chain.replies import (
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
from zbc_apps.chain.signing import Producer, sign_bet
from zbc_apps.chain.verify import Verified, verify_receipt
from zbc_apps.node.transfers import Transfer, check_transfer, is_transfer, sign_transfer
from zbc_apps.wire.accounts import AccountType, format_address, parse_address
from zbc_apps.wire.signatures import Signer
from zbc_apps.wire.text import format_amount, format_time, format_token, parse_amount, parse_day
from zbc_apps.wire.vrf import proved_seed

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
    "Transfer",
    "Verified",
    "audit_json",
    "bet_json",
    "bet_names",
    "bet_odds",
    "bet_stats",
    "chain_lines",
    "check_transfer",
    "coverage_json",
    "fairness",
    "format_address",
    "format_amount",
    "format_time",
    "format_token",
    "is_transfer",
    "parse_address",
    "parse_amount",
    "parse_day",
    "parse_payload",
    "pools_json",
    "proved_seed",
    "quote_json",
    "sign_bet",
    "sign_transfer",
    "transaction_payload",
    "verify_receipt",
]
