from dataclasses import replace

import numpy as np
import planted
import pytest

from eges_c import EGES
from eges_c.data.provenance import Provenance


def test_a_field_that_says_nothing_gets_little_attention():
    rng = np.random.default_rng(0)
    side = {item: {"group": item % 10, "noise": int(rng.integers(10))} for item in range(210)}
    attention = EGES(planted.sessions(), side, vector_size=8, epochs=1).train().attention(205)
    assert attention["group"] > 0.9 > 0.1 > attention["noise"]


def train(side, sessions=None):
    return EGES(sessions or planted.sessions(), side, vector_size=8, epochs=1, workers=1).train()


def shop(**columns):
    return {
        item: {"group": item % 10} | {name: value(item) for name, value in columns.items()}
        for item in range(210)
    }


def noise(item):
    return int(np.random.default_rng(item).integers(10))


def weights(model):
    return np.exp(model._snapshot.weights.field_logits)


@pytest.mark.parametrize("filled", [(), (0, 10, 205)])
def test_a_field_without_evidence_gets_little_weight_and_leaves_the_others_alone(filled):
    group, rare = weights(train(shop(rare=lambda item: "x" if item in filled else None)))
    assert rare < 0.05 and group == pytest.approx(weights(train(shop()))[0])


def test_updates_measure_a_field_whose_values_changed():
    model = train(shop(later=lambda item: None))
    for seed, (values, useful) in enumerate(
        [(noise, False), (lambda item: item % 10, True), (noise, False)], 1
    ):
        model.update(planted.sessions(seed=seed), shop(later=values))
        share = model.attention(205)["later"]
        assert share > 0.4 if useful else share < 0.1


@pytest.mark.parametrize("kept_evidence", [True, False])
def test_small_days_do_not_overturn_good_evidence(kept_evidence):
    model = train(shop(noise=noise))
    before = weights(model)
    if not kept_evidence:  # as in format 1
        model._state.served = replace(model._snapshot, provenance=Provenance())
    for day in range(20):
        model.update(np.random.default_rng(day).integers(200, size=(3, 3)))
    assert weights(model) == pytest.approx(before, abs=0.02)
