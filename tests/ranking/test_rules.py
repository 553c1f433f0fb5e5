"""The rules against a twin that ranks the whole catalogue, and then walks down the list."""

import pickle
from collections import Counter
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eges_c import EGES, read_events

N, WARM = 360, 300
RNG = np.random.default_rng(0)
SESSIONS = (RNG.zipf(1.3, (2500, 5)) % 30 * 10 + RNG.integers(10, size=(2500, 1))).tolist()
EVENTS = Counter(item for session in SESSIONS for item in session)
SIDE = {
    item: {
        "shelf": f"s{item % 10}",
        "brand": None if item % 11 == 0 else f"b{item % 3}",
        "tags": [f"t{tag}" for tag in RNG.choice(7, item % 4, replace=False)],
    }
    for item in range(N)
}
HISTORIES = [[], [3], [WARM + 1], [11, 21], [5, 15, 44], [0]]
RULES = [
    {"max_per": {"brand": 2}},
    {"max_per": {"shelf": 1}},
    {"max_per": {"tags": 1, "shelf": 3}},
    {"same": "shelf", "max_per": {"brand": 1}},
    {"same": ["tags", "brand"], "different": "shelf"},
    {"different": ["tags"], "exclude": range(50), "candidates": range(0, N, 2)},
    {"min_events": 40, "where": {"brand": "b1"}},
]


@cache
def shop(ranking="vectors"):
    return EGES(SESSIONS, SIDE, vector_size=16, epochs=5, workers=1, ranking=ranking).train()


def values(item, field):
    cell = SIDE[item][field]
    return set(cell) if isinstance(cell, list) else {cell} - {None}


def names(fields):
    return [fields] if isinstance(fields, str) else fields


def naive(ranked, history, topn, rules):
    listed, used = [], Counter()
    for item, score in ranked:
        shares = {field: history and values(item, field) & values(history[-1], field) for field in SIDE[0]}
        capped = [
            (value, cap) for field, cap in rules.get("max_per", {}).items() for value in values(item, field)
        ]
        if (
            item in rules.get("candidates", [item])
            and item not in rules.get("exclude", [])
            and all(value in values(item, field) for field, value in rules.get("where", {}).items())
            and EVENTS[item] >= rules.get("min_events", 0)
            and all(shares[field] or not history for field in names(rules.get("same", [])))
            and not any(shares[field] for field in names(rules.get("different", [])))
            and all(used[value] < cap for value, cap in capped)
        ):
            listed.append((item, score))
            used.update(value for value, _ in capped)
    return listed[:topn]


@pytest.mark.parametrize("by", ["next", "together"])
@pytest.mark.parametrize("rules", RULES, ids=str)
def test_recommend_matches_the_twin(rules, by):
    model = shop()
    expected = [naive(model.recommend(history, N, by=by), history, 12, rules) for history in HISTORIES]
    assert [model.recommend(history, 12, by=by, **rules) for history in HISTORIES] == expected
    assert model.recommend_many(HISTORIES, 12, by=by, rules=model.rules(**rules)) == expected


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_similar_matches_the_twin(rules):
    for item in 3, 22, WARM + 1:
        assert shop().similar(item, 12, **rules) == naive(
            shop().wv.most_similar(item, topn=N), [item], 12, rules
        )


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_the_ranker_keeps_the_rules_and_fills_its_lists(rules):
    model = shop("learned")
    for history in HISTORIES:
        found, possible = model.recommend(history, 8, **rules), model.recommend(history, N)
        assert naive(found, history, 8, rules) == found == sorted(found, key=lambda pair: -pair[1])
        others = [pair for pair in possible if pair[0] not in dict(found)]
        assert naive(found + others, history, 8, rules) == found


@pytest.mark.parametrize("ranking", ["vectors", "learned"])
@pytest.mark.parametrize("by", ["next", "together", "similarity"])
@pytest.mark.parametrize("rules", [RULES[2], RULES[3], {"new_slots": 2, "max_per": {"brand": 3}}], ids=str)
def test_a_page_reproduces_the_table(tmp_path, ranking, by, rules):
    model, table = shop(ranking), {}
    model.export_neighbors(tmp_path / "t.parquet", 6, by=by, rules=(prepared := model.rules(**rules)))
    for row in pq.read_table(tmp_path / "t.parquet").to_pylist():
        table.setdefault(row["item"], []).append((row["neighbor"], row["score"]))
    for item in range(N):
        page = (
            model.similar(item, 6, **rules)
            if by == "similarity"
            else model.recommend(item, 6, by=by, rules=prepared)
        )
        assert table.get(item, []) == page


