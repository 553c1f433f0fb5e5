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


def visits(n_users=40):
    return [(f"u{user}", f"i{(user + n) % 30}", T + 60 * n) for user in range(n_users) for n in range(4)]


@pytest.mark.parametrize("step", [1, -1])
def test_a_partly_filled_order_column_is_judged_by_all_rows(step):
    rows = [(n // 4, n % 50, T + n, n // 2 if n < 12_000 else None) for n in range(20_000)]
    summary = read_events(log(*rows[::step], columns="user item time order_id")).summary
    assert (summary.events, summary.sessions, "session" in summary.columns) == (20_000, 5000, False)


def test_whole_floats_in_text_are_integers_on_every_row():
    sessions = read_events(
        log(*((1, item, n) for n, item in enumerate(["12", "12.0", "12.00", "1.05", "07.0"])))
    )
    assert list(sessions) == [["12", "12", "12", "1.05", "07.0"]]


@pytest.mark.parametrize("bad", ["4.01E+12", "4E+12", "1.2e+16", "9007199254740992.0", 2.0**53, 2.5])
@pytest.mark.parametrize("role", ["user", "item"])
def test_a_rounded_id_is_refused_or_counted(bad, role):
    table = log(*[(type(bad)(1), type(bad)(2), T)] * 11_000)
    table.loc[10_999, role] = bad
    with pytest.raises(ValueError, match=f"'{role}'.*not an exact id.*skip_bad_rows"):
        read_events(table)
    assert read_events(table, skip_bad_rows=True).summary.dropped == {f"rounded {role} id": 1}


@pytest.mark.parametrize("word", ["NULL", "NA", "(not set)"])
@pytest.mark.parametrize("owner", ["user", "session"])
def test_a_word_for_nothing_is_no_id_unless_said_to_be(word, owner):
    table = log(*visits(), (word, "i1", T), ("u1", word, T), columns=f"{owner} item time")
    causes = [f"no {role} ({word!r} is one of missing_ids=)" for role in (owner, "item")]
    assert read_events(table).summary.dropped == dict.fromkeys(causes, 1)
    assert word in read_events(table, missing_ids=[]).vocabulary


def test_the_filled_user_column_is_used_and_an_empty_guess_is_refused():
    rows = [(user if user == "u1" else None, user, item, time) for user, item, time in visits()]
    table = log(*rows, columns="user_id user_pseudo_id item time")
    assert len(read_events(table)) == 40
    with pytest.raises(
        ValueError, match=r"'user_id' was taken for the user, but 156 of 160.*user= or session="
    ):
        read_events(table.drop(columns="user_pseudo_id"))
    assert read_events(table, user="user_id").summary.dropped == {"no user": 156}


def test_signing_in_splits_no_session_even_where_others_share_an_id():
    rows = [("NA", "a", "s1"), ("7", "b", "s1"), ("8", "c", "s2"), ("9", "d", "s2"), (None, "e", "s3")]
    sessions = read_events(log(*rows, columns="user item session"))
    assert list(sessions) == [["a", "b"], ["c"], ["d"], ["e"]]
    assert (list(sessions.users.ids), sessions.users.rows.tolist()) == (["7", "8", "9"], [0, 1, 2, -1])


def test_users_keep_their_type_and_absent_columns_are_none():
    sessions = read_events(
        log((5, "a", T), (3, "b", T + 1), (5, "c", T + 2 * DAY), (5, "d", T + 2 * DAY + 1))
    )
    assert sessions.users.ids.keys(sessions.users.rows) == [5, 3, 5]
    assert (sessions.weights, sessions.unordered, sessions.queried) == (None, False, False)
    assert read_events(log((1, "a"), columns="session item")).users is None


def test_a_part_of_a_date_gives_no_order():
    table = log((1, "a", 28, 1), (1, "b", 4, 2), columns="user item day month")
    assert list(read_events(table)) == [["a", "b"]]
    with pytest.raises(ValueError, match=r"'date' only gives an order.*time=.*query="):
        read_events(table.rename(columns={"day": "date"}))


@pytest.mark.parametrize("name", ["t_dat", "transaction_timestamp", "date_created", "timestamp:float"])
def test_other_names_of_the_time(name):
    assert read_events(log((1, "a", T), columns=f"user_id:token item {name}")).summary.columns["time"] == name


def test_the_summary_names_a_likely_time():
    assert "If it is 'seenAt', set time=" in str(
        read_events(log((1, "a", T), columns="user item seenAt")).summary
    )


def test_what_was_only_shown_is_no_interest():
    actions = ["Impression", "item_exposure", "view_item_list", "impression_click", "view", "view"]
    sessions = read_events(
        log(*((1, n, action) for n, action in enumerate(actions)), columns="user item action")
    )
    assert list(sessions) == [[3, 4, 5]]
    assert "actions kept: 'view' (2), 'impression_click' (1)" in str(sessions.summary)


@pytest.mark.parametrize("owner", ["user", "session"])
@pytest.mark.parametrize(("n_crawlers", "size"), [(1, 900), (1, 200), (8, 500)])
def test_crawlers_are_dropped_and_named(owner, n_crawlers, size):
    crawled = [(f"bot{bot}", f"i{n % 30}", T + n) for bot in range(n_crawlers) for n in range(size)]
    table = log(*visits(), *crawled, columns=f"{owner} item time")
    sessions = read_events(table)
    assert list(sessions) == list(read_events(log(*visits())))
    assert f"dominant {owner} 'bot0'" in str(sessions.summary)
    assert read_events(table, max_user_events=size).summary.dropped == {}


def test_a_large_customer_of_a_large_shop_stays():
    assert read_events(log(*visits(2000), *(("shop", "i1", T + n) for n in range(700)))).summary.dropped == {}


def test_weights_multiply_and_are_never_guessed():
    table = log((1, "a", "view", 2), (1, "b", "Buy", 0.5), columns="user item action weight")
    assert read_events(table).weights is None
    assert read_events(table, action_weights={"buy": 5}).weights.tolist() == [1, 5]
    assert read_events(table, weight="weight", action_weights={"buy": 5}).weights.tolist() == [2, 2.5]
    with pytest.warns(UserWarning, match="'bye', which no event has.*'Buy', 'view'"):
        read_events(table, action_weights={"bye": 5})


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_a_bad_weight_is_an_error(bad):
    table = log((1, "a", "view", bad), columns="user item action n")
    for options in ({"weight": "n"}, {"action_weights": {"view": bad}}):
        with pytest.raises(ValueError, match="weight"):
            read_events(table, **options)


def test_lists_of_items_are_events():
    table = log((1, ["b", "a"], [T + 1, T]), (2, [], []), columns="session item time")
    sessions = read_events(table)
    assert (list(sessions), sessions.summary.dropped) == ([["a", "b"]], {"no item": 1})


def test_the_query_that_a_nested_log_is_refused_with_reads_it(write):
    path = write('{"session": 1, "events": [{"aid": 5, "ts": 2}, {"aid": 6, "ts": 1}]}\n', "log.jsonl")
    with pytest.raises(ValueError, match="query=") as refusal:
        read_events(path)
    sessions = read_events(path, query=str(refusal.value).partition("query=")[2].strip("'"))
    assert (list(sessions), sessions.queried, "query" in sessions.options) == ([[6, 5]], True, False)


def test_options_settle_what_a_later_log_would_leave_open():
    first = read_events(log((1, "a", "13/02/2024"), (1, "b", "16/02/2024")), since="2024-01-01")
    later = log((1, "c", "01/03/2024", 1), (1, "d", "02/03/2024", 2), columns="user item time session")
    again = read_events(later, **first.options)
    assert (list(again), again.summary.gap, "since" in first.options) == ([["c", "d"]], 7 * DAY, False)


def test_a_point_beside_decimal_commas_is_not_guessed_at():
    table = log((1, "a", "2,5"), (1, "b", "1.200"), columns="user item n")
    with pytest.raises(ValueError, match=r"'1\.200' as a weight"):
        read_events(table, weight="n")
    assert read_events(table[:1], weight="n").weights.tolist() == [2.5]


def test_events_of_no_weight_are_dropped_and_counted():
    rows = (1, "a", "view", 2), (1, "b", "buy", 0), (1, "c", "buy", 1), (1, "d", "buy", 3)
    sessions = read_events(log(*rows, columns="user item action n"), weight="n", action_weights={"view": 0})
    assert (list(sessions), sessions.summary.dropped) == ([["c", "d"]], {"weight 0": 2})


@pytest.mark.parametrize("word", ["NONE", "(NULL)", "Undefined", "unknown", "NaT"])
def test_a_word_for_no_id_counts_in_any_usual_case(word):
    assert list(read_events(log(("Nan", "a"), (word, "b"), ("Nan", word), columns="user item"))) == [["a"]]
