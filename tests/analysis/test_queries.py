"""One question, asked of a directory, of a running node, over HTTP and as the pipe asks it."""

import io
import json
import shutil
from dataclasses import fields
from urllib.parse import urlencode

import pytest

from tests.kit import BOB, HOUSE, POOL, Chain, bet, genesis
from tests.node.devnet import serving
from zbc_apps import InputError, Module, NotFound
from zbc_apps.analysis.asking import Source
from zbc_apps.analysis.queries import QUERIES, BetsQuery, StatsQuery, answer
from zbc_apps.chain.values import Fields
from zbc_apps.host.bets import BetFilter
from zbc_apps.tools import format_address, parse_day

OPTIONS = {"first": "--from", "last": "--to"}


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """Eight blocks of two bets, half a day apart. A copy of the ledger is for the command line, and one to serve."""
    directory = tmp_path_factory.mktemp("asked")
    chain = Chain(genesis(pool={0: POOL, 5: POOL}), directory / "db")
    for height in range(8):
        time = parse_day("2027-01-10") + height * 43_200
        chain.add(bet(timestamp=time), bet("slots", 1000, token=5, signer=BOB, timestamp=time), time=time)
    chain.module.close()
    chain.directory = directory
    for name in ("served", "piped"):
        shutil.copytree(directory / "db", directory / name)
    with Module(directory / "piped") as chain.module, serving(directory / "served", "--read-only") as chain.node:
        yield chain


FILTERS = {
    "account": (format_address(BOB.account), lambda row: row["account"] == BOB.account.hex()),
    "producer": (format_address(HOUSE.owner), lambda row: row["producer"] == HOUSE.owner.hex()),
    "game": (" Coin", lambda row: row["game"] == "coin"),
    "token": (5, lambda row: row["token"] == "5"),
    "status": ("Lost", lambda row: row["status"] == "lost"),
    "first": (3, lambda row: row["height"] >= 3),
    "last": (3, lambda row: row["height"] <= 3),
    "since": ("2027-01-11", lambda row: row["time"] >= "2027-01-11"),
    "until": ("2027-01-11", lambda row: row["time"] < "2027-01-12"),
}


@pytest.mark.parametrize("name", [field.name for field in fields(BetFilter)])
def test_each_filter_chooses_the_same_bets_everywhere(ask, chain, name):
    (value, admits), db = FILTERS[name], chain.directory / "db"
    everything = ask("bets", "--db", db)["bets"]
    chosen, option = list(filter(admits, everything)), (OPTIONS.get(name, f"--{name}"), value)
    assert 0 < len(chosen) < len(everything)
    assert ask("bets", "--db", db, *option)["bets"] == chosen
    assert ask("bets", "--api", chain.node.url, *option)["bets"] == chosen
    assert answer("bets", Fields({name: value}), chain.module)["bets"] == chosen
    paged, cursor = [], ""
    while cursor is not None:
        page = chain.node.get("bets?" + urlencode({name: value, "limit": 3, "cursor": cursor}))
        paged, cursor = paged + page["bets"], page["next"]
    assert paged == chosen[::-1]
    for op in ("stats", "fairness"):
        reply = json.loads(json.dumps(answer(op, Fields({name: value}), chain.module)))
        assert reply == chain.node.get(f"{op}?{urlencode({name: value})}")
        assert {"success": True, **reply} == ask(op, "--db", db, *option)
    assert reply["bets"] == sum(row["drawn_at"] is not None for row in chosen)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"since": "2027-01-12", "until": "2027-01-11"}, "is after until"),
        ({"since": "20270111"}, "is not a date"),
        ({"game": "cion"}, "is not a game"),
        ({"status": "won"}, "status must be one of"),
        ({"limit": -1}, "limit"),
    ],
)
def test_a_choice_that_cannot_be_meant_is_refused_everywhere(ask, chain, given, cause):
    options = [part for name, value in given.items() for part in (f"--{name}", value)]
    assert cause in ask("bets", "--db", chain.directory / "db", *options, status=2)["error"]
    for route in ("bets", "bets.jsonl"):
        assert cause in chain.node.get(f"{route}?{urlencode(given)}", 400)["error"]
    with pytest.raises(InputError, match=cause):
        answer("bets", Fields(given), chain.module)


def test_a_misspelt_or_repeated_parameter_is_refused(chain):
    assert "'gmae' is not a parameter" in chain.node.get("stats?gmae=coin", 400)["error"]
    assert "more than once" in chain.node.get("stats?game=coin&game=dice", 400)["error"]


def test_the_openapi_document_describes_each_records_fields(chain):
    paths = chain.node.get("openapi.json")["paths"]
    for record in filter(lambda record: record.route, QUERIES.values()):
        described = paths[f"/api/v1/{record.route}"]["get"].get("parameters", [])
        assert [each["name"] for each in described] == record.known_keys()


def test_a_record_reads_back_from_what_it_writes():
    query = BetsQuery(account=BOB.account, since=parse_day("1969-01-01"), until=1_800_000_001, newest_first=True)
    assert vars(BetsQuery.read(Fields(query.written()))) == vars(query)


def test_a_scan_that_chooses_nothing_still_reports_its_progress(chain):
    advances = []
    assert StatsQuery(token=9).answer(Source(chain.module, advances.append))["stats"] == []
    assert (len(advances), sum(advances)) == (16, 8)


def test_python_reads_a_games_name_in_any_case(chain):
    assert [each.game for each in chain.module.read().bets(game="Coin")] == ["coin"] * 8


def test_a_ledger_made_from_a_state_names_no_height_that_it_lacks(tmp_path):
    chain, snapshot = Chain(), io.BytesIO()
    chain.idle(3)
    digest = chain.module.read().export_snapshot(snapshot, state_only=True).digest
    Module.import_snapshot(tmp_path / "db", io.BytesIO(snapshot.getvalue()), digest, chain.genesis)
    chain.add(bet())
    with Module(tmp_path / "db") as synced:
        assert synced.read().first_height == 4
        with pytest.raises(NotFound, match="starts at block 4"):
            synced.read().events(3)
        synced.apply_block(chain.blocks[-1])
        assert len(synced.read().events(synced.read().first_height)) == 1


@pytest.mark.parametrize(("limit", "more"), [(0, True), (15, True), (16, False), (None, False)])
def test_a_list_that_its_limit_cuts_short_says_so(chain, limit, more):
    assert answer("bets", Fields({"limit": limit}), chain.module)["more"] is more
