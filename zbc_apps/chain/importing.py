"""A node's tables as a chain file, or a refusal where the chain would not give the node's results."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from zbc_apps.chain import values
from zbc_apps.chain.chain_files import json_line, write_chain
from zbc_apps.chain.node_chain import NodeChain, Payout
from zbc_apps.chain.node_tables import NodeTables
from zbc_apps.chain.output import Output, check_output, writing
from zbc_apps.chain.source import FilePath
from zbc_apps.chain.tables import read_named_rows
from zbc_apps.chain.values import Fields, located
from zbc_apps.errors import InputError, InvalidBlock, quoted
from zbc_apps.host.module import Module
from zbc_apps.protocol.blocks import Block, Deposit
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.protocol.events import EventKind
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import Rules, Upgrade
from zbc_apps.wire.amounts import ZBC
from zbc_apps.wire.integers import MAX

_MOST_NAMED = 20
_LONGEST_TRIAL = 100_000
"""Blocks and bets together. Envelopes are tried in memory."""
_WARNINGS = {
    "without a proof": "{:,} blocks have no proof, so replay with --trust, or name its column with --proof-column",
    "multisig children": "{:,} bets are children of multisignature transactions, and may replay only with --trust",
    "unfinished": "{:,} bets are not finished, so their payouts are not recorded",
}


class Imported(NamedTuple):
    height: int
    blocks: int
    bets: int
    envelope: str
    lost: list[str]
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class NodeImport:
    """A node's tables, with what they do not hold."""

    tables: NodeTables
    pool: Mapping[int, int]
    rules: Mapping[str, Any] = field(default_factory=dict)
    """Only those that are known: an envelope that is left out is never taken to be the default."""
    upgrades: Sequence[Upgrade] = ()
    first: int | None = None
    last: int | None = None
    genesis_hash: bytes | None = None
    deposits: FilePath | None = None
    skip_lost_bets: bool = False

    def write(
        self,
        chain: FilePath,
        recorded: FilePath | None = None,
        force: bool = False,
        advance: Callable[[int], None] = lambda _blocks: None,
    ) -> Imported:
        """If it fails, no file is written. `recorded` gets the app table's payouts."""
        if self.first is not None and self.last is not None and self.last < self.first:
            raise InputError("--to is below --from")
        if recorded and not self.tables.has("apps"):
            source = self.tables.source
            raise InputError(f"--recorded needs the app table, and {source} has none; name it with --table apps=NAME")
        inputs = [*self.tables.files(), self.deposits]
        check_output(chain, Output.CHAIN, inputs=[*inputs, recorded], force=force)
        deposits = _read_deposits(self.deposits) if self.deposits else {}
        rules = Rules(**self.rules)
        if "envelope" not in self.rules:
            rules = replace(rules, envelope=self._envelope_shown(rules, deposits))
        node = self._start(rules)

        def record(payout: Payout) -> None:
            line = {"app_id": payout.app_id, "payout": payout.paid + payout.owed}
            if self.last is None:  # the table has what was paid by the node's tip, and not by an earlier block
                line |= {"paid": payout.paid, "owed": payout.owed}
            if payouts:
                payouts.write(json_line({key: str(value) for key, value in line.items()}))

        with writing(recorded, Output.REPORT, inputs=inputs, force=force) if recorded else nullcontext() as payouts:
            blocks = self._whole(node, self.last, deposits, record if recorded else None, advance)
            write_chain(chain, node.genesis, blocks, force=force)
        counts = node.counts
        warnings = [text.format(counts[name]) for name, text in _WARNINGS.items() if counts[name]]
        height = node.genesis.height + counts["blocks"]
        return Imported(height, counts["blocks"], counts["bets"], rules.envelope, node.lost, warnings)

    def _start(self, rules: Rules) -> NodeChain:
        return NodeChain(
            self.tables, self.first, self.genesis_hash, pool=self.pool, rules=rules, upgrades=self.upgrades
        )

    def _whole(
        self,
        node: NodeChain,
        last: int | None,
        deposits: Mapping[int, list[Deposit]],
        on_payout: Callable[[Payout], None] | None,
        advance: Callable[[int], None] = lambda _blocks: None,
    ) -> Iterator[Block]:
        """The blocks, and then a refusal if they lack a bet or a deposit."""
        for block in node.blocks(last, deposits, on_payout):
            advance(1)
            yield block
        if (lost := node.lost) and not self.skip_lost_bets:
            named = "; ".join(lost[:_MOST_NAMED]) + "; and more" * (len(lost) > _MOST_NAMED)
            raise InputError(
                f"bets cannot go in the chain ({len(lost):,} in all): {named}. --skip-lost-bets goes on without them"
            )
        if last is None and (highest := max(deposits, default=0)) > node.genesis.height + node.counts["blocks"]:
            raise InputError(f"{self.deposits} has a deposit at height {highest}, above the last block")

    def _envelope_shown(self, rules: Rules, deposits: Mapping[int, list[Deposit]]) -> str:
        """The only one that pays every bet what the app table says. With no debt, `none` would always fit."""
        node, blocks, payouts = self._start(rules), list[Block](), list[Payout]()
        with suppress(InputError) if self.last is not None else nullcontext():  # a fault above `last` is no obstacle
            for block in self._whole(node, None, deposits, payouts.append) if self.tables.has("apps") else ():
                blocks.append(block)
                if len(blocks) + node.counts["bets"] > _LONGEST_TRIAL:
                    break
            else:
                has_debts = any(payout.owed for payout in payouts)
                fitting = [name for name in ENVELOPES if has_debts and _pays_as(payouts, node.genesis, name, blocks)]
                if len(fitting) == 1:
                    return fitting[0]
        raise InputError(
            "the tables do not show which envelope the chain runs, and a wrong one would give wrong pools. Give it as "
            """--rules '{"envelope": "net"}': ZooBC's nodes run net from 0.6.0, and its manual describes gross"""
        )


def _pays_as(payouts: list[Payout], genesis: Genesis, envelope: str, blocks: list[Block]) -> bool:
    paid, rules = Counter[int](), replace(genesis.rules, envelope=envelope, rollback_depth=0)
    try:
        with Module(None, replace(genesis, rules=rules)) as module:
            for event in (event for block in blocks for event in module.apply_block(block, trust=True).events):
                if event.kind is EventKind.PAID:
                    paid[event.app_id] += event.amount
    except InvalidBlock:
        return False
    return all(paid[payout.app_id] == payout.paid for payout in payouts)


def _read_deposits(path: FilePath) -> dict[int, list[Deposit]]:
    """By height, from any table with the columns `height`, `amount` in atomic units, and perhaps `token`."""
    deposits = defaultdict(list)
    for place, cells in read_named_rows(path, {"height", "amount"}):
        with located(place):
            row, others = Fields(cells), sorted(cells.keys() - {"height", "amount"})
            column = next((name for name in others if name in ("token", "token_id")), None)
            if others and not column:
                raise InputError(f"no column is headed token, and {quoted(others[0])} may be it; rename or remove that")
            deposit = Deposit(
                row.get(column, values.int64) if column else ZBC, row.get("amount", values.between(1, MAX))
            )
            deposits[row.get("height", values.int64)].append(deposit)
    return dict(deposits)
