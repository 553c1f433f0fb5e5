import json
import math

import numpy as np
import pandas as pd
import pytest

import eges_c
from eges_c import Evaluation, ItemGraph, evaluate, read_events, validation

QUICK = {"vector_size": 16, "epochs": 4, "negative": 5, "sample": 0, "workers": 1}
SIDE = {item: {"aisle": item % 10} for item in range(400)}
BASELINES = [
    "popularity",
    "item-CF",
    "transitions",
    "log counts",
    "recent transitions",
    "session-kNN",
    "EASE",
]


def planted(n_sessions=1200, n_items=200, seed=0):
    """Sessions of five, each within one of ten aisles."""
    rng = np.random.default_rng(seed)
    return rng.integers(n_items // 10, size=(n_sessions, 5)) * 10 + rng.integers(10, size=(n_sessions, 1))


def log_of(sessions):
    """One event a minute, so that the last tenth of the sessions is the last tenth of the time."""
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(sessions.size), "min")
    return pd.DataFrame({"session": np.arange(sessions.size) // 5, "item": sessions.ravel(), "time": times})


def orders(n_users=100):
    """Baskets of five, one an hour. The users take turns, and each keeps to one aisle."""
    baskets = np.arange(600).repeat(5)
    shelves = np.random.default_rng(0).random((600, 20)).argsort()[:, :5].ravel()
    users, times = baskets % n_users, pd.Timestamp("2024-03-01") + pd.to_timedelta(baskets, "h")
    return pd.DataFrame({"user": users, "session": baskets, "item": shelves * 10 + users % 10, "time": times})


@pytest.fixture
def trained(monkeypatch):
    """The sentences and model of each training that evaluate starts."""
    seen = []

    def spy(sentences, *arguments, **settings):
        seen.append((sentences, eges_c.EGES(sentences, *arguments, **settings)))
        return seen[-1][1]

    monkeypatch.setattr(validation, "EGES", spy)
    return seen


@pytest.fixture(scope="module")
def compared():
    sessions = np.vstack([planted(1080), planted(120, n_items=400)])  # new items arrive at the end
    return evaluate(log_of(sessions), SIDE, compare=True, **QUICK | {"epochs": 30})


def test_planted_structure_is_found_by_every_method_but_popularity(compared):
    hit_rates = {method: row["hit_rate"].value for method, row in compared.scores["tail"].items()}
    assert list(hit_rates) == ["BGE", "GES", "EGES", *BASELINES]
    assert hit_rates.pop("popularity") < 0.1
    assert min(hit_rates.values()) > 0.25
    assert compared.link_auc["EGES"].value > 0.75 > 0.6 > compared.link_auc["popularity"].value


def test_segments_part_the_cases(compared):
    cases = compared.cases
    assert cases["all"] == cases["head"] + cases["tail"] + cases["cold"]
    assert 0.4 < cases["cold"] / cases["all"] < 0.6
    assert cases["cold only"] == cases["cold"]
    assert compared.scores["cold"]["BGE"]["hit_rate"].value == 0
    among_cold = compared.scores["cold only"]
    assert list(among_cold) == ["GES", "EGES", "attributes"]
    # Ten of an aisle's twenty new items can be listed: more hits would mean that the targets leak.
    assert all(0.4 < row["hit_rate"].value < 0.65 for row in among_cold.values())


def test_ratio_is_to_the_best_baseline(compared):
    hit_rates = {method: row["hit_rate"].value for method, row in compared.scores["all"].items()}
    best = max(hit_rates[name] for name in BASELINES)
    assert hit_rates[compared.best_baseline] == best
    assert compared.ratio == pytest.approx(hit_rates["EGES"] / best)


def test_result_survives_json_and_shows_its_figures(compared):
    assert Evaluation.from_dict(json.loads(json.dumps(compared.to_dict(), allow_nan=False))) == compared
    for shown in str(compared), compared._repr_html_():
        assert f"{compared.scores['tail']['item-CF']['ndcg'].value:.4f}" in shown
        assert f"{compared.ratio:.2f} times" in shown


def test_an_unbounded_ratio_is_valid_json(compared):
    plain = compared.to_dict() | {"hit_ratio": {"value": None, "low": 0, "high": None}}
    assert Evaluation.from_dict(plain).ratio == math.inf
    assert Evaluation.from_dict(plain).to_dict() == plain


@pytest.mark.parametrize("change", [{"scores": 1}, {"topn": "ten"}, {"cases": {}}, {"hit_ratio": [1]}])
def test_damaged_results_are_refused(compared, change):
    with pytest.raises(ValueError, match="not a saved evaluation"):
        Evaluation.from_dict(compared.to_dict() | change)


def test_text_in_a_saved_result_stays_text(compared):
    plain = compared.to_dict() | {"model": "<i>", "split": "<i>"}
    plain["scores"]["all"]["<i>"] = plain["scores"]["all"]["EGES"]
    assert "<i>" not in Evaluation.from_dict(plain)._repr_html_()


@pytest.mark.parametrize("walks", [False, {"num_walks": 3}])
def test_the_future_cannot_change_the_model(trained, walks):
    past = planted(900)
    for future in planted(100, seed=1), planted(100, n_items=900, seed=2):
        # The future comes first in the file, and so first in the vocabulary.
        log = log_of(np.vstack([past, future])).sort_values("session", ascending=False, kind="stable")
        result = evaluate(log, SIDE, walks=walks, **QUICK)
        assert (result.train_events, result.items) == (past.size, len(SIDE))
    (_, one), (_, other) = trained
    assert one.wv.index_to_key == other.wv.index_to_key
    np.testing.assert_array_equal(one.wv.vectors, other.wv.vectors)
    assert one.recommend([3, 13]) == other.recommend([3, 13])


def test_the_future_cannot_help_any_method():
    future = 1000 + np.tile(np.arange(5), (100, 1))  # as easy as can be, for whoever has seen it
    result = evaluate(log_of(np.vstack([planted(900), future])), **QUICK)
    assert {row["hit_rate"].value for row in result.scores["all"].values()} == {0}
    assert result.ratio == 0
    assert "BGE has no hit" in str(result)


def test_no_method_repeats_an_unknown_item():
    future = 1000 + np.tile([0, 1, 0, 1, 0], (100, 1))
    result = evaluate(log_of(np.vstack([planted(900), future])), exclude_seen=False, **QUICK)
    assert {row["hit_rate"].value for row in result.scores["all"].values()} == {0}


def test_a_session_across_the_cut_trains_only_its_start(trained):
    log = log_of(np.arange(20).reshape(4, 5))
    result = evaluate(log, test_share=0.35, **QUICK)
    assert list(trained[0][0]) == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9], [10, 11, 12]]
    assert result.cases["all"] == 2 + 4
    assert "2024-03-01 00:13:00" in result.split


