"""This project's own JSON routes, which only read. The docstrings go in the OpenAPI document."""

import io
import json
import time
from collections.abc import Iterator
from typing import Annotated, Any, BinaryIO, cast

from fastapi import Depends, Query
from fastapi.responses import StreamingResponse

from zbc_apps import ZBC, Bet, Status, tools
from zbc_apps.node.devnet import Node
from zbc_apps.node.inputs import PAYLOAD_BODY, Body, Json, TheNode, api_router, read_address, read_bet_reference
from zbc_apps.node.paging import Filter, page_of
from zbc_apps.node.streaming import long_query, stream, written_by

LARGEST_PAGE = 200
_JSON_LINES = "application/jsonl"
_BYTES = "application/octet-stream"

router = api_router()


def _streams(media_type: str) -> dict[str, Any]:
    return {"response_class": StreamingResponse, "responses": {200: {"content": {media_type: {}}}}}


class _Selection:
    """The bets that the query's filters choose, oldest first."""

    def __init__(
        self,
        node: TheNode,
        account: str | None = None,
        game: str | None = None,
        status: Status | None = None,
        token: int | None = None,
        first: Annotated[int, Query(description="The lowest height of placing.")] = 0,
        last: int = 2**63 - 1,
        since: Annotated[int | None, Query(description="The earliest block time, in Unix seconds.")] = None,
        until: int | None = None,
    ) -> None:
        reader, bettor = node.module.read(), None if account is None else read_address(account)
        found = reader.bets(
            bettor, first=first, last=last, status=status, game=game, token=token, since=since, until=until
        )
        self.bets: Iterator[Bet] = node.giving_way(found)
        self.coverage = tools.coverage_json(reader)


Selection = Annotated[_Selection, Depends()]


@router.get("/apps/{app_id}")
def get_receipt(node: TheNode, app_id: str) -> Json:
    """A bet's receipt, by app id or transaction hash."""
    return dict(node.module.read().receipt(read_bet_reference(app_id)))


@router.get("/pool")
def get_pool(node: TheNode) -> Json:
    """The tip, and each token's pool."""
    return dict(tools.pools_json(node.module.read()))


@router.get("/quote")
def get_quote(
    node: TheNode,
    bet: Annotated[str, Query(examples=["roulette red"])],
    stake: Annotated[int | None, Query(description="In atomic units; by default the largest allowed.")] = None,
    token: int = ZBC,
    plays: int = 1,
) -> Json:
    """The largest stake that a bet may have now, and what it would win."""
    return dict(tools.quote_json(node.module.read().quote(bet, token=token, stake=stake, plays=plays)))


@router.get("/odds")
def get_odds(bet: Annotated[str | None, Query(examples=["crash 2.50"])] = None) -> Json:
    """One bet's exact odds; with no bet, the names of all the bets, by game."""
    return {"games": tools.bet_names()} if bet is None else dict(tools.bet_odds(bet))


@router.post("/check", openapi_extra=PAYLOAD_BODY)
def check_transaction(node: TheNode, body: Body, now: int | None = None) -> Json:
    """A bet's admission, as the mempool would judge it. Nothing is placed."""
    admitted = node.module.check(tools.parse_payload(body), int(time.time()) if now is None else now)
    return {"app_id": str(admitted.app_id)}


@router.get("/bets")
def list_bets(
    node: TheNode,
    account: str | None = None,
    game: str | None = None,
    status: Status | None = None,
    token: int | None = None,
    cursor: Annotated[str | None, Query(description="A page's `next`, for the older bets.")] = None,
    after: Annotated[str | None, Query(description="A page's `previous`, for the newer bets.")] = None,
    limit: Annotated[int, Query(ge=1, le=LARGEST_PAGE)] = 50,
) -> Json:
    """Bets, newest first. Follow `next` until it is null: a filtered page may be short, or empty."""
    reader, wanted = node.module.read(), Filter(None if account is None else read_address(account), status, game, token)
    bets, older, newer = page_of(reader, wanted, limit, cursor, after)
    return {"bets": list(map(tools.bet_json, bets)), "next": older, "previous": newer, **tools.coverage_json(reader)}


@router.get("/bets.jsonl", **_streams(_JSON_LINES))
def stream_bets(selection: Selection) -> StreamingResponse:
    """All the chosen bets, oldest first, one a line."""
    return stream((json.dumps(tools.bet_json(bet)).encode() + b"\n" for bet in selection.bets), _JSON_LINES)


@router.get("/stats")
def get_stats(selection: Selection, by: str = "game") -> Json:
    """What was staked and won, by `game`, `token`, `day`, `account` or `producer`. It reads every chosen bet."""
    with long_query():
        return {**tools.bet_stats(selection.bets, by), **selection.coverage}


@router.get("/fairness")
def get_fairness(selection: Selection) -> Json:
    """Who did better than chance allows. It reads every chosen bet."""
    with long_query():
        return {**tools.fairness(selection.bets), **selection.coverage}


@router.get("/audit")
def get_audit(node: TheNode) -> Json:
    """Recompute every invariant. It reads the whole ledger."""
    with long_query():
        return dict(tools.audit_json(node.module.audit(node.give_way)))


@router.get("/chain", **_streams(_JSON_LINES))
def export_chain(node: TheNode) -> StreamingResponse:
    """The whole chain, as a file for `zbc-apps replay`."""
    return stream(tools.chain_lines(node.module.genesis, node.giving_way(node.module.read().blocks())), _JSON_LINES)


@router.get("/snapshot", **_streams(_BYTES))
def export_snapshot(node: TheNode, state_only: bool = False, height: int | None = None) -> StreamingResponse:
    """A snapshot, for `zbc-apps snapshot import`."""
    reader = node.module.read()
    chunks = written_by(lambda out: reader.export_snapshot(out, state_only=state_only, height=height))
    return stream(node.giving_way(chunks), _BYTES)


@router.get("/snapshot/digest")
def get_digest(node: TheNode, state_only: bool = False, height: int | None = None) -> Json:
    """That snapshot's height, root and digest."""
    with long_query():
        sink = cast("BinaryIO", _Sink(node))
        return dict(node.module.read().export_snapshot(sink, state_only=state_only, height=height).to_json())


class _Sink(io.RawIOBase):
    """It keeps nothing, and lets blocks go first."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def write(self, data: Any) -> int:
        self._node.give_way()
        return len(data)
