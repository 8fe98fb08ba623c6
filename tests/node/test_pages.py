"""What the explorer's pages say, read without a browser."""

import html
import io
import json
import re
import shutil
import socket
from urllib.parse import quote, urlencode

import pytest

from tests.chain.test_receipts import changed, names, one_digit_changes
from tests.kit import ALICE, BOB, EXTRA_GAMES, FEE, NOW, RIVAL, Chain, app_id, bet, genesis
from tests.node.devnet import in_process, paused
from zbc_apps import ZBC, Module
from zbc_apps.host.bets import BetFilter
from zbc_apps.node import query_routes
from zbc_apps.node.rendering import caption
from zbc_apps.node.view import Node
from zbc_apps.tools import format_address, format_amount
from zbc_apps.wire.primitives import COIN


@pytest.fixture(scope="module")
def busy(indebted, tmp_path_factory):
    directory = tmp_path_factory.mktemp("busy") / "db"
    shutil.copytree(indebted.parent / "db", directory)
    with Module(directory) as module, in_process(Node(module)) as node:
        yield node


def text_of(node, path, form=None, status=200):
    found, page = node.request("GET", path) if form is None else node.request("POST", path, urlencode(form))
    assert found == status, page
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"<d[dt]>", " ", page))).split())


def test_a_post_that_is_cut_off_places_nothing(tmp_path):
    body = b"account=0&bet=coin+heads&stake=125&plays=10"
    with paused(tmp_path) as node:
        for framing in (b"Content-Length: %d\r\n\r\n" % len(body), b"Transfer-Encoding: chunked\r\n\r\n21\r\n"):
            with socket.create_connection(("127.0.0.1", node.port)) as client:
                client.sendall(b"POST /place HTTP/1.1\r\nHost: localhost\r\n" + framing + body[:33])
                node.get("pool")
        node.get("pool")
        node.post(node.payload())
        assert "zbc_apps_mempool_size 1.0" in node.request("GET", "/metrics")[1]


def test_a_repeated_faucet_post_pays_once(tmp_path):
    with paused(tmp_path) as node:
        stamp = re.search(r'name="stamp" value="(.*?)"', node.request("GET", "/faucet")[1])[1]
        for _ in range(2):
            text_of(node, "/faucet", {"address": format_address(BOB.account), "stamp": stamp}, 303)
        assert "zbc_apps_mempool_size 1.0" in node.request("GET", "/metrics")[1]
        node.node.produce_block()
        text_of(node, "/faucet", {"address": format_address(BOB.account), "stamp": stamp}, 303)
        assert "zbc_apps_mempool_size 0.0" in node.request("GET", "/metrics")[1]
        assert re.search(
            "transfers Block 1: .* ZBC from ZBC_", text_of(node, f"/accounts/{format_address(BOB.account)}")
        )


def test_a_refused_stake_is_explained_in_zbc_and_the_form_is_kept(tmp_path):
    with paused(tmp_path, loss_limit=100) as node:
        for stake, words in (
            ("9999999", "The most that this bet may stake now is 10,204.08"),
            ("20000", "past its loss limit"),
            ("0", "at least 0.00000002 ZBC"),
        ):
            form = {"account": "0", "bet": "coin heads", "stake": stake, "plays": "2"}
            assert words in text_of(node, "/place", form, 400)
            assert f'value="{stake}"' in node.request("POST", "/place", urlencode(form))[1]
        assert "under the pool's loss limit" in text_of(node, "/place?bet=coin+heads")
        assert "Keeps at least 990,000.00 ZBC" in text_of(node, "/")


def test_pending_and_dropped_pages_say_which_bet(tmp_path):
    with paused(tmp_path, genesis(balances={ALICE.account: {ZBC: 3 * COIN}})) as node:
        keys = [
            node.post(node.payload(f"coin {side}", 2 * COIN, ALICE))["transaction_hash"] for side in ("heads", "tails")
        ]
        ids = [int.from_bytes(bytes.fromhex(key)[:8], "little", signed=True) for key in keys]
        assert re.search("Coin heads pending.* stake of 2.00 ZBC", text_of(node, f"/bets/{ids[0]}"))
        assert 'role="search"' not in node.request("GET", f"/bets/{keys[0]}")[1]
        node.node.produce_block()
        assert re.search("Coin tails dropped.* the fee of 0.025 ZBC", text_of(node, f"/bets/{ids[1]}"))


def test_an_account_opens_with_its_net_which_leaves_out_stakes_that_never_moved(tmp_path):
    chain = Chain(genesis(envelope="none"), tmp_path)
    chain.add(chain.lucky(), bet(stake=500 * COIN))
    chain.idle()
    with chain.module, in_process(Node(chain.module)) as node:
        page = text_of(node, f"/accounts/{format_address(ALICE.account)}")
        assert f"Account Up by {format_amount(98 * 10**6 - 2 * FEE)} after 1 drawn bet" in page
        assert ("Staked 1.00 ZBC Won 1.98 ZBC Fees 0.05 ZBC" in page, "500.00" in page) == (True, False)
        assert "The house is down by 0.98 ZBC" in text_of(node, "/house")