def test_events_of_one_moment_stay_on_one_side(trained):
    log = log_of(planted(100))
    log["time"] = pd.to_datetime(np.where(log.session < 97, "2024-03-01", "2024-03-02"))
    assert evaluate(log, **QUICK).train_events == 97 * 5
    log["time"] = pd.Timestamp("2024-03-01")
    assert evaluate(log, **QUICK).split.startswith("leave-last-out")


def test_recent_popularity_is_tried():
    sessions = np.vstack([planted(810), 1000 + np.arange(190 * 5).reshape(-1, 5) % 5])
    sessions[:810, :3] = np.arange(810 * 3).reshape(-1, 3) % 15  # old favourites, with more events
    assert evaluate(log_of(sessions), **QUICK).scores["all"]["popularity"]["hit_rate"].value == 1


def test_without_times_the_last_event_is_held_out(trained):
    result = evaluate([["a", "b", "c"], ["b", "c", "d", "e"], ["f"], ["a", "b", "a"]], **QUICK)
    assert list(trained[0][0]) == [["a", "b"], ["b", "c", "d"], ["f"], ["a", "b"]]
    assert result.cases["all"] == 2
    assert evaluate([["a", "b", "c"], ["a", "b", "a"]], exclude_seen=False, **QUICK).cases["all"] == 2


