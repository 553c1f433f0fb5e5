"""What the ranker learns from planted logs, beside the formula."""

import numpy as np
import planted
import pyarrow as pa
import pytest
from saved_models import DAY, START, orders, usual

from eges_c import EGES, read_events


def trained(log, side=None, **options):
    return EGES(log, side, **{"vector_size": 16, "epochs": 4, "workers": 1} | options).train()


def both(log, side=None, **options):
    return [trained(log, side, ranking=ranking, **options) for ranking in ("learned", "vectors")]


def as_log(sessions, seconds=600, **columns):
    """Sessions begin so many seconds apart, and an event takes one."""
    numbers, places = np.indices(np.shape(sessions)).reshape(2, -1)
    times = START + numbers * seconds + places
    return pa.table({"session": numbers, "item": np.ravel(sessions), "time": times, **columns})


def hit_rate(model, histories, targets, **options):
    return np.mean([ranking[0][0] for ranking in model.recommend_many(histories, 1, **options)] == targets)


@pytest.mark.parametrize("objective", ["cosine", "dot"])
def test_it_learns_direction(objective):
    starts, items = np.random.default_rng(0).integers(100, size=(1500, 1)), np.arange(100)
    learned, formula = both((starts + np.arange(4)) % 100, objective=objective)
    assert hit_rate(learned, items[:, None], (items + 1) % 100) > 0.95
    assert hit_rate(formula, items[:, None], (items + 1) % 100) < 0.7


def test_it_learns_that_shoppers_return_to_the_item_before_the_last():
    pairs = np.array(planted.sessions(count=1700, length=2))
    learned, formula = both(np.tile(pairs[200:], 3))
    assert hit_rate(learned, pairs[:200], pairs[:200, 0], exclude_seen=False) > 0.9
    assert hit_rate(formula, pairs[:200], pairs[:200, 0], exclude_seen=False) < 0.6


def test_it_follows_a_change_of_taste():
    firsts, items = np.random.default_rng(0).integers(40, size=4000), np.arange(40)
    seconds = 40 + (firsts + (np.arange(4000) > 2800)) % 40
    learned, formula = both(read_events(as_log(np.column_stack([firsts, seconds]))))
    assert hit_rate(learned, items[:, None], 40 + (items + 1) % 40) > 0.9
    assert hit_rate(formula, items[:, None], 40 + (items + 1) % 40) < 0.5


def test_it_learns_a_users_usual_purchases():
    def share(model):
        lists = model.recommend_users(log, 3, exclude_seen=False)
        return np.mean([[item in usual(user) for item, _ in lists[f"shopper-{user}"]] for user in range(300)])

    learned, formula = both(log := read_events(orders()))
    assert share(learned) > 0.8 and share(formula) < 0.5


def test_a_tiny_log_gets_exactly_the_formula():
    learned, formula = both(planted.sessions(20, 4, 30))
    histories = [[], [1], [2, 6, 2]]
    assert learned.recommend_many(histories) == formula.recommend_many(histories)


@pytest.mark.parametrize("objective", ["cosine", "dot"])
def test_the_ranker_leaves_the_vectors_alone_and_one_thread_repeats_itself(objective, tmp_path):
    learned, formula = both(log := read_events(orders(80), weight="quantity"), objective=objective)
    np.testing.assert_array_equal(learned.wv.vectors, formula.wv.vectors)
    assert learned.recommend(1) != formula.recommend(1)
    learned.save(tmp_path / "first")
    trained(log, objective=objective).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_the_order_of_a_baskets_rows_changes_nothing():
    log = orders(80)
    backward = log.sort_by([("user", "ascending"), ("time", "ascending"), ("item", "descending")])
    shuffled = log.take(np.random.default_rng(0).permutation(len(log)))
    tables = [
        table.sort_by([("user", "ascending"), ("time", "ascending")]) for table in (log, backward, shuffled)
    ]
    first, *others = (trained(read_events(table, weight="quantity")) for table in tables)
    for other in others:
        assert other.recommend_many([[1], [2, 12]]) == first.recommend_many([[1], [2, 12]])
        assert other.recommend_users(shuffled) == first.recommend_users(log)


@pytest.mark.parametrize("options", [{"weight": "worth"}, {"action_weights": {"buy": 9}}], ids=str)
def test_weights_move_the_vectors_popularity_and_the_ranker(options):
    """Item i is mostly viewed with 20 + i, and sometimes bought with 40 + i."""
    rng, items = np.random.default_rng(0), np.arange(20)
    firsts, bought = rng.integers(20, size=3000), rng.random(3000) < 0.25
    columns = {"action": np.where(bought, "buy", "view").repeat(2), "worth": (1 + 8 * bought).repeat(2)}
    log = as_log(np.column_stack([firsts, firsts + 20 + 20 * bought]), **columns)
    for given, favoured, other in ({}, 20, 40), (options, 40, 20):
        learned, formula = both(read_events(log, **given), sample=0)
        for model in learned, formula:
            assert hit_rate(model, items[:, None], favoured + items) > 0.9
            popular = dict(model.recommend([], 60))
            assert sum(map(popular.get, favoured + items)) > 1.5 * sum(map(popular.get, other + items))


def test_the_unit_of_weights_does_not_matter():
    log = orders(80)
    log = log.append_column("grams", pa.array(log["quantity"].to_numpy() * 1024))
    first, second = (trained(read_events(log, weight=name)) for name in ("quantity", "grams"))
    assert first.recommend([1, 11]) == second.recommend([1, 11])


@pytest.mark.parametrize("ranking", ["learned", "vectors"])
def test_an_empty_history_gets_what_is_trending(ranking):
    sessions = np.random.default_rng(0).integers(5, size=(1000, 3))
    sessions[900:] += 5
    log = as_log(sessions, DAY // 10)
    model = trained(read_events(log.take(np.arange(len(log))[::-1])), ranking=ranking)
    assert {item for item, _ in model.recommend([], 5)} == {5, 6, 7, 8, 9}


def test_cold_items_do_not_flood_lists_even_if_the_newest_events_are_of_new_items():
    sessions = np.array(planted.sessions(count=1500))
    sessions[-150:, -1] = 200 + np.arange(150) // 10 * 10 + sessions[-150:, 0] % 10
    model = trained(read_events(as_log(sessions)), planted.side_info(range(600)))
    cold = set(model.cold_items)
    lists = model.recommend_many(planted.sessions(count=100, length=2, seed=1))
    assert np.mean([item in cold for ranking in lists for item, _ in ranking]) < 0.05
    assert planted.purity(model.recommend(593), 593) == 1
    assert planted.purity(model.recommend(3, candidates=cold), 3) == 1
