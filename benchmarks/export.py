"""The whole export call, writing included. Arguments: exact|approximate|filters [ITEMS or MODEL ...]"""

import tempfile
import time
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.harness import compare, in_fresh_process, peak_megabytes, planted_sessions, seconds
from eges_c import EGES
from eges_c.search import top_k

SAMPLE = 4096


def train(n_items: int, path: Path) -> None:
    """Save a model of interests with 500 items each, which categories and brands follow and shops do not."""
    import pandas as pd

    rng, ids, n_groups = np.random.default_rng(1), np.arange(n_items), n_items // 500
    fields = {
        "category": ids % n_groups // 10,
        "brand": ids % n_groups * 3 + rng.integers(8, size=n_items),
        "shop": rng.integers(n_items // 200, size=n_items),
    }
    side = pd.DataFrame({"sku": ids} | {name: values.astype(str) for name, values in fields.items()})
    EGES(planted_sessions(n_items, 10 * n_items, 10, n_groups), side, epochs=3, negative=5).train().save(path)


def exact(source: Path, folder: Path) -> None:
    import faiss

    model = EGES.load(source)
    n_items, dims = model.wv.vectors.shape
    unit = model.wv.get_normed_vectors()
    flat, some = faiss.IndexFlatIP(dims), unit[:: -(-(n_items**2) // 2_500_000_000)].copy()
    flat.add(unit)
    peer = seconds(lambda: flat.search(some, 21)) * n_items / len(some)
    time.sleep(0.15)  # the peer's threads spin for a while after their last call
    runs = [("recommend", "t.parquet"), ("similarity", "t.parquet"), ("recommend", "t.csv")]
    for by, name in runs if n_items < 100_000 else runs[:1]:
        ours = seconds(
            lambda by=by, name=name: model.export_neighbors(folder / name, 20, by=by, method="exact")
        )
        compare(f"top 20 of {n_items:,} by {by} to {name}", ours, peer, f"faiss, from {len(some):,} queries,")


def timed_export(source: Path, path: Path, by: str) -> tuple:
    model = EGES.load(source, mmap=True)
    start = time.perf_counter()
    report = model.export_neighbors(path, 50, by=by, method="approximate")
    return time.perf_counter() - start, peak_megabytes(), report


def scores_in(path: Path, keys: list) -> Counter:
    query = "SELECT item, score FROM read_parquet(?) WHERE item IN (SELECT unnest(?))"
    return Counter(duckdb.execute(query, [str(path), keys]).fetchall())


def approximate(source: Path, folder: Path) -> None:
    """Check the file on a sample of its own. Comparing scores lets any of several tied neighbours count."""
    model = EGES.load(source, mmap=True)
    n_items, scorer = len(model.wv), model._snapshot.scorer
    rows = np.random.default_rng(7).choice(n_items, SAMPLE, replace=False).astype(np.int32)
    keys = model.wv.vocabulary.keys(rows)
    peer = seconds(lambda: top_k(scorer.index, scorer.queries(rows), 50)) * n_items / SAMPLE
    for by in "recommend", "similarity":
        ours, megabytes, report = in_fresh_process(timed_export, source, folder / "t.parquet", by)
        model.export_neighbors(folder / "exact.parquet", 50, by=by, items=keys, method="exact")
        found, truth = (scores_in(folder / name, keys) for name in ("t.parquet", "exact.parquet"))
        compare(f"top 50 of {n_items:,} by {by}", ours, peer, f"exact search, from {SAMPLE:,} queries,")
        print(f"  {report}; the file's: {(found & truth).total() / truth.total():.3f}; {megabytes:,.0f} MB")


def filters(source: Path, folder: Path) -> None:
    model = EGES.load(source)

    def export(**options: str) -> float:
        return seconds(lambda: model.export_neighbors(folder / "t.parquet", 20, **options))

    export(items=model.wv.vocabulary.keys([0]))  # imports DuckDB
    plain = export()
    for field in model.catalogue.side.fields:
        for side in "same", "different":
            compare(
                f"{len(model.wv):,} items, {side}={field.name}", export(**{side: field.name}), plain, "all"
            )


def main(kind: str = "exact", *sources: str) -> None:
    defaults = {"exact": ["30000", "200000"], "approximate": ["1000000"], "filters": ["30000"]}
    for source in sources or defaults[kind]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.eges") if source.isdigit() else Path(source)
            if source.isdigit():
                in_fresh_process(train, int(source), path)
            {"exact": exact, "approximate": approximate, "filters": filters}[kind](path, Path(folder))
