import numpy as np
import pytest

from eges_c import EGES
from eges_c.export.guard import guarded

IDS = [f"item-{number}" for number in range(100)]


@pytest.fixture(scope="module")
def model():
    """The first ten items have over half of the traffic."""
    rng = np.random.default_rng(0)
    sessions = [[IDS[(start + step) % 100] for step in range(4)] for start in rng.integers(100, size=500)]
    sessions += [rng.choice(IDS[:10], 4).tolist() for _ in range(500)]
    side = {key: {"shelf": f"shelf-{number // 4}"} for number, key in enumerate(IDS)}
    return EGES(sessions, side, vector_size=16, ranking="vectors", workers=1).train()


@pytest.mark.parametrize("name", ["table.parquet", "table.csv", "table.csv.gz"])
@pytest.mark.parametrize("stock", [IDS[:3], IDS[:40], IDS[10:]], ids=["rows", "items", "traffic"])
def test_a_cut_stock_list_is_refused_unless_forced(model, tmp_path, name, stock):
    model.export_neighbors(path := tmp_path / name, 10, candidates=IDS)
    before = path.read_bytes()
    for _ in range(2):
        with pytest.raises(ValueError, match=r"had 1,000 rows, which list \d+ items.*force=True"):
            model.export_neighbors(path, 10, candidates=stock)
    assert path.read_bytes() == before
    model.export_neighbors(path, 10, candidates=stock, force=True)
    assert path.read_bytes() != before
    assert model.export_neighbors(path, 10, candidates=stock).items == 100


@pytest.mark.parametrize(
    "change",
    [
        {"topn": 1},
        {"same": "shelf"},
        {"where": {"shelf": "shelf-7"}},
        {"items": IDS[:2]},
        {"by": "similarity", "candidates": IDS[:20]},
        {"candidates": IDS[:85]},
    ],
)
def test_other_options_and_ordinary_churn_pass(model, tmp_path, change):
    options = {"topn": 10, "candidates": IDS}
    model.export_neighbors(path := tmp_path / "table.csv", **options)
    before = path.read_bytes()
    model.export_neighbors(path, **options | change)
    assert path.read_bytes() != before


def test_a_deleted_table_is_no_measure(model, tmp_path):
    model.export_neighbors(path := tmp_path / "table.csv", candidates=IDS)
    path.unlink()
    assert model.export_neighbors(path, candidates=IDS[:1]).rows == 99


def test_an_option_may_be_spelled_in_another_way(tmp_path):
    def export(n_users, kind):
        with guarded(path, kind, np.ones(3, np.float32), False) as watch:
            list(watch([(None, np.tile([0, 2, -1], (n_users, 1)), None)]))

    (path := tmp_path / "users.csv").touch()
    export(10, {"same": "shelf", "where": {"a": {2, 1}, "b": 3}})
    with pytest.raises(ValueError, match=r"has 8 rows, which list 2 items with 67% .* had 20 rows"):
        export(4, {"where": {"b": [3], "a": [1, 2]}, "same": ["shelf"], "new_slots": 0})
