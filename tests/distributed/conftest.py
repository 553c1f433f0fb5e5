from contextlib import nullcontext

import numpy as np
import pytest

from eges_c import EGES

N_ITEMS, N_GROUPS = 600, 20


@pytest.fixture(scope="session")
def sessions():
    """Item i is in group i % N_GROUPS, and a session keeps to one group."""
    rng = np.random.default_rng(0)
    return rng.integers(N_ITEMS // N_GROUPS, size=(2000, 6)) * N_GROUPS + rng.integers(
        N_GROUPS, size=(2000, 1)
    )


@pytest.fixture(scope="session")
def untrained(sessions):
    """Makes models whose changes are too large for Ray to pass inline, so they use the object store."""
    side = {item: {"shelf": item % 5, "tags": [item % 2, 2 + item % 3]} for item in range(N_ITEMS)}

    def make(sentences=sessions, **options):
        defaults = {"vector_size": 160, "epochs": 3, "negative": 5, "workers": 1, "progress": False}
        return EGES(sentences, side, **defaults | options)

    return make


@pytest.fixture(scope="session")
def trainer_of():
    """Gives the trainer that a backend would get, with its starting weights."""

    def capture(model):
        seen = []
        model.train(backend=lambda trainer: seen.append(trainer) or nullcontext(lambda s: (len([*s]), 1)))
        return seen[0].using(seen[0].weights.copy(), seen[0].config, 1)

    return capture


@pytest.fixture(scope="session")
def assert_same():
    def check(model, expected):
        np.testing.assert_array_equal(model._snapshot.weights.table, expected._snapshot.weights.table)
        assert model.losses == pytest.approx(expected.losses, rel=1e-12)

    return check


@pytest.fixture(scope="session")
def purity():
    """The share of nearest neighbours that are in the item's own group."""
    return lambda model: np.mean(
        [(near - item) % N_GROUPS == 0 for item in range(100) for near, _ in model.wv.most_similar(item)]
    )
