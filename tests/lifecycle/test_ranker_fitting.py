"""The ranker through a model's life, and on logs that give it little to fit."""

import copy
import pickle

import numpy as np
import planted
import pyarrow as pa
import pytest
from saved_models import DAY, START, orders

from eges_c import EGES, ModelFileError, read_events
from eges_c._util import storage
from eges_c.ranking.ranker import NEXT

LOG, FEW = orders(100), orders(5)


def untrained(log=LOG, **options):
    events = read_events(log, weight="quantity")
    return EGES(events, planted.side_info(range(210)), vector_size=16, epochs=3, workers=1, **options)


@pytest.fixture(scope="module")
def first():
    return untrained().train()


@pytest.fixture
def model(first):
    return copy.deepcopy(first)


def answers(model):
    return model.recommend_many([[], [1], [205], [2, 12, 2]]), model.recommend_users(FEW, exclude_seen=False)


def test_files_and_pickles_keep_the_ranker(first, tmp_path):
    first.save(tmp_path / "model")
    copies = [pickle.loads(pickle.dumps(first)), *(EGES.load(tmp_path / "model", m) for m in (False, True))]
    assert [answers(model) for model in copies] == [answers(first)] * 3
    for model in copies:
        model.workers = 1
        model.update(orders(60, days=[60], seed=1))
    assert answers(copies[0]) == answers(copies[1]) == answers(copies[2]) != answers(first)


def test_an_untrained_pickle_keeps_whole_events(first):
    assert answers(pickle.loads(pickle.dumps(untrained())).train()) == answers(first)


def test_a_resumed_run_ends_in_the_same_model_and_other_weights_are_refused(first, tmp_path):
    class Interrupt:
        def on_epoch_end(self, model):
            if len(model.losses) == 2:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        untrained(callbacks=[Interrupt()]).train(checkpoint=tmp_path / "run", checkpoint_every=0)
    with pytest.raises(ValueError, match="other sentences"):
        untrained(LOG.set_column(3, "quantity", LOG["quantity"][::-1])).train(checkpoint=tmp_path / "run")
    assert answers(untrained().train(checkpoint=tmp_path / "run")) == answers(first)


def test_an_update_refits_and_keeps_counting(model):
    old, days = model._snapshot.ranker, np.arange(300).repeat(2)
    items = np.tile([1, 500], 300)
    columns = {"user": days.astype(str), "item": items, "time": START + 61 * DAY + np.arange(600)}
    model.update(pa.table(columns | {"quantity": np.ones(600)}))
    assert model.recommend(1, 1)[0][0] == 500 and dict(model.recommend([], 2)).keys() == {1, 500}
    assert planted.purity(model.recommend(2), 2) >= 0.8
    model.update(later := orders(100, days=[62], seed=1))
    new = model._snapshot.ranker
    single_units = 600 / old.mean_weight  # weighed against the first log, not against each other
    assert new.trends.totals()[0] == pytest.approx(len(LOG) + single_units + len(later), rel=0.01)
    assert not np.array_equal(new.networks[NEXT].weights, old.networks[NEXT].weights)


def test_a_model_that_began_too_small_gains_a_network():
    model = EGES(planted.sessions(40, 4, 30), vector_size=16, workers=1).train()
    assert not model._snapshot.ranker.networks
    assert NEXT in model.update(planted.sessions(40, 4, 500, seed=1))._snapshot.ranker.networks
    assert planted.purity(model.recommend(1, 5), 1, 4) == 1


@pytest.mark.parametrize("nightly", [False, True])
def test_removing_and_adding_items_keeps_each_items_counts(model, nightly):
    before, gone = dict(model.recommend([1, 11], 8)), [0, 2, 4, model.recommend([1, 11], 1)[0][0]]
    if nightly:
        model.update([], retire=gone)
    else:
        model.remove_items(gone)
    model.add_items(planted.side_info([301]))
    after = dict(model.recommend([1, 11], 1000))
    assert 301 in after and not after.keys() & gone
    del before[gone[-1]]
    assert {item: after[item] for item in before} == pytest.approx(before, abs=0.2)


