import numpy as np
import pytest

from eges_c._util.ragged import Ragged
from eges_c.counts import events
from eges_c.data.corpus import Owners, Sequences
from eges_c.data.vocabulary import Vocabulary
from eges_c.evaluation import baselines, past, votes
from eges_c.evaluation.baselines import EASE_RIDGE, FADES, LIKE_USERS, WINDOW, Baselines
from eges_c.evaluation.cases import Cases
from eges_c.evaluation.past import Past
from eges_c.evaluation.votes import FAINTEST, VoteRanker

N = 60
ITEMS = Vocabulary(range(N))
BY_NUMBER = np.arange(N, 0, -1.0)


def joined(lists):
    return Ragged(np.cumsum([0, *map(len, lists)]), np.concatenate(lists).astype(np.int32))


def past_of(sessions, **columns):
    offsets, tokens = joined(sessions)
    return Past(Sequences(ITEMS, tokens, offsets, **columns), ITEMS)


def cases_of(histories, targets=None):
    return Cases(joined(histories), joined(targets or [[0]] * len(histories)), np.arange(len(histories)))


def baselines_of(sessions, topn, exclude_seen=True, **columns):
    return Baselines(past_of(sessions, **columns), BY_NUMBER, VoteRanker(N, N, topn, exclude_seen, 2))


def meetings(log, backward, memory=None):
    return sum(log.meetings(np.ones(N, bool), WINDOW, backward, memory)).toarray()


def naive_tables(sessions, freshness):
    follows, holds = np.zeros((N, N)), np.zeros((len(sessions), N))
    for number, session in enumerate(sessions):
        holds[number, session] = 1
        for at, item in enumerate(session):
            for distance, later in enumerate(session[at + 1 : at + 1 + WINDOW], 1):
                follows[item, later] += 1 / distance
    onward = follows + 0.3 * follows.T
    ease = np.zeros((N, N))
    for item in range(N):  # a ridge regression on the other items
        others = holds * (np.arange(N) != item)
        ease[:, item] = np.linalg.solve(others.T @ others + EASE_RIDGE * np.eye(N), others.T @ holds[:, item])
    return {
        "item-CF": (follows + follows.T) / np.sqrt(np.outer(BY_NUMBER + 1, BY_NUMBER + 1)),
        "transitions": onward / np.maximum(onward.sum(1, keepdims=True), 1e-9),
        "log counts": np.log1p(onward),
        "session-kNN": holds.T * np.sqrt(freshness / holds.sum(1)) @ holds,
        "EASE": ease,
    }


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_baselines_match_their_naive_twin(monkeypatch, exclude_seen):
    monkeypatch.setattr(events, "BLOCK", 50)
    monkeypatch.setattr(votes, "CASES", 7)
    rng = np.random.default_rng(0)
    sessions = [rng.integers(N - 5, size=size) for size in rng.integers(1, 40, 12)]
    histories = [rng.integers(N, size=size) for size in rng.integers(1, 30, 20)]
    tested = baselines_of(sessions, 8, exclude_seen, times=np.arange(sum(map(len, sessions))) * 10**6)
    cases, tables = cases_of(histories), naive_tables(sessions, tested.past.sessions(0.2)[1])
    variants = dict(tested._for_next(cases))
    for name, table in tables.items():
        for variant, fade in zip(variants[name], FADES, strict=True):
            for top, history in zip(tested.ranker.lists(cases, variant), histories, strict=True):
                weights = fade ** np.arange(len(history))
                scores = (weights * (weights > FAINTEST) @ table[history[::-1]]).clip(0)
                if exclude_seen:
                    scores[history] = -1
                np.testing.assert_allclose(scores[top], np.sort(scores)[::-1][:8], rtol=1e-3, atol=1e-7)
                assert len(set(top)) == 8


