"""What a model knows about its items apart from their vectors: attributes and traffic."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eges_c._util.arrays import Floats, Mask, Rows, inserted
from eges_c._util.storage import Arrays, checked, nested, section
from eges_c.data.corpus import Corpus
from eges_c.data.id_types import typed_like
from eges_c.data.merging import merged, with_inserted
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Vocabulary

STATISTICS = ("traffic", "counts", "idle")


@dataclass(frozen=True)
class Catalogue:
    """Each array has one entry for each item of `side`."""

    side: SideInfo
    traffic: Floats  # recent events: old ones fade at each update
    counts: Floats  # all events
    idle: Floats  # updates since the item was last in a log or in side information

    @classmethod
    def of(cls, corpus: Corpus, side: SideInfo) -> "Catalogue":
        """Return the catalogue of a first log."""
        return cls(SideInfo.empty(), *(np.empty(0, np.float32) for _ in STATISTICS)).with_log(corpus, side, 1)

    @property
    def items(self) -> Vocabulary:
        return self.side.items

    def __len__(self) -> int:
        return len(self.side)

    def take(self, rows: Rows | Mask) -> "Catalogue":
        kept = np.arange(len(self))[rows]
        if np.array_equal(kept, np.arange(len(self))):
            return self
        side = self.side.select(self.items.take(kept))
        return Catalogue(side, *(getattr(self, name)[kept] for name in STATISTICS))

    def without(self, ids: Vocabulary) -> "Catalogue":
        return self.take(ids.rows(self.items) < 0) if len(ids) else self

    def with_items(self, side: SideInfo) -> "Catalogue":
        """Return this catalogue with more items, or new attributes for old ones."""
        if not len(side):
            return self
        grown = self._grown(merged(self.side, side) if len(self) else replace(side, raw=None, stated=None))
        grown.idle[grown.items.rows(side.items)] = 0
        return grown._typed_like(self.counts > 0)

    def inserted(self, at: int, new: SideInfo, items: Vocabulary) -> "Catalogue":
        """Put new items before row `at`. `items` are all of them, in their new order."""
        statistics = (
            inserted(getattr(self, name), at, np.zeros(len(new), np.float32)) for name in STATISTICS
        )
        return Catalogue(with_inserted(self.side, at, new, items), *statistics)

    def typed_ids(self, ids: Vocabulary) -> Vocabulary:
        """Give ids the type, integer or text, of those that were logged."""
        return typed_like(ids, self.items, self.counts > 0)

    def with_log(self, corpus: Corpus, side: SideInfo, traffic_kept: float) -> "Catalogue":
        """Return this catalogue after one more log. New items follow the old, the most clicked first."""
        ranked = corpus.ranked()
        ranked = ranked[corpus.counts[ranked] > 0]
        clicked = corpus.vocabulary.take(ranked)
        items = (self.items.union(clicked) if len(self) else clicked).union(side.items)
        grown = self._grown((merged(self.side, side) if len(self) else side).select(items))
        rows = items.rows(clicked) if len(self) else np.arange(len(clicked))
        grown.traffic[:] *= traffic_kept
        grown.traffic[rows] += corpus.traffic[ranked]
        grown.counts[rows] += corpus.counts[ranked]
        grown.idle[: len(self)] += 1
        grown.idle[rows] = grown.idle[items.rows(side.items)] = 0
        return grown._typed_like((self if self.counts.any() else grown).counts > 0)

    def _typed_like(self, logged: Mask) -> "Catalogue":
        """Ids take the type, integer or text, of the first log's."""
        return replace(self, side=replace(self.side, items=typed_like(self.items, self.items, logged)))

    def _grown(self, side: SideInfo) -> "Catalogue":
        return Catalogue(side, *(np.pad(getattr(self, n), (0, len(side) - len(self))) for n in STATISTICS))

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        meta, arrays = self.side.to_arrays()
        return meta, nested("side", arrays) | {name: getattr(self, name) for name in STATISTICS}

    @classmethod
    def from_arrays(cls, meta: dict[str, Any], arrays: Arrays) -> "Catalogue":
        side = SideInfo.from_arrays(meta, section("side", arrays))
        return cls(side, *(checked(arrays, name, np.float32, len(side)) for name in STATISTICS))
