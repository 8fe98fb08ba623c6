"""What holds for the options of every command."""

import json
import resource

import click
import pytest

from tests.commands import finish
from zbc_apps.cli.main import commands
from zbc_apps.cli.options import FiniteFloat


def single_options(command=commands, words=()):
    for option in command.params:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            yield words, option
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from single_options(command.get_command(None, name), (*words, name))


def test_no_command_drops_a_repeated_option(ask):
    options = list(single_options())
    assert {("replay",), ("snapshot", "export"), ("fair", "crash"), ()} <= {words for words, _ in options}
    for words, option in options:
        first, second = ([option.opts[0], *[value] * option.nargs] for value in "12")
        error = ask(*words, *first, *second, status=2)["error"]
        assert option.opts[0] in error
        assert "given 2 times" in error


def test_a_flag_may_be_repeated(ask):
    assert ask("--json", "odds", "coin", "heads", "--json")["rtp"] == "99/100"


@pytest.mark.parametrize("text", ["nan", "-NaN", "inf", "1e999"])
def test_a_float_option_takes_only_a_finite_number(text):
    assert FiniteFloat(0).convert("1.5", None, None) == 1.5
    with pytest.raises(click.BadParameter, match="not a finite number"):
        FiniteFloat(0).convert(text, None, None)


def test_no_options_range_lets_nan_through():
    floats = [option for _, option in single_options() if isinstance(option.type, click.FloatRange)]
    assert {"timeout", "block_time"} <= {option.name for option in floats}
    for option in floats:
        with pytest.raises(click.BadParameter):
            option.type.convert("nan", None, None)


def test_the_limit_on_open_files_is_named(generated):
    output = finish(
        *("replay", generated, "--jobs", 16, "--json"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (12, 12)),
    )
    assert "The limit on open files is 12" in json.loads(output.out)["error"]


@pytest.mark.parametrize("words", [["replay", "{}"], ["games", "{}"], ["replay", "-", "--jobs", "{}"], ["{}"]])
def test_no_error_repeats_a_key_that_was_typed(ask, words):
    key = "1f" * 32
    assert key not in ask(*(word.format(key) for word in words), status=2)["error"]


def test_fair_takes_one_column_for_a_role(ask, tmp_path):
    (tmp_path / "games").write_text(f"hash,a,b\n{'ab' * 32},1.00,2.00\n")
    asked = "fair", "crash", tmp_path / "games", "--scheme", "bustabit", "--no-walk"
    assert "twice" in ask(*asked, "--column", "result=a", "--column", "Result=none", status=2)["error"]


def test_an_option_that_narrows_a_check_is_refused_without_that_check(ask, generated):
    assert "goes with --expect" in ask("replay", generated, "--trust", "--expect-heights", 1, 2, status=2)["error"]
    drop = "--server-seed", "s", "--client-seed", "c", "--nonce", 1, "--rows", 8, "--risk", "low"
    for option in (("--seeds", generated), ("--column", "nonce=1")):
        assert "go with a file" in ask("fair", "plinko", *drop, *option, status=2)["error"]
