import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eges_c import search
from eges_c._native import builds
from eges_c.search import Index, Rounded, all_scores, top_k, top_k_mixed


@pytest.fixture(autouse=True, params=builds.runnable_variants())
def variant(request, monkeypatch):
    monkeypatch.setattr(search, "_kernel", builds.load("eges_c._native.topk", request.param))


@pytest.fixture(params=["whole", "in pieces"])
def pieces(request, monkeypatch):
    if request.param == "in pieces":
        for name, value in {"_THREAD_WORK": 1, "_JOB_WORK": 100_000, "_BLOCK_VALUES": 1000}.items():
            monkeypatch.setattr(search, name, value)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def naive_scores(index, queries):
    vectors = index.vectors.astype(float)
    if index.normalize:
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    scale, bias = 1 if index.scale is None else index.scale, 0 if index.bias is None else index.bias
    return queries @ vectors.T * scale + bias


def naive_top(scores, k, allowed=None, excluded=None):
    rows, best = np.full((len(scores), k), -1), np.full((len(scores), k), -np.inf)
    for q, line in enumerate(scores):
        keep = line > -np.inf
        if allowed is not None:
            keep &= np.isin(np.arange(len(line)), allowed)
        if excluded is not None:
            keep[excluded[1][excluded[0][q] : excluded[0][q + 1]]] = False
        order = np.argsort(-line, kind="stable")
        order = order[keep[order]][:k]
        rows[q, : len(order)], best[q, : len(order)] = order, line[order]
    return rows, best


def filters(n, m):
    rng = np.random.default_rng(n)
    offsets = np.cumsum([0, *rng.integers(20, size=m)])
    return {
        "allowed": np.flatnonzero(rng.random(n) < 0.7),
        "excluded": (offsets, rng.integers(n, size=offsets[-1])),
    }


def assert_exact(index, queries, k, **options):
    """A batch must equal a full sort of the scores that each query gets alone."""
    alone = np.concatenate([all_scores(index, query[None]) for query in queries])
    found = top_k(index, queries, k, workers=3, **options)
    for ours, expected in zip(found, naive_top(alone, k, **options), strict=True):
        assert_array_equal(ours, expected)


@pytest.mark.parametrize(
    ("n", "dims", "m"), [(1, 1, 1), (5, 3, 30), (64, 8, 3), (333, 37, 7), (700, 100, 53)]
)
@pytest.mark.parametrize("normalize", [False, True])
def test_matches_the_naive_search(pieces, n, dims, m, normalize):
    index = Index(normal(n, dims + 3)[:, 1:-2], normal(n, seed=1), normal(n, seed=2), normalize)
    queries = normal(m, dims)
    assert_allclose(all_scores(index, queries), naive_scores(index, queries), atol=1e-4)
    assert_array_equal(
        all_scores(index, queries, allowed=np.arange(0, n, 2)), all_scores(index, queries)[:, ::2]
    )
    assert_exact(index, queries, 10)
    assert_exact(index, queries, 9, **filters(n, m))


