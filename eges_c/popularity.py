"""Popularity for ranking: the log-odds that training divides out, and a guess at it for cold items."""

import numpy as np

from eges_c.arrays import Doubles, Floats, Mask
from eges_c.inventory import Inventory
from eges_c.task import survival
from eges_c.weights import Weights

WARM_PSEUDO_EVENTS = 2
COLD_SPREAD = 2  # regression narrows its guesses, and ranking does better with them widened again
COLD_DISCOUNT = 20  # the least divisor of a guess, so that the unclicked do not crowd lists
RIDGE = 9
SOLVER_STEPS = 12


def popularity_bias(inventory: Inventory, warm: Mask, weights: Weights) -> Floats:
    """Return the term that `recommend` adds for each item."""
    traffic = inventory.traffic.astype(float)
    events = traffic + WARM_PSEUDO_EVENTS
    if warm.any() and not warm.all():
        logs = np.log(events[warm])
        guess = logs.mean() + COLD_SPREAD * _regress(inventory, warm, logs - logs.mean(), weights)
        guess = np.exp(np.minimum(guess, logs.max()))
        # The busier the shop, the more it says about an item that nobody has clicked it.
        events[~warm] = (traffic + guess / max(COLD_DISCOUNT, guess[warm].mean()))[~warm]
    bias = weights.settings.ns_exponent * np.log(events)
    if traffic.any():
        bias -= np.log(survival(traffic, weights.settings.sample))
    return np.asarray(bias, np.float32)


def _regress(inventory: Inventory, warm: Mask, targets: Doubles, weights: Weights) -> Doubles:
    """Fit the warm items' targets to their values by ridge regression, and predict for all items."""
    side = inventory.side
    fields = np.repeat(np.arange(len(side.fields)), np.diff(side.field_starts))[side.codes]
    owners = np.repeat(np.arange(len(side)), np.diff(side.offsets))
    lists = owners * len(side.fields) + fields
    strengths = np.ones(len(side.fields))
    if weights.attends:
        strengths[: len(weights.field_logits)] = np.exp(weights.field_logits)
    features = strengths[fields] / np.sqrt(np.bincount(lists)[lists])

    def predict(effects: Doubles) -> Doubles:
        return np.bincount(owners, features * effects[side.codes], len(side)).astype(float)

    def blame(errors: Doubles) -> Doubles:
        return np.bincount(side.codes, features * (errors * warm)[owners], side.n_values).astype(float)

    # Conjugate gradients, preconditioned by the diagonal.
    diagonal = np.bincount(side.codes, features**2 * warm[owners], side.n_values) + RIDGE
    wanted, effects = np.zeros(len(side)), np.zeros(side.n_values)
    wanted[warm] = targets
    residual, direction, previous = blame(wanted), np.zeros(side.n_values), 1.0
    for _ in range(SOLVER_STEPS):
        if (size := float(residual @ (residual / diagonal))) < 1e-12:
            break
        direction, previous = residual / diagonal + size / previous * direction, size
        image = blame(predict(direction)) + RIDGE * direction
        step = size / (direction @ image)
        effects += step * direction
        residual -= step * image
    return predict(effects)
