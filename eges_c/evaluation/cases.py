"""What every method is asked to predict."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from eges_c._util.arrays import Doubles, Mask, Offsets, Rows, spans
from eges_c._util.ragged import Ragged
from eges_c.data.vocabulary import Key, Vocabulary
from eges_c.evaluation.metrics import ranks_of

BLOCK = 1024  # targets looked for at once


@dataclass(frozen=True)
class Cases:
    """History i should lead to each item of target list i. Neither is empty, and the order is random."""

    histories: Ragged
    targets: Ragged
    owners: Offsets  # sessions or users: the cases of one are not independent

    def __len__(self) -> int:
        return len(self.owners)

    def renumbered(self, rows: Rows) -> "Cases":
        return Cases(self.histories.renumbered(rows), self.targets.renumbered(rows), self.owners)

    def take(self, which: Offsets) -> "Cases":
        return Cases(self.histories.take(which), self.targets.take(which), self.owners[which])

    def keys(self, items: Vocabulary) -> list[list[Key]]:
        """Return the histories as lists of ids."""
        keys = items.keys(self.histories.values)
        return [keys[start:stop] for start, stop in pairwise(self.histories.offsets.tolist())]

    def aiming_at(self, items: Mask) -> Offsets:
        """Return the cases that have a marked target."""
        return np.flatnonzero(self.targets.keep(items[self.targets.values]).lengths)

    def ranks(self, lists: Rows) -> Doubles:
        """Return each target's place in its case's list, from 1, or infinity."""
        targets, cases = self.targets.values, self.targets.owners
        return np.concatenate([ranks_of(targets[at], lists[cases[at]]) for at in spans(len(targets), BLOCK)])

    def hits(self, lists: Rows) -> Doubles:
        """Return how many of its targets each case's list holds."""
        return np.asarray(np.bincount(self.targets.owners, np.isfinite(self.ranks(lists))), float)
