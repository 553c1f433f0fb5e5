import numpy as np
import pytest

from eges_c._util.ragged import Ragged
from eges_c.data.corpus import Sequences
from eges_c.data.vocabulary import Vocabulary
from eges_c.evaluation import baselines
from eges_c.evaluation.baselines import BACKWARD, DECAYS, VOTERS, WINDOW, VoteRanker, counting_baselines
from eges_c.evaluation.split import Cases

N = 60
POPULAR = np.arange(N, dtype=np.int32)


def joined(lists):
    return np.cumsum([0, *map(len, lists)]), np.concatenate(lists).astype(np.int32)


def lists_of(sessions, histories, topn, exclude_seen=True):
    offsets, tokens = joined(sessions)
    train = Sequences(Vocabulary(range(N)), tokens, offsets)
    cases = Cases(Ragged(*joined(histories)), np.zeros(len(histories), np.int32), np.arange(len(histories)))
    ranker = VoteRanker(cases, N, topn, exclude_seen, 2)
    return [lists for _, lists in counting_baselines(ranker, train, POPULAR, train.counts, POPULAR)]


def naive_tables(sessions):
    follows = np.zeros((N, N))
    for session in sessions:
        for at, item in enumerate(session):
            for distance, later in enumerate(session[at + 1 : at + 1 + WINDOW], 1):
                follows[item, later] += 1 / distance
    counts = np.bincount(np.concatenate(sessions), minlength=N) + 1
    yield (follows + follows.T) / np.sqrt(np.outer(counts, counts))
    for weight in BACKWARD:
        both = follows + weight * follows.T
        yield both / np.maximum(both.sum(1, keepdims=True), 1e-9)


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_baselines_match_their_naive_twin(monkeypatch, exclude_seen):
    monkeypatch.setattr(baselines, "TOKENS", 16)  # cuts the longer sessions
    monkeypatch.setattr(baselines, "CASES", 7)
    rng = np.random.default_rng(0)
    sessions = [rng.integers(N - 5, size=size) for size in rng.integers(1, 40, 12)]
    histories = [rng.integers(N, size=size) for size in rng.integers(1, 30, 20)]
    expected = [(matrix, decay) for matrix in naive_tables(sessions) for decay in DECAYS]
    for lists, (matrix, decay) in zip(lists_of(sessions, histories, 8, exclude_seen), expected, strict=True):
        for top, history in zip(lists, histories, strict=True):
            scores = sum(decay**age * matrix[item] for age, item in enumerate(history[::-1][:VOTERS]))
            if exclude_seen:
                scores[history] = -1
            np.testing.assert_allclose(scores[top], np.sort(scores)[::-1][:8], rtol=1e-4)
            assert len(set(top)) == 8


def test_popularity_breaks_ties_and_fills_lists():
    for lists in lists_of([[9, 30], [9, 20]], [[1, 9], [50]], 5):
        assert lists.tolist() == [[20, 30, 0, 2, 3], [0, 1, 2, 3, 4]]


def test_a_list_ends_when_all_else_was_seen():
    assert lists_of([[0, 1]], [np.arange(2, N)], 4)[0].tolist() == [[0, 1, -1, -1]]


def test_the_strongest_neighbours_are_kept(monkeypatch):
    monkeypatch.setattr(baselines, "NEIGHBOURS", 0)
    sessions = [[0, other] for other in range(1, 40) for _ in range(other)]
    for lists in lists_of(sessions, [[0]], 3, exclude_seen=False):
        assert lists.tolist() == [[39, 38, 37]]
