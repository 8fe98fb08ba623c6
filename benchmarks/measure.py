"""Clocks, memory and the baselines. A machine's speed drifts, so each baseline is timed beside its run."""

import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from nacl.bindings import crypto_sign, crypto_sign_open, crypto_sign_seed_keypair

from zbc_apps.wire import vrf
from zbc_apps.wire.signatures import ED25519

Result = TypeVar("Result")


class Run(NamedTuple):
    seconds: float
    peak_bytes: int
    """The sum of each process's own peak, so an upper bound."""


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def cpu_seconds(action: Callable[[], object], repeats: int = 3) -> float:
    def once() -> float:
        start = time.process_time()
        action()
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def signature_rate(threads: int = 1) -> float:
    """Ed25519 verifications a second by PyNaCl. On one thread it is V."""
    public_key, secret_key = crypto_sign_seed_keypair(bytes(32))
    signed = [crypto_sign(number.to_bytes(32), secret_key) for number in range(500)] * 10

    def verify(_thread: int) -> None:
        for each in signed:
            crypto_sign_open(each, public_key)

    with ThreadPoolExecutor(threads) as pool:
        return threads * len(signed) / seconds(lambda: list(pool.map(verify, range(threads))))


def proof_rate() -> float:
    key = bytes(range(32))
    proofs = [(ED25519.payload(key), alpha := number.to_bytes(32), vrf.prove(key, alpha)) for number in range(400)]
    return len(proofs) / seconds(lambda: [vrf.verify_plainly(*each) for each in proofs])


def beside(baseline: Callable[[], float], work: Callable[[], Result]) -> tuple[Result, float]:
    """The work's result, and the mean of the baseline just before and just after it."""
    before, result = baseline(), work()
    return result, (before + baseline()) / 2


def command_seconds(command: Sequence[object]) -> float:
    return seconds(lambda: subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True))


def run_watched(command: Sequence[object], environment: dict[str, str] | None = None) -> Run:
    """Memory is read from /proc, so is 0 where there is none."""
    peaks: dict[int, int] = {}
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=environment) as process:
        while process.returncode is None:
            _note_peaks(process.pid, peaks)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Run(time.perf_counter() - start, sum(peaks.values()))


def _note_peaks(process_id: int, peaks: dict[int, int]) -> None:
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{process_id}/status").read_text()
        peaks[process_id] = 1024 * int(status.split("VmHWM:")[1].split()[0])
        for child in Path(f"/proc/{process_id}/task/{process_id}/children").read_text().split():
            _note_peaks(int(child), peaks)
