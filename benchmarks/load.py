"""`make load`: concurrent clients place bets on a devnet on loopback; then the books are checked."""

import http.client
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import quantiles
from typing import NamedTuple

from tests.commands import finish, read_lines
from tests.node.devnet import Devnet, serving
from zbc_apps.node.devnet import TEST_ACCOUNTS

_BETS = ("dice under", "coin heads", "roulette red", "slots", "lottery 7", "crash 2")


class Outcome(NamedTuple):
    seconds: float
    latencies: list[float]
    drawn: int
    won: int


def place(node: Devnet, bodies: list[str]) -> list[tuple[float, str]]:
    """One client, on one connection: each request's latency and transaction hash."""
    results = []
    with closing(http.client.HTTPConnection("127.0.0.1", node.port, timeout=60)) as connection:
        for body in bodies:
            began = time.perf_counter()
            connection.request("POST", "/api/v1/transactions", body.encode(), {"Content-Type": "application/json"})
            reply = json.loads(connection.getresponse().read())
            results.append((time.perf_counter() - began, reply["transaction_hash"]))
    return results


def require(holds: bool, claim: str) -> None:
    if not holds:
        raise SystemExit(f"failed: {claim}")


def run_load(directory: Path, clients: int, bets: int, block_time: float) -> Outcome:
    db, chain, events_file = directory / "db", directory / "chain.jsonl", directory / "events.jsonl"
    with serving(db, "--loss-limit", 0, block_time=block_time) as node:  # so that no bet is crowded out
        bodies = [json.dumps(node.payload(_BETS[n % 6], 10**8 + n, TEST_ACCOUNTS[n % 5])) for n in range(bets)]
        began = time.perf_counter()
        with ThreadPoolExecutor(clients) as threads:
            shares = list(threads.map(lambda client: place(node, bodies[client::clients]), range(clients)))
        seconds = time.perf_counter() - began
        for share in shares:
            node.wait_until_not(f"transactions/{share[-1][1]}/status", "mempool")
        for _ in range(600):
            if not node.get("pool")["pools"]["0"]["open_bets"]:
                break
            time.sleep(0.1)
    audit = json.loads(finish("audit", "--db", db, "--json").out)
    require(audit["success"], "the audit is clean")
    require(finish("export", chain, "--db", db).status == 0, "the chain exports")
    require(
        finish("replay", chain, "--events", events_file, "--expect-root", audit["root"]).status == 0,
        "it replays to the same root",
    )

    events = read_lines(events_file)
    draws = [(int(event["app_id"]), int(event["amount"])) for event in events if event["event"] == "drawn"]
    placed = [int.from_bytes(bytes.fromhex(key)[:8], "little", signed=True) for share in shares for _, key in share]
    require(sorted(app_id for app_id, _ in draws) == sorted(placed), "every bet is drawn exactly once")
    wins = sorted(draw for draw in draws if draw[1])
    require(
        wins == sorted((int(e["app_id"]), int(e["amount"])) for e in events if e["event"] == "paid"),
        "every win is paid",
    )
    return Outcome(seconds, [latency for share in shares for latency, _ in share], len(draws), len(wins))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        outcome = run_load(Path(scratch), clients=50, bets=10_000, block_time=1)
    cuts = quantiles(outcome.latencies, n=100)
    print(f"{outcome.drawn:,} bets, each drawn once; {outcome.won:,} wins, all paid; clean audit; same root on replay")
    print(f"{outcome.drawn / outcome.seconds:,.0f} bets/s")
    print(f"latency: median {cuts[49] * 1000:.0f} ms, 99th percentile {cuts[98] * 1000:.0f} ms")
