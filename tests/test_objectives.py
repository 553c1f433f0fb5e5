"""What the kernel needs from every objective."""

import pytest

from eges_c._native import builds
from eges_c.objectives import Cbow, Cosine, Dot, Load
from eges_c.tuning import Learning, Scoring


@pytest.mark.parametrize("top_share", [1e-6, 0.01, 0.5])
@pytest.mark.parametrize("negative", [1, 5, 200])
@pytest.mark.parametrize("kind", [Cosine, Dot, Cbow])
def test_a_tile_has_centres_and_a_pool_in_fours(kind, negative, top_share):
    shape = kind(Learning(), Scoring()).tile_shape(Load(0.025, negative, 6, top_share, 5000))
    assert shape.centres >= 1 and shape.most_pairs >= 1 and shape.pool % 4 == 0 < shape.pool
    assert hasattr(builds.load("eges_c._train"), kind.__name__)


@pytest.mark.parametrize("kind", [Dot, Cbow])
def test_sgd_takes_smaller_tiles_under_more_load(kind):
    objective, usual = kind(Learning(), Scoring()), Load(0.025, 5, 6, 1e-4, 5000)
    for heavier in usual._replace(alpha=1), usual._replace(top_share=0.5):
        assert objective.tile_shape(heavier).centres < objective.tile_shape(usual).centres
