"""The paper's link prediction: tell held-out links from pairs of items that were never linked."""

from dataclasses import dataclass

import numpy as np

from eges_c._util.arrays import Doubles, Mask, Offsets, Rows, unit
from eges_c.data.corpus import Corpus
from eges_c.data.vocabulary import Vocabulary
from eges_c.evaluation.metrics import Estimate, auc
from eges_c.evaluation.past import Past
from eges_c.evaluation.split import Split
from eges_c.vectors.keyed_vectors import KeyedVectors


@dataclass(frozen=True)
class Links:
    """Pairs [2, n] of rows of `vocabulary`. The first are true, one for each of `sessions`."""

    vocabulary: Vocabulary
    pairs: Rows
    sessions: Offsets

    @classmethod
    def draw(cls, corpus: Corpus, split: Split, rng: np.random.Generator) -> "Links | None":
        """Return None where the log has no new link, or no unlinked pair."""
        cases, ranked = split.cases, corpus.ranked()
        true = np.stack([cases.histories.values[cases.histories.offsets[1:] - 1], cases.targets.values])
        new = _unlinked(true, split.train, corpus.vocabulary)
        false = rng.choice(ranked[corpus.counts[ranked] > 0], (2, 2 * len(cases)))
        false = false[:, _unlinked(false, corpus, corpus.vocabulary)][:, : new.sum()]
        return (
            cls(corpus.vocabulary, np.hstack([true[:, new], false]), cases.owners[new])
            if false.size
            else None
        )

    def by_cosine(self, wv: KeyedVectors) -> Estimate:
        """A pair with an item that is not served scores 0."""
        rows = wv.vocabulary.rows(self.vocabulary)[self.pairs]
        one, other = (unit(wv.vectors[end]) for end in rows)
        return self._auc(np.einsum("ij,ij->i", one, other) * (rows >= 0).all(0))

    def by_popularity(self, counts: Doubles) -> Estimate:
        return self._auc(counts[self.pairs].prod(0))

    def _auc(self, scores: Doubles) -> Estimate:
        return auc(scores[: len(self.sessions)], scores[len(self.sessions) :], self.sessions)


def _unlinked(pairs: Rows, corpus: Corpus, vocabulary: Vocabulary) -> Mask:
    """Mark the pairs of different items that are never in one set, nor in steps that follow each other."""
    needed = np.isin(np.arange(len(vocabulary)), pairs[0])
    unlinked: Mask = pairs[0] != pairs[1]
    for met in Past(corpus, vocabulary).meetings(needed, window=1, backward=1):
        met.sort_indices()  # or each look-up scans a whole row
        unlinked &= met[pairs[0], pairs[1]] == 0
    return unlinked
