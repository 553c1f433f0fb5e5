"""Exact top-k search over a table of vectors.

Lists are best first, with ties to the lower row. A row that scores NaN or -inf is never listed, and a short
list is padded with row -1 and score -inf. A query gives the same bits alone or in a batch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eges_c._native import builds
from eges_c._util.arrays import Floats, Offsets, Rows, appended, roomy_zeros, round_up, spans
from eges_c._util.checksums import require_intact
from eges_c._util.ragged import Ragged, are_offsets
from eges_c._util.threads import run_jobs, usable_cores

_kernel = builds.load("eges_c._native.topk")

# Work is counted in multiply-adds.
_THREAD_WORK = 2_500_000  # below this, starting a thread costs more than it saves
_ROW_WORK = 32  # what a score costs beside its dot product
_JOB_WORK = 2**33  # a fraction of a second, so that Ctrl-C is prompt
_BLOCK_VALUES = 2**17  # of the queries searched together, which should stay in cache
_SCREEN_QUERIES = 12  # fewer do not repay the rounding of the rows
_SCREEN_DIMENSIONS = 8192  # more would make the screen's bound too loose
_SKIM_VALUES = 2**20  # a smaller table stays in the cache as it is
_PATIENCE = 2  # queries, which cost about half as much as rounding the table


class Rounded:
    """A table's rows as bytes. One query on a large table waits for memory, and these are a quarter of it.

    They are made once the table has had a few such queries. It must not change while this is in use.
    """

    def __init__(self, vectors: Floats, normalize: bool) -> None:
        self._vectors, self._normalize, self._n_asked = vectors, normalize, 0
        self._arrays: tuple[NDArray[np.int8], Floats] | None = None

    def arrays(self, workers: int | None) -> tuple[NDArray[np.int8], Floats] | None:
        """Return the bytes and what one is worth in each row, if they have come to pay."""
        self._n_asked += 1
        if self._arrays is None and self._n_asked > _PATIENCE:
            self._arrays = self._rounded(self._vectors, workers)
        return self._arrays

    def extended(self, vectors: Floats) -> "Rounded":
        """Follow a table that begins with this one's rows."""
        longer = Rounded(vectors, self._normalize)
        longer._n_asked = self._n_asked
        if arrays := self._arrays:
            rows, steps = self._rounded(vectors[len(self._vectors) :], 1)
            longer._arrays = appended(arrays[0], rows), appended(arrays[1], steps)
        return longer

    def _rounded(self, vectors: Floats, workers: int | None) -> tuple[NDArray[np.int8], Floats]:
        n, width = len(vectors), round_up(vectors.shape[1], 32)
        rows, steps = roomy_zeros((n, width), np.int8), roomy_zeros((n,), np.float32)

        def fill(_: int, span: slice) -> None:
            _kernel.round_rows(vectors[span], self._normalize, rows[span], steps[span])

        run_jobs(fill, spans(n, _BLOCK_VALUES), _workers(workers, vectors.size))
        return rows, steps

    def __reduce__(self) -> tuple[Any, ...]:
        return Rounded, (self._vectors, self._normalize)


@dataclass(frozen=True)
class Index:
    """Row u scores (query . vectors[u]) * scale[u] + bias[u].

    With `normalize`, rows count as unit vectors. Their norms are measured during each search, so they are
    never stale and cost no pass of their own; a zero row stays zero.
    """

    vectors: Floats
    scale: Floats | None = None
    bias: Floats | None = None
    normalize: bool = False
    rounded: Rounded | None = None  # of these very vectors

    def _candidates(self, allowed: Rows | None = None) -> Any:
        require_intact(self.vectors, trust_times=True)
        vectors = np.asarray(self.vectors, np.float32)
        if vectors.ndim != 2 or vectors.shape[1] == 0:
            raise ValueError(
                f"vectors must be a table with one row for each item, not of shape {vectors.shape}"
            )
        if vectors.strides[1] != vectors.itemsize:
            vectors = np.ascontiguousarray(vectors)
        scale = None if self.scale is None else _one_each(self.scale, len(vectors), "scale")
        bias = None if self.bias is None else _one_each(self.bias, len(vectors), "bias")
        return _kernel.Candidates(vectors, scale, bias, self.normalize, allowed)


