import pickle
from collections import defaultdict
from functools import cache

import numpy as np
import pyarrow.parquet as pq
import pytest

from eges_c import EGES
from eges_c.export import neighbors

N = 700


@cache
def attributes():
    """Return fields of every shape: coarse, gappy, list-valued, and with a value for every two items."""
    rng = np.random.default_rng(0)
    return {
        f"sku-{i}": {
            "category": "big" if i % 10 < 8 else f"c{i % 10}",
            "brand": None if i % 7 == 0 or i >= 600 else f"b{i % 13}",
            "tags": [f"t{tag}" for tag in rng.choice(9, i % 4 * (i < 600), replace=False)],
            "family": f"f{i // 2}" if i < 600 else None,
        }
        for i in range(N)
    }


@cache
def shop(objective="cosine"):
    """Return a model whose last 200 items are cold, and whose last 100 are mostly twins."""
    rng = np.random.default_rng(1)
    sessions = rng.integers(50, size=(1500, 6)) * 10 + rng.integers(10, size=(1500, 1))
    sentences = [[f"sku-{i}" for i in session] for session in sessions]
    return EGES(sentences, attributes(), vector_size=16, epochs=2, negative=3, objective=objective).train()


def lists_in(path):
    lists = defaultdict(list)
    for item, neighbor, rank, score in zip(*pq.read_table(path).to_pydict().values(), strict=True):
        lists[item].append((neighbor, score))
        assert rank == len(lists[item])
    return lists


@pytest.fixture
def path(tmp_path):
    return tmp_path / "i2i.parquet"


@pytest.mark.parametrize("objective", ["cosine", "dot"])
@pytest.mark.parametrize("by", ["recommend", "similarity"])
def test_export_equals_single_queries(path, monkeypatch, objective, by):
    monkeypatch.setattr(neighbors, "PLAIN_GROUP", 300)
    model = shop(objective)
    report = model.export_neighbors(path, 12, by=by)
    query = model.recommend if by == "recommend" else model.wv.most_similar
    assert list(lists_in(path).items()) == [(key, query(key, topn=12)) for key in model.wv.index_to_key]
    assert report == neighbors.ExportReport(items=N, rows=12 * N, short=0, method="exact", recall=1)
    assert str(report) == "8,400 rows for 700 items (exact)"


def test_given_items_candidates_and_where(path):
    model, stock = shop(), [f"sku-{i}" for i in range(0, N, 3)] + ["sold long ago"]
    items = ["sku-9", "sku-650", "sku-9", "sku-3"]
    model.export_neighbors(path, 5, items=iter(items), candidates=iter(stock), where={"category": "c9"})
    expected = {key: model.recommend(key, 5, candidates=stock, where={"category": "c9"}) for key in items}
    assert list(lists_in(path).items()) == list(expected.items())


@cache
def sharing(field):
    cells = [values[field] for values in attributes().values()]
    sets = [set(cell) if isinstance(cell, list) else {cell} - {None} for cell in cells]
    return np.array([[not one.isdisjoint(other) for other in sets] for one in sets])


def naive_lists(model, topn, same=(), different=(), candidates=None):
    passes = np.logical_and.reduce([*map(sharing, same), *(~sharing(field) for field in different)])
    keys = np.array(list(attributes()), object)
    if candidates is not None:
        passes &= np.isin(keys, candidates)
    lists = {
        key: model.recommend(key, topn, candidates=keys[row].tolist())
        for key, row in zip(keys, passes, strict=True)
    }
    return {key: found for key, found in lists.items() if found}


FILTERS = [
    *({side: [field]} for side in ("same", "different") for field in ("category", "brand", "tags", "family")),
    {"same": ["category", "tags"], "different": ["brand", "family"]},
    {"different": ["category"], "candidates": [f"sku-{i}" for i in range(0, N, 4)]},
]


@pytest.mark.parametrize("filters", FILTERS, ids=lambda filters: str(filters)[:40])
def test_same_and_different_equal_a_candidate_list_for_each_item(path, monkeypatch, filters):
    monkeypatch.setattr(neighbors, "FILTERED_GROUP", 30)
    expected = naive_lists(shop(), 10, **filters)
    report = shop().export_neighbors(path, 10, **filters)
    assert lists_in(path) == expected
    assert report.short == N - sum(len(found) == 10 for found in expected.values())
    assert report.rows == sum(map(len, expected.values()))


def test_topn_beyond_the_catalogue_lists_everything_else_in_bounded_blocks(path, monkeypatch):
    monkeypatch.setattr(neighbors, "BLOCK_PAIRS", 5000)
    sizes = []

    def backend(searcher, blocks):
        for block in blocks:
            sizes.append(sum(map(len, block)) * searcher.selector.topn)
            yield searcher(block)

    report = shop().export_neighbors(path, 10**12, items=list(attributes())[:50], backend=backend)
    assert (report.rows, report.short) == (50 * (N - 1), 50)
    assert max(sizes) <= 5000


def test_searcher_and_blocks_survive_pickling(path, tmp_path):
    def backend(searcher, blocks):
        remote = pickle.loads(pickle.dumps(searcher))
        return (remote(pickle.loads(pickle.dumps(block))) for block in blocks)

    shop().export_neighbors(
        path, 5, different="tags", candidates=(key for key in attributes()), backend=backend
    )
    shop().export_neighbors(tmp_path / "local.parquet", 5, different="tags")
    assert path.read_bytes() == (tmp_path / "local.parquet").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"topn": 0}, ValueError, "topn must be at least 1"),
        ({"topn": 2.5}, TypeError, "whole number"),
        ({"by": "cosine"}, ValueError, "similarity"),
        ({"method": "fast"}, ValueError, "approximate"),
        ({"recall": 95}, ValueError, "at most 1"),
        ({"items": ["sku-1", "nothing"]}, KeyError, "nothing"),
        ({"items": []}, ValueError, "no items"),
        ({"candidates": ["nothing"]}, ValueError, "would be empty"),
        ({"same": "colour"}, ValueError, "the fields are: 'category'"),
        ({"same": {"brand": "b1"}}, TypeError, "name a field"),
        ({"same": "brand", "different": "Brand"}, ValueError, "cannot be both"),
    ],
)
def test_a_mistake_leaves_the_last_table(path, arguments, error, message):
    path.write_text("yesterday")
    with pytest.raises(error, match=message):
        shop().export_neighbors(path, **arguments)
    assert path.read_text() == "yesterday"


def test_progress_goes_to_standard_error(path, capsys, monkeypatch):
    monkeypatch.setattr(shop(), "progress", True)
    shop().export_neighbors(path, 1)
    out, err = capsys.readouterr()
    assert not out
    assert "100%" in err
