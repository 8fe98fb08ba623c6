"""Walking a node's tables side by side, one height at a time."""

import struct
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from zbc_apps.chain import node_rows as rows
from zbc_apps.chain import values
from zbc_apps.chain.node_tables import LAYOUTS, NodeTables
from zbc_apps.chain.parsed import located
from zbc_apps.chain.values import Fields
from zbc_apps.errors import InputError
from zbc_apps.protocol.blocks import Block, Deposit, Header
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import Rules, Upgrade
from zbc_apps.wire.create_app import CREATE_APP
from zbc_apps.wire.integers import MAX
from zbc_apps.wire.transaction import transaction_id

_FINISHED = 2


class _Cursor:
    """One table's rows, taken in order of height."""

    def __init__(self, tables: NodeTables, role: str) -> None:
        self._rows = tables.rows(role) if role != "apps" or tables.has(role) else iter(())
        self._column = LAYOUTS[role].needed[0]
        self._next = next(self._rows, None)

    @property
    def height(self) -> int | None:
        """That of the next row."""
        return None if self._next is None else int(self._next[self._column])

    def through(self, height: int) -> Iterator[Fields]:
        while self._next is not None and self._next[self._column] <= height:
            row, self._next = self._next, next(self._rows, None)
            yield Fields(row)


