"""The one way in which a baseline turns a history into a list."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eges_c._util.arrays import Rows, spans
from eges_c._util.ragged import Ragged
from eges_c._util.threads import run_jobs
from eges_c.evaluation.cases import Cases
from eges_c.evaluation.matrices import Sparse, identity, order_keys, summed

VOTERS = 50  # the last items of a history, which propose what comes next
FAINTEST = 1e-3  # a voter with less weight is not asked
CASES = 256  # scored at once
TRIAL = 3000  # cases on which a baseline's variants compete


class Variant(NamedTuple):
    """One tuning of a baseline. Cases score `voters(cases) @ votes`; a voter is an item, session or user."""

    voters: Callable[[Cases], Sparse]
    votes: Sparse
    popular: Rows  # fills short lists
    latest: int = 0  # so many of the history's last items come first


@dataclass(frozen=True)
class VoteRanker:
    """Items are numbered by falling popularity, which breaks ties. The first `n_known` may be listed."""

    n_items: int
    n_known: int
    topn: int
    exclude_seen: bool
    workers: int

    def history(self, cases: Cases, fade: float, length: int = VOTERS) -> Sparse:
        """Return the weight of each item in each case. An event has `fade` times that of the next."""
        seen, owners = cases.histories, cases.histories.owners
        ages = seen.offsets[1:][owners] - 1 - np.arange(len(owners))
        weights = fade**ages
        late = (ages < length) & (weights > FAINTEST)
        return summed(weights[late], owners[late], seen.values[late], (len(cases), self.n_items))

    def best_lists(self, cases: Cases, variants: Iterable[Variant], latest: Iterable[int] = ()) -> Rows:
        """Return the lists of the variant that wins a trial, with the best number of `latest` items first.

        The trial is on test cases, which can only favour the baseline.
        """
        trial = cases.take(np.arange(min(len(cases), TRIAL)))

        def tried(variant: Variant) -> tuple[Variant, Rows]:
            return variant, self.lists(trial, variant)

        def winner(entries: Iterable[tuple[Variant, Rows]]) -> tuple[Variant, Rows]:
            return max(entries, key=lambda entry: trial.hits(entry[1]).sum())

        best, lists = winner(map(tried, variants))
        best, lists = winner([(best, lists), *(tried(best._replace(latest=count)) for count in latest)])
        return np.vstack([lists, self.lists(cases.take(np.arange(len(trial), len(cases))), best)])

    def lists(self, cases: Cases, variant: Variant) -> Rows:
        """Return each case's best items, padded with -1."""
        votes = sparse.vstack([variant.votes, identity(self.n_items)], "csr")
        best = np.zeros((len(cases), self.topn), np.int64)

        def score(_: int, span: slice) -> None:
            some = cases.take(np.arange(span.start, span.stop))
            scores = sparse.hstack([variant.voters(some), self._own_votes(some, variant)], "csr") @ votes
            keys, bounds = order_keys(scores), scores.indptr.tolist()
            for case, start, stop in zip(range(span.start, span.stop), bounds, bounds[1:], strict=False):
                top = keys[start:stop]
                if len(top) > self.topn:
                    top.partition(-self.topn)
                best[case, : len(top)] = top[-self.topn :]

        run_jobs(score, spans(len(cases), CASES), self.workers)
        best = np.sort(best)[:, ::-1]  # the low half of a key is its column, with the bits inverted
        return np.where(best > 0, ~best.astype(np.int32), -1).astype(np.int32)

    def _own_votes(self, cases: Cases, variant: Variant) -> Sparse:
        """Give popular items a tiny vote, the latest a huge one, and excluded ones a huge negative one."""
        seen, shape = cases.histories, (len(cases), self.n_items)
        counts = np.minimum(self.topn + seen.lengths * self.exclude_seen, len(variant.popular))
        fillers = Ragged.ranges(0 * counts, counts)
        votes = summed(1e-30 / (1 + fillers.values), fillers.owners, variant.popular[fillers.values], shape)
        if self.exclude_seen:
            return votes + summed(-1e30, seen.owners, seen.values, shape)
        latest = self.history(cases, 0.5, variant.latest)
        latest.data *= np.float32(1e20) * (latest.indices < self.n_known)
        return votes + latest
