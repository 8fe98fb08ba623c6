"""Walking a node's tables side by side, one height at a time."""

import heapq
import struct
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from zbc_apps.chain import values
from zbc_apps.chain.node_tables import LAYOUTS, NodeTables, account, blob, is_set, number
from zbc_apps.chain.values import Fields, located
from zbc_apps.errors import InputError
from zbc_apps.protocol.blocks import Block, Deposit, Header
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import Rules, Upgrade
from zbc_apps.wire.accounts import EMPTY_ACCOUNT
from zbc_apps.wire.create_app import CREATE_APP
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.integers import MAX, check_integer
from zbc_apps.wire.transaction import Head, Tail, encode_transaction, transaction_id

_FINISHED = 2


class Payout(NamedTuple):
    """Of a finished bet, as the app table has it."""

    app_id: int
    paid: int
    owed: int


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

    def skip_through(self, height: int) -> None:
        for _ in self.through(height):
            pass


class NodeChain:
    def __init__(
        self,
        tables: NodeTables,
        height: int | None,
        genesis_hash: bytes | None,
        pool: Mapping[int, int],
        rules: Rules,
        upgrades: Sequence[Upgrade],
    ) -> None:
        """It starts from the block at that height; by default the lowest."""
        self.counts = Counter[str]()
        self.lost: list[str] = []
        """Why each bet that is not in the chain could not be."""
        self._blocks, self._nodes, self._transactions, self._apps = (_Cursor(tables, role) for role in LAYOUTS)
        self._has_apps = tables.has("apps")
        self._owners: dict[bytes, bytes] = {}
        if (lowest := self._blocks.height) is None:
            raise InputError("the table of blocks is empty")
        start = lowest if height is None else height
        first = self._block_row(lowest)
        if lowest == 0:
            recorded = first.get("block_hash", blob)
            if genesis_hash not in (None, recorded):
                raise InputError(f"--genesis-hash is not the hash of block 0, which is {recorded.hex()}")
            genesis_hash = recorded
        elif genesis_hash is None:
            raise InputError("the table has no block 0, whose hash the bets are signed for; give --genesis-hash")
        self._blocks.skip_through(start - 1)
        row = first if start == lowest else self._block_row(start)
        with located(f"block {start}"):
            self.genesis = Genesis(
                genesis_hash=genesis_hash,
                height=start,
                hash=row.get("block_hash", blob),
                timestamp=row.get("timestamp", values.int64),
                seed=row.get("block_seed", blob),
                pool=pool,
                rules=rules,
                upgrades=upgrades,
            )
        self._check_is_quiet(start, lowest)

    def blocks(
        self, last: int | None, deposits: Mapping[int, list[Deposit]], on_payout: Callable[[Payout], None] | None
    ) -> Iterator[Block]:
        height = self.genesis.height
        while height < last if last is not None else self._blocks.height is not None:
            height += 1
            row = self._block_row(height)
            with located(f"block {height}"):
                apps = list(self._latest_solo_apps(height))
                block = Block(self._header(height, row), self._bets(height, apps), deposits.get(height, ()))
                if on_payout:
                    self._report_payouts(apps, last, on_payout)
            self.counts.update({"blocks": 1, "without a proof": block.header.proof is None})
            yield block
        if last is None:
            for row in self._transactions.through(MAX):
                if self._is_a_bet(row):
                    self.lost.append(f"{_name(row)}: block {row.values['height']} is missing")

    def _check_is_quiet(self, start: int, lowest: int) -> None:
        """A genesis has no open bet, no debt and an empty window, so from any other block the pools would be wrong."""
        would_do, busy_until = None, lowest
        for placed, until in self._busy_spans(start):
            if placed > busy_until:
                would_do = placed - 1
            busy_until = max(busy_until, until)
        if busy_until <= start:
            return
        if would_do is None:
            for placed, until in self._busy_spans(MAX):
                if placed <= busy_until:
                    busy_until = max(busy_until, until)
            self._blocks.skip_through(busy_until - 1)
            would_do = self._blocks.height if self._blocks.height == busy_until else None
        state = "are open, owed or in the envelope's window" if self._has_apps else "may be owed, and no app table says"
        advice = "No block in these tables would do" if would_do is None else f"--from {would_do} would do"
        raise InputError(f"the chain cannot start from block {start}, where earlier bets {state}. {advice}")

    def _busy_spans(self, through: int) -> Iterator[tuple[int, int]]:
        """For each bet, the height that placed it, and the first after which it bears on no payment."""
        window = self.genesis.rules.envelope_window - 1

        def span(app: Fields) -> tuple[int, int]:
            placed = app.values["created_height"]
            if app.get("status", values.integer) != _FINISHED or number(app, "owed_payout"):
                return placed, MAX
            settled = max(number(app, "resolve_height") or 0, number(app, "block_height") or 0)
            return placed, max(placed + window, settled + (window if number(app, "paid_payout") else 0))

        heights = (row.values["height"] for row in self._transactions.through(through) if self._is_a_bet(row))
        bets = ((placed, placed + window if self._has_apps else MAX) for placed in heights)
        return heapq.merge(bets, map(span, self._latest_solo_apps(through)))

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
            self._owners[node.get("node_public_key", blob)] = node.get("account_address", account)
        key = row.get("blocksmith_public_key", blob)
        if key not in self._owners:
            raise InputError(f"its producer, {key.hex()}, has no owner in the node registry below that height")
        return Header(
            height=height,
            hash=row.get("block_hash", blob),
            previous_hash=row.get("previous_block_hash", blob),
            timestamp=row.get("timestamp", values.int64),
            seed=row.get("block_seed", blob),
            proof=row.optional("proof", blob) or None,
            producer_key=key,
            producer_owner=self._owners[key],
        )

    def _bets(self, height: int, apps: list[Fields]) -> list[bytes]:
        """Every CreateApp that can be rebuilt is kept, so that a game can be added to the genesis later."""
        transactions, seen = [], set()
        for row in sorted(
            self._transactions.through(height), key=lambda row: row.get("transaction_index", values.int64)
        ):
            if row.get("transaction_type", values.integer) != CREATE_APP:
                continue
            is_a_bet = self._is_a_bet(row)
            with suppress(InputError, struct.error):
                seen.add(transaction_id(row.get("transaction_hash", blob)))
            try:
                transactions.append(_rebuild(row))
            except InputError as error:
                if is_a_bet:
                    self.lost.append(f"{_name(row)} in block {height}: {error}")
            else:
                self.counts.update({"bets": is_a_bet, "multisig children": is_a_bet and is_set(row, "multisig_child")})
        for app in apps:
            if (app_id := app.get("id", values.int64)) not in seen:
                self.lost.append(
                    f"app {app_id} of block {height} has no transaction; only an archival node keeps them all"
                )
        return transactions

    def _report_payouts(self, apps: list[Fields], last: int | None, on_payout: Callable[[Payout], None]) -> None:
        for app in apps:
            is_drawn = last is None or (number(app, "resolve_height") or 0) <= last
            if is_drawn and app.get("status", values.integer) == _FINISHED:
                paid, owed = app.get("paid_payout", values.int64), number(app, "owed_payout") or 0
                on_payout(Payout(app.get("id", values.int64), paid, owed))
            else:
                self.counts["unfinished"] += 1

    def _is_a_bet(self, row: Fields) -> bool:
        """A body that cannot be read may be a bet's."""
        if row.get("transaction_type", values.integer) != CREATE_APP:
            return False
        try:
            body = row.get("transaction_body_bytes", blob)
        except InputError:
            return True
        return bool(body) and body[0] in self.genesis.rules_at(row.values["height"]).games

    def _latest_solo_apps(self, through: int) -> Iterator[Fields]:
        """Rows are versions of an app, and all have the height that it was created at."""
        while (height := self._apps.height) is not None and height <= through:
            versions = sorted(
                self._apps.through(height),
                key=lambda app: (is_set(app, "latest"), number(app, "block_height") or 0),
            )
            latest, games = {app.get("id", values.int64): app for app in versions}, self.genesis.rules_at(height).games
            yield from (app for app in latest.values() if app.get("app_type", values.integer) in games)


