"""From histories to lists of ids, by the best way that a model has."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from eges_c._util.arrays import Floats, Rows, spans
from eges_c._util.ragged import Ragged
from eges_c.counts.events import TimedLog, bounds, changes
from eges_c.data.corpus import Owners, Sequences
from eges_c.data.vocabulary import Key, Keys, Ranking, as_keys
from eges_c.ranking.histories import Histories
from eges_c.ranking.ranker import NEXT, USER
from eges_c.ranking.snapshot import Snapshot

BATCH = 4096  # histories whose queries are held at once


@dataclass
class Lister:
    snapshot: Snapshot
    topn: int
    allowed: Rows | None
    exclude_seen: bool
    workers: int | None

    def after(self, histories: Iterable[Keys]) -> list[Ranking]:
        """Unknown ids are skipped."""
        pending, rankings = iter(histories), []
        while batch := list(map(as_keys, islice(pending, BATCH))):
            rows = self.snapshot.items.rows(list(chain.from_iterable(batch)))
            items, known = Ragged(np.array([0, *map(len, batch)]).cumsum(), rows), rows >= 0
            rankings += self._rankings(
                *self._top(items if np.count_nonzero(known) == len(rows) else items.keep(known))
            )
        return rankings

    def for_users(self, corpus: Sequences, users: Owners) -> dict[Key, Ranking]:
        """A user with no known item gets what is popular."""
        [popular] = self.after([[]])
        found = dict(self._for_active_users(corpus))
        rows = np.unique(users.rows[users.rows >= 0]).tolist()
        return {
            key: found[row] if row in found else popular.copy()
            for row, key in zip(rows, users.ids.keys(rows), strict=True)
        }

    def _for_active_users(self, corpus: Sequences) -> Iterator[tuple[int, Ranking]]:
        reranker = self.snapshot.reranker_for(USER)
        if reranker and reranker.mean_weight:  # so that no user's list depends on who else is in the log
            corpus = corpus.with_mean_weight(reranker.mean_weight)
        log = TimedLog.first(corpus, self.snapshot.items)
        present = log.present()
        for block in log.blocks():
            # Guessed times may interleave a user's sessions, which the log has in their order.
            events = (block if log.real else replace(block, times=np.zeros(len(block)))).by_user()
            users = events.users[changes(events.users)]
            if reranker:
                clock = reranker.clock
                now, timed = max(clock.now, present), clock.real and log.real
                histories = Histories.of_users(events, timed, now, clock, reranker.tuning)
            else:
                histories = Histories.in_order(Ragged(bounds(events.users), events.items))
            for span in spans(len(users), BATCH):
                some = histories.take(np.arange(span.start, span.stop))
                best = reranker.top(USER, some, *self._options) if reranker else self._top(some.items)
                yield from zip(users[span].tolist(), self._rankings(*best), strict=True)

    @property
    def _options(self) -> tuple[int, Rows | None, bool, int | None]:
        return self.topn, self.allowed, self.exclude_seen, self.workers

    def _top(self, items: Ragged) -> tuple[Rows, Floats]:
        snapshot, options = self.snapshot, self._options
        reranker, lengths = snapshot.reranker_for(NEXT), items.lengths
        if reranker is None or not len(items.values):
            return snapshot.scorer.top(items, *options)
        if lengths.all():
            return reranker.top(NEXT, Histories.in_order(items), *options)
        rows, scores = (
            np.empty((len(lengths), self.topn), np.int32),
            np.empty((len(lengths), self.topn), np.float32),
        )
        for alike in np.flatnonzero(lengths), np.flatnonzero(lengths == 0):
            rows[alike], scores[alike] = self._top(items.take(alike))
        return rows, scores

    def _rankings(self, rows: Rows, scores: Floats) -> list[Ranking]:
        listed = rows >= 0
        pairs = zip(self.snapshot.items.keys(rows[listed]), scores[listed].tolist(), strict=True)
        return [list(islice(pairs, count)) for count in listed.sum(1).tolist()]