def test_sessions_of_two_are_both_trained_and_tested():
    result = evaluate(planted(3000)[:, :2], **QUICK)
    assert 200 < result.cases["all"] < 400
    assert result.scores["all"]["transitions"]["hit_rate"].value > 0.3


def test_one_long_session_does_not_decide():
    log = log_of(planted(1000))
    log.loc[4500:4899, ["session", "item"]] = np.column_stack([np.full(400, -1), 1000 + np.arange(400)])
    assert evaluate(log, **QUICK).cases["cold"] < 25


def test_every_form_gives_the_same_result(tmp_path):
    sessions = planted(300)
    (tmp_path / "lines.txt").write_text("\n".join(" ".join(map(str, row)) for row in sessions))
    log_of(sessions).drop(columns="time").to_csv(tmp_path / "log.csv", index=False)
    forms = sessions.tolist(), iter(sessions.tolist()), tmp_path / "lines.txt", str(tmp_path / "log.csv")
    expected = evaluate(sessions, SIDE, max_cases=100, **QUICK)
    assert expected.cases["all"] == 100
    for form in forms:
        assert evaluate(form, SIDE, max_cases=100, split="last", **QUICK) == expected


def test_the_training_part_keeps_whole_events(trained):
    log = orders().assign(amount=np.arange(3000) // 5 + 1)
    evaluate(read_events(log, weight="amount"), **QUICK)
    train, expected = trained[0][0], read_events(log[:2700], weight="amount")
    assert list(train) == list(expected)
    assert train.unordered
    np.testing.assert_array_equal(train.times, expected.times)
    np.testing.assert_array_equal(train.weights, expected.weights)
    assert train.users.ids.keys(train.users.rows) == expected.users.ids.keys(expected.users.rows)


@pytest.mark.parametrize("options", [{"split": "time"}, {"split": "last"}, {"task": "user"}])
def test_the_order_of_a_baskets_rows_changes_nothing(options):
    log = orders()
    in_order = log.sort_values(["session", "item"])
    assert evaluate(log, SIDE, **options, **QUICK) == evaluate(in_order, SIDE, **options, **QUICK)


def test_any_item_of_a_basket_may_be_the_last(trained):
    log = log_of(np.tile(np.arange(5), (500, 1))).assign(time=pd.Timestamp("2024-03-01"))
    evaluate(log, **QUICK)
    assert trained[0][0].counts == pytest.approx([400] * 5, abs=35)


def test_items_that_shared_a_basket_are_no_new_link():
    log = orders()
    log["item"] = log.user % 10 * 5 + np.arange(3000) % 5  # each aisle is bought whole
    log = log[(log.session < 10) | (log.session >= 590)]
    assert evaluate(log, test_share=0.5, **QUICK).links == 0


def test_a_history_reaches_back_over_pauses(trained):
    log = orders().drop(columns="session")
    assert evaluate(read_events(orders()), exclude_seen=False, **QUICK).cases["all"] == 60 * 4
    assert evaluate(read_events(log, gap="1h"), exclude_seen=False, **QUICK).cases["all"] == 60 * 5
    assert evaluate(read_events(log, gap="1h"), split="last", **QUICK).train_events == 3000 - 100


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_users_are_tested_on_what_they_have_later(trained, tmp_path, exclude_seen):
    log = orders()
    result = evaluate(log, task="user", topn=6, exclude_seen=exclude_seen, **QUICK)
    model, past = trained[0][1], log[:2700]
    lists = model.recommend_users(read_events(past), 6, exclude_seen=exclude_seen)
    had, later = (part.groupby("user")["item"].agg(set) for part in (past, log[2700:]))
    wanted = {user: items - had[user] if exclude_seen else items for user, items in later.items()}
    hits, sizes = np.array([(len(w & dict(lists[user]).keys()), len(w)) for user, w in wanted.items() if w]).T
    scores = result.scores["all"]
    assert result.cases["all"] == len(hits)
    found = [scores["BGE"][metric].value for metric in ("precision", "recall", "hit_rate")]
    assert found == pytest.approx([hits.mean() / 6, (hits / sizes).mean(), (hits > 0).mean()])
    assert list(scores) == ["BGE", "popularity", *["own purchases"] * (not exclude_seen), "user-kNN"]
    assert scores["user-kNN"]["precision"].value > 3 * scores["popularity"]["precision"].value
    assert result.ratio == pytest.approx(found[0] / scores[result.best_baseline]["precision"].value)
    assert Evaluation.from_dict(json.loads(json.dumps(result.to_dict()))) == result
    assert "times the precision" in str(result)
    eges_c.EGES(read_events(log), **QUICK).train().report(tmp_path / "r.html", evaluation=result.to_dict())
    assert "precision@6" in (tmp_path / "r.html").read_text()


def test_new_items_are_tested_for_users_too():
    log = orders()
    log.loc[2700:, "item"] += 200
    scores = evaluate(log, SIDE, task="user", **QUICK).scores["cold only"]
    assert list(scores) == ["EGES", "attributes"]
    assert 0.35 < scores["attributes"]["recall"].value < 0.65


def test_walks_are_split_by_edges(trained):
    graph = ItemGraph.from_sessions(planted(200))
    result = evaluate(graph.walks(num_walks=10), **QUICK)
    links = {frozenset((a, b)) for a in graph.vocabulary for b in graph.neighbors(a) if a != b}
    walked = {frozenset(walk[at : at + 2]) for walk in trained[0][0] for at in range(len(walk) - 1)}
    assert 0.05 < len(links - walked) / len(links) < 0.15
    assert result.links == result.cases["all"]  # no walk takes a tested link, in either direction
    assert result.link_auc["BGE"].value > 0.85


def test_settings_reach_the_model(trained):
    result = evaluate(planted(300), SIDE, aggregation="mean", objective="dot", seed=5, topn=1000, **QUICK)
    settings = trained[0][1].settings
    assert (result.model, settings.objective, settings.seed) == ("GES", "dot", 5)
    assert {row["hit_rate"].value for row in result.scores["all"].values()} == {1}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"split": "time"}, ValueError, "real times"),
        ({"split": "random"}, ValueError, "split must be"),
        ({"task": "users"}, ValueError, "task must be"),
        ({"task": "user"}, ValueError, "user column"),
        ({"task": "user", "sessions": orders().drop(columns="time")}, ValueError, "real times"),
        ({"task": "user", "sessions": orders(), "split": "last"}, ValueError, "splits by time"),
        ({"task": "user", "sessions": orders(n_users=600)}, ValueError, "earlier one of its user"),
        ({"test_share": 1}, ValueError, "test_share"),
        ({"topn": 0}, ValueError, "topn"),
        ({"max_cases": 0.5}, TypeError, "max_cases"),
        ({"walks": 20}, TypeError, "walks is"),
        ({"compare": True}, ValueError, "needs side information"),
        ({"aggregation": "sum"}, ValueError, "aggregation"),
        ({"windows": 3}, TypeError, "windows"),
        ({"sessions": []}, ValueError, "nothing to predict"),
        ({"sessions": [[1, 2, 1]]}, ValueError, "exclude_seen=False"),
    ],
)
def test_mistakes_are_named(options, error, message):
    with pytest.raises(error, match=message):
        evaluate(**{"sessions": planted(20)} | options)
