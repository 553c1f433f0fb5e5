"""One generated run at the size of the paper's Taobao set. Arguments: [SCALE [OBJECTIVE]]"""

import tempfile
import time

import numpy as np
import pyarrow as pa

from benchmarks.harness import peak_megabytes
from eges_c import EGES, ItemGraph, read_items

GROUPS = 2000
FIELD_SIZES = [2, 5, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 50_000, 100_000]


def edges(n_items: int, n_edges: int, rng: np.random.Generator) -> np.ndarray:
    """Link items to popular ones in their group; item i is in group i % GROUPS."""
    sources = rng.integers(n_items, size=n_edges, dtype=np.int32)
    ranks = (rng.random(n_edges, np.float32) ** 2 * (n_items // GROUPS - 1)).astype(np.int32)
    return np.column_stack([sources, ranks * GROUPS + sources % GROUPS])


def products(n_items: int, rng: np.random.Generator) -> pa.Table:
    """Each group uses a few values of each field."""
    ids, columns = np.arange(n_items, dtype=np.int32), {}
    for size in FIELD_SIZES:
        spread = size // GROUPS + 2
        columns[f"of_{size}"] = (
            ids % GROUPS * spread + rng.integers(spread, size=n_items, dtype=np.int32)
        ) % size
    return pa.table({"item": ids} | columns)


def main(scale: str = "1", objective: str = "cosine") -> None:
    n_items, n_edges = int(2_600_000 * float(scale)), int(45_000_000 * float(scale))
    rng, clock = np.random.default_rng(0), [time.perf_counter()]

    def done(stage: str) -> None:
        clock.append(time.perf_counter())
        print(
            f"{stage:24} {clock[-1] - clock[-2]:7.1f} s   peak {peak_megabytes() / 1e3:5.2f} GB", flush=True
        )

    graph = ItemGraph.from_edges(edges(n_items, n_edges, rng))
    done("generate, build graph")
    side = read_items(products(n_items, rng))
    done("side information")
    model = EGES(graph.walks(num_walks=20, walk_length=10), side, vector_size=160, objective=objective)
    done("constructor")
    model.train()
    done(f"train, {model.settings.epochs} epoch")
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.eges")
        done("save")
    keys = rng.integers(n_items, size=100).tolist()
    rankings = zip(keys, model.recommend_many(keys), strict=True)
    purity = np.mean([other % GROUPS == key % GROUPS for key, ranking in rankings for other, _ in ranking])
    print(f"{purity:.1%} of recommendations are in the query's planted group")
