import numpy as np
import planted
import pytest

from eges_c import EGES

DAY = planted.sessions()[:300]


def test_a_wrong_list_is_refused_and_changes_nothing(model):
    before = model._snapshot
    with pytest.raises(ValueError, match=r"retire 100 of the 210 served items, with \d+% of .*force=True"):
        model.update(DAY, retire=range(100))
    assert model._snapshot is before and model.last_check is None
    assert len(model.update(DAY, retire=range(100), force=True).wv) == 110


def test_a_short_day_does_not_retire_all_that_it_lacks(model):
    with pytest.raises(ValueError, match="retire 208 of the 210"):
        model.update([[0, 10]], retire_after=1)


def test_ordinary_churn_passes_and_a_cumulative_list_counts_once(model):
    for count in 30, 60, 90, 110:
        assert len(model.update([], retire=range(210 - count, 210)).wv) == 210 - count


def test_a_few_items_with_much_of_the_traffic_are_refused(model):
    model.update(np.random.default_rng(0).integers(8, size=(3000, 5)).tolist(), epochs=1)
    with pytest.raises(ValueError, match="retire 8 of the 210"):
        model.update([], retire=range(8))
    assert 0 not in model.update([], retire=[0]).wv


def test_a_table_that_clears_the_cold_items_is_refused():
    side = {item: {"kind": f"kind-{item % 2}"} for item in range(30)}
    model = EGES([list(range(10))] * 20, side, vector_size=8, workers=1).train()
    with pytest.raises(ValueError, match="retire 20 of the 30 served items, with 0%"):
        model.update([], {item: {"kind": None} for item in range(10, 30)})
    assert len(model.cold_items) == 20
