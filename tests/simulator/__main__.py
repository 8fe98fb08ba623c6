"""`python -m tests.simulator FIRST_SEED [LAST_SEED]`"""

import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulator.run import simulate


def attempt(seed: int) -> Counter[str] | str:
    try:
        return simulate(seed)
    except Exception:
        return f"{traceback.format_exc()}\nSeed {seed} failed. Repeat it with: python -m tests.simulator {seed}"


def main(first: int, last: int) -> None:
    total = Counter[str]()
    with ProcessPoolExecutor() as workers:
        for outcome in workers.map(attempt, range(first, last + 1)):
            if isinstance(outcome, str):
                workers.shutdown(cancel_futures=True)
                sys.exit(outcome)
            total += outcome
    print(f"Seeds {first} to {last} passed.")
    for name, count in sorted(total.items()):
        print(f"{count:>12,}  {name}")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[-1]))
