"""Popularity for ranking: the log-odds that training divides out, and a guess at it for cold items."""

import math
from typing import NamedTuple

import numpy as np

from eges_c._util.arrays import Doubles, Floats, Mask
from eges_c.data.catalogue import Catalogue
from eges_c.data.corpus import survival
from eges_c.data.side_info import SideInfo
from eges_c.data.weights import Weights
from eges_c.tuning import Scoring


class ColdGuess(NamedTuple):
    """The log of the events that an item would have: `mean`, plus the effects of its values, up to `most`."""

    effects: Doubles  # by the catalogue's codes
    mean: float
    most: float
    discount: float  # the busier the shop, the more it says about an item that nobody has clicked it

    @classmethod
    def fit(cls, catalogue: Catalogue, warm: Mask, weights: Weights) -> "ColdGuess":
        """`warm` runs over the first items."""
        scoring, side = weights.settings.scoring, catalogue.side
        warm = np.pad(warm, (0, len(catalogue) - len(warm)))
        if not warm.any():
            least = math.log(scoring.warm_pseudo_events)
            return cls(np.zeros(side.n_values), least, least, 1)
        logs = np.log(catalogue.traffic[warm].astype(float) + scoring.warm_pseudo_events)
        features = _features(side, weights)
        effects = scoring.cold_spread * _regress(side, features, warm, logs - logs.mean(), scoring)
        guess = cls(effects, float(logs.mean()), float(logs.max()), 1)
        return guess._replace(discount=max(scoring.cold_discount, guess._events(side, features)[warm].mean()))

    def events(self, side: SideInfo, weights: Weights) -> Doubles:
        return self._events(side, _features(side, weights))

    def _events(self, side: SideInfo, features: Doubles) -> Doubles:
        """Overwrites `features`, which are as long as the catalogue's codes."""
        features *= self.effects[side.codes]
        by_values = np.bincount(side.held.owners, features, len(side))
        return np.asarray(np.exp(np.minimum(self.mean + by_values, self.most)) / self.discount)

    def bias(self, side: SideInfo, weights: Weights) -> Floats:
        """Return the term that `recommend` adds for items that have no event."""
        return np.asarray(weights.settings.ns_exponent * np.log(self.events(side, weights)), np.float32)


def popularity_bias(catalogue: Catalogue, warm: Mask, weights: Weights, guess: ColdGuess | None) -> Floats:
    """Return the term that `recommend` adds for each of the first items, which `warm` runs over."""
    settings, traffic = weights.settings, catalogue.traffic.astype(float)
    events = traffic[: len(warm)] + settings.scoring.warm_pseudo_events
    if guess and not warm.all():
        events[~warm] = (traffic + guess.events(catalogue.side, weights))[: len(warm)][~warm]
    bias = settings.ns_exponent * np.log(events)
    if traffic.any():
        bias -= np.log(survival(traffic, settings.sample))[: len(warm)]
    return np.asarray(bias, np.float32)


def _features(side: SideInfo, weights: Weights) -> Doubles:
    """A useful field counts for more, and a list of k values for as much as one value."""
    features: Doubles = np.power(side.list_lengths(), -0.5, dtype=np.float64)
    features *= weights.usefulness(side)[side.field_of][side.codes]
    return features


def _regress(side: SideInfo, features: Doubles, warm: Mask, targets: Doubles, scoring: Scoring) -> Doubles:
    """Fit the warm items' targets to their values by ridge regression, and return each value's effect."""
    owners = side.held.owners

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
        if (size := float(np.sum(residual**2 / diagonal))) < 1e-12:
            break
        direction, previous = residual / diagonal + size / previous * direction, size
        image = by_value(by_item(direction)) + scoring.ridge * direction
        step = size / np.sum(direction * image)  # `@` would leave BLAS's threads spinning
        effects += step * direction
        residual -= step * image
    return effects
