"""Ranking metrics with 95% intervals, which count the cases of one session as one observation."""

import math
from typing import NamedTuple

import numpy as np

from eges_c._util.arrays import Doubles, Mask, Offsets, Rows

Z = 1.96


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def ranks_of(targets: Rows, lists: Rows) -> Doubles:
    """Return each target's place in its list, from 1, or infinity."""
    found = lists == targets[:, None]
    return np.where(found.any(1), found.argmax(1) + 1, np.inf)


def accuracy(ranks: Doubles, sessions: Offsets) -> tuple[Estimate, Estimate, Estimate]:
    """Return hit rate, NDCG and MRR."""
    hits = np.isfinite(ranks).astype(float)
    return mean(hits, sessions), mean(1 / np.log2(ranks + 1), sessions), mean(1 / ranks, sessions)


def set_accuracy(ranks: Doubles, users: Offsets, topn: int) -> tuple[Estimate, Estimate, Estimate]:
    """Return precision, recall and hit rate, as means over the users, who each have some of the targets."""
    each, owners, n_targets = np.unique(users, return_inverse=True, return_counts=True)
    hits = np.bincount(owners, np.isfinite(ranks)).astype(float)
    return mean(hits / topn, each), mean(hits / n_targets, each), mean(np.sign(hits), each)


def mean(values: Doubles, sessions: Offsets) -> Estimate:
    """Return the mean of values from 0 to 1."""
    value = float(values.mean())
    variance, n_sessions = _variance(values - value, sessions)
    return _wilson(value, variance / len(values) ** 2, n_sessions)


def coverage(lists: Rows, sessions: Offsets, items: Mask) -> Estimate:
    """Return the share of the marked items that some list holds. The interval is a jackknife's."""
    _, sessions = np.unique(sessions, return_inverse=True)
    counted = (lists >= 0) & items[lists]
    pairs = np.unique((lists.astype(np.int64) << 32 | sessions[:, None])[counted])
    _, firsts, n_sessions = np.unique(pairs >> 32, return_index=True, return_counts=True)
    lost = np.bincount(pairs[firsts[n_sessions == 1]] & 0xFFFFFFFF, minlength=sessions.max() + 1)
    total = max(int(items.sum()), 1)
    value, error = len(firsts) / total, Z * math.sqrt(lost.var() * len(lost)) / total
    return Estimate(value, max(value - error, 0.0), min(value + error, 1.0))


def hit_ratio(hits: Doubles, rival: Doubles, sessions: Offsets) -> Estimate:
    """Return the ratio of two methods' hits, given those on each of the same cases.

    A method that never hits has a ratio of 0, even against another such, so that it passes no gate.
    """
    if not hits.any() or not rival.any():
        return Estimate(math.inf if hits.any() else 0.0, 0.0, math.inf)
    value = float(hits.sum() / rival.sum())
    variance, n_sessions = _variance(hits / hits.sum() - rival / rival.sum(), sessions)
    if n_sessions < 2:
        return Estimate(value, 0.0, math.inf)
    spread = math.exp(Z * math.sqrt(variance))
    return Estimate(value, value / spread, value * spread)


def auc(true: Doubles, false: Doubles, sessions: Offsets) -> Estimate:
    """Return the chance that a true pair outscores a false one, with DeLong's variance."""
    wins, losses = _share_below(true, false), _share_below(false, true)
    value = float(wins.mean())
    variance, n_sessions = _variance(wins - value, sessions)
    return _wilson(value, variance / len(true) ** 2 + losses.var() / len(false), n_sessions)


def _share_below(scores: Doubles, others: Doubles) -> Doubles:
    others = np.sort(others)
    return (others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / (2 * len(others))


def _variance(residuals: Doubles, sessions: Offsets) -> tuple[float, int]:
    """Return the variance of the residuals' sum, and the number of sessions."""
    sums = np.bincount(np.unique(sessions, return_inverse=True)[1], residuals)
    return float(sums @ sums) * len(sums) / max(len(sums) - 1, 1), len(sums)


def _wilson(value: float, variance: float, n_sessions: int) -> Estimate:
    """Return Wilson's interval for as many coin tosses as have this variance. It holds near 0 too."""
    weight = Z**2 * (variance / (value * (1 - value)) if variance > 1e-20 else 1 / n_sessions)
    centre, error = value + weight / 2, math.sqrt(weight * value * (1 - value) + weight**2 / 4)
    low, high = (centre - error) / (1 + weight), (centre + error) / (1 + weight)
    return Estimate(value, float(np.clip(low, 0, value)), float(np.clip(high, value, 1)))
