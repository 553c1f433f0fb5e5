import numpy as np
import pandas as pd
import planted
import polars as pl
import pyarrow as pa
import pytest

from eges_c import EGES, ItemGraph, read_events, read_items
from eges_c.errors import NothingToLearnError

DAY = planted.sessions(count=200, seed=1)
QUICK = {"vector_size": 16, "epochs": 2, "workers": 1}


def values(model, key):
    return model.catalogue.side.describe(model.catalogue.items.row(key))


def saved(model, tmp_path):
    model.save(tmp_path / "m.eges")
    return (tmp_path / "m.eges").read_bytes()


@pytest.mark.parametrize("verb", ["update", "add_items"])
@pytest.mark.parametrize("form", ["dict", "tuples", "pandas", "polars", "arrow", "path", "read_items"])
def test_a_table_changes_only_its_own_columns(model, verb, form, tmp_path):
    columns, path = {"item": [1, 2], "group": ["g5", None]}, tmp_path / "items.csv"
    path.write_text("item,group\n1,g5\n2,\n")
    table = {
        "dict": lambda: {1: {"group": "g5"}, 2: {"group": None}},
        "tuples": lambda: {1: ("g5",), 2: (None,)},
        "pandas": lambda: pd.DataFrame(columns),
        "polars": lambda: pl.DataFrame(columns),
        "arrow": lambda: pa.table(columns),
        "path": lambda: path,
        "read_items": lambda: read_items(path),
    }[form]()
    model.update(DAY, table) if verb == "update" else model.add_items(table)
    assert values(model, 1) == {"group": "g5", "tags": ["all", "t1"]}
    assert values(model, 2) == {"tags": ["all", "t2"]}


def test_a_key_that_a_record_lacks_keeps_its_value(model):
    model.add_items({1: {"Group": "g5"}, 2: {"tags": []}, 3: {}, 4: None})
    assert [values(model, key).get("group") for key in (1, 2, 3, 4)] == ["g5", "g2", "g3", "g4"]
    assert ["tags" in values(model, key) for key in (1, 2, 3, 4)] == [True, False, True, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model, **force: model.update(DAY, {1: {"colour": "red"}}, **force), "none of the model's"),
        (lambda model, **force: model.add_items({1: {"colour": "red"}}, **force), "none of the model's"),
        (lambda model, **force: model.update(DAY, {"x1": {"group": "g1"}}, **force), "no id in side_info"),
        (lambda model, **force: model.update([["x1", "x2"]], **force), "no id in sentences"),
    ],
)
def test_inputs_that_match_nothing_are_refused_unless_forced(model, change, message, tmp_path):
    before = saved(model, tmp_path)
    with pytest.raises(ValueError, match=f"{message}.*force=True"):
        change(model)
    assert saved(model, tmp_path) == before
    change(model, force=True)
    assert saved(model, tmp_path) != before


def test_a_log_counts_once_in_any_order_but_its_table_applies(model, tmp_path):
    before = saved(model.update(DAY), tmp_path)
    model = EGES.load(tmp_path / "m.eges")
    for log in (planted.sessions(), DAY, DAY[::-1], [list(map(str, session)) for session in DAY]):
        assert saved(model.update(log), tmp_path) == before
    model.update(DAY, {1: {"group": "g5"}}, retire=[2])
    assert values(model, 1)["group"] == "g5" and 2 not in model.wv
    events = model.summary.events
    assert (
        model.update([[0, 10]]).update([[10, 0]]).update([[10, 0]], force=True).summary.events == events + 6
    )


def log_of(days):
    rows = [
        (f"{day} {number}", item, pd.Timestamp(2024, 3, day, 9, place))
        for day in days
        for number, session in enumerate(DAY)
        for place, item in enumerate(session)
    ]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def test_logs_that_overlap_in_time_count_each_event_once():
    model = EGES(read_events(log_of([1, 2])), **QUICK).train()
    for days, total in ([2], 2), ([2, 3], 3), ([1, 2, 3, 4], 4), ([4], 4):
        assert model.update(read_events(log_of(days)[::-1])).summary.events == total * 1200


def busy_log(seed=0):
    """Six hours, in which many seconds have several events."""
    rng = np.random.default_rng(seed)
    times = pd.Timestamp(2024, 3, 1, 0, 7) + pd.to_timedelta(np.sort(rng.integers(720, size=3000)) * 30, "s")
    return pd.DataFrame(
        {"user": rng.integers(300, size=3000), "item": rng.integers(50, size=3000), "time": times}
    )


