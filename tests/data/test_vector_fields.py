"""Text and image vectors as side information, from every kind of table to the lists."""

import copy
import json

import numpy as np
import pandas as pd
import planted
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eges_c import EGES, evaluate, read_items
from eges_c.data.codebook import Codebook, filling
from eges_c.tables.side_info import as_side_info

N, WARM = 400, 300


def vectors_of(items, dims=24, seed=0):
    """Items of one planted group lie near one point."""
    points = np.random.default_rng(99).normal(size=(10, dims))
    noise = np.random.default_rng(seed).normal(0, 0.5, (len(items), dims))
    return (points[np.array(items) % 10] + noise).astype(np.float32)


VECTORS = vectors_of(range(N))
CELLS = [None if item % 50 == 7 else VECTORS[item].tolist() for item in range(N)]
TABLE = pa.table({"item": range(N), "text": pa.array(CELLS, pa.list_(pa.float32()))})


def contents(source, **options):
    side = read_items(source, **options) if options else as_side_info(source)
    rows = side.items.rows(range(N))
    return side.sketches["text"][rows].tolist(), side.held.take(rows).values.tolist()


def written(spell):
    return pd.DataFrame({"item": range(N), "text": [cell and spell(cell) for cell in CELLS]})


def saved(path, write):
    write(path)
    return path


