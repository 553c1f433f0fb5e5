"""Explanations add up to real scores, and name what was planted."""

import json
from functools import cache
from itertools import permutations

import numpy as np
import planted
import pytest
import saved_models

from eges_c import EGES, Explanation, read_events
from eges_c.ranking.explainer import shapley_values

COLD = 405
HISTORIES = {
    "empty": [],
    "one item": [3],
    "a cold item": [COLD],
    "repeats": [3, 13, 3, 24],
    "long": np.random.default_rng(0).integers(400, size=900),
    "unknown ids": ["gone", 3, np.int64(999), "13"],
    "only unknown ids": ["gone"],
}


@cache
def shop(ranking="learned", objective="cosine"):
    log, side = read_events(saved_models.orders(200, 400)), planted.side_info(range(410))
    return EGES(log, side, ranking=ranking, objective=objective, vector_size=16, epochs=6, workers=1).train()


def parts(explanation):
    return {part.name: part for part in explanation.parts}


@pytest.mark.parametrize("history", HISTORIES.values(), ids=HISTORIES)
@pytest.mark.parametrize("by", ["next", "together"])
@pytest.mark.parametrize("objective", ["cosine", "dot"])
@pytest.mark.parametrize("ranking", ["learned", "vectors"])
def test_parts_add_up_to_the_score_in_a_list(ranking, objective, by, history):
    model = shop(ranking, objective)
    listed, baselines = dict(model.recommend(history, 410, by=by, exclude_seen=False)), set()
    for item in *list(listed)[::100], 3, COLD:
        explanation = model.explain(history, item, by=by)
        assert explanation.score == pytest.approx(listed[item], abs=1e-5)
        assert sum(part.score for part in explanation.parts) == pytest.approx(listed[item], abs=1e-5)
        assert json.loads(json.dumps(explanation.as_dict(), allow_nan=False)) == explanation.as_dict()
        assert f"{item} scores {explanation.score:.2f} after" in str(explanation)
        baselines |= {part.score for part in explanation.parts if part.name == "baseline"}
    assert len(baselines) == bool(explanation.history)


def test_shapley_values_are_the_mean_gain_over_all_orders():
    values, gains = np.random.default_rng(0).normal(size=16), np.zeros(4)
    for order in permutations(range(4)):
        gains[list(order)] += np.diff(values[np.cumsum([0, *(1 << player for player in order)])]) / 24
    none, found, whole = shapley_values(lambda present: values[[1, 2, 4, 8] @ present], 4)
    assert (none, whole) == (values[0], values[-1])
    np.testing.assert_allclose(found, gains)


def test_a_planted_transition_is_credited_to_counted_pairs_and_its_source():
    sessions = (np.random.default_rng(0).integers(100, size=(1500, 1)) + np.arange(4)) % 100
    model = EGES(sessions, vector_size=16, epochs=4, workers=1).train()
    forward, backward = (parts(model.explain([70, 20], item)) for item in (21, 19))
    assert [link.item for link in forward["counted pairs"].links] == [20]
    assert forward["counted pairs"].score > max(backward["counted pairs"].score, 0) + 1
    assert forward["shared attributes"].score == parts(model.explain([20], 50))["counted pairs"].score == 0
    # Of 20's pairs, 3 + 2/2 + 1/3 lie after it and as many before, which count a third.
    assert forward["counted pairs"].links[0].strength == pytest.approx(3 / (13 / 3 * 4 / 3), abs=0.08)


@pytest.mark.parametrize("ranking", ["learned", "vectors"])
def test_links_name_the_related_history_item_and_the_shared_values(ranking):
    explanation = shop(ranking).explain([15, 2, 7], COLD)
    for name in {"similar vectors", "shared attributes"} & parts(explanation).keys():
        link = parts(explanation)[name].links[0]
        assert (
            link.item == 15 and link.shared["group"] == ["g5"] and set(link.shared["tags"]) == {"t5", "all"}
        )
    assert explanation.cold and "cold item" in str(explanation) and "group: g5" in str(explanation)


def test_by_vectors_the_parts_are_the_formulas_terms():
    model = shop("vectors")
    [query], items = model.query_vectors([3]), model.item_vectors([13, 24])
    first, second = (parts(model.explain([3], item)) for item in (13, 24))
    assert first.keys() == {"baseline", "similar vectors", "popularity"}
    terms = query * (items[0] - items[1])
    for name, gap in ("similar vectors", terms[:-1].sum()), ("popularity", terms[-1]):
        assert first[name].score - second[name].score == pytest.approx(gap, abs=1e-4)


def test_it_says_which_items_are_no_candidates():
    model = shop()
    explanations = [model.explain([3], item) for item in range(410)]
    passed_over = [one for one in explanations if not one.candidate]
    assert 64 <= 410 - len(passed_over) <= 64 + 120 + 24 + 1
    assert {one.item for one in explanations if one.candidate} > set(dict(model.recommend([3], 64)))
    assert all(("not among the ranker's candidates" in str(one)) != one.candidate for one in explanations)
    [(_, score)] = model.recommend([3], candidates=[passed_over[0].item])
    assert passed_over[0].score == pytest.approx(score, abs=1e-5)


def test_it_says_what_was_skipped_or_seen_and_takes_titles():
    explanation = shop().explain(["gone", "3", 13, 3], "3")
    assert isinstance(explanation, Explanation)
    assert (explanation.item, explanation.history, explanation.unknown) == (3, [3, 13, 3], ["gone"])
    assert parts(explanation)["repeats"].reason.startswith("2 times in the history")
    text = explanation.text({3: "Tent\nfor two"}.get)
    assert text.startswith("Tent for two scores") and "after Tent for two, 13, Tent for two\n" in text
    assert "skipped: gone" in text and "exclude_seen=False" in text


def test_bad_arguments_are_refused():
    with pytest.raises(KeyError, match="unknown id 'gone'"):
        shop().explain([3], "gone")
    with pytest.raises(ValueError, match="by"):
        shop().explain([3], 13, by="similarity")
