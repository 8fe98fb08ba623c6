"""A node's tables as a chain file, or a refusal where the chain would not give the node's results."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO, NamedTuple

from zbc_apps.chain import values
from zbc_apps.chain.chain_files import json_line, write_chain
from zbc_apps.chain.node_tables import Level, NodeTables, Row, account, blob, readings
from zbc_apps.chain.output import Output, check_output, writing
from zbc_apps.chain.source import FilePath
from zbc_apps.chain.tables import read_named_rows
from zbc_apps.chain.values import Fields, located
from zbc_apps.errors import InputError, InvalidBlock, quoted
from zbc_apps.host.module import Module
from zbc_apps.protocol.blocks import Block, Deposit, Header
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.protocol.events import EventKind
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import Rules, Upgrade
from zbc_apps.wire.accounts import EMPTY_ACCOUNT
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import MAX, ZBC
from zbc_apps.wire.transaction import CREATE_APP, Head, Tail, encode_transaction, transaction_id

_MOST_NAMED = 20
_LONGEST_TRIAL = 100_000
"""Blocks and bets together. Envelopes are tried in memory."""
_WARNINGS = {
    "without a proof": "{:,} blocks have no proof, so replay with --trust, or name its column with --proof-column",
    "multisig children": "{:,} bets are children of multisignature transactions, and may replay only with --trust",
    "unfinished": "{:,} bets are not finished, so their payouts are not recorded",
}
_NO_DEPOSITS = "the tables hold no deposits, so the pools lack any rake or top-up; give those as --deposits"
_FINISHED = 2
_LATEST_TIME = 10**11
"""In seconds it is the year 5138, and in milliseconds 1973."""

_Payout = dict[str, int]
"""A finished bet's record for `replay --expect`."""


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
        node = _NodeChain(self, rules, deposits)

        def blocks(payouts: BinaryIO | None) -> Iterator[Block]:
            for block, apps in node.blocks(self.last):
                if payouts:
                    for payout in node.payouts(apps, self.last):
                        payouts.write(json_line({key: str(value) for key, value in payout.items()}))
                advance(1)
                yield block

        with writing(recorded, Output.REPORT, inputs=inputs, force=force) if recorded else nullcontext() as payouts:
            write_chain(chain, node.genesis, blocks(payouts), force=force)
        counts = node.counts
        warnings = [text.format(counts[name]) for name, text in _WARNINGS.items() if counts[name]]
        if self.deposits is None:
            warnings.insert(0, _NO_DEPOSITS)
        height = node.genesis.height + counts["blocks"]
        return Imported(height, counts["blocks"], counts["bets"], rules.envelope, node.lost, warnings)

    def _envelope_shown(self, rules: Rules, deposits: Mapping[int, list[Deposit]]) -> str:
        """The only one that pays every bet what the app table says. With no debt, `none` would always fit."""
        node, blocks, payouts = _NodeChain(self, rules, deposits), list[Block](), list[_Payout]()
        with suppress(InputError) if self.last is not None else nullcontext():  # a fault above `last` is no obstacle
            for block, apps in node.blocks(None) if self.tables.has("apps") else ():
                blocks.append(block)
                payouts += node.payouts(apps, None)
                if len(blocks) + node.counts["bets"] > _LONGEST_TRIAL:
                    break
            else:
                has_debts = any(payout["owed"] for payout in payouts)
                fitting = [name for name in ENVELOPES if has_debts and _pays_as(payouts, node.genesis, name, blocks)]
                if len(fitting) == 1:
                    return fitting[0]
        raise InputError(
            "the tables do not show which envelope the chain runs, and a wrong one would give wrong pools. Give it as "
            """--rules '{"envelope": "net"}': ZooBC's nodes run net from 0.6.0, and its manual describes gross"""
        )


def _pays_as(payouts: list[_Payout], genesis: Genesis, envelope: str, blocks: list[Block]) -> bool:
    paid, rules = Counter[int](), replace(genesis.rules, envelope=envelope, rollback_depth=0)
    try:
        with Module(None, replace(genesis, rules=rules)) as module:
            for event in (event for block in blocks for event in module.apply_block(block, trust=True).events):
                if event.kind is EventKind.PAID:
                    paid[event.app_id] += event.amount
    except InvalidBlock:
        return False
    return all(paid[payout["app_id"]] == payout["paid"] for payout in payouts)


def _read_deposits(path: FilePath) -> dict[int, list[Deposit]]:
    """By height, from any table with the columns `height`, `amount` in atomic units, and perhaps `token`."""
    deposits = defaultdict(list)
    for place, cells in read_named_rows(path, {"height", "amount"}):
        with located(place):
            row, others = Fields(cells), sorted(cells.keys() - {"height", "amount"})
            column = next((name for name in others if name in ("token", "token_id")), None)
            if others and not column:
                raise InputError(f"no column is headed token, and {quoted(others[0])} may be it; rename or remove that")
            token = row.get(column, values.int64) if column else ZBC
            deposits[row.get("height", values.int64)].append(Deposit(token, row.get("amount", values.between(1, MAX))))
    return dict(deposits)


