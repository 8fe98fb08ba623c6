"""The manual's own programs and commands run as they are written, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from hashlib import sha3_256
from pathlib import Path
from types import SimpleNamespace

import click
import pytest

import zbc_apps
from tests.banks import BatchBank, Crash, NumberedBank
from tests.commands import PROJECT, code_block, read_lines
from tests.kit import ALICE, POOL, RIVAL, Chain, bet, genesis
from tests.node.devnet import hosted
from zbc_apps import ZBC, HostDatabase, InputError, Upgrade, open_database
from zbc_apps.chain.chain_files import write_chain
from zbc_apps.cli.main import commands

PAGES = sorted((PROJECT / "docs").glob("*.md"))


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(page, containing, **names):
    names |= {name: getattr(zbc_apps, name) for name in zbc_apps.__all__}
    exec(code_block(page, containing), names)
    return names


def run_commands(ask, page, containing, **words):
    """Gives the last reply. `words` fills in the capitals, such as HEX."""
    for line in code_block(page, containing).splitlines():
        reply = ask(*(words.get(word, word) for word in shlex.split(line, comments=True)[1:]))
    return reply


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PROJECT.glob("*.md"), *PAGES], ids=lambda page: page.name)
def test_every_link_and_anchor_leads_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(link)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in prose(PROJECT / "README.md")] == []


def test_every_page_that_the_code_names_exists():
    sources = [path for pattern in ("*.py", "*.html") for path in (PROJECT / "zbc_apps").rglob(pattern)]
    named = {name for path in sources for name in re.findall(r"docs/([\w-]+\.md)", path.read_text())}
    assert set() < named <= {page.name for page in PAGES}


def test_every_command_and_option_that_the_manual_shows_exists():
    def unknown(words, command=commands):
        context = click.Context(command)
        if isinstance(command, click.Group) and words and words[0].islower() and words[0][0] != "-":
            inner = command.get_command(context, words[0])
            return unknown(words[1:], inner) if inner else words[:1]
        known = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
        return [word for word in words if word.startswith("--") and word not in known]

    text = "\n".join(page.read_text() for page in (PROJECT / "README.md", *PAGES))
    shown = re.findall(r"(?:^|`|\| )zbc-apps ([^`|#\\\n]+)", text, re.MULTILINE)
    assert len(shown) > 50
    assert {line: words for line in shown if (words := unknown(line.split()))} == {}


def test_an_auditor_and_a_treasurer_work_on_a_generated_chain(cli, ask, generated, root):
    shutil.copy(generated, "chain.jsonl")
    assert run_commands(ask, "auditing.md", "--expect")["compared"] == len(read_lines("events.jsonl"))
    assert run_commands(ask, "operating.md", "zbc-apps prune")["root"] == root
    for line in code_block("operating.md", "--movements").replace("LAST_HEIGHT", "40").splitlines():
        assert cli(*shlex.split(line, comments=True)[1:]).status == 0
    assert "deposit" in Path("movements.csv").read_text()


def test_the_manuals_line_completes_commands_in_bash():
    script = code_block("commands.md", "bash_source")
    script += "COMP_WORDS=(zbc-apps sta) COMP_CWORD=1; _zbc_apps_completion zbc-apps; echo ${COMPREPLY[@]}"
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    if subprocess.run(["bash", "-c", "type compopt"], capture_output=True).returncode:
        pytest.skip("this bash is too old for Click's completion")
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout == "statement stats\n"


def test_a_mounted_explorer_shows_the_hosts_balances():
    bank = SimpleNamespace(balances=lambda account: {ZBC: 1234} if account == ALICE.account else {})
    with hosted(run("operating.md", "explorer(", apps=Chain().module, bank=bank)["site"], "/bets/api/v1") as client:
        assert client.get(f"accounts/{ALICE.account.hex()}").json()["balance"] == 1234


def test_a_ledger_opens_in_each_of_three_places(tmp_path):
    assert run("embedding.md", "in a directory of its own", genesis=genesis())["apps"].tip.height == 0
    assert {path.name for path in tmp_path.iterdir()} == {"ledger", "node"}


def test_the_hosts_records_go_in_the_modules_batch():
    with open_database("node") as database:
        chain = Chain(location=HostDatabase(database, b"apps/"), bank=BatchBank(database))
        draft = chain.module.begin(header := chain.next_block().header)
        draft.end()
        run("embedding.md", "apps.batch()", apps=chain.module, draft=draft, header=header)
        assert database.get(b"tip") == chain.module.tip.hash == header.hash


def test_one_call_recovers_from_a_crash():
    chain = Chain(location="ledger", bank=(bank := NumberedBank(alice=POOL)))
    bank.fails = True
    with pytest.raises(Crash), chain.module:
        chain.add(bet())
    bank.fails = False
    run("embedding.md", "at=(height", genesis=chain.genesis, bank=bank, height=0, block_hash=chain.genesis.hash)
    assert bank.sequence == 1


@pytest.mark.parametrize("state_only", [False, True])
def test_a_lost_ledger_is_made_again_at_the_banks_block(ask, state_only):
    chain = Chain(location="old", bank=(bank := NumberedBank(alice=POOL)))
    chain.add(bet())
    with open("backup.bin", "wb") as backup:
        digest = chain.module.read().export_snapshot(backup, state_only=state_only).digest
    for nonce in range(1, 4):
        chain.add(bet(nonce=nonce))
    write_chain("chain.jsonl", chain.genesis, [*chain.blocks, chain.next_block()])
    chain.module.close()
    shutil.rmtree("old")
    with pytest.raises(InputError, match="the bank is at block 4 "):
        zbc_apps.Module("old", chain.genesis, bank=bank, at=bank.at)
    run_commands(ask, "operating.md", "rollback HEIGHT", HEX=digest.hex(), HEIGHT=4)
    chain.module, balance = (
        zbc_apps.Module("new", chain.genesis, bank=bank, at=bank.at),
        bank.balance(ALICE.account, ZBC),
    )
    paid = sum(event.amount for event in chain.add().events if event.kind.name == "PAID")
    assert (bank.sequence, bank.balance(ALICE.account, ZBC)) == (5, balance + paid)


def test_a_producer_gives_the_hash_last():
    chain = Chain()
    block = chain.next_block(bet())
    header = chain.next_block(hash=b"").header
    names = {"apps": chain.module, "header": header, "candidates": [bet(), bet(stake=POOL)]}
    result = run("embedding.md", "producing=True", **names, hash_of=lambda *_: block.header.hash)["result"]
    assert result == Chain().apply(block)


def test_a_rival_is_tried_and_the_chain_file_follows(ask):
    ours, theirs = Chain(), Chain()
    ours.add(bet())
    run("embedding.md", "keep_level", apps=ours.module, genesis=ours.genesis)["writer"].close()
    theirs.idle(producer=RIVAL)
    run("embedding.md", "apps.branch(", apps=ours.module, fork_height=0, rival=theirs.blocks)
    run("embedding.md", "keep_level", apps=ours.module, genesis=ours.genesis)["writer"].close()
    assert ask("replay", "chain.jsonl")["root"] == ours.module.tip.root.hex() == theirs.module.tip.root.hex()


def test_the_rules_hash_has_the_bytes_that_the_manual_gives():
    upgrades = [Upgrade(5, min_fee=1), Upgrade(9, envelope="net", cap_basis_points=500, extra_games={"plinko": 3})]
    start = genesis(pool={5: 7, -1: 2}, upgrades=upgrades, rollback_depth=1, balances={ALICE.account: {0: 1}})
    rules = [
        "resolve_delay 2",
        "cap_basis_points 500",
        "envelope gross",
        "envelope_window 5760",
        "loss_limit_basis_points 0",
    ]
    rules += [
        f"game {16 + n} {name}" for n, name in enumerate(["dice", "coin", "roulette", "slots", "lottery", "crash"])
    ]
    lines = [
        *("zbc-apps/rules", f"genesis_hash {start.genesis_hash.hex()}", "height 0", f"hash {start.genesis_hash.hex()}"),
        *("timestamp 1700000000", f"seed {start.seed.hex()}", "pool -1 2", "pool 5 7"),
        *(f"from 0 {rule}" for rule in rules),
        *("from 9 envelope net", "from 9 game 3 plinko"),
    ]
    assert start.rules_hash == sha3_256("\n".join([*lines, ""]).encode()).digest()


@pytest.mark.parametrize(
    ("command", "option", "most", "times"),
    [
        ("odds coin heads", "--plays", 100_000, 1),
        ("risk --blocks 1", "--pool", 100_000_000, 1),
        ("risk --blocks 1", "--trials", 1_000_000, 1),
        ("risk --blocks 5000", "--trials", 50_000_000, 5000),
        ("risk --blocks 1 --trials 100", "--traffic", 5_000_000, 100),
    ],
)
def test_one_more_than_the_manual_allows_is_refused(ask, command, option, most, times):
    manual = (PROJECT / "docs" / "commands.md").read_text()
    row = re.search(rf"^\| `{command.split()[0]}` .*", manual.partition("## Limits")[2], re.MULTILINE)[0]
    assert f" {most:,} " in row
    error = ask(*command.split(), option, most // times + 1, status=2)["error"]
    assert option.removeprefix("--") in error or "bets a block" in error
    assert "--no-limits" not in error
