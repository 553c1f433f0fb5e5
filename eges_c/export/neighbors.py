"""Every item's best neighbours, found block by block and streamed to a file."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from eges_c._util.arrays import Floats, Offsets, Rows, pieces, unit
from eges_c._util.atomic import PathLike
from eges_c._util.checks import one_of, real_number, whole_number
from eges_c._util.progress import progress_bar
from eges_c._util.ragged import Ragged
from eges_c._util.threads import run_jobs
from eges_c.data.vocabulary import Keys
from eges_c.export.approximate import Shortlists, calibrate, cluster, sample_of
from eges_c.export.destination import check_destination
from eges_c.export.formulas import CHOICES, refuse_formulas
from eges_c.export.guard import guarded
from eges_c.export.writers import FORMATS, Lists, no_rows, suffix_of, write_neighbors
from eges_c.ranking.field_filter import FieldFilter, Fields
from eges_c.ranking.ranker import NEXT
from eges_c.ranking.reranker import Reranker
from eges_c.ranking.rules import allowed_rows
from eges_c.ranking.snapshot import Snapshot
from eges_c.vectors.search import Index, top_k

Queries = Callable[[Rows], Floats]

EXACT_PAIRS = 10**11  # "auto" is exact up to here, which takes about a minute on two cores
BLOCK_PAIRS = 2**20  # listed in one block
BLOCK_GROUPS = 64
# The most queries in a group. Threads share a plain group, and take the others whole.
PLAIN_GROUP, FILTERED_GROUP, SHORTLISTED_GROUP = 4096, 240, 1024
SAMPLE = 2000  # queries on which recall is measured


@dataclass(frozen=True)
class ExportOptions:
    """The arguments of `EGES.export_neighbors`."""

    topn: int
    by: str
    items: Keys | None
    candidates: Keys | None
    where: Mapping[str, Any] | None
    same: Fields
    different: Fields
    method: str
    recall: float
    formulas: str
    force: bool

    def __post_init__(self) -> None:
        whole_number("topn", self.topn, 1)
        if not 0 < real_number("recall", self.recall, 0) <= 1:
            raise ValueError(f"recall must be above 0 and at most 1, not {self.recall}")
        one_of("by", self.by, ("recommend", "similarity"))
        one_of("method", self.method, ("auto", "exact", "approximate"))
        one_of("formulas", self.formulas, CHOICES)

    @property
    def kind(self) -> dict[str, Any]:
        """What sets this table apart from those that are meant to differ. See `guarded`."""
        given = {name: getattr(self, name) is not None for name in ("items", "candidates")}
        return given | {name: getattr(self, name) for name in ("topn", "by", "where", "same", "different")}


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
        short = f"; {self.short:,} of the lists are short for lack of candidates" if self.short else ""
        return f"{self.rows:,} rows for {self.items:,} items ({how}){short}"


class Group(NamedTuple):
    """Items that are searched together."""

    items: Rows
    queries: Floats


Block = list[Group]


@dataclass(frozen=True)
class Searcher:
    """Turns a block into lists. It holds only arrays, so it can be sent to other machines, as blocks can."""

    index: Index
    k: int
    allowed: Rows | None = None
    field_filter: FieldFilter | None = None
    shortlists: Shortlists | None = None
    reranker: Reranker | None = None  # turns the k found into a list of `topn`
    topn: int = 0

    def __call__(self, block: Block, workers: int = 1) -> Lists:
        pools: list[Rows | None] = [self.allowed] * len(block)
        if self.shortlists:
            pools[:] = self.shortlists.draw(self.index, _means(block), workers)
        found: dict[int, Lists] = {}

        def search(_: int, at: int) -> None:
            found[at] = self._search(block[at], pools[at], max(1, workers // len(block)))

        run_jobs(search, range(len(block)), min(workers, len(block)))
        items, rows, scores = map(
            np.concatenate, zip(*map(found.__getitem__, range(len(block))), strict=True)
        )
        if self.shortlists and (short := rows[:, -1] < 0).any():
            # Filters may have emptied the shortlist, with candidates left outside it.
            queries = np.concatenate([group.queries for group in block])
            rows[short], scores[short] = self.exactly(Group(items[short], queries[short]), workers)
        return items, *self.finish(items, rows, scores, workers)

    def finish(self, items: Rows, rows: Rows, scores: Floats, workers: int) -> tuple[Rows, Floats]:
        """Turn what the search found into the items' lists."""
        if self.reranker is None:
            return rows, scores
        return self.reranker.rerank(NEXT, items, rows, self.topn, self.allowed, self.field_filter, workers)

    def exactly(self, group: Group, workers: int) -> tuple[Rows, Floats]:
        """Return the exact search's results for any few items, in their order."""
        places = self.groups(group.items)
        block = [Group(group.items[some], group.queries[some]) for some in places]
        _, rows, scores = replace(self, shortlists=None, reranker=None)(block, workers)
        back = np.concatenate(places).argsort()
        return rows[back], scores[back]

    def groups(self, items: Rows) -> list[Rows]:
        """Return the positions of the items, in the groups that exact search takes fastest."""
        if self.field_filter:
            return list(pieces(self.field_filter.order(items).astype(np.int32), FILTERED_GROUP))
        return list(pieces(np.arange(len(items), dtype=np.int32), PLAIN_GROUP))

    def _search(self, group: Group, pool: Rows | None, workers: int) -> Lists:
        items, queries = group
        if self.field_filter:
            return items, *self.field_filter.top_k(self.index, items, queries, self.k, pool, workers)
        themselves = Ragged.singles(items)
        return items, *top_k(self.index, queries, self.k, allowed=pool, excluded=themselves, workers=workers)


