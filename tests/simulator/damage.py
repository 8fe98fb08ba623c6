"""Harm to a stopped node's files."""

import os
import random
from pathlib import Path
from typing import NamedTuple


class Damage(NamedTuple):
    name: str
    may_show_later: bool = False
    """A table's block is checked only when it is read."""


KINDS = {
    Damage("a manifest cut short"): ("MANIFEST-*", "cut"),
    Damage("a bit flipped in a manifest"): ("MANIFEST-*", "flip"),
    Damage("a log deleted"): ("*.log", "delete"),
    Damage("a log cut short"): ("*.log", "cut"),
    Damage("a bit flipped in a log"): ("*.log", "flip"),
    Damage("a table deleted"): ("*.ldb", "delete"),
    Damage("a table cut short", may_show_later=True): ("*.ldb", "cut"),
    Damage("a bit flipped in a table", may_show_later=True): ("*.ldb", "flip"),
}


def inflict(damage: Damage, directory: Path, draw: random.Random) -> bool:
    """False if there is no such file to damage. It always takes the same random numbers, whatever files there are."""
    pattern, action = KINDS[damage]
    choice, place, bit, size = draw.random(), draw.random(), draw.randrange(8), draw.choice([1, 1, 50, 3000])
    files = sorted(path for path in directory.glob(pattern) if path.stat().st_size)
    if not files:
        return False
    path = files[int(choice * len(files))] if pattern != "*.log" else files[0 if action == "delete" else -1]
    if action == "delete":
        path.unlink()
    elif action == "cut":
        os.truncate(path, max(0, path.stat().st_size - size))
    else:
        data = bytearray(path.read_bytes())
        data[int(place * len(data))] ^= 1 << bit
        path.write_bytes(data)
    return True