def _rebuild(row: Fields) -> bytes:
    """A CreateApp's bytes, which must have the hash that the node recorded."""
    version = check_integer("version", row.get("version", values.integer), 1, 3)
    head = Head(
        CREATE_APP,
        version,
        row.get("timestamp", values.int64),
        row.get("sender_account_address", account),
        row.optional("recipient_account_address", account) or EMPTY_ACCOUNT,
        row.get("transaction_body_bytes", blob),
        row.get("fee", values.int64),
        survival=number(row, "survival") or 0,
        expiry=check_integer("expiry", number(row, "expiry") or 0, 0, 2**32 - 1),
    )
    recorded, signature = row.get("transaction_hash", blob), row.optional("signature", blob) or b""
    for message in _readings(row.values["message"]):
        if sha3(transaction := encode_transaction(head, Tail(None, message, signature))) == recorded:
            return transaction
    if is_set(row, "multisig_child"):
        raise InputError("it is a child of a multisignature transaction, and its row does not rebuild to its hash")
    raise InputError("its row does not rebuild to its hash. It may have an escrow, which the table does not hold")


def _readings(message: Any) -> list[bytes]:
    """A message of `cafe` may be text or hex. The hash decides."""
    if message is None or isinstance(message, bytes):
        return [message or b""]
    readings = [str(message).encode(errors="surrogateescape")]
    with suppress(InputError):
        readings.append(blob(str(message)))
    return readings


def _name(row: Fields) -> str:
    with suppress(InputError):
        return f"transaction {row.get('transaction_hash', blob).hex()}"
    return f"transaction number {row.values['transaction_index']}"
