"""`make mutants`: mutate the rules with cosmic-ray, and count what the vectors alone catch.

Name files to run only those. Survivors are listed in build/mutants/survivors.txt.
"""

import compileall
import json
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cosmic_ray.work_db import use_db

from zbc_apps.host.inspector import available_cores

BUILD = Path("build/mutants")
FILES = [
    # The other two find and fingerprint plug-ins, which no vector can ask another implementation to do.
    *(str(path) for path in Path("zbc_apps/games").glob("*.py") if path.stem not in ("catalogue", "fingerprint")),
    *map(str, Path("zbc_apps/consensus").glob("*.py")),
    "zbc_apps/protocol/envelopes.py",
]

# Of cosmic-ray's eleven replacements for each operator, the nearest: a slip, not nonsense.
_SWAPS = (
    "Add_Sub|Sub_Add|Mul_Add|FloorDiv_Mul|Mod_FloorDiv|Pow_Mul|RShift_LShift|LShift_RShift|BitAnd_BitOr|BitXor_BitOr|"
    "Lt_LtE|LtE_Lt|Gt_GtE|GtE_Gt|Eq_NotEq|NotEq_Eq|Is_IsNot|IsNot_Is"
)
_EXCLUDED = [f"core/Replace(Binary|Comparison)Operator_(?!({_SWAPS})$)", "core/RemoveDecorator"]

# Stops at the first failure, and tries the cases nearest to the mutated file first.
_RUN_VECTORS = """
import sys
from zbc_apps.interop.vectors import load_cases, run_case, shipped_vectors
hints = sys.argv[1:]
for case in sorted(load_cases(shipped_vectors()), key=lambda case: [hint not in str(case[:3]) for hint in hints]):
    if run_case(case):
        sys.exit(1)
"""


def mutate(file: str) -> tuple[int, list[str]]:
    """How many mutants the file has, and the lines of those that survive."""
    name = Path(file).stem
    copy = BUILD / f"{Path(file).parent.name}-{name}"
    shutil.rmtree(copy, ignore_errors=True)
    for folder in ("zbc_apps", "vectors"):
        shutil.copytree(folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(copy / "zbc_apps", quiet=1)
    for stale in (copy / file).parent.glob(f"__pycache__/{name}.*"):
        stale.unlink()
    (copy / "run_vectors.py").write_text(_RUN_VECTORS)
    command = shlex.join(
        [sys.executable, "-B", "run_vectors.py", name.replace("_", "-") if "/games/" in file else "chain"]
    )
    (copy / "config.toml").write_text(
        f"[cosmic-ray]\nmodule-path = {json.dumps(file)}\ntimeout = 30\ntest-command = {json.dumps(command)}\n"
        f"distributor.name = 'local'\nfilters.operators-filter.exclude-operators = {json.dumps(_EXCLUDED)}\n"
    )

    def tool(program: str, *arguments: str) -> str:
        path = Path(sys.executable).with_name(program)
        return subprocess.run([path, *arguments], cwd=copy, check=True, capture_output=True, text=True).stdout

    tool("cosmic-ray", "baseline", "config.toml")
    tool("cosmic-ray", "init", "config.toml", "session")
    tool("cr-filter-operators", "session", "config.toml")
    tool("cosmic-ray", "exec", "config.toml", "session")

    with use_db(copy / "session") as session:
        results = [result for _, result in session.results if result.worker_outcome == "normal"]
    survivors = [
        f"{file}: {line[1:].strip()}"
        for result in results
        if result.test_outcome == "survived"
        for line in result.diff.splitlines()
        if line.startswith("+") and not line.startswith("+++")
    ]
    print(f"{file}: {len(results) - len(survivors)} of {len(results)} caught", flush=True)
    (copy / "survivors.txt").write_text("".join(f"{line}\n" for line in sorted(survivors)))
    return len(results), survivors


if __name__ == "__main__":
    with ThreadPoolExecutor(available_cores()) as threads:
        outcomes = list(threads.map(mutate, sorted(sys.argv[1:] or FILES, key=lambda file: -Path(file).stat().st_size)))
    total, survivors = sum(count for count, _ in outcomes), [line for _, lines in outcomes for line in sorted(lines)]
    (BUILD / "survivors.txt").write_text("".join(f"{line}\n" for line in survivors))
    print(f"{total - len(survivors)} of {total} mutants caught")
