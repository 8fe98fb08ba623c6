import os
import pty
import random
import select
from fractions import Fraction

import pytest

from tests.commands import start
from zbc_apps import InputError
from zbc_apps.fair.aliquot_table import Table, credit
from zbc_apps.protocol.words import parse_ticket


def test_the_fraction_carries():
    assert credit(20, Fraction("1.25"), Fraction("0.4")) == (25, Fraction("0.4"))
    table = Table(1, carry=Fraction("0.7")).start(0, now=0).collect(now=0.5)
    assert (table.balance, table.carry) == (1000 - 20 + 20, Fraction("0.1"))


def test_a_zero_round_pays_nothing_and_leaves_the_carry_alone():
    table = Table(1, carry=Fraction("0.9")).start(0, now=0).advance(now=99)
    assert (table.balance, table.carry, table.round, table.settled[1]) == (980, Fraction("0.9"), None, 0)


def test_reveals_come_on_time_and_a_manual_collect_applies_those_due():
    table = Table(2).start(0xB0B, now=10)
    assert [table.advance(now).round.step for now in (10, 11.9, 12, 17)] == [0, 0, 1, 3]
    assert table.collect(now=17).settled[1] == int(20 * parse_ticket("aliquot linear").wager.quote(0xB0B, 3))
    automatic = Table(2, auto_collect="1.25").start(0xB0B, now=10)
    assert automatic.collect(now=33) == automatic.advance(now=99) != table.advance(now=99)


@pytest.mark.parametrize("auto_collect", ["off", "1.25", "1.75", "2.50"])
def test_the_table_pays_as_the_chain_does(auto_collect):
    table, rounds = Table(1, balance=10**6, weight="cube", auto_collect=auto_collect), range(0, 4096, 67)
    for bits in rounds:
        table = table.start(bits, now=0).advance(now=12)
    assert table.balance - 10**6 + 20 * len(rounds) == parse_ticket(f"aliquot cube {auto_collect}").wager.winnings(
        20, rounds
    )


def test_everything_is_locked_until_the_round_settles():
    table = Table(1).start(5, now=0)
    choices = "stake", "weight", "auto_collect"
    for move in (
        table.reset,
        lambda: table.start(5, now=0),
        *(lambda each=each: table.cycle(each) for each in choices),
    ):
        with pytest.raises(InputError, match="locked"):
            move()
    with pytest.raises(InputError, match="too few coins"):
        Table(1, balance=19).start(5, now=0)


def play(interval, script):
    """Types each key into the real program, and waits for its text on the screen."""
    terminal, child_end = pty.openpty()
    with start("play", "aliquot", "--seed", 3, "--interval", interval, stdin=child_end, stdout=child_end) as process:
        try:
            for keys, awaited in script:
                os.write(terminal, keys.encode())
                screen = b""
                while awaited.encode() not in screen:
                    assert select.select([terminal], [], [], 30)[0], screen
                    screen += os.read(terminal, 4096)
            return process.wait(30)
        finally:
            process.kill()
            os.close(terminal)
            os.close(child_end)


def test_a_player_collects_by_hand_in_a_terminal():
    script = [
        ("", "Press enter"),
        ("s", "50"),
        ("\n", "0.970x"),
        ("w", "locked until"),
        (" ", "Collected 48 at step 0"),
    ]
    assert play(3600, [*script, ("x", "carry 0.500"), ("q", "998 play coins")]) == 0


def test_timed_reveals_collect_by_themselves_in_a_terminal():
    expected = Table(1, auto_collect="1.25").start(random.Random(3).randrange(4096), now=0).advance(now=12)
    ended, paid = expected.settled
    script = [("", "Press enter"), ("a", "1.25"), ("\n", f"Collected {paid} at step {ended.step}")]
    assert play(0.01, [*script, ("q", f"leave with {expected.balance:,}")]) == 0
