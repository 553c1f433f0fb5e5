"""The second stage against a twin that describes every item of the catalogue."""

from dataclasses import replace
from functools import cache

import numpy as np
import planted
import pytest
import saved_models

from eges_c import EGES, read_events
from eges_c._native import builds
from eges_c._util.ragged import Ragged
from eges_c.ranking.histories import Histories
from eges_c.ranking.method import Scope
from eges_c.ranking.ranker import NEXT
from eges_c.ranking.reranker import Lesson

N = 130  # the last ten are cold
FEW = {"nearest": 5, "proposed": 7, "trending": 3, "voters": 12, "own": 15, "stand_ins": 3, "lenders": 50}


@cache
def snapshot_of(objective, size):
    """Every limit binds, and the network is random, so that no feature is without effect."""
    log, rng = read_events(saved_models.orders(60, 120, 4), weight="quantity"), np.random.default_rng(0)
    side = planted.side_info([item for item in range(N) if item % 9 or item >= 120], 7)
    for item, fields in side.items():
        fields |= {"text": rng.normal(size=8) + item % 7, "photo": rng.normal(size=70) if item % 4 else None}
    snapshot = EGES(log, side, objective=objective, vector_size=size, epochs=2, workers=1).train()._snapshot
    ranker, network = snapshot.ranker, snapshot.ranker.networks[NEXT]
    weights, output = (
        rng.normal(0, 0.2, a.shape).astype(np.float32) for a in (network.weights, network.output)
    )
    networks = {NEXT: replace(network, weights=weights, output=output)}
    return replace(snapshot, ranker=replace(ranker, tuning=replace(ranker.tuning, **FEW), networks=networks))


def random_histories():
    """Yield items, ages and weights. Ages tie, and need not end at 0."""
    rng = np.random.default_rng(0)
    yield np.array([N - 1]), np.zeros(1), np.ones(1)
    for length in 1, 2, 3, 4, 9, 60:
        ages = rng.choice([0, 0.25, 1], length).cumsum()[::-1]
        yield rng.integers(N if length > 4 else 5, size=length), ages, rng.uniform(0.2, 3, length)


def batch_of(histories):
    items, ages, weights = map(np.concatenate, zip(*histories, strict=True))
    offsets = np.cumsum([0, *(len(history[0]) for history in histories)])
    return Histories(Ragged(offsets, items.astype(np.int32)), np.float32(ages), np.float32(weights))


