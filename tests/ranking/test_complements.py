import numpy as np

from eges_c.ranking.complements import crowding
from eges_c.ranking.method import Similarity
from eges_c.search import Index
from eges_c.tuning import Scoring


def test_an_item_that_is_in_every_list_is_held_back_and_the_others_are_not():
    vectors, bias = (
        np.random.default_rng(0).normal(size=(1000, 16)).astype(np.float32),
        np.zeros(1000, np.float32),
    )
    bias[:3], rows = 2, np.arange(1000, dtype=np.int32)
    method = Similarity(Index(vectors, bias=bias, normalize=True), np.ones(1000, np.bool_), 1)
    extra, unit = crowding(method, rows, 1000, Scoring()), method.queries(rows)
    assert extra[:3].all() and not extra[3:].any()
    cosines = unit @ unit.T - 9 * np.eye(1000)
    shares = [np.bincount(np.argsort(-cosines - b)[:, :10].ravel())[:3] / 1000 for b in (bias, bias - extra)]
    assert shares[0].min() > 0.8 and 0.03 < shares[1].min() < shares[1].max() < 0.15
