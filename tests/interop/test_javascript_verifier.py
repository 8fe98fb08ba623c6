"""examples/verifier.mjs was written from the manual alone. Here it meets the vectors and the module's own receipts."""

import copy
import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import struct
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import sync_playwright

from tests.commands import PROJECT, finish, read_lines

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not on the path")

EXAMPLES = PROJECT / "examples"
GAMES = ("dice", "coin", "roulette", "slots", "lottery", "crash")
KINDS = ("splitmix64", "draw", "play", "params", "selections")
CASES = [case for path in (PROJECT / "vectors").glob("*.json") for case in json.loads(path.read_text())["cases"]]


def in_node(function, inputs):
    """Calls a JavaScript function on each input, with the module as `verifier`. An InputError gives its message."""
    program = f"""
        import crypto from "node:crypto";
        import fs from "node:fs";
        import * as verifier from "{(EXAMPLES / "verifier.mjs").as_uri()}";
        const results = JSON.parse(fs.readFileSync(0)).map((input) => {{
          try {{
            return ({function})(input);
          }} catch (error) {{
            if (error instanceof verifier.InputError) return {{ verdict: "error", summary: error.message }};
            throw error;
          }}
        }});
        console.log(JSON.stringify(results, (_, value) => (typeof value === "bigint" ? String(value) : value)));
    """
    command = ["node", "--input-type=module", "--eval", program]
    return json.loads(subprocess.check_output(command, input=json.dumps(inputs), text=True, timeout=60))


def verify(receipts, seeds):
    """The result for each receipt, with the seed beside it if that is not None."""
    inputs = [[receipt, {"seed": seed} if seed else {}] for receipt, seed in zip(receipts, seeds, strict=True)]
    return in_node("([receipt, options]) => verifier.verifyReceipt(receipt, options)", inputs)