class Conditions(NamedTuple):
    """Query q lists only rows with a `wanted` value in `n_fields[q]` fields, and with no `banned` value."""

    held: Ragged  # each row's values, ascending like the other lists
    field_of: Rows
    wanted: Ragged
    n_fields: Rows
    banned: Ragged

    def take(self, queries: Offsets) -> "Conditions":
        return self._replace(
            wanted=self.wanted.take(queries),
            n_fields=self.n_fields[queries],
            banned=self.banned.take(queries),
        )


def top_k(
    index: Index,
    queries: Floats,
    k: int,
    *,
    allowed: Rows | None = None,
    excluded: Ragged | None = None,
    conditions: Conditions | None = None,
    workers: int | None = None,
) -> tuple[Rows, Floats]:
    """Return the rows and scores [m, k] of the best matches of queries [m, d].

    `allowed` ascends and holds for all queries; `excluded` has a list for each query.
    """
    queries = _checked_queries(queries, index)
    (m, dims), rounded = queries.shape, None
    screens = _kernel.SCREENS and dims <= _SCREEN_DIMENSIONS
    if (
        screens
        and m == 1
        and index.rounded
        and index.vectors.size >= _SKIM_VALUES
        and k <= len(index.vectors) // 256
    ):
        rounded = index.rounded.arrays(workers)

    def fill(lists: Any, count: int, candidates: Any, span: tuple[int, int]) -> None:
        if rounded:
            lists.skim(candidates, queries, *rounded, *span)
        else:
            (lists.screen if screens and count >= _SCREEN_QUERIES else lists.scan)(candidates, queries, *span)

    return _search(index, fill, m, dims // 4 if rounded else dims, k, allowed, excluded, conditions, workers)


def top_k_mixed(
    index: Index,
    queries: Floats,
    weights: Floats,
    groups: Offsets,
    k: int,
    *,
    allowed: Rows | None = None,
    excluded: Ragged | None = None,
    conditions: Conditions | None = None,
    workers: int | None = None,
) -> tuple[Rows, Floats]:
    """Rank for each group of queries, queries[groups[g]:groups[g + 1]], as `top_k` does for each query.

    A group scores row u as log sum_j weights[j] * exp(score_j). An empty group lists nothing.
    """
    queries = _checked_queries(queries, index)
    shifts, m = np.log(_one_each(weights, len(queries), "weights")), len(groups) - 1
    groups = _checked_offsets(groups, m, len(queries))

    def fill(lists: Any, _: int, candidates: Any, span: tuple[int, int]) -> None:
        lists.mix(candidates, queries, shifts, groups, *span)

    # The cache holds each query's scores for a strip of rows, beside the query.
    size = len(queries) * (queries.shape[1] + _kernel.STRIP_ROWS) // max(m, 1) + 1
    return _search(index, fill, m, size, k, allowed, excluded, conditions, workers)


def _search(
    index: Index,
    fill: Callable[[Any, int, Any, tuple[int, int]], None],
    m: int,
    size: int,
    k: int,
    allowed: Rows | None,
    excluded: Ragged | None,
    conditions: Conditions | None,
    workers: int | None,
) -> tuple[Rows, Floats]:
    """Fill m lists, each of which works on `size` values a row, by blocks of lists and spans of rows."""
    allowed = _checked_allowed(allowed, index)
    candidates, n = index._candidates(allowed), len(index.vectors if allowed is None else allowed)
    excluded, (rows, scores) = _checked_excluded(excluded, m), _outputs(m, k)
    if not rows.size:
        return rows, scores
    workers = _workers(workers, m * n * (min(size, 2 * index.vectors.shape[1]) + _ROW_WORK))
    if m == workers == 1:  # planning would take as long as searching a thousand rows
        lists = _kernel.TopLists(0, 1, k, excluded, conditions)
        fill(lists, 1, candidates, (0, n))
        lists.drain([], rows, scores)
        return rows, scores
    panel = _kernel.PANEL_QUERIES
    n_blocks = round_up(-(-m * max(size, k) // _BLOCK_VALUES), workers if m >= 4 * panel * workers else 1)
    block = round_up(-(-m // n_blocks), panel)
    cuts = _spans(n, min(block, m) * size, -(-workers // n_blocks))
    unfinished: dict[int, list[Any]] = {first: [] for first in range(0, m, block)}

    def search(_: int, job: tuple[int, tuple[int, int]]) -> None:
        first, span = job
        count = min(block, m - first)
        lists = _kernel.TopLists(first, count, k, excluded, conditions)
        fill(lists, count, candidates, span)
        parts = unfinished[first]
        parts.append(lists)
        if len(parts) == len(cuts) and parts[-1] is lists:  # true in one thread only
            lists.drain(unfinished.pop(first)[:-1], rows, scores)

    run_jobs(search, [(first, span) for first in unfinished for span in cuts], workers)
    return rows, scores


def all_scores(
    index: Index, queries: Floats, *, allowed: Rows | None = None, workers: int | None = None
) -> Floats:
    """Return the scores [m, n] of all rows, or of those in `allowed`, as `top_k` would give them."""
    allowed = _checked_allowed(allowed, index)
    candidates, queries = index._candidates(allowed), _checked_queries(queries, index)
    n = len(index.vectors if allowed is None else allowed)
    workers = _workers(workers, queries.size * n)
    table = np.empty((-(-n // _kernel.STRIP_ROWS), len(queries), _kernel.STRIP_ROWS), np.float32)
    if table.size:
        cuts = _spans(n, queries.size, workers)
        run_jobs(lambda _, span: candidates.tabulate(queries, *span, table), cuts, workers)
    return table.transpose(1, 0, 2).reshape(len(queries), len(table) * _kernel.STRIP_ROWS)[:, :n]


def _spans(n: int, work_per_row: int, at_least: int) -> list[tuple[int, int]]:
    """Cut the rows into runs of whole strips."""
    count = max(at_least, -(-n * work_per_row // _JOB_WORK))
    if count == 1 or n == 0:
        return [(0, n)]
    size = round_up(-(-n // count), _kernel.STRIP_ROWS)
    return [(start, min(start + size, n)) for start in range(0, n, size)]


def _workers(wanted: int | None, work: int) -> int:
    if work < 2 * _THREAD_WORK:
        return 1
    return min(usable_cores() if wanted is None or wanted < 1 else wanted, work // _THREAD_WORK)


def _outputs(m: int, k: int) -> tuple[Rows, Floats]:
    if k < 0:
        raise ValueError(f"cannot list {k} items")
    return np.empty((m, k), np.int32), np.empty((m, k), np.float32)


def _one_each(values: Floats, count: int, name: str) -> Floats:
    values = np.ascontiguousarray(values, np.float32)
    if values.shape != (count,):
        raise ValueError(f"{name} must have the shape ({count},), not {values.shape}")
    return values


def _checked_queries(queries: Floats, index: Index) -> Floats:
    queries, dims = np.ascontiguousarray(queries, np.float32), index.vectors.shape[1]
    if queries.shape[1:] != (dims,):
        raise ValueError(f"a query must have {dims} dimensions, but its shape is {queries.shape[1:]}")
    return queries


def _checked_allowed(allowed: Rows | None, index: Index) -> Rows | None:
    if allowed is None:
        return None
    rows = np.ascontiguousarray(allowed, np.int32)
    if len(rows) and (rows[0] < 0 or rows[-1] >= len(index.vectors) or (rows[1:] <= rows[:-1]).any()):
        raise ValueError("allowed must hold rows of the index in ascending order, each once")
    return rows


def _checked_offsets(offsets: Offsets, n_lists: int, n_values: int) -> Offsets:
    offsets = np.ascontiguousarray(offsets, np.int64)
    if not are_offsets(offsets, n_lists, n_values):
        raise ValueError(f"offsets must rise from 0 to {n_values}, and bound {n_lists} lists")
    return offsets


def _checked_excluded(excluded: Ragged | None, m: int) -> Ragged | None:
    if excluded is None:
        return None
    offsets, rows = excluded
    return Ragged(_checked_offsets(offsets, m, len(rows)), np.ascontiguousarray(rows, np.int32))