def test_a_paid_bet_is_green_only_if_it_gained(busy):
    for row in busy.get("bets?status=paid&limit=40")["bets"]:
        is_green = "status paid ahead" in busy.request("GET", f"/bets/{row['app_id']}")[1]
        assert is_green == (int(row["winnings"]) > int(row["stake"]))


def test_the_house_and_the_producers_agree_with_the_commands(busy):
    shown = [(row, ("won", "expected_profit")) for row in busy.get("stats")["stats"]]
    for row, keys in shown + [(row, ("stakes", "closing", "owed")) for row in busy.get("statement")["rows"]]:
        page = text_of(busy, f"/house?token={row['token']}")
        assert all(format_amount(int(row[key]), int(row["token"])) in page for key in keys)
    assert f"Nobody did better than chance allows, in {busy.get('fairness')['bets']} drawn" in text_of(
        busy, "/producers"
    )


def test_a_chart_covers_the_whole_chain_with_its_real_low(busy, indebted):
    with Module(indebted.parent / "db") as module:
        balances = [point.balance for point in module.read().pool_history()]
    assert (
        f"Balance, blocks 0 to 40: low {format_amount(min(balances))}, high {format_amount(max(balances))}"
        in text_of(busy, "/")
    )


@pytest.mark.parametrize("query", ["", "status=owed", "status=lost&game=dice", "token=-7340032001", "status=pending"])
@pytest.mark.parametrize("most", [3, 5000])
def test_lists_filter_and_page_both_ways(indebted, monkeypatch, query, most):
    monkeypatch.setattr(query_routes, "MOST_BETS_SCANNED", most)
    monkeypatch.setattr(query_routes, "_MOST_DEBTS_SORTED", most)
    given = {key: int(value) if key == "token" else value for key, value in re.findall(r"(\w+)=([^&]+)", query)}
    with Module(indebted.parent / "db") as module:
        reader, wanted = module.read(), BetFilter(**given)
        pages = [query_routes.page_of(reader, wanted, 7)]
        while pages[-1].older:
            pages.append(query_routes.page_of(reader, wanted, 7, before=pages[-1].older))
        back = [query_routes.page_of(reader, wanted, 7, after=query_routes.OLDEST)]
        while back[0].newer:
            back.insert(0, query_routes.page_of(reader, wanted, 7, after=back[0].newer))
        right = list(reader.bets(newest_first=True, **given))
        assert (
            [each for page in pages for each in page.bets]
            == [each for page in back for each in page.bets]
            == right
            != []
        )
        if most > 3 and len(pages) > 1:
            assert query_routes.page_of(reader, wanted, 7, after=pages[1].newer).bets == pages[0].bets
            assert query_routes.page_of(reader, wanted, 7, before=back[-2].older).bets == back[-1].bets


def test_pasted_text_is_read_and_a_typo_is_named(busy):
    row = busy.get("bets?limit=1")["bets"][0]
    for query in (f"'{row['app_id']}", f"'{row['transaction_hash']}\u200b", f"\u200b{row['address']} "):
        assert busy.request("GET", f"/search?q={quote(query)}")[0] == 303
    address = format_address(BOB.account)
    typo = address[:-1] + "01"[address[-1] == "0"]
    assert "checksum" in text_of(busy, f"/search?q={typo}", status=404)
    assert "never been seen" in text_of(busy, f"/accounts/{typo.lower()}")


def test_a_bad_request_gets_plain_words_and_keeps_what_was_typed(busy):
    assert 'value="crash 11"' in busy.request("GET", "/odds?bet=crash+11")[1]
    assert "start again from the first page" in text_of(busy, "/?cursor=abc", status=400)
    assert "10 of the 900 crash bets" in text_of(busy, "/odds")
    assert busy.request("HEAD", "/") == (200, "")
    assert caption("aliquot", {"quote": "1/500"}) == "<0.01\N{MULTIPLICATION SIGN}"


def test_a_one_digit_change_in_any_field_of_a_receipt_is_named(busy):
    receipt = busy.get(f"apps/{busy.get('bets?status=paid&game=coin')['bets'][0]['app_id']}")
    assert "agrees with this node's ledger" in text_of(busy, "/verify", {"receipt": json.dumps(receipt)})
    for field, forged in one_digit_changes(receipt):
        page = text_of(busy, "/verify", {"receipt": json.dumps(forged)}, 400)
        assert names(page.partition("Receipt, as JSON")[0], field), field


def test_another_chains_receipt_has_its_unchecked_fields_named(busy):
    chain = Chain()
    chain.add(bet())
    chain.idle()
    receipt = changed(chain.module.read().receipt(app_id(bet())), ("draw", "producer_owner"), RIVAL.owner.hex())
    assert "Not checked: placed.timestamp, draw.producer_owner" in text_of(
        busy, "/verify", {"receipt": json.dumps(receipt)}
    )


