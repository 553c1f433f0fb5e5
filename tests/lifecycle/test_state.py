import copy
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import planted
import polars as pl
import pyarrow as pa
import pytest

from eges_c import EGES
from eges_c.lifecycle import state
from eges_c.ranking import snapshot
from eges_c.training.epochs import EVENTS

DAY = planted.sessions(count=200, seed=1)
QUICK = {"vector_size": 16, "epochs": 3, "workers": 1}


def test_writers_take_turns_while_queries_go_on(model):
    def write(thread):
        for turn in range(5):
            model.add_items({f"{thread} {turn}": {"group": "g1"}})
            model.update([[0, f"seen {thread} {turn}"]])
            model.remove_items([100 + 5 * thread + turn])
            assert len(model.recommend([0, 1])) == 10

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    turns = [f"{thread} {turn}" for thread in range(4) for turn in range(5)]
    expected = {*range(100), *range(120, 210), *turns, *(f"seen {turn}" for turn in turns)}
    assert set(model.wv) == expected


@pytest.mark.parametrize("in_a_thread", [False, True])
def test_a_callback_cannot_change_the_model(model, in_a_thread, monkeypatch):
    def change(model):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(model.remove_items, 0).result() if in_a_thread else model.remove_items(0)

    monkeypatch.setattr(state, "PATIENCE", 0.01)
    model.callbacks, before = [SimpleNamespace(on_epoch_end=change)], model.wv
    with pytest.raises(RuntimeError, match="a callback cannot change"):
        model.update(DAY)
    assert model.wv is before
    model.remove_items(0)


@pytest.mark.parametrize("event", EVENTS)
def test_a_query_that_outlasts_its_callback_sees_that_moment_and_replaces_nothing(event, monkeypatch):
    moments = []
    watcher = SimpleNamespace(**{event: lambda model: moments.append(model.wv.vectors)})
    expected = EGES(DAY, callbacks=[watcher], **QUICK).train()
    begun, trained, queries, build = threading.Event(), threading.Event(), [], snapshot.Snapshot.build

    def slow_build(*arguments):
        if threading.current_thread() is not threading.main_thread():
            begun.set()
            trained.wait(10)
        return build(*arguments)

    def query(model):
        if not queries:
            queries.append(pool.submit(lambda: model.wv.vectors))
            begun.wait(10)

    monkeypatch.setattr(snapshot.Snapshot, "build", slow_build)
    with ThreadPoolExecutor(1) as pool:
        model = EGES(DAY, callbacks=[SimpleNamespace(**{event: query})], **QUICK).train()
        trained.set()
    assert np.array_equal(queries[0].result(), moments[0])
    assert np.array_equal(model.wv.vectors, expected.wv.vectors)


def test_other_threads_are_served_the_old_model_during_an_update(model):
    def look(model):
        with ThreadPoolExecutor(1) as pool:
            seen.append((model.wv is before, pool.submit(lambda: model.wv).result() is before))

    model.callbacks, before, seen = [SimpleNamespace(on_epoch_end=look)], model.wv, []
    model.update(DAY)
    assert seen == [(False, True)] * 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_works_although_it_was_forked_during_a_query_and_a_change(model, monkeypatch):
    inside, done, bias = threading.Barrier(3), threading.Event(), snapshot.popularity_bias

    def pause(*_):
        if threading.current_thread() is not threading.main_thread():
            inside.wait(10)
            done.wait(30)

    model.add_items({1: {"group": "g2"}})  # after which a query has the bias to compute
    monkeypatch.setattr(snapshot, "popularity_bias", lambda *arguments: pause() or bias(*arguments))
    model.callbacks = [SimpleNamespace(on_train_end=pause)]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: (model.recommend(1), model.remove_items(1)), daemon=True
    )
    with ThreadPoolExecutor(2) as pool:
        pool.submit(model.recommend, 1), pool.submit(model.update, DAY)
        inside.wait(10)
        child.start()
        child.join(20)
        done.set()
    assert child.exitcode == 0


def test_what_a_model_hands_out_is_read_only(model):
    catalogue = model.catalogue
    for array in (model.wv.vectors, model.wv.expandos["count"], catalogue.traffic, catalogue.side.codes):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


@pytest.mark.parametrize(
    "change",
    [
        lambda wv: wv.__setitem__(0, np.ones(16)),
        lambda wv: wv.add_vector("new", np.ones(16)),
        lambda wv: wv.add_vectors(["new"], np.ones((1, 16))),
        lambda wv: wv.set_vecattr(0, "count", 1),
        lambda wv: wv.unit_normalize_all(),
        lambda wv: setattr(wv, "vectors", np.ones((210, 16))),
        lambda wv: setattr(wv, "index_to_key", range(210)),
    ],
)
def test_only_a_copy_of_the_vectors_may_change(model, first_model, change):
    with pytest.raises(TypeError, match=r"copy\.deepcopy\(model\.wv\)"):
        change(model.wv)
    change(copy.deepcopy(model.wv))
    change(copy.copy(model.wv))
    assert model.wv.most_similar(0) == first_model.wv.most_similar(0)


def test_a_pickle_holds_what_a_file_does(tmp_path):
    model = pickle.loads(pickle.dumps(EGES(planted.sessions(count=30_000), **QUICK))).train()
    model.save(tmp_path / "a")
    pickle.loads(pickled := pickle.dumps(model)).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert len(pickled) < (tmp_path / "a").stat().st_size + 3000


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_is_no_list_of_ids(model, kind, tmp_path):
    table = kind({"item": [10, 20]})
    for query in (
        lambda: model.recommend(table),
        lambda: model.recommend(0, exclude=table),
        lambda: model.recommend(0, candidates=table),
        lambda: model.recommend_many(table),
        lambda: model.recommend_many({1: [0, 10]}),
        lambda: model.remove_items(table),
        lambda: model.export_neighbors(tmp_path / "n.csv", items=table),
    ):
        with pytest.raises(TypeError, match="column"):
            query()
    assert {key for key, _ in model.recommend(0, candidates=table["item"])} == {10, 20}
