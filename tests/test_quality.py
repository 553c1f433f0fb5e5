"""Seeded floors for default settings, on a sparse generated log."""

import numpy as np
import planted
import pytest

from eges_c import EGES
from eges_c._native.agreement import count_agreement
from eges_c.tables.side_info import as_side_info

ITEMS, GROUPS = 2000, 50


def shopping(seed):
    """Sessions in which the next item is either popular in the group, or on the same shelf of four."""
    rng, sessions = np.random.default_rng(seed), np.array(planted.sessions(ITEMS, GROUPS, 2500, 4, seed))
    for at in range(1, 4):
        rank, group = divmod(sessions[:, at - 1], GROUPS)
        shelved = (rank % 10 + 10 * rng.integers(4, size=len(rank))) * GROUPS + group
        sessions[:, at] = np.where(rng.random(len(rank)) < 0.5, shelved, sessions[:, at])
    return sessions.tolist()


TRAIN, TEST = shopping(0), shopping(1)
CASES = [(session[:-1], session[-1]) for session in TEST if session[-1] not in session[:-1]]
SIDE = {item: {"group": item % GROUPS, "shelf": item % 500} for item in range(ITEMS + 200)}
NOISE = np.random.default_rng(0).integers([3, 20, 100, 1000], size=(len(SIDE), 4)).tolist()
NOISY = {item: SIDE[item] | dict(zip("abcd", NOISE[item], strict=True)) for item in SIDE}


def train(side, **options):
    return EGES(TRAIN, side, workers=1, vector_size=64, epochs=20, **options).train()


def hit_rate(rankings):
    return np.mean([target in dict(ranking) for (_, target), ranking in zip(CASES, rankings, strict=True)])


def next_hits(model):
    return hit_rate(model.recommend_many([history for history, _ in CASES]))


def cold_purity(model, topn=10, groups=GROUPS):
    cold = range(ITEMS, ITEMS + 200)
    return np.mean([planted.purity(model.recommend(key, topn, exclude=cold), key, groups) for key in cold])


@pytest.fixture(scope="module")
def model():
    return train(SIDE)


def test_the_model_beats_counting_and_gains_from_side_information(model):
    counts = np.zeros((ITEMS, ITEMS), np.float32)
    for session in TRAIN:
        counts[np.ix_(session, session)] += 1
    scores = np.array([counts[history].sum(0) for history, _ in CASES]) + counts.diagonal() * 1e-6
    for row, (history, _) in zip(scores, CASES, strict=True):
        row[history] = -1
    counted = hit_rate(dict.fromkeys(np.argpartition(-row, 10)[:10]) for row in scores)
    assert next_hits(model) > 1.05 * counted
    assert next_hits(model) >= next_hits(train(None))
    assert cold_purity(model) > 0.95


def test_random_fields_get_little_weight_and_cost_little(model):
    noisy = train(NOISY)
    assert max(noisy.attention(ITEMS)[field] for field in "abcd") < 0.05
    assert next_hits(noisy) > 0.97 * next_hits(model)
    assert cold_purity(noisy) > 0.95
    assert cold_purity(noisy, 3, 500) > 0.9 * cold_purity(model, 3, 500)
    # The ranker would make up for poor vectors.
    weighted, mean = (train(NOISY, aggregation=how, ranking="vectors") for how in ("attention", "mean"))
    assert cold_purity(weighted, 3, 500) > cold_purity(mean, 3, 500)


def test_a_field_counts_even_if_neighbours_never_share_its_value():
    rng = np.random.default_rng(0)
    phones = rng.integers(500, size=5000)
    cases = 500 + phones % 10 + 10 * rng.integers(50, size=5000)
    side = {item: {"kind": f"{item // 500}-{item % 10}", "noise": rng.integers(20)} for item in range(1000)}
    attention = EGES(np.column_stack([phones, cases]), side, vector_size=16, epochs=1).train().attention(0)
    assert attention["kind"] > 10 * attention["noise"]


def test_unclicked_twins_do_not_crowd_the_lists(model):
    crowded = train(SIDE | {item: {"group": item % GROUPS} for item in range(ITEMS, 6 * ITEMS)})
    assert next_hits(crowded) > 0.97 * next_hits(model)
    few, many = (hit_rate(m.wv.most_similar(history[-1]) for history, _ in CASES) for m in (model, crowded))
    assert many > 0.95 * few


def test_unclicked_twins_stay_below_the_regulars_of_a_busy_shop():
    side = {item: {"product": item % 100} for item in range(600)}
    model = EGES(planted.sessions(100, 5, 30_000), side, vector_size=32, epochs=1).train()
    listed = [key for ranking in model.recommend_many(range(100)) for key, _ in ranking]
    assert np.mean(np.array(listed) >= 100) < 0.05


def test_a_cold_item_is_as_popular_as_the_items_like_it():
    side = {item: {"shelf": "front" if item < 30 else "back"} for item in range(200)}
    side |= {shelf: {"shelf": shelf} for shelf in ("front", "back")}
    front, back = (
        EGES(planted.sessions(), side, vector_size=8, epochs=1).train().item_vectors(["front", "back"])[:, -1]
    )
    assert front > back + 0.5


def test_agreement_matches_its_twin():
    rng = np.random.default_rng(0)
    items = {
        item: {field: set(rng.integers(5, size=rng.integers(4)).tolist()) for field in "abc"}
        for item in range(30)
    }
    side, (one, other), found = (
        as_side_info(items),
        rng.integers(30, size=(2, 300), dtype=np.int32),
        np.zeros((2, 3)),
    )
    count_agreement(side.offsets, side.codes, side.field_starts, one, other, *found)
    for at, field in enumerate("abc"):
        pairs = [(items[a][field], items[b][field]) for a, b in zip(one, other, strict=True) if a != b]
        shares = [len(a & b) / len(a) for a, b in pairs if a and b]
        assert found[:, at] == pytest.approx([sum(shares), len(shares)])
