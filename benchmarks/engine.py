"""`make bench-engine`: committed bets a second under CometBFT, beside its own kvstore, and the wait for a draw.

Both get the same settings, and transactions of the same size, sent to one node as fast as its mempool takes them.
"""

import json
import os
import subprocess
import tempfile
import time
from base64 import b64encode
from collections import deque
from pathlib import Path
from statistics import median

import httpx

from benchmarks.common import report
from tests.node.network import Network, configure, rpc, until
from zbc_apps.node.directory import new_genesis
from zbc_apps.tools import Signer, sign_bet

_BETS = ("dice under", "coin heads", "roulette red", "slots", "lottery 7", "crash 2")
_BETTORS = [Signer(number.to_bytes(32)) for number in range(1, 201)]
_GENESIS = new_genesis([each.account for each in _BETTORS])
_MEMPOOL, _BATCH, _PAIRS = 5000, 250, 3
# The second setting is also how long the engine lets a request wait, as one does behind a large block.
_PATIENT_RPC = f'max_request_batch_size = {_BATCH}\ntimeout_broadcast_tx_commit = "60s"\n'


def calls(transactions: list[bytes]) -> list[str]:
    method = {"jsonrpc": "2.0", "method": "broadcast_tx_async"}
    return [json.dumps(method | {"id": n, "params": [b64encode(each).decode()]}) for n, each in enumerate(transactions)]


def rate(nodes: int, block_time: float, transactions: list[bytes], is_kvstore: bool) -> float:
    """From the first that is sent until the last is in a block."""
    with tempfile.TemporaryDirectory() as scratch, Network(Path(scratch), nodes, _GENESIS, block_time, "") as network:
        for number, home in enumerate(network.homes):
            configure(home, "rpc", _PATIENT_RPC)
            if is_kvstore:
                command = ["cometbft", "start", "--home", home.path, "--proxy_app", "kvstore"]
                network.processes[number] = subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True)
            else:
                network.start(number)
        for home in network.homes:
            until(lambda: int(rpc(home, "abci_info")["response"].get("last_block_height", 0)) > 1)  # noqa: B023
        with httpx.Client(base_url=network.homes[0].rpc, trust_env=False, timeout=60) as client:
            return len(transactions) / feed(client, calls(transactions), seeds=0 if is_kvstore else 1)


def feed(client: httpx.Client, requests: list[str], seeds: int) -> float:
    unsent, committed, began = deque(requests), dict[str, int](), time.perf_counter()
    while (done := sum(committed.values())) < len(requests):
        if time.perf_counter() - began > 90:
            raise SystemExit(f"only {done:,} of {len(requests):,} transactions were committed")
        if unsent and len(requests) - len(unsent) - done + _BATCH <= _MEMPOOL:
            batch = [unsent.popleft() for _ in range(min(_BATCH, len(unsent)))]
            replies = client.post("/", content=f"[{','.join(batch)}]").json()
            refused = [each for each in (replies if len(batch) > 1 else [replies]) if "error" in each]
            unsent.extend(requests[each["id"]] for each in refused)
        else:
            time.sleep(0.05)
            # A block is stored before its transactions leave the mempool, so go by the application's height.
            height = client.get("/abci_info").json()["result"]["response"]["last_block_height"]
            blocks = client.get("/blockchain", params={"maxHeight": height}).json()["result"]["block_metas"]
            committed |= {each["header"]["height"]: int(each["num_txs"]) - seeds for each in blocks}
    return time.perf_counter() - began


def seconds_to_draw(nodes: int) -> float:
    """On an idle network with the default settings, from the post to one node until another shows the draw."""
    with tempfile.TemporaryDirectory() as scratch, Network(Path(scratch), nodes, _GENESIS, 1.0, "") as network:
        network.start(*range(nodes))
        network.reach(2, *range(nodes))
        first, last, waits = network.api(0), network.api(nodes - 1), []
        for number in range(5):
            time.sleep(number / 5)  # so that the bets come at different moments of a block
            began, key = time.perf_counter(), first.post(first.payload(signer=_BETTORS[number]))["transaction_hash"]
            until(lambda: last.request("GET", f"/api/v1/apps/{key}")[0] == 200)  # noqa: B023
            last.wait_until_not(f"apps/{key}", "pending")
            waits.append(time.perf_counter() - began)
    return median(waits)


def compare(nodes: int, block_time: float, bets: list[bytes]) -> None:
    entries = [(b"%08d=" % number).ljust(len(bet), b"v") for number, bet in enumerate(bets)]
    pairs = [(rate(nodes, block_time, bets, False), rate(nodes, block_time, entries, True)) for _ in range(_PAIRS)]
    ours, theirs = map(median, zip(*pairs, strict=True))
    ratios = sorted(bet / entry for bet, entry in pairs)
    detail = f"{ours:,.0f} against {theirs:,.0f} a second; {ratios[0]:.2f} to {ratios[-1]:.2f}"
    detail += f"; load average {os.getloadavg()[0]:.1f}"
    if nodes == 1:
        report(f"bets to kvstore, one validator, {block_time:g} s pause", median(ratios), ">= 0.5", detail)
    else:
        print(f"bets to kvstore, {nodes} validators: {median(ratios):.2f}; {detail}", flush=True)


def signed_bets(count: int) -> list[bytes]:
    chain, now = _GENESIS.genesis_hash, int(time.time())
    return [
        sign_bet(_BETTORS[n % len(_BETTORS)], chain, _BETS[n % len(_BETS)], stake=10**6 + n, timestamp=now)
        for n in range(count)
    ]


if __name__ == "__main__":
    signed = signed_bets(15_000)
    compare(1, 1.0, signed)
    compare(1, 0.1, signed)
    compare(4, 1.0, signed[:5000])
    for validators in (1, 4):
        print(f"from submission to draw, {validators} validators: {seconds_to_draw(validators):.1f} s")
