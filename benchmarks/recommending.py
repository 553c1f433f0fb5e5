"""`recommend` and loading, beside gensim and NumPy. Arguments: catalogue sizes."""

import tempfile
from functools import partial

import numpy as np
from gensim.models import KeyedVectors

from benchmarks.harness import compare, planted_sessions, seconds
from eges_c import EGES


def measure(n_items: int, folder: str) -> None:
    sessions = np.concatenate([planted_sessions(n_items, 100_000, 10), np.arange(n_items).reshape(-1, 10)])
    model = EGES([[f"sku{item}" for item in row] for row in sessions.tolist()], epochs=1, negative=5).train()
    peer, keys, repeats = model.wv.to_gensim(), model.wv.index_to_key, max(5, min(300, 10**7 // n_items))
    theirs = seconds(partial(peer.most_similar, keys[7]), repeats)
    for name, history in ("one item", keys[7:8]), ("50 items", keys[:50]):
        compare(
            f"{n_items:,}: recommend, {name}",
            seconds(partial(model.recommend, history), repeats),
            theirs,
            "gensim",
        )
    rules = model.rules(candidates=np.random.default_rng(0).permutation(keys)[: n_items * 3 // 4].tolist())
    for history in keys[7:8], keys[:50]:
        calls = [partial(model.recommend, history, rules=given) for given in (rules, None)]
        stocked, free = np.median([[seconds(call, 5) for call in calls] for _ in range(repeats // 5)], 0)
        compare(f"{n_items:,}: {len(history)} item(s), three quarters in stock", stocked, free, "no rules")
    some = keys[: min(2000, 10**8 // n_items)]
    queries, items = model.query_vectors(some), model.item_vectors()
    theirs = seconds(lambda: np.argpartition(queries @ items.T, -10)[:, -10:], 3)
    compare(f"{n_items:,}: recommend_many", seconds(partial(model.recommend_many, some), 3), theirs, "NumPy")
    model.save(f"{folder}/ours")
    peer.save(f"{folder}/theirs", sep_limit=0)
    theirs = seconds(lambda: KeyedVectors.load(f"{folder}/theirs", mmap="r").most_similar(keys[7]), 3)
    ours = seconds(lambda: EGES.load(f"{folder}/ours", mmap=True).recommend(keys[7]), 3)
    compare(f"{n_items:,}: map and first query", ours, theirs, "gensim")


def main(*sizes: str) -> None:
    for n_items in map(int, sizes or (1000, 30_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            measure(n_items, folder)