class NodeChain:
    def __init__(
        self,
        tables: NodeTables,
        on_lost_bet: Callable[[str], None],
        on_payout: Callable[[int, int], None] | None = None,
    ) -> None:
        """`on_lost_bet` is told why each bet cannot go in the chain, and `on_payout` each finished bet's winnings."""
        self.counts = Counter[str]()
        self._on_lost_bet = on_lost_bet
        self._on_payout = on_payout
        self._blocks, self._nodes, self._transactions, self._apps = (_Cursor(tables, role) for role in LAYOUTS)
        self._owners: dict[bytes, bytes] = {}

    def read_genesis(
        self,
        height: int | None,
        genesis_hash: bytes | None,
        pool: Mapping[int, int],
        rules: Rules,
        upgrades: Sequence[Upgrade],
    ) -> Genesis:
        """From the block at that height; by default the lowest."""
        if (lowest := self._blocks.height) is None:
            raise InputError("the table of blocks is empty")
        start = lowest if height is None else height
        first = self._block_row(lowest)
        if lowest == 0:
            recorded = first.get("block_hash", rows.blob)
            if genesis_hash not in (None, recorded):
                raise InputError(f"--genesis-hash is not the hash of block 0, which is {recorded.hex()}")
            genesis_hash = recorded
        elif genesis_hash is None:
            raise InputError("the table has no block 0, whose hash the bets are signed for; give --genesis-hash")
        for _ in self._blocks.through(start - 1):
            pass
        row = first if start == lowest else self._block_row(start)
        with located(f"block {start}"):
            self.genesis = Genesis(
                genesis_hash=genesis_hash,
                height=start,
                hash=row.get("block_hash", rows.blob),
                timestamp=row.get("timestamp", values.int64),
                seed=row.get("block_seed", rows.blob),
                pool=pool,
                rules=rules,
                upgrades=upgrades,
            )
        for _ in self._transactions.through(start):
            pass
        for app in self._latest_solo_apps(start):
            is_open = (
                app.get("status", values.integer) != _FINISHED or (rows.number(app, "resolve_height") or 0) > start
            )
            self.counts["open at the start"] += is_open
        return self.genesis

    def blocks(self, last: int | None, deposits: dict[int, list[Deposit]]) -> Iterator[Block]:
        """It takes each block's deposits out of the mapping, so what is left there belongs to no block."""
        height = self.genesis.height
        while height < last if last is not None else self._blocks.height is not None:
            height += 1
            row = self._block_row(height)
            with located(f"block {height}"):
                block = Block(self._header(height, row), self._bets(height, last), deposits.pop(height, ()))
            self.counts.update({"blocks": 1, "without a proof": block.header.proof is None})
            yield block
        if last is None:
            for row in self._transactions.through(MAX):
                if self._is_a_bet(row, row.values["height"]):
                    self._on_lost_bet(f"{_name(row)}: block {row.values['height']} is missing")

    def _block_row(self, height: int) -> Fields:
        found = list(self._blocks.through(height))
        if len(found) != 1:
            raise InputError(
                f"block {height} is {'there more than once' if found else 'missing'} in the table of blocks"
            )
        return found[0]

    def _header(self, height: int, row: Fields) -> Header:
        # Keys change hands, and a row takes effect in the block after its own.
        for node in self._nodes.through(height - 1):
            self._owners[node.get("node_public_key", rows.blob)] = node.get("account_address", rows.account)
        key = row.get("blocksmith_public_key", rows.blob)
        if key not in self._owners:
            raise InputError(f"its producer, {key.hex()}, has no owner in the node registry below that height")
        return Header(
            height=height,
            hash=row.get("block_hash", rows.blob),
            previous_hash=row.get("previous_block_hash", rows.blob),
            timestamp=row.get("timestamp", values.int64),
            seed=row.get("block_seed", rows.blob),
            proof=row.optional("proof", rows.blob) or None,
            producer_key=key,
            producer_owner=self._owners[key],
        )

    def _bets(self, height: int, last: int | None) -> list[bytes]:
        """Every CreateApp that can be rebuilt is kept, so that a game can be added to the genesis later."""
        transactions, seen = [], set()
        for row in sorted(
            self._transactions.through(height), key=lambda row: row.get("transaction_index", values.int64)
        ):
            if row.get("transaction_type", values.integer) != CREATE_APP:
                continue
            is_a_bet = self._is_a_bet(row, height)
            with suppress(InputError, struct.error):
                seen.add(transaction_id(row.get("transaction_hash", rows.blob)))
            try:
                transactions.append(rows.rebuild(row))
            except InputError as error:
                if is_a_bet:
                    self._on_lost_bet(f"{_name(row)} in block {height}: {error}")
            else:
                self.counts.update(
                    {"bets": is_a_bet, "multisig children": is_a_bet and rows.is_set(row, "multisig_child")}
                )
        for app in self._latest_solo_apps(height):
            if (app_id := app.get("id", values.int64)) not in seen:
                self._on_lost_bet(
                    f"app {app_id} of block {height} has no transaction; only an archival node keeps them all"
                )
            is_drawn = last is None or (rows.number(app, "resolve_height") or 0) <= last
            if self._on_payout and app.get("status", values.integer) == _FINISHED and is_drawn:
                self._on_payout(app_id, app.get("paid_payout", values.int64) + (rows.number(app, "owed_payout") or 0))
        return transactions

    def _is_a_bet(self, row: Fields, height: int) -> bool:
        """A body that cannot be read may be a bet's."""
        if row.get("transaction_type", values.integer) != CREATE_APP:
            return False
        try:
            body = row.get("transaction_body_bytes", rows.blob)
        except InputError:
            return True
        return bool(body) and body[0] in self.genesis.rules_at(height).games

    def _latest_solo_apps(self, through: int) -> Iterator[Fields]:
        """Rows are versions of an app, and all have the height that it was created at."""
        while (height := self._apps.height) is not None and height <= through:
            versions = sorted(
                self._apps.through(height),
                key=lambda app: (rows.is_set(app, "latest"), rows.number(app, "block_height") or 0),
            )
            latest, games = {app.get("id", values.int64): app for app in versions}, self.genesis.rules_at(height).games
            yield from (app for app in latest.values() if app.get("app_type", values.integer) in games)


def _name(row: Fields) -> str:
    with suppress(InputError):
        return f"transaction {row.get('transaction_hash', rows.blob).hex()}"
    return f"transaction number {row.values['transaction_index']}"
