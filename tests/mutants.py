"""`make mutants`: mutate the rules with cosmic-ray, and see what the vectors alone catch.

Name files to run only those. It fails unless the survivors are exactly those of `mutants.txt`.
"""

import os
import re
import resource
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib import import_module
from importlib.machinery import SourceFileLoader
from multiprocessing import Pipe
from pathlib import Path
from typing import NamedTuple

from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names

from zbc_apps.host.inspector import available_cores
from zbc_apps.interop.vectors import Case, load_cases, run_case, shipped_vectors

EXCUSED = Path(__file__).with_suffix(".txt")
FILES = [
    # The catalogue finds and fingerprints plug-ins, which no vector can ask another implementation to do.
    *(path for path in Path("zbc_apps/games").glob("*.py") if path.stem != "catalogue"),
    *Path("zbc_apps/consensus").glob("*.py"),
    Path("zbc_apps/protocol/envelopes.py"),
]

# Processor time, not the clock's, so that a busy machine cannot make a survivor look caught.
SECONDS_A_CASE = 5
MEMORY_BYTES = 2**30

# Of cosmic-ray's eleven replacements for each operator, the nearest: a slip, not nonsense.
_SWAPS = (
    "Add_Sub|Sub_Add|Mul_Add|FloorDiv_Mul|Mod_FloorDiv|Pow_Mul|RShift_LShift|LShift_RShift|BitAnd_BitOr|BitXor_BitOr|"
    "Lt_LtE|LtE_Lt|Gt_GtE|GtE_Gt|Eq_NotEq|NotEq_Eq|Is_IsNot|IsNot_Is"
)
_LEFT_OUT = re.compile(f"core/(Replace(Binary|Comparison)Operator_(?!({_SWAPS})$)|RemoveDecorator)")


class Mutant(NamedTuple):
    name: str
    """Its file and the line as changed, which stay the same when other lines move."""
    source: str


def mutants_of(file: Path) -> Iterator[Mutant]:
    source = file.read_text()
    nodes = list(ast_nodes(get_ast(source)))
    for name in operator_names():
        if _LEFT_OUT.match(name) or get_operator(name).arguments():
            continue
        operator = get_operator(name)()
        for occurrence in range(sum(1 for node in nodes for _ in operator.mutation_positions(node))):
            mutated = mutate_code(source, operator, occurrence)
            line = next(new for old, new in zip(source.splitlines(), mutated.splitlines(), strict=False) if old != new)
            yield Mutant(f"{file.as_posix()}: {' '.join(line.split())}", mutated)


@cache
def warm_cases() -> list[Case]:
    """Runs each once, so that every fork finds the libraries loaded."""
    cases = list(load_cases(shipped_vectors()))
    for case in cases:
        run_case(case)
    return cases


@cache
def compiled_package() -> dict[str, object]:
    names = (name for name in list(sys.modules) if name.partition(".")[0] == "zbc_apps")
    return {name: sys.modules[name].__loader__.get_code(name) for name in names}


def run_as_mutant(file: Path, source: str, cases: list[Case]) -> int | None:
    """The index of the first case that fails. It imports the package afresh, so only a fork may call it."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.setitimer(signal.ITIMER_PROF, SECONDS_A_CASE)  # its signal ends the process
    for name in (code := compiled_package()):
        del sys.modules[name]
    code[".".join(file.with_suffix("").parts).removesuffix(".__init__")] = compile(source, file, "exec")
    from_disk = SourceFileLoader.get_code
    SourceFileLoader.get_code = lambda loader, name: code.get(name) or from_disk(loader, name)
    run, hosted = import_module(run_case.__module__).run_case, import_module("tests.interop.hosted")
    for index, case in enumerate(cases):
        signal.setitimer(signal.ITIMER_PROF, SECONDS_A_CASE)
        try:
            if run(case) or (hosted.suits_a_host(case) and run(case, hosted.connect_as_a_host)):
                return index
        except Exception:
            return index
    return None


def survives(file: Path, source: str, cases: list[Case]) -> bool:
    """Moves the case that kills it to the front, as it is likely to kill the next mutant too."""
    compiled_package()
    reader, writer = Pipe(duplex=False)
    if not (child := os.fork()):
        try:
            writer.send(run_as_mutant(file, source, cases))
        finally:
            os._exit(0)
    writer.close()
    os.waitpid(child, 0)
    try:
        killer = reader.recv()
    except EOFError:  # it could not be imported, or it ran into a limit
        return False
    if killer is not None:
        cases.insert(0, cases.pop(killer))
    return killer is None


def nearest_first(file: Path) -> list[Case]:
    hint = file.stem.replace("_", "-") if file.parent.name == "games" else "chain"
    return sorted(warm_cases(), key=lambda case: hint not in f"{case.title} {case.kind}")


def mutate(file: Path) -> tuple[int, list[str]]:
    """How many mutants the file has, and the names of those that survive."""
    cases, mutants = nearest_first(file), list(mutants_of(file))
    if not survives(file, file.read_text(), cases):
        raise SystemExit(f"the vectors fail with {file} unchanged")
    survivors = [mutant.name for mutant in mutants if survives(file, mutant.source, cases)]
    print(f"{file}: {len(mutants) - len(survivors)} of {len(mutants)} caught", flush=True)
    return len(mutants), survivors


def main(files: list[Path]) -> int:
    with ProcessPoolExecutor(available_cores()) as processes:
        outcomes = list(processes.map(mutate, sorted(files, key=lambda file: -file.stat().st_size)))
    total, survivors = sum(count for count, _ in outcomes), Counter(name for _, names in outcomes for name in names)
    excused = Counter(line for line in EXCUSED.read_text().splitlines() if Path(line.partition(":")[0]) in files)
    for name in sorted((survivors - excused).elements()):
        print(f"Needs a vector, or a reason in {EXCUSED.name}: {name}")
    for name in sorted((excused - survivors).elements()):
        print(f"No longer survives, so take it out of {EXCUSED.name}: {name}")
    print(f"{total - survivors.total()} of {total} mutants caught")
    return int(survivors != excused)


if __name__ == "__main__":
    sys.exit(main([Path(os.path.relpath(name)) for name in sys.argv[1:]] or FILES))
