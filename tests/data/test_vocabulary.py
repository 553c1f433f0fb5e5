import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eges_c.data.vocabulary import Vocabulary

AWKWARD = [0, 2**63 - 1, -(2**63), 10**40, -5, "007", "NA", "red shoe", "鞋", "", "a\0b", "x" * 5000]
keys = st.lists(st.integers() | st.integers(0, 9) | st.text("07-鞋", max_size=3) | st.text(), max_size=90)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(keys, keys)
def test_agrees_with_a_dict(first, second):
    naive = {}
    expected = [naive.setdefault(str(key), (len(naive), key))[0] for key in first]
    vocabulary, rows = Vocabulary.encode(first)
    assert rows.tolist() == expected
    assert vocabulary.rows(second).tolist() == [naive.get(str(key), [-1])[0] for key in second]
    union = vocabulary.union(Vocabulary.encode(second)[0])
    assert list(vocabulary) == [key for _, key in naive.values()]
    assert union == Vocabulary.encode(first + second)[0]


def test_awkward_ids_survive():
    vocabulary = pickle.loads(pickle.dumps(Vocabulary(AWKWARD)))
    assert list(vocabulary) == AWKWARD
    assert [vocabulary.row(key) for key in AWKWARD] == list(range(len(AWKWARD)))
    assert list(vocabulary.take([3, 1])) == [10**40, 2**63 - 1]
    assert "-5" in vocabulary
    assert not any(key in vocabulary for key in (7, 0.0, False, None))
    with pytest.raises(KeyError):
        vocabulary.row(1)
    with pytest.raises(IndexError):
        vocabulary.keys([-1])


@pytest.mark.parametrize("form", [np.array, pd.Series, pl.Series, pa.array, iter, lambda v: map(np.int64, v)])
def test_many_ids_in_any_form(form):
    vocabulary, rows = Vocabulary.encode(form([i % 70_000 - 9 for i in range(80_000)]))
    assert list(vocabulary) == list(range(-9, 69_991))
    assert np.array_equal(rows, np.arange(80_000) % 70_000)


def test_unsigned_integers_keep_their_value():
    assert list(Vocabulary(np.array([2**64 - 1, 0], np.uint64))) == [2**64 - 1, 0]


@pytest.mark.parametrize("key", [True, np.True_, 1.0, None, b"a", (1,)])
def test_other_types_are_refused(key):
    with pytest.raises(TypeError, match="string or an integer"):
        Vocabulary(["a", key])


@pytest.mark.parametrize(("ids", "cause"), [([7, "a", "7"], "7 is listed more"), (["\ud800"], "surrogate")])
def test_bad_ids_are_named(ids, cause):
    with pytest.raises(ValueError, match=cause):
        Vocabulary(ids)


@pytest.mark.parametrize(
    ("text", "offsets", "integral"),
    [
        (b"ab", [0, 3], [0]),
        (b"ab", [0, 9, 2], [0, 0]),
        (b"ab", [0, 2], [0, 0]),
        (b"07", [0, 2], [1]),
        (b"7a", [0, 2], [1]),
        (b"\xff", [0, 1], [0]),
        ("é".encode(), [0, 1, 2], [0, 0]),
        (b"aa", [0, 1, 2], [0, 0]),
    ],
)
def test_damaged_arrays_are_refused(text, offsets, integral):
    arrays = {"text": np.uint8(list(text)), "offsets": np.int64(offsets), "integral": np.uint8(integral)}
    with pytest.raises(ValueError, match=r"damaged|more than once"):
        Vocabulary.from_arrays(arrays).rows(["a"])


def test_unions_that_share_an_index_stay_apart():
    rng, grown = np.random.default_rng(0), [(Vocabulary(["a"]), ["a"])]
    for _ in range(150):
        vocabulary, keys = grown[-1 if rng.random() < 0.8 else rng.integers(len(grown))]
        more = rng.choice(900, 9, replace=False).tolist()
        grown.append((vocabulary.union(Vocabulary(more)), list(dict.fromkeys(keys + more))))
    for vocabulary, keys in grown:
        rows = {key: row for row, key in enumerate(keys)}
        assert list(vocabulary) == keys
        assert vocabulary.rows(range(900)).tolist() == [rows.get(key, -1) for key in range(900)]
        assert [key in vocabulary for key in range(50)] == [key in rows for key in range(50)]
