"""The stored totals, and all that is read from them, against a count of the events."""

import csv
import io
import json
import random
from collections import Counter
from decimal import Decimal
from itertools import groupby, islice, product
from types import SimpleNamespace

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.commands import PROJECT, dump, unpack
from tests.kit import ALICE, ALICE_NODE, BOB, HOUSE, NOW, POOL, RIVAL, Chain, app_id, bet, genesis
from zbc_apps import ZBC, Deposit, InputError, Module, NotFound, Upgrade, read_blocks, read_genesis
from zbc_apps.analysis.fairness import fairness
from zbc_apps.analysis.pools import Arrivals, Pools, Start
from zbc_apps.analysis.queries import answer
from zbc_apps.analysis.stats import bet_stats, stats_by_game
from zbc_apps.chain.values import Fields
from zbc_apps.ledger import schema
from zbc_apps.ledger.binding import plyvel
from zbc_apps.ledger.totals import Totals
from zbc_apps.node.view import Watch
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.primitives import COIN
from zbc_apps.wire.text import DAY, format_day

FIXTURES = PROJECT / "tests" / "fixtures" / "format-2"
DEPTH = 3


def asked(module, op, **request):
    return answer(op, Fields(request), module)


def play(chain, draw):
    time = chain.module.tip.timestamp + draw.choice([0, 15, 15, DAY // 2, DAY, 20 * DAY])
    bets = [
        bet(
            draw.choice(["coin heads", "dice under", "slots"]),
            draw.randrange(COIN * draw.choice([1, 20])),
            token=draw.choice([ZBC, ZBC, -5]),
            plays=draw.choice([1, 1, 7]),
            signer=draw.choice([ALICE, BOB]),
            timestamp=time,
        )
        for _ in range(draw.randrange(4))
    ]
    deposits = [Deposit(draw.choice([ZBC, -5]), POOL)] * (draw.random() < 0.2)
    return chain.next_block(*bets, deposits=deposits, producer=draw.choice([HOUSE, RIVAL, ALICE_NODE]), time=time)


def counted_rows(archive, by):
    """Forwards from the genesis, where the statement works back from the tip."""
    width, rows, balance, owed = {"day": 10, "month": 7}[by], [], Counter(), Counter()
    heights = range(archive.first_height, archive.tip.height + 1)
    for period, group in groupby(heights, lambda height: format_day(archive.tip_at(height).timestamp)[:width]):
        sums, own = Counter(), list(group)
        for event in (event for height in own for event in archive.events(height)):
            sums[event.token, event.kind.name] += event.amount
        for token in sorted((pool.token for pool in archive.pools()), key=abs):
            deposits, stakes, paid, won = (sums[token, name] for name in ("DEPOSIT", "STAKE", "PAID", "DRAWN"))
            opening = balance[token]
            balance[token] += deposits + stakes - paid
            owed[token] += won - paid
            rows.append((period, token, opening, deposits, stakes, paid, balance[token], owed[token], own[0], own[-1]))
    return rows


def check(reader, archive):
    for by in ("day", "month"):
        every, (rows, left_out) = counted_rows(archive, by), reader.books.statement(by)
        assert rows == [row for row in every if row[-2] >= reader.first_height]
        cut = [row[0] for row in every if row[-2] < reader.first_height]
        assert left_out == ((cut[0], cut[-1]) if cut else None)
    bets, first = list(archive.bets()), reader.books.first_height
    drawn = [each for each in bets if each.drawn_at is not None and each.drawn_at >= first]
    for found, right in zip(stats_by_game(reader.books)["stats"], bet_stats(drawn)["stats"], strict=True):
        assert found | {"interval_95": None} == right | {"interval_95": None}
    for account in (ALICE.account, BOB.account):
        standings = reader.books.account(account).values()
        own = [each for each in bets if each.account == account]
        net = sum(each.winnings - each.stake for each in drawn if each.account == account)
        assert sum(each.net for each in standings) == net - sum(each.fee for each in own if each.height >= first)
        assert sum(each.owed for each in standings) == sum(each.owed for each in own)


def copy_of(chain, directory, state_only):
    stream = io.BytesIO()
    digest = chain.module.read().export_snapshot(stream, state_only=state_only).digest
    Module.import_snapshot(directory, io.BytesIO(stream.getvalue()), digest, chain.genesis)
    return Module(directory, chain.genesis)


@settings(max_examples=8, deadline=None)
@given(st.integers(0, 2**32))
def test_every_statement_is_the_events_through_forks_pruning_and_snapshots(tmp_path_factory, seed):
    draw = random.Random(seed)
    chain = Chain(genesis(rollback_depth=DEPTH, envelope=draw.choice(["net", "gross", "none"]), envelope_window=4))
    nodes, floor = [chain.module, Module(None, chain.genesis, keep=DEPTH)], 0
    for step in range(12):
        floor = max(floor, chain.module.tip.height - DEPTH)
        if step == 5:
            nodes += [copy_of(chain, tmp_path_factory.mktemp("copy"), state_only) for state_only in (False, True)]
            floor = chain.module.tip.height
        fork = draw.randint(floor, chain.module.tip.height) if draw.random() < 0.4 else chain.module.tip.height
        chain.rollback(fork)
        branches = [node.branch(fork) for node in nodes[1:]]
        for _ in range(draw.randrange(4)):
            chain.apply(block := play(chain, draw))
            for branch in branches:
                branch.apply_block(block)
        check(branches[0].read(), chain.module.read())
        for branch in branches:
            branch.switch()
    for node in nodes:
        check(node.read(), chain.module.read())
        assert (node.audit().mismatches, "totals" in node.audit().skipped) == ([], False)
    for node in nodes:
        node.close()


@pytest.mark.parametrize("seed", range(4))
def test_the_pool_at_any_height_is_as_it_stood(seed):
    upgrades = [Upgrade(height=9, loss_limit_basis_points=3000), Upgrade(height=22, loss_limit_basis_points=0)]
    rules = {"rollback_depth": DEPTH, "envelope": "net", "envelope_window": 1 + 2 * seed}
    draw, chain = random.Random(seed), Chain(genesis(upgrades=upgrades, **rules))
    pruned, stood = Module(None, chain.genesis, keep=15), [asked(chain.module, "pool")]
    for _ in range(28):
        chain.apply(block := play(chain, draw))
        pruned.apply_block(block)
        stood.append(asked(chain.module, "pool"))
        ages = [each.debt_age for each in chain.module.read().bets(status="owed", token=ZBC)]
        assert chain.pool().oldest_debt == max(ages, default=None)
    assert [asked(chain.module, "pool", height=height) for height in range(29)] == stood
    assert any(each["pools"]["0"]["oldest_debt"] for each in stood)
    assert [asked(pruned, "pool", height=height)["pools"] for height in range(20, 29)] == [
        each["pools"] for each in stood[20:]
    ]
    with pytest.raises(NotFound, match="pruned"):
        asked(pruned, "pool", height=5)


@pytest.mark.parametrize("name", ["archive", "pruned"])
def test_an_older_ledger_answers_unchanged_and_gains_totals_with_a_rollback(ask, tmp_path, tmp_path_factory, name):
    old, fresh = unpack(FIXTURES / f"{name}.tar.gz", tmp_path), tmp_path_factory.mktemp("fresh")
    before, height = dump(old), ask("pool", "--db", old)["height"]
    with Module(fresh, read_genesis(FIXTURES / "chain.jsonl.gz")) as module:
        for block in islice(read_blocks(FIXTURES / "chain.jsonl.gz"), height - module.tip.height):
            module.apply_block(block, trust=True)
    with Module(old) as module, Module(fresh) as archive:
        check(module.read(), archive.read())
    assert dump(old) == before
    for undone in (2, 3):
        for directory in (old, fresh):
            ask("rollback", height - undone, "--db", directory)
        assert ask("audit", "--db", old)["invariants"]["totals"] is True
        with Module(old) as module, Module(fresh) as archive:
            check(module.read(), archive.read())


def test_an_older_ledger_counts_nothing_until_its_totals_are_wanted(tmp_path, monkeypatch):
    monkeypatch.setattr(Totals, "add_stored", None)
    with Module(unpack(FIXTURES / "archive.tar.gz", tmp_path)) as module:
        assert module.metrics().pools == module.read().pools()
        assert module.read().receipt(next(module.read().bets()).app_id)
        assert module.branch(module.tip.height - 1).tip.height == module.tip.height - 1


@pytest.fixture
def ledger(tmp_path):
    """Three days in two months, with two wins that the net envelope leaves owing."""
    chain = Chain(genesis({ZBC: POOL, -5: 2**62 + 1}, envelope="net"), tmp_path / "db")
    chain.wins = sorted([chain.lucky("lottery 7", COIN // 2), chain.lucky("dice lucky 7")], key=app_id)
    chain.add(*chain.wins)
    chain.idle()
    chain.add(deposits=[Deposit(ZBC, 123)], time=NOW + DAY)
    chain.add(bet(timestamp=NOW + 27 * DAY), time=NOW + 27 * DAY)
    chain.module.close()
    chain.directory = tmp_path / "db"
    return chain


@pytest.mark.parametrize("table", [schema.DAYS, schema.ACCOUNT_TOTALS, schema.TICKET_TOTALS])
def test_the_audit_notices_a_wrong_total(ledger, table):
    with plyvel.DB(str(ledger.directory)) as database:
        key, packed = next(database.iterator(prefix=table.letter))
        database.put(key, table.encode(table.decode(packed)._replace(won=1)))
    with Module(ledger.directory) as module:
        assert [each.invariant for each in module.audit().mismatches] == ["totals"]


def test_a_debt_says_what_is_ahead_how_long_it_has_waited_and_what_would_pay_it(ask, ledger):
    first, second = (ask("bet", app_id(each), "--db", ledger.directory) for each in ledger.wins)
    assert (first["ahead"], second["ahead"]) == ({"debts": 0, "amount": "0"}, {"debts": 1, "amount": first["owed"]})
    pool = ask("pool", "--db", ledger.directory)["pools"]["0"]
    assert (pool["oldest_debt"], pool["owed_since"]) == (2, NOW)
    assert "since 2023-11-14 22:13:20 UTC, for 2 blocks (27 days). 1 debt of" in second["note"]
    assert "never a deposit" in pool["note"]
    assert pool["note"] in second["note"]
    (path := ledger.directory.parent / "receipt.json").write_text(json.dumps(second | {"ahead": first["ahead"]}))
    assert ask("verify", path, "--db", ledger.directory)["confirmed"]


def test_a_range_gives_whole_periods_and_each_rows_movements_add_up(ledger):
    with Module(ledger.directory) as module:
        days, months = (asked(module, "statement", by=by)["rows"] for by in ("day", "month"))
        assert [row["period"] for row in days[::2]] == ["2023-11-14", "2023-11-15", "2023-12-11"]
        assert asked(module, "statement", since="2023-11-15", until="2023-12-10")["rows"] == days[2:4]
        assert asked(module, "statement", by="month", since="2023-11-15", until="2023-11-15")["rows"] == months[:2]
        for row in days + months:
            moved = asked(module, "movements", period=row["period"], token=row["token"])["movements"]
            for kind, column in (("deposit", "deposits"), ("payment", "payouts")):
                assert sum(int(each["amount"]) for each in moved if each["kind"] == kind) == int(row[column])
            assert all(each["time"].startswith(row["period"]) for each in moved)
        for op, request in (("statement", {"by": "week"}), ("movements", {"period": "2023-13"})):
            with pytest.raises(InputError, match=r"week|is not a period"):
                asked(module, op, **request)


def test_a_spreadsheet_gets_numbers_in_zbc_wherever_they_are_exact(ask, ledger, tmp_path):
    rows = ask("statement", "--db", ledger.directory, "-o", tmp_path / "books.xlsx")["rows"]
    ask("statement", "--db", ledger.directory, "-o", tmp_path / "books.csv")
    heading, *cells = openpyxl.load_workbook(tmp_path / "books.xlsx").active.values
    texts = list(csv.DictReader((tmp_path / "books.csv").read_text().splitlines()))
    for row, values, text in zip(rows, cells, texts, strict=True):
        closing = values[heading.index("closing")]
        if row["token"] == "0":
            assert isinstance(closing, float | int)
            assert Decimal(str(closing)) * COIN == Decimal(text["closing"]) * COIN == int(row["closing"])
        else:
            assert (closing, text["closing"]) == (row["closing"], f"'{row['closing']}")
    assert "use .xlsx" in ask("statement", "--db", ledger.directory, "-o", tmp_path / "books.ods", status=2)["error"]


@pytest.mark.parametrize("keep", [None, DEPTH])
def test_the_test_of_producers_follows_forks_and_pruning(keep):
    draw, chain = random.Random(1), Chain(genesis(rollback_depth=DEPTH))
    node = Module(None, chain.genesis, keep=keep)
    watch = Watch(node, lambda: None)
    for blocks in (3, 3, 9, 3):
        for _ in range(blocks):
            chain.apply(block := play(chain, draw))
            node.apply_block(block)
        watch._run()
        drawn = [each for each in chain.module.read().bets() if (each.drawn_at or -1) >= watch.first_height]
        assert (watch.report[0], watch.report[1]["bets"]) == (node.tip.height, fairness(drawn)["bets"])
        chain.rollback(node.tip.height - 1)
        node.rollback(node.tip.height - 1)
    assert (watch.first_height > 0) == bool(keep)


def test_a_long_trend_has_its_early_days_by_their_ends(ledger, monkeypatch):
    monkeypatch.setattr("zbc_apps.host.books._MOST_EFFORT", 0)
    with Module(ledger.directory) as module:
        points, by_block_from = module.read().books.trend(ZBC)
        assert (points, by_block_from) == (list(module.read().pool_history())[2::-1], 5)


@pytest.mark.parametrize(("envelope", "window", "blocks"), [("net", 6, 14), ("net", 20, 14), ("gross", 3, 14)])
def test_a_simulation_from_a_ledger_goes_on_as_the_ledger_does(envelope, window, blocks):
    draw = random.Random(window)
    chain = Chain(genesis(envelope=envelope, envelope_window=window, loss_limit_basis_points=2000))

    def add_block():
        chain.add(*(bet("dice lucky 7", draw.randrange(1, 8 * COIN)) for _ in range(draw.choice([0, 1, 3]))))

    while chain.module.tip.height < 12 or not (chain.pool().debts and chain.pool().open_bets):
        add_block()
    then, height = chain.module.read(), chain.module.tip.height
    for _ in range(blocks + 2):
        add_block()
    later, pools = chain.module.read(), Pools(then.pool().balance, chain.genesis.rules, 1, blocks)
    debts, open_bets = list(then.bets(status="owed")), list(then.bets(status="pending"))
    seeds = iter(later.tip_at(each.height + 2).seed for each in open_bets)
    start = Start(height, debts, open_bets, then.books.window(ZBC), then.pool().loss_limit.base)
    pools.resume(start, SimpleNamespace(randbytes=lambda _size: next(seeds)))
    wager = parse_ticket("dice lucky 7").wager
    for at in range(height + 1, height + blocks + 1):
        terms = wager.cap_multiplier, wager.top_multiplier
        rows = [
            (b.app_id, b.stake, *terms, wager.top_multiplier * bool(b.winnings), 100)
            for b in later.bets(first=at, last=at)
        ]
        pools.run_block(Arrivals(*np.array(rows, np.int64).reshape(-1, 6, 1).swapaxes(0, 1)))
        assert (pools.balance[0], pools.owed[0]) == (later.pools(at)[0].balance, later.pools(at)[0].owed)


@pytest.mark.parametrize("envelope", ["net", "none"])
def test_a_deposit_clears_the_debts_only_where_the_envelope_lets_it(ask, tmp_path, envelope):
    chain = Chain(genesis(10 * COIN, envelope=envelope, cap_basis_points=10_000), tmp_path)
    chain.add(*(chain.lucky("lottery 7", COIN // 10 + extra) for extra in (0, 1)))
    chain.idle()
    owed = chain.pool().owed
    chain.module.close()
    before = dump(tmp_path)
    answer = ask("risk", "--db", tmp_path, "--deposit", 1000, "--blocks", 5, "--traffic", 1e-9)
    assert (answer["without_deposit"]["final_owed"]["mean"], answer["mix"]) == (owed, "recent")
    assert (answer["without_deposit"]["ruin"]["mean"], answer["ruin"]["mean"]) == (1, 0)
    assert answer["final_owed"]["mean"] == (owed if envelope == "net" else 0)
    assert dump(tmp_path) == before
    assert "--deposit" in ask("risk", "--db", tmp_path, "--pool", 5, status=2)["error"]


@pytest.mark.parametrize("limit", [0, 100])
def test_the_pool_that_a_stake_needs_is_the_least_that_admits_it(limit):
    empty = Module(None, genesis(loss_limit_basis_points=limit))
    answer = asked(empty, "risk", stake=123_456_789, blocks=1, traffic="0.5")
    assert (answer["mix"], len(answer["pool_needed"])) == ("default", 6)
    for need, short in product(answer["pool_needed"], (0, 1)):
        reader = Module(None, genesis(int(need["pool"]) - short, loss_limit_basis_points=limit)).read()
        assert reader.quote(need["bet"], stake=123_456_789).allowed == (not short)


@pytest.mark.parametrize("option", [("--by", "month"), ("--since", "2023-11-15"), ("--until", "2023-11-15")])
def test_movements_refuse_an_option_that_they_would_ignore(ask, ledger, option):
    arguments = "statement", "--db", ledger.directory, "--movements", "2023-11", "--token", ZBC
    assert ask(*arguments)["movements"]
    assert "names its own period" in ask(*arguments, *option, status=2)["error"]
