"""The rule of a vector field: it turns each item's vector into a short sketch, and into a list of values.

The values are the sketch's nearest centres, which the kernel trains like any other list. The ranker compares
the sketches themselves. The vectors are not kept.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eges_c._native import builds
from eges_c._util.arrays import Floats, Rows, scrambled, spans, unit
from eges_c._util.storage import Arrays, checked
from eges_c._util.threads import run_jobs, usable_cores
from eges_c.search import Index, top_k
from eges_c.tuning import Sketching

Directions = NDArray[np.int16]  # vectors, each scaled to fill the type's range
Sketches = NDArray[np.int8]  # the same, after projection; zeros stand for no vector

SKETCH = 64  # numbers
NEAREST = 4  # centres that become an item's values
BLOCK_NUMBERS = 1 << 18  # so many stay in the cache


@dataclass(frozen=True, eq=False)
class Codebook:
    mean: Floats  # of the vectors at unit length
    basis: Floats  # [dimension, SKETCH]: their principal components, whitened
    centres: NDArray[np.float16]  # of clusters of sketches

    @classmethod
    def fit(cls, directions: Directions) -> "Codebook":
        """The order of the vectors makes no difference."""
        tuning = Sketching()
        sample = _distinct(directions)[: tuning.items_a_centre * tuning.most_centres]
        n_centres = -(-len(sample) // tuning.items_a_centre)
        vectors = unit(directions[sample[: tuning.measured]].astype(np.float32))
        mean = vectors.sum(0) / np.float32(len(vectors) + 1)  # so that a lone vector is not its own mean
        projecting = cls(mean, _components(vectors - mean, tuning), np.empty((0, SKETCH), np.float16))
        points = unit(projecting.sketches(directions, sample).astype(np.float32))
        return cls(mean, projecting.basis, _centres(points, n_centres, tuning).astype(np.float16))

    @property
    def n_dimensions(self) -> int:
        return len(self.mean)

    def sketches(self, directions: Directions, rows: NDArray[np.integer]) -> Sketches:
        """Sketch these rows. Each gives the same bits alone or among others."""
        sketches, loops = np.empty((len(rows), SKETCH), np.int8), builds.load("eges_c._native.rows")

        def sketch(_: int, span: slice) -> None:
            projected = np.empty((span.stop - span.start, SKETCH), np.float32)
            loops.multiply(unit(directions[rows[span]].astype(np.float32)) - self.mean, self.basis, projected)
            sketches[span] = filling(projected, np.int8)

        jobs = list(spans(len(rows), BLOCK_NUMBERS // self.n_dimensions))
        run_jobs(sketch, jobs, usable_cores() if len(jobs) > 1 else 1)
        return sketches

    def nearest(self, sketches: Sketches) -> Rows:
        """Return each sketch's nearest centres. Of few centres it takes few, or all would be alike."""
        count = min(NEAREST, len(self.centres) // 24 + 1)
        found = np.empty((len(sketches), count), np.int32)
        index = Index(self.centres.astype(np.float32))
        for span in spans(len(sketches), BLOCK_NUMBERS):
            found[span] = top_k(index, sketches[span].astype(np.float32), count)[0]
        return found

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Codebook) and all(
            map(np.array_equal, vars(self).values(), vars(other).values())
        )

    def to_arrays(self) -> Arrays:
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Codebook":
        n_dimensions, n_centres = max(len(arrays["mean"]), 1), max(len(arrays["centres"]), 1)
        return cls(
            checked(arrays, "mean", np.float32, n_dimensions),
            checked(arrays, "basis", np.float32, n_dimensions, SKETCH),
            checked(arrays, "centres", np.float16, n_centres, SKETCH),
        )


def filling(vectors: NDArray[np.floating], kind: type[np.signedinteger]) -> NDArray[np.signedinteger]:
    """Scale each row so that it fills an integer type. Zeros stay."""
    largest = np.maximum(vectors.max(1), -vectors.min(1))[:, None]
    scaled = vectors / np.where(largest > 0, largest, 1)
    scaled *= np.iinfo(kind).max
    return np.asarray(np.rint(scaled, out=scaled), kind)


def _distinct(directions: Directions) -> NDArray[np.intp]:
    """Return a row for each distinct vector, in an order that is random but follows from their numbers."""
    factors = scrambled(np.arange(directions.shape[1], dtype=np.uint64)).astype(np.int32) >> 8
    hashes = np.einsum("ij,j->i", directions, factors, dtype=np.int64, casting="unsafe")
    return np.unique(scrambled(hashes.view(np.uint64)), return_index=True)[1]


def _components(vectors: Floats, tuning: Sketching) -> Floats:
    """Find the principal components by the block power method, which is quick in any dimension."""
    basis = np.random.default_rng(0).standard_normal((vectors.shape[1], SKETCH), np.float32)
    for _ in range(tuning.power_steps):
        basis = np.linalg.qr(vectors.T @ (vectors @ basis))[0]
    variances = ((vectors @ basis) ** 2).mean(0)
    basis = basis / np.sqrt(variances + tuning.ridge * variances.mean())
    return np.pad(basis, ((0, 0), (0, SKETCH - basis.shape[1]))).astype(np.float32, order="C")


def _centres(points: Floats, count: int, tuning: Sketching) -> Floats:
    """Run k-means on the sphere, from the first points."""
    centres = points[:count]
    for _ in range(tuning.cluster_steps):
        sums = centres * np.float32(1e-3)  # a centre that wins no point stays where it is
        np.add.at(sums, top_k(Index(centres), points, 1)[0][:, 0], points)
        centres = unit(sums)
    return centres
