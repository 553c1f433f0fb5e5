"""Split a score into parts, and find the history items behind each. docs/model.md gives the method."""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eges_c._native import builds
from eges_c._util.arrays import Doubles, Floats, Mask, Rows
from eges_c._util.ragged import Ragged
from eges_c._util.text import plural
from eges_c.data.vocabulary import Key, Keys, Vocabulary, as_keys
from eges_c.ranking.explanation import (
    ATTRIBUTES,
    BASELINE,
    CONTENT,
    PAIRS,
    POPULARITY,
    REPEATS,
    VECTORS,
    Explanation,
    Link,
    Part,
)
from eges_c.ranking.histories import Histories
from eges_c.ranking.method import Method, Scope
from eges_c.ranking.ranker import NEXT
from eges_c.ranking.reranker import Reranker
from eges_c.ranking.scorer import Scorer
from eges_c.ranking.snapshot import Snapshot

TYPICAL = 255  # items, drawn by traffic, whose medians make the baseline
LINKS = 3  # the most behind one part
# Each part's features, by their names in _native/reranking.pyx. The rest describe only the history.
GROUPS = {
    VECTORS: ["vectors"],
    PAIRS: ["votes"],
    ATTRIBUTES: ["overlap"],
    CONTENT: ["likeness"],
    POPULARITY: ["popularity"],
    REPEATS: ["own", "repeat rate"],
}


def explained(snapshot: Snapshot, history: Keys, item: Key, by: str) -> Explanation:
    items, keys = snapshot.items, as_keys(history)
    row, rows, method = items.row(item), items.rows(keys), snapshot.method(by, NEXT)
    unknown = list(Vocabulary.encode(key for key, at in zip(keys, rows, strict=True) if at < 0)[0])
    explainer, candidate = _Explainer(snapshot, rows[rows >= 0], row, by), True
    if not len(explainer.history):
        score = float(explainer.scores(method, np.array([row], np.int32))[0])
        parts = [
            Part(POPULARITY, score, f"{explainer.demand()}; with no history, recent events are the score")
        ]
    elif isinstance(method, Reranker):
        score, parts = explainer.under_ranker(method)
        candidate = row in method.candidates(explainer.histories, explainer.scope(None))
    else:
        assert isinstance(method, Scorer)
        score, parts = explainer.under_vectors(method)
    parts.sort(key=lambda part: (part.name != BASELINE, -part.score))
    known, cold = items.keys(explainer.history), not snapshot.warm[row]
    return Explanation(items[row], known, unknown, by, score, parts, cold, candidate)


def shapley_values(value: Callable[[Mask], Floats], n: int) -> tuple[float, Doubles, float]:
    """Return the value of no player, each player's mean gain over all orders of joining, and that of all.

    `value` takes a table of who is present, [player, coalition].
    """
    coalitions, bits = np.arange(1 << n), 1 << np.arange(n)[:, None]
    present = coalitions & bits > 0
    values = value(present).astype(float)
    chances = np.array([0, *(1 / (n * comb(n - 1, others)) for others in range(n))])[present.sum(0)]
    gains = values - values[coalitions & ~bits]  # 0 where the player is absent
    return float(values[0]), gains @ chances, float(values[-1])


