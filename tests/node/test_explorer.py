import json
import os
import re
import shutil
from urllib.parse import quote, urlencode

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect, sync_playwright

from tests.node.devnet import serving
from zbc_apps.games.roulette import RED
from zbc_apps.node.rendering import WHEEL

ATTACK = '"><script>alert(1)</script></textarea><b id=injected>'


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("no Chromium on PATH; set CHROMIUM to its path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def page(browser, devnet):
    """A phone's screen. It fails the test if a page loads anything from elsewhere, or breaks its own policy."""
    with browser.new_context(base_url=devnet.url, viewport={"width": 360, "height": 740}) as context:
        page, problems = context.new_page(), []
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or problems.append(request.url))
        page.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
        yield page
    assert problems == []


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def choose(page, words):
    """By clicks alone."""
    game, _, choice = words.partition(" ")
    page.goto("/place")
    page.get_by_role("link", name=game.capitalize(), exact=True).click()
    if choice:
        page.get_by_label("Choices").get_by_role("link", name=choice, exact=True).click()
    assert fits(page)


def place(page, words, plays="1"):
    choose(page, words)
    for term in ("Top prize", "Largest stake", "Fee"):
        expect(page.locator("#stake")).to_contain_text(term)
    page.get_by_label("Plays").fill(plays)
    page.keyboard.press("Enter")
    expect(page.locator(".verdict .status")).to_have_text(re.compile("paid|lost"), timeout=60_000)


def test_the_drawn_wheel_has_the_games_colours():
    assert (sorted(WHEEL), set(WHEEL[1::2])) == (list(range(37)), RED)


@pytest.mark.parametrize(
    "words",
    [
        "dice over",
        "coin tails",
        "roulette 17",
        "slots",
        "lottery 4",
        "crash 2.00",
        "plinko 9 low",
        "andar-bahar andar",
        "aliquot cube 1.75",
    ],
)
def test_a_bet_is_followed_from_the_form_to_its_outcome(devnet, page, words):
    place(page, words, plays="3")
    receipt = devnet.get(f"apps/{page.url.rpartition('/')[2]}")
    for shown, play in zip(page.locator(".plays b").all_inner_texts(), receipt["draw"]["plays"], strict=True):
        assert (shown.split(" quote ")[0], "/" in shown) == (play["text"].split(" quote ")[0], False)
    assert page.locator(".plays svg").count() == 3
    assert receipt["draw"]["hashed_bytes"] in page.inner_text(".steps")
    assert fits(page)


def test_search_verify_and_odds_work_by_keyboard(devnet, page):
    receipt = devnet.settled(devnet.post(devnet.payload("roulette red", message=ATTACK.encode()))["transaction_hash"])
    for query, heading in (
        (receipt["app_id"], "Roulette red"),
        (f" 0x{receipt['transaction_hash'].upper()}", "Roulette red"),
        (receipt["address"], "Account"),
    ):
        page.goto("/")
        assert fits(page)
        for _ in range(9):
            page.keyboard.press("Tab")
        page.keyboard.type(query + "\n")
        expect(page.locator("h1")).to_have_text(heading)
        assert fits(page)
    for stated, verdict in (
        (receipt, "agrees with this node's ledger"),
        (receipt | {"winnings": "7"}, "inconsistent (winnings)"),
    ):
        page.goto("/verify")
        page.get_by_label("Receipt").fill(json.dumps(stated))
        page.get_by_role("button", name="Verify").press("Enter")
        expect(page.locator("main")).to_contain_text(verdict)
    page.goto("/odds")
    assert fits(page)
    page.get_by_role("link", name="slots", exact=True).press("Enter")
    expect(page.locator("main")).to_contain_text("2287/2560")


def test_a_requests_text_stays_text(page):
    for path, label in (("/", "App id"), ("/faucet", "Address"), ("/odds", "Any bet")):
        page.goto(path)
        page.get_by_label(label, exact=label == "Address").fill(ATTACK)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(ATTACK)
        assert page.locator("script, #injected").count() == 0


