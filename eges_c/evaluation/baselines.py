"""What a careful team would ship without embeddings, each in its best variant."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import linalg, sparse

from eges_c._util.arrays import Doubles, Rows
from eges_c.data.side_info import SideInfo
from eges_c.evaluation.cases import Cases
from eges_c.evaluation.matrices import Sparse, empty, identity, scaled, shares, strongest, summed
from eges_c.evaluation.past import Past
from eges_c.evaluation.votes import Variant, VoteRanker

WINDOW = 5  # steps
BACKWARD = 0.3  # the weight of a transition in the other direction
FADES = (0.3, 0.6, 0.85, 1.0)  # an event's weight, as a share of the next one's
LATEST = (1, 3)  # items of the history that may be listed first
POPULAR_MEMORIES, RECENT_MEMORY, USER_MEMORIES = (0.1, 1, 0.01), 0.2, (1, 0.3)  # see `Past`
NEIGHBOURS = 300  # of an item, a session or a user
COUNTED = 2000  # an item's neighbours that are kept while counting
HOLDERS = 500  # the sessions or users that one item proposes as neighbours
LIKE_USERS = (0.5, 2)  # the weight of a user's neighbours, beside the user's own
EASE_ITEMS, EASE_SHARE, EASE_RIDGE = 4000, 0.95, 200  # the busiest items must hold this share of the events


class Baselines:
    """`counts` are the items' training events."""

    def __init__(self, past: Past, counts: Doubles, ranker: VoteRanker) -> None:
        self.past, self.counts, self.ranker = past, counts, ranker
        faded = [past.popularity(memory) for memory in POPULAR_MEMORIES]
        # The first chart fills short lists. Without real times, which events are recent is only a guess.
        charts = [*faded, counts] if past.log.real else [counts, *faded]
        self.charts = [
            np.argsort(-chart[: ranker.n_known], kind="stable").astype(np.int32) for chart in charts
        ]

    def next_lists(self, cases: Cases) -> dict[str, Rows]:
        latest = () if self.ranker.exclude_seen else LATEST
        return {
            name: self.ranker.best_lists(cases, variants, latest) for name, variants in self._for_next(cases)
        }

    def user_lists(self, cases: Cases, n_users: int) -> dict[str, Rows]:
        """The cases' owners are users."""
        profiles = [shares(self.past.users(n_users, memory)) for memory in USER_MEMORIES]
        baselines = {"popularity": self._popularity()}
        if not self.ranker.exclude_seen:
            baselines["own purchases"] = (
                Variant(partial(_oneself, n_users), own, self.charts[0]) for own in profiles
            )
        baselines["user-kNN"] = (variant for own in profiles for variant in self._user_knn(own))
        return {name: self.ranker.best_lists(cases, variants) for name, variants in baselines.items()}

    def attribute_lists(self, cases: Cases, side: SideInfo, candidates: Rows) -> Rows:
        """List the candidates that share the most, and the rarest, values with each history."""
        shape = self.ranker.n_items, max(side.n_values, 1)
        holds = sparse.csr_array((np.ones(len(side.codes), np.float32), side.codes, side.offsets), shape)
        rarity = np.log((len(side) + 1) / np.maximum(holds.sum(axis=0), 1))
        votes = scaled(scaled(holds, np.isin(np.arange(shape[0]), candidates)).T.tocsr(), rarity)
        variants = self._faded(votes, lambda items: items @ holds)
        return self.ranker.best_lists(cases, (variant._replace(popular=candidates) for variant in variants))

    def _for_next(self, cases: Cases) -> Iterator[tuple[str, Iterator[Variant]]]:
        """Yield each baseline's variants. A table is counted only when its turn comes."""
        yield "popularity", self._popularity()
        damping = (self.counts + 1) ** -0.5
        cosines = scaled(self._meetings(cases, backward=1), damping)
        cosines.data *= damping[cosines.indices]
        yield "item-CF", self._by_neighbours(cosines)
        del cosines
        onward = self._meetings(cases, BACKWARD)
        yield "transitions", self._by_neighbours(shares(onward))
        yield "log counts", self._by_neighbours(onward.log1p())
        del onward
        yield "recent transitions", self._by_neighbours(shares(self._meetings(cases, 0.5, RECENT_MEMORY)))
        holds, freshness = self.past.sessions(RECENT_MEMORY)
        yield (
            "session-kNN",
            self._faded(holds, _nearest(scaled(holds, np.sqrt(freshness / holds.sum(axis=1))))),
        )
        if self.counts[:EASE_ITEMS].sum() >= EASE_SHARE * self.counts.sum():
            yield "EASE", self._ease(holds[:, : min(EASE_ITEMS, np.count_nonzero(self.counts))])

    def _popularity(self) -> Iterator[Variant]:
        return by_popularity(self.ranker, self.charts)

    def _meetings(self, cases: Cases, backward: float, memory: float | None = None) -> Sparse:
        """Count only the rows that the cases need."""
        needed = self.ranker.history(cases, 1).sum(axis=0) > 0
        counts = empty(len(needed), len(needed))
        for block in self.past.meetings(needed, WINDOW, backward, memory):
            counts = strongest(counts, COUNTED + self.ranker.topn) + block
        return counts

    def _by_neighbours(self, table: Sparse) -> Iterator[Variant]:
        return by_neighbours(self.ranker, table, self.charts[0])

    def _faded(self, votes: Sparse, voters_of: Callable[[Sparse], Sparse]) -> Iterator[Variant]:
        return _faded(self.ranker, votes, voters_of, self.charts[0])

    def _ease(self, holds: Sparse) -> Iterator[Variant]:
        """Regress each item's presence in a session on that of all the others (Steck, 2019)."""
        n_busy, n_items = holds.shape[1], self.ranker.n_items
        gram = (holds.T @ holds).toarray()
        gram[np.diag_indices(n_busy)] += EASE_RIDGE
        weights = linalg.inv(gram, overwrite_a=True, check_finite=False)
        weights = np.ascontiguousarray(weights / -weights.diagonal())
        np.fill_diagonal(weights, 0)
        count = min(NEIGHBOURS + self.ranker.topn, n_busy)

        def best(items: Sparse) -> Sparse:
            scores = items[:, :n_busy] @ weights
            columns = scores.argpartition(-count)[:, -count:]
            values = np.take_along_axis(scores, columns, 1).clip(0)
            offsets = np.arange(len(scores) + 1) * count
            return sparse.csr_array((values.ravel(), columns.ravel(), offsets), (len(scores), n_items))

        return self._faded(identity(n_items), best)

    def _user_knn(self, profiles: Sparse) -> Iterator[Variant]:
        directions = scaled(profiles, np.maximum((profiles * profiles).sum(axis=1), 1e-30) ** -0.5)
        nearest = _nearest(directions)

        def voters(weight: float, cases: Cases) -> Sparse:
            own = _oneself(profiles.shape[0], cases)
            return own + np.float32(weight) * shares(nearest(own @ directions))

        return (Variant(partial(voters, weight), profiles, self.charts[0]) for weight in LIKE_USERS)


