"""What a field of 384 dimensions costs, and adding items one by one. Arguments: catalogue sizes."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.harness import in_fresh_process, peak_megabytes, planted_sessions, seconds
from eges_c import EGES

DIMENSIONS, GROUPS = 384, 40


def measure(n_items: int, with_vectors: bool) -> str:
    rng, items = np.random.default_rng(0), np.arange(n_items)
    columns = {"item": items, "category": items % GROUPS, "brand": rng.integers(3000, size=n_items)}
    if with_vectors:
        vectors = rng.random((n_items, DIMENSIONS), np.float32)
        vectors.reshape(-1, GROUPS, DIMENSIONS)[:] += rng.random((GROUPS, DIMENSIONS), np.float32)
        columns["text"] = pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS)
    sessions, table = planted_sessions(n_items, 10 * n_items, 10), pa.table(columns)
    before, start = peak_megabytes(), time.perf_counter()
    model = EGES(sessions, table).train()
    spent, peak = time.perf_counter() - start, peak_megabytes() - before

    def add_and_query() -> None:
        key = len(model.catalogue)
        model.add_items({key: {"brand": 7} | ({"text": rng.random(DIMENSIONS)} if with_vectors else {})})
        model.recommend(key)

    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        size = path.stat().st_size / n_items
    for item in range(5):
        model.recommend(item)
    first, later = 1e3 * seconds(add_and_query), 1e3 * seconds(add_and_query, 20)
    return (
        f"{spent:.1f} s, {peak:,.0f} MB beyond the input, {size:,.0f} bytes an item; "
        f"adding and querying an item {first:.0f} ms at first, then {later:.0f} ms"
    )


def main(*sizes: str) -> None:
    for n_items in map(int, sizes or (100_000, 1_000_000)):
        for with_vectors in False, True:
            name = f"{n_items:,} items, {'with' if with_vectors else 'without'} vectors"
            print(f"{name}: {in_fresh_process(measure, n_items, with_vectors)}", flush=True)
