import pytest
from hypothesis import given
from hypothesis import strategies as st

from zbc_apps import InputError
from zbc_apps.wire.primitives import MAX
from zbc_apps.wire.text import format_amount, parse_amount


@pytest.mark.parametrize(
    ("text", "units"), [("1.5", 150_000_000), (" .29 zbc", 29_000_000), ("0.000000010", 1), ("7.", 7 * 10**8)]
)
def test_amounts_are_read_exactly(text, units):
    assert parse_amount(text) == units


@pytest.mark.parametrize("text", ["", ".", "-1", "1,5", "1e3", "0.000000001", "92233720368.54775808", "nan"])
def test_an_ambiguous_or_impossible_amount_is_refused(text):
    with pytest.raises(InputError):
        parse_amount(text)


@given(st.integers(0, MAX), st.sampled_from([0, -4]))
def test_amounts_round_trip(units, token):
    assert parse_amount(format_amount(units, token).replace(",", ""), token) == units
