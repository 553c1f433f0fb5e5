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

Sparse = Any  # a SciPy CSR array of float32

WINDOW = 5
NEIGHBOURS = 300  # kept for each item, beyond those that a history or a list can use up
VOTERS = 20  # the last items of a history, which propose what comes next
DECAYS = (0.3, 0.6, 0.85)  # a voter's weight, as a share of the next one's
BACKWARD = (0.3, 1.0)  # the weight of a transition that was seen the other way round
TOKENS = 1 << 21  # counted at once
CASES = 256  # scored at once


@dataclass(frozen=True)
class VoteRanker:
    """Turns a matrix of votes into each case's top list. Popular items break ties, and fill short lists."""

    cases: Cases
    n_items: int
    topn: int
    exclude_seen: bool
    workers: int

    def voters(self, decay: float) -> Sparse:
        """Return the weight of each item in each case."""
        seen, owners = self.cases.histories, self.cases.histories.owners
        ages = seen.offsets[1:][owners] - 1 - np.arange(len(owners))
        late = ages < VOTERS
        return _sparse(decay ** ages[late], owners[late], seen.values[late], (seen.n_lists, self.n_items))

    def lists(self, voters: Sparse, votes: Sparse, popular: Rows) -> Rows:
        """Return the best columns of `voters @ votes` for each case, padded with -1."""
        cases, popular = self.cases, popular[: self.topn + HISTORY]
        # One product does it all: popular items get a tiny vote, which only fills short lists, and
        # seen items get a huge negative one.
        fillers = _sparse(1e-30 / np.arange(1, len(popular) + 1), 0 * popular, popular, (1, self.n_items))
        left, right = [voters, sparse.csr_array(np.ones((len(cases), 1), np.float32))], [votes, fillers]
        if self.exclude_seen:
            items = np.arange(self.n_items)
            left.append(
                _sparse(1, cases.histories.owners, cases.histories.values, (len(cases), self.n_items))
            )
            right.append(_sparse(-1e30, items, items, (self.n_items, self.n_items)))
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
        best = np.sort(best)[:, ::-1]  # the low half of a key is its column, with the bits inverted
        return np.where(best > 0, ~best.astype(np.int32), -1).astype(np.int32)

    def by_popularity(self, popular: Rows) -> Rows:
        return self.lists(_empty(len(self.cases), 1), _empty(1, self.n_items), popular)


def counting_baselines(
    ranker: VoteRanker, train: Corpus, rows: Rows, counts: Doubles, popular: Rows
) -> Iterator[tuple[str, Rows]]:
    """Yield the lists of every variant of each baseline. `rows` numbers the items of `train`."""
    voters = [ranker.voters(decay) for decay in DECAYS]
    needed = np.zeros(ranker.n_items, np.bool_)
    needed[voters[0].indices] = True
    forward = _empty(ranker.n_items, ranker.n_items)
    for earlier, later, distances in nearby_pairs(train, WINDOW):
        earlier, later = rows[earlier], rows[later]
        used = needed[earlier] | needed[later]
        forward += _sparse(1 / distances[used], earlier[used], later[used], forward.shape)
    forward, backward = _scaled(forward, needed), _scaled(forward.T.tocsr(), needed)

    def variants(name: str, votes: Sparse) -> Iterator[tuple[str, Rows]]:
        votes = _strongest(votes, NEIGHBOURS + ranker.topn + HISTORY * ranker.exclude_seen)
        return ((name, ranker.lists(weights, votes, popular)) for weights in voters)

    damping = (counts + 1) ** -0.5
    cosines = _scaled(forward + backward, damping)
    cosines.data *= damping[cosines.indices]
    yield from variants("item-CF", cosines)
    del cosines
    for weight in BACKWARD:
        both = forward + np.float32(weight) * backward
        yield from variants("transitions", _scaled(both, 1 / np.maximum(both.sum(axis=1), 1e-9)))


def attribute_baseline(ranker: VoteRanker, side: SideInfo, candidates: Rows) -> Iterator[Rows]:
    """Yield lists of the candidates that share the most, and the rarest, values with each history."""
    shape = ranker.n_items, max(side.n_values, 1)
    holds = sparse.csr_array((np.ones(len(side.codes), np.float32), side.codes, side.offsets), shape)
    rarity = np.log((len(side) + 1) / np.maximum(holds.sum(axis=0), 1))
    listed = np.zeros(ranker.n_items)
    listed[candidates] = 1
    votes = _scaled(_scaled(holds, listed).T.tocsr(), rarity)
    return (ranker.lists(ranker.voters(decay) @ holds, votes, candidates) for decay in DECAYS)


def nearby_pairs(corpus: Corpus, window: int) -> Iterator[tuple[Rows, Rows, Rows]]:
    """Yield, in blocks, each earlier token, a later one of its sequence, and their distance."""
    for index in range(corpus.n_chunks(TOKENS)):
        tokens, offsets, first, last, _ = corpus.chunk(index, TOKENS, window, 0)
        room = np.repeat(offsets[1:], np.diff(offsets))[first:last] - np.arange(first, last)
        places, distances = (np.arange(1, window + 1) < room[:, None]).nonzero()
        places += first
        distances += 1
        yield tokens[places], tokens[places + distances], distances.astype(np.int32)


def _sparse(values: Any, rows: Any, columns: Any, shape: tuple[int, int]) -> Sparse:
    """Add up the values by row and column."""
    values = np.broadcast_to(np.asarray(values, np.float32), len(rows))
    return sparse.csr_array((values, (np.asarray(rows, np.int32), np.asarray(columns, np.int32))), shape)


def _empty(*shape: int) -> Sparse:
    return sparse.csr_array(shape, dtype=np.float32)


def _scaled(matrix: Sparse, factors: Any) -> Sparse:
    """Return the matrix with each row multiplied by its factor."""
    scaled = matrix.copy()
    scaled.data *= np.repeat(factors.astype(np.float32), np.diff(matrix.indptr))
    scaled.eliminate_zeros()
    return scaled


def _keys(matrix: Sparse) -> Offsets:
    """Return integers that order positive entries by value, and equal ones by falling column."""
    keys = matrix.data.view(np.int32).astype(np.int64)
    keys <<= 32
    keys |= ~matrix.indices.astype(np.uint32)
    return np.asarray(keys)


def _strongest(matrix: Sparse, count: int) -> Sparse:
    """Keep the largest entries of each row, since a bestseller is a neighbour of nearly everything."""
    keys = _keys(matrix)
    for row in np.flatnonzero(np.diff(matrix.indptr) > count):
        span = slice(*matrix.indptr[row : row + 2])
        matrix.data[span][keys[span].argpartition(-count)[:-count]] = 0
    matrix.eliminate_zeros()
    return matrix
