"""`python -m tests.make_vectors DIRECTORY`"""

import json
import sys
from pathlib import Path

from tests.make_vectors import blocks, games, loss_limit, payouts, pipeline, rare, receipts, signatures, transactions
from zbc_apps.interop.vectors import SCHEMA_VERSION

SUITES = {
    "draws": games.draws,
    "games": games.outcomes,
    "pay-tables": games.pay_tables,
    "odds": receipts.odds,
    "receipts": receipts.draws,
    "signatures": signatures.signers,
    "vrf": signatures.proofs,
    "addresses": signatures.addresses,
    "headers": blocks.headers,
    "deposits": blocks.deposits,
    "reorganisations": blocks.reorganisations,
    "invalid-transactions": transactions.invalid,
    "no-ops": transactions.no_ops,
    "cap": transactions.cap,
    "admission": transactions.admission,
    "draw-timing": payouts.draw_timing,
    "envelopes": payouts.envelopes,
    "busy-chains": payouts.busy_chains,
    "busy-chains-of-six-games": payouts.busy_chains_of_six_games,
    "loss-limit": loss_limit.cases,
    "rare-faults": rare.cases,
    "branches": pipeline.branches,
    "producing": pipeline.producing,
    "rules-hash": pipeline.rules_hashes,
}


def render(value: object, indent: str = "") -> str:
    """JSON, with whatever fits kept on one line."""
    flat, inner = json.dumps(value), indent + " "
    if len(flat) <= 400 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, dict):
        return (
            "{\n"
            + ",\n".join(f"{inner}{json.dumps(k)}: {render(v, inner)}" for k, v in value.items())
            + f"\n{indent}}}"
        )
    return "[\n" + ",\n".join(inner + render(item, inner) for item in value) + f"\n{indent}]"


def write_vectors(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name, cases in SUITES.items():
        (directory / f"{name}.json").write_text(render({"schema": SCHEMA_VERSION, "cases": list(cases())}) + "\n")


if __name__ == "__main__":
    write_vectors(Path(sys.argv[1]))