SOURCES = {
    "lists": lambda _: {item: {"text": cell} for item, cell in enumerate(CELLS)},
    "arrays": lambda _: {item: {"text": np.array(cell)} if cell else {} for item, cell in enumerate(CELLS)},
    "batches of one": lambda _: {item: {"text": [cell] if cell else []} for item, cell in enumerate(CELLS)},
    "zeros for none": lambda _: {item: {"text": cell or [0.0] * 24} for item, cell in enumerate(CELLS)},
    "pandas": lambda _: TABLE.to_pandas(),
    "pandas on Arrow": lambda _: TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas with text": lambda _: written(str),
    "reversed": lambda _: TABLE.take(np.arange(N)[::-1]),
    "repeated rows": lambda _: pa.concat_tables([TABLE, TABLE.slice(100, 20)]),
    "polars": lambda _: pl.from_arrow(TABLE),
    "polars arrays": lambda _: pl.from_arrow(TABLE).cast({"text": pl.Array(pl.Float64, 24)}),
    "Parquet": lambda at: saved(at / "a.parquet", lambda path: pq.write_table(TABLE, path, 64)),
    "JSON Lines": lambda at: saved(at / "a.jsonl", pl.from_arrow(TABLE).write_ndjson),
    "CSV": lambda at: saved(at / "a.csv", written(json.dumps).to_csv),
    "NumPy's text": lambda at: saved(
        at / "a.csv", written(lambda cell: np.array2string(np.array(cell), precision=12)).to_csv
    ),
    "PostgreSQL's text": lambda at: saved(
        at / "a.csv", written(lambda cell: f"{{{','.join(map(str, cell))}}}").fillna("NULL").to_csv
    ),
    "bare text": lambda at: saved(at / "a.csv", written(lambda cell: " ".join(map(str, cell))).to_csv),
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_form_gives_the_same_side_information(name, tmp_path):
    sketches, codes = contents(SOURCES[name](tmp_path))
    assert (sketches, codes) == contents(TABLE)
    assert [any(sketch) for sketch in sketches] == [cell is not None for cell in CELLS]


@pytest.mark.parametrize("kind", ["float16", "int8"])
@pytest.mark.parametrize("form", ["pandas", "arrow", "polars", "parquet"])
def test_narrow_types(kind, form, tmp_path):
    numbers = (VECTORS * 20).astype(kind)
    table = pa.table({"item": range(N), "text": pa.FixedSizeListArray.from_arrays(numbers.ravel(), 24)})
    pq.write_table(table, path := tmp_path / "a.parquet")
    source = {"pandas": table.to_pandas(), "arrow": table, "polars": pl.from_arrow(table), "parquet": path}[
        form
    ]
    wide = pd.DataFrame({"item": range(N), "text": list(numbers.astype(float))})
    assert contents(source, vectors="text") == contents(wide, vectors="text")
    assert bool(read_items(source).sketches) == (kind == "float16")


@pytest.mark.parametrize("form", [dict, pa.table, pd.DataFrame, "csv"])
@pytest.mark.parametrize(
    ("cell", "message"),
    [([0.5] * 23, "has 23 numbers"), ([0.5] * 23 + [np.nan], "holds NaN"), ([np.inf] * 24, "holds NaN, inf")],
)
@pytest.mark.parametrize("at", [0, 21])
def test_a_faulty_vector_names_its_item(form, cell, message, at, tmp_path):
    cells = VECTORS[:30].tolist()
    cells[at] = cell
    columns = {"item": [f"sku-{item}" for item in range(30)], "text": cells}
    if form == "csv":
        source = saved(tmp_path / "a.csv", pd.DataFrame(columns).to_csv)
    elif form is dict:
        source = {item: {"text": cell} for item, cell in zip(*columns.values(), strict=True)}
    else:
        source = form(columns)
    with pytest.raises(ValueError, match=f"'text': the vector of item 'sku-{at}' {message}"):
        as_side_info(source)


def test_other_faults_are_refused():
    with pytest.raises(ValueError, match="of 4,097 numbers, and a vector has 8 to 4,096"):
        as_side_info({1: {"text": np.full(4097, 0.1)}})
    with pytest.raises(ValueError, match="item 0 was written without its middle"):
        as_side_info({0: {"text": str(np.linspace(0.01, 1, 1536))}})
    with pytest.raises(ValueError, match="item 3 has 1 number"):
        as_side_info({item: {"text": "timeout" if item == 3 else str(CELLS[item])} for item in range(6)})
    with pytest.raises(ValueError, match="item 1 is listed twice with different vectors"):
        as_side_info(pd.DataFrame({"item": [1, 2, 1], "text": CELLS[:3]}))


def test_lists_of_values_stay_values():
    sizes = {
        item: {"size": np.arange(6, 11 + item, 0.5).tolist(), "tags": np.arange(9.0)} for item in range(4)
    }
    assert not as_side_info(sizes).sketches
    assert not read_items(TABLE.slice(0, 2), lists="text").sketches


@pytest.mark.parametrize("dims", [8, 100])
def test_the_codebook_matches_its_twin(dims):
    directions = filling(vectors_of(range(N), dims), np.int16)
    codebook = Codebook.fit(directions)
    sketches = codebook.sketches(directions, np.arange(N))
    projected = (
        directions / np.linalg.norm(directions * 1.0, axis=1)[:, None] - codebook.mean
    ) @ codebook.basis
    np.testing.assert_allclose(sketches, projected * 127 / abs(projected).max(1)[:, None], atol=0.51)
    np.testing.assert_array_equal(sketches[[5]], codebook.sketches(directions, np.array([5])))
    best = np.argsort(-(sketches @ codebook.centres.astype(float).T))[:, :3]
    np.testing.assert_array_equal(codebook.nearest(sketches), best)


@pytest.fixture(scope="module", params=["cosine", "dot"])
def first(request):
    noise = np.random.default_rng(1).normal(size=(N, 8))
    side = {item: {"text": CELLS[item], "photo": noise[item], "shop": item % 3} for item in range(N)}
    return EGES(
        planted.sessions(WARM, 10, 3000), side, objective=request.param, vector_size=32, workers=1
    ).train()


@pytest.fixture
def model(first):
    return copy.deepcopy(first)


def test_cold_items_are_placed_by_their_vectors(model):
    cold = [item for item in range(WARM, N) if CELLS[item]]
    assert np.mean([planted.purity(model.recommend(item), item) for item in cold]) > 0.9
    assert (
        np.mean([planted.purity(model.recommend(item, 5, candidates=cold), item) for item in range(50)]) > 0.9
    )
    assert model.attention(WARM + 7)["text"] == 0
    if model.settings.objective == "cosine":
        assert model.attention(WARM)["text"] > 2 * model.attention(WARM)["photo"]


def test_later_vectors_are_read_as_the_first(model, tmp_path):
    model.save(tmp_path / "model")
    model = EGES.load(tmp_path / "model", mmap=True)
    fields = {"text": CELLS[3]}
    model.add_items({"dict": fields})
    model.add_items(pa.table({"item": ["table"], "text": [CELLS[3]]}))
    model.add_items(read_items(pd.DataFrame({"item": ["read"], "text": [str(CELLS[3])]})))
    for item in "dict", "table", "read":
        np.testing.assert_array_equal(model.wv[item], model.infer_vector(fields))
        assert planted.purity(model.recommend(item, exclude=["dict", "table", "read"]), 3) == 1
    model.update(
        planted.sessions(WARM, 10, 100, seed=1), {"dict": {"text": np.round(VECTORS[4] * 50).astype(int)}}
    )
    assert planted.purity(model.recommend("dict"), 4) == 1
    model.add_items({5: {"shop": 1}, 6: {"text": None}})
    assert model.catalogue.side.sketches["text"][model.catalogue.items.rows([5, 6])].any(1).tolist() == [
        True,
        False,
    ]


def test_another_length_is_refused(model):
    short = pa.table({"item": ["new"], "text": [[0.1] * 16]})
    for given in {"new": {"text": [0.1] * 16}}, short, read_items(short):
        for change in model.add_items, lambda side: model.update([], side):
            with pytest.raises(ValueError, match="item 'new' has 16 numbers, and the model's have 24"):
                change(given)
    with pytest.raises(ValueError, match="has 3 numbers, and the model's have 24"):
        model.infer_vector({"text": [1, 2, 3]})


def test_vectors_have_no_values_for_rules(model):
    for rule in {"same": "text"}, {"max_per": {"text": 1}}, {"where": {"text": 1}}:
        with pytest.raises(ValueError, match="'text' holds vectors"):
            model.recommend(1, **rule)


def test_they_show_in_explanations_and_in_the_report(model, tmp_path):
    explanation = model.explain([3], WARM + 3)
    [part] = (part for part in explanation.parts if part.name == "similar content")
    assert part.links[0].item == 3 and "text" in part.reason
    assert sum(part.score for part in explanation.parts) == pytest.approx(explanation.score, abs=1e-3)
    model.report(tmp_path / "report.html")
    assert "photo" in (tmp_path / "report.html").read_text("utf-8")


def test_the_file_holds_each_sketch_once(model, tmp_path):
    from safetensors.numpy import load_file

    model.save(tmp_path / "model")
    assert (
        sum(name.endswith("sketches") and "padding" not in name for name in load_file(tmp_path / "model"))
        == 2
    )


def test_evaluation_takes_them():
    result = evaluate(planted.sessions(WARM, 10, 1000), TABLE, vector_size=16, epochs=2, workers=1)
    assert "EGES" in str(result)
