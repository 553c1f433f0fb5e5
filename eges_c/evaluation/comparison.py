"""Collect each model's lists on a holdout, and score them beside the baselines'."""

import numpy as np

from eges_c._util.arrays import Rows
from eges_c.evaluation.holdout import Holdout
from eges_c.evaluation.links import Links
from eges_c.evaluation.metrics import Estimate, hit_ratio
from eges_c.evaluation.result import Evaluation
from eges_c.ranking.recommender import Recommender


class Comparison:
    """`cold` holds the candidates of the "cold only" segment."""

    def __init__(self, holdout: Holdout, links: Links | None, cold: Rows, topn: int) -> None:
        self.holdout, self.links, self.cold, self.topn = holdout, links, cold, topn
        self.is_cold = np.isin(np.arange(len(holdout.items)), cold)
        # With no more candidates than a list holds, every list would hit.
        self.cold_cases = holdout.cases.take(holdout.cases.aiming_at(self.is_cold & (len(cold) > topn)))
        self.lists: dict[str, Rows] = {}
        self.cold_lists: dict[str, Rows] = {}
        self.link_auc: dict[str, Estimate] = {}

    def add(self, name: str, model: Recommender, ranks_cold: bool) -> None:
        self.lists[name] = self.holdout.model_lists(model, self.holdout.cases)
        if ranks_cold and len(self.cold_cases):
            self.cold_lists[name] = self.holdout.model_lists(model, self.cold_cases, self.cold)
        if self.links:
            self.link_auc[name] = self.links.by_cosine(model.wv)

    def against_baselines(self, model: str, rivals: dict[str, Rows]) -> Evaluation:
        """Score every method, and the rivals' lists. The verdict is about the one named `model`."""
        holdout, cases, links = self.holdout, self.holdout.cases, self.links
        baselines = holdout.baseline_lists()
        best = max(baselines, key=lambda name: cases.hits(baselines[name]).sum())
        if taken := rivals.keys() & {*self.lists, *baselines}:
            raise ValueError(f"a method is already called {min(taken)!r}: give the rival another name")
        methods, own_hits = self.lists | rivals | baselines, cases.hits(self.lists[model])
        counts, scores = {}, {}
        for segment, items in holdout.segments().items():
            if count := len(cases.aiming_at(items)):
                counts[segment], scores[segment] = count, holdout.scores(methods, cases, items)
        if self.cold_lists:
            alike = holdout.baselines.attribute_lists(self.cold_cases, holdout.side, self.cold)
            lists = self.cold_lists | {"attributes": alike}
            counts["cold only"] = len(self.cold_cases)
            scores["cold only"] = holdout.scores(lists, self.cold_cases, self.is_cold)
        if links:
            self.link_auc["popularity"] = links.by_popularity(holdout.counts[holdout.rows])
        return Evaluation(
            model=model,
            best_baseline=best,
            hit_ratio=hit_ratio(own_hits, cases.hits(baselines[best]), cases.owners),
            topn=self.topn,
            split=holdout.split.description,
            train_events=holdout.split.train.n_tokens,
            items=holdout.n_known,
            cases=counts,
            scores=scores,
            links=len(links.sessions) if links else 0,
            link_auc=self.link_auc,
            task=holdout.task,
            rivals={name: hit_ratio(own_hits, cases.hits(top), cases.owners) for name, top in rivals.items()},
        )