def command_line(*arguments, **options):
    command = ["node", EXAMPLES / "verify.mjs", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def pipe(requests, *arguments):
    output = finish("pipe", *arguments, input="".join(json.dumps(each) + "\n" for each in requests).encode())
    replies = [json.loads(line) for line in output.out.splitlines()]
    assert [reply["success"] for reply in replies] == [True] * len(requests), replies
    return replies


@pytest.fixture(scope="module")
def seed_of(generated):
    """The seed of a receipt's draw, taken from the chain file."""
    seeds = {block["height"]: block["seed"] for block in read_lines(generated)[1:]}
    return lambda receipt: receipt["draw"] and seeds[receipt["draw"]["height"]]


@pytest.fixture(scope="module")
def receipts(generated, indebted):
    """Every bet of a generated chain, under the default envelope and under one that leaves debts."""
    hashes = [
        hashlib.sha3_256(bytes.fromhex(transaction)).hexdigest()
        for block in read_lines(generated)[1:]
        for transaction in block["transactions"]
    ]
    requests = [{"op": "open"}, *({"op": "bet", "transaction_hash": each} for each in hashes)]
    return [receipt for chain in (generated, indebted) for receipt in pipe(requests, "--db", chain.parent / "db")[1:]]


@pytest.fixture(scope="module")
def win(receipts):
    """A win of a few plays, paid in more than one instalment."""
    return next(each for each in receipts if len(each["instalments"]) > 1 and 1 < each["plays"] <= 10)


def test_its_sha3_is_nodes_at_every_length_around_three_blocks():
    both = """(length) => {
        const bytes = Uint8Array.from({ length }, (_, at) => at * 167 + length);
        return [verifier.toHex(verifier.sha3(bytes)), crypto.createHash("sha3-256").update(bytes).digest("hex")];
    }"""
    ours, nodes = zip(*in_node(both, [*range(140), *range(270, 275), *range(406, 411)]), strict=True)
    assert ours == nodes


def test_it_passes_every_vector_of_the_draw_and_the_six_games(ask):
    program = shlex.join(["node", str(EXAMPLES / "verify.mjs"), "--pipe"])
    report = ask("vectors", "run", "--against", program, "--six-games", *(f"--kind={kind}" for kind in KINDS))
    inputs = [case["input"] for case in CASES if case["kind"] in KINDS]
    matching = [each for each in inputs if each.get("game", each.get("bet", "dice")).split()[0] in GAMES]
    assert (report["passed"], report["failed"], report["skipped"]) == (len(matching), 0, 0)
    assert report["passed"] >= 83


def test_its_pipe_says_what_it_does_not_support_and_outlives_a_bad_request():
    requests = [
        '{"id": 1, "op": "open"}',
        '{"op": "compute", "kind": "play", "input": {"game": "plinko", "params": "0800"}}',
        '{"op": "compute", "kind": "vrf", "input": {}}',
        "not JSON",
        '{"id": "last", "op": "compute", "kind": "params", "input": {"bet": "crash 2.28", "plays": 2}}',
    ]
    *refusals, last = map(json.loads, command_line("--pipe", input="\n".join(requests)).stdout.splitlines())
    assert [reply.get("code") or reply["error_class"] for reply in refusals] == ["unsupported"] * 3 + ["usage"]
    assert (refusals[0]["id"], last) == (1, {"id": "last", "success": True, "params": "e40002"})


def test_it_reads_the_transactions_of_every_account_type_and_version():
    cases = [case for case in CASES if case["kind"] == "signature"]
    identify = """(hex) => {
        const { hash, appId } = verifier.readTransaction(verifier.fromHex(hex));
        return [verifier.toHex(hash), appId];
    }"""
    expected = [[case["expect"]["transaction_hash"], case["expect"]["transaction_id"]] for case in cases]
    assert in_node(identify, [case["input"]["transaction"] for case in cases]) == expected
    assert len(cases) >= 80


def test_every_receipt_of_a_chain_gets_the_verdict_for_its_status(receipts, seed_of):
    results = verify(receipts, map(seed_of, receipts))
    assert {(receipt["status"], result["verdict"]) for receipt, result in zip(receipts, results, strict=True)} == {
        ("lost", "verified"),
        ("owed", "verified"),
        ("paid", "verified"),
        ("pending", "not_recomputed"),
        ("noop", "not_recomputed"),
    }
    assert [result["recomputed"]["winnings"] for result in results] == [receipt["winnings"] for receipt in receipts]


@pytest.mark.parametrize("many", [False, True], ids=["one play", "many plays"])
@pytest.mark.parametrize("game", GAMES)
def test_a_printed_receipt_is_verified(cli, ledger, receipts, seed_of, tmp_path, game, many):
    drawn = [each for each in receipts if each["game"] == game and each["draw"] and (each["plays"] > 1) == many]
    receipt = max(drawn, key=lambda each: int(each["winnings"]))
    (path := tmp_path / "receipt.json").write_text(cli("bet", receipt["app_id"], "--db", ledger, "--json").out)
    done = command_line(path, "--seed", seed_of(receipt))
    assert (done.returncode, done.stdout.partition(":")[0]) == (0, "verified")
    assert f"{receipt['bet']}, which staked {receipt['stake']} and won {receipt['winnings']}," in done.stdout
    assert re.search(r"Not compared: .*draw\.proof.*Not checked:.*signature.*seed is the chain's", done.stdout, re.S)


def test_nothing_is_verified_without_a_trusted_seed(win, tmp_path):
    (result,) = verify([win], [None])
    assert (result["verdict"], "draw.seed" in result["notCompared"]) == ("unconfirmed", True)
    (path := tmp_path / "receipt.json").write_text(json.dumps(win))
    done = command_line(path)
    assert (done.returncode, "verified" in done.stdout) == (2, False)


def leaves(value, path=()):
    """Of a list, only the first and the last item."""
    if isinstance(value, dict | list) and value:
        for key in value if isinstance(value, dict) else {0, len(value) - 1}:
            yield from leaves(value[key], (*path, key))
    else:
        yield path, value


def changed(receipt, path, value):
    receipt = copy.deepcopy(receipt)
    functools.reduce(lambda parent, key: parent[key], path[:-1], receipt)[path[-1]] = value
    return receipt


def slightly_off(value):
    if isinstance(value, str):
        return value[:-1] + ("2" if value.endswith("1") else "1")
    return value - 1 if isinstance(value, int) else [1]


@pytest.mark.parametrize("game", GAMES)
def test_each_changed_field_is_refused_or_said_not_to_be_compared(receipts, seed_of, game):
    drawn = [each for each in receipts if each["game"] == game and each["draw"]]
    receipt = min(drawn, key=lambda each: (not each["instalments"], each["plays"] == 1, each["plays"]))
    forgeries = {path: changed(receipt, path, slightly_off(value)) for path, value in leaves(receipt)}
    results = verify(forgeries.values(), [seed_of(receipt)] * len(forgeries))
    passed = {path: result for path, result in zip(forgeries, results, strict=True) if result["verdict"] == "verified"}
    for path, result in passed.items():
        assert {path[0], ".".join(path[:2])} & set(result["notCompared"])
    assert {".".join(path) for path in passed} == {
        *("success", "note", "confirmations", "address", "genesis_hash", "placed.timestamp"),
        *("draw.previous_seed", "draw.proof", "draw.producer_key", "draw.producer_owner"),
    }


def test_a_receipt_that_holds_together_is_refused_if_its_seed_is_not_the_trusted_one(win):
    (result,) = verify([win], [win["draw"]["previous_seed"]])
    assert (result["verdict"], result["problems"][0].split()[0]) == ("mismatch", "draw.seed")


def test_forgeries_of_more_than_one_field_are_refused(win, seed_of):
    first, second, *_ = win["instalments"]
    undrawn = {"draw": None, "instalments": [], "deferrals": [], "winnings": "0", "paid": "0", "owed": "0"}
    too_much = str(int(win["winnings"]) + 1)
    forgeries = {
        "reason is": undrawn | {"status": "pending", "reason": "malformed_bet"},
        "status is": undrawn | {"status": "noop", "reason": "stake_too_small"},
        "draw is an object": {"status": "noop", "reason": "bet_too_large"},
        "draw.plays is a list of 1,": {"draw": win["draw"] | {"plays": win["draw"]["plays"][:1]}},
        "is the bettor": {"draw": win["draw"] | {"producer_owner": win["account"]}},
        "instalments[1].height": {"instalments": [first, second | {"height": first["height"]}]},
        "must be positive": {"instalments": [first, second | {"amount": "0"}]},
        "more than the winnings": {"instalments": [first | {"amount": too_much}], "paid": too_much, "owed": "-1"},
    }
    results = verify([win | forgery for forgery in forgeries.values()], [seed_of(win)] * len(forgeries))
    for problem, result in zip(forgeries, results, strict=True):
        assert (result["verdict"], problem in " ".join(result["problems"])) == ("mismatch", True), problem


BETTOR, NOBODY = bytes(4) + b"\1" * 32, struct.pack("<i", 2)


def unsigned_bet(app_type=17, stake=1000, seats=1, params=b"\0", tail=b"", cut=None, recipient=NOBODY, escrow=NOBODY):
    body = (struct.pack("<BqqBH", app_type, 0, stake, seats, len(params)) + params + tail)[:cut]
    head = struct.pack("<IBq", 24, 1, 1000) + BETTOR + recipient + struct.pack("<qI", 5, len(body))
    return head + body + escrow + bytes(4 + 64)


def test_bets_that_no_generated_chain_has():
    escrow = BETTOR + bytes(16 + 4)
    summaries = {
        unsigned_bet(): "seed you gave for block 4",  # the bettor's own node makes block 3
        unsigned_bet(app_type=200, params=b"\x08\0"): "app type 200 is an extra or plug-in game",
        unsigned_bet(stake=10**15): "says that it is a no-op (bet_too_large)",
        unsigned_bet(stake=-5): "is a no-op (stake_too_small)",
        unsigned_bet(stake=2, params=b"\0\3"): "is a no-op (stake_too_small)",
    }
    malformed = [{"cut": 1}, {"cut": 17}, {"cut": 20}, {"tail": b"x"}, {"seats": 2}, {"recipient": BETTOR}]
    malformed += [{"escrow": escrow + b"\0"}, {"escrow": escrow + b"\1" + bytes(4 + 8)}, {"params": b"\2"}]
    summaries |= {unsigned_bet(**fault): "is a no-op (malformed_bet)" for fault in malformed}

    genesis = {"genesis_hash": "00" * 32, "timestamp": 1000, "seed": "00" * 64, "pool": {"0": "1000000000"}}
    requests = [{"op": "open", "genesis": genesis | {"rules": {"extra_games": {"plinko": 200}}}}]
    for height in range(1, 5):
        block = {"height": height, "hash": f"{height:064x}", "previous_hash": f"{height - 1:064x}", "timestamp": 1000}
        block |= {"seed": f"{height:0128x}", "producer_key": "00" * 32}
        block["producer_owner"] = (BETTOR if height == 3 else bytes(36)).hex()
        block["transactions"] = [each.hex() for each in summaries if height == 1]
        requests.append({"op": "block", "trust": True, "block": block})
    queries = [{"op": "bet", "transaction_hash": hashlib.sha3_256(each).hexdigest()} for each in summaries]
    results = verify(pipe(requests + queries)[len(requests) :], [f"{4:0128x}"] * len(queries))

    assert [result["verdict"] for result in results] == ["verified"] + ["not_recomputed"] * (len(results) - 1)
    for words, result in zip(summaries.values(), results, strict=True):
        assert words in result["summary"]


def test_bad_input_is_an_error_that_names_its_cause(win, seed_of):
    seed, transaction = seed_of(win), win["transaction"]
    causes = [
        (None, seed, "a receipt must be a JSON object"),
        ({"success": False, "error": "no such bet"}, seed, "with a receipt_version"),
        (win | {"receipt_version": 2}, seed, "receipt_version must be 1"),
        (win, "xy" * 64, "the seed must be hex"),
        (win, seed[:64], "the seed must be 64 bytes, and not 32"),
        (win | {"transaction": transaction[:-1]}, seed, "transaction must be hex"),
        (win | {"transaction": transaction[:100]}, seed, "is cut short"),
        (win | {"transaction": "01" + transaction[2:]}, seed, "is not a CreateApp"),
        (win | {"transaction": transaction[:8] + "04" + transaction[10:]}, seed, "unknown version 4"),
        (win | {"transaction": transaction[:26] + "63" + transaction[28:]}, seed, "unknown type 99"),
        (win | {"transaction": unsigned_bet(cut=0).hex()}, seed, "has an empty body"),
        (win | {"transaction": transaction + "00" * 2**18}, seed, "is over 256 KiB"),
        (win | {"draw": "soon"}, seed, "draw must be an object"),
        (win | {"placed": None}, seed, "placed.height must be a whole number"),
        (win | {"instalments": [None]}, seed, "instalments[0].amount must be an integer"),
    ]
    bad_receipts, seeds, messages = zip(*causes, strict=True)
    for message, result in zip(messages, verify(bad_receipts, seeds), strict=True):
        assert (result["verdict"], message in result["summary"]) == ("error", True), message


@pytest.mark.parametrize(
    ("encoding", "change", "status", "words"),
    [
        ("utf-8-sig", {}, 0, "verified: "),
        ("utf-8", {"\nverified\x1b": 1}, 0, ", ?verified?\n"),
        ("utf-8", {"winnings": "1"}, 10, 'mismatch: The receipt is wrong: winnings is "1", but should be'),
        ("utf-16", {}, 2, "is not JSON in UTF-8"),
    ],
)
def test_a_file_as_it_was_saved_and_a_seed_as_it_was_pasted(win, seed_of, tmp_path, encoding, change, status, words):
    (path := tmp_path / "receipt.json").write_text(json.dumps(win | change, indent=2), encoding, newline="\r\n")
    done = command_line(path, "--seed", f" {seed_of(win).upper()}\n")
    assert (done.returncode, words in done.stdout + done.stderr) == (status, True)


@pytest.fixture
def examples_url():
    handler = functools.partial(SimpleHTTPRequestHandler, directory=EXAMPLES)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_the_same_file_works_in_a_browser(examples_url, win, seed_of):
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("no Chromium on PATH; set CHROMIUM to its path")
    wallet = """async ([receipt, seed]) => {
        const { verifyReceipt } = await import("./verifier.mjs");
        const honest = verifyReceipt(receipt, { seed });
        const others = [verifyReceipt({ ...receipt, winnings: "1" }, { seed }), verifyReceipt(receipt)];
        return [honest.recomputed.winnings === BigInt(receipt.winnings), honest.verdict, others.map((r) => r.verdict)];
    }"""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"]).new_page()
        page.goto(examples_url)
        assert page.evaluate(wallet, [win, seed_of(win)]) == [True, "verified", ["mismatch", "unconfirmed"]]