class _NodeChain:
    """One walk through the tables, a height at a time."""

    def __init__(self, job: NodeImport, rules: Rules, deposits: Mapping[int, list[Deposit]]) -> None:
        self.counts = Counter[str]()
        self.lost: list[str] = []
        """Why each bet that is not in the chain could not be."""
        self._job, self._deposits, self._has_apps = job, deposits, job.tables.has("apps")
        start, genesis_hash = job.first, job.genesis_hash
        levels = (level for level in job.tables.levels() if level.blocks)
        if (level := next(levels, None)) is None:
            raise InputError("the table of blocks is empty")
        if level.height == 0:
            recorded = _block_row(level, 0).get("block_hash", blob)
            if genesis_hash not in (None, recorded):
                raise InputError(f"--genesis-hash is not the hash of block 0, which is {recorded.hex()}")
            genesis_hash = recorded
        elif genesis_hash is None:
            raise InputError("the table has no block 0, whose hash the bets are signed for; give --genesis-hash")
        if start not in (None, level.height):
            level = next((each for each in levels if each.height >= start), level)
        row = _block_row(level, level.height if start is None else start)
        self.genesis = Genesis(
            genesis_hash=genesis_hash,
            height=level.height,
            hash=row.get("block_hash", _hash),
            timestamp=row.get("timestamp", _seconds),
            seed=row.get("block_seed", blob),
            pool=job.pool,
            rules=rules,
            upgrades=job.upgrades,
        )
        self._check_is_quiet(level.height)

    def blocks(self, last: int | None) -> Iterator[tuple[Block, list[Row]]]:
        """Each with the apps that it created, and then a refusal if they lack a bet or a deposit."""
        height, owners = self.genesis.height, dict[bytes, bytes]()
        for level in self._job.tables.levels():
            if level.height > height and (level.blocks or last is not None):
                height += 1
                header, apps = _header(_block_row(level, height), owners), self._solo_apps(level)
                self.counts.update({"blocks": 1, "without a proof": header.proof is None})
                yield Block(header, self._bets(level, apps), self._deposits.get(height, ())), apps
            elif level.height > height:
                rows = [*filter(self._may_be_a_bet, level.transactions), *self._solo_apps(level)]
                self.lost += [f"{row.place}: block {level.height} is missing" for row in rows]
            if height == last:
                break
            # Keys change hands, and a row takes effect in the block after its own.
            owners |= {row.get("node_public_key", blob): row.get("account_address", _owner) for row in level.nodes}
        if last not in (None, height):
            raise InputError(f"block {height + 1} is missing in the table of blocks")
        if self.lost and not self._job.skip_lost_bets:
            more = len(self.lost) - _MOST_NAMED
            named = "; ".join(self.lost[:_MOST_NAMED]) + f"; and {more:,} more" * (more > 0)
            raise InputError(f"bets cannot go in the chain: {named}. --skip-lost-bets goes on without them")
        if last is None and (highest := max(self._deposits, default=0)) > height:
            raise InputError(f"{self._job.deposits} has a deposit at height {highest}, above the last block")

    def payouts(self, apps: list[Row], last: int | None) -> Iterator[_Payout]:
        """The table has what was paid by the node's tip, so up to an earlier block it gives only the winnings."""
        for app in apps:
            is_later = last is not None and app.number("resolve_height") > last
            if is_later or app.get("status", values.integer) != _FINISHED:
                self.counts["unfinished"] += 1
                continue
            paid, owed = app.get("paid_payout", _amount), app.optional("owed_payout", _amount) or 0
            payout = {"app_id": app.get("id", values.int64), "payout": paid + owed}
            yield payout | ({"paid": paid, "owed": owed} if last is None else {})

    def _check_is_quiet(self, start: int) -> None:
        """A genesis has no open bet, no debt and an empty window, so from any other block the pools would be wrong."""
        quiet, busy_until = None, 0
        for level in self._job.tables.levels():
            busy_until = max([busy_until, *self._busy_until(level)])
            if level.blocks and busy_until <= level.height:
                quiet = level.height
            if level.height >= start and (quiet is not None or busy_until == MAX):
                break
        if quiet != start:
            state = (
                "are open, owed or in the envelope's window" if self._has_apps else "may be owed, and no app table says"
            )
            advice = "No block in these tables would do" if quiet is None else f"--from {quiet} would do"
            raise InputError(f"the chain cannot start from block {start}, where earlier bets {state}. {advice}")

    def _busy_until(self, level: Level) -> Iterator[int]:
        """For each bet that was placed there, the first height after which it bears on no payment."""
        window = self.genesis.rules.envelope_window - 1
        if any(map(self._may_be_a_bet, level.transactions)) or _lacks_transactions(level):
            yield level.height + window if self._has_apps else MAX
        for app in self._solo_apps(level):
            is_settled = app.get("status", values.integer) == _FINISHED and not app.number("owed_payout")
            settled = max(app.number("resolve_height"), app.number("block_height"))
            leaves_window = max(level.height + window, settled + (window if app.number("paid_payout") else 0))
            yield leaves_window if is_settled else MAX

    def _bets(self, level: Level, apps: list[Row]) -> list[bytes]:
        """Every CreateApp that can be rebuilt is kept, so that a game can be added to the genesis later."""
        if _lacks_transactions(level):
            cause = "as on a node that synced from a snapshot; only an archival node keeps them all"
            self.lost.append(f"block {level.height} had transactions, and their rows are missing, {cause}")
            return []
        transactions, seen = [], set()
        rows = (row for row in level.transactions if row.get("transaction_type", values.integer) == CREATE_APP)
        for row in sorted(rows, key=lambda row: row.get("transaction_index", values.int64)):
            is_a_bet, name = self._may_be_a_bet(row), f"number {row.number('transaction_index')}"
            try:
                name = (recorded := row.get("transaction_hash", _hash)).hex()
                seen.add(transaction_id(recorded))
                transactions.append(_rebuild(row, recorded))
                self.counts.update({"bets": is_a_bet, "multisig children": is_a_bet and row.is_set("multisig_child")})
            except InputError as error:
                if is_a_bet:
                    self.lost.append(f"transaction {name} in block {level.height}: {error}")
        self.lost += [
            f"app {app_id} of block {level.height} has no transaction; only an archival node keeps them all"
            for app in apps
            if (app_id := app.get("id", values.int64)) not in seen
        ]
        return transactions

    def _may_be_a_bet(self, row: Row) -> bool:
        if row.get("transaction_type", values.integer) != CREATE_APP:
            return False
        with suppress(InputError, IndexError):  # a body that cannot be read may be a bet's
            return row.get("transaction_body_bytes", blob)[0] in self.genesis.rules_at(row.height).games
        return True

    def _solo_apps(self, level: Level) -> list[Row]:
        """The latest version of each. All of an app's versions have the height that it was created at."""
        versions = sorted(level.apps, key=lambda app: (app.is_set("latest"), app.number("block_height")))
        latest = {app.get("id", values.int64): app for app in versions}.values()
        return [app for app in latest if app.get("app_type", values.integer) in self.genesis.rules_at(app.height).games]


