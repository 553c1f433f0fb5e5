"""Approximate search for many queries at once.

Similar queries form groups, by k-means in faiss. A group searches only its shortlist: the best rows
for the group's mean query. That score includes the popularity bias, and the shortlist is searched exactly, as
one matrix product. So a listed score is exact, and the only error is a neighbour that the shortlist lacks.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eges_c._util.arrays import Floats, Offsets, Rows, pieces, spans, unit
from eges_c._util.extras import require
from eges_c._util.threads import run_jobs
from eges_c.search import Index, all_scores, top_k

GROUP = 256  # queries on average: smaller groups need shorter shortlists, but each passes over all rows
TRAINING_QUERIES, ITERATIONS = 32, 6  # for each group
BATCH = 16_384  # queries that are assigned, or rows that are scored, at once
PROBES = 2**15
LEAST_SHARE = 1 / 200  # a shorter shortlist saves little beside the cost of drawing it
MOST_SHARE = 1 / 3  # a longer one is hardly faster than exact search
MARGIN = 3  # standard errors by which the sample's recall must pass the target


def cluster(items: Rows, queries: Callable[[Rows], Floats], workers: int) -> list[Rows]:
    """Split the items into groups with similar queries."""
    faiss, n_groups = require("faiss", "faiss"), -(-len(items) // GROUP)
    training = unit(queries(sample_of(items, n_groups * TRAINING_QUERIES)))
    kmeans = faiss.Kmeans(
        training.shape[1], n_groups, niter=ITERATIONS, spherical=True, min_points_per_centroid=1
    )
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # a team of OpenMP threads would hang any child that is forked later
    try:
        kmeans.train(training)
    finally:
        faiss.omp_set_num_threads(threads)
    centres = Index(kmeans.centroids)
    nearest = np.concatenate(
        [top_k(centres, queries(some), 1, workers=workers)[0] for some in pieces(items, BATCH)]
    )
    ends = np.bincount(nearest.ravel()).cumsum()
    return [group for group in np.split(items[nearest.argsort(None, "stable")], ends) if len(group)]


@dataclass(frozen=True)
class Shortlists:
    """A group lists the rows that score at least as well as its `depth`-th best probe, so ties stay together.

    The probes are a sample of the pool, which spares a selection among all rows.
    """

    pool: Rows
    probes: Rows
    depth: int

    def draw(self, index: Index, means: Floats, workers: int) -> list[Rows]:
        scores = all_scores(index, means, allowed=self.probes, workers=workers)
        floors = np.partition(scores, -self.depth)[:, -self.depth, None]
        listed = np.empty((len(means), len(self.pool)), np.bool_)

        def mark(_: int, span: slice) -> None:
            listed[:, span] = all_scores(index, means, allowed=self.pool[span], workers=1) >= floors

        run_jobs(mark, spans(len(self.pool), BATCH), workers)
        return [self.pool[mask] for mask in listed]


def calibrate(
    index: Index, pool: Rows, means: Floats, truth: Rows, given: Offsets, target: float, workers: int
) -> tuple[Shortlists, float] | None:
    """Widen shortlists until they hold enough of a sample's exact lists; return them with that recall.

    For each sampled query, `means` has its group's mean, `truth` the neighbours to find, and `given` how many
    more it gets in any case. None says that exact search is the better way.
    """
    probes, sizes = sample_of(pool, max(PROBES, len(pool) // 32)), (truth >= 0).sum(1)
    if not (totals := sizes + given).any():
        return None
    places = np.full(truth.shape, len(probes))  # how many probes beat each true neighbour

    def place(_: int, some: Rows) -> None:
        for at, scores in zip(some, all_scores(index, means[some], allowed=probes, workers=1), strict=True):
            own = all_scores(index, means[at, None], allowed=np.sort(truth[at, : sizes[at]]), workers=1)[0]
            places[at, : sizes[at]] = len(probes) - np.sort(scores).searchsorted(own, "right")

    run_jobs(place, pieces(np.flatnonzero(sizes).astype(np.int32), 64), workers)
    depth = int(len(probes) * max(LEAST_SHARE, 2 * truth.shape[1] / len(pool))) + 1
    while depth <= MOST_SHARE * len(probes):
        found = (places < depth).sum(1) + given
        recall = found.sum() / totals.sum()
        if recall - MARGIN * np.linalg.norm(found - recall * totals) / totals.sum() >= target:
            return Shortlists(pool, probes, depth), float(recall)
        depth += 1 + depth // 10
    return None


def sample_of(rows: Rows, size: int) -> Rows:
    """Return at most `size` of the rows, ascending, and the same ones every time."""
    return np.sort(np.random.default_rng(0).choice(rows, min(size, len(rows)), replace=False))
