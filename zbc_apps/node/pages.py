"""The explorer's pages for pools, bets and accounts."""

import json
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from zbc_apps import ZBC, AppsError, Bet, ErrorCode, InputError, NotFound, PoolStatus, Reader, Receipt, Status, tools
from zbc_apps.analysis.books import Books
from zbc_apps.node import paging, pictures
from zbc_apps.node.devnet import Node
from zbc_apps.node.inputs import (
    Form,
    TheBookkeeper,
    TheNode,
    read_address,
    read_bet_reference,
    read_hash,
    read_hex,
    read_integer,
)
from zbc_apps.node.keys import TEST_ACCOUNTS
from zbc_apps.node.mempool import Dropped, Waiting
from zbc_apps.node.rendering import redirect, render
from zbc_apps.node.report_pages import coverage
from zbc_apps.node.summary import summarise

_PAGE_SIZE = 25
_MOST_CHARTS = 6

router = APIRouter(include_in_schema=False)


class _BetList:
    """A list of bets, as the address bar filters and pages it."""

    def __init__(self, status: str = "", game: str = "", token: str = "", cursor: str = "", after: str = "") -> None:
        if status and status not in list(Status):
            raise InputError(f"a bet's status is one of {', '.join(Status)}")
        self.filter = paging.Filter(
            None, status or None, game or None, read_integer(token, "a token") if token else None
        )
        self._cursors = cursor or None, after or None

    def values(self, node: Node, reader: Reader, account: bytes | None = None) -> dict[str, Any]:
        _, status, game, token = wanted = self.filter._replace(account=account)
        return {
            "page": paging.page_of(reader, wanted, _PAGE_SIZE, *self._cursors),
            "filters": {"status": status, "game": game, "token": token},
            "paging": paging,
            "games": list(dict.fromkeys(node.rules.games.values())),
            "tokens": [pool.token for pool in pools_in_order(reader)],
            "pruned_below": reader.first_height if reader.is_pruned else None,
        }


BetList = Annotated[_BetList, Depends()]


def pools_in_order(reader: Reader) -> list[PoolStatus]:
    return sorted(reader.pools(), key=lambda pool: pool.token != ZBC)


@router.get("/")
def home(request: Request, node: TheNode, bookkeeper: TheBookkeeper, bets: BetList) -> Response:
    """Any pool can be brought to the front by filtering on its token."""
    with bookkeeper.books() as books:
        reader = books.reader if books.is_level else node.module.read()
        pools = sorted(pools_in_order(reader), key=lambda pool: pool.token != bets.filter.token)
        cards = [(pool, _charts(books, pool)) for pool in pools[:_MOST_CHARTS]]
        covered = coverage(books)
    return render(
        request,
        "home",
        tip=reader.tip,
        trusted=reader.trusted_heights(),
        cards=cards,
        others=pools[_MOST_CHARTS:],
        coverage=covered,
        **bets.values(node, reader),
    )


def _charts(books: Books, pool: PoolStatus) -> dict[str, pictures.Series]:
    if not books.is_level:
        return {}
    lines = zip(("Balance", "Owed"), books.history(pool.token), strict=True)
    return {name: pictures.series(spans, books.height) for name, spans in lines}


@router.get("/bets/{reference}")
def bet_page(request: Request, node: TheNode, reference: str) -> Response:
    key = _by_hash_if_unmined(node, read_bet_reference(reference))
    if isinstance(key, bytes) and (found := node.find(key)) is not None and not isinstance(found, Bet):
        return render(
            request,
            "transaction",
            hash=key.hex(),
            summary=summarise(found.transaction, node.rules) if found.transaction else None,
            dropped=found if isinstance(found, Dropped) else None,
            height=None if isinstance(found, Dropped | Waiting) else found.height,
        )
    receipt = node.module.read().receipt(key)
    return render(request, "bet", receipt=receipt, receipt_json=json.dumps(receipt, indent=1), again=_again(receipt))


def _again(receipt: Receipt) -> dict[str, object]:
    """The place form's fields for the same bet."""
    numbers = {signer.account.hex(): number for number, signer in enumerate(TEST_ACCOUNTS)}
    stake = tools.format_amount(int(receipt["stake"]), int(receipt["token"])).split()[0].replace(",", "")
    return {
        "bet": receipt["bet"],
        "stake": stake,
        "plays": receipt["plays"],
        "token": receipt["token"],
        "account": numbers.get(receipt["account"]),
    }


def _by_hash_if_unmined(node: Node, key: int | bytes) -> int | bytes:
    if isinstance(key, int) and node.mempool and -(2**63) <= key < 2**63:
        return node.mempool.hash_of(key) or key
    return key


@router.get("/accounts/{address}")
def account_page(request: Request, node: TheNode, bookkeeper: TheBookkeeper, address: str, bets: BetList) -> Response:
    account = read_address(address)
    with bookkeeper.books() as books:
        totals, covered = books.account(account), coverage(books)
    reader, balances = node.module.read(), node.balances(account)
    return render(
        request,
        "account",
        account=account,
        is_known=bool(totals) or _is_known(node, reader, account),
        balances=balances and dict(sorted(balances.items(), key=lambda each: each[0] != ZBC)),
        totals=sorted(totals.items(), key=lambda each: each[0] != ZBC),
        coverage=covered,
        **bets.values(node, reader, account),
    )


def _is_known(node: Node, reader: Reader, account: bytes) -> bool:
    return bool(node.balances(account) or next(reader.bets(account), None))


@router.get("/search")
def search(request: Request, node: TheNode, q: str = "") -> Response:
    """Sixty-four hex digits are a transaction hash if the node knows one, and otherwise a key."""
    with suppress(InputError):
        if node.find(transaction_hash := read_hash(q)):
            return redirect(request, f"/bets/{transaction_hash.hex()}")
        if not _is_known(node, node.module.read(), read_address(q)):
            raise NotFound(f"No transaction has the hash {transaction_hash.hex()}, and no account has that key.")
    with suppress(InputError):
        return redirect(request, f"/bets/{read_integer(q, 'an app id')}")
    try:
        tools.parse_address(q)
    except InputError:
        raise NotFound(
            f"“{q[:100]}” is not an app id, a transaction hash or an address with a right checksum."
        ) from None
    return redirect(request, f"/accounts/{tools.format_address(read_address(q))}")


@router.get("/verify")
def verify_form(request: Request) -> Response:
    return render(request, "verify", form={}, verified=None, error=None)


@router.post("/verify")
def verify(request: Request, node: TheNode, form: Form) -> Response:
    try:
        seed = read_hex(form["seed"], 64, "a seed") if form.get("seed", "").strip() else None
        verified = _verify(node, form.get("receipt", "").encode(), seed)
    except AppsError as error:
        return render(request, "verify", 400, form=form, verified=None, error=str(error))
    return render(request, "verify", form=form, verified=verified, error=None)


def _verify(node: Node, stated: bytes, seed: bytes | None) -> tools.Verified:
    """Against the ledger, unless the bet is of another chain or has been pruned."""
    try:
        return tools.verify_receipt(stated, seed, node.module.read().receipt)
    except NotFound as missing:
        verified = tools.verify_receipt(stated, seed)
        if (
            missing.code != ErrorCode.PRUNED
            and verified.receipt["genesis_hash"] == node.module.genesis.genesis_hash.hex()
        ):
            raise NotFound("the receipt names this chain, but this node's ledger has no such bet") from None
        return verified