@pytest.mark.parametrize("noise", [0, 1e-7, 1e-5, 1e-3])
def test_identical_and_nearly_identical_rows(pieces, noise):
    vectors = normal(3, 24)[np.arange(900) % 3] + noise * normal(900, 24)
    banned = (np.arange(41) * 12, np.tile(np.arange(12), 40))
    assert_exact(Index(vectors, normalize=True), vectors[:40], 5, excluded=banned)
    assert_exact(Index(vectors, bias=np.arange(900) // 400), vectors[:40], 5)


def test_screen_survives_rounding_that_all_goes_one_way():
    vectors = np.ones((2000, 64), np.float32) + np.linspace(0, 0.01, 2000, dtype=np.float32)[:, None] * 1e-2
    vectors[:, 0] = np.linspace(1.5, 1.4999, 2000)
    queries = np.ones((48, 64), np.float32)
    queries[:, 0] = np.linspace(1, 2, 48)
    assert_exact(Index(vectors), queries, 3)


def test_extreme_values():
    vectors, queries = normal(300, 9), normal(30, 9)
    vectors[:200] *= np.logspace(-30, 25, 200, dtype=np.float32)[:, None]
    vectors[[7, 250]], vectors[251, 2], queries[3], queries[4, 0] = 0, np.nan, 0, np.nan
    queries[10:] *= np.logspace(-25, 10, 20, dtype=np.float32)[:, None]
    bias = np.where(np.arange(300) % 7, 0, -np.inf)
    for normalize in (False, True):
        assert_exact(Index(vectors, bias=bias, normalize=normalize), queries, 150)


def test_nothing_to_search():
    assert top_k(Index(normal(0, 4)), normal(20, 4), 2)[0].tolist() == [[-1, -1]] * 20
    assert top_k(Index(normal(5, 4)), normal(1, 4), 1, allowed=np.array([]))[0].tolist() == [[-1]]
    assert top_k(Index(normal(5, 4)), normal(0, 4), 2)[0].shape == (0, 2)
    assert top_k(Index(normal(5, 4)), normal(3, 4), 0)[0].shape == (3, 0)
    assert top_k_mixed(Index(normal(5, 4)), normal(0, 4), [], [0, 0], 1)[0].tolist() == [[-1]]
    assert top_k_mixed(Index(normal(0, 4)), normal(1, 4), [1], [0, 1], 1)[0].tolist() == [[-1]]


@pytest.mark.parametrize("spread", [0.05, 1, 40])
@pytest.mark.parametrize("filtered", [False, True])
def test_mixtures_match_the_naive_ones(pieces, spread, filtered):
    n, groups = 777, np.cumsum([0, 1, 5, 0, 8, 70, 2, 3])
    index, queries = Index(normal(n, 20), bias=normal(n)), spread * normal(groups[-1], 20)
    weights, options = np.exp(normal(groups[-1])), filters(n, 7) if filtered else {}
    terms = naive_scores(index, queries)
    terms += np.log(weights)[:, None]
    mixed = np.array([np.logaddexp.reduce(part, initial=-np.inf) for part in np.split(terms, groups[1:-1])])
    rows, scores = top_k_mixed(index, queries, weights, groups, 15, workers=3, **options)
    expected_rows, expected = naive_top(mixed, 15, **options)
    assert_allclose(scores, expected, atol=1e-3)
    assert_array_equal(rows, expected_rows)
    alone = top_k_mixed(index, queries[1:6], weights[1:6], [0, 5], 15)
    if not filtered:
        assert_array_equal(alone[1][0], scores[1])


@pytest.mark.parametrize(
    "options",
    [
        {"queries": normal(2, 5)},
        {"k": -1},
        {"allowed": np.array([0, 9])},
        {"allowed": np.array([0, 99, 3])},
        {"excluded": ([0, 1], [3])},
        {"excluded": ([0, 5, 1], [3])},
        {"index": Index(normal(9, 4), bias=normal(8))},
    ],
)
def test_refuses_what_the_native_loops_could_not_survive(options):
    with pytest.raises(ValueError):
        top_k(**{"index": Index(normal(9, 4)), "queries": normal(2, 4), "k": 3, **options})


def some_rows(_):
    return top_k(Index(normal(4000, 32)), normal(100, 32), 5, workers=2)[0].tolist()


def test_threads_and_forked_children_get_the_same_answer():
    expected = [some_rows(0)] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(some_rows, range(4))) == expected
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(some_rows, range(4)).get(30) == expected


@pytest.mark.parametrize("dims", [1, 31, 128, 200])
@pytest.mark.parametrize("normalize", [False, True])
def test_skimming_gives_the_bits_of_a_scan(dims, normalize, pieces, monkeypatch):
    monkeypatch.setattr(search, "_SKIM_VALUES", 0)
    # Near ties, twins, and rows that no rounding can bound.
    vectors = normal(30, dims).repeat(100, 0) + normal(3000, dims) * np.float32(1e-3)
    vectors[::7], vectors[1:5] = vectors[0], vectors[1:5] * np.float32([[0], [1e-20], [1e17], [np.nan]])
    bias = np.where(np.arange(3000) % 11, normal(3000) * 0.01, -np.inf)
    rounded = Rounded(vectors[:2900], normalize)
    for _ in range(3):
        rounded.arrays(1)
    rounded = rounded.extended(vectors)
    for scale, shift, options in (
        (None, None, {}),
        (normal(3000) * 0.01 + [1, -1] * 1500, bias, filters(3000, 1)),
    ):
        plain, skimmed = (Index(vectors, scale, shift, normalize, copy) for copy in (None, rounded))
        for query in *normal(5, 1, dims), vectors[:1], np.zeros((1, dims)):
            assert_array_equal(top_k(skimmed, query, 10, **options), top_k(plain, query, 10, **options))
