"""Generated shops whose right answers are known. Item i belongs to group i % groups."""

import numpy as np


def sessions(n_items=200, groups=10, count=3000, length=6, seed=0):
    rng = np.random.default_rng(seed)
    popularity = 1 / np.arange(2, n_items // groups + 2)
    ranks = rng.choice(len(popularity), (count, length), p=popularity / popularity.sum())
    return (ranks * groups + rng.integers(groups, size=(count, 1))).tolist()


def side_info(items, groups=10):
    return {item: {"group": f"g{item % groups}", "tags": [f"t{item % groups}", "all"]} for item in items}


def purity(ranking, key, groups=10):
    """The share of a ranking that is in the key's group."""
    return np.mean([other % groups == key % groups for other, _ in ranking])
