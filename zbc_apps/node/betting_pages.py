"""The explorer's pages for the odds, for placing a bet, and for the faucet."""

import re
import secrets
from collections.abc import Mapping
from functools import cache
from itertools import groupby
from typing import Any

from fastapi import APIRouter, Request, Response

from zbc_apps.analysis.odds import OddsJson, bet_names, bet_odds
from zbc_apps.chain.signing import sign_bet
from zbc_apps.errors import AppsError, InputError, NotFound
from zbc_apps.node.devnet import FAUCET_AMOUNT, TEST_ACCOUNTS, Devnet
from zbc_apps.node.inputs import Form, TheDevnet, TheNode, could_be_a_key, read_integer, read_recipient
from zbc_apps.node.pages import period_end
from zbc_apps.node.rendering import redirect, render
from zbc_apps.node.view import Node
from zbc_apps.wire.primitives import ZBC
from zbc_apps.wire.text import format_amount, parse_amount

_MOST_ROWS = 100
_MOST_POOLS_OFFERED = 20

router, devnet_router = APIRouter(), APIRouter()
_bet_names = cache(bet_names)


@router.get("/odds")
def odds_page(request: Request, node: TheNode, bet: str = "") -> Response:
    error = None
    if bet:
        try:
            odds = bet_odds(bet)
            return render(request, "bet_odds", odds=odds, is_offered=_game_of(node, odds["bet"]))
        except InputError as refusal:
            error = str(refusal)
    games = {game: (_distinct_odds(game), len(_bet_names()[game])) for game in node.rules.games.values()}
    return render(request, "odds", 400 if error else 200, games=games, typed=bet, error=error)


@cache
def _distinct_odds(game: str) -> list[list[OddsJson]]:
    """Bets with the same odds share a row."""
    priced = map(bet_odds, _sample(_bet_names()[game]))
    return [list(alike) for _, alike in groupby(priced, lambda odds: odds["outcomes"])]


def _sample(names: list[str]) -> list[str]:
    return names if len(names) <= _MOST_ROWS else [names[0], *names[_MOST_ROWS - 1 :: _MOST_ROWS]]


def _game_of(node: Node, bet: str) -> str | None:
    return next((game for game in node.rules.games.values() if bet in _bet_names()[game]), None)


@devnet_router.get("/place")
def place_form(request: Request, node: TheDevnet) -> Response:
    return _place_page(request, node, request.query_params, None)


@devnet_router.post("/place")
def place(request: Request, node: TheDevnet, form: Form) -> Response:
    try:
        signer = {str(number): each for number, each in enumerate(TEST_ACCOUNTS)}.get(form.get("account", ""))
        if signer is None:
            raise InputError("choose one of the test accounts")
        token, (timestamp, nonce) = read_integer(form.get("token", "0"), "token"), _read_stamp(node, form)
        plays = read_integer(form.get("plays", "1"), "plays")
        stake = _read_stake(form.get("stake", ""), token)
        if stake < plays <= 100:
            raise InputError(f"the stake must be at least {format_amount(plays, token)}")
        transaction = sign_bet(
            signer,
            node.module.genesis.genesis_hash,
            form.get("bet", ""),
            stake=stake,
            timestamp=timestamp,
            token=token,
            plays=plays,
            message=nonce,
            rules=node.rules,
        )
        transaction_hash, _ = node.submit(transaction)
    except AppsError as error:
        return _place_page(request, node, form, f"Not placed: {error}")
    return redirect(request, f"/bets/{transaction_hash.hex()}")


def _read_stake(text: str, token: int) -> int:
    """Also as a page prints it. In ZBC, `1,500` alone stays refused, as its comma may be a decimal one."""
    is_grouped = re.fullmatch(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?[a-zA-Z ]*", text.strip())
    is_certain = token != ZBC or "." in text or text.count(",") > 1
    return parse_amount(text.replace(",", "") if is_grouped and is_certain else text, token)


def _place_page(request: Request, node: Devnet, form: Mapping[str, str], error: str | None) -> Response:
    """Three steps on one page: a game, one of its choices, and then the stake."""
    games = {game: _bet_names()[game] for game in node.rules.games.values()}
    game, offer = form.get("game") if form.get("game") in games else None, None
    choice = form.get("other") if form.get("choice") == "other" else form.get("choice")
    try:
        if bet := choice or form.get("bet") or (games[game][0] if game and len(games[game]) == 1 else None):
            offer = _offer(node, bet)
            game = _game_of(node, offer["odds"]["bet"])
    except InputError as refusal:
        error = error or str(refusal)
    return render(
        request,
        "place",
        400 if error else 200,
        form=form,
        error=error,
        games=games,
        game=game,
        common=_sample(games[game]) if game else [],
        offer=offer,
        stamp=_new_stamp(node),
    )


def _offer(node: Node, bet: str) -> dict[str, Any]:
    reader = node.module.read()
    tokens = reader.books.tokens()[:_MOST_POOLS_OFFERED] or [ZBC]
    return {
        "odds": bet_odds(bet),
        "quotes": [reader.quote(bet, token=token) for token in tokens],
        "period_end": period_end(node, reader),
        "accounts": [(signer.account, node.balances(signer.account)) for signer in TEST_ACCOUNTS],
    }


@devnet_router.get("/faucet")
def faucet_form(request: Request, node: TheDevnet) -> Response:
    return _faucet_page(request, node, request.query_params, None)


@devnet_router.post("/faucet")
def faucet(request: Request, node: TheDevnet, form: Form) -> Response:
    address = form.get("address", "")
    try:
        transaction_hash, _ = node.submit(node.faucet_transfer(read_recipient(address), *_read_stamp(node, form)))
    except AppsError as error:
        return _faucet_page(request, node, {} if could_be_a_key(address) else form, f"Not sent: {error}")
    return redirect(request, f"/bets/{transaction_hash.hex()}")


def _faucet_page(request: Request, node: Devnet, form: Mapping[str, str], error: str | None) -> Response:
    if node.bank is None:
        raise NotFound("This node has no faucet.")
    values = {"form": form, "error": error, "amount": FAUCET_AMOUNT, "stamp": _new_stamp(node)}
    return render(request, "faucet", 400 if error else 200, **values)


def _new_stamp(node: Devnet) -> str:
    """A form carries its own time and nonce, so sending it twice signs the same transaction twice."""
    return f"{node.now()}-{secrets.token_hex(8)}"


def _read_stamp(node: Devnet, form: Mapping[str, str]) -> tuple[int, bytes]:
    timestamp, _, nonce = (form.get("stamp") or _new_stamp(node)).partition("-")
    return read_integer(timestamp, "stamp"), nonce[:32].encode()
