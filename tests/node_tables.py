"""A chain as a ZooBC node would hold it, by the published column names."""

import csv
import sqlite3
from contextlib import closing

from zbc_apps import Module, read_blocks, read_genesis
from zbc_apps.tools import format_amount
from zbc_apps.wire.accounts import EMPTY_ACCOUNT
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.transaction import parse_transaction

SCHEMA = """
CREATE TABLE main_block (height, block_hash, previous_block_hash, timestamp, block_seed, blocksmith_public_key, vrf);
CREATE TABLE node_registry (node_public_key, account_address, height);
CREATE TABLE zbc_transaction (height, transaction_index, transaction_hash, transaction_type, version, timestamp,
    sender_account_address, recipient_account_address, fee, transaction_body_bytes, message, signature, survival,
    expiry, multisig_child);
CREATE TABLE app (id, app_type, status, created_height, resolve_height, paid_payout, owed_payout, block_height, latest);
"""


def write_tables(chain, path):
    """Rows go in newest first, so that nothing can rely on their order."""
    start, blocks = read_genesis(chain), list(read_blocks(chain))
    module, tables = (
        Module(None, start),
        {name: [] for name in ("main_block", "node_registry", "zbc_transaction", "app")},
    )
    tables["main_block"].append((0, start.hash, None, start.timestamp, start.seed, None, None))
    owners = {}
    for block in blocks:
        module.apply_block(block, trust=True)
        h = block.header
        tables["main_block"].append((h.height, h.hash, h.previous_hash, h.timestamp, h.seed, h.producer_key, h.proof))
        if owners.get(h.producer_key) != h.producer_owner:
            owners[h.producer_key] = h.producer_owner
            tables["node_registry"].append((h.producer_key, h.producer_owner, h.height - 1))
        for index, transaction in enumerate(block.transactions):
            head, tail = parse_transaction(transaction)
            recipient = None if head.recipient == EMPTY_ACCOUNT else head.recipient
            opening = (
                h.height,
                index,
                sha3(transaction),
                head.type,
                head.version,
                head.timestamp,
                head.sender,
                recipient,
            )
            rest = head.fee, head.body, tail.message, tail.signature, head.survival, head.expiry, 0
            tables["zbc_transaction"].append(opening + rest)
    for bet in module.read().bets():
        app = bet.app_id, parse_transaction(bet.transaction)[0].body[0]
        if not bet.noop:
            tables["app"].append((*app, 1, bet.height, bet.height + 2, 0, 0, bet.height, bet.drawn_at is None))
        if bet.drawn_at:
            tables["app"].append(
                (*app, 2, bet.height, bet.drawn_at, bet.paid, bet.winnings - bet.paid, bet.drawn_at, 1)
            )
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(SCHEMA)
        for name, rows in tables.items():
            database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows[0]))})", rows[::-1])
    return path


def change(node, script):
    with closing(sqlite3.connect(node)) as database:
        database.executescript(script)


def dump_tables(path, folder, blob=bytes.hex, encoding="utf-8", **dialect):
    folder.mkdir()
    with closing(sqlite3.connect(path)) as database:
        for (name,) in database.execute("SELECT name FROM sqlite_master").fetchall():
            rows = database.execute(f"SELECT * FROM {name}")
            with open(folder / f"{name}.csv", "w", newline="", encoding=encoding) as out:
                writer = csv.writer(out, **dialect)
                writer.writerow(column[0] for column in rows.description)
                writer.writerows([blob(cell) if isinstance(cell, bytes) else cell for cell in row] for row in rows)
    return folder


def import_options(chain, folder):
    """What the tables do not hold: the opening pools and the deposits."""
    rows = [
        f"{block.header.height},{each.token},{each.amount}" for block in read_blocks(chain) for each in block.deposits
    ]
    (folder / "deposits.csv").write_text("\n".join(["height,token,amount", *rows]))
    pools = read_genesis(chain).pool.items()
    return [
        *("--deposits", folder / "deposits.csv"),
        *(f"--pool={token}:{format_amount(amount, token).replace(',', '')}" for token, amount in pools),
    ]
