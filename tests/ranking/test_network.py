from dataclasses import replace

import numpy as np
import pytest

from eges_c._native import builds
from eges_c.ranking.network import Examples, Network
from eges_c.tuning import Reranking

N_FEATURES = builds.load("eges_c._native.reranking").FEATURES
TUNING = Reranking(hidden=5)


def random_examples(n_cases, seed=0):
    """The last five candidates are padding, and the last feature never varies."""
    rng = np.random.default_rng(seed)
    cases = rng.normal(size=(n_cases, N_FEATURES + 1, TUNING.sampled)).astype(np.float32)
    cases[:, 0], cases[:, -2] = 1, 3
    cases[:, :-1, -5:], cases[:, -1, -5:] = 0, -1e9
    return Examples(cases, rng.uniform(0.5, 2, n_cases).astype(np.float32), np.arange(n_cases))


def naive_loss(network, weights, output, examples):
    inputs = np.clip(examples.cases[:, :-1].transpose(0, 2, 1).astype(float), *network.ranges)
    units = inputs @ network.standardise.T @ weights.T
    scores = examples.cases[:, -1] + np.maximum(units[..., :-1], 0) @ output[:-1] + units[..., -1]
    return examples.importance @ (np.logaddexp.reduce(scores, 1) - scores[:, 0])


@pytest.mark.parametrize("variant", builds.runnable_variants())
@pytest.mark.parametrize("hidden", [1, 5, Reranking.hidden])
def test_the_gradient_is_that_of_the_loss(hidden, variant, monkeypatch):
    monkeypatch.setenv("EGES_SIMD", variant)
    examples, rng = random_examples(6), np.random.default_rng(1)
    network = Network.blank(examples, replace(TUNING, hidden=hidden), 0)
    network.weights[:, -1] = rng.normal(0, 0.1, N_FEATURES)
    network.output[:, :-1] = rng.normal(0, 0.5, hidden)
    weights, output = network.weights[-1].astype(float), network.output[-1].astype(float)
    loss, *gradients = network.gradient(-1, examples, examples.usable)
    assert loss == pytest.approx(naive_loss(network, weights, output, examples), rel=1e-4)
    for values, gradient in zip((weights, output), gradients, strict=True):
        expected = np.zeros_like(values)
        for place in list(np.ndindex(values.shape))[:: 1 if values is output else 7]:
            for step in 1e-7, -1e-7:
                values[place] += step
                expected[place] += naive_loss(network, weights, output, examples) / (2 * step)
                values[place] -= step
            assert gradient[place] == pytest.approx(expected[place], rel=2e-3, abs=2e-4)


def test_fitting_finds_the_feature_that_tells_and_threads_change_nothing():
    examples, unseen = random_examples(1500), random_examples(300, seed=1)
    for some in examples, unseen:
        some.cases[:, 4, 0] += 2
    blank = Network.blank(examples, TUNING, 0)
    alone, shared = (blank.fitted(examples, TUNING.rate, TUNING, 0, workers) for workers in (1, 2))
    before, after = (naive_loss(n, n.weights[0], n.output[0], unseen) for n in (blank, alone))
    assert after < 0.75 * before
    np.testing.assert_array_equal(alone.weights, shared.weights)
    assert not alone.merged[1][:, -1].any()
