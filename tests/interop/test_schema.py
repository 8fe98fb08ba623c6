"""The vectors' JSON Schema fits every vector and every real reply, and nothing else."""

import json
from copy import deepcopy
from functools import cache

import jsonschema_rs
import pytest

from tests.commands import PROJECT
from tests.kit import Chain, app_id
from zbc_apps.interop.compute import KINDS
from zbc_apps.interop.session import OPERATIONS, Session
from zbc_apps.interop.vectors import vector_files

VECTORS = PROJECT / "vectors"
SCHEMA = json.loads((VECTORS / "vectors.schema").read_text())
FILES = {path.stem: json.loads(path.read_text()) for path in VECTORS.glob("*.json")}
CASES = [case for name in sorted(FILES) for case in FILES[name]["cases"]]
STEPS = [step for case in CASES for step in case.get("steps", ())]


@cache
def shape(name):
    return jsonschema_rs.Draft202012Validator({"$defs": SCHEMA["$defs"], "$ref": f"#/$defs/{name}"})


def first_step(op, containing=""):
    steps = (step for step in STEPS if step["request"]["op"] == op and containing in json.dumps(step))
    return deepcopy(next(steps))


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from objects_in(each)


def keys_in(value):
    return {key for each in objects_in(value) for key in each}


def test_it_is_a_schema_and_no_file_of_cases():
    jsonschema_rs.meta.validate(SCHEMA)
    assert VECTORS / "vectors.schema" not in vector_files(VECTORS)


@pytest.mark.parametrize("name", sorted(FILES))
def test_a_shipped_file_fits(name):
    jsonschema_rs.validate(SCHEMA, FILES[name])


def test_it_has_every_kind_and_only_keys_that_the_pipe_takes():
    assert {name.removesuffix("_input") for name in SCHEMA["$defs"] if name.endswith("_input")} == set(KINDS)
    for op in SCHEMA["$defs"]["step"]["properties"]["request"]["properties"]["op"]["enum"]:
        assert set(SCHEMA["$defs"][f"{op}_request"]["properties"]) <= {"op", "id", *OPERATIONS[op].keys}


@pytest.mark.parametrize("name", sorted(FILES))
def test_this_modules_whole_replies_fit(name):
    for case in FILES[name]["cases"]:
        session = Session(None)
        for step in case.get("steps", ()):
            shape("step").validate({"request": step["request"], "expect": session.handle(step["request"])})
        if "input" in case:
            reply = session.handle({"op": "compute", "kind": case["kind"], "input": case["input"]})
            shape(f"{case['kind']}_reply").validate(reply)
        session.close()


def test_a_receipt_fits_from_stake_to_last_instalment_and_a_part_of_one_does_not():
    chain, statuses = Chain(), []
    chain.add(transaction := chain.lucky("dice lucky 7", 300_000_001, plays=3))
    for _ in range(3):
        chain.add()
        shape("receipt").validate(receipt := chain.module.read().receipt(app_id(transaction)))
        statuses.append(receipt["status"])
    assert statuses == ["pending", "owed", "paid"]
    assert not shape("receipt").is_valid(first_step("bet")["expect"])


def test_an_unknown_key_is_refused_at_any_depth():
    samples = [("step", step) for step in {str(sorted(keys_in(step))): step for step in STEPS}.values()]
    samples += [("case", case) for case in {case["kind"]: case for case in CASES if "input" in case}.values()]
    for name, sample in deepcopy(samples):
        for each in list(objects_in(sample)):
            each["extra"] = "1"
            assert not shape(name).is_valid(sample), each
            del each["extra"]
        assert shape(name).is_valid(sample)


@pytest.mark.parametrize(
    ("op", "containing", "spoil"),
    [
        ("open", "", lambda request, _: request.update(op="opn")),
        ("open", "", lambda request, _: request.update(chain_file="chain.jsonl")),
        ("open", "", lambda request, _: request["genesis"].update(pool={"0": 5})),
        ("open", "upgrades", lambda request, _: request["genesis"]["upgrades"][0]["rules"].update(resolve_delay=3)),
        ("block", "", lambda request, _: request["block"].pop("hash")),
        ("block", "", lambda request, _: request["block"].update(previous_hash="00")),
        ("block", "", lambda request, _: request["block"].update(transactions=["abc"])),
        ("block", "events", lambda _, reply: reply.pop("root")),
        ("block", "events", lambda _, reply: reply.pop("success")),
        ("block", "events", lambda _, reply: reply.update(success=False)),
        ("block", "bad_seed", lambda _, reply: reply.update(code="bad_luck")),
        ("block", "bad_seed", lambda _, reply: reply.pop("code")),
        ("apply", '"stake"', lambda _, reply: reply["event"].update(event="noop")),
        ("apply", '"stake"', lambda _, reply: reply["event"].update(amount="1.5")),
        ("check", "app_id", lambda request, _: request.update(op="rollback")),
        ("bet", "", lambda request, _: request.pop("app_id")),
    ],
)
def test_a_wrong_step_is_refused(op, containing, spoil):
    step = first_step(op, containing)
    assert shape("step").is_valid(step)
    spoil(step["request"], step["expect"])
    assert not shape("step").is_valid(step)


@pytest.mark.parametrize("change", [{"kind": "draw"}, {"kind": "chain"}, {"basis": "guessed"}, {"expect": {}}])
def test_a_wrong_case_is_refused(change):
    assert not jsonschema_rs.is_valid(SCHEMA, {"schema": 1, "cases": [FILES["vrf"]["cases"][0] | change]})
