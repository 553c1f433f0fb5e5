import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from eges_c.data.vocabulary import Vocabulary
from eges_c.vectors.vector_table import VectorTable, unit


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.sampled_from([0, 400]), st.lists(st.tuples(st.lists(st.integers(395, 410), max_size=8), st.booleans()))
)
def test_adding_behaves_like_a_dict(start, steps):
    table, expected = VectorTable(1), dict.fromkeys(range(start), -1)
    table.add_vectors(list(expected), np.full((start, 1), -1), {"mark": [-1] * start})
    assert table.key_to_index == {key: key for key in expected}
    for step, (keys, replace) in enumerate(steps):
        values = np.arange(len(keys)) + 10 * step
        table.add_vectors(keys, values[:, None], {"mark": values}, replace)
        for key, value in zip(keys, values, strict=True):
            expected[key] = value if replace else expected.get(key, value)
        assert all(table[str(key)] == table.get_vecattr(key, "mark") == expected[key] for key in keys)
    assert table.key_to_index == {key: row for row, key in enumerate(expected)}
    assert table.index_to_key == list(table) == list(expected)
    assert table.vectors.ravel().tolist() == list(expected.values())


def test_reserved_room_is_filled_in_place():
    table = VectorTable(2, count=3)
    assert table.add_vector("a", [1, 2]) == 0
    first = table.vectors
    assert [table.add_vector(key, [3, 4]) for key in "bca"] == [1, 2, 0]
    assert np.shares_memory(first, table.vectors)
    assert table.vectors.tolist() == [[1, 2], [3, 4], [3, 4]]


def test_ids_added_one_by_one_come_back_as_plain_values():
    table = VectorTable(1)
    for value, key in enumerate([np.int64(7), np.str_("a"), "7"]):
        table[key] = [value]
    assert [(type(key), table[key][0]) for key in table.index_to_key] == [(int, 2), (str, 1)]


@pytest.mark.parametrize("dims", [1, 19, 128])
def test_unit_gives_a_row_the_same_bits_alone(dims):
    vectors = np.random.default_rng(0).standard_normal((200, dims), np.float32)
    vectors[0] = 0
    assert_array_equal(unit(vectors), [unit(vector) for vector in vectors])


def test_wrap_shares_its_arrays_until_a_read_only_one_must_change():
    vectors, counts = np.eye(2, dtype=np.float32), np.array([5, 3])
    vectors.flags.writeable = counts.flags.writeable = False
    table = VectorTable.wrap(Vocabulary(["007", 7]), vectors, counts)
    assert table.vectors is vectors
    table["7"] = [2, 2]
    table.set_vecattr(7, "count", 4)
    assert (table[7].tolist(), table.get_vecattr(7, "count")) == ([2, 2], 4)
    assert (1 in table, None in table, table.get_index(1, -1)) == (False, False, -1)


def test_attributes_keep_values_of_any_type():
    table = VectorTable(1)
    table[["a", "b", "c"]] = np.ones((3, 1))
    values = {"a": 1, "b": 2.5, "c": "a long title"}
    for key, value in values.items():
        table.set_vecattr(key, "note", value)
    table["d"] = [0]
    assert [table.get_vecattr(key, "note") for key in "abcd"] == [*values.values(), 0]
    assert table.vectors_for_all(["c"], copy_vecattrs=True).get_vecattr("c", "note") == "a long title"


def test_members_can_be_assigned_as_gensim_scripts_do():
    table = VectorTable(2)
    table.index_to_key, table.key_to_index, table.vectors = ["a", "b"], {"b": 1, "a": 0}, np.eye(2)
    assert table["b"].tolist() == [0, 1]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda table: pickle.loads(pickle.dumps(table))])
def test_copies_keep_their_changes(clone):
    table = VectorTable(1, count=9)
    table["a"] = [1]
    twin = clone(table)
    twin.vectors[0] = 5
    twin["b"] = [2]
    assert_array_equal(twin.vectors, [[5], [2]])
    assert_array_equal(table.vectors, [[1]])


def test_a_refused_addition_changes_nothing():
    table = VectorTable(2)
    with pytest.raises(ValueError, match="shape"):
        table.add_vectors(["a", "b"], np.ones((2, 3)))
    with pytest.raises(ValueError, match="float32"):
        VectorTable(2, dtype=np.float16)
    assert len(table) == 0
