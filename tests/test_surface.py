"""The public names are typed, and are all in the manual."""

import copy
import dataclasses
import inspect
import json
import pickle
import re
import shutil
import subprocess
import sys

import pytest

import zbc_apps
from tests import kit
from tests.commands import PROJECT
from zbc_apps import tools
from zbc_apps.errors import error_json

PUBLIC = {name: getattr(module, name) for module in (zbc_apps, tools) for name in module.__all__}


def test_every_public_name_is_in_the_manual():
    manual = "".join((PROJECT / "docs" / page).read_text() for page in ("embedding.md",))
    in_code = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))))
    assert sorted(PUBLIC.keys() - in_code) == []


def test_every_function_and_class_that_the_manual_declares_is_a_tool():
    declared = re.findall(r"^(?:def|class) (\w+)", (PROJECT / "docs" / "embedding.md").read_text(), re.MULTILINE)
    assert len(declared) > 20
    assert [name for name in declared if name not in tools.__all__] == []


def test_the_manual_gives_each_tools_signature():
    manual = " ".join((PROJECT / "docs" / "embedding.md").read_text().split())
    for name in tools.__all__:
        if inspect.isfunction(PUBLIC[name]):
            written = re.search(rf"def {name}\((.*?)\) ->", manual)[1]
            assert re.findall(r"(\w+):", written) == list(inspect.signature(PUBLIC[name]).parameters), name


def test_no_public_annotation_is_any():
    def annotated(value):
        members = [member for name, member in vars(value).items() if name[0] != "_"] if inspect.isclass(value) else []
        return [value, *(getattr(member, "fget", member) for member in members)]

    everything = [each for value in PUBLIC.values() for each in annotated(value)]
    assert [each for each in everything if "Any" in str(getattr(each, "__annotations__", ""))] == []


def test_a_type_checker_catches_a_misspelt_code(tmp_path):
    codes = "ErrorCode.BAD_SEED", 'ForeignCode("mine")', '"bad_sede"', "ErrorCode.BAD_SEDE"
    lines = ["from errors import *", *(f'Refused("", code={code})' for code in codes)]
    (tmp_path / "host.py").write_text("\n".join(lines))
    shutil.copy(PROJECT / "zbc_apps" / "errors.py", tmp_path)
    done = subprocess.run([sys.executable, "-m", "mypy", "host.py"], cwd=tmp_path, capture_output=True, text=True)
    assert re.findall(r"host.py:(\d): error", done.stdout) == ["4", "5"]


def test_a_host_may_raise_an_error_with_a_plain_string_as_its_code():
    assert error_json(zbc_apps.Refused("", code="fee_too_low"))["exit_code"] == 5
    assert error_json(zbc_apps.Refused("", code="frozen_account"))["code"] == "frozen_account"


def test_every_error_code_is_in_the_manual():
    manual = "".join(page.read_text() for page in (PROJECT / "docs").glob("*.md"))
    assert [code for code in zbc_apps.ErrorCode if f"`{code}`" not in manual] == []


def test_frozen_records_cannot_be_changed_through_their_mappings():
    start = kit.genesis(balances={kit.ALICE.account: {0: 5}}, extra_games={"plinko": 200})
    for mapping in (start.pool, start.balances, start.balances[kit.ALICE.account], start.rules.extra_games):
        with pytest.raises(TypeError, match="frozen"):
            mapping[7] = 1
    assert pickle.loads(pickle.dumps(start)) == copy.deepcopy(start) == start
    assert json.dumps(dataclasses.asdict(start.rules)["extra_games"]) == '{"plinko": 200}'
