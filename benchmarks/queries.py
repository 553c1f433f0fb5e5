"""Queries beside gensim, NumPy and faiss. Arguments: [single|batch] [DIMENSIONS] [ITEMS ...]"""

import time

import numpy as np

from benchmarks.harness import compare, seconds
from eges_c.search import Index, top_k, top_k_mixed


def catalogue(n_items: int, dims: int) -> np.ndarray:
    """Return unit vectors in 200 clusters."""
    rng = np.random.default_rng(0)
    vectors = rng.random((n_items, dims), np.float32) - 0.5
    vectors += (rng.random((200, dims), np.float32) - 0.5)[rng.integers(200, size=n_items)]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def settled(call, repeats: int = 1) -> float:
    time.sleep(0.15)  # a peer's BLAS threads spin for a while after their last call
    return seconds(call, repeats)


def single(n_items: int, dims: int) -> None:
    from eges_c.vectors.keyed_vectors import KeyedVectors

    vectors, repeats = catalogue(n_items, dims), max(9, min(500, 4_000_000 // n_items))
    ours = KeyedVectors(dims)
    ours.add_vectors([f"sku-{row}" for row in range(n_items)], vectors)
    theirs = ours.to_gensim()
    peer = settled(lambda: theirs.most_similar("sku-7"), repeats)
    index = Index(vectors, np.full(n_items, 10, np.float32), vectors[:, 0].copy())
    seen, weights = (np.array([0, 1]), np.array([7], np.int32)), np.full(8, 1 / 8, np.float32)
    calls = {
        "most_similar": lambda: ours.most_similar("sku-7"),
        "top_k": lambda: top_k(index, vectors[7:8], 10, excluded=seen),
        "mixture of 5": lambda: top_k_mixed(index, vectors[:5], weights[:5], np.array([0, 5]), 10),
        "mixture of 8": lambda: top_k_mixed(index, vectors[:8], weights, np.array([0, 8]), 10),
    }
    for name, call in calls.items():
        compare(f"{name}, {n_items:,} items", settled(call, repeats), peer, "gensim most_similar")


def batch(n_items: int, dims: int) -> None:
    import faiss

    vectors = catalogue(n_items, dims)
    flat = faiss.IndexFlatIP(dims)
    flat.add(vectors)
    queries = vectors[: 900_000_000 // n_items]
    some, repeats = queries[: min(1000, 60_000_000 // n_items)], 5 if n_items < 10_000 else 1
    twins = vectors[np.where(np.arange(n_items) % 6, np.arange(n_items) % 7, np.arange(n_items))]
    peer = settled(lambda: flat.search(queries, 20), repeats)
    for name, table in {"": vectors, ", 5 in 6 copies": twins}.items():
        ours = settled(
            lambda table=table: top_k(Index(table, normalize=True), table[: len(queries)], 20), repeats
        )
        compare(f"top 20 of {n_items:,} for {len(queries):,}{name}", ours, peer, "faiss")
    peer = settled(lambda: np.argpartition(some @ vectors.T, -10, axis=1)[:, -10:], 3)
    ours = settled(lambda: top_k(Index(vectors), some, 10), 3)
    compare(f"top 10 of {n_items:,} for {len(some):,}", ours, peer, "NumPy")


def main(kind: str = "single", dims: str = "128", *sizes: str) -> None:
    defaults = {"single": [100, 1000, 10_000, 30_000, 100_000, 1_000_000], "batch": [3000, 30_000, 200_000]}
    for n_items in map(int, sizes or defaults[kind]):
        {"single": single, "batch": batch}[kind](n_items, int(dims))
