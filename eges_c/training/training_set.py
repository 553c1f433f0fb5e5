"""Decide what a corpus will train, and set up the weights for it."""

from dataclasses import replace

import numpy as np

from eges_c._util.arrays import Doubles, Mask
from eges_c._util.memory import require_memory
from eges_c.data.catalogue import Catalogue
from eges_c.data.corpus import Corpus, survival
from eges_c.data.side_info import SideInfo
from eges_c.data.weights import Weights
from eges_c.errors import NothingToLearnError
from eges_c.settings import Settings
from eges_c.training.field_logits import field_logits, measure, pairs_behind, pooled
from eges_c.training.trainer import Trainer

LEAST_SAMPLED = 50  # if the default subsampling would leave a whole run fewer paired events, it is turned off
SOLID_PAIRS = 2000  # so many overrule field weights whose evidence was not kept


class TrainingSet:
    """A corpus with the items and values that get rows.

    An item gets one if the `older` weights gave it one, or if it is frequent enough and meets another item.
    """

    def __init__(
        self,
        corpus: Corpus,
        catalogue: Catalogue,
        settings: Settings,
        older: Weights | None = None,
        older_evidence: Doubles | None = None,
    ) -> None:
        self.corpus, self.catalogue, self.older = corpus, catalogue, older
        self._older_evidence = older_evidence
        self.field_evidence: Doubles | None = None  # measured as the run starts, unless it is set before
        if not corpus.n_tokens:
            raise NothingToLearnError("sentences is empty, so there is no pair of items to learn from")
        rows = catalogue.items.rows(corpus.vocabulary)
        counts = np.maximum(np.pad(catalogue.counts, (0, 1))[rows], corpus.counts)
        paired = corpus.paired((rows >= 0) & (counts >= settings.min_count))
        if not paired.any():
            raise NothingToLearnError(_no_pairs(corpus, settings))
        active = np.zeros(len(catalogue), np.bool_)
        active[rows[paired]] = True
        trained = active if older is None else active | (older.items.rows(catalogue.items) >= 0)
        self.item_of = np.where(paired, np.cumsum(trained, dtype=np.int32)[rows] - 1, -1)
        # Walks visit items at other rates than shoppers do, and negatives must follow the walks.
        frequencies = catalogue.traffic.astype(float)
        frequencies[rows[paired]] += (corpus.visits - corpus.traffic)[paired]
        self.frequencies = np.maximum(frequencies[trained], 1e-3)
        self.side = catalogue.take(trained).side
        if older is not None:
            self.side = _with_trained_values(self.side, active[trained], older.side)
        self.settings = settings.for_input(corpus.n_tokens, int(paired.sum()))
        if older is None and settings.sample == Settings.sample:
            surviving = np.sum(self.frequencies * survival(self.frequencies, settings.sample) ** 2)
            if surviving * self.settings.n_epochs(corpus.n_tokens, len(self.side)) < LEAST_SAMPLED:
                self.settings = replace(self.settings, sample=0)

    def start(self, workers: int, n_copies: int = 0, on_disk: bool = False) -> Trainer:
        """`n_copies` is how many copies of the weights the caller may hold beside them."""
        weights, settings = Weights(self.side, self.settings, on_disk), self.settings
        tables = {
            "the weights": (1 + n_copies) * weights.n_bytes,
            "the served vectors": 4 * len(self.catalogue) * settings.vector_size,
        }
        indexes = {"indexes": 60 * len(self.catalogue) + 8 * len(self.catalogue.side.codes)}
        require_memory(indexes if on_disk else tables | indexes)
        weights.randomise(workers)
        if self.older is not None:
            weights.inherit(self.older)
        if weights.attends and weights.objective.measures_fields:
            self._weigh_fields(weights, workers)
        return Trainer(self.corpus, weights, workers, self.frequencies, self.item_of)

    def _weigh_fields(self, weights: Weights, workers: int) -> None:
        evidence, older = self.field_evidence, self.older
        if evidence is None or older is not None:
            evidence = measure(self.corpus, self.item_of, self.side, self.settings, workers)
        settled: list[int] = []
        if older is not None and self._older_evidence is not None:
            evidence = pooled(self._older_evidence, older.side, evidence, self.side)
        elif older is not None and pairs_behind(evidence).max() < SOLID_PAIRS:
            settled = [at for at, values in enumerate(older.side.values) if len(values)]
        logits = field_logits(evidence, self.settings.learning)
        logits[settled] = weights.field_logits[settled]
        weights.field_logits[:], self.field_evidence = logits, None if settled else evidence


def _with_trained_values(side: SideInfo, active: Mask, older: SideInfo) -> SideInfo:
    """Leave out new values that no active item has, whose rows would stay at their random start."""
    usable = side.codes_in(older) >= 0
    usable[side.codes[active.repeat(side.held.lengths)]] = True
    if usable.all():
        return side
    offsets, codes = side.held.keep(usable[side.codes])
    return replace(side, offsets=offsets, codes=codes).select(side.items)


def _no_pairs(corpus: Corpus, settings: Settings) -> str:
    rule = f" that occur at least min_count={settings.min_count} times" if settings.min_count > 1 else ""
    return (
        f"there is no pair to learn from: none of the {len(corpus):,} sequences has two different items{rule}"
    )