def by_popularity(ranker: VoteRanker, charts: list[Rows]) -> Iterator[Variant]:
    nothing = empty(1, ranker.n_items)
    return (Variant(lambda cases: empty(len(cases), 1), nothing, chart) for chart in charts)


def by_neighbours(ranker: VoteRanker, table: Sparse, popular: Rows) -> Iterator[Variant]:
    # A bestseller is a neighbour of nearly everything, so only the strongest get a vote.
    return _faded(ranker, strongest(table, NEIGHBOURS + ranker.topn), lambda items: items, popular)


def _faded(
    ranker: VoteRanker, votes: Sparse, voters_of: Callable[[Sparse], Sparse], popular: Rows
) -> Iterator[Variant]:
    """Return a variant for each fade. `voters_of` is given the histories' weighted items."""

    def voters(fade: float, cases: Cases) -> Sparse:
        return voters_of(ranker.history(cases, fade))

    return (Variant(partial(voters, fade), votes, popular) for fade in FADES)


def _oneself(n_users: int, cases: Cases) -> Sparse:
    return summed(1, np.arange(len(cases)), cases.owners, (len(cases), n_users))


def _nearest(holders: Sparse) -> Callable[[Sparse], Sparse]:
    """Return a search for the rows of `holders` that have the largest inner products with each query."""
    index = strongest(holders.T.tocsr(), HOLDERS)
    return lambda queries: strongest(queries @ index, NEIGHBOURS)
