"""The table for users holds the lists of `recommend_users`, and is guarded as the neighbours are."""

import pandas as pd
import planted
import pyarrow as pa
import pytest
from saved_models import orders

from eges_c import EGES, read_events
from eges_c.export.users import UsersReport
from eges_c.ranking import lists

LOG = orders(150)


@pytest.fixture(scope="module")
def model():
    return EGES(read_events(LOG), planted.side_info(range(300)), vector_size=16, epochs=2, workers=1).train()


def log_of(users, items, **columns):
    return read_events(pa.table({"user": users, "item": items, **columns}))


def lists_in(path):
    table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, dtype={"score": "f4"})
    assert list(table) == ["user", "item", "rank", "score"]
    assert (table["rank"] == table.groupby("user").cumcount() + 1).all()
    return {user: list(zip(rows.item, rows.score, strict=True)) for user, rows in table.groupby("user")}


@pytest.mark.parametrize("name", ["u.parquet", "u.csv", "u.csv.gz"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"exclude_seen": False},
        {"by": "together", "candidates": range(0, 300, 3)},
        {"max_per": {"group": 2}, "different": "group", "new_slots": 1, "min_events": 2},
    ],
    ids=str,
)
def test_the_file_holds_the_live_lists(model, tmp_path, monkeypatch, name, options):
    expected = model.recommend_users(LOG, 7, **options)
    monkeypatch.setattr(lists, "BATCH_PAIRS", 300)
    assert model.export_users(LOG, tmp_path / name, 7, **options) == UsersReport(150, 1050, 0, 0)
    assert lists_in(tmp_path / name) == expected


def test_the_report_counts_short_lists_and_unknown_users(model, tmp_path):
    log = log_of([7, 7, 8, None, 9], [3, 10**6, 10**6, 4, 5], session=[1, 2, 3, 4, 5])
    rules = model.rules(candidates=[3, 4])
    report = model.export_users(log, path := tmp_path / "u.parquet", 2, rules=rules)
    assert report == UsersReport(users=3, rows=5, short=1, unknown=1)
    assert "1 of the lists are short" in str(report) and "1 with no known item" in str(report)
    assert lists_in(path) == model.recommend_users(log, 2, rules=rules)


def test_users_ids_stay_text(model, tmp_path):
    log, path = log_of(["=1+1", 'a,"b'], [3, 4]), tmp_path / "u.csv"
    with pytest.raises(ValueError, match=r"formulas, such as '=1\+1'"):
        model.export_users(log, path)
    assert not path.exists()
    for formulas, written in ("keep", "=1+1"), ("escape", "'=1+1"):
        model.export_users(log, path, formulas=formulas)
        assert lists_in(path).keys() == {written, 'a,"b'}
    model.export_users(log, tmp_path / "u.parquet", formulas="escape")
    assert "=1+1" in lists_in(tmp_path / "u.parquet")


@pytest.mark.parametrize("name", ["u.parquet", "u.csv"])
@pytest.mark.parametrize(
    ("log", "options", "cause", "rows"),
    [
        (log_of(["ann"], [3]), {}, "had 1,500 rows", 10),
        (log_of(["ann"], ["sku-3"]), {}, "no user has an item of the model", 10),
        (log_of(["ann"], [3]), {"candidates": [3]}, "no user has an item that passes", 0),
        (LOG, {"candidates": []}, "no item of the model passes", 0),
        ([], {}, "the log has no user", 0),
    ],
)
def test_a_poor_table_is_refused_unless_forced(model, tmp_path, name, log, options, cause, rows):
    model.export_users(LOG, path := tmp_path / name)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"{cause}.*force=True"):
        model.export_users(log, path, **options)
    assert path.read_bytes() == before
    assert model.export_users(log, path, **options, force=True).rows == rows
    assert sum(map(len, lists_in(path).values())) == rows


def test_another_kind_of_table_is_no_measure(model, tmp_path):
    model.export_neighbors(path := tmp_path / "u.csv", 10)
    assert model.export_users(log_of(["ann"], [3]), path).rows == 10


def test_a_log_is_not_replaced(model, tmp_path):
    LOG.to_pandas().to_csv(path := tmp_path / "log.csv", index=False)
    with pytest.raises(FileExistsError, match="not an earlier export"):
        model.export_users(path, path)
