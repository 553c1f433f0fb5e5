import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eges_c.data.merging import merged
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Vocabulary
from eges_c.tables.side_info import as_side_info

cells = st.none() | st.integers(0, 3) | st.lists(st.sampled_from(["a", "b", 1, None]), max_size=4)
records = st.dictionaries(st.integers(0, 7), st.dictionaries(st.sampled_from("xyz"), cells), max_size=8)
quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def as_sets(record):
    pairs = (
        (name, set(cell if isinstance(cell, list) else [cell]) - {None}) for name, cell in record.items()
    )
    return {name: values for name, values in pairs if values}


def content(side):
    SideInfo.from_arrays(*side.to_arrays())
    return {item: as_sets(side.describe(row)) for row, item in enumerate(side.items)}


@quick
@given(records, records)
def test_merging_replaces_the_columns_that_are_given(old, new):
    before = as_side_info(old)
    after = merged(before, as_side_info(new))
    blank = {name: None for record in new.values() for name in record}
    expected = old | {item: old.get(item, {}) | blank | record for item, record in new.items()}
    assert list(content(after).items()) == [(item, as_sets(record)) for item, record in expected.items()]
    assert after.fields[: len(before.fields)] == before.fields
    for kept, grown in zip(before.values, after.values, strict=False):
        assert list(grown)[: len(kept)] == list(kept)


@quick
@given(records, st.lists(st.integers(0, 9), unique=True))
def test_select_aligns_and_numbers_values_by_first_use(source, items):
    side = as_side_info(source).select(Vocabulary(items))
    assert list(content(side).items()) == [(item, as_sets(source.get(item, {}))) for item in items]
    for start, end in zip(side.field_starts, side.field_starts[1:], strict=False):
        assert [code for code in dict.fromkeys(side.codes) if start <= code < end] == list(range(start, end))


@quick
@given(records, cells)
def test_having_matches_a_scan(source, wanted):
    source = {9: {"x": None}} | source
    expected = [
        bool(as_sets(r).get("x", set()) & as_sets({"x": wanted}).get("x", set())) for r in source.values()
    ]
    assert as_side_info(source).having("x", wanted).tolist() == expected


def test_order_of_rows_and_of_lists_does_not_matter():
    items = Vocabulary(["p", "q"])
    one = as_side_info({"p": {"tags": ["b", "a"]}, "q": {"tags": ["c", "b"]}}).select(items)
    other = as_side_info({"r": {"tags": ["z"]}, "q": {"tags": {"b", "c"}}, "p": {"tags": ("a", "b")}}).select(
        items
    )
    assert one.values == other.values
    assert one.codes.tolist() == other.codes.tolist() == [0, 1, 1, 2]


def test_one_value_under_two_fields_has_two_codes():
    assert as_side_info({"p": {"brand": 1, "category": 1}}).codes.tolist() == [0, 1]


def test_codes_in_matches_by_field_and_value():
    mine = as_side_info({"p": {"Brand": "7", "size": 7}, "q": {"Brand": "new"}})
    other = as_side_info({"r": {"colour": "new", "brand": 7}})
    assert mine.codes_in(other).tolist() == [1, -1, -1]


def test_having_applies_the_fields_rule():
    side = as_side_info({n: {"price": n + 0.5, "title": f"Red {'shoe' if n else 'hat'}"} for n in range(100)})
    assert np.flatnonzero(side.having("price", 13)).tolist() == list(range(10, 20))
    assert np.flatnonzero(side.having("price", side.describe(99)["price"])).tolist() == list(range(90, 100))
    assert np.flatnonzero(side.having("title", "red HAT")).tolist() == [0]
    with pytest.raises(ValueError, match=r"no field 'cost'.*'price', 'title'"):
        side.having("cost", 1)


def test_merging_refuses_two_rules_for_one_field():
    with pytest.raises(ValueError, match="'tags' is split or binned in two"):
        merged(as_side_info({1: {"tags": "a|b"}}), as_side_info({2: {"tags": "a"}}))


def test_survives_storage_and_pickling():
    side = as_side_info({n: {"price": n / 3, "tags": "a|b", "title": "x y"} for n in range(40)})
    for copy in (SideInfo.from_arrays(*side.to_arrays()), pickle.loads(pickle.dumps(side))):
        assert (copy.fields, content(copy)) == (side.fields, content(side))


@pytest.mark.parametrize(
    "damage",
    [
        {"codes": np.array([0, 1, 2], np.int32)},
        {"codes": np.array([0, 1, -1], np.int32)},
        {"codes": np.array([1, 0, 1], np.int32)},
        {"codes": np.array([0, 1, 1], np.int64)},
        {"offsets": np.array([0, 4, 3])},
        {"offsets": np.array([0, 3])},
    ],
)
def test_damaged_arrays_are_refused(damage):
    meta, arrays = as_side_info({"p": {"f": ["a", "b"]}, "q": {"f": "b"}}).to_arrays()
    with pytest.raises(ValueError, match="damaged"):
        SideInfo.from_arrays(meta, arrays | damage)
    with pytest.raises(ValueError, match="incomplete"):
        SideInfo.from_arrays({"fields": [3]}, arrays)