def _block_row(level: Level, height: int) -> Row:
    if level.height != height or not level.blocks:
        raise InputError(f"block {height} is missing in the table of blocks")
    if len(level.blocks) > 1:
        raise InputError(f"{level.blocks[1].place}: block {height} is there more than once, and its rows differ")
    return level.blocks[0]


def _lacks_transactions(level: Level) -> bool:
    """Block 0 has no bets, whatever else it had."""
    had_some = any(row.number("total_fee") or row.number("payload_length") for row in level.blocks)
    return had_some and not level.transactions and level.height > 0


def _header(row: Row, owners: Mapping[bytes, bytes]) -> Header:
    if (key := row.get("blocksmith_public_key", _hash)) not in owners:
        raise InputError(f"{row.place}: its producer, {key.hex()}, has no owner in the node registry below that height")
    return Header(
        height=row.height,
        hash=row.get("block_hash", _hash),
        previous_hash=row.get("previous_block_hash", _hash),
        timestamp=row.get("timestamp", _seconds),
        seed=row.get("block_seed", _sized(64)),
        proof=row.optional("proof", lambda cell: _sized(80)(cell) if blob(cell) else None),
        producer_key=key,
        producer_owner=owners[key],
    )


def _rebuild(row: Row, recorded_hash: bytes) -> bytes:
    """A CreateApp's bytes. Of a message's readings, the hash decides."""
    head = Head(
        CREATE_APP,
        row.get("version", values.between(1, 3)),
        row.get("timestamp", _seconds),
        row.get("sender_account_address", account),
        row.optional("recipient_account_address", account) or EMPTY_ACCOUNT,
        row.optional("transaction_body_bytes", blob) or b"",
        row.get("fee", values.int64),
        survival=row.number("survival"),
        expiry=row.optional("expiry", values.between(0, 2**32 - 1)) or 0,
    )
    signature = row.optional("signature", blob) or b""
    for message in readings(row.values["message"]):
        if sha3(transaction := encode_transaction(head, Tail(None, message, signature))) == recorded_hash:
            return transaction
    if row.is_set("multisig_child"):
        raise InputError("it is a child of a multisignature transaction, and its row does not rebuild to its hash")
    raise InputError("its row does not rebuild to its hash. It may have an escrow, which the table does not hold")


def _sized(size: int) -> values.Convert[bytes]:
    return lambda cell: values.sized_data(size)(blob(cell))


def _seconds(cell: Any) -> int:
    if (time := values.int64(cell)) > _LATEST_TIME:
        raise InputError(f"{time} looks like milliseconds, and a node counts seconds")
    return time


def _owner(cell: Any) -> bytes:
    if (owner := account(cell)) == EMPTY_ACCOUNT:
        raise InputError("it is blank, so the bets of this node's owner could not be told")
    return owner


_hash, _amount = _sized(32), values.between(0, MAX)
