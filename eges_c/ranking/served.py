"""From the weights to the vectors that a model serves."""

import numpy as np

from eges_c._util.arrays import Floats, Mask, Rows
from eges_c._util.ragged import Ragged
from eges_c.data.side_info import SideInfo
from eges_c.data.weights import Weights
from eges_c.errors import DivergenceError
from eges_c.search import Index, Rounded


def served_vectors(weights: Weights, own: Rows, held: Ragged, counts: Floats, workers: int) -> Floats:
    vectors, norms = weights.aggregate(own, held, workers)
    if not np.isfinite(norms).all():
        raise DivergenceError.at(weights.settings.rates[0])
    vectors[:, -1] += norms * _evidence(weights, counts, own >= 0)
    return vectors


def targets_of(
    weights: Weights, side: SideInfo, vectors: Floats, counts: Floats, warm: Mask, rounded: Rounded | None
) -> Index:
    """Return what queries are multiplied with, for the first items of `side`."""
    if weights.objective.has_contexts:
        own, held = weights.locate(side)
        contexts = weights.contexts_of(own[: len(warm)], held)
        return Index(contexts, rounded=Rounded(contexts, normalize=False))
    # The scale undoes the evidence coordinate's part in the norm.
    return Index(vectors, np.sqrt(1 + _evidence(weights, counts, warm) ** 2), normalize=True, rounded=rounded)


def _evidence(weights: Weights, counts: Floats, warm: Mask) -> Floats:
    """Return each vector's last coordinate, as a share of |H|.

    It draws well-known items together, so that unclicked or barely seen twins do not fill `most_similar`.
    Walks leave no warm item barely trained, so there it only sets the cold ones apart.
    """
    settings, scoring = weights.settings, weights.settings.scoring
    gained = (
        (scoring.most_evidence - scoring.least_evidence) * counts / (counts + scoring.half_evidence_events)
    )
    share = warm * (scoring.least_evidence + gained)
    if settings.on_walks:
        share = np.where(warm, 0, scoring.cold_evidence_on_walks)
    return np.asarray(share * (weights.n_learned < settings.vector_size), np.float32)
