"""The public names are typed, and are all in the manual."""

import copy
import dataclasses
import inspect
import json
import pickle
import re

import pytest

import zbc_apps
from tests import kit
from tests.commands import PROJECT
from zbc_apps import tools

PUBLIC = {name: getattr(module, name) for module in (zbc_apps, tools) for name in module.__all__}


def test_every_public_name_is_in_the_manual():
    manual = "".join((PROJECT / "docs" / page).read_text() for page in ("embedding.md", "tools.md"))
    assert [name for name in PUBLIC if not re.search(rf"[`( ]{name}\b", manual)] == []
    assert not hasattr(zbc_apps, "Context")


def test_the_manual_gives_each_tools_signature():
    manual = " ".join((PROJECT / "docs" / "tools.md").read_text().split())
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


def test_every_error_code_comes_from_the_registry():
    sources = {path.name: path.read_text() for path in (PROJECT / "zbc_apps").rglob("*.py")}
    assert [name for name, source in sources.items() if re.search(r'\bcode ?= ?"', source)] == []
    manual = "".join(page.read_text() for page in (PROJECT / "docs").glob("*.md"))
    assert [code for code in zbc_apps.ErrorCode if f"`{code}`" not in manual] == []


def test_frozen_records_cannot_be_changed_through_their_mappings():
    start = kit.genesis(balances={kit.ALICE.account: {0: 5}}, extra_games={"plinko": 200})
    for mapping in (start.pool, start.balances, start.balances[kit.ALICE.account], start.rules.extra_games):
        with pytest.raises(TypeError, match="frozen"):
            mapping[7] = 1
    assert pickle.loads(pickle.dumps(start)) == copy.deepcopy(start) == start
    assert json.dumps(dataclasses.asdict(start.rules)["extra_games"]) == '{"plinko": 200}'