class SearchPlan(NamedTuple):
    searcher: Searcher
    groups: list[Rows]  # of items
    recall: float


SearchBackend = Callable[[Searcher, Iterator[Block]], Iterable[Lists]]


def export(
    snapshot: Snapshot,
    path: PathLike,
    options: ExportOptions,
    workers: int,
    progress: bool | None,
    backend: SearchBackend | None,
) -> ExportReport:
    """Search and write. A backend yields `searcher(block)` for each block, wherever it computes them."""
    is_csv = suffix_of(path, FORMATS) != ".parquet"
    items, pool, allowed = _chosen_rows(snapshot, options)
    field_filter = FieldFilter.of(
        snapshot.catalogue.side, len(snapshot.items), options.same, options.different
    )
    check_destination(path, options.force)
    if not (len(items) and len(pool)):
        write_neighbors(path, snapshot.items, [])
        return ExportReport(len(items), 0, len(items), "exact", 1.0)
    if is_csv and options.formulas == "refuse":
        refuse_formulas(snapshot.items.take(np.union1d(items, pool)))
    exact, queries = _searcher(snapshot, options.by, min(int(options.topn), len(pool)), allowed, field_filter)
    searcher, groups, recall = _plan(exact, items, queries, pool, options, workers)
    blocks = _blocks(searcher, groups, queries)
    results = backend(searcher, blocks) if backend else (searcher(block, workers) for block in blocks)
    report = ExportReport(
        sum(map(len, groups)), 0, 0, "approximate" if searcher.shortlists else "exact", recall
    )
    with progress_bar(progress, report.items, "exporting", unit=" items", unit_scale=True) as bar:

        def counted() -> Iterator[Lists]:
            for lists in results:
                lengths = (lists[1] >= 0).sum(1)
                report.rows += int(lengths.sum())
                report.short += int((lengths < options.topn).sum())
                bar.update(len(lengths))
                yield lists
            if not report.rows and not options.force:  # while the old file is still in place
                raise no_rows("no item has a neighbour that passes the filters")

        with guarded(path, options.kind, snapshot.catalogue.traffic, options.force) as watch:
            write_neighbors(path, snapshot.items, watch(counted()), escape=options.formulas == "escape")
    return report


def _chosen_rows(snapshot: Snapshot, options: ExportOptions) -> tuple[Rows, Rows, Rows | None]:
    """Return the items that get a list, those that may be listed, and the latter again unless all may."""
    allowed = allowed_rows(snapshot, options.candidates, None, options.where)
    items, pool = snapshot.rows(options.items), snapshot.rows(None) if allowed is None else allowed
    if not len(items) and not options.force:
        raise no_rows("there are no items to export")
    if not len(pool) and not options.force:
        raise no_rows("no item of the model passes candidates and where")
    return items[np.sort(np.unique(items, return_index=True)[1])], pool, allowed


