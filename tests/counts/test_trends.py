import numpy as np
import pytest

from eges_c.counts import events
from eges_c.counts.events import TimedLog
from eges_c.counts.trends import Clock, Trends
from eges_c.data.corpus import Sequences
from eges_c.data.vocabulary import Vocabulary
from eges_c.tuning import Reranking

ITEMS = Vocabulary(range(10))


def log_at(seconds):
    """Return sessions of two weighted events."""
    rng, n = np.random.default_rng(len(seconds)), len(seconds)
    columns = {"times": np.array(seconds) * 10**6, "weights": rng.uniform(1, 3, n).astype(np.float32)}
    return TimedLog(
        Sequences(ITEMS, rng.integers(10, size=n), np.arange(0, n + 1, 2), **columns), ITEMS, True
    )


def trends_of(*logs):
    trends = Trends.empty(Clock.of(logs[0], Reranking()), len(ITEMS))
    for log in logs:
        trends = trends.with_log(log)
    return trends


@pytest.mark.parametrize("later", [range(1000, 1200), range(300, 500)], ids=["newer", "older"])
def test_each_event_fades_by_its_age(later, monkeypatch):
    monkeypatch.setattr(events, "BLOCK", 64)
    logs = log_at(range(900)), log_at(later)
    trends, expected = trends_of(*logs), np.zeros((len(ITEMS), 4))
    now, lives = max(899, later[-1]), np.array([np.inf, *trends.clock.half_lives])
    for corpus in (log.corpus for log in logs):
        for item, time, weight in zip(corpus.tokens, corpus.times / 1e6, corpus.weights, strict=True):
            expected[item] += weight / corpus.weights.mean() * 0.5 ** ((now - time) / lives)
    assert trends.clock.now == now
    np.testing.assert_allclose(trends.counts, expected, 1e-4, 1e-9)


def test_half_lives_span_shares_of_the_newest_events():
    clock = Clock.of(log_at(range(0, 100_000, 10)), Reranking())
    assert clock.half_lives == pytest.approx(np.multiply(Reranking.half_life_shares, 100_000), abs=110)


def test_stray_dates_do_not_move_the_first_clock():
    assert trends_of(log_at([*range(5000), 10**9, 10**9])).clock.now == pytest.approx(5000, abs=10)


@pytest.mark.parametrize("size", [20, 500])
def test_stray_dates_in_a_small_log_do_not_stop_the_clock(size):
    first, stray = log_at(range(5000)), log_at([*range(5000, 5000 + size), 10**9, 10**9])
    assert trends_of(first, stray).clock.now == pytest.approx(5000 + size, abs=10)
    assert trends_of(stray).clock.now == pytest.approx(5000 + size, abs=10)