def test_every_item_can_be_removed_and_brought_back(model, tmp_path):
    model.remove_items(model.wv.index_to_key)
    model.save(tmp_path / "model")
    model = EGES.load(tmp_path / "model")
    assert model.recommend([1]) == model.recommend_users(FEW)["shopper-0"] == []
    model.add_items(planted.side_info(range(30)))
    assert dict(model.recommend(1, 2)).keys() == {11, 21}
    assert len(model.update(orders(60, days=[61], seed=1)).recommend(1)) == 10


def assert_refused(first, path, damage):
    first.save(path)
    _, meta, arrays = storage.read(path, "EGES")
    damage(meta["sections"]["ranker"], arrays)
    storage.write(path, "EGES", meta, arrays)
    with pytest.raises(ModelFileError, match="damaged"):
        EGES.load(path)


def test_a_ranker_with_a_short_or_stray_array_is_refused(first, tmp_path):
    first.save(path := tmp_path / "model")
    stored = {name: a for name, a in storage.read(path, "EGES")[2].items() if name.startswith("ranker")}
    changes = [{name: array[:-1]} for name, array in stored.items()]
    changes += [{name: a + shift} for name, a in stored.items() if a.dtype.kind == "i" for shift in (-1, 999)]
    assert len(changes) > 10
    for change in changes:
        assert_refused(first, path, lambda _, arrays, change=change: arrays.update(change))


@pytest.mark.parametrize(
    "change",
    [
        {"proposed": -1},
        {"trending": -1},
        {"nearest": "many"},
        {"query_mix": [1]},
        {"popularity_scales": []},
        {"sampled": 7},
    ],
    ids=str,
)
def test_constants_that_the_native_loops_cannot_use_are_refused(first, change, tmp_path):
    assert_refused(first, tmp_path / "model", lambda about, _: about["tuning"].update(change))


N = 3000
PLACES, ITEMS = np.arange(N), np.ravel(planted.sessions(40, 4, N // 6))
DEGENERATE = {
    "one timestamp": (PLACES // 6, ITEMS, 0 * PLACES),
    "one basket": (0 * PLACES, ITEMS, 0 * PLACES),
    "two baskets": (0 * PLACES, ITEMS, PLACES // (N // 2) * DAY),
    "one session": (0 * PLACES, ITEMS, PLACES),
    "one user": (0 * PLACES, ITEMS, PLACES // 6 * DAY + PLACES),
    "two items": (PLACES // 6, PLACES % 2, PLACES),
    "far-future dates": (PLACES // 6, ITEMS, np.where(PLACES % 600 == 5, 30_000 * DAY, PLACES)),
    "nearly all at the last moment": (PLACES // 6, ITEMS, np.minimum(PLACES, 2)),
    "no pair before the held events": (np.minimum(PLACES, N - 200), ITEMS, PLACES),
    "only new items in the held events": (PLACES // 6, ITEMS + 100 * (PLACES > 0.8 * N), PLACES),
    "only repeats in the held events": (PLACES // 6, ITEMS * (PLACES < 0.8 * N), PLACES),
}


@pytest.mark.parametrize("name", DEGENERATE)
def test_a_degenerate_log_gives_full_lists_before_and_after_an_update(name):
    users, items, seconds = DEGENERATE[name]
    logs = [
        pa.table({"user": users, "item": items, "time": START + seconds + shift}) for shift in (0, 999 * DAY)
    ]
    model = EGES(read_events(logs[0]), vector_size=8, epochs=2, workers=1, sample=0).train()
    for later in [], logs[1]:
        model.update(later, force=True)
        lists = model.recommend_many([[], [0], [1, 0]], exclude_seen=False)
        for ranking in [*lists, *model.recommend_users(logs[0], exclude_seen=False).values()]:
            assert len(ranking) == min(10, len(model.wv)) and np.isfinite([s for _, s in ranking]).all()
