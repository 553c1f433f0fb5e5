import pickle
from collections import Counter

import numpy as np
import pytest

from eges_c.graph.item_graph import ItemGraph

# 0 is a hub with a self-loop, 5 is a dead end, and 6 has only edges of weight 0.
EDGES = [(0, 0, 1), (0, 1, 3), (0, 2, 1), (0, 3, 2), (0, 4, 0.5), (0, 5, 1), (0, 6, 0), (6, 0, 0)]
EDGES += [(1, 0, 9), (1, 2, 1), (2, 0, 1), (2, 1, 2), (2, 3, 1), (3, 0, 1), (4, 5, 1), (4, 1, 2)]


def exact_paths(edges, path, length, p, q):
    """Yield each walk that continues `path`, with its probability."""
    weights = {b: weight for a, b, weight in edges if a == path[-1] and weight}
    if len(path) == length or not weights:
        yield path, 1
        return
    if len(path) > 1:
        near = {b for a, b, weight in edges if a == path[-2] and weight}
        weights = {b: w / (p if b == path[-2] else 1 if b in near else q) for b, w in weights.items()}
    for node, weight in weights.items():
        for whole, chance in exact_paths(edges, (*path, node), length, p, q):
            yield whole, chance * weight / sum(weights.values())


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize(
    ("p", "q"), [(1, 1), (0.25, 2), (4, 0.5), (0.1, 0.3), (1e9, 1e8), (1e-9, 1), (1, 1e-9)]
)
def test_walks_follow_the_exact_probabilities(weighted, p, q):
    edges, rounds = EDGES if weighted else [(a, b, float(w > 0)) for a, b, w in EDGES], 10_000
    seen = Counter(map(tuple, ItemGraph.from_edges(edges).walks(rounds, 4, p, q)))
    exact = dict(item for start in range(7) for item in exact_paths(edges, (start,), 4, p, q))
    assert seen.keys() <= exact.keys()
    for path, chance in exact.items():
        assert abs(seen[path] - rounds * chance) <= 5 * (rounds * chance * (1 - chance)) ** 0.5 + 1e-6


@pytest.mark.parametrize("n_nodes", [1, 2, 64, 1025])
def test_each_round_starts_once_from_every_node_in_a_new_order(n_nodes):
    walks = ItemGraph.from_sessions([range(n_nodes)]).walks(2, 1)
    rounds = np.reshape(list(walks), (2, n_nodes))
    assert (np.sort(rounds) == np.arange(n_nodes)).all()
    assert n_nodes < 64 or np.abs(np.corrcoef([*rounds, np.arange(n_nodes)]) - np.eye(3)).max() < 0.4


def test_walks_repeat_whatever_the_chunks_and_are_fresh_each_epoch():
    graph = ItemGraph.from_edges(EDGES)
    walks = graph.walks(30, 6, p=0.5)

    def tokens(size, epoch):
        chunks = [walks.chunk(index, size, 5, epoch) for index in range(walks.n_chunks(size))]
        return walks.vocabulary.keys(np.concatenate([chunk.tokens for chunk in chunks]))

    assert tokens(1, 0) == tokens(500, 0) == [key for walk in walks for key in walk] != tokens(500, 1)
    assert list(pickle.loads(pickle.dumps(walks))) == list(walks) != list(graph.walks(30, 6, p=0.5, seed=2))
    assert dict(zip(walks.vocabulary, walks.counts, strict=True)) == Counter(tokens(500, 0))
    assert walks.fingerprint() != graph.walks(30, 6).fingerprint()


def test_a_pilot_estimates_the_counts_of_a_long_epoch(monkeypatch):
    graph = ItemGraph.from_edges(EDGES)
    exact = graph.walks(20_000).counts
    monkeypatch.setattr("eges_c.graph.walks.PILOT_TOKENS", 200_000)
    np.testing.assert_allclose(graph.walks(20_000).counts, exact, rtol=0.1)


def test_a_dead_end_that_no_walk_reaches_is_not_paired():
    walks = ItemGraph.from_edges([(1, 2, 1), (1, 3, 1e-20), (4, 4, 1)]).walks()
    assert walks.vocabulary.keys(np.flatnonzero(walks.paired(np.ones(4, bool)))) == [1, 2]


def test_node2vec_handles_a_hub_with_100_000_neighbours():
    star = np.column_stack([np.zeros(100_000, int), np.arange(1, 100_001)])
    walks = ItemGraph.from_edges(star, directed=False).walks(1, 3, p=1e-5, q=1)
    paths = walks.chunk(0, 10**6, 0, 0).tokens.reshape(-1, 3)
    assert np.mean(paths[:, 0] == paths[:, 2]) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("name", "value"),
    [("num_walks", 0), ("walk_length", 2.5), ("walk_length", 2**31), ("p", 0), ("q", np.nan), ("seed", None)],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must"):
        ItemGraph.from_edges(EDGES).walks(**{name: value})
