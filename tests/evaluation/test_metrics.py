import math

import numpy as np
import pytest

from eges_c.evaluation.metrics import accuracy, auc, coverage, hit_ratio, mean, ranks_of, set_accuracy

LISTS = np.array([[4, 5, 6], [1, 2, 4], [7, -1, -1], [5, 6, 4]], np.int32)


def test_metrics_by_hand():
    ranks = ranks_of(np.array([4, 4, 0, 6]), LISTS)
    assert ranks.tolist() == [1, 3, math.inf, 2]
    expected = 3 / 4, (1 + 1 / 2 + 1 / math.log2(3)) / 4, (1 + 1 / 3 + 1 / 2) / 4
    assert [estimate.value for estimate in accuracy(ranks, np.arange(4))] == pytest.approx(expected)
    assert coverage(LISTS, np.arange(4), np.arange(10) >= 2).value == 5 / 8


def test_metrics_of_many_targets_by_hand():
    ranks, users = np.array([1, 4, np.inf, np.inf, 2]), np.array([7, 7, 7, 3, 5])
    expected = (2 + 0 + 1) / 4 / 3, (2 / 3 + 0 + 1) / 3, 2 / 3
    assert [estimate.value for estimate in set_accuracy(ranks, users, 4)] == pytest.approx(expected)


def test_auc_matches_its_naive_twin():
    rng = np.random.default_rng(0)
    true, false = rng.integers(2, 9, 50), rng.integers(0, 7, 40)
    expected = np.mean([(a > b) + (a == b) / 2 for a in true for b in false])
    assert auc(true, false, np.arange(50)).value == pytest.approx(expected)


def test_no_hit_still_leaves_doubt():
    assert mean(np.zeros(100), np.arange(100)) == pytest.approx((0, 0, 0.037), abs=1e-3)
    assert mean(np.ones(100), np.arange(100)) == pytest.approx((1, 0.963, 1), abs=1e-3)


def test_a_ratio_is_never_nan():
    hit, miss, one = np.ones(1), np.zeros(1), np.zeros(1, int)
    pairs = (miss, miss), (miss, hit), (hit, miss), (hit, hit)
    assert [hit_ratio(*pair, one).value for pair in pairs] == [0, 0, math.inf, 1]


def test_intervals_hold_the_truth_95_times_in_100_though_sessions_differ():
    rng, sessions, held = np.random.default_rng(0), np.repeat(np.arange(200), 8), []
    for _ in range(400):
        ease = rng.beta(0.2, 0.8, 200)[sessions]
        ours, theirs = (np.where(rng.random(1600) < ease * skill, 1, np.inf) for skill in (1, 0.5))
        area = auc(rng.normal(1, 1, 200)[sessions], rng.normal(0, 1, 400), sessions)
        estimates = accuracy(ours, sessions)[0], hit_ratio(1 / ours, 1 / theirs, sessions), area
        truths = 0.2, 2, (1 + math.erf(0.5)) / 2
        held.append([low < truth < high for (_, low, high), truth in zip(estimates, truths, strict=True)])
    assert np.mean(held, axis=0) == pytest.approx(0.95, abs=0.03)


def test_the_interval_of_coverage_matches_its_spread():
    rng, chances = np.random.default_rng(0), 1 / np.arange(1, 1001)
    draws = rng.choice(1000, (200, 300, 5), p=chances / chances.sum())
    values, lows, highs = np.array([coverage(lists, np.arange(300), chances > 0) for lists in draws]).T
    assert 0.9 < (highs - lows).mean() / (2 * 1.96 * values.std()) < 1.5
