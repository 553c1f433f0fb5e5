"""The start from counted partners, against a twin with dense matrices."""

import numpy as np
import planted
import pytest

from eges_c import EGES
from eges_c._native import builds
from eges_c._util.ragged import Ragged
from eges_c.data.weights import Weights
from eges_c.settings import Settings
from eges_c.tables.side_info import as_side_info
from eges_c.training.smoothing import smooth
from eges_c.tuning import Smoothing

N = 90


def twin(items, counts, holds, fields, tuning):
    degrees = counts.sum(1) + 1e-3
    pulls = counts * degrees**-tuning.damping
    pulls /= np.maximum(pulls.sum(1, keepdims=True), 1e-30)
    by_value = holds / (holds @ (fields[:, None] == fields)).clip(1)
    by_value *= tuning.values_share / by_value.sum(1, keepdims=True).clip(1)
    averaging, reached = holds.T / (holds.sum(0)[:, None] + 1), np.sqrt(degrees).cumsum()
    sample = reached.searchsorted((np.arange(tuning.sampled) + 0.5) / tuning.sampled * reached[-1])
    for _ in range(tuning.steps):
        means = tuning.own_share * items + pulls @ items + by_value @ averaging @ items
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        gram = means[sample].T @ means[sample] + tuning.ridge * tuning.sampled / 32 * np.eye(32)
        items = means @ np.linalg.inv(np.linalg.cholesky(gram)).T
        items /= np.linalg.norm(items, axis=1, keepdims=True)
    return np.vstack([items, tuning.value_scale * averaging @ items])


@pytest.mark.parametrize("variant", builds.runnable_variants())
def test_smoothing_matches_the_twin(variant, monkeypatch):
    monkeypatch.setenv("EGES_SIMD", variant)
    monkeypatch.setattr("eges_c.training.smoothing.JOB", 8)
    rng, side = np.random.default_rng(0), as_side_info(planted.side_info(range(N)))
    counts = rng.random((N, N)) * (rng.random((N, N)) < np.linspace(0, 1, N)[:, None])
    partners = Ragged(np.append(0, (counts > 0).sum(1).cumsum()), counts.nonzero()[1].astype(np.int32))
    weights, holds = Weights(side, Settings(vector_size=20)), np.zeros((N, side.n_values))
    weights.randomise(1)
    holds[side.held.owners, side.codes] = 1
    expected = twin(weights.table[:N, :32].astype(float), counts, holds, side.field_of, Smoothing())
    smooth(weights, partners, counts[counts > 0].astype(np.float32), Smoothing(), 1)
    np.testing.assert_allclose(weights.table[:-1, :32], expected, atol=2e-3)
    assert not weights.table[:, weights.n_learned : 32].any()


def test_a_default_run_knows_the_groups_before_its_first_epoch():
    class Early:
        def on_train_begin(self, model):
            purities.append(np.mean([planted.purity(model.wv.most_similar(i), i) for i in range(100)]))

    purities, sessions = [], planted.sessions(1000, 10, 5000)
    for ranking in "learned", "vectors":
        EGES(sessions, vector_size=16, epochs=1, ranking=ranking, callbacks=[Early()]).train()
    assert purities[0] > 0.9 and purities[1] < 0.3
