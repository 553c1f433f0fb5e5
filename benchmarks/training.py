"""Training. Argument: shapes (beside gensim), threads, walks, constructor or growth."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import compare, in_fresh_process, peak_megabytes, planted_sessions, seconds
from eges_c import EGES, ItemGraph

SETTINGS = {"window": 5, "negative": 5, "sample": 0, "min_count": 1, "workers": 2, "epochs": 1}
# items, dimensions, session length
SHAPES = [(30_000, 128, 10), (1_000_000, 128, 10), (1000, 128, 10)]
SHAPES += [(30_000, 128, 2), (30_000, 128, 100), (30_000, 32, 10), (30_000, 512, 10)]


def fields(n_items: int, sizes: list[int], listed: int = 0) -> dict[int, tuple]:
    """Give each item a value in fields of these sizes, and perhaps a list of words."""
    rng = np.random.default_rng(0)
    values = rng.integers(sizes, size=(n_items, len(sizes))).tolist()
    words = rng.integers(5000, size=(n_items, listed)).tolist()
    return {item: (*values[item], *[words[item]] * bool(listed)) for item in range(n_items)}


def our_rate(sentences, side_info=None, repeats: int = 1, **options) -> float:
    """Return millions of tokens a second, from `train()` to the served vectors."""
    models = [EGES(sentences, side_info, ranking="vectors", **SETTINGS | options) for _ in range(repeats)]
    n_tokens = getattr(sentences, "n_tokens", None) or sentences.size
    return n_tokens * models[0].settings.epochs / seconds(lambda: models.pop().train(), repeats) / 1e6


def gensim_rate(sessions: np.ndarray, size: int) -> float:
    from gensim.models import Word2Vec

    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := str(Path(folder) / "sessions.txt"), sessions, fmt="%d")
        model = Word2Vec(sg=1, vector_size=size, **SETTINGS)
        model.build_vocab(corpus_file=path)
        spent = seconds(lambda: model.train(corpus_file=path, total_words=sessions.size, epochs=1))
    return sessions.size / spent / 1e6


def shapes() -> None:
    print("Times gensim's tokens a second: dot and cosine, with no fields and with three")
    for n_items, size, length in SHAPES:
        sessions, side = (
            planted_sessions(n_items, max(10**6, 4 * n_items), length),
            fields(n_items, [100, 3000, 10_000]),
        )
        theirs = gensim_rate(sessions, size)
        ours = [
            our_rate(sessions, info, vector_size=size, objective=objective, epochs=2) / theirs
            for info in (None, side)
            for objective in ("dot", "cosine")
        ]
        print(
            f"{n_items:,} items, {size} dimensions, length {length}: {np.round(ours, 1)}  ({theirs:.2f} M/s)"
        )
    sessions = planted_sessions(30_000, 1_000_000, 10)
    for name, side in ("12 fields", fields(30_000, [1000] * 12)), ("a list of 50", fields(30_000, [], 50)):
        print(name, [f"{our_rate(sessions, side, objective=o):.2f} M/s" for o in ("dot", "cosine")])


def threads() -> None:
    sessions = planted_sessions(30_000, 3_000_000, 10)
    for name, side in ("no fields", None), ("a field of two values", fields(30_000, [2])):
        for objective in "dot", "cosine":
            one, two = (our_rate(sessions, side, 3, objective=objective, workers=n) for n in (1, 2))
            print(f"{name}, {objective}: {one:.2f} M/s on one worker, {two:.2f} on two, {two / one:.2f}x")
    used = [seconds_of_cpu(partial(our_rate, sessions, side, workers=n)) for n in (1, 64)]
    print(f"64 workers take {used[1] / used[0]:.2f} times the CPU time of one")


def seconds_of_cpu(call) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def walks() -> None:
    graph = ItemGraph.from_sessions(planted_sessions(30_000, 1_000_000, 10))
    for name, q in ("first-order", 1), ("node2vec", 2):
        lazy = graph.walks(num_walks=10, p=1 / q**2, q=q)
        ratio = our_rate(lazy, repeats=3) / our_rate(EGES(list(lazy))._training_set.corpus, repeats=3)
        print(f"{name} walks: {ratio:.2f} of the speed from stored sequences")


def constructor() -> None:
    from gensim.models import Word2Vec

    for n_items, length in (1000, 200), (30_000, 10), (1_000_000, 10):
        lists = [[f"sku{item}" for item in row] for row in planted_sessions(n_items, 10**6, length).tolist()]
        theirs = seconds(lambda lists=lists: Word2Vec(vector_size=128, min_count=1).build_vocab(lists))
        compare(f"{n_items:,} items: constructor", seconds(partial(EGES, lists), 3), theirs, "build_vocab")


def _footprint(n_items: int) -> str:
    sessions, side = planted_sessions(n_items, 10 * n_items, 10), fields(n_items, [100, 3000, 10_000])
    before, models = peak_megabytes(), []
    spent = seconds(lambda: models.append(EGES(sessions, side, ranking="vectors", **SETTINGS).train()))
    snapshot = models[0]._snapshot
    vectors = (len(snapshot.weights.table) + len(snapshot.vectors)) * 128 * 4
    needed = (vectors + 4 * sessions.size) / 1e6
    return f"{n_items:,} items: {spent:.1f} s, {peak_megabytes() - before:.0f} MB for {needed:.0f} MB of data"


def growth() -> None:
    """The data are the weights' and served vectors' floats, and 4 bytes a token."""
    for n_items in 100_000, 1_000_000:
        print(in_fresh_process(_footprint, n_items))


def main(*parts: str) -> None:
    known = {part.__name__: part for part in (shapes, threads, walks, constructor, growth)}
    for name in parts or known:
        known[name]()
