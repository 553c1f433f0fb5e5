"""What adding, removing and updating make of a snapshot, and the guards on their inputs."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from eges_c.data.catalogue import Catalogue
from eges_c.data.corpus import Corpus
from eges_c.data.provenance import Provenance
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Key, Keys, Vocabulary
from eges_c.errors import OVERRIDE, NothingToLearnError
from eges_c.lifecycle.fitting import Run
from eges_c.lifecycle.ranker_fitting import later_ranker
from eges_c.lifecycle.retirement import check_retirement
from eges_c.ranking.arrivals import are_arrivals, with_arrivals
from eges_c.ranking.snapshot import Snapshot
from eges_c.settings import Settings
from eges_c.training.training_set import TrainingSet


def first_training_set(corpus: Corpus, side: SideInfo, settings: Settings) -> TrainingSet:
    if len(side) and corpus.n_tokens and not _overlap(side.items, corpus.vocabulary):
        listed, logged = side.items.examples(), corpus.vocabulary.examples()
        raise ValueError(f"no id in side_info, such as {listed}, is in sentences, which has {logged}")
    return TrainingSet(corpus, Catalogue.of(corpus, side), settings)


def with_items(old: Snapshot, side: SideInfo, workers: int) -> tuple[Snapshot, list[Key]]:
    """Return the snapshot with these items, retired or not, and those of them that it cannot serve."""
    provenance = old.provenance.restoring(side.items)
    if are_arrivals(old, side):
        return with_arrivals(old, side, provenance, workers), []
    new = old.serving(old.catalogue.with_items(side), provenance, workers)
    if unserved := side.items.keys(np.flatnonzero(new.items.rows(side.items) < 0)):
        message = f"{len(unserved):,} of the items have no known value and are not served: {unserved[:5]}"
        warnings.warn(message, stacklevel=3)
    return new, unserved


def without_items(old: Snapshot, keys: Keys, workers: int) -> Snapshot:
    known = old.catalogue.items
    retired = known.take(np.unique(known.known_rows(keys)))
    return old.serving(old.catalogue.without(retired), old.provenance.retiring(retired), workers)


@dataclass(frozen=True)
class Update:
    """One night's changes. `corpus` holds only events that the model has not absorbed."""

    corpus: Corpus
    side: SideInfo
    provenance: Provenance  # as it is to be afterwards
    retire_after: int | None
    force: bool
    unseen: Corpus  # the log's new events as they were read, even if `corpus` is forced or walked

    def check(self, old: Snapshot) -> None:
        """Refuse inputs that seem to be about other items, as when ids are read from the wrong column."""
        known, logged = (old.catalogue.items, old.provenance.retired), self.corpus.vocabulary
        has_pairs = self.corpus.n_tokens and self.corpus.paired(np.ones(len(logged), np.bool_)).any()
        ours = f"whose ids look like {old.items.examples()}. {OVERRIDE}"
        if has_pairs and not _overlap(logged, *known):
            raise ValueError(f"no id in sentences, such as {logged.examples()}, is in the model, {ours}")
        if len(listed := self.side.items) and not _overlap(listed, *known, logged):
            raise ValueError(
                f"no id in side_info, such as {listed.examples()}, is in sentences or in the model, {ours}"
            )

    def applied(self, old: Snapshot, settings: Settings, run: Run) -> Snapshot:
        # A night without events is no news about any item, so neither traffic nor idleness ages.
        if self.corpus.n_tokens:
            catalogue = old.catalogue.with_log(self.corpus, self.side, settings.scoring.traffic_kept)
        else:
            catalogue = old.catalogue.with_items(self.side)
        catalogue = catalogue.without(self.provenance.retired)
        if self.retire_after is not None:
            catalogue = catalogue.take(catalogue.idle < self.retire_after)
        if not self.corpus.n_tokens and _alike(catalogue, old.catalogue):
            catalogue = old.catalogue  # so that a night's second run saves the same bytes
        if self.force:
            return self._trained(old, catalogue, settings, run)
        check_retirement(old, catalogue.items, self.corpus)
        new = self._trained(old, catalogue, settings, run)
        check_retirement(old, new.items, self.corpus)  # a cold item also goes when it loses its values
        return new

    def _trained(self, old: Snapshot, catalogue: Catalogue, settings: Settings, run: Run) -> Snapshot:
        ranker = cache(partial(later_ranker, old, self.corpus, catalogue, run.workers))
        with suppress(NothingToLearnError):
            data = TrainingSet(self.corpus, catalogue, settings, old.weights, old.provenance.field_evidence)
            return run.fit(data, self.provenance, ranker)
        return old.serving(catalogue, self.provenance, run.workers, ranker())


def _alike(one: Catalogue, other: Catalogue) -> bool:
    (meta, arrays), (other_meta, other_arrays) = one.to_arrays(), other.to_arrays()
    return meta == other_meta and all(np.array_equal(arrays[name], other_arrays[name]) for name in arrays)


def _overlap(ids: Vocabulary, *others: Vocabulary) -> bool:
    return any((other.rows(ids) >= 0).any() for other in others)
