"""Turning a scenario into a case."""

from typing import Any

from tests.kit import NOW, Chain, genesis
from zbc_apps import Block, Genesis, Module
from zbc_apps.chain.chain_files import block_record, genesis_record
from zbc_apps.chain.values import Fields
from zbc_apps.interop.compute import compute
from zbc_apps.interop.session import Session

Case = dict[str, Any]

_NORMATIVE = ("success", "code", "error_class", "height", "root", "events", "event", "fees", "app_id")
_NORMATIVE += ("status", "token", "stake", "winnings", "paid", "instalments", "max_stake", "paid_at_once")
_NORMATIVE += ("transactions", "left_out")
_POOL_TOTALS = ("balance", "owed", "debts", "open_bets", "open_stakes")


def require(found: object, intended: object, name: str) -> None:
    if found != intended:
        raise SystemExit(f"case {name!r} meant {intended!r}, and got {found!r}")


def simple_case(name: str, kind: str, basis: str, given: Case, **intended: object) -> Case:
    expected = compute(kind, Fields(given))
    require({key: expected[key] for key in intended}, intended, name)
    return {"name": name, "kind": kind, "basis": basis, "input": given, "expect": expected}


class Script(Chain):
    """A chain whose every step is recorded as a pipe request and its reply."""

    def __init__(self, name: str, start: Genesis | None = None, basis: str = "chosen") -> None:
        self.genesis, self.blocks = start or genesis(), []
        self.case: Case = {"name": name, "kind": "chain", "basis": basis, "steps": []}
        self._session = Session(None)
        self._send({"op": "open", "genesis": genesis_record(self.genesis)}, None)

    @property
    def module(self) -> Module:
        return self._session.module

    def apply(self, block: Block, fails: str | None = None) -> list[Case]:
        return self._send({"op": "block", "block": block_record(block)}, fails).get("events", [])

    def invalid(self, code: str, *transactions: bytes, **options: Any) -> None:
        self.apply(self.next_block(*transactions, **options), code)

    def gives(self, intended: str, *transactions: bytes, **options: Any) -> None:
        """`intended` lists the block's events; a no-op goes by its reason."""
        events = self.add(*transactions, **options)
        require(" ".join(event.get("reason", event["event"]) for event in events), intended, self.case["name"])

    def pays(self, amounts: list[int], *transactions: bytes, **options: Any) -> None:
        events = self.add(*transactions, **options)
        require([int(event["amount"]) for event in events if event["event"] == "paid"], amounts, self.case["name"])

    def check(self, code: str | None, transaction: bytes, now: int = NOW) -> None:
        self._send({"op": "check", "transaction": transaction.hex(), "now": now}, code)

    def ask(self, op: str, fails: str | None = None, **request: object) -> Case:
        return self._send({"op": op, **request}, fails)

    def rollback(self, height: int, fails: str | None = None) -> None:
        self._send({"op": "rollback", "height": height}, fails)

    def expect(self, **more: object) -> None:
        """Asks more of the latest reply than is asked of every such reply."""
        self.case["steps"][-1]["expect"] |= more

    def done(self) -> Case:
        if self.case["basis"] == "chosen":
            pools = self._send({"op": "pool"}, None)["pools"]
            totals = {token: {key: pool[key] for key in _POOL_TOTALS} for token, pool in pools.items()}
            self.expect(pools=totals)
        return self.case

    def _send(self, request: Case, fails: str | None) -> Case:
        reply = self._session.handle(request)
        if reply.get("error_class") == "usage":
            reply.pop("code", None)  # only the codes of the rules are asked of another implementation
        require(reply.get("code", reply.get("error_class")), fails, self.case["name"])
        left_out = {"error_class"} if "code" in reply else set()
        if self.case["basis"] == "published":
            left_out.add("root")  # the root is this project's own
        expected = {key: reply[key] for key in _NORMATIVE if key in reply and key not in left_out}
        self.case["steps"].append({"request": request, "expect": expected})
        return reply
