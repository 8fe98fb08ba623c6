"""A client for the node's HTTP API."""

import http.client
import json
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from zbc_apps.chain.chain_files import ChainReader
from zbc_apps.chain.replies import AnyJson, CoverageJson, Json
from zbc_apps.errors import AppsError, ErrorCode, InputError, LedgerBusy, NotFound, Refused, quoted
from zbc_apps.host.receipts import Receipt
from zbc_apps.ledger.snapshot import SnapshotInfo, relay_snapshot
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.limits import choose

_TIMEOUT_SECONDS = 30
_LARGEST_ANSWER = 2**29
# ZooBC's nodes give no codes: their clients match these texts.
_CODES_BY_TEXT = {
    "fee too low": ErrorCode.FEE_TOO_LOW,
    "insufficient balance": ErrorCode.INSUFFICIENT_BALANCE,
    "account does not exist": ErrorCode.INSUFFICIENT_BALANCE,
}


class Api:
    def __init__(self, url: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"--api takes a URL such as http://localhost:8080, not {quoted(url)}")
        self.url = url.rstrip("/").removesuffix("/api/v1")

    def get(self, path: str, patiently: bool = False, **query: object) -> Json:
        with self.open(path, query, patiently=patiently) as response:
            return self._read(response)

    def post(self, path: str, body: AnyJson, **query: object) -> Json:
        with self.open(path, query, json.dumps(body).encode()) as response:
            return self._read(response)

    @contextmanager
    def open(self, path: str, query: AnyJson, body: bytes | None = None, patiently: bool = False) -> Iterator[Any]:
        """`patiently` is for a query that reads the whole ledger before it answers."""
        given = {
            name: each.hex() if isinstance(each, bytes) else each for name, each in query.items() if each is not None
        }
        url = f"{self.url}/api/v1/{path}" + (f"?{urllib.parse.urlencode(given)}" if given else "")
        try:
            with self.reading():
                request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
                try:
                    response = urllib.request.urlopen(request, timeout=None if patiently else _TIMEOUT_SECONDS)
                except urllib.error.HTTPError as error:
                    with error:
                        raise _refusal(error.code, self._read(error), is_post=body is not None) from None
        except ValueError as error:
            raise InputError(f"{quoted(self.url)} is not a URL: {error}") from None
        with response:
            yield response

    def chunks(self, path: str, query: AnyJson) -> Iterator[bytes]:
        with self.open(path, query, patiently=True) as response, self.reading():
            yield from iter(lambda: response.read1(2**16), b"")

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except http.client.InvalidURL as error:
            raise ValueError(error) from None
        except http.client.IncompleteRead:
            raise LedgerBusy(f"{self.url} broke off its answer; its log may say why") from None
        except (OSError, http.client.HTTPException) as error:
            raise LedgerBusy(f"no answer from {self.url}: {getattr(error, 'reason', error)}") from None

    def _read(self, response: Any) -> Json:
        try:
            with self.reading():
                return dict(json.loads(response.read(_LARGEST_ANSWER)))
        except (ValueError, TypeError):
            kind = LedgerBusy if response.status >= 500 else InputError
            raise kind(f"{self.url} answered {response.status}, and not with the node API's JSON") from None


class RunningNode:
    """It answers as a `StoppedNode` does."""

    def __init__(self, url: str) -> None:
        self._api = Api(url)

    def pools(self) -> Json:
        return {"first_height": 0, "pruned": False} | self._api.get("pool")  # an earlier release never prunes

    def coverage(self) -> AnyJson:
        return {key: value for key, value in self.pools().items() if key in CoverageJson.__annotations__}

    def receipt(self, reference: int | bytes) -> Receipt:
        return cast("Receipt", self._api.get(f"apps/{reference.hex() if isinstance(reference, bytes) else reference}"))

    def quote(self, bet: str, token: int, stake: int | None, plays: int) -> AnyJson:
        return self._api.get("quote", bet=bet, token=token, plays=plays, stake=stake)

    def check(self, transaction: bytes, now: int) -> int:
        return int(self._api.post("check", {"transaction_bytes": transaction.hex()}, now=now)["app_id"])

    def bets(self, selection: AnyJson) -> Iterator[AnyJson]:
        rest = b""
        for chunk in self._api.chunks("bets.jsonl", selection):
            *lines, rest = (rest + chunk).split(b"\n")
            yield from map(json.loads, lines)

    def stats(self, selection: AnyJson, by: str) -> AnyJson:
        return self._api.get("stats", patiently=True, by=by, **selection)

    def fairness(self, selection: AnyJson) -> AnyJson:
        return self._api.get("fairness", patiently=True, **selection)

    def audit(self) -> AnyJson:
        return self._api.get("audit", patiently=True)

    def chain(self, limits: bool) -> tuple[Genesis, Iterator[Block]]:
        reader = ChainReader(self._api.url, self._api.chunks("chain", {}), choose(limits))
        return reader.genesis, filter(None, reader.blocks())

    def snapshot(self, out: BinaryIO | None, state_only: bool, height: int | None) -> SnapshotInfo:
        if out is not None:
            with self._api.open("snapshot", {"state_only": state_only, "height": height}, patiently=True) as response:
                return relay_snapshot(self._api.reading()(response.read), out)
        reply = self._api.get("snapshot/digest", patiently=True, state_only=state_only, height=height)
        return SnapshotInfo(reply["height"], bytes.fromhex(reply["root"]), bytes.fromhex(reply["digest"]))


def _refusal(status: int, reply: Json, is_post: bool) -> AppsError:
    text = str(reply.get("error", f"HTTP status {status}"))
    if status >= 500:
        return LedgerBusy(text)
    if status == 404:
        return NotFound(text, code=reply.get("reason"))
    if not is_post:
        return InputError(text, code=reply.get("reason"))
    by_text = (code for phrase, code in _CODES_BY_TEXT.items() if phrase in text.lower())
    return Refused(text, code=reply.get("reason") or next(by_text, ErrorCode.REJECTED))