@dataclass(frozen=True)
class _Explainer:
    snapshot: Snapshot
    history: Rows
    row: int
    by: str

    @property
    def histories(self) -> Histories:
        return Histories(Ragged(np.array([0, len(self.history)]), self.history))

    def scope(self, searched: Rows | None) -> Scope:
        served = np.arange(len(self.snapshot.catalogue)) < len(self.snapshot.warm)
        return Scope(served, searched, exclude_seen=False, workers=1)

    def scores(self, method: Method, rows: Rows) -> Floats:
        distinct, places = np.unique(rows, return_inverse=True)
        [found], [scores] = method.top(self.histories, len(distinct), self.scope(distinct))
        ordered: Floats = scores[found.argsort()][places]
        return ordered

    def compared(self) -> Rows:
        """Return the item's row, and then those of the typical items."""
        reached = self.snapshot.catalogue.traffic[: len(self.snapshot.warm)].cumsum(dtype=float)
        marks = (np.arange(TYPICAL) + 0.5) / TYPICAL * reached[-1]
        return np.append(self.row, reached.searchsorted(marks)).astype(np.int32)

    def under_vectors(self, scorer: Scorer) -> tuple[float, list[Part]]:
        rows = self.compared()
        scores, bias = self.scores(scorer, rows).astype(float), scorer.bias[rows].astype(float)
        terms = np.array([scores - bias, bias])
        typical = np.median(terms[:, 1:], axis=1)
        by_vectors, by_popularity = (terms[:, 0] - typical).tolist()
        voters, weights = self.voters(scorer.taste_weights[: len(self.history)])
        return float(scores[0]), [
            Part(BASELINE, float(typical.sum()), "a typical item after this history"),
            self.vectors_part(by_vectors, voters, weights),
            self.popularity_part(by_popularity),
        ]

    def under_ranker(self, reranker: Reranker) -> tuple[float, list[Part]]:
        score, shares = self.shares(reranker)
        named, tuning = builds.load("eges_c._native.reranking").ROWS, reranker.tuning
        faded = tuning.fade ** np.arange(len(self.history))
        voters, weights = self.voters(faded / faded.sum() + 1 / len(faded))  # the faded view and the plain
        voters, weights = voters[: tuning.voters], weights[: tuning.voters]
        alone = reranker.features(Histories(Ragged.singles(voters)), np.array([self.row], np.int32))[:, :, 0]
        paired = self.links(voters, weights, np.expm1(alone[:, named["last share"]]) / tuning.share_scale)
        alike = self.links(voters, weights, alone[:, named["last overlap"]] ** 2)
        lent = (
            ""
            if all(self.snapshot.warm[self.snapshot.items.row(link.item)] for link in paired)
            else " items like"
        )
        times = np.count_nonzero(self.history == self.row)
        seen = f"{plural(int(times), 'time')} in the history" if times else "not in the history"
        repeats = f"{seen}; {reranker.repeat_rates[self.row]:.0%} of its events are repeats"
        return score, [
            Part(BASELINE, shares[BASELINE], "a typical item that has no link to this history"),
            self.vectors_part(shares[VECTORS], voters, weights),
            Part(
                PAIRS,
                shares[PAIRS],
                f"seen in the log with{lent}" if paired else "no frequent partner of the history",
                paired,
            ),
            Part(ATTRIBUTES, shares[ATTRIBUTES], "in common with" if alike else "none", alike),
            self.popularity_part(shares[POPULARITY]),
            Part(REPEATS, shares[REPEATS], repeats),
            *self.content_parts(
                shares[CONTENT], self.links(voters, weights, alone[:, named["last likeness"]])
            ),
        ]

    def content_parts(self, score: float, links: list[Link]) -> list[Part]:
        """Only a model with vector fields has this part."""
        names = " and ".join(self.snapshot.catalogue.side.sketches)
        reason = f"its {names} is like that of" if links else f"its {names} is unlike the history's"
        return [Part(CONTENT, score, reason, links)] if names else []

    def shares(self, reranker: Reranker) -> tuple[float, dict[str, float]]:
        """Return the score, and the Shapley value of each group of features beside the baseline's score."""
        named, rows = builds.load("eges_c._native.reranking").ROWS, self.compared()
        [table], bias = reranker.features(self.histories, rows), reranker.scorer.bias[rows]
        typical = np.median(table[:, 1:], axis=1, keepdims=True)
        for link in "votes", "overlap", "likeness", "own":
            typical[named[link]] = 0

        def score(present: Mask) -> Floats:
            groups = dict(zip(GROUPS, present, strict=True))
            actual = np.ones((len(table), present.shape[1]), np.bool_)  # where the item's own value stands
            for group, names in GROUPS.items():
                for name in names:
                    actual[named[name]] = groups[group]
            features = np.where(actual, table[:, :1], typical)
            popularity = np.where(groups[POPULARITY], bias[0], np.median(bias[1:]))
            scores: Floats = features[named["formula"]] + popularity + reranker.network.scores(features)
            return scores

        baseline, gains, whole = shapley_values(score, len(GROUPS))
        return whole, {BASELINE: baseline} | dict(zip(GROUPS, gains.tolist(), strict=True))

    def voters(self, weights: ArrayLike) -> tuple[Rows, Doubles]:
        """Sum the weights of the latest events by item. Both go from the latest back."""
        events = self.history[::-1][: np.size(weights)]
        distinct, firsts, places = np.unique(events, return_index=True, return_inverse=True)
        order = firsts.argsort()
        return distinct[order], np.bincount(places, weights).astype(float)[order]

    def links(
        self, voters: Rows, weights: Doubles, strengths: NDArray[Any], typical: ArrayLike = 0
    ) -> list[Link]:
        merits = weights * np.subtract(strengths, typical)
        return [
            Link(self.snapshot.items[voters[at]], float(strengths[at]), self.shared(voters[at]))
            for at in np.argsort(-merits, kind="stable")[:LINKS]
            if merits[at] > 0
        ]

    def shared(self, other: int) -> dict[str, list[Key]]:
        side, shared = self.snapshot.catalogue.side, dict[str, list[Key]]()
        own, others = (side.held.take(np.array([row])).values for row in (self.row, other))
        for code in np.intersect1d(own, others):
            at = side.field_of[code]
            field, value = side.fields[at], side.values[at][code - side.field_starts[at]]
            shared.setdefault(field.name, []).append(f"cluster {value}" if field.codebook else value)
        return shared

    def vectors_part(self, score: float, voters: Rows, weights: Doubles) -> Part:
        scorer = self.snapshot.scorer
        matches = scorer.queries(voters) @ scorer.targets(self.compared()).T / scorer.trust[voters, None]
        links = self.links(voters, weights, matches[:, 0], np.median(matches[:, 1:], axis=1))
        reason = "nearer than a typical item to" if links else "no nearer than a typical item"
        return Part(VECTORS, score, reason, links)

    def popularity_part(self, score: float) -> Part:
        discounted = '; by="together" takes off what would sell anyway' * (self.by == "together")
        return Part(POPULARITY, score, self.demand() + discounted)

    def demand(self) -> str:
        counts, ranker = self.snapshot.catalogue.counts, self.snapshot.ranker
        events = plural(round(float(counts[self.row])), "event")
        if not (ranker and ranker.trends.clock.real and ranker.trends.counts[self.row, 0]):
            return events
        recent, ever = ranker.trends.trending(), ranker.trends.counts[:, 0]
        rise = recent[self.row] / max(recent.sum(), 1e-9) / (ever[self.row] / ever.sum())
        return f"{events}, lately at {rise:.1f} times its usual share"
