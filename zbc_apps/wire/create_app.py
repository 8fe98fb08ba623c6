"""The body of a CreateApp transaction."""

import struct
from typing import NamedTuple

CREATE_APP = 24
"""Its transaction type."""
CREATE_APP_PREFIX = CREATE_APP.to_bytes(4, "little")

_FIXED = struct.Struct("<BqqBH")


class CreateApp(NamedTuple):
    app_type: int
    token: int
    stake: int
    seats: int
    params: bytes
    tail: bytes = b""
    """Only multiplayer apps use it."""

    def encode(self) -> bytes:
        fixed = _FIXED.pack(self.app_type, self.token, self.stake, self.seats, len(self.params))
        return fixed + self.params + self.tail


def parse_create_app(body: bytes) -> CreateApp | None:
    """None if the body is cut short."""
    if len(body) < _FIXED.size:
        return None
    app_type, token, stake, seats, params_size = _FIXED.unpack_from(body)
    end = _FIXED.size + params_size
    if end > len(body):
        return None
    return CreateApp(app_type, token, stake, seats, body[_FIXED.size : end], body[end:])
