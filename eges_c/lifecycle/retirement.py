"""Refuse an update that would take much of the live catalogue out of service."""

import numpy as np

from eges_c.data.corpus import Corpus
from eges_c.data.vocabulary import Vocabulary
from eges_c.errors import OVERRIDE
from eges_c.ranking.snapshot import Snapshot

MOST_ITEMS, MOST_TRAFFIC = 1 / 3, 1 / 4  # the shares that one update may retire
HANDFUL = 5  # so few items were picked one by one, and may go unless they are most of the catalogue


def check_retirement(old: Snapshot, kept: Vocabulary, day: Corpus) -> None:
    """Traffic is that of late, with the new log's, so that last year's bestsellers may go."""
    gone = kept.rows(old.items) < 0
    n_gone, n_live = np.count_nonzero(gone), len(gone)
    if n_gone <= min(HANDFUL, n_live / 2):
        return
    trends = old.ranker and old.ranker.trends
    lately = trends.trending() if trends and trends.clock.real else old.catalogue.traffic
    traffic = lately[:n_live] + np.append(day.traffic, 0)[day.vocabulary.rows(old.items)]
    share = traffic[gone].sum() / (traffic.sum() or 1)
    if n_gone > MOST_ITEMS * n_live or share > MOST_TRAFFIC:
        busiest = old.items.keys(np.flatnonzero(gone)[np.argsort(-traffic[gone], kind="stable")[:3]])
        raise ValueError(
            f"the update would retire {n_gone:,} of the {n_live:,} served items, with {share:.0%} of the "
            f"recent traffic, such as {busiest}. {OVERRIDE}"
        )
