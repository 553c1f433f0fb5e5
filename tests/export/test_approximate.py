import subprocess
import sys
from collections import Counter
from functools import cache

import numpy as np
import pyarrow.parquet as pq
import pytest

from eges_c import EGES
from eges_c.export import approximate, neighbors

pytest.importorskip("faiss")
N, K = 6000, 10


@cache
def shop():
    """Return a model with 60 loose interests, whose last 2,000 items are cold copies of ten vectors."""
    rng = np.random.default_rng(0)
    sessions = (rng.random((8000, 8)) ** 2 * 66).astype(int) * 60 + rng.integers(60, size=(8000, 1))
    side = {i: {"category": f"c{i % 10}", "maker": f"m{i % 997}" if i < 4000 else None} for i in range(N)}
    return EGES(sessions, side, vector_size=16, epochs=3, negative=3, workers=1).train()


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    for name, value in {"GROUP": 64, "PROBES": 2000, "BATCH": 2500}.items():
        monkeypatch.setattr(approximate, name, value)


def exported(folder, **options):
    report = shop().export_neighbors(folder / "t.parquet", K, **options)
    table = pq.read_table(folder / "t.parquet")
    return report, *(table[name].to_pylist() for name in ("item", "neighbor", "score"))


def recall_of(found, exact):
    """Compare scores, so that any of several tied neighbours will do."""
    found, exact = (Counter(zip(items, scores, strict=True)) for _, items, _, scores in (found, exact))
    return (found & exact).total() / exact.total()


@pytest.mark.parametrize("by", ["recommend", "similarity"])
@pytest.mark.parametrize("target", [0.8, 0.97])
def test_the_file_has_the_reported_recall(tmp_path, by, target):
    found = exported(tmp_path, by=by, method="approximate", recall=target)
    recall = recall_of(found, exported(tmp_path, by=by))
    assert found[0].method == "approximate"
    assert target <= recall < 1
    assert found[0].recall == pytest.approx(recall, abs=0.015)
    assert Counter(found[1]) == dict.fromkeys(range(N), K)


@pytest.mark.parametrize(
    ("filters", "passes"),
    [
        ({"different": "category"}, lambda item, other: item % 10 != other % 10),
        ({"same": "category"}, lambda item, other: item % 10 == other % 10 and item != other),
        ({"same": "maker"}, lambda item, other: item % 997 == other % 997 and item != other),
        ({"candidates": range(0, N, 7)}, lambda item, other: other % 7 == 0 and item != other),
    ],
    ids=["different", "same", "same of many", "candidates"],
)
def test_filters_hold_and_starve_no_list(tmp_path, filters, passes):
    found = exported(tmp_path, method="approximate", recall=0.1, **filters)
    assert found[0].method == "approximate"
    assert Counter(found[1]) == Counter(exported(tmp_path, **filters)[1])
    assert all(map(passes, found[1], found[2]))


def test_search_is_exact_where_shortlists_would_be_too_long(tmp_path, monkeypatch):
    monkeypatch.setattr(approximate, "GROUP", N)
    assert exported(tmp_path, by="similarity", method="approximate") == exported(tmp_path, by="similarity")


def test_auto_goes_by_the_work_and_needs_no_faiss(tmp_path, monkeypatch):
    monkeypatch.setattr(neighbors, "EXACT_PAIRS", N * N // 2)
    assert exported(tmp_path)[0].method == "approximate"
    assert exported(tmp_path, same="category")[0].method == "exact"
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert exported(tmp_path)[0].method == "exact"
    with pytest.raises(ImportError, match=r"eges-c\[faiss\]"):
        exported(tmp_path, method="approximate")


FORKING = """
import os, signal, sys
from eges_c import EGES
model = EGES.load(sys.argv[1], mmap=True)
model.export_neighbors(sys.argv[2], 5, method="approximate")
if not os.fork():
    signal.alarm(30)
    print(model.export_neighbors(sys.argv[2], 5, method="approximate").rows)
else:
    os.wait()
"""


def test_a_forked_child_exports_too(tmp_path):
    shop().save(tmp_path / "m.eges")
    command = [sys.executable, "-c", FORKING, tmp_path / "m.eges", tmp_path / "t.csv"]
    assert subprocess.check_output(command, text=True).split() == [str(5 * N)]
