"""Every item's best neighbours, found block by block and streamed to a file."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from eges_c.approximate import Shortlists, calibrate, cluster, cut, sample_of
from eges_c.arrays import Floats, Rows
from eges_c.atomic import PathLike, check_writable
from eges_c.pairing import Fields, Pairing
from eges_c.progress import progress_bar
from eges_c.ranking import History, Ranker
from eges_c.search import Index, top_k
from eges_c.settings import real_number, whole_number
from eges_c.tables.export import FORMATS, Lists, suffix_of, write_neighbors
from eges_c.threads import run_jobs
from eges_c.vector_table import unit
from eges_c.vocabulary import Key

Queries = Callable[[Rows], Floats]

CHOICES = {"by": ("recommend", "similarity"), "method": ("auto", "exact", "approximate")}
EXACT_PAIRS = 10**11  # "auto" is exact up to here, which takes about a minute on two cores
BLOCK_PAIRS = 2**20  # listed in one block
BLOCK_GROUPS = 64
# The most queries in a group. Threads share a plain group, and take the others whole.
PLAIN_GROUP, PAIRED_GROUP, SHORTLISTED_GROUP = 4096, 240, 1024
SAMPLE = 2000  # queries on which recall is measured


@dataclass(frozen=True)
class Request:
    """The arguments of `EGES.export_neighbors`."""

    topn: int
    by: str
    items: Iterable[Key] | None
    candidates: History | None
    where: Mapping[str, Any] | None
    same: Fields
    different: Fields
    method: str
    recall: float

    def __post_init__(self) -> None:
        whole_number("topn", self.topn, 1)
        if not 0 < real_number("recall", self.recall, 0) <= 1:
            raise ValueError(f"recall must be above 0 and at most 1, not {self.recall}")
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}")


@dataclass
class Report:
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
    pairing: Pairing | None = None
    shortlists: Shortlists | None = None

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
        return items, rows, scores

    def exactly(self, group: Group, workers: int) -> tuple[Rows, Floats]:
        """Return the exact lists of any few items, in their order."""
        places = self.groups(group.items)
        block = [Group(group.items[some], group.queries[some]) for some in places]
        _, rows, scores = replace(self, shortlists=None)(block, workers)
        back = np.concatenate(places).argsort()
        return rows[back], scores[back]

    def groups(self, items: Rows) -> list[Rows]:
        """Return the positions of the items, in the groups that exact search takes fastest."""
        if self.pairing:
            return list(cut(self.pairing.order(items).astype(np.int32), PAIRED_GROUP))
        return list(cut(np.arange(len(items), dtype=np.int32), PLAIN_GROUP))

    def _search(self, group: Group, pool: Rows | None, workers: int) -> Lists:
        items, queries = group
        if self.pairing:
            return items, *self.pairing.top_k(self.index, items, queries, self.k, pool, workers)
        themselves = np.arange(len(items) + 1), items
        return items, *top_k(self.index, queries, self.k, allowed=pool, excluded=themselves, workers=workers)


Plan = tuple[Searcher, list[Rows], float]  # with the groups of items, and the recall
Backend = Callable[[Searcher, Iterator[Block]], Iterable[Lists]]


def export(
    ranker: Ranker,
    path: PathLike,
    request: Request,
    workers: int,
    progress: bool | None,
    backend: Backend | None,
) -> Report:
    """Search and write. A backend yields `searcher(block)` for each block, wherever it computes them."""
    suffix_of(path, FORMATS)
    check_writable(path)
    index, queries = _scoring(ranker, request.by)
    searcher, groups, recall = _plan(ranker, index, queries, request, workers)
    blocks = _blocks(searcher, groups, queries)
    results = backend(searcher, blocks) if backend else (searcher(block, workers) for block in blocks)
    report = Report(sum(map(len, groups)), 0, 0, "approximate" if searcher.shortlists else "exact", recall)
    with progress_bar(progress, report.items, "exporting", unit=" items", unit_scale=True) as bar:

        def count(lists: Lists) -> Lists:
            lengths = (lists[1] >= 0).sum(1)
            report.rows += int(lengths.sum())
            report.short += int((lengths < request.topn).sum())
            bar.update(len(lengths))
            return lists

        write_neighbors(path, ranker.serving.items, map(count, results))
    return report


def _plan(ranker: Ranker, index: Index, queries: Queries, request: Request, workers: int) -> Plan:
    serving, allowed = ranker.serving, ranker.allowed(request.candidates, None, request.where)
    items, pool = serving.rows(request.items), serving.rows(None) if allowed is None else allowed
    items = items[np.sort(np.unique(items, return_index=True)[1])]
    if not len(items):
        raise ValueError("there are no items to export")
    if not len(pool):
        raise ValueError("no item of the model passes candidates and where, so the table would be empty")
    pairing = Pairing.of(serving.inventory.side, len(serving.items), request.same, request.different)
    searcher = Searcher(index, min(int(request.topn), len(pool)), allowed, pairing)
    pairs = len(items) * len(pool) * (pairing.reach() if pairing else 1)
    large = request.method == "auto" and pairs > EXACT_PAIRS and find_spec("faiss")
    wanted = (large or request.method == "approximate") and request.recall < 1
    if wanted and (plan := _approximate(searcher, items, queries, pool, request.recall, workers)):
        return plan
    most = _most_queries(searcher.k)
    return searcher, [part for some in searcher.groups(items) for part in cut(items[some], most)], 1.0


def _scoring(ranker: Ranker, by: str) -> tuple[Index, Queries]:
    if by == "recommend":
        return ranker.index, ranker.queries
    vectors = ranker.serving.wv.vectors
    return Index(vectors, normalize=True), lambda rows: unit(vectors[rows])


def _most_queries(k: int) -> int:
    return max(1, BLOCK_PAIRS // k)


def _approximate(
    exact: Searcher, items: Rows, queries: Queries, pool: Rows, target: float, workers: int
) -> Plan | None:
    """Return a plan that reaches the target recall, unless exact search would be about as fast."""
    most = min(SHORTLISTED_GROUP, _most_queries(exact.k))
    groups = [part for whole in cluster(items, queries, workers) for part in cut(whole, most)]
    ordered, ends = np.concatenate(groups), np.cumsum([len(group) for group in groups])
    places = sample_of(np.arange(len(items), dtype=np.int32), min(SAMPLE, 16 * _most_queries(exact.k)))
    truth, _ = exact.exactly(Group(ordered[places], queries(ordered[places])), workers)
    homes, which = np.unique(ends.searchsorted(places, "right"), return_inverse=True)
    means = _means(Group(groups[home], queries(groups[home])) for home in homes)[which]
    if calibrated := calibrate(exact.index, pool, means, truth, target, workers):
        return replace(exact, shortlists=calibrated[0]), groups, calibrated[1]
    return None


def _means(groups: Iterable[Group]) -> Floats:
    return np.array([group.queries.mean(0) for group in groups])


def _blocks(searcher: Searcher, groups: list[Rows], queries: Queries) -> Iterator[Block]:
    most_groups = BLOCK_GROUPS if searcher.pairing or searcher.shortlists else 1
    block: Block = []
    for items in groups:
        size = len(items) + sum(len(group.items) for group in block)
        if len(block) == most_groups or size > _most_queries(searcher.k):
            yield block
            block = []
        block.append(Group(items, queries(items)))
    if block:
        yield block
