"""What by="together" takes off each item's score, so that lists hold what the history itself brings."""

import numpy as np

from eges_c._util.arrays import Floats, Rows
from eges_c._util.ragged import Ragged
from eges_c.ranking.histories import Histories
from eges_c.ranking.method import Method, Scope
from eges_c.tuning import Scoring

BUSY, PROBES = 5000, 256  # of so many items, so many have their lists sampled
LISTED, DEPTH = 10, 40  # the length of a list, and of the ranking that it is refilled from
ROUNDS = 4


def usual_odds(traffic: Floats, scoring: Scoring) -> Floats:
    """Return what by="together" takes off each score: the log of how likely the item is after any history.

    Every item's traffic is padded by that of a middling item, or one coincidence would be the greatest lift.
    """
    ordered = np.sort(np.append(traffic, 0))
    others = ordered[: max(len(ordered) - scoring.bestsellers, 1)]
    middling = others[others[:-1].cumsum().searchsorted(scoring.rare_traffic * ordered.sum())]
    padding = np.float32(max(middling, scoring.least_lift_events))
    return np.asarray(np.log1p(traffic / padding), np.float32)


def crowding(method: Method, probes: Rows, n_items: int, scoring: Scoring) -> Floats:
    """Return what more to take off, so that no item is in too many of the lists after these items.

    A network may favour an item, such as this week's hit, by more than its traffic explains.
    """
    extra, n_served = np.zeros(len(method.warm) + 1, np.float32), len(method.warm)
    if n_served * scoring.most_lists < 2 * LISTED:  # so few items must all be in many lists
        return extra[:-1]
    probes = probes[:: len(probes) // PROBES + 1].copy()
    scope = Scope(np.arange(n_items) < n_served, None, exclude_seen=True)
    rows, scores = method.top(Histories(Ragged.singles(probes)), DEPTH, scope)
    most = int(scoring.most_lists * len(probes)) + 1
    for _ in range(ROUNDS):
        now = scores - extra[rows]
        leads = now - np.sort(now)[:, -LISTED - 1, None]
        for item in np.flatnonzero(np.bincount(rows[leads > 0]) > most):
            extra[item] += np.sort(leads[rows == item])[-most - 1]
    return extra[:-1]
