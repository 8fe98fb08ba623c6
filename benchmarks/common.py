"""What every benchmark needs: the command, a fresh ledger, and one line of the report."""

import shutil
import sys
from pathlib import Path

from benchmarks.measure import Run, run_watched
from benchmarks.workloads import DIRECTORY

ZBC_APPS = Path(sys.executable).with_name("zbc-apps")
LEDGER = DIRECTORY / "ledger"


def report(work: str, ratio: float, target: str, detail: str) -> None:
    bound, limit = target.split()
    met = ratio >= float(limit) if bound == ">=" else ratio <= float(limit)
    print(f"{work:<44} {ratio:7.2f}  {target:<8} {'met' if met else 'MISSED':<7} {detail}", flush=True)


def fresh(directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    return directory


def replay(chain: Path, *flags: str, repeats: int = 5) -> Run:
    """The whole command, start-up included, into a new ledger. The fastest run."""
    runs = [run_watched([ZBC_APPS, "replay", chain, "--db", fresh(LEDGER), *flags]) for _ in range(repeats)]
    return min(runs)


def disk_bytes(directory: Path) -> int:
    return sum(file.stat().st_size for file in directory.iterdir())
