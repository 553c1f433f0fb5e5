import datetime
import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from eges_c.tables import events
from eges_c.tables.events import read_events
from eges_c.tables.side_info import as_side_info

T = 1_700_000_000
DAY = 86_400


def log(*rows, columns="user item time"):
    return pd.DataFrame(rows, columns=columns.split())


def naive_sessions(rows, gap):
    histories, sessions = {}, []
    for user, item, time in rows:
        histories.setdefault(user, []).append((time, item))
    for user, history in histories.items():
        history.sort(key=lambda event: event[0])
        sessions.append((history[0][0], user, [history[0][1]]))
        for (before, _), (time, item) in pairwise(history):
            if time - before > gap:
                sessions.append((time, user, []))
            sessions[-1][2].append(item)
    return [items for _, _, items in sorted(sessions)]


@pytest.mark.parametrize("n_users", [3, 400])
def test_matches_a_naive_sort_and_cut_when_spilling(n_users, monkeypatch):
    monkeypatch.setattr(events, "SPILL_BYTES", 100)
    rng = np.random.default_rng(0)
    rows = (rng.integers([n_users, 50, 3000], size=(3000, 3)) + np.array([0, 0, T])).tolist()
    for gap in (1, 600):
        sessions = read_events(log(*rows), gap=gap, ties="ordered")
        assert list(sessions) == naive_sessions(rows, gap)
    assert sorted(sessions.times.tolist()) == sorted(row[2] * 10**6 for row in rows)


def test_a_day_and_ten_minutes_is_two_sessions():
    sessions = read_events(log((1, "a", T), (1, "b", T + 3600), (1, "c", T + 3600 + DAY + 600)))
    assert (list(sessions), sessions.summary.gap, sessions.summary.alone) == ([["a", "b"], ["c"]], 3600, 1)
    assert list(pickle.loads(pickle.dumps(sessions))) == list(sessions)


@pytest.mark.parametrize(("step", "gap"), [(DAY // 2, DAY), (3 * DAY, 7 * DAY), (99 * DAY, None)])
def test_the_gap_widens_on_a_sparse_log(step, gap):
    sessions = read_events(log(*((1, n, T + n * step) for n in range(4))))
    assert (list(sessions), sessions.summary.gap) == ([[0, 1, 2, 3]], gap)
    assert "would leave 100% of events alone" in str(sessions.summary)


def test_an_order_index_is_not_seconds_unless_said_to_be():
    table = log((1, "c", 9000), (1, "a", 0), (1, "b", 1))
    sessions = read_events(table)
    assert (list(sessions), sessions.times) == ([["a", "b", "c"]], None)
    assert (
        list(read_events(table, time_format="s")) == list(read_events(table, gap="1h")) == [["a", "b"], ["c"]]
    )
    assert list(read_events(table, time="")) == [["c", "a", "b"]]


def test_a_session_column_wins_unless_a_gap_is_given():
    table = log(
        (None, "a", T, "x"), (1, "b", T + DAY, "x"), (1, "c", T + DAY, "y"), columns="user item time basket"
    )
    assert list(read_events(table)) == [["a", "b"], ["c"]]
    assert list(read_events(table, gap=None, ties="ordered")) == [["b", "c"]]


def test_sessions_numbered_for_each_user_stay_apart():
    table = log((1, "a", 1), (2, "b", 1), (1, "c", 1), (1, "d", 2), columns="user item session")
    assert list(read_events(table)) == [["a", "c"], ["b"], ["d"]]


def test_a_mostly_empty_order_column_is_not_the_session():
    table = log((1, "a", None), (1, "b", None), (1, "c", "o1"), columns="user item order_id")
    assert list(read_events(table)) == [["a", "b", "c"]]


def test_undoing_actions_are_dropped_unless_chosen():
    actions = ["view", "remove_from_cart", "Refunded", "returning_visit", "Buy"]
    table = log(*((1, n, action) for n, action in enumerate(actions)), columns="user item event_type")
    sessions = read_events(table)
    assert list(sessions) == [[0, 3, 4]]
    assert sessions.summary.dropped == {"action 'remove_from_cart'": 1, "action 'Refunded'": 1}
    assert list(read_events(table, actions="all")) == [[0, 1, 2, 3, 4]]
    assert list(read_events(table, actions=["buy", "refunded"])) == [[2, 4]]
    with pytest.raises(ValueError, match=r"no events are left.*action 'view': 1"):
        read_events(table, actions="veiw")


def test_the_summary_accounts_for_every_row():
    kept = [(1, "a", T), (1, "b", T + 30), (2, "b", T)]
    others = [(1, "a", T + 10), (1, "x", T + 29.5), (1, "y", T - DAY), (1, "z", T + 99), (1, None, T)]
    table = log(*kept, *others, (None, "a", T), (1, "a", None), *[(3, "bot", T)] * 5)
    since = datetime.date(2023, 11, 14)
    sessions = read_events(
        table, since=since, until=T + 99, drop_repeats=True, min_dwell=1, max_user_events=4
    )
    assert (list(sessions), list(sessions.vocabulary)) == ([["a", "b"], ["b"]], ["a", "b"])
    assert (sessions.times // 10**6 - T).tolist() == [0, 30, 0]
    summary = sessions.summary_with(as_side_info({"a": {"f": 1}, "b": {"f": None}})).as_dict()
    once = [
        "no item",
        "no user",
        "no time",
        "before since",
        "from until on",
        "short dwell",
        "immediate repeat",
    ]
    assert summary["dropped"] == dict.fromkeys(once, 1) | {"over-active user": 5}
    assert (summary["rows"], summary["events"], summary["items_with_side_info"]) == (15, 3, 1)


def test_a_dwell_column_is_used_where_there_is_one():
    table = log((1, "a", 0.5), (1, "b", None), (1, "c", 1), columns="user item dwell")
    assert list(read_events(table, min_dwell=1)) == [["b", "c"]]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("who what when", {}, "name it with item=.*'who', 'what', 'when'"),
        ("who item when", {}, "user= or session="),
        ("user item_id sku", {}, "may be 'item_id' or 'sku'"),
        ("user item time", {"user": "usr"}, "no column has that name"),
        ("user item x", {"gap": 60}, "needs the time column"),
        ("user item time", {"gap": -1}, "gap must be"),
        ("user item time", {"since": "2024-01-01"}, "only gives an order"),
        ("user time item", {}, "2.5, which is not an exact id"),
    ],
)
def test_mistakes_name_their_cause(columns, options, message):
    with pytest.raises(ValueError, match=message):
        read_events(log((1, 2, 2.5), columns=columns), **options)
