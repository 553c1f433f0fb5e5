"""`Ragged` against lists of lists."""

from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from eges_c._util.ragged import Ragged, are_offsets, offsets_of, runs


def as_lists(ragged):
    return [ragged.values[start:stop].tolist() for start, stop in pairwise(ragged.offsets)]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(lists=st.lists(st.lists(st.integers(0, 5), max_size=4), min_size=1, max_size=6), data=st.data())
def test_each_operation_equals_its_loop(lists, data):
    ragged = Ragged(offsets_of(list(map(len, lists))), np.array([v for one in lists for v in one], np.int32))
    rows = data.draw(st.lists(st.integers(-1, len(lists) - 1)))
    assert as_lists(ragged.take(np.array(rows, int))) == [lists[row] if row >= 0 else [] for row in rows]
    assert ragged.owners.tolist() == [at for at, one in enumerate(lists) for _ in one]
    renumbered = ragged.renumbered(np.array([-1, 10, -1, 30, -1, 50]))
    assert as_lists(renumbered) == [[10 * v for v in one if v % 2] for one in lists]
    holders = [[at for at, one in enumerate(lists) for v in one if v == value] for value in range(6)]
    assert as_lists(ragged.inverted(6)) == holders
    assert [one for run in runs(ragged.offsets, 3) for one in lists[run]] == lists


def test_offsets_must_rise_from_zero_to_the_end():
    assert are_offsets(np.array([0, 2, 2, 5]), 3, 5)
    for offsets in [0, 2, 5], [1, 2, 2, 5], [0, 3, 2, 5], [0, 2, 2, 4]:
        assert not are_offsets(np.array(offsets), 3, 5)