def _plan(
    searcher: Searcher, items: Rows, queries: Queries, pool: Rows, options: ExportOptions, workers: int
) -> SearchPlan:
    pairs = len(items) * len(pool) * (searcher.field_filter.reach() if searcher.field_filter else 1)
    large = options.method == "auto" and pairs > EXACT_PAIRS and find_spec("faiss")
    wanted = (large or options.method == "approximate") and options.recall < 1
    if wanted and (plan := _approximate(searcher, items, queries, pool, options.recall, workers)):
        return plan
    most = _most_queries(searcher.k)
    groups = [part for some in searcher.groups(items) for part in pieces(items[some], most)]
    return SearchPlan(searcher, groups, 1.0)


def _searcher(
    snapshot: Snapshot, by: str, topn: int, allowed: Rows | None, field_filter: FieldFilter | None
) -> tuple[Searcher, Queries]:
    if by == "similarity":
        vectors = snapshot.vectors
        return Searcher(Index(vectors, normalize=True), topn, allowed, field_filter), lambda rows: unit(
            vectors[rows]
        )
    if reranker := snapshot.reranker_for(NEXT):
        k = min(reranker.n_nearest(topn), len(snapshot.items if allowed is None else allowed))
        return Searcher(reranker.index, k, allowed, field_filter, None, reranker, topn), reranker.queries
    return Searcher(snapshot.scorer.index, topn, allowed, field_filter), snapshot.scorer.queries


def _most_queries(k: int) -> int:
    return max(1, BLOCK_PAIRS // k)


def _approximate(
    exact: Searcher, items: Rows, queries: Queries, pool: Rows, target: float, workers: int
) -> SearchPlan | None:
    """Return a plan that reaches the target recall, unless exact search would be about as fast."""
    most = min(SHORTLISTED_GROUP, _most_queries(exact.k))
    groups = [part for whole in cluster(items, queries, workers) for part in pieces(whole, most)]
    ordered, ends = np.concatenate(groups), np.cumsum([len(group) for group in groups])
    places = sample_of(np.arange(len(items), dtype=np.int32), min(SAMPLE, 16 * _most_queries(exact.k)))
    truth, given = _at_stake(exact, Group(ordered[places], queries(ordered[places])), workers)
    homes, which = np.unique(ends.searchsorted(places, "right"), return_inverse=True)
    means = _means(Group(groups[home], queries(groups[home])) for home in homes)[which]
    if calibrated := calibrate(exact.index, pool, means, truth, given, target, workers):
        return SearchPlan(replace(exact, shortlists=calibrated[0]), groups, calibrated[1])
    return None


def _at_stake(exact: Searcher, sample: Group, workers: int) -> tuple[Rows, Offsets]:
    """Return the listed neighbours that only the search finds, and how many more each list has without it."""
    found, scores = exact.exactly(sample, workers)
    listed, _ = exact.finish(sample.items, found, scores, workers)
    unsearched, _ = exact.finish(sample.items, np.full_like(found, -1), scores, workers)
    at_stake = np.full_like(found, -1)
    for row, wanted, given in zip(at_stake, listed, unsearched, strict=True):
        needed = np.setdiff1d(wanted[wanted >= 0], given)
        row[: len(needed)] = needed
    return at_stake, (listed >= 0).sum(1) - (at_stake >= 0).sum(1)


def _means(groups: Iterable[Group]) -> Floats:
    return np.array([group.queries.mean(0) for group in groups])


def _blocks(searcher: Searcher, groups: list[Rows], queries: Queries) -> Iterator[Block]:
    most_groups = BLOCK_GROUPS if searcher.field_filter or searcher.shortlists else 1
    block: Block = []
    for items in groups:
        size = len(items) + sum(len(group.items) for group in block)
        if len(block) == most_groups or size > _most_queries(searcher.k):
            yield block
            block = []
        block.append(Group(items, queries(items)))
    if block:
        yield block
