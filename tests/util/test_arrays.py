import numpy as np
from numpy.testing import assert_array_equal

from eges_c._util.arrays import appended, inserted, roomy_zeros


def test_appending_copies_only_when_it_must_and_changes_no_earlier_array():
    rng = np.random.default_rng(0)
    first = roomy_zeros((500, 3), np.int32)
    second = appended(first, np.ones((2, 3), np.int32))
    assert np.shares_memory(first, second)
    arrays = [(first, first.copy()), (second, second.copy())]
    for _ in range(200):
        array, expected = arrays[-1 if rng.random() < 0.7 else rng.integers(len(arrays))]
        at, rows = (
            len(array) - rng.choice([0, 0, 0, 5]),
            rng.integers(9, size=(rng.integers(9), 3), dtype=np.int32),
        )
        arrays.append((inserted(array, at, rows), np.insert(expected, at, rows, axis=0)))
    for array, expected in arrays:
        assert_array_equal(array, expected)
