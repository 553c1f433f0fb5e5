"""Popularity for ranking: the log-odds that training divides out, and a guess at it for cold items."""

import numpy as np

from eges_c._util.arrays import Doubles, Floats, Mask
from eges_c.data.catalogue import Catalogue
from eges_c.data.corpus import survival
from eges_c.data.side_info import SideInfo
from eges_c.data.weights import Weights


def popularity_bias(catalogue: Catalogue, warm: Mask, weights: Weights) -> Floats:
    """Return the term that `recommend` adds for each item."""
    settings, scoring = weights.settings, weights.settings.scoring
    traffic = catalogue.traffic.astype(float)
    events = traffic + scoring.warm_pseudo_events
    if warm.any() and not warm.all():
        logs = np.log(events[warm])
        guess = logs.mean() + scoring.cold_spread * _regress(
            catalogue.side, warm, logs - logs.mean(), weights
        )
        guess = np.exp(np.minimum(guess, logs.max()))
        # The busier the shop, the more it says about an item that nobody has clicked it.
        events[~warm] = (traffic + guess / max(scoring.cold_discount, guess[warm].mean()))[~warm]
    bias = settings.ns_exponent * np.log(events)
    if traffic.any():
        bias -= np.log(survival(traffic, settings.sample))
    return np.asarray(bias, np.float32)


def _regress(side: SideInfo, warm: Mask, targets: Doubles, weights: Weights) -> Doubles:
    """Fit the warm items' targets to their values by ridge regression, and predict for all items."""
    from scipy import sparse
    from scipy.sparse.linalg import LinearOperator, cg

    if not len(side.codes):
        return np.zeros(len(side))
    # A useful field counts for more, and a list of k values for as much as one value.
    fields, strengths = side.field_of[side.codes], np.ones(len(side.fields))
    strengths[: len(weights.field_logits)] = np.exp(weights.field_logits)
    cells = side.held.owners.astype(np.int64) * len(side.fields) + fields
    entries = strengths[fields] / np.sqrt(np.bincount(cells)[cells])
    features = sparse.csr_array((entries, side.codes, side.offsets), (len(side), side.n_values))
    known, scoring = features[warm], weights.settings.scoring
    square = side.n_values, side.n_values
    normal = LinearOperator(square, lambda x: known.T @ (known @ x) + scoring.ridge * x, dtype=float)
    jacobi = sparse.diags_array(1 / (known.power(2).sum(axis=0) + scoring.ridge))
    effects, _ = cg(normal, known.T @ targets, rtol=0, atol=1e-7, maxiter=scoring.solver_steps, M=jacobi)
    return np.asarray(features @ effects)
