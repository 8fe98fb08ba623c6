"""`sign`."""

import os
from typing import TYPE_CHECKING, cast

import click

from zbc_apps.chain import values
from zbc_apps.chain.payload import transaction_payload
from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import read_text
from zbc_apps.chain.values import located
from zbc_apps.cli import options
from zbc_apps.cli.nodes import RunningNode
from zbc_apps.cli.options import ledger_option
from zbc_apps.cli.output import Report, reporting, show, wants_json, warn
from zbc_apps.cli.receipts import tell_story
from zbc_apps.errors import AppsError, InputError
from zbc_apps.host.location import Location
from zbc_apps.host.module import Module
from zbc_apps.host.receipts import Receipt
from zbc_apps.node import wallet
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.accounts import AccountType, format_address
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.signatures import Signer, scheme_of
from zbc_apps.wire.text import format_amount, parse_amount
from zbc_apps.wire.transaction import transaction_id

if TYPE_CHECKING:
    from zbc_apps.node.client import Client

_ACCOUNT_TYPES = {kind.name.lower().replace("_", "-"): kind for kind in AccountType if scheme_of(kind)}
_INTERRUPTED = 130


@click.command()
@options.bet_argument
@click.option("--stake", required=True, help=options.STAKE_HELP)
@options.token_option
@options.plays_option
@click.option("--fee", help="In ZBC; by default what the node or the chain asks, if that is at most 1 ZBC.")
@click.option("--key-file", metavar="FILE", help="Holds the key as 64 hex digits. By default it is read from ZBC_KEY.")
@click.option("--account-type", type=click.Choice(list(_ACCOUNT_TYPES), case_sensitive=False), default="zbc")
@click.option("--timestamp", type=options.INTEGER, metavar="UNIX", help="By default now.")
@click.option("--message", help="By default random digits, so that equal bets differ; none with --timestamp.")
@click.option("--genesis", metavar="HASH|CHAIN", help="The chain to sign for: its genesis hash, or its chain file.")
@ledger_option("Or: sign for this ledger's chain.", required=False)
@click.option("--api", metavar="URL", help="Or: sign for this node's chain, and place the bet.")
@click.option("--confirmations", type=click.IntRange(0), default=0, help="With --wait: blocks on top of the draw's.")
@click.option("--wait", is_flag=True, help="With --api: wait for the draw, and print the receipt.")
@click.option("--timeout", type=options.FiniteFloat(0), default=300, show_default=True, help="Seconds to wait.")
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
    confirmations: int,
    wait: bool,
    timeout: float,
) -> Report:
    """Build a signed bet, such as `roulette red --stake 1.5`, and print it as hex. The key is never printed."""
    if wait and api is None:
        raise InputError("--wait needs --api")
    if confirmations and not wait:
        raise InputError("--confirmations goes with --wait")
    key = _read_key(key_file)
    if key.hex() in (message or "").lower():
        raise InputError("--message holds the key, and a bet's message is public")
    signer, terms = Signer(key, _ACCOUNT_TYPES[account_type]), _find_terms(genesis, db, api)
    transaction = wallet.sign_on(
        terms,
        signer,
        " ".join(words),
        stake=parse_amount(stake, token),
        token=token,
        plays=plays,
        fee=None if fee is None else parse_amount(fee),
        timestamp=timestamp,
        message=None if message is None else os.fsencode(message),
    )
    payload = transaction_payload(transaction)
    signed: Json = {
        "app_id": str(transaction_id(sha3(transaction))),
        "address": format_address(signer.account),
        "fee": str(payload["fee"]),
        "transaction_hash": sha3(transaction).hex(),
        "transaction_bytes": transaction.hex(),
        "payload": payload,
    }
    if not wants_json():
        warn(f"The fee is {format_amount(payload['fee'])}.")
    if terms.node is None:
        return Report(signed, [transaction.hex()])
    try:
        return _place(terms.node, transaction, signed, timeout if wait else None, confirmations)
    except AppsError as error:
        return Report(signed, [], error)
    except KeyboardInterrupt:
        stopped = AppsError(f"interrupted. {wallet.how_to_look_up(terms.node, transaction)}")
        raise click.exceptions.Exit(show(Report(signed, [], stopped), wants_json(), _INTERRUPTED)) from None


def _place(node: "Client", transaction: bytes, signed: Json, wait_seconds: float | None, confirmations: int) -> Report:
    duplicate = wallet.place(node, transaction)
    if wait_seconds is None:
        verdict = "The node already has" if duplicate else "The node accepted"
        return Report(signed | {"duplicate": duplicate}, [f"{verdict} bet {signed['app_id']}."])
    app = wallet.wait_for_draw(node, transaction, wait_seconds, confirmations)
    if "receipt_version" in app:
        return Report(app, tell_story(cast("Receipt", app)))
    heading = f"Bet {signed['app_id']} is finished. The node gives no receipt, and has this record of it:"
    return Report(signed | {"app": app}, [heading, *(f"{key}: {value}" for key, value in app.items())])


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


def _find_terms(genesis: str | None, db: Location | None, api: str | None) -> wallet.Terms:
    if [genesis, db, api].count(None) != 2:
        raise InputError("a signature is for one chain: give one of --genesis, --db and --api")
    if api is not None:
        return wallet.terms_of_node(RunningNode(api).client)
    if genesis is None:
        with Module(db) as module:
            return wallet.terms_after(module.genesis, module.tip.height)
    if genesis == "-" or os.path.exists(genesis):
        return wallet.terms_of_file(genesis)
    with located("--genesis is neither a file nor a hash"):
        return wallet.Terms(values.sized_data(32)(genesis), Rules())
