"""The checks and the counting that a table of lists gets, whether they are items' or users'."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eges_c._util.atomic import PathLike
from eges_c._util.checks import one_of, whole_number
from eges_c._util.progress import progress_bar
from eges_c.data.vocabulary import Vocabulary
from eges_c.export.destination import check_destination
from eges_c.export.formulas import CHOICES, refuse_formulas
from eges_c.export.guard import guarded
from eges_c.export.writers import FORMATS, Lists, no_rows, suffix_of, write_lists
from eges_c.ranking.lists import Lister


@dataclass(frozen=True)
class ListFile:
    """Call `check` before the search, so that a refusal comes before the long work."""

    lister: Lister
    path: PathLike
    formulas: str
    force: bool
    progress: bool | None

    def __post_init__(self) -> None:
        one_of("formulas", self.formulas, CHOICES)
        whole_number("topn", self.lister.topn, 1)
        suffix_of(self.path, FORMATS)
        if not self.lister.rules.n_listable:
            self.refuse_empty("no item of the model passes candidates and where, or the other rules")

    def refuse_empty(self, cause: str) -> None:
        if not self.force:
            raise no_rows(cause)

    def check(self, owners: Vocabulary) -> None:
        """Check the destination, the ids that get a list, and those that may be listed."""
        check_destination(self.path, self.force)
        if self.formulas == "refuse" and suffix_of(self.path, FORMATS) != ".parquet":
            listable = np.flatnonzero(self.lister.rules.listable)
            refuse_formulas(owners.union(self.lister.snapshot.items.take(listable)))

    def write(
        self, blocks: Iterable[Lists], n_lists: int, kind: Mapping[str, Any], users: Vocabulary | None = None
    ) -> tuple[int, int]:
        """Return the number of rows, and of short lists. `kind` adds to the lister's."""
        snapshot, owner = self.lister.snapshot, "item" if users is None else "user"
        n_rows = n_full = 0

        def counted() -> Iterator[Lists]:
            nonlocal n_rows, n_full
            for lists in blocks:
                lengths = (lists[1] >= 0).sum(1)
                n_rows += int(lengths.sum())
                n_full += int((lengths == self.lister.topn).sum())
                bar.update(len(lengths))
                yield lists
            if not n_rows:  # while the old file is still in place
                listed = "a neighbour" if users is None else "an item"
                self.refuse_empty(f"no {owner} has {listed} that passes the filters")

        with (
            progress_bar(self.progress, n_lists, "exporting", unit=f" {owner}s", unit_scale=True) as bar,
            guarded(self.path, {**self.lister.kind, **kind}, snapshot.catalogue.traffic, self.force) as watch,
        ):
            write_lists(self.path, snapshot.items, watch(counted()), self.formulas == "escape", users)
        return n_rows, n_lists - n_full


def short_note(n_short: int) -> str:
    return f"; {n_short:,} of the lists are short for lack of candidates" if n_short else ""
