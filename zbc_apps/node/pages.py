"""The explorer's pages for what the ledger holds. Their totals come from the books, and never the history."""

import heapq
import json
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response

from zbc_apps.analysis.asking import Source
from zbc_apps.analysis.queries import StatementQuery
from zbc_apps.analysis.stats import stats_by_game
from zbc_apps.chain.values import Fields, sized_data
from zbc_apps.chain.verify import Verified, verify_receipt
from zbc_apps.consensus.loss_limit import period_start
from zbc_apps.consensus.validator import Candidate, inspect, trust_signature
from zbc_apps.errors import AppsError, ErrorCode, InputError, NotFound
from zbc_apps.games.tickets import read_ticket
from zbc_apps.host.bets import Bet
from zbc_apps.host.reader import Reader
from zbc_apps.host.receipts import Receipt, block_times
from zbc_apps.node import query_routes
from zbc_apps.node.devnet import TEST_ACCOUNTS
from zbc_apps.node.inputs import Form, TheNode, read_address, read_bet_reference, read_integer
from zbc_apps.node.mempool import Dropped, Waiting
from zbc_apps.node.rendering import Series, redirect, render, series
from zbc_apps.node.transfers import Transfer, read_transfer
from zbc_apps.node.view import FullNode, Node
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.accounts import format_address
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import ZBC
from zbc_apps.wire.text import format_amount
from zbc_apps.wire.transaction import parse_head

_FILTERS = ("status", "game", "token", "account", "producer")
_PAGE_SIZE = 25
_MOST_CHARTS = 6
_BLOCKS_FOR_A_PACE = 100
_PERIODS_PER_PAGE = 31
_MOST_PRODUCERS = 200

router = APIRouter()


def _bet_list(request: Request, node: Node, reader: Reader, account: bytes | None = None) -> dict[str, Any]:
    """A list of bets, as the address bar filters and pages it. A filter that is left blank is none."""
    typed = {key: request.query_params.get(key) or None for key in _FILTERS}
    wanted, cursors = query_routes.PageQuery.read(Fields(typed)), map(request.query_params.get, ("cursor", "after"))
    return {
        "page": query_routes.page_of(reader, replace(wanted, account=account or wanted.account), _PAGE_SIZE, *cursors),
        "wanted": wanted,
        "filters": typed | {"status": wanted.status, "game": wanted.game, "token": wanted.token},
        "paging": query_routes,
        "games": list(dict.fromkeys(node.rules.games.values())),
        "tokens": reader.books.tokens(),
    }


@router.get("/")
def home(request: Request, node: TheNode) -> Response:
    """Any pool can be brought to the front by filtering on its token."""
    reader = node.module.read()
    bets = _bet_list(request, node, reader)
    pools = sorted(reader.pools(), key=lambda pool: (pool.token != bets["wanted"].token, pool.token != ZBC))
    return render(
        request,
        "home",
        tip=reader.tip,
        trusted=reader.trusted_heights(),
        cards=[(pool, *_charts(reader, pool.token)) for pool in pools[:_MOST_CHARTS]],
        period_end=period_end(node, reader),
        others=pools[_MOST_CHARTS:],
        **bets,
    )


def period_end(node: Node, reader: Reader) -> tuple[int, int | None]:
    """The last block of the loss limit's period, and its likely time, at the pace of the latest blocks."""
    genesis, tip = node.module.genesis, reader.tip
    window, period = genesis.rules.envelope_window, period_start(genesis, tip.height + 1)
    starts = (period - period % window + window, *(each.height for each in genesis.upgrades if each.height > period))
    last = min(height for height in starts if period_start(genesis, height) == height) - 1
    if (earlier := max(reader.first_height + 1, tip.height - _BLOCKS_FOR_A_PACE)) >= tip.height:
        return last, None
    seconds = tip.timestamp - reader.tip_at(earlier).timestamp
    return last, tip.timestamp + (last - tip.height) * seconds // (tip.height - earlier)


def _charts(reader: Reader, token: int) -> tuple[dict[str, Series], int]:
    points, by_block_from = reader.books.trend(token)
    balances, debts = [(at, balance) for at, balance, _ in points], [(at, owed) for at, _, owed in points]
    return {"Balance": series(balances), "Owed": series(debts)}, by_block_from


@router.get("/bets/{reference}")
def bet_page(request: Request, node: TheNode, reference: str) -> Response:
    key = read_bet_reference(reference)
    if isinstance(key, int) and isinstance(node, FullNode) and -(2**63) <= key < 2**63:
        key = node.mempool.hash_of(key) or key  # an unmined bet is found only by its hash
    if isinstance(key, bytes) and (found := node.find(key)) is not None and not isinstance(found, Bet):
        return render(
            request,
            "transaction",
            hash=key.hex(),
            summary=_summarise(found.transaction, node.rules) if found.transaction else None,
            dropped=found if isinstance(found, Dropped) else None,
            height=None if isinstance(found, Dropped | Waiting) else found.height,
        )
    receipt = (reader := node.module.read()).receipt(key)
    times = block_times(receipt, lambda height: reader.tip_at(height).timestamp)
    as_json = json.dumps(receipt, indent=1)
    return render(request, "bet", receipt=receipt, receipt_json=as_json, again=_again(receipt), times=times)


class Summary(NamedTuple):
    """What a transaction asks for, in words, for one that has no receipt."""

    title: str
    text: str
    account: bytes
    """The bettor, or a transfer's recipient."""
    app_id: int | None


