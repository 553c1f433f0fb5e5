import numpy as np
import planted
import pytest

from eges_c import EGES


@pytest.fixture(scope="module", params=["cosine", "dot"])
def model(request):
    side = planted.side_info(range(230))
    return EGES(
        planted.sessions(),
        side,
        objective=request.param,
        vector_size=20,
        epochs=5,
        sample=0,
        workers=1,
        ranking="vectors",
    ).train()


def naive(model, history, keys):
    """The documented formula, from the public vectors."""
    recent, items = [key for key in history if key in model.wv][::-1][:20], model.item_vectors(keys)
    r, ages = model.query_vectors(recent)[:, :-1].astype(float) @ items[:, :-1].T, np.arange(len(recent))
    taste = np.average(r, axis=0, weights=0.8**ages)
    mixed = np.log(0.4 ** ages[:5] @ np.exp(0.8 * r[:5])) + 0.35 * taste
    single = model.query_vectors(recent[:1])[0] @ items.T
    return dict(zip(keys, mixed + items[:, -1] if len(recent) > 1 else single, strict=True))


@pytest.mark.parametrize("history", [[3], [213], [1, 2], [5, "absent", 213, 7, 7, 8, 9, 10], list(range(30))])
def test_scores_follow_the_formula(model, history):
    ranking = model.recommend(history, topn=1000)
    assert dict(ranking) == pytest.approx(
        naive(model, history, sorted(set(range(230)) - set(history))), abs=1e-4
    )
    assert [score for _, score in ranking] == sorted(dict(ranking).values(), reverse=True)


def test_many_equals_one_by_one(model):
    histories = [[1], [], [2, 3, 4], 7, ["absent"], np.array([5, 6]), (215,), iter([8])]
    expected = [model.recommend(history) for history in [*histories[:-1], 8]]
    assert model.recommend_many(iter(histories)) == expected
    assert model.recommend_many([]) == []


@pytest.mark.parametrize("history", [[3], [4, 3], []])
def test_filters_only_remove(model, history):
    everything = model.recommend(history, topn=1000, exclude_seen=False)
    assert len(everything) == 230

    def best(passes):
        return [pair for pair in everything if passes(pair[0]) and pair[0] not in history][:10]

    assert model.recommend(history, candidates=[*range(200, 230), 3, "absent"]) == best(
        lambda key: key >= 200 or key == 3
    )
    assert model.recommend(history, exclude=range(100)) == best(lambda key: key >= 100)
    assert model.recommend(history, where={"tags": ["t1", "t2"]}, exclude=1) == best(
        lambda key: key % 10 in (1, 2) and key != 1
    )
    assert model.recommend(history, candidates=[]) == model.recommend(history, where={"group": "none"}) == []


def test_with_no_known_item_the_ranking_is_by_popularity(model):
    counts = np.bincount(np.ravel(planted.sessions()))
    assert [counts[key] for key, _ in model.recommend(["absent"])] == sorted(counts, reverse=True)[:10]


def test_cold_queries_and_candidates_find_their_group(model):
    assert planted.purity(model.recommend(213), 213) == 1
    assert planted.purity(model.recommend(3, topn=3, candidates=range(200, 230)), 3) == 1
    assert 203 in dict(model.recommend(3, topn=50))


def test_a_cold_context_is_the_mean_over_its_values():
    side = planted.side_info(range(201))
    model = EGES(planted.sessions(), side, objective="dot", vector_size=10, epochs=2).train()
    contexts = model.item_vectors(range(201))[:, :-1]
    expected = (2 * contexts[:200:10].mean(0) + contexts[:200].mean(0)) / 3
    assert contexts[200] == pytest.approx(expected, abs=1e-5)


def test_mistakes_are_named(model):
    with pytest.raises(ValueError, match="no field 'colour'"):
        model.recommend(1, where={"colour": "red"})
    with pytest.raises(ValueError, match="topn"):
        model.recommend(1, topn=-1)
    with pytest.raises(TypeError, match="an id or a list of ids"):
        model.recommend(None)
    with pytest.raises(TypeError, match="list of histories"):
        model.recommend_many("abc")
    with pytest.raises(KeyError):
        model.query_vectors(["absent"])
