"""What a team would ship without embeddings. Items are numbered by falling popularity."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from eges_c._util.arrays import Doubles, Offsets, Rows
from eges_c._util.threads import run_jobs
from eges_c.data.corpus import Corpus
from eges_c.data.side_info import SideInfo
from eges_c.evaluation.split import HISTORY, Cases

Table = Any  # a SciPy CSR array of float32

WINDOW = 5
NEIGHBOURS = 300  # kept for each item, beyond those that a history or a list can use up
VOTERS = 20  # the last items of a history, which propose what comes next
DECAYS = (0.3, 0.6, 0.85)  # a voter's weight, as a share of the next one's
BACKWARD = (0.3, 1.0)  # the weight of a transition that was seen the other way round
TOKENS = 1 << 21  # counted at once
CASES = 256  # scored at once


@dataclass(frozen=True)
class Lister:
    """Turns a table of votes into each case's top list. Popular items break ties, and fill short lists."""

    cases: Cases
    n_items: int
    topn: int
    exclude_seen: bool
    workers: int

    def voters(self, decay: float) -> Table:
        """Return the weight of each item in each case."""
        cases, owners = self.cases, self.cases.owners
        ages = cases.offsets[1:][owners] - 1 - np.arange(len(owners))
        late = ages < VOTERS
        return _table(decay ** ages[late], owners[late], cases.seen[late], (len(cases), self.n_items))

    def lists(self, voters: Table, votes: Table, popular: Rows) -> Rows:
        """Return the best columns of `voters @ votes` for each case, padded with -1."""
        cases, popular = self.cases, popular[: self.topn + HISTORY]
        # Fillers and exclusions ride along in the one product, as votes too small and too large to matter.
        fillers = _table(1e-30 / np.arange(1, len(popular) + 1), 0 * popular, popular, (1, self.n_items))
        left, right = [voters, sparse.csr_array(np.ones((len(cases), 1), np.float32))], [votes, fillers]
        if self.exclude_seen:
            items = np.arange(self.n_items)
            left.append(_table(1, cases.owners, cases.seen, (len(cases), self.n_items)))
            right.append(_table(-1e30, items, items, (self.n_items, self.n_items)))
        voters, votes = sparse.hstack(left, "csr"), sparse.vstack(right, "csr")
        best = np.zeros((len(cases), self.topn), np.int64)

        def score(_: int, first: int) -> None:
            scores = voters[first : first + CASES] @ votes
            keys, bounds = _keys(scores), scores.indptr.tolist()
            for case, start, stop in zip(range(first, len(cases)), bounds, bounds[1:], strict=False):
                top = keys[start:stop]
                if len(top) > self.topn:
                    top.partition(-self.topn)
                best[case, : len(top)] = top[-self.topn :]

        run_jobs(score, range(0, len(cases), CASES), self.workers)
        best = np.sort(best)[:, ::-1]
        return np.where(best > 0, ~best.astype(np.int32), -1).astype(np.int32)

    def by_popularity(self, popular: Rows) -> Rows:
        return self.lists(_empty(len(self.cases), 1), _empty(1, self.n_items), popular)


def counting_baselines(
    lister: Lister, train: Corpus, rows: Rows, counts: Doubles, popular: Rows
) -> Iterator[tuple[str, Rows]]:
    """Yield the lists of every variant of each baseline. `rows` numbers the items of `train`."""
    voters = [lister.voters(decay) for decay in DECAYS]
    needed = np.zeros(lister.n_items, np.bool_)
    needed[voters[0].indices] = True
    forward = _empty(lister.n_items, lister.n_items)
    for earlier, later, distances in nearby_pairs(train, WINDOW):
        earlier, later = rows[earlier], rows[later]
        used = needed[earlier] | needed[later]
        forward += _table(1 / distances[used], earlier[used], later[used], forward.shape)
    forward, backward = _scaled(forward, needed), _scaled(forward.T.tocsr(), needed)

    def variants(name: str, votes: Table) -> Iterator[tuple[str, Rows]]:
        votes = _strongest(votes, NEIGHBOURS + lister.topn + HISTORY * lister.exclude_seen)
        return ((name, lister.lists(weights, votes, popular)) for weights in voters)

    damping = (counts + 1) ** -0.5
    cosines = _scaled(forward + backward, damping)
    cosines.data *= damping[cosines.indices]
    yield from variants("item-CF", cosines)
    del cosines
    for weight in BACKWARD:
        both = forward + np.float32(weight) * backward
        yield from variants("transitions", _scaled(both, 1 / np.maximum(both.sum(axis=1), 1e-9)))


def attribute_baseline(lister: Lister, side: SideInfo, candidates: Rows) -> Iterator[Rows]:
    """Yield lists of the candidates that share the most, and the rarest, values with each history."""
    shape = lister.n_items, max(side.n_values, 1)
    holds = sparse.csr_array((np.ones(len(side.codes), np.float32), side.codes, side.offsets), shape)
    rarity = np.log((len(side) + 1) / np.maximum(holds.sum(axis=0), 1))
    listed = np.zeros(lister.n_items)
    listed[candidates] = 1
    votes = _scaled(_scaled(holds, listed).T.tocsr(), rarity)
    return (lister.lists(lister.voters(decay) @ holds, votes, candidates) for decay in DECAYS)


def nearby_pairs(corpus: Corpus, window: int) -> Iterator[tuple[Rows, Rows, Rows]]:
    """Yield, in blocks, each earlier token, a later one of its sequence, and their distance."""
    for index in range(corpus.n_chunks(TOKENS)):
        tokens, offsets, first, last = corpus.chunk(index, TOKENS, window, 0)
        room = np.repeat(offsets[1:], np.diff(offsets))[first:last] - np.arange(first, last)
        places, distances = (np.arange(1, window + 1) < room[:, None]).nonzero()
        places += first
        distances += 1
        yield tokens[places], tokens[places + distances], distances.astype(np.int32)


def _table(values: Any, rows: Any, columns: Any, shape: tuple[int, int]) -> Table:
    """Add up the values by row and column."""
    values = np.broadcast_to(np.asarray(values, np.float32), len(rows))
    return sparse.csr_array((values, (np.asarray(rows, np.int32), np.asarray(columns, np.int32))), shape)


def _empty(*shape: int) -> Table:
    return sparse.csr_array(shape, dtype=np.float32)


def _scaled(table: Table, factors: Any) -> Table:
    """Return the table with each row multiplied by its factor."""
    scaled = table.copy()
    scaled.data *= np.repeat(factors.astype(np.float32), np.diff(table.indptr))
    scaled.eliminate_zeros()
    return scaled


def _keys(table: Table) -> Offsets:
    """Return integers that order positive entries by value, and equal ones by falling column."""
    keys = table.data.view(np.int32).astype(np.int64)
    keys <<= 32
    keys |= ~table.indices.astype(np.uint32)
    return np.asarray(keys)


def _strongest(table: Table, count: int) -> Table:
    """Keep the largest entries of each row, since a bestseller is a neighbour of nearly everything."""
    keys = _keys(table)
    for row in np.flatnonzero(np.diff(table.indptr) > count):
        span = slice(*table.indptr[row : row + 2])
        table.data[span][keys[span].argpartition(-count)[:-count]] = 0
    table.eliminate_zeros()
    return table
