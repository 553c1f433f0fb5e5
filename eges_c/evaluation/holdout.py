"""The items and cases on which every method is ranked, and the scores that their lists earn."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from eges_c._util.arrays import Doubles, Mask, Rows
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Vocabulary
from eges_c.evaluation.baselines import VoteRanker, attribute_baseline, counting_baselines
from eges_c.evaluation.metrics import Estimate, accuracy, coverage, ranks_of
from eges_c.evaluation.result import METRICS
from eges_c.evaluation.split import Cases, Split
from eges_c.ranking.recommender import Recommender

HEAD_SHARE = 0.2
COLD_CANDIDATES = 2000  # cold items that compete among themselves


class Holdout:
    """Rows of `items` are the trained items by falling popularity, then the other listed ones.

    After those `n_known` come the ids that only held-out events have, which no method can list.
    """

    def __init__(
        self, logged: Vocabulary, split: Split, side: SideInfo, topn: int, exclude_seen: bool, workers: int
    ) -> None:
        train, ranked = split.train, split.train.ranked()
        ranked = ranked[np.argsort(-train.traffic[ranked], kind="stable")]
        ranked = ranked[train.traffic[ranked] > 0]
        known = train.vocabulary.take(ranked).union(side.items)
        self.items, self.n_warm, self.n_known = known.union(logged), len(ranked), len(known)
        self.split, self.side, self.rows = split, side.select(self.items), self.items.rows(logged)
        self.counts: Doubles = np.pad(train.traffic[ranked], (0, len(self.items) - len(ranked)))
        self.cases = split.cases.renumbered(self.rows)
        self.ranker = VoteRanker(self.cases, len(self.items), min(topn, len(known)), exclude_seen, workers)

    def segments(self) -> dict[str, Mask]:
        """Mark the items of each segment."""
        rows, n_head = np.arange(len(self.items)), np.ceil(HEAD_SHARE * self.n_warm)
        head, cold = rows < n_head, rows >= self.n_warm
        return {"all": rows >= 0, "head": head, "tail": ~head & ~cold, "cold": cold}

    def cold_candidates(self, rng: np.random.Generator) -> Rows:
        """Return a sample of the cold items that have side information, those that are targets first."""
        cold = rng.permutation(self.n_warm + np.flatnonzero(self.side.held.lengths[self.n_warm :]))
        wanted = np.isin(cold, self.cases.targets)
        # Shuffled again, or the order that fills short lists would give the targets away.
        return rng.permutation(cold[np.argsort(~wanted, kind="stable")[:COLD_CANDIDATES]]).astype(np.int32)

    def model_lists(self, model: Recommender, cases: Cases, candidates: Rows | None = None) -> Rows:
        keys, ranker = self.items.keys(cases.histories.values), self.ranker
        rankings = model.recommend_many(
            (keys[start:stop] for start, stop in pairwise(cases.histories.offsets.tolist())),
            ranker.topn,
            candidates=None if candidates is None else self.items.keys(candidates),
            exclude_seen=ranker.exclude_seen,
        )
        lists = np.full((len(cases), ranker.topn), -1, np.int32)
        filled = np.arange(ranker.topn) < np.array([len(ranking) for ranking in rankings])[:, None]
        lists[filled] = self.items.rows([key for ranking in rankings for key, _ in ranking])
        return lists

    def baseline_lists(self) -> dict[str, Rows]:
        return _best_variants(self._variants(), self.cases)

    def cold_baseline_lists(self, cases: Cases, candidates: Rows) -> dict[str, Rows]:
        variants = attribute_baseline(replace(self.ranker, cases=cases), self.side, candidates)
        return _best_variants((("attributes", lists) for lists in variants), cases)

    def _variants(self) -> Iterator[tuple[str, Rows]]:
        popular, train = np.arange(self.n_known, dtype=np.int32), self.split.train
        yield "popularity", self.ranker.by_popularity(popular)
        if self.split.recent is not None:
            recent = np.bincount(self.rows, self.split.recent, len(self.items))[: self.n_known]
            yield "popularity", self.ranker.by_popularity(popular[np.argsort(-recent, kind="stable")])
        rows = self.items.rows(train.vocabulary)
        yield from counting_baselines(self.ranker, train, rows, self.counts, popular)

    def scores(self, lists: dict[str, Rows], cases: Cases, items: Mask) -> dict[str, dict[str, Estimate]]:
        """Score each method on the cases whose target is marked, and its coverage of the marked items."""
        wanted, listable = items[cases.targets], items & (np.arange(len(items)) < self.n_known)

        def score(top: Rows) -> dict[str, Estimate]:
            accuracies = accuracy(ranks_of(cases.targets, top)[wanted], cases.sessions[wanted])
            return dict(zip(METRICS, (*accuracies, coverage(top, cases.sessions, listable)), strict=True))

        return {method: score(top) for method, top in lists.items()}


def hits(lists: Rows, cases: Cases) -> int:
    return int(np.count_nonzero(lists == cases.targets[:, None]))


def _best_variants(variants: Iterator[tuple[str, Rows]], cases: Cases) -> dict[str, Rows]:
    """Keep each baseline's best variant. Choosing on the test cases can only favour the baselines."""
    best: dict[str, Rows] = {}
    for name, lists in variants:
        if name not in best or hits(lists, cases) > hits(best[name], cases):
            best[name] = lists
    return best
