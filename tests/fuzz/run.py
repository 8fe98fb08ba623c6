"""`python -m tests.fuzz.run TARGET [libFuzzer's flags]`. The corpus and any crash are kept under build/fuzz."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["zbc_apps"]):
    from tests.fuzz.targets import TARGETS

MEMORY_CAP = ["-rss_limit_mb=400", "-malloc_limit_mb=200"]

name, *flags = sys.argv[1:]
target, seeds = TARGETS[name]
corpus = Path("build/fuzz", name)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds()):
    (corpus / f"seed-{number}").write_bytes(seed)
atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={corpus}-", "-timeout=10", *MEMORY_CAP, *flags], target)
atheris.Fuzz()