@pytest.mark.parametrize("ranking", ["vectors", "learned"])
def test_new_slots_go_to_many_cold_items_that_fit(ranking):
    model = shop(ranking)
    cold, anchors = set(model.cold_items), [item for item in range(WARM) if EVENTS[item]]
    lists = model.recommend_many([[item] for item in anchors], 5, new_slots=1, min_events=1)
    slots = [[item for item, _ in found if item in cold] for found in lists]
    assert {len(found) for found in lists} == {5} and {len(taken) for taken in slots} == {1}
    assert np.mean([new % 10 == item % 10 for item, [new] in zip(anchors, slots, strict=True)]) > 0.95
    shown = Counter(new for [new] in slots)
    assert len(shown) > 0.6 * (N - WARM) and max(shown.values()) < 0.08 * len(anchors)


def test_a_slot_that_no_cold_item_may_take_goes_to_a_warm_one():
    rules = {"exclude": shop().cold_items}
    assert shop().recommend([3], new_slots=4, **rules) == shop().recommend([3], **rules)


@pytest.mark.parametrize("ranking", ["vectors", "learned"])
def test_together_prefers_what_goes_with_an_item_to_what_goes_with_all(ranking):
    rng, firsts = np.random.default_rng(0), [[f"pasta-{n}"] for n in range(30)]
    bought = (
        [f"pasta-{n}", "banana", f"sauce-{n}"][: rng.choice([2, 3])] for n in rng.integers(30, size=6000)
    )
    baskets = [rng.permutation(basket).tolist() for basket in bought]
    model = EGES(baskets, vector_size=16, workers=1, ranking=ranking).train()
    together = [item for [(item, _)] in model.recommend_many(firsts, 1, by="together")]
    assert together == [f"sauce-{n}" for n in range(30)]
    if ranking == "learned":
        assert {item for [(item, _)] in model.recommend_many(firsts, 1)} == {"banana"}


def test_together_discounts_what_is_in_fashion():
    rng = np.random.default_rng(0)
    pairs = rng.integers(100, size=9000)
    baskets = [
        [f"pasta-{n}", f"sauce-{n}"][: rng.choice([1, 2, 2])] + ["craze"] * (at > 8700) * 2
        for at, n in enumerate(pairs)
    ]
    rows = [
        {"session": at, "item": item, "time": 1.7e9 + 600 * at}
        for at, basket in enumerate(baskets)
        for item in basket
    ]
    model = EGES(read_events(pa.Table.from_pylist(rows)), vector_size=16, workers=1).train()
    scores = [dict(model.recommend("pasta-0", 300, by=by)) for by in ("next", "together")]
    discounts = {item: scores[0][item] - scores[1][item] for item in ("craze", "sauce-0")}
    assert discounts["craze"] > discounts["sauce-0"] + 3


def test_prepared_rules_and_keywords_both_hold():
    prepared = shop().rules(candidates=iter(range(100)), max_per={"brand": 2})
    both = shop().recommend([3], rules=prepared, exclude=[13], max_per={"brand": 5, "shelf": 2})
    assert both == shop().recommend(
        [3], candidates=range(100), exclude=[13], max_per={"brand": 2, "shelf": 2}
    )


def test_prepared_rules_follow_the_model_as_it_changes():
    model, stock = pickle.loads(pickle.dumps(shop())), [13, 23, 33, 999]
    prepared = pickle.loads(pickle.dumps(model.rules(candidates=stock)))
    assert dict(model.recommend([3], rules=prepared)).keys() == {13, 23, 33}
    model.remove_items([0, 13])
    model.add_items({999: SIDE[3]})
    assert dict(model.recommend([3], rules=prepared)).keys() == {23, 33, 999}


@pytest.mark.parametrize(
    ("rules", "error", "message"),
    [
        ({"max_per": 2}, TypeError, "max_per is a dict"),
        ({"max_per": {"brand": 0}}, ValueError, "brand"),
        ({"max_per": {"maker": 1}}, ValueError, "maker"),
        ({"same": "brand", "different": "brand"}, ValueError, "both"),
        ({"new_slots": -1}, ValueError, "new_slots"),
        ({"min_event": 1}, TypeError, "the rules are"),
        ({"rules": {"same": "brand"}}, TypeError, "model.rules"),
    ],
)
def test_a_wrong_rule_is_refused(rules, error, message):
    with pytest.raises(error, match=message):
        shop().recommend([3], **rules)
