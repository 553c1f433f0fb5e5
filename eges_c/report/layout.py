"""Place vectors on a plane so that neighbours stay together: t-SNE, with its repulsion sampled.

A linear projection will not do: two of a hundred directions hold almost none of the structure.
"""

import numpy as np

from eges_c._util.arrays import Floats, Rows
from eges_c._util.ragged import Ragged
from eges_c.search import Index, top_k

NEIGHBOURS = 12
STEPS = 300
REPELLERS = 192  # drawn afresh at each step
MOMENTUM = 0.8
PULL = (12, 1)  # early, while clusters find their places, and late


def nearest(vectors: Floats, workers: int) -> Rows:
    """Return each unit vector's nearest others: fewer in a small set, where twelve would span its groups."""
    themselves = Ragged.singles(np.arange(len(vectors), dtype=np.int32))
    count = min(NEIGHBOURS, len(vectors) // 10 + 1, len(vectors) - 1)
    return top_k(Index(vectors), vectors, count, excluded=themselves, workers=workers)[0]


def place(vectors: Floats, neighbours: Rows, rng: np.random.Generator) -> Floats:
    """Return a point [n, 2] for each of two or more vectors."""
    n, count = neighbours.shape
    centred = np.pad(vectors - vectors.mean(0), ((0, 0), (0, 1)))
    points = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -2:]
    points = (points / (points.std() + 1e-9) + rng.normal(0, 0.01, (n, 2))).astype(np.float32) / 10
    velocity, ends = np.zeros_like(points), neighbours.ravel()
    for step in range(STEPS):
        gaps = points.take(neighbours, axis=0) - points[:, None]
        gaps /= (1 + gaps[..., 0] ** 2 + gaps[..., 1] ** 2)[..., None]
        pull = np.einsum("ijk->ik", gaps) - np.column_stack(
            [np.bincount(ends, gaps[..., a].ravel(), n) for a in (0, 1)]
        )
        strength = PULL[step >= STEPS // 4]
        force = strength * pull / (2 * count) + _push(points, points[rng.permutation(n)[:REPELLERS]])
        rate = min(1, 4 * (1 - step / STEPS)) / strength  # the last steps settle the sampling's noise
        velocity = MOMENTUM * velocity + (rate * force).astype(np.float32)
        points += velocity
    return np.asarray(points)


def _push(points: Floats, others: Floats) -> Floats:
    closeness = np.square(points[:, 0] - others[:, :1])
    closeness += np.square(points[:, 1] - others[:, 1:])
    closeness += 1
    np.reciprocal(closeness, out=closeness)
    total = closeness.sum() / len(points)
    closeness *= closeness
    # No matrix product: waking BLAS's threads for one so thin can take ten times as long.
    centres = np.column_stack([np.einsum("ji,j->i", closeness, others[:, axis]) for axis in (0, 1)])
    push: Floats = (points * closeness.sum(0)[:, None] - centres) / total
    return push