def _summarise(transaction: bytes, rules: Rules) -> Summary:
    """The node has admitted it, so it is a bet or a transfer."""
    if not isinstance(bet := inspect(transaction, rules.games, trust_signature), Candidate):
        sender, recipient, amount, _ = read_transfer(parse_head(transaction)[0])
        return Summary("Transfer", f"{format_amount(amount)} from {format_address(sender)} to", recipient, None)
    ticket = read_ticket(bet.game, bet.params)
    title = bet.game if ticket is None else ticket.name + (f", {ticket.plays} plays" if ticket.plays > 1 else "")
    return Summary(title.capitalize(), f"A stake of {format_amount(bet.stake, bet.token)} by", bet.sender, bet.app_id)


def _again(receipt: Receipt) -> dict[str, object]:
    """The place form's fields for the same bet."""
    numbers = {signer.account.hex(): number for number, signer in enumerate(TEST_ACCOUNTS)}
    stake = format_amount(int(receipt["stake"]), int(receipt["token"])).split()[0].replace(",", "")
    return {
        "bet": receipt["bet"],
        "stake": stake,
        "plays": receipt["plays"],
        "token": receipt["token"],
        "account": numbers.get(receipt["account"]),
    }


@router.get("/accounts/{address}")
def account_page(request: Request, node: TheNode, address: str) -> Response:
    account, reader = read_address(address), node.module.read()
    standings, balances = reader.books.account(account), node.balances(account)
    return render(
        request,
        "account",
        account=account,
        is_known=bool(standings) or _is_known(node, reader, account),
        balances=balances and dict(sorted(balances.items(), key=lambda each: each[0] != ZBC)),
        standings=standings,
        transfers=_transfers(node, account),
        first=reader.books.first_height,
        tip=reader.tip,
        **_bet_list(request, node, reader, account),
    )


def _transfers(node: Node, account: bytes) -> list[tuple[str, int, Transfer]]:
    """The latest, each with its hash and height."""
    mined = (each for each in (node.bank.transfers() if node.bank else ()) if account in each.transaction)
    latest = heapq.nlargest(_PAGE_SIZE, mined, key=lambda each: (each.height, each.position))
    read = ((sha3(data).hex(), height, read_transfer(parse_head(data)[0])) for data, height, _ in latest)
    return [each for each in read if account in (each[2].sender, each[2].recipient)]


def _is_known(node: Node, reader: Reader, account: bytes) -> bool:
    return bool(node.balances(account) or next(reader.bets(account), None))


@router.get("/house")
def house_page(request: Request, node: TheNode, token: str = "", by: str = "day", page: str = "0") -> Response:
    reader, start = node.module.read(), max(0, read_integer(page, "page")) * _PERIODS_PER_PAGE
    tokens = reader.books.tokens()
    shown = read_integer(token, "token") if token else next(iter(tokens), ZBC)
    by_game, statement = stats_by_game(reader.books), StatementQuery(by=by, token=shown).answer(Source(node.module))
    return render(
        request,
        "house",
        first=reader.books.first_height,
        tip=reader.tip,
        tokens=tokens,
        token=shown,
        totals=[row for row in by_game["totals"] if row["token"] == str(shown)],
        games=[row for row in by_game["stats"] if row["token"] == str(shown)],
        statement=statement,
        rows=statement["rows"][::-1][start : start + _PERIODS_PER_PAGE],
        page=start // _PERIODS_PER_PAGE,
        has_older=len(statement["rows"]) > start + _PERIODS_PER_PAGE,
    )


@router.get("/producers")
def producers_page(request: Request, node: TheNode) -> Response:
    (watch := node.watch).catch_up()
    last, report = watch.report or (watch.height, None)
    first, tip = watch.first_height, node.module.tip
    return render(request, "producers", first=first, tip=tip, last=last, report=report, most=_MOST_PRODUCERS)


@router.get("/search")
def search(request: Request, node: TheNode, q: str = "") -> Response:
    """Sixty-four hex digits are a transaction hash if the node knows one, and otherwise a key."""
    with suppress(InputError):
        if isinstance(key := read_bet_reference(q), int):
            return redirect(request, f"/bets/{key}")
        if node.find(key):
            return redirect(request, f"/bets/{key.hex()}")
        if not _is_known(node, node.module.read(), read_address(q)):
            raise NotFound(f"No transaction has the hash {key.hex()}, and no account has that key.")
    with suppress(InputError):
        return redirect(request, f"/accounts/{format_address(read_address(q))}")
    raise NotFound(f"“{q[:100]}” is not an app id, a transaction hash or an address with a right checksum.")


@router.get("/verify")
def verify_form(request: Request) -> Response:
    return render(request, "verify", form={}, verified=None, error=None)


@router.post("/verify")
def verify(request: Request, node: TheNode, form: Form) -> Response:
    try:
        seed = Fields(form).get("seed", sized_data(64)) if form.get("seed", "").strip() else None
        verified = _verify(node, form.get("receipt", "").encode(), seed)
    except AppsError as error:
        return render(request, "verify", 400, form=form, verified=None, error=str(error))
    return render(request, "verify", form=form, verified=verified, error=None)


def _verify(node: Node, stated: bytes, seed: bytes | None) -> Verified:
    """Against the ledger, unless the bet is of another chain or has been pruned. The page says what confirmed it."""
    try:
        return verify_receipt(stated, seed, node.module.read().receipt, trust=True)
    except NotFound as missing:
        verified = verify_receipt(stated, seed, trust=True)
        is_of_this_chain = verified.receipt["genesis_hash"] == node.module.genesis.genesis_hash.hex()
        if is_of_this_chain and missing.code != ErrorCode.PRUNED:
            raise NotFound("the receipt names this chain, but this node's ledger has no such bet") from None
        return verified
