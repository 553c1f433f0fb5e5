import numpy as np
import pytest

from eges_c._native.alias import build_alias


@pytest.mark.parametrize("scale", [1, 1e-200, 1e308])
def test_tables_give_each_weight_its_share(scale):
    rng, offsets = np.random.default_rng(0), np.array([0, 0, 1, 4, 4, 3000])
    weights = rng.random(3000) ** 8
    weights[2::5] = 0
    accept, alias = build_alias(weights * scale, offsets)
    for part in slice(0, 1), slice(1, 4), slice(4, 3000):
        size = part.stop - part.start
        shares = accept[part] + np.bincount(alias[part], 1 - accept[part].astype(float), size)
        np.testing.assert_allclose(shares / size, weights[part] / weights[part].sum(), rtol=1e-5)


@pytest.mark.parametrize("weights", [[0, 0], [1, -1], [1, np.nan], [1, np.inf], [1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weights"):
        build_alias(np.float64(weights), np.array([0, 2]))
