"""A client for the node's HTTP API."""

import http.client
import json
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

from zbc_apps.errors import AppsError, ErrorCode, InputError, LedgerBusy, NotFound, Refused, quoted
from zbc_apps.formats.replies import Json
from zbc_apps.primitives import limits

_TIMEOUT_SECONDS = 30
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
        self._url = url.rstrip("/").removesuffix("/api/v1")

    def get(self, path: str, **query: object) -> Json:
        given = urllib.parse.urlencode({name: value for name, value in query.items() if value is not None})
        return self._request(f"{path}?{given}" if given else path, None)

    def post(self, path: str, body: Json) -> Json:
        return self._request(path, json.dumps(body).encode())

    def _request(self, path: str, body: bytes | None) -> Json:
        try:
            request = urllib.request.Request(f"{self._url}/api/v1/{path}", body, {"Content-Type": "application/json"})
            with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                return self._read(response)
        except urllib.error.HTTPError as error:
            with error:
                raise _refusal(error.code, self._read(error), is_post=body is not None) from None
        except (ValueError, http.client.InvalidURL) as error:
            raise InputError(f"{quoted(self._url)} is not a URL: {error}") from None
        except (OSError, http.client.HTTPException) as error:
            raise LedgerBusy(f"no answer from {self._url}: {getattr(error, 'reason', error)}") from None

    def _read(self, response: Any) -> Json:
        try:
            return dict(json.loads(response.read(limits.RECORD_BYTES)))
        except (ValueError, TypeError):
            kind = LedgerBusy if response.status >= 500 else InputError
            raise kind(f"{self._url} answered {response.status}, and not with the node API's JSON") from None


def _refusal(status: int, reply: Json, is_post: bool) -> AppsError:
    text = str(reply.get("error", f"HTTP status {status}"))
    if status >= 500:
        return LedgerBusy(text)
    if status == 404:
        return NotFound(text)
    if not is_post:
        return InputError(text)
    by_text = (code for phrase, code in _CODES_BY_TEXT.items() if phrase in text.lower())
    return Refused(text, code=reply.get("reason") or next(by_text, ErrorCode.REJECTED))