def test_the_verify_page_says_what_confirmed_a_receipt_and_when_nothing_did(busy, tmp_path):
    chain = Chain(location=tmp_path)
    for transactions in ([bet()], [], []):
        chain.module.apply_block(chain.next_block(*transactions), trust=True)
    receipt = chain.module.read().receipt(app_id(bet()))
    form = {"receipt": json.dumps(receipt)}
    with chain.module, in_process(Node(chain.module)) as trusting:
        for node in (busy, trusting):
            page = text_of(node, "/verify", form)
            assert ("Not confirmed" in page, "agrees" in page) == (True, False)
            page = text_of(node, "/verify", form | {"seed": receipt["draw"]["seed"]})
            assert ("agrees with the seed that you gave" in page, "with this node's ledger" in page) == (True, False)


def test_a_pruned_ledger_shows_a_debt_older_than_its_history_and_says_what_it_covers(tmp_path):
    chain = Chain(genesis(envelope="net", rollback_depth=1))
    chain.add(win := chain.lucky("dice lucky 7"))
    chain.idle(8)
    digest = chain.module.read().export_snapshot(stream := io.BytesIO(), state_only=True).digest
    Module.import_snapshot(tmp_path, io.BytesIO(stream.getvalue()), digest)
    owed = format_amount(chain.bet(win).owed)
    with Module(tmp_path) as module, in_process(Node(module)) as node:
        assert f"Still owed {owed}" in text_of(node, f"/accounts/{format_address(ALICE.account)}")
        assert f"owed {owed}" in text_of(node, "/?status=owed")
        for path in ("/", "/house", "/producers", "/odds", f"/bets/{app_id(win)}"):
            page = text_of(node, path)
            assert ("It holds the blocks from 10 on" in page, "Chain file" in page) == (True, False)
        for path in ("/", f"/accounts/{format_address(ALICE.account)}"):
            assert "No bets from block 10 on." in text_of(node, path)
            older = re.search(r'href="([^"]*)#bets">owed</a>', node.request("GET", path)[1])[1]
            assert "dice lucky 7" in text_of(node, path + html.unescape(older))
        for path in ("/producers", "/house"):
            assert "No bet was drawn in those blocks" in text_of(node, path)
        assert "2023-11-14 is left out" in text_of(node, "/house")


def test_a_finding_leads_to_its_bets(tmp_path):
    chain = Chain(genesis(envelope="none"), tmp_path)
    for _ in range(12):
        chain.add(chain.lucky("dice lucky 7"), bet(signer=BOB, nonce=chain.module.tip.height))
    chain.idle()
    chain.add(bet("slots"))
    chain.idle(producer=RIVAL)
    with chain.module, in_process(Node(chain.module)) as node:
        links = re.findall(r'href="(.*?)#bets">See the 12 bets', node.request("GET", "/producers")[1])
        assert re.search(r"Won in ZBC [\d,.]+ ZBC the odds give [\d,.]+ ZBC", text_of(node, "/producers"))
        page = text_of(node, html.unescape(next(link for link in links if "&" in link)))
        assert [page.count(name) for name in ("dice lucky 7", "coin heads", "slots pa", "slots lo")] == [12, 0, 0, 0]


@pytest.mark.parametrize(
    ("stake", "status"), [("1,408.16326531", 303), ("1,000.00 ZBC", 303), ("1,5", 400), ("1,500", 400)]
)
def test_a_stake_may_be_typed_as_a_page_prints_it(tmp_path, stake, status):
    with paused(tmp_path) as node:
        text_of(node, "/place", {"account": "0", "bet": "coin heads", "stake": stake}, status)


def test_the_faucet_refuses_what_could_be_a_key_and_does_not_show_it(tmp_path):
    with paused(tmp_path) as node:
        status, page = node.request("POST", "/faucet", urlencode({"address": "5a" * 32}))
        assert (status, "could be a private key" in page, "5a5a" in page) == (400, True, False)


def test_a_loss_limit_says_when_its_period_ends_and_a_play_what_it_paid(tmp_path):
    chain = Chain(genesis(loss_limit_basis_points=9000, envelope_window=100, extra_games=EXTRA_GAMES), tmp_path)
    chain.add(plinko := bet("plinko 8 low"), cards := bet("andar-bahar bahar"))
    for minutes in (1, 2):
        chain.add(time=NOW + 60 * minutes)
    with chain.module, in_process(Node(chain.module)) as node:
        assert "Period ends with block 99 about 2023-11-14 23:51 UTC" in text_of(node, "/")
        paid = f"at {chain.bet(plinko).winnings / COIN:g}\N{MULTIPLICATION SIGN}"
        assert paid in text_of(node, f"/bets/{app_id(plinko)}")
        page = text_of(node, f"/bets/{app_id(cards)}")
        assert re.search(r"card (\d+) .* wins at card \1.*block 3, at 2023-11-14 22:15:20 UTC", page)
        assert 'value="nothing"' in node.request("GET", "/search?q=nothing")[1]