class Twin:
    """The views are the latest step, a faded history and the plain one."""

    def __init__(self, snapshot, items, ages, weights):
        self.snapshot, self.ranker, self.tuning = snapshot, snapshot.ranker, snapshot.ranker.tuning
        self.items, self.idle, self.ages = items, ages[-1], ages - ages[-1]
        self.distinct = list(dict.fromkeys(items[::-1].tolist()))
        self.own = np.array(
            [np.bincount(items, weights * w, N) for w in (self.ages == 0, self.tuning.fade**self.ages, 1)]
        )
        voting, total = self.own * np.isin(range(N), self.distinct[: self.tuning.voters]), self.own.sum(1)
        self.shares = voting / total[:, None]
        self.queries, self.targets = (
            f(np.arange(N)) for f in (snapshot.scorer.queries, snapshot.scorer.targets)
        )
        voting = voting + np.outer(voting[:, items[-1]], self.borrowed(items[-1]))
        self.votes = np.einsum("vi,kij->vkj", voting / total[:, None] ** 0.5, self.ballots())
        self.similarity = self.shares @ self.queries @ self.targets.T

    def borrowed(self, item):
        snapshot, tuning, shares = self.snapshot, self.tuning, np.zeros(N)
        if not snapshot.warm[item]:
            lenders = snapshot.scorer.popular(snapshot.warm, tuning.lenders)
            assert snapshot.bias[lenders].min() == np.sort(snapshot.bias[snapshot.warm])[-tuning.lenders]
            learned = snapshot.vectors[:, : snapshot.weights.n_learned]
            learned = learned / np.linalg.norm(learned, axis=1, keepdims=True)
            merits = (
                tuning.lender_sharpness * learned @ learned[item] + tuning.lender_popularity * snapshot.bias
            )
            best = lenders[np.argsort(-merits[lenders])[: tuning.stand_ins]]
            merits = merits + tuning.lender_likeness * self.cosines()[item]
            shares[best] = np.exp(merits[best]) / np.exp(merits[best]).sum()
        return shares

    def cosines(self):
        side, total = self.snapshot.catalogue.side, np.zeros((N, N))
        weights = self.snapshot.weights.usefulness(side)[-2:]
        for name, weight in zip(["text", "photo"], weights / max(weights.sum(), 1), strict=True):
            sketches = side.sketches[name] / (
                np.linalg.norm(side.sketches[name] * 1.0, axis=1, keepdims=True) + 1e-9
            )
            total += weight * sketches @ sketches.T
        return total

    def ballots(self):
        table, dense = self.ranker.partners, np.zeros((N, N, 4))
        owners = np.arange(N).repeat(np.diff(table.offsets))
        dense[owners, table.partners] = (table.values.astype(np.uint32) << 16).view(np.float32)
        (after, before, lately, direct), totals = dense.transpose(2, 0, 1), table.totals.T[..., None]
        share, recent = (after + before / 3) / (totals[0] + totals[1] / 3 + 2), lately / (totals[2] + 1)
        return np.array([share, recent, after / (after + 1), before / (before + 1), direct])

    def formula(self):
        """Return the score under ranking="vectors", which has a twin of its own."""
        history = Ragged(np.array([0, len(self.items)]), self.items.astype(np.int32))
        [rows], [scores] = self.snapshot.scorer.top(
            Histories(history), N, Scope(np.ones(N, np.bool_), None, False)
        )
        return scores[rows.argsort()]

    def overlap(self):
        side, holds = self.snapshot.catalogue.side, np.zeros((N, self.snapshot.catalogue.side.n_values))
        holds[side.held.owners, side.codes] = 1
        values = holds * np.log((N + 1) / (holds.sum(0) + 0.5))
        values[:, side.field_starts[-3] :] = 0  # the vector fields
        values /= np.sqrt((values**2).sum(1, keepdims=True) + 1e-6)
        return np.sqrt(self.shares @ values @ values.T)

    def features(self):
        tuning, counts, repeats = self.tuning, self.ranker.trends.counts, self.ranker.partners.repeats
        prior = tuning.prior_events
        repeat_rate = (repeats + prior * repeats.sum() / counts[:, 0].sum()) / (counts[:, 0] + prior)
        recency = np.zeros(N)
        np.maximum.at(recency, self.items, 1 / (1 + self.ages))
        popularity = counts / counts.sum(0) * self.ranker.fitted_totals * tuning.popularity_scales
        scales = np.array([tuning.share_scale] * 2 + [tuning.count_scale] * 2 + [tuning.direct_scale])
        length = len(self.items)
        context = np.outer(
            [popularity[self.items[-1], 0], length, length / len(self.distinct), self.idle], [1] * N
        )
        company = (self.ranker.partners.totals[:, 2] + 1) / (counts[:, 1] + 1)
        counted = np.vstack([4 * self.own, popularity.T, company, *(self.votes * scales[:, None]), context])
        plain = (
            np.ones(N),
            self.formula() - self.snapshot.bias,
            self.similarity,
            self.overlap(),
            self.shares @ self.cosines(),
        )
        return np.vstack([*plain, repeat_rate, recency, np.sign(counted) * np.log1p(abs(counted))]).T

    def scores(self):
        network = self.ranker.networks[NEXT]
        units = (
            np.clip(self.features(), *network.ranges) @ network.standardise.T @ network.weights.swapaxes(1, 2)
        )
        hidden = np.einsum("miu,mu->mi", np.maximum(units[..., :-1], 0), network.output[:, :-1])
        return self.formula() + (hidden + units[..., -1]).mean(0)

    def candidates(self, allowed):
        tuning, counts = self.tuning, self.ranker.trends.counts

        def best(merits, among, count):
            return sorted(among, key=lambda item: -merits[item])[:count]

        new, voted = [item for item in allowed if item not in self.distinct], self.votes[1:, :2].sum((0, 1))
        rising = np.log((counts[:, 2] * counts[:, 0].sum() / counts[:, 2].sum() + 1) / (counts[:, 0] + 1))
        near = tuning.query_mix @ self.similarity + self.snapshot.bias + tuning.trend_share * rising
        return set(allowed) & {
            *best(voted, [item for item in new if voted[item]], tuning.proposed),
            *self.distinct[: tuning.own],
            *best(near, new, tuning.nearest),
            *best(self.ranker.trends.trending(), range(N), tuning.trending),
        }


@pytest.fixture(params=builds.runnable_variants())
def variant(request, monkeypatch):
    monkeypatch.setenv("EGES_SIMD", request.param)


@pytest.fixture(params=[("cosine", 7), ("cosine", 33), ("dot", 2), ("dot", 100)], ids=str)
def snapshot(request, variant):
    return snapshot_of(*request.param)


@pytest.mark.parametrize("step", [1, 2])
def test_candidates_and_their_features_match_the_twin(snapshot, step):
    histories, allowed = list(random_histories()), np.arange(N) % step == 0
    every = Ragged(np.arange(len(histories) + 1) * N, np.tile(np.arange(N, dtype=np.int32), len(histories)))
    importance = np.ones(len(every.values), np.float32)
    cases, _, usable = snapshot.reranker.examples(
        [Lesson(batch_of(histories), every, importance, allowed)], 1
    )
    for at, history in enumerate(histories):
        twin, found = Twin(snapshot, *history), usable[usable // N == at]
        assert set(found % N) == twin.candidates(np.flatnonzero(allowed).tolist())
        np.testing.assert_allclose(cases[found, :-1, 0], twin.features()[found % N], 2e-3, 2e-3)


@pytest.mark.parametrize("exclude_seen", [False, True])
def test_scores_match_the_twin(snapshot, exclude_seen):
    histories = list(random_histories())
    scope = Scope(np.ones(N, np.bool_), None, exclude_seen)
    lists = snapshot.method("next", NEXT).top(batch_of(histories), N, scope)
    for history, rows, scores in zip(histories, *lists, strict=True):
        rows, scores = rows[rows >= 0], scores[rows >= 0]
        assert sorted(rows) == [item for item in range(N) if not (exclude_seen and item in history[0])]
        assert (np.diff(scores) <= 0).all()
        np.testing.assert_allclose(scores, Twin(snapshot, *history).scores()[rows], 2e-3, 5e-3)
