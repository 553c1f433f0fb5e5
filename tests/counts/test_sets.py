"""Events with one time reach the kernel as a set."""

from collections import Counter

import numpy as np
from reference import Random

from eges_c._native.tokens import shuffle_sets
from eges_c.data.corpus import Sequences
from eges_c.data.vocabulary import Vocabulary

TIMES, OFFSETS = np.array([1, 1, 1, 2, 3, 3, 3, 3, 3, 3, 4]), np.array([0, 6, 6, 11])
SETS = [[0, 1, 2], [3], [4, 5], [6, 7, 8, 9], [10]]


def test_the_shuffle_matches_the_twin():
    for seed in range(20):
        random, expected = Random(seed), []
        for members in SETS:
            order = []
            for event in members:
                order.append(event)
                other = random.below(len(order))
                order[-1], order[other] = order[other], order[-1]
            expected += order
        assert shuffle_sets(TIMES, OFFSETS, seed).tolist() == expected


def test_epochs_give_a_set_every_order_and_weights_follow_their_events():
    tokens, weights = np.arange(11), np.arange(1, 12, dtype=np.float32)
    corpus = Sequences(Vocabulary(range(11)), tokens, OFFSETS, times=TIMES, unordered=True, weights=weights)
    chunks = [corpus.chunk(0, 100, 0, epoch) for epoch in range(600)]
    orders = Counter(tuple(chunk.tokens[:3]) for chunk in chunks)
    assert len(orders) == 6 and min(orders.values()) > 70
    np.testing.assert_allclose(chunks[0].strengths ** 2, weights[chunks[0].tokens] / 6, 1e-6)
