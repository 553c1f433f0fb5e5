"""Rank in two stages: gather candidates from vectors and counts, then score each with a network."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eges_c._native import builds
from eges_c._util.arrays import Floats, Mask, Offsets, Rows, appended, inserted, round_up, spans
from eges_c._util.checks import worker_count
from eges_c._util.ragged import Ragged
from eges_c._util.threads import run_jobs
from eges_c.counts.partners import PartnerTable
from eges_c.data.side_info import SideInfo
from eges_c.ranking.histories import Histories
from eges_c.ranking.method import Method, Scope
from eges_c.ranking.network import Examples, Network
from eges_c.ranking.ranker import Ranker
from eges_c.ranking.scorer import Scorer, by_kind
from eges_c.ranking.stand_ins import StandIns

JOB = 64  # histories


class Lesson(NamedTuple):
    """Each history should lead to each of its targets, rather than to another of the `rivals`."""

    histories: Histories
    targets: Ragged
    importance: Floats
    rivals: Mask


class Reranker(Method):
    """_native/reranking.pyx reads these arrays. It ranks once `scoring_with` has given it a network."""

    network: Network

    def __init__(
        self, ranker: Ranker, partners: PartnerTable, scorer: Scorer, side: SideInfo, usefulness: Floats
    ) -> None:
        """`usefulness` has a weight for each field."""
        self.tuning = tuning = ranker.tuning
        self.partners = partners
        self.clock, self.mean_weight = ranker.trends.clock, ranker.mean_weight
        n_served, self.popularity = len(scorer.vectors), ranker.trends.counts
        # Popularity enters at the scale that the networks were fitted on, however the log has grown since.
        totals = np.maximum(ranker.trends.totals(), 1e-9)
        self.popularity_scale = (
            np.array(ranker.fitted_totals or totals) / totals * tuning.popularity_scales
        ).tolist()
        events, self._usual_rate = (
            self.popularity[:, 0],
            np.float32(partners.repeats.sum(dtype=float) / totals[0]),
        )
        self.repeat_rates = self._repeat_rates(partners.repeats, events)
        recent = ranker.trends.trending()[:n_served]
        busiest = np.argpartition(-recent, min(tuning.trending, n_served - 1))[: tuning.trending]
        busiest = busiest[recent[busiest] > 0]
        self.trending = busiest[np.lexsort((busiest, -recent[busiest]))].astype(np.int32)
        lately = self.popularity[:n_served, 2] / np.float32(totals[2] / totals[0])
        self._rising: Floats = np.log((lately + 1) / (events[:n_served] + 1)) * np.float32(tuning.trend_share)
        self.stand_ins = StandIns(scorer, tuning)
        self._use(scorer)
        self._describe(side, usefulness)

    def _use(self, scorer: Scorer) -> None:
        self.scorer, self.warm = scorer, scorer.warm
        self.index = replace(scorer.index, bias=scorer.bias + self._rising)

    def _describe(self, side: SideInfo, usefulness: Floats) -> None:
        is_vector = np.array([field.codebook is not None for field in side.fields], np.bool_)
        self.held, self.rarity = (
            side.held,
            np.log((len(side) + 1) / (side.n_holders + 0.5), dtype=np.float32) ** 2,
        )
        self.rarity[is_vector[side.field_of]] = 0  # their sketches say more than their centres do
        self.sketches = [side.sketches[field.name] for field in side.fields if field.codebook]
        self.sketch_weights = usefulness[is_vector] / max(usefulness[is_vector].sum(), 1)

    def with_arrivals(self, ranker: Ranker, scorer: Scorer, side: SideInfo, usefulness: Floats) -> "Reranker":
        """Return what the constructor would, where new items without events follow the served ones."""
        assert ranker.partners
        other, n_served = copy.copy(self), len(self.warm)
        nothing = np.zeros(len(scorer.warm) - n_served, np.float32)
        other.partners, other.popularity = ranker.partners, ranker.trends.counts
        other.repeat_rates = inserted(self.repeat_rates, n_served, self._repeat_rates(nothing, nothing))
        other._rising = appended(self._rising, nothing)
        other._use(scorer)
        other._describe(side, usefulness)
        return other

    def _repeat_rates(self, repeats: Floats, events: Floats) -> Floats:
        return (repeats + self.tuning.prior_events * self._usual_rate) / (events + self.tuning.prior_events)

    def scoring_with(self, network: Network, scorer: Scorer) -> "Reranker":
        """Return a copy that adds this network's scores to this scorer's."""
        other = copy.copy(self)
        other.network = network
        if scorer is not self.scorer:
            other._use(scorer)
        return other

    def queries(self, rows: Rows) -> Floats:
        return self._without_candidates(Histories(Ragged.singles(rows))).queries()

    def _without_candidates(self, histories: Histories) -> "_Batches":
        return _Batches(self, histories, 0, Scope(self.warm, None, True, None, 1))

    def top(self, histories: Histories, k: int, scope: Scope) -> tuple[Rows, Floats]:
        if not (lengths := histories.items.lengths).all():
            return by_kind(self if lengths.any() else self.scorer, lengths > 0, histories, k, scope)
        batches = _Batches(self, histories, k, scope)
        rows, scores = np.empty((batches.count, k), np.int32), np.empty((batches.count, k), np.float32)
        if k:
            nearest, network = batches.nearest(), self.network.merged
            batches.run(lambda batch, *span: batch.rank(*span, nearest, network, rows, scores))
        return rows, scores

    def features(self, histories: Histories, items: Rows) -> Floats:
        """Describe any served items after each history, none of them empty: [history, feature, item]."""
        native, batches = builds.load("eges_c._native.reranking"), self._without_candidates(histories)
        tables = np.zeros((batches.count, native.FEATURES, round_up(len(items), native.PADDING)), np.float32)
        batches.run(lambda batch, *span: batch.describe(*span, items, tables))
        return tables[:, :, : len(items)]

    def candidates(self, history: Histories, scope: Scope) -> list[int]:
        """Return the rows that a short list after one history is chosen from."""
        batches = _Batches(self, history, 0, scope)
        return list(batches.states[0].candidates(0, batches.nearest()))

    def examples(self, lessons: Sequence[Lesson], workers: int) -> Examples:
        """Describe a case for each of each history's targets."""
        importance = np.concatenate([lesson.importance for lesson in lessons])
        n_features, first = builds.load("eges_c._native.reranking").FEATURES, 0
        cases = np.zeros((len(importance), n_features + 1, self.tuning.sampled), np.float32)
        written = np.zeros(len(cases), np.bool_)
        for lesson in lessons:
            if len(lesson.importance):
                self._sample(lesson, cases[first:], written[first:], workers)
            first += len(lesson.importance)
        return Examples(cases, importance, np.flatnonzero(written))

    def _sample(self, lesson: Lesson, cases: Floats, written: Mask, workers: int) -> None:
        allowed = np.pad(lesson.rivals, (0, len(self.popularity) - len(lesson.rivals)))
        scope = Scope(
            allowed, self.scorer.popular(lesson.rivals, self.tuning.most_searched), False, None, workers
        )
        batches = _Batches(self, lesson.histories, 0, scope)
        batches.n_nearest = min(batches.n_nearest, self.tuning.lesson_nearest)
        nearest = batches.nearest()
        batches.run(lambda batch, *span: batch.sample(*span, nearest, *lesson.targets, cases, written))


