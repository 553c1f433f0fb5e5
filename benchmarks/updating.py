"""Thirty daily updates beside a full retrain. Arguments: EVENTS ITEMS [SEEDS]

The log's last 14 days with traffic are the test: each item of a session is predicted from those before it.
"""

import numpy as np

from benchmarks.harness import seconds
from eges_c import EGES, read_events, read_items

DAY = 86_400_000_000
UPDATES, TEST_DAYS = 30, 14


def main(events: str, items: str, seeds: str = "3") -> None:
    sessions, side = read_events(events), read_items(items)
    days = np.unique(sessions.times[sessions.offsets[:-1]] // DAY, return_inverse=True)[1]
    days -= days.max() + 1 - TEST_DAYS  # the test starts on day 0
    dated = list(zip(days.tolist(), sessions, strict=True))

    def between(first: float, stop: float) -> list[list]:
        return [session for day, session in dated if first <= day < stop]

    cases = [(s[:at], s[at]) for s in between(0, np.inf) for at in range(1, len(s)) if s[at] not in s[:at]]
    cases = cases[:: len(cases) // 20_000 + 1]

    def hit_rate(model: EGES) -> float:
        rankings = model.recommend_many(history for history, _ in cases)
        return np.mean(
            [target in dict(ranking) for (_, target), ranking in zip(cases, rankings, strict=True)]
        )

    def run(seed: int) -> list[float]:
        model, logs, full = EGES(between(-np.inf, -UPDATES), side, seed=seed).train(), between(-np.inf, 0), []
        stale, daily = hit_rate(model), [between(day, day + 1) for day in range(-UPDATES, 0)]
        slowest = max(seconds(lambda log=log: model.update(log)) for log in daily)
        retrain = seconds(lambda: full.append(EGES(logs, side, seed=seed).train()))
        return [stale, hit_rate(model), hit_rate(full[0]), slowest / retrain]

    stale, updated, retrained, cost = np.mean([run(seed) for seed in range(int(seeds))], axis=0)
    print(f"hit rate: stale {stale:.4f}, updated {updated:.4f}, retrained {retrained:.4f}")
    print(
        f"updated is {updated / retrained:.3f} of retrained; the slowest update costs {cost:.3f} of a retrain"
    )
