"""Finding a hole in the history when a ledger opens, without reading the history.

Every write stores a marker under its own number, and deletes the marker of the write before. If a run of writes is
lost and later ones survive, the marker from just before the run is never deleted. So a whole ledger has one marker.
"""

from itertools import islice

from zbc_apps.errors import StorageError
from zbc_apps.ledger import schema
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Changes
from zbc_apps.ledger.tables import key_integer


def writes_so_far(state: State) -> int:
    return state.get(schema.WRITES) or 0


def next_marker(state: State) -> Changes:
    """To go in the next write."""
    number = writes_so_far(state) + 1
    return {
        schema.WRITES.key(): schema.WRITES.encode(number),
        schema.MARKERS.key(number): schema.MARKERS.encode(True),
        schema.MARKERS.key(number - 1): None,
    }


def check_markers(state: State) -> None:
    markers = [key_integer(key) for key, _ in islice(state.scan(schema.MARKERS), 2)]
    if markers != [state.require(schema.WRITES)]:
        raise StorageError.damage(f"its history has a hole after write {markers[0] if markers else 0}")


def check_every_block(state: State, first: int) -> None:
    """Format 1 has no markers, so its blocks are counted."""
    held = sum(1 for _ in state.view.scan(schema.BLOCKS.key(), schema.BLOCKS.end()))
    if held != (needed := state.tip.height - first + 1):
        raise StorageError.damage(f"its history has a hole: it holds {held:,} of {needed:,} blocks")
