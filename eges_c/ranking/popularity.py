"""Popularity for ranking: the log-odds that training divides out, and a guess at it for cold items."""

import numpy as np

from eges_c._util.arrays import Doubles, Floats, Mask
from eges_c.data.catalogue import Catalogue
from eges_c.data.corpus import survival
from eges_c.data.side_info import SideInfo
from eges_c.data.weights import Weights
from eges_c.tuning import Scoring


def popularity_bias(catalogue: Catalogue, warm: Mask, weights: Weights, discounted: bool = True) -> Floats:
    """Return the term that `recommend` adds for each item."""
    settings, scoring = weights.settings, weights.settings.scoring
    traffic, n_served = catalogue.traffic.astype(float), len(warm)
    warm = np.pad(warm, (0, len(catalogue) - n_served))
    events = traffic + scoring.warm_pseudo_events
    if warm.any() and not warm.all():
        logs = np.log(events[warm])
        guess = logs.mean() + scoring.cold_spread * _regress(
            catalogue.side, warm, logs - logs.mean(), weights
        )
        guess = np.exp(np.minimum(guess, logs.max()))
        # The busier the shop, the more it says about an item that nobody has clicked it.
        discount = max(scoring.cold_discount, guess[warm].mean()) if discounted else 1
        events[~warm] = (traffic + guess / discount)[~warm]
    bias = settings.ns_exponent * np.log(events)
    if traffic.any():
        bias -= np.log(survival(traffic, settings.sample))
    return np.asarray(bias[:n_served], np.float32)


def usual_odds(traffic: Floats, scoring: Scoring) -> Floats:
    """Return what by="together" takes off each score: the log of how likely the item is after any history.

    Every item's traffic is padded by that of a middling item, or one coincidence would be the greatest lift.
    """
    ordered = np.sort(np.append(traffic, 0))
    others = ordered[: max(len(ordered) - scoring.bestsellers, 1)]
    middling = others[others[:-1].cumsum().searchsorted(scoring.rare_traffic * ordered.sum())]
    padding = np.float32(max(middling, scoring.least_lift_events))
    return np.asarray(np.log1p(traffic / padding), np.float32)


def _regress(side: SideInfo, warm: Mask, targets: Doubles, weights: Weights) -> Doubles:
    """Fit the warm items' targets to their values by ridge regression, and predict for all items."""
    # A useful field counts for more, and a list of k values for as much as one value.
    owners, fields, strengths = side.held.owners, side.field_of[side.codes], weights.usefulness(side)
    cells = owners.astype(np.int64) * len(side.fields) + fields
    features, scoring = strengths[fields] / np.sqrt(np.bincount(cells)[cells]), weights.settings.scoring

    def by_item(effects: Doubles) -> Doubles:
        return np.bincount(owners, features * effects[side.codes], len(side)).astype(float)

    def by_value(errors: Doubles) -> Doubles:
        return np.bincount(side.codes, features * (errors * warm)[owners], side.n_values).astype(float)

    # Conjugate gradients, preconditioned by the diagonal. Importing SciPy's would add 0.2 s to each command.
    diagonal = np.bincount(side.codes, features**2 * warm[owners], side.n_values) + scoring.ridge
    wanted, effects = np.zeros(len(side)), np.zeros(side.n_values)
    wanted[warm] = targets
    residual, direction, previous = by_value(wanted), np.zeros(side.n_values), 1.0
    for _ in range(scoring.solver_steps):
        if (size := float(residual @ (residual / diagonal))) < 1e-12:
            break
        direction, previous = residual / diagonal + size / previous * direction, size
        image = by_value(by_item(direction)) + scoring.ridge * direction
        step = size / (direction @ image)
        effects += step * direction
        residual -= step * image
    return by_item(effects)
