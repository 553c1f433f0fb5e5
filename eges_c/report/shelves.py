"""The lists that the report shows: examples, those behind the search box, and what they hold most."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from eges_c import defaults
from eges_c._util.arrays import Rows, unit
from eges_c._util.ragged import Ragged
from eges_c._util.text import short
from eges_c.data.vocabulary import Key
from eges_c.evaluation.holdout import HEAD_SHARE
from eges_c.report.samples import Showcase
from eges_c.search import Index, top_k

BUSIEST = 1000  # items whose lists are searched and counted
EXAMPLES, FACTS, MOST_RECOMMENDED = 2, 4, 10
SHOWN = 5  # of a list
SEARCH_BYTES = 400_000


class Shelf(NamedTuple):
    key: Key
    events: int
    following: list[Key]
    similar: list[Key]


class Example(NamedTuple):
    shelf: Shelf
    kind: str
    facts: list[str]  # such as "brand: Acme"


class Shelves:
    def __init__(self, showcase: Showcase) -> None:
        self.showcase, self.model = showcase, showcase.model
        self.busiest = self._of(showcase.warm[:BUSIEST])

    def examples(self) -> list[Example]:
        warm, some = self.showcase.warm, self.showcase.some
        head, tail = np.split(warm, [int(np.ceil(HEAD_SHARE * len(warm)))])
        chosen = {
            "The busiest item": head[:1],
            "Popular": some(head[1:BUSIEST], 2 * EXAMPLES - 1),
            "Less popular": some(tail, EXAMPLES),
            "Cold: known by its fields alone": some(self.showcase.cold, EXAMPLES),
        }
        return [
            Example(shelf, kind, self._facts(row))
            for kind, rows in chosen.items()
            for row, shelf in zip(rows, self._of(rows), strict=True)
        ]

    def most_recommended(self) -> list[tuple[Key, float]]:
        """Return the items that the busiest ones' lists hold most, with the share of lists that hold each."""
        counts = Counter(key for shelf in self.busiest for key in shelf.following)
        return [(key, count / len(self.busiest)) for key, count in counts.most_common(MOST_RECOMMENDED)]

    def searchable(self, title: Callable[[Key], object]) -> dict[str, list[Any]]:
        """Return the data of search.js: as many of the busiest items as fit into `SEARCH_BYTES`."""
        from jinja2.utils import htmlsafe_json_dumps

        places: dict[Key, int] = {}
        names: list[Any] = []
        shelves: list[Any] = []

        def place(key: Key) -> int:
            if key not in places:
                places[key] = len(names)
                names.append([short(key, 40), short(title(key) or "")])
            return places[key]

        size = 0
        for key, events, *lists in self.busiest:
            known = len(names)
            shelves.append([place(key), events, *(list(map(place, keys[:SHOWN])) for keys in lists)])
            size += len(htmlsafe_json_dumps([shelves[-1], *names[known:]]))
            if size > SEARCH_BYTES:
                break
        return {"names": names, "shelves": shelves}

    def _of(self, rows: Rows) -> list[Shelf]:
        if not len(rows):
            return []
        items, vectors = self.showcase.items, self.model.wv.vectors
        keys = items.keys(rows)
        following = self.model.recommend_many([[key] for key in keys], defaults.TOPN)
        # As `most_similar` does, but in one pass over the catalogue.
        index, themselves = Index(vectors, normalize=True), Ragged.singles(rows)
        similar, _ = top_k(index, unit(vectors[rows]), SHOWN, excluded=themselves, workers=self.model.workers)
        events = self.showcase.events[rows].tolist()
        return [
            Shelf(key, round(count), [other for other, _ in ranking], items.keys(near[near >= 0]))
            for key, count, ranking, near in zip(keys, events, following, similar, strict=True)
        ]

    def _facts(self, row: int) -> list[str]:
        return [
            f"{short(field, 24)}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
            for field, value in self.model.catalogue.side.describe(row).items()
        ][:FACTS]
