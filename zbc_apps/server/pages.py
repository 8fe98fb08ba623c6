"""The explorer. Pages are rendered here, escape everything, and run no script."""

import json
import secrets
from contextlib import suppress
from fractions import Fraction
from functools import cache
from itertools import groupby, islice

import jinja2
from fastapi import APIRouter
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from zbc_apps import ZBC, AppsError, Bet, InputError, NotFound, PoolStatus, Reader, tools
from zbc_apps.devnet.keys import TEST_ACCOUNTS
from zbc_apps.devnet.mempool import Dropped
from zbc_apps.devnet.node import Node
from zbc_apps.server import pictures
from zbc_apps.server.inputs import Cursor, Form, TheNode, read_bet_reference, read_hash, read_hex, read_integer

_PAGE_SIZE = 25
_CHART_BLOCKS = 200
_MOST_CHARTS = 6

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("zbc_apps.server"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
_templates.globals["pictures"] = pictures
_templates.filters.update(
    money=lambda amount, token=ZBC: tools.format_amount(int(amount), int(token)),
    token=lambda token: tools.format_token(int(token)),
    address=tools.format_address,
    number=lambda fraction: float(Fraction(fraction)),
    percent=lambda fraction, digits=2: f"{float(Fraction(fraction)):.{digits}%}",
)

router = APIRouter(include_in_schema=False)


def render(node: Node, template: str, status: int = 200, **values: object) -> HTMLResponse:
    page = _templates.get_template(f"{template}.html").render(read_only=node.mempool is None, **values)
    return HTMLResponse(page.encode(errors="replace"), status)


@router.get("/")
def home(node: TheNode, cursor: Cursor = None) -> Response:
    reader = node.module.read()
    pools = sorted(reader.pools(), key=lambda pool: pool.token != ZBC)
    return render(
        node,
        "home",
        tip=reader.tip,
        trusted=reader.trusted_heights(),
        pools=[(pool, _chart(reader, pool) if index < _MOST_CHARTS else None) for index, pool in enumerate(pools)],
        page=node.page(None, None, None, cursor, _PAGE_SIZE),
    )


def _chart(reader: Reader, pool: PoolStatus) -> dict[str, object]:
    history = list(islice(reader.pool_history(pool.token), _CHART_BLOCKS))
    heights, balances, debts = zip(*reversed(history), strict=True)
    lines = {"Balance": pictures.series(balances), "Owed": pictures.series(debts, from_zero=True)}
    return {"first": heights[0], "last": heights[-1], "lines": lines}


@router.get("/bets/{reference}")
def bet_page(node: TheNode, reference: str) -> Response:
    key = read_bet_reference(reference)
    if isinstance(key, bytes) and (found := node.find(key)) is not None and not isinstance(found, Bet):
        return render(node, "unmined", hash=key.hex(), dropped=found if isinstance(found, Dropped) else None)
    receipt = node.module.read().receipt(key)
    return render(node, "bet", receipt=receipt, receipt_json=json.dumps(receipt, indent=1))


@router.get("/accounts/{address}")
def account_page(node: TheNode, address: str, cursor: Cursor = None) -> Response:
    account = tools.parse_address(address)
    balances = None if node.module.genesis.balances is None else node.module.read().balances(account)
    page = node.page(account, None, None, cursor, _PAGE_SIZE)
    return render(node, "account", account=account, balances=balances, page=page)


@router.get("/search")
def search(node: TheNode, q: str = "") -> Response:
    """Sixty-four hex digits are a transaction hash if the node knows one, and otherwise a key."""
    with suppress(InputError):
        if node.find(transaction_hash := read_hash(q)):
            return RedirectResponse(f"/bets/{transaction_hash.hex()}", 303)
        account = tools.parse_address(q)
        if not node.page(account, None, None, None, 1).bets and not node.has_account(account):
            raise NotFound(f"No transaction has the hash {transaction_hash.hex()}, and no account has that key.")
    with suppress(InputError):
        return RedirectResponse(f"/bets/{read_integer(q, 'an app id')}", 303)
    with suppress(InputError):
        return RedirectResponse(f"/accounts/{tools.format_address(tools.parse_address(q))}", 303)
    raise NotFound(f"“{q[:100]}” is not an app id, a transaction hash or an address.")


@router.get("/odds")
def odds_page(node: TheNode, bet: str = "") -> Response:
    if bet:
        return render(node, "bet_odds", odds=tools.bet_odds(bet))
    return render(node, "odds", games={game: _distinct_odds(game) for game in node.rules.games.values()})


@cache
def _distinct_odds(game: str) -> list[list[tools.OddsJson]]:
    """Bets with the same odds share a row. A game with hundreds of rows shows a sample."""
    priced = map(tools.bet_odds, tools.bet_names()[game])
    rows = [list(alike) for _, alike in groupby(priced, lambda odds: odds["outcomes"])]
    return rows if len(rows) < 100 else [rows[0], *rows[99::100]]


@router.get("/verify")
def verify_form(node: TheNode) -> Response:
    return render(node, "verify", form={}, verified=None, error=None)


@router.post("/verify")
def verify(node: TheNode, form: Form) -> Response:
    try:
        seed = read_hex(form["seed"], 64, "a seed") if form.get("seed", "").strip() else None
        verified = tools.verify_receipt(form.get("receipt", "").encode(), seed)
    except AppsError as error:
        return render(node, "verify", 400, form=form, verified=None, error=str(error))
    return render(node, "verify", form=form, verified=verified, error=None)


@router.get("/place")
def place_form(node: TheNode) -> Response:
    return _place_page(node, {}, None)


@router.post("/place")
def place(node: TheNode, form: Form) -> Response:
    try:
        signer = {str(number): each for number, each in enumerate(TEST_ACCOUNTS)}.get(form.get("account", ""))
        if signer is None:
            raise InputError("choose one of the test accounts")
        token = read_integer(form.get("token", "0"), "a token")
        transaction = tools.sign_bet(
            signer,
            node.module.genesis.genesis_hash,
            form.get("bet", ""),
            stake=tools.parse_amount(form.get("stake", ""), token),
            timestamp=node.now(),
            token=token,
            plays=read_integer(form.get("plays", "1"), "the number of plays"),
            message=secrets.token_hex(4).encode(),
            rules=node.rules,
        )
        transaction_hash, _ = node.submit(transaction)
    except AppsError as error:
        return _place_page(node, form, str(error))
    return RedirectResponse(f"/bets/{transaction_hash.hex()}", 303)


def _place_page(node: Node, form: dict[str, str], error: str | None) -> Response:
    if node.mempool is None:
        raise NotFound("This explorer is read-only, so it places no bets.")
    names = tools.bet_names()
    return render(
        node,
        "place",
        400 if error else 200,
        form=form,
        error=error,
        accounts=[signer.account for signer in TEST_ACCOUNTS],
        tokens=sorted((pool.token for pool in node.module.read().pools()), key=lambda token: token != ZBC),
        bets=[name for game in node.rules.games.values() for name in names[game]],
    )
