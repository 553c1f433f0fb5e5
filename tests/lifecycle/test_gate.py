import copy

import numpy as np
import pytest

from eges_c import EGES, Evaluation, GateError, ItemGraph


def day(seed, n_sessions=300):
    """Each session is a run of four items around a ring of 300."""
    return (np.random.default_rng(seed).integers(300, size=(n_sessions, 1)) + np.arange(4)) % 300


@pytest.fixture(scope="module", params=["learned", "vectors"])
def trained(request):
    return EGES(day(0, 2000), vector_size=16, epochs=5, sample=0, ranking=request.param, workers=1).train()


@pytest.fixture
def model(trained):
    return copy.deepcopy(trained)


def test_the_check_is_of_the_model_before_the_log(model):
    log = np.concatenate([day(1, 100)[:, :2], day(2, 100)[:, :2] * [1, 7] % 300]).tolist()
    log = [pair for pair in log if pair[0] != pair[1]] * 2
    hits = [second in dict(model.recommend([first])) for first, second in log]
    check = model.update(log, epochs=20).last_check
    exact = model.settings.ranking == "learned"  # the other tests only a part of the log
    assert check.scores["all"]["BGE"]["hit_rate"].value == pytest.approx(
        np.mean(hits), abs=1e-9 if exact else 0.08
    )
    assert not exact or check.cases == {"all": len(log)}
    assert ("partners" if exact else "earlier part") in check.split
    assert Evaluation.from_dict(check.to_dict()) == check
    check.require_about(model)


def test_the_baselines_count(model):
    scores = model.update(day(1, 1000), min_ratio=0.9).last_check.scores["all"]
    assert scores["transitions"]["hit_rate"].value > (0.99 if model.settings.ranking == "learned" else 0.2)
    for method in "popularity", "chance":
        assert scores[method]["hit_rate"].value == pytest.approx(10 / 300, abs=0.02)


def test_a_failed_gate_changes_nothing_unless_forced(model):
    before = model._snapshot
    with pytest.raises(GateError, match="below min_ratio=50") as refusal:
        model.update(day(1), min_ratio=50)
    assert model._snapshot is before and model.last_check is None
    assert model.update(day(1), min_ratio=50, force=True).last_check == refusal.value.check


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fault", ["rows", "ids", "unknown"])
def test_rubbish_fails_even_a_low_ratio(model, fault, seed):
    rng, log = np.random.default_rng(seed), day(seed + 1)
    spoiled = {
        "rows": rng.permutation(log.ravel()).reshape(log.shape),
        "ids": rng.permutation(300)[log],
        "unknown": np.where(log < 3, log, log + 1000),
    }
    with pytest.raises(GateError, match="mixed up"):
        model.update(spoiled[fault], min_ratio=0.1)


def test_a_small_or_known_log_has_no_check(model):
    assert model.update(day(1)).last_check is not None
    assert model.update(day(1), min_ratio=50).last_check is None
    assert model.update(day(1), force=True).last_check is None
    assert model.update(day(2, 20), min_ratio=50).last_check is None


def test_a_model_of_walks_is_checked_on_the_log_itself():
    walks = ItemGraph.from_sessions(day(0, 2000)).walks()
    model = EGES(walks, vector_size=16, epochs=1, workers=1).train()
    assert model.update(day(1)).last_check.cases == {"all": 300}
    with pytest.raises(ValueError, match="walks are none"):
        model.update(ItemGraph.from_sessions(day(2)).walks(), min_ratio=0.8)


@pytest.mark.parametrize("ratio", [-1, float("nan"), "0.8"])
def test_a_bad_ratio_is_an_error(model, ratio):
    with pytest.raises((ValueError, TypeError), match="min_ratio must"):
        model.update(day(1), min_ratio=ratio)
