import csv
import gzip

import pandas as pd
import pytest

from eges_c import EGES


def trained(sessions, side=None):
    return EGES(sessions * 9, side, epochs=1, vector_size=8).train()


@pytest.mark.parametrize("key", ["-NxA1b", "a;=1+1", 'a;"=1', "a\t@b", "a\n+1", " =1", "\uff1d1", "\tx"])
def test_an_id_like_a_formula_needs_a_choice(tmp_path, key):
    model, path = trained([[key, "-5", "'=1", "a=b"]]), tmp_path / "n.csv"
    with pytest.raises(ValueError, match=r"\.parquet.*'keep'.*'escape'"):
        model.export_neighbors(path, backend=pytest.fail)
    assert model.export_neighbors(path, items=["-5"], candidates=["'=1", "a=b"]).rows == 2
    model.export_neighbors(path, formulas="keep")
    with path.open(newline="", encoding="utf-8") as file:
        assert {row["item"] for row in csv.DictReader(file)} == {key, "-5", "'=1", "a=b"}


@pytest.mark.parametrize(("logged", "listed"), [(int, str), (str, int)])
def test_ids_keep_the_type_of_the_first_log(tmp_path, logged, listed):
    model = trained([[logged(1), logged(2)]], {listed(key): {"brand": "a"} for key in (1, 2, -3)})
    model.add_items({listed(4): {"brand": "a"}})
    model.update([[listed(1), listed(5)]] * 9)
    model.export_neighbors(tmp_path / "n.parquet")
    expected = set(map(logged, [2, -3, 4, 5]))
    assert {key for key, _ in model.recommend(1)} == expected
    assert set(pd.read_parquet(tmp_path / "n.parquet")["item"]) == expected | {logged(1)}
    model.add_items({"007": {"brand": "a"}})
    assert "007" in model.wv.index_to_key


@pytest.mark.parametrize("filters", [{"different": "brand"}, {"items": []}, {"candidates": []}])
def test_no_rows_replace_a_table_only_by_force(tmp_path, filters):
    model, path = trained([[1, 2]], {1: {"brand": "a"}, 2: {"brand": "a"}}), tmp_path / "n.parquet"
    model.export_neighbors(path)
    with pytest.raises(ValueError, match="force=True"):
        model.export_neighbors(path, **filters)
    assert len(pd.read_parquet(path)) == 2
    assert model.export_neighbors(path, force=True, **filters).rows == len(pd.read_parquet(path)) == 0


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", b"article_no,price\n1,2\n"),
        ("t.csv", b"item,neighbor,note\n1,2,curated\n"),
        ("t.csv", "sku\n1\n".encode("utf-16")),
        ("t.csv.gz", gzip.compress(b"1,2\n")),
        ("t.parquet", pd.DataFrame({"article_no": [1], "vector": [[0.5]]}).to_parquet()),
        ("t.txt", b"1 2\n2 3\n"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_table_is_replaced_only_by_force(tmp_path, name, content):
    model, path = trained([[1, 2]]), tmp_path / name
    export = model.export_vectors if name == "t.txt" else model.export_neighbors
    path.write_bytes(content)
    with pytest.raises(FileExistsError, match="force=True"):
        export(path)
    assert path.read_bytes() == content
    export(path, force=True)
    export(path)
    assert path.read_bytes() != content
