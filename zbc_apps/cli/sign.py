"""`sign`."""

import os
import secrets
import time
from typing import NamedTuple, cast

import click

from zbc_apps.chain import values
from zbc_apps.chain.chain_files import read_genesis
from zbc_apps.chain.chain_records import read_rules
from zbc_apps.chain.parsed import located
from zbc_apps.chain.payload import transaction_payload
from zbc_apps.chain.replies import Json
from zbc_apps.chain.signing import sign_bet
from zbc_apps.chain.source import read_text
from zbc_apps.chain.values import Fields
from zbc_apps.cli import options
from zbc_apps.cli.api import Api
from zbc_apps.cli.nodes import ledger_option
from zbc_apps.cli.output import Report, reporting
from zbc_apps.cli.story import tell_story
from zbc_apps.errors import ErrorCode, InputError, LedgerBusy, Refused
from zbc_apps.host.location import Location
from zbc_apps.host.module import Module
from zbc_apps.host.receipts import Receipt
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.accounts import AccountType
from zbc_apps.wire.address import format_address
from zbc_apps.wire.amounts import parse_amount
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.integers import MAX
from zbc_apps.wire.signatures import Signer, scheme_of
from zbc_apps.wire.transaction import transaction_id

_ACCOUNT_TYPES = {kind.name.lower().replace("_", "-"): kind for kind in AccountType if scheme_of(kind)}
_POLL_SECONDS = 0.25


class _Chain(NamedTuple):
    genesis_hash: bytes
    rules: Rules
    earliest_time: int = 0


@click.command()
@options.bet_argument
@click.option("--stake", required=True, help=options.STAKE_HELP)
@options.token_option
@options.plays_option
@click.option("--fee", help="In ZBC; by default the chain's minimum.")
@click.option("--key-file", metavar="FILE", help="Holds the key as 64 hex digits. By default it is read from ZBC_KEY.")
@click.option("--account-type", type=click.Choice(list(_ACCOUNT_TYPES), case_sensitive=False), default="zbc")
@click.option("--timestamp", type=options.INTEGER, metavar="UNIX", help="By default now.")
@click.option("--message", help="By default random digits, so that equal bets differ; none with --timestamp.")
@click.option("--genesis", metavar="HASH|CHAIN", help="The chain to sign for: its genesis hash, or its chain file.")
@ledger_option("Or: sign for this ledger's chain.", required=False)
@click.option("--api", metavar="URL", help="Or: sign for this node's chain, and place the bet.")
@click.option("--wait", is_flag=True, help="With --api: wait for the draw, and print the receipt.")
@click.option("--timeout", type=click.FloatRange(0), default=300, show_default=True, help="Seconds to wait.")
@reporting
def sign(
    words: tuple[str, ...],
    stake: str,
    token: int,
    plays: int,
    fee: str | None,
    key_file: str | None,
    account_type: str,
    timestamp: int | None,
    message: str | None,
    genesis: str | None,
    db: Location | None,
    api: str | None,
    wait: bool,
    timeout: float,
) -> Report:
    """Build a signed bet, such as `roulette red --stake 1.5`, and print it as hex. The key is never printed."""
    if wait and api is None:
        raise InputError("--wait needs --api")
    signer = Signer(_read_key(key_file), _ACCOUNT_TYPES[account_type])
    chain = _find_chain(genesis, db, api)
    if message is None:
        message = secrets.token_hex(4) if timestamp is None else ""
    transaction = sign_bet(
        signer,
        chain.genesis_hash,
        " ".join(words),
        stake=parse_amount(stake, token),
        timestamp=max(int(time.time()), chain.earliest_time) if timestamp is None else timestamp,
        token=token,
        plays=plays,
        fee=None if fee is None else parse_amount(fee),
        message=os.fsencode(message),
        rules=chain.rules,
    )
    signed: Json = {
        "app_id": str(transaction_id(sha3(transaction))),
        "address": format_address(signer.account),
        "transaction_hash": sha3(transaction).hex(),
        "transaction_bytes": transaction.hex(),
        "payload": transaction_payload(transaction),
    }
    if api is None:
        return Report(signed, [transaction.hex()])
    duplicate = bool(Api(api).post("transactions", signed["payload"]).get("duplicate"))
    if wait:
        receipt = _wait_for_draw(Api(api), signed["transaction_hash"], timeout)
        return Report(receipt, tell_story(cast("Receipt", receipt)))
    verdict = "The node already has" if duplicate else "The node accepted"
    return Report(signed | {"duplicate": duplicate}, [f"{verdict} bet {signed['app_id']}."])


def _read_key(key_file: str | None) -> bytes:
    """No message here quotes its input: someone may have put the key where its file's name goes."""
    try:
        text = os.environ.get("ZBC_KEY", "") if key_file is None else read_text(key_file, limit=4096)
    except InputError:
        raise InputError("--key-file cannot be read; it takes the name of a small file that holds the key") from None
    if not text.strip():
        raise InputError("no key: set ZBC_KEY to 64 hex digits, or give --key-file")
    try:
        return values.sized_data(32)(text)
    except InputError:
        raise InputError("the key must be 64 hex digits") from None


def _find_chain(genesis: str | None, db: Location | None, api: str | None) -> _Chain:
    if [genesis, db, api].count(None) != 2:
        raise InputError("a signature is for one chain: give one of --genesis, --db and --api")
    if api is not None:
        with located(api):
            info, latest = Fields(Api(api).get("node/info")), Fields(Api(api).get("blocks/latest"))
            # Only `zbc-apps serve` gives these.
            rules = read_rules({name: info.values.get(name) for name in ("min_fee", "extra_games", "plugin_games")})
            return _Chain(info.get("genesis_hash", values.sized_data(32)), rules, latest.get("timestamp", values.int64))
    if genesis is None:
        with Module(db) as module:
            return _Chain(module.genesis.genesis_hash, module.genesis.rules_at(module.tip.height + 1))
    if genesis == "-" or os.path.exists(genesis):
        record = read_genesis(genesis)
        return _Chain(record.genesis_hash, record.rules_at(MAX))
    with located("--genesis is neither a file nor a hash"):
        return _Chain(values.sized_data(32)(genesis), Rules())


def _wait_for_draw(api: Api, transaction_hash: str, timeout: float) -> Json:
    deadline = time.monotonic() + timeout
    while True:
        status = api.get(f"transactions/{transaction_hash}/status")
        if status.get("status") == "dropped":
            raise Refused(
                f"the node dropped the bet: {status.get('message')}", code=status.get("reason") or ErrorCode.REJECTED
            )
        if (
            status.get("status") == "confirmed"
            and (receipt := api.get(f"apps/{transaction_hash}"))["status"] != "pending"
        ):
            return receipt
        if time.monotonic() >= deadline:
            raise LedgerBusy(
                f"the bet is placed and not yet drawn; ask later with `zbc-apps bet {transaction_hash} --api URL`"
            )
        time.sleep(_POLL_SECONDS)
