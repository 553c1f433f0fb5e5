"""A trained model at one moment. A change makes a new one, so queries from other threads never see half."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eges_c._util.arrays import Floats, Mask, Rows, freeze
from eges_c._util.lazy import lazy
from eges_c._util.memory import require_memory
from eges_c.data.catalogue import Catalogue
from eges_c.data.provenance import Provenance
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Key, Keys, Vocabulary
from eges_c.data.weights import Weights
from eges_c.ranking.complements import BUSY, crowding, usual_odds
from eges_c.ranking.method import Method, Similarity
from eges_c.ranking.popularity import ColdGuess, popularity_bias
from eges_c.ranking.ranker import NEXT, Ranker
from eges_c.ranking.reranker import Reranker
from eges_c.ranking.scorer import Scorer
from eges_c.ranking.served import served_vectors, targets_of
from eges_c.search import Index, Rounded
from eges_c.vectors.keyed_vectors import KeyedVectors


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """The served items are the first of the catalogue. The rest have neither a row nor a trained value.

    It takes over the arrays that it is given, and makes them read-only.
    """

    weights: Weights
    catalogue: Catalogue
    provenance: Provenance
    ranker: Ranker | None  # for the items of the catalogue
    losses: tuple[float, ...]  # the last run's
    vectors: Floats
    warm: Mask

    def __post_init__(self) -> None:
        catalogue = self.catalogue
        freeze(
            self.vectors, self.warm, self.weights.table, catalogue.traffic, catalogue.counts, catalogue.idle
        )
        freeze(
            *catalogue.side.held,
            *catalogue.side.sketches.values(),
            *self.weights.side.held,
            *(self.ranker.to_arrays()[1].values() if self.ranker else ()),
        )

    @classmethod
    def build(
        cls,
        weights: Weights,
        catalogue: Catalogue,
        provenance: Provenance,
        ranker: Ranker | None,
        losses: Sequence[float],
        workers: int,
    ) -> "Snapshot":
        own, held = weights.locate(catalogue.side)
        served = (own >= 0) | (held.lengths > 0)
        n_served = int(served.sum())
        if not served[:n_served].all():
            catalogue = catalogue.take(np.argsort(~served, kind="stable").astype(np.int32))
            own, held = weights.locate(catalogue.side)
        own = own[:n_served]
        vectors = served_vectors(weights, own, held, catalogue.counts[:n_served], workers)
        ranker = ranker and ranker.aligned(catalogue.items)
        return cls(weights, catalogue, provenance, ranker, tuple(losses), vectors, own >= 0)

    def serving(
        self, catalogue: Catalogue, provenance: Provenance, workers: int, ranker: Ranker | None = None
    ) -> "Snapshot":
        """Serve another catalogue from these weights, with this ranker or a newer one."""
        if catalogue is self.catalogue:
            return replace(self, provenance=provenance).knowing(**self.known("bias", "cold_guess"))
        require_memory({"the served vectors": 4 * len(catalogue) * self.weights.settings.vector_size})
        return self.build(self.weights, catalogue, provenance, ranker or self.ranker, self.losses, workers)

    def knowing(self, **attributes: Any) -> "Snapshot":
        """Give a new snapshot some of its lazy attributes, and return it."""
        vars(self).update(attributes)
        return self

    def known(self, *names: str) -> dict[str, Any]:
        """Return those of these lazy attributes that have been computed."""
        return {name: vars(self)[name] for name in names if name in vars(self)}

    @lazy
    def items(self) -> Vocabulary:
        known, n_served = self.catalogue.items, len(self.vectors)
        return known if n_served == len(known) else known.take(np.arange(n_served))

    @lazy
    def wv(self) -> KeyedVectors:
        counts = self.catalogue.counts[: len(self.vectors)].round().astype(np.int64)
        return KeyedVectors.wrap(self.items, self.vectors, counts).frozen(self.rounded)

    @lazy
    def rounded(self) -> Rounded:
        return Rounded(self.vectors, normalize=True)

    @lazy
    def cold_guess(self) -> ColdGuess:
        return ColdGuess.fit(self.catalogue, self.warm, self.weights)

    @property
    def kept_guess(self) -> ColdGuess | None:
        """Cold items need the guess. Beside a ranker it costs little, and spares the first arrival a wait."""
        return self.cold_guess if self.ranker or not self.warm.all() else None

    @lazy
    def bias(self) -> Floats:
        freeze(bias := popularity_bias(self.catalogue, self.warm, self.weights, self.kept_guess))
        return bias

    @lazy
    def scorer(self) -> Scorer:
        weights, n_served = self.weights, len(self.warm)
        counts = self.catalogue.counts[:n_served]
        targets = targets_of(weights, self.catalogue.side, self.vectors, counts, self.warm, self.rounded)
        traffic = self.catalogue.traffic
        if self.ranker and self.ranker.trends.clock.real:
            traffic = self.ranker.trends.trending()
        return Scorer(weights, self.vectors, self.warm, self.bias, traffic[:n_served], targets)

    @lazy
    def reranker(self) -> Reranker | None:
        if self.ranker is None or self.ranker.partners is None or not len(self.vectors):
            return None
        side = self.catalogue.side
        return Reranker(self.ranker, self.ranker.partners, self.scorer, side, self.weights.usefulness(side))

    def reranker_for(self, task: str) -> Reranker | None:
        """Return None where no network was fitted for the task."""
        return self.reranker if self.ranker and task in self.ranker.networks else None

    def method(self, by: str, task: str) -> Method:
        """`by` is "next", "together" or "similarity"."""
        if (method := self._methods.get((by, task))) is None:
            method = self._methods.setdefault((by, task), self._method(by, task))
        return method

    @lazy
    def _methods(self) -> dict[tuple[str, str], Method]:
        return {}

    def _method(self, by: str, task: str) -> Method:
        scoring = self.weights.settings.scoring
        if by == "similarity":
            return Similarity(
                Index(self.vectors, normalize=True, rounded=self.rounded), self.warm, scoring.temperature
            )
        if by == "together":
            return self._ranked(self.scorer.discounted(self._usual_odds), task)
        return self._ranked(self.scorer, task)

    @lazy
    def _usual_odds(self) -> Floats:
        scoring, traffic = self.weights.settings.scoring, self.catalogue.traffic[: len(self.warm)]
        if not (self.ranker and self.ranker.networks):
            return usual_odds(traffic, scoring)
        recent = self.ranker.trends.trending()[: len(traffic)]  # networks favour it, after any history
        odds = usual_odds(np.maximum(traffic, recent * (traffic.sum() / (recent.sum() or 1))), scoring)
        odds *= np.float32(scoring.ranked_lift)
        method, busy = self._ranked(self.scorer.discounted(odds), NEXT), self.scorer.popular(self.warm, BUSY)
        return odds + crowding(method, busy, len(self.catalogue), scoring)

    def _ranked(self, scorer: Scorer, task: str) -> Method:
        for fitted in task, NEXT:  # a user's events can also be taken for one history
            if self.ranker and (reranker := self.reranker_for(fitted)):
                return reranker.scoring_with(self.ranker.networks[fitted], scorer)
        return scorer

    def attention(self, key: Key) -> dict[str, float]:
        side = self.catalogue.side
        held = side.held.take(self.rows(key)).renumbered(self._trained_codes)
        [row] = self.weights.attention(self.weights.items.rows(Vocabulary([key])), held)
        names = ["item", *(field.name for field in side.fields)]
        return dict.fromkeys(names, 0.0) | dict(zip(names, row, strict=False))

    @lazy
    def _trained_codes(self) -> Rows:
        return self.catalogue.side.codes_in(self.weights.side)

    def infer(self, side: SideInfo) -> Floats | None:
        """Return the vector of the one item of `side` as a cold item, or None if it has no trained value."""
        _, held = self.weights.locate(side)
        if not len(held.values):
            return None
        return served_vectors(
            self.weights, np.full(1, -1, np.int32), held, np.zeros(1, np.float32), 1
        ).ravel()

    def rows(self, keys: Keys | None) -> Rows:
        """Return the rows of served ids, or all rows for None."""
        return np.arange(len(self.items), dtype=np.int32) if keys is None else self.items.known_rows(keys)
