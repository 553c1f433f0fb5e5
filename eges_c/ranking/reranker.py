"""Rank in two stages: gather candidates from vectors and counts, then score each with a network."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from eges_c._native import builds
from eges_c._util.arrays import Floats, Mask, Offsets, Rows, spans
from eges_c._util.checks import worker_count
from eges_c._util.ragged import Ragged
from eges_c._util.threads import run_jobs
from eges_c.counts.partners import PartnerTable
from eges_c.data.side_info import SideInfo
from eges_c.ranking.field_filter import FieldFilter
from eges_c.ranking.histories import Histories
from eges_c.ranking.network import Examples
from eges_c.ranking.ranker import Ranker
from eges_c.ranking.scorer import Scorer
from eges_c.vectors.search import top_k

JOB = 64  # histories


class Reranker:
    """It holds only arrays, which _native/reranking.pyx reads, so it can be sent to other machines."""

    def __init__(self, ranker: Ranker, partners: PartnerTable, scorer: Scorer, side: SideInfo) -> None:
        self.tuning, self.networks, self.partners, self.scorer = (
            ranker.tuning,
            ranker.networks,
            partners,
            scorer,
        )
        self.clock, self.mean_weight = ranker.trends.clock, ranker.mean_weight
        n_served, self.popularity = len(scorer.vectors), ranker.trends.counts
        self.served = np.arange(len(side)) < n_served
        # Popularity enters at the scale that the networks were fitted on, however the log has grown since.
        totals = np.maximum(ranker.trends.totals(), 1e-9)
        scales = np.array(ranker.fitted_totals or totals) / totals * self.tuning.popularity_scales
        self.popularity_scale = scales.tolist()
        events, usual = self.popularity[:, 0], np.float32(partners.repeats.sum() / totals[0])
        self.repeat_rates = (partners.repeats + self.tuning.prior_events * usual) / (
            events + self.tuning.prior_events
        )
        holders = np.bincount(side.codes, minlength=side.n_values)
        self.held, self.rarity = side.held, np.log((len(side) + 1) / (holders + 0.5), dtype=np.float32) ** 2
        recent = ranker.trends.trending()[:n_served]
        busiest = np.argpartition(-recent, min(self.tuning.trending, n_served - 1))[: self.tuning.trending]
        self.trending = busiest[np.lexsort((busiest, -recent[busiest]))].astype(np.int32)
        rising = np.log(
            (self.popularity[:n_served, 2] / np.float32(totals[2] / totals[0]) + 1) / (events[:n_served] + 1)
        )
        self.index = replace(
            scorer.index, bias=np.add(scorer.bias, self.tuning.trend_share * rising, dtype=np.float32)
        )

    def top(
        self,
        task: str,
        histories: Histories,
        k: int,
        allowed: Rows | None,
        exclude_seen: bool,
        workers: int | None,
    ) -> tuple[Rows, Floats]:
        """Return the best rows and scores, [histories, k]. No history is empty; a short list ends in -1."""
        batches = _Batches(self, histories, k, self._mask(allowed), exclude_seen, None, workers)
        return batches.rank(task, self._nearest(batches, k, allowed, workers), k)

    def n_nearest(self, k: int) -> int:
        """Return how many items the search by vectors must find, so that they alone could fill a list."""
        return min(max(k, self.tuning.nearest), len(self.index.vectors))

    def queries(self, rows: Rows) -> Floats:
        """Return what `index` is searched with after each of these single items."""
        return self._singles(rows, 0, None, None, 1).queries()

    def rerank(
        self,
        task: str,
        rows: Rows,
        nearest: Rows,
        k: int,
        allowed: Rows | None,
        field_filter: FieldFilter | None,
        workers: int,
    ) -> tuple[Rows, Floats]:
        """Finish `top` for single items, given the result of the search by their `queries`."""
        return self._singles(rows, k, allowed, field_filter, workers).rank(task, nearest, k)

    def examples(
        self, histories: Histories, targets: Ragged, importance: Floats, allowed: Rows, workers: int
    ) -> Examples:
        """Describe a case for each of each history's targets."""
        batches = _Batches(self, histories, 0, self._mask(allowed), False, None, workers)
        nearest, n_features = (
            self._nearest(batches, 0, allowed, workers),
            builds.load("eges_c._native.reranking").FEATURES,
        )
        cases = np.zeros((len(targets.values), n_features + 1, self.tuning.sampled), np.float32)
        written = np.zeros(len(cases), np.bool_)
        batches.run(lambda batch, *span: batch.sample(*span, nearest, *targets, cases, written))
        return Examples(cases, importance, np.flatnonzero(written))

    def _singles(
        self, rows: Rows, k: int, allowed: Rows | None, field_filter: FieldFilter | None, workers: int
    ) -> "_Batches":
        return _Batches(
            self,
            Histories.in_order(Ragged.singles(rows)),
            k,
            self._mask(allowed),
            True,
            field_filter,
            workers,
        )

    def _nearest(self, batches: "_Batches", k: int, allowed: Rows | None, workers: int | None) -> Rows:
        """The history's own items are candidates anyway, so the search leaves them out."""
        seen = batches.histories.items
        return top_k(
            self.index, batches.queries(), self.n_nearest(k), allowed=allowed, excluded=seen, workers=workers
        )[0]

    def _mask(self, allowed: Rows | None) -> Mask:
        if allowed is None:
            return self.served
        mask = np.zeros_like(self.served)
        mask[allowed] = True
        return mask


class _Batches:
    """Shares histories among threads, each with its own native state."""

    def __init__(
        self,
        reranker: Reranker,
        histories: Histories,
        k: int,
        allowed: Mask,
        exclude_seen: bool,
        field_filter: FieldFilter | None,
        workers: int | None,
    ) -> None:
        self.reranker, self.histories, self.count = reranker, histories, histories.items.n_lists
        (offsets, rows), table = histories.items, reranker.partners.offsets
        touched: Offsets = np.add.reduceat(table[rows + 1] - table[rows] + 1, offsets[:-1])
        capacity = min(int(touched.max()) + reranker.n_nearest(k) + len(reranker.trending), len(allowed))
        threads = 1 if self.count <= JOB else min(worker_count(workers), self.count // JOB)
        kind = builds.load("eges_c._native.reranking").Batch
        self._states = [
            kind(reranker, histories, capacity, allowed, exclude_seen, field_filter) for _ in range(threads)
        ]

    def run(self, work: Callable[[Any, int, int], None]) -> None:
        states = self._states
        run_jobs(
            lambda thread, span: work(states[thread], span.start, span.stop),
            spans(self.count, JOB),
            len(states),
        )

    def queries(self) -> Floats:
        queries = np.zeros((self.count, self.reranker.index.vectors.shape[1]), np.float32)
        mix = np.array(self.reranker.tuning.query_mix, np.float32)
        self.run(lambda batch, *span: batch.average(*span, mix, queries))
        return queries

    def rank(self, task: str, nearest: Rows, k: int) -> tuple[Rows, Floats]:
        network = self.reranker.networks[task].merged
        rows, scores = np.empty((self.count, k), np.int32), np.empty((self.count, k), np.float32)
        if k:
            self.run(lambda batch, *span: batch.rank(*span, nearest, network, rows, scores))
        return rows, scores
