"""From users' histories and logs to lists of ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from eges_c._util.arrays import Floats, Rows, pieces, spans
from eges_c._util.checks import whole_number
from eges_c._util.ragged import Ragged
from eges_c.counts.events import TimedLog, bounds, changes
from eges_c.data.corpus import Owners, Sequences
from eges_c.data.vocabulary import Keys, Ranking, as_keys
from eges_c.ranking.histories import Histories
from eges_c.ranking.ranker import NEXT, USER
from eges_c.ranking.rules import IndexedRules
from eges_c.ranking.selection import Selector
from eges_c.ranking.snapshot import Snapshot

WAYS = "next", "together"  # to rank what follows a history
BATCH = 4096  # histories whose queries are held at once
BATCH_PAIRS = 2**20  # of a user and a listed item, which makes a batch of very long lists smaller


@dataclass
class Lister:
    snapshot: Snapshot
    by: str
    topn: int
    rules: IndexedRules
    exclude_seen: bool
    workers: int | None

    @property
    def kind(self) -> dict[str, Any]:
        """What sets a table of these lists apart from one that is meant to differ."""
        return self.rules.kind | {"by": self.by, "topn": self.topn, "exclude_seen": self.exclude_seen}

    def selector(self, task: str = NEXT) -> Selector:
        topn = min(whole_number("topn", self.topn, 0), self.rules.n_listable)
        method, scoring = self.snapshot.method(self.by, task), self.snapshot.weights.settings.scoring
        return Selector(method, self.rules, topn, self.exclude_seen, scoring)

    def after(self, histories: Iterable[Keys]) -> list[Ranking]:
        """Unknown ids are skipped."""
        select, pending, rankings = self.selector(), iter(histories), []
        while batch := list(map(as_keys, islice(pending, BATCH))):
            rows = self.snapshot.items.rows(list(chain.from_iterable(batch)))
            items, known = Ragged(np.array([0, *map(len, batch)]).cumsum(), rows), rows >= 0
            items = items if np.count_nonzero(known) == len(rows) else items.keep(known)
            rankings += self.rankings(*select(Histories(items), self.workers))
        return rankings

    def for_users(self, corpus: Sequences, owners: Owners) -> Iterator[tuple[Rows, Rows, Floats]]:
        """Yield users' rows and their lists in batches. A user with no known item gets what is popular."""
        reranker, select = self.snapshot.reranker_for(USER), self.selector(USER)
        if reranker and reranker.mean_weight:  # so that no user's list depends on who else is in the log
            corpus = corpus.with_mean_weight(reranker.mean_weight)
        log, waiting = TimedLog.first(corpus, self.snapshot.items), np.zeros(len(owners.ids) + 1, np.bool_)
        waiting[owners.rows], present = True, log.present()
        size = min(BATCH, BATCH_PAIRS // (select.topn + 1) + 1)
        for block in log.blocks():
            # Guessed times may interleave a user's sessions, which the log has in their order.
            events = (block if log.real else replace(block, times=np.zeros(len(block)))).by_user()
            users = events.users[changes(events.users)]
            histories = Histories(Ragged(bounds(events.users), events.items))
            if reranker:
                clock = reranker.clock
                histories = Histories.of_users(
                    events, clock.real and log.real, max(clock.now, present), clock, reranker.tuning
                )
            for span in spans(len(users), size):
                yield users[span], *select(histories.take(np.arange(span.start, span.stop)), self.workers)
            waiting[users] = False
        popular = select(Histories(Ragged(np.zeros(2, np.int64), np.empty(0, np.int32))), self.workers)
        for users in pieces(np.flatnonzero(waiting[:-1]).astype(np.int32), size):
            yield users, popular[0].repeat(len(users), 0), popular[1].repeat(len(users), 0)

    def rankings(self, rows: Rows, scores: Floats) -> list[Ranking]:
        listed = rows >= 0
        pairs = zip(self.snapshot.items.keys(rows[listed]), scores[listed].tolist(), strict=True)
        return [list(islice(pairs, count)) for count in listed.sum(1).tolist()]