def test_a_set_is_one_step_whose_items_meet_both_ways():
    log = past_of([[1, 2, 3, 4, 5]], times=np.array([0, 0, 0, 0, 1]), unordered=True)
    expected = np.zeros((N, N))
    expected[1:5, 1:5], expected[1:5, 5] = (1 - np.eye(4)) / 4, 1 / 2
    np.testing.assert_allclose(meetings(log, backward=0), expected)


def test_a_large_set_makes_a_linear_number_of_pairs():
    def pairs(size):
        items, times = Vocabulary(range(size + 1)), np.append(np.zeros(size, int), 1)
        log = Sequences(items, np.arange(size + 1), np.array([0, size + 1]), times=times, unordered=True)
        return sum(Past(log, items).meetings(np.ones(size + 1, bool), WINDOW, 1)).nnz

    assert pairs(4000) < 4000 * (2 * WINDOW + 1) * past.LARGEST_STEP


def test_weights_and_age_count():
    sessions, times = [[1, 2], [1, 3]], np.array([0, 1, 100, 101]) * 10**6
    weighted = meetings(past_of(sessions, times=times, weights=np.float32([3, 3, 1, 1])), 0)
    assert weighted[1, [2, 3]] == pytest.approx([1.5, 0.5])
    faded = meetings(past_of(sessions, times=times), 0, memory=1)
    assert faded[1, [2, 3]] == pytest.approx([0.5, 1], abs=0.01)


def test_popularity_breaks_ties_and_fills_lists():
    lists = baselines_of([[9, 30], [9, 20]], 5).next_lists(cases_of([[1, 9], [50]]))
    assert lists["transitions"].tolist() == [[20, 30, 0, 2, 3], [0, 1, 2, 3, 4]]


def test_a_list_ends_when_all_else_was_seen():
    for lists in baselines_of([[0, 1]], 4).next_lists(cases_of([np.arange(2, N)])).values():
        assert [sorted(top[:2]) + top[2:] for top in lists.tolist()] == [[0, 1, -1, -1]]


def test_the_strongest_neighbours_are_kept(monkeypatch):
    monkeypatch.setattr(baselines, "NEIGHBOURS", 1)
    sessions = [[0, other] for other in range(1, 40) for _ in range(other)]
    lists = baselines_of(sessions, 3).next_lists(cases_of([[0]]))
    assert lists["transitions"].tolist() == [[39, 38, 37]]


def test_the_latest_items_come_first_only_where_that_helps(monkeypatch):
    monkeypatch.setattr(votes, "TRIAL", 1)
    tested, histories = baselines_of([[7, 1], [7, 2], [7, 3]], 3, exclude_seen=False), [[5, 6, 7]] * 2
    assert tested.next_lists(cases_of(histories, [[5], [5]]))["transitions"].tolist() == [[7, 6, 5]] * 2
    assert tested.next_lists(cases_of(histories, [[3], [3]]))["transitions"].tolist() == [[1, 2, 3]] * 2


def test_user_baselines_match_their_naive_twin():
    rng = np.random.default_rng(0)
    sessions = [rng.integers(N, size=30) for _ in range(10)]
    users = Owners(Vocabulary(range(10)), np.arange(10, dtype=np.int32))
    tested = baselines_of(sessions, 5, False, times=np.zeros(300, int), users=users)
    own = tested.past.users(10, 1).toarray()
    own /= own.sum(1, keepdims=True)
    directions = own / np.linalg.norm(own, axis=1, keepdims=True)
    alike = directions @ directions.T
    mixed = own + LIKE_USERS[0] * alike / alike.sum(1, keepdims=True) @ own
    lists = tested.user_lists(cases_of(sessions, mixed.argsort()[:, -5:].tolist()), 10)
    for name, scores in {"own purchases": own, "user-kNN": mixed}.items():
        found = np.take_along_axis(scores, lists[name], 1)
        np.testing.assert_allclose(found, np.sort(scores)[:, ::-1][:, :5], rtol=1e-4)