@pytest.mark.parametrize(
    "windows",
    [
        [(0, 77), (0, 200), (0, 210), (0, 360)],  # a log that grows
        [(0, 137), (37, 257), (157, 360)],  # a window that moves
        [(0, 125), (115, 190), (185, 360)],  # with a small margin
        [(0, 70), (70, 80), (80, 100), (0, 360)],  # pieces, and then the whole
        [(0, 360), (10, 200), (75, 360)],
        [(max(stop - 20, 0), stop) for stop in range(20, 361, 5)],  # several windows within an hour
    ],
)
def test_logs_that_are_cut_within_an_hour_count_each_event_once(windows):
    log = busy_log()
    minutes = (log.time - log.time[0]).dt.total_seconds() / 60
    first, *later = (
        log[(minutes >= start) & (minutes < stop)].sample(frac=1, random_state=0) for start, stop in windows
    )
    model = EGES(read_events(first), **QUICK).train()
    for part in later:
        model.update(part)
    assert dict(zip(model.catalogue.items, model.catalogue.counts, strict=True)) == dict(
        log.item.value_counts()
    )


def test_a_log_that_was_copied_within_an_instant_repeats_only_that_instant():
    log = busy_log()
    cut = 1250 + int(np.argmax(log.time.duplicated()[1250:]))
    model = EGES(read_events(log[:cut]), **QUICK).train().update(log)
    assert model.summary.events == len(log) + np.sum(log.time[:cut] == log.time[cut])


def test_an_event_more_at_either_end_is_not_lost():
    log = busy_log()
    model = EGES(read_events(log), **QUICK).train()
    earlier, last = log[:1].assign(item=50, time=log.time[0] - pd.Timedelta("1s")), log[-1:].assign(item=51)
    assert {50, 51} <= set(model.update(pd.concat([earlier, log, last])).catalogue.items)


def test_other_events_of_the_same_hours_are_new():
    log, late = busy_log(), busy_log()[100:101].assign(item=50)
    model = EGES(read_events(log), **QUICK).train()
    assert model.update(busy_log(seed=1)).summary.events == 2 * len(log)
    assert 50 in model.update(pd.concat([log, late])).catalogue.items


def test_edges_and_walked_logs_are_recognised():
    edges = [(item, (item + 1) % 9, 2.0) for item in range(9)]
    model = EGES(ItemGraph.from_edges(edges).walks(), **QUICK).train()
    assert model.update(ItemGraph.from_edges(edges[::-1]).walks(seed=2)).catalogue.traffic.sum() == 18
    assert model.update(ItemGraph.from_edges(edges[1:]).walks()).catalogue.traffic.sum() > 18
    assert (
        EGES(ItemGraph.from_sessions(DAY).walks(), **QUICK).train().update(DAY).catalogue.traffic.sum()
        == 1200
    )


@pytest.mark.parametrize("log", [[], [[]], [[5], [6, 6]], [["unknown"]]])
def test_a_day_without_pairs_still_changes_the_catalogue(model, log):
    vector = model.embeddings(7)
    model.update(log, {1: {"group": "g5"}, "new": {"group": "g1"}}, retire=[2])
    assert values(model, 1)["group"] == "g5" and "new" in model.wv and 2 not in model.wv
    assert np.array_equal(model.embeddings(7), vector)


@pytest.mark.parametrize("way_back", ["add_items", "restore"])
def test_a_retired_item_stays_retired_until_it_is_added_on_purpose(model, way_back, tmp_path):
    model.remove_items([0])
    model.update([], retire=["to come"]).save(tmp_path / "m.eges")
    model = EGES.load(tmp_path / "m.eges").update([*DAY, ["to come", 1]], planted.side_info(range(210)))
    assert 0 not in model.catalogue.items and "to come" not in model.catalogue.items
    model.add_items({0: {"group": "g0"}}) if way_back == "add_items" else model.update([], restore=0)
    assert model.update(DAY[1:]).attention(0)["item"] > 0
    assert list(model.provenance.retired) == ["to come"]


def test_an_idle_item_may_return(model):
    assert 5 not in model.update([[0, 10]], retire_after=1, force=True).wv
    assert 5 in model.update([[0, 5]]).wv


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("log", [[["a", "b"]], [[at % 8, (at + 1) % 8] for at in range(8)]])
def test_a_tiny_log_trains_with_finite_losses(log, seed):
    assert all(0 < loss < 100 for loss in EGES(log, vector_size=8, seed=seed, workers=1).train().losses)


def test_a_run_that_trains_nothing_is_an_error():
    with pytest.raises(NothingToLearnError, match="sample=1e-12"):
        EGES(DAY, sample=1e-12, **QUICK).train()


def test_an_empty_column_takes_its_rule_from_its_first_values():
    model = EGES(DAY, {item: {"group": item % 10, "price": None} for item in range(200)}, **QUICK).train()
    model.update(DAY[1:], {item: {"price": item + 0.5} for item in range(200)})
    assert values(model, 0) == {"group": 0, "price": "under 20.5"}
