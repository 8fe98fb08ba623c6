"""What every benchmark needs: the command, a fresh ledger, and one line of the report."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks.measure import Run, run_watched
from benchmarks.workloads import DIRECTORY

ZBC_APPS = Path(sys.executable).with_name("zbc-apps")
LEDGER = DIRECTORY / "ledger"
RELEASE = "ee3a065"


def report(work: str, ratio: float, target: str, detail: str) -> None:
    bound, limit = target.split()
    met = ratio >= float(limit) if bound == ">=" else ratio <= float(limit)
    print(f"{work:<54} {ratio:7.2f}  {target:<8} {'met' if met else 'MISSED':<7} {detail}", flush=True)


def fresh(directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    return directory


@cache
def released() -> dict[str, str]:
    """An environment in which the last release is imported in place of this checkout."""
    (folder := fresh(DIRECTORY / "release")).mkdir(parents=True)
    archive = subprocess.run(["git", "archive", RELEASE, "zbc_apps"], stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return os.environ | {"PYTHONPATH": str(folder.absolute())}


def replay(chain: Path, *flags: str, environment: dict[str, str] | None = None) -> Run:
    """The whole command, start-up included, into a new ledger."""
    return run_watched([ZBC_APPS, "replay", chain, "--db", fresh(LEDGER), *flags], environment)


def disk_bytes(directory: Path) -> int:
    return sum(file.stat().st_size for file in directory.iterdir())