class _Batches:
    """Shares histories among threads, each with its own native state."""

    def __init__(self, reranker: Reranker, histories: Histories, k: int, scope: Scope) -> None:
        self.reranker, self.scope = reranker, scope
        self.items, self.count = histories.items, histories.items.n_lists
        # The search by vectors finds enough to fill a list by itself.
        self.n_nearest = min(max(k, reranker.tuning.nearest), len(reranker.warm))
        (offsets, rows), table = self.items, reranker.partners.offsets
        touched: Offsets = np.add.reduceat(table[rows + 1] - table[rows] + 1, offsets[:-1])
        stand_ins = reranker.stand_ins.of(
            reranker.scorer,
            rows[offsets[1:] - 1],
            zip(reranker.sketches, reranker.sketch_weights, strict=True),
            scope.workers,
        )
        touched += (table[stand_ins[0] + 1] - table[stand_ins[0]]).clip(0).sum(1)
        capacity = min(int(touched.max()) + self.n_nearest + len(reranker.trending), len(reranker.popularity))
        threads = 1 if self.count <= JOB else min(worker_count(scope.workers), self.count // JOB)
        kind, columns = builds.load("eges_c._native.reranking").Batch, histories.spelled_out()
        self.states = [kind(reranker, columns, stand_ins, capacity, scope) for _ in range(threads)]

    def run(self, work: Callable[[Any, int, int], None]) -> None:
        states = self.states
        run_jobs(
            lambda at, span: work(states[at], span.start, span.stop), spans(self.count, JOB), len(states)
        )

    def queries(self) -> Floats:
        queries = np.zeros((self.count, self.reranker.index.vectors.shape[1]), np.float32)
        mix = np.array(self.reranker.tuning.query_mix, np.float32)
        self.run(lambda batch, *span: batch.average(*span, mix, queries))
        return queries

    def nearest(self) -> Rows:
        """A history's own items are candidates anyway, so the search leaves them out."""
        return self.scope.search(self.reranker.index, self.queries(), self.n_nearest, self.items)[0]
