"""Stake-style Plinko, from a seed pair."""

from typing import NamedTuple

from zbc_apps.errors import InputError, quoted
from zbc_apps.fair.plinko_tables import RISKS, ROWS, pay_table
from zbc_apps.fair.seeds import seed_stream
from zbc_apps.primitives.integers import check_integer


class Drop(NamedTuple):
    nonce: int
    path: str
    """`L` or `R` for each row, from the top."""
    bucket: int
    multiplier: int
    """In hundredths."""


def drop(server_seed: str, client_seed: str, nonce: int, rows: int, risk: str) -> Drop:
    check_integer("rows", rows, ROWS[0], ROWS[-1])
    if risk not in RISKS:
        raise InputError(f"the risk is one of {', '.join(RISKS)}, not {quoted(risk)}")
    stream = b"".join(seed_stream(server_seed, f"{client_seed}:{nonce}:{block}") for block in range(2))
    # Four bytes make a fraction of at least a half exactly when the first is 128 or more.
    path = "".join("LR"[stream[4 * row] >= 128] for row in range(rows))
    return Drop(nonce, path, path.count("R"), pay_table(rows, risk)[path.count("R")])


def draw_path(path: str) -> list[str]:
    """The board as text: pegs are dots, and the ball's turns are slashes."""
    lines = []
    for row, turn in enumerate(path):
        pegs = ["."] * (row + 1)
        pegs[path[:row].count("R")] = "\\" if turn == "R" else "/"
        lines.append(" " * (len(path) - row) + " ".join(pegs))
    return [*lines, " ".join("O" if bucket == path.count("R") else "_" for bucket in range(len(path) + 1))]
