import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from eges_c.tables.side_info import as_side_info


def described(source, like=None):
    side = as_side_info(source, like)
    return {item: side.describe(row) for row, item in enumerate(side.items)}


@pytest.mark.parametrize(
    "gap", [None, np.nan, np.float32("nan"), "", "  ", pd.NA, pd.NaT, np.datetime64("NaT", "s"), [], [None]]
)
def test_a_missing_value_is_left_out(gap):
    assert described({1: {"brand": gap}, 2: {"brand": "NA"}, 3: None}) == {1: {}, 2: {"brand": "NA"}, 3: {}}


@pytest.mark.parametrize(
    "spellings",
    [
        [12, 12.0, "12", np.int8(12), np.float32(12), Decimal("12.00")],
        [4.1, np.float32(4.1), "4.1", Decimal("4.10")],
        [True, np.True_, "True", "true"],
        [
            datetime.date(2024, 3, 1),
            pd.Timestamp("2024-03-01"),
            np.datetime64("2024-03-01", "ns"),
            "2024-03-01",
        ],
        [["a", "b"], ("b", "a", "b"), {"a", "b"}, np.array(["a", "b"]), "a | b"],
    ],
)
def test_spellings_of_one_value_match(spellings):
    first, *others = described({n: {"f": value} for n, value in enumerate(spellings)}).values()
    assert first
    assert all(other == first for other in others)


def test_true_is_not_one():
    assert described({"p": {"f": True}, "q": {"f": 1}}) == {"p": {"f": "true"}, "q": {"f": 1}}


def test_an_omitted_value_does_not_reorder_the_fields():
    side = as_side_info({1: {"shop": 1}, 2: {"brand": 1, "shop": 2}})
    assert [field.name for field in side.fields] == ["brand", "shop"]


def test_positions_take_the_models_names():
    assert described({1: ("acme", ["a", "b"])}) == {1: {"0": "acme", "1": ["a", "b"]}}
    like = as_side_info({0: {"brand": "x", "tags": "a|b"}})
    assert described({1: ("acme", "c|d")}, like) == {1: {"brand": "acme", "tags": ["c", "d"]}}


def test_only_fractional_numbers_are_binned():
    side = as_side_info({n: {"price": n + 0.5, "year": 1900.0 + n, "stars": n % 9 / 2} for n in range(100)})
    assert [len(values) for values in side.values] == [10, 100, 9]
    assert described({"new": {"Price": 1e6}, "old": {"Price": "15"}}, side) == {
        "new": {"price": "90.5 and over"},
        "old": {"price": "10.5 to under 20.5"},
    }
    with pytest.raises(ValueError, match="'price' holds binned numbers, and 'cheap'"):
        as_side_info({"new": {"price": "cheap"}}, side)


def test_a_number_that_most_items_share_gets_its_own_bin():
    side = as_side_info({n: {"discount": max(0, n - 970) / 7} for n in range(1000)})
    assert side.having("discount", 0).sum() == 971


def test_pandas_ids_come_from_a_named_index_or_the_first_column():
    frame = pd.DataFrame({"sku": ["a", "b"], "brand": [12, None], "size": pd.Categorical([None, "S"])})
    assert described(frame) == described(frame.set_index("sku")) == {"a": {"brand": 12}, "b": {"size": "S"}}


def test_repeated_rows_must_agree():
    frame = pd.DataFrame({"sku": ["a", "b", "a"], "brand": ["x", "y", "x"]})
    assert described(frame) == {"a": {"brand": "x"}, "b": {"brand": "y"}}
    assert described(frame.assign(brand=[None, "y", "x"])) == described(frame)
    with pytest.raises(ValueError, match="'a' is listed twice with different values of 'brand'"):
        as_side_info(frame.assign(brand=["x", "y", "z"]))


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ({1: {"item": 2}}, ValueError, "cannot be named 'item'"),
        ({1: ("a",), 2: ("a", "b")}, ValueError, "some items have 1 and some 2"),
        ({1: "acme"}, TypeError, r"\{item: \{field: value\}\}"),
        ({1: {"f": {"nested": 1}}}, TypeError, "field 'f'"),
        ({7: {"f": 1}, "7": {"f": 2}}, ValueError, "listed twice"),
        (pd.DataFrame({"sku": ["a", None], "f": 1}), ValueError, "row 2 .* no id"),
        (42, TypeError, "not int"),
    ],
)
def test_bad_input_names_its_cause(source, error, message):
    with pytest.raises(error, match=message):
        as_side_info(source)