@settings(max_examples=settings().max_examples // 5)
@given(st.text())
@example(ATTACK)
@example("9" * 19 + "-0")
@example("-" + "9" * 20)
@example("0" * 64)
@example("\x00")
def test_no_page_gives_a_500_or_lets_markup_through(devnet, text):
    paths = [
        "/bets/",
        "/accounts/",
        "/search?q=",
        "/odds?bet=",
        "/?cursor=",
        "/?game=",
        "/?token=",
        "/house?token=",
        "/house?page=",
        "/place?bet=",
        "/place?bet=slots&stake=",
        "/faucet?address=",
        "/static/",
        "/",
    ]
    replies = [devnet.request("GET", path + quote(text)) for path in paths]
    good = {"account": "0", "bet": "slots", "stake": "1", "token": "0", "plays": "1", "stamp": "", "receipt": "{}"}
    replies += [
        devnet.request("POST", path, urlencode(good | {key: text}))
        for key in good
        for path in ("/place", "/verify")[key == "receipt" :][:1]
    ]
    assert all(status < 500 and "<script" not in body for status, body in replies)


def test_a_double_click_places_one_bet_and_bet_again_places_another(page, tmp_path):
    with serving(tmp_path, block_time=0.3) as node:
        page.goto(f"{node.url}/place?bet=coin+heads")
        page.get_by_label("Stake, in ZBC").fill("12.5")
        form = dict(page.evaluate("[...new FormData(document.querySelector('form.stack'))]"))
        assert node.request("POST", "/place", urlencode(form))[0] == 303
        page.get_by_role("button", name="Place the bet").dblclick()
        expect(page.locator(".verdict .status")).to_have_text(re.compile("paid|lost"), timeout=60_000)
        assert node.request("POST", "/place", urlencode(form))[0] == 303
        page.get_by_role("link", name="Bet again").click()
        page.get_by_role("button", name="Place the bet").click()
        expect(page.locator(".verdict .status")).to_have_text(re.compile("paid|lost"), timeout=60_000)
        assert [each["stake"] for each in node.get("bets")["bets"]] == ["1250000000"] * 2


def test_every_page_of_a_busy_ledger_fits_a_phone(page, ask, indebted):
    debt = ask("bets", "--db", indebted.parent / "db", "--status", "owed")["bets"][0]
    many = next(
        each for each in ask("bets", "--db", indebted.parent / "db", "--status", "paid")["bets"] if each["plays"] == 100
    )
    with serving(indebted.parent / "db", "--read-only") as node:
        for path in ("/", "/house", "/producers", "/odds", f"/accounts/{debt['address']}", f"/bets/{many['app_id']}"):
            page.goto(node.url + path)
            assert fits(page), path
            assert page.evaluate(
                "[...document.querySelectorAll('main .amount')].every(a => a.getClientRects().length < 2)"
            )
        assert page.get_by_role("button", name="Verify this receipt").bounding_box()["y"] < 740
        assert page.evaluate("document.documentElement.scrollHeight") < 3000


def test_what_is_typed_outlives_a_change_of_choice_and_a_refusal_is_in_view(page):
    choose(page, "crash 2.00")
    page.get_by_label("Stake, in").fill("9999999")
    page.get_by_label("Plays").fill("3")
    page.get_by_label("Play as").select_option("1")
    page.get_by_text("Change the choice").click()
    page.get_by_role("button", name="3.00", exact=True).click()
    page.get_by_text("Change the choice").click()
    page.get_by_label("Or any other").select_option("crash 4.56")
    page.get_by_role("button", name="Choose").click()
    expect(page.locator("#stake h2")).to_have_text("Crash 4.56")
    for label, value in (("Stake, in", "9999999"), ("Plays", "3"), ("Play as", "1")):
        expect(page.get_by_label(label)).to_have_value(value)
    page.get_by_role("button", name="Place the bet").click()
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
