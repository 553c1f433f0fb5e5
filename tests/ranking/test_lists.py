"""Lists of a model with a ranker, for histories and for users."""

import numpy as np
import planted
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from saved_models import START, orders

from eges_c import EGES, read_events
from eges_c.ranking.ranker import NEXT, USER
from eges_c.tuning import Reranking

N = Reranking.own + 300  # most are cold
LOG = orders(150)


def trained(log, side=None, **options):
    return EGES(log, side, vector_size=16, epochs=2, workers=1, **options).train()


@pytest.fixture(scope="module")
def model():
    model = trained(read_events(LOG, weight="quantity"), planted.side_info(range(N)))
    assert model._snapshot.ranker.networks.keys() == {NEXT, USER}
    return model


def test_a_list_is_the_same_alone_and_in_a_batch(model, monkeypatch):
    rng = np.random.default_rng(0)
    histories = [["unknown"], *(rng.integers(250, size=size).tolist() for size in rng.integers(9, size=200))]
    alone = [model.recommend(history) for history in histories]
    monkeypatch.setattr(model, "workers", 2)
    assert model.recommend_many(histories) == alone


def test_a_score_does_not_depend_on_the_rules(model):
    scores = dict(model.recommend([1, 11], N, exclude_seen=False))
    for rules in {}, {"candidates": [5, 21, 900]}, {"where": {"group": "g4"}}, {"exclude": range(100)}:
        ranking = model.recommend([1, 11], **rules)
        assert ranking and ranking == [(item, scores[item]) for item, _ in ranking]


@pytest.mark.parametrize("exclude_seen", [False, True])
@pytest.mark.parametrize("history", [[], [3], [3, 13, 3], range(N - 5)], ids=len)
@pytest.mark.parametrize("candidates", [None, [], [3], range(0, N, 7)], ids=str)
def test_a_list_is_short_only_if_too_few_items_pass(model, history, candidates, exclude_seen):
    passing = set(range(N) if candidates is None else candidates) - set(history if exclude_seen else ())
    for topn in 0, 1, 100, 10 * N:
        ranking = dict(model.recommend(history, topn, candidates=candidates, exclude_seen=exclude_seen))
        assert len(ranking) == min(topn, len(passing)) and ranking.keys() <= passing


def test_a_very_long_history(model):
    history = np.random.default_rng(0).integers(15, size=100_000) * 10 + 3
    assert planted.purity(model.recommend(history, 5, exclude_seen=False), 3) == 1


def test_a_users_list_does_not_depend_on_who_else_is_in_the_log(model):
    log = orders(20, days=range(50))
    lists = model.recommend_users(log)
    for user in "shopper-3", "shopper-8":
        [alone] = model.recommend_users(log.filter(pc.field("user") == user)).values()
        assert dict(alone) == pytest.approx(dict(lists[user]), rel=1e-4)


def test_anonymous_sessions_get_no_list_and_strangers_get_what_is_trending(model):
    columns = {"user": ["ann", None, "鞋", "ann"], "session": [1, 2, 3, 4], "item": [3, 4, 10**6, 13]}
    log = read_events(pa.table(columns | {"time": START + np.arange(4)}))
    lists = model.recommend_users(log, 5)
    assert lists.keys() == {"ann", "鞋"} and lists["鞋"] == model.recommend([], 5)
    assert planted.purity(lists["ann"], 3) == 1 and not {3, 13} & dict(lists["ann"]).keys()
    assert model.recommend_users(log, 0) == model.recommend_users(log, candidates=[]) == {"ann": [], "鞋": []}
    strangers = pa.table({"user": ["bo"], "item": [10**6]})
    assert model.recommend_users(read_events(strangers)) == {"bo": model.recommend([])}


def test_a_log_without_users_is_refused(model):
    with pytest.raises(ValueError, match="user column"):
        model.recommend_users([[1, 2]])


def test_an_untimed_log_with_sessions_teaches_the_user_task():
    log = LOG.sort_by("time")
    log = pa.table({"user": log["user"], "session": log["time"].cast(pa.int64()), "item": log["item"]})
    model = trained(read_events(log))
    assert USER in model._snapshot.ranker.networks
    lists = model.recommend_users(log, 5, exclude_seen=False)
    assert np.mean([planted.purity(lists[f"shopper-{user}"], user) for user in range(150)]) > 0.95


@pytest.mark.parametrize("ranking", ["learned", "vectors"])
def test_an_untimed_users_sessions_stay_in_order(ranking):
    model, history = trained(planted.sessions(count=500), ranking=ranking), [1, 11, 21, 2, 12]
    columns = {"user": [*"aaaaa", "b", "c"], "session": [1, 1, 1, 2, 2, 3, 4], "item": [*history, 3, 4]}
    assert model.recommend_users(read_events(pa.table(columns)))["a"] == model.recommend(history)


def test_a_saved_model_holds_no_user_id(model, tmp_path):
    model.save(tmp_path / "model")
    assert b"shopper" not in (tmp_path / "model").read_bytes()
