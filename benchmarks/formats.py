"""Saving and loading vectors beside gensim. Arguments: [VECTORS] [DIMENSIONS]"""

import tempfile
from functools import partial

import gensim

from benchmarks.harness import compare, seconds
from benchmarks.queries import catalogue
from eges_c.vectors.keyed_vectors import KeyedVectors


def main(n_vectors: str = "30000", dims: str = "128") -> None:
    ours = KeyedVectors(int(dims))
    counts = {"count": range(int(n_vectors), 0, -1)}
    ours.add_vectors(
        [f"sku-{row}" for row in range(int(n_vectors))], catalogue(int(n_vectors), int(dims)), counts
    )
    tables = ours, ours.to_gensim()
    with tempfile.TemporaryDirectory() as folder:
        for name, binary, repeats in ("binary", True, 5), ("text", False, 1):
            for method in "save_word2vec_format", "load_word2vec_format":
                calls = [
                    partial(getattr(table, method), f"{folder}/{name}", binary=binary) for table in tables
                ]
                compare(f"{method}, {name}", *(seconds(call, repeats) for call in calls), "gensim")
        times = []
        for kind, table in zip((KeyedVectors, gensim.models.KeyedVectors), tables, strict=True):
            table.save(f"{folder}/own")
            times.append(
                seconds(lambda kind=kind: kind.load(f"{folder}/own", mmap="r").most_similar("sku-7"), 3)
            )
        compare("mapped load and a first query", *times, "gensim")
