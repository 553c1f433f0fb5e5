"""Every item's best neighbours, found block by block and streamed to a file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from eges_c._util.arrays import Floats, Offsets, Rows, pieces
from eges_c._util.checks import one_of, real_number
from eges_c._util.ragged import Ragged
from eges_c._util.threads import run_jobs
from eges_c.data.vocabulary import Keys
from eges_c.export.approximate import Shortlists, calibrate, cluster, sample_of
from eges_c.export.list_file import ListFile, short_note
from eges_c.export.writers import Lists
from eges_c.ranking.histories import Histories
from eges_c.ranking.selection import Selector

EXACT_PAIRS = 10**11  # "auto" is exact up to here, which takes about a minute on two cores
BLOCK_PAIRS = 2**20  # listed in one block
BLOCK_GROUPS = 64
# The most queries in a group. Threads share a plain group, and take the others whole.
PLAIN_GROUP, FILTERED_GROUP, SHORTLISTED_GROUP = 4096, 240, 1024
SAMPLE = 2000  # queries on which recall is measured


@dataclass(frozen=True)
class ExportOptions:
    """The arguments of `EGES.export_neighbors` that say what is searched, and how."""

    items: Keys | None
    method: str
    recall: float

    def __post_init__(self) -> None:
        if not 0 < real_number("recall", self.recall, 0) <= 1:
            raise ValueError(f"recall must be above 0 and at most 1, not {self.recall}")
        one_of("method", self.method, ("auto", "exact", "approximate"))


@dataclass
class ExportReport:
    """What an export wrote. `short` counts the items with fewer than `topn` possible neighbours."""

    items: int
    rows: int
    short: int
    method: str
    recall: float

    def __str__(self) -> str:
        how = "exact" if self.method == "exact" else f"approximate, recall {self.recall:.3f} on a sample"
        return f"{self.rows:,} rows for {self.items:,} items ({how}){short_note(self.short)}"


Block = list[Rows]  # groups of items, each of which is searched together


@dataclass(frozen=True)
class Searcher:
    """Turns a block into lists. It holds only arrays, so it can be sent to other machines, as blocks can."""

    selector: Selector
    shortlists: Shortlists | None = None

    def __call__(self, block: Block, workers: int = 1) -> Lists:
        pools: list[Rows | None] = [None] * len(block)
        if self.shortlists:
            pools[:] = self.shortlists.draw(self.selector.method.index, self.means(block), workers)
        found: dict[int, tuple[Rows, Floats]] = {}

        def search(_: int, at: int) -> None:
            found[at] = self.select(block[at], max(1, workers // len(block)), pools[at])

        run_jobs(search, range(len(block)), min(workers, len(block)))
        rows, scores = map(np.concatenate, zip(*map(found.__getitem__, range(len(block))), strict=True))
        items = np.concatenate(block)
        if self.shortlists and (short := rows[:, -1] < 0).any():
            # Rules may have emptied the shortlist, with candidates left outside it.
            rows[short], scores[short] = self.exactly(items[short], workers)
        return items, rows, scores

    def select(self, items: Rows, workers: int, shortlist: Rows | None) -> tuple[Rows, Floats]:
        return self.selector(Histories(Ragged.singles(items)), workers, shortlist)

    def exactly(self, items: Rows, workers: int) -> tuple[Rows, Floats]:
        """Return the exact lists of any few items, in their order."""
        places = self.groups(items)
        _, rows, scores = replace(self, shortlists=None)([items[some] for some in places], workers)
        back = np.concatenate(places).argsort()
        return rows[back], scores[back]

    def groups(self, items: Rows) -> list[Rows]:
        """Return the positions of the items, in the groups that exact search takes fastest."""
        if fields := self.selector.rules.fields:
            return list(pieces(fields.order(items).astype(np.int32), min(FILTERED_GROUP, self.most_queries)))
        return list(pieces(np.arange(len(items), dtype=np.int32), min(PLAIN_GROUP, self.most_queries)))

    def means(self, groups: Iterable[Rows]) -> Floats:
        return np.array([self.selector.method.queries(items).mean(0) for items in groups])

    @property
    def most_queries(self) -> int:
        """How many a block may hold."""
        return max(1, BLOCK_PAIRS // self.selector.topn)


class SearchPlan(NamedTuple):
    searcher: Searcher
    groups: list[Rows]  # of items
    recall: float


SearchBackend = Callable[[Searcher, Iterator[Block]], Iterable[Lists]]


def export(
    file: ListFile, options: ExportOptions, workers: int, backend: SearchBackend | None
) -> ExportReport:
    """Search and write. A backend yields `searcher(block)` for each block, wherever it computes them."""
    lister, kind = file.lister, {"items": options.items is not None}
    items = lister.snapshot.rows(options.items)
    items = items[np.sort(np.unique(items, return_index=True)[1])]
    if not len(items):
        file.refuse_empty("there are no items to export")
    if not (len(items) and lister.rules.n_listable):
        return ExportReport(len(items), *file.write([], len(items), kind), "exact", 1.0)
    file.check(lister.snapshot.items.take(items))
    searcher, groups, recall = _plan(Searcher(lister.selector()), items, options, workers)
    blocks = _blocks(searcher, groups)
    results = backend(searcher, blocks) if backend else (searcher(block, workers) for block in blocks)
    rows, short = file.write(results, len(items), kind)
    return ExportReport(len(items), rows, short, "approximate" if searcher.shortlists else "exact", recall)


def _plan(exact: Searcher, items: Rows, options: ExportOptions, workers: int) -> SearchPlan:
    rules = exact.selector.rules
    pool = np.flatnonzero(rules.allowed).astype(np.int32)
    pairs = len(items) * len(pool) * (rules.fields.reach() if rules.fields else 1)
    large = options.method == "auto" and pairs > EXACT_PAIRS and find_spec("faiss")
    wanted = (large or options.method == "approximate") and options.recall < 1 and len(pool)
    if wanted and (plan := _approximate(exact, items, pool, options.recall, workers)):
        return plan
    return SearchPlan(exact, [items[some] for some in exact.groups(items)], 1.0)


def _approximate(exact: Searcher, items: Rows, pool: Rows, target: float, workers: int) -> SearchPlan | None:
    """Return a plan that reaches the target recall, unless exact search would be about as fast."""
    method, most = exact.selector.method, min(SHORTLISTED_GROUP, exact.most_queries)
    groups = [part for whole in cluster(items, method.queries, workers) for part in pieces(whole, most)]
    ordered, ends = np.concatenate(groups), np.cumsum([len(group) for group in groups])
    places = sample_of(np.arange(len(items), dtype=np.int32), min(SAMPLE, 16 * exact.most_queries))
    truth, given = _at_stake(exact, ordered[places], workers)
    homes, which = np.unique(ends.searchsorted(places, "right"), return_inverse=True)
    means = exact.means(groups[home] for home in homes)[which]
    if calibrated := calibrate(method.index, pool, means, truth, given, target, workers):
        return SearchPlan(replace(exact, shortlists=calibrated[0]), groups, calibrated[1])
    return None


def _at_stake(exact: Searcher, sample: Rows, workers: int) -> tuple[Rows, Offsets]:
    """Return the listed neighbours that only the search finds, and how many more each list has without it."""
    listed, _ = exact.exactly(sample, workers)
    unsearched, _ = exact.select(sample, workers, np.empty(0, np.int32))
    at_stake = np.full_like(listed, -1)
    for row, wanted, given in zip(at_stake, listed, unsearched, strict=True):
        needed = np.setdiff1d(wanted[wanted >= 0], given)
        row[: len(needed)] = needed
    return at_stake, (listed >= 0).sum(1) - (at_stake >= 0).sum(1)


def _blocks(searcher: Searcher, groups: list[Rows]) -> Iterator[Block]:
    most_groups = BLOCK_GROUPS if searcher.selector.rules.fields or searcher.shortlists else 1
    block: Block = []
    for items in groups:
        if len(block) == most_groups or len(items) + sum(map(len, block)) > searcher.most_queries:
            yield block
            block = []
        block.append(items)
    if block:
        yield block
