"""Start the weights from counted partners, which saves most of the epochs that noise would need.

A step replaces each item's vector by a weighted mean of its own, its partners' and its values', where a
value's is the mean of its holders'. That alone would draw all vectors together, so the step then whitens
them. It is the block power method: a few steps turn noise toward the leading eigenvectors of the graph.
"""

import numpy as np

from eges_c._native import builds
from eges_c._util.arrays import Floats, Offsets, spans
from eges_c._util.ragged import Ragged, runs
from eges_c._util.threads import run_jobs
from eges_c.data.weights import Weights
from eges_c.tuning import Smoothing

JOB = 1 << 11  # items


def smooth(weights: Weights, partners: Ragged, counts: Floats, tuning: Smoothing, workers: int) -> None:
    """`partners` lists rows of the weights for each of their items, and `counts` how often each was met.

    The counts are overwritten, since there are many for each item.
    """
    loops, side, table = builds.load("eges_c._native.rows"), weights.side, weights.table
    width, n_items = weights.layout.width, len(side)
    items, values = table[:n_items, :width], table[n_items : weights.first_context, :width]
    degrees, pulls = _to_pulls(partners, counts, tuning), counts
    held, value_pulls = Ragged(side.offsets, side.codes + np.int32(n_items)), _value_pulls(weights, tuning)
    holders = side.held.inverted(side.n_values)
    shares = (1 / (holders.lengths + 1)).astype(np.float32).repeat(holders.lengths)
    means, workers = weights.zeros(n_items, width), min(workers, n_items // JOB + 1)
    sample = _typical(degrees, tuning)

    def average_holders(_: int, span: slice) -> None:
        values[span] = 0
        loops.add_rows(table, holders.part(span), shares, values[span])

    def average(_: int, span: slice) -> None:
        np.multiply(items[span], tuning.own_share, out=means[span])
        loops.add_rows(table, partners.part(span), pulls, means[span])
        loops.add_rows(table, held.part(span), value_pulls, means[span])
        loops.normalise(means[span])

    def whiten(_: int, span: slice) -> None:
        loops.multiply(means[span], whitening, items[span])
        loops.normalise(items[span])

    for _ in range(tuning.steps):
        run_jobs(average_holders, runs(holders.offsets, 16 * JOB), workers)
        run_jobs(average, spans(n_items, JOB), workers)
        whitening = _whitening(means[sample], tuning)
        run_jobs(whiten, spans(n_items, JOB), workers)
    run_jobs(average_holders, runs(holders.offsets, 16 * JOB), workers)
    values *= tuning.value_scale


def _to_pulls(partners: Ragged, counts: Floats, tuning: Smoothing) -> Floats:
    """Turn each item's counts into shares of 1, where a busy partner's are damped. Return their old sums."""
    offsets, degrees = partners.offsets, np.empty(partners.n_lists, np.float32)
    parts = [(items, slice(offsets[items.start], offsets[items.stop])) for items in runs(offsets, 32 * JOB)]
    for items, entries in parts:
        degrees[items] = np.bincount(partners.part(items).owners, counts[entries], len(degrees[items])) + 1e-3
    damping = degrees ** np.float32(-tuning.damping)
    for items, entries in parts:
        owners, pulls = partners.part(items).owners, counts[entries] * damping[partners.values[entries]]
        counts[entries] = pulls / np.bincount(owners, pulls).astype(np.float32)[owners]
    return degrees


def _value_pulls(weights: Weights, tuning: Smoothing) -> Floats:
    """A useful field pulls harder, and the values of a list share its pull."""
    side = weights.side
    owners, pulls = (
        side.held.owners,
        weights.usefulness(side)[side.field_of[side.codes]] / side.list_lengths(),
    )
    return (tuning.values_share * pulls / np.maximum(np.bincount(owners, pulls), 1)[owners]).astype(
        np.float32
    )


def _typical(degrees: Floats, tuning: Smoothing) -> Offsets:
    """Draw items evenly, each by the root of its counts."""
    reached = np.sqrt(degrees).cumsum(dtype=float)
    return np.asarray(reached.searchsorted((np.arange(tuning.sampled) + 0.5) / tuning.sampled * reached[-1]))


def _whitening(vectors: Floats, tuning: Smoothing) -> Floats:
    """Return the matrix that gives these vectors uncorrelated coordinates of equal size."""
    count, width = vectors.shape
    # The identity records what Gram-Schmidt does to the coordinates, and keeps them independent.
    rows = np.empty((width, count + width), np.float32)
    rows[:, :count], rows[:, count:] = vectors.T, np.eye(width) * (tuning.ridge * count / width) ** 0.5
    builds.load("eges_c._native.rows").orthonormalise(rows)
    return np.ascontiguousarray(rows[:, count:].T)
