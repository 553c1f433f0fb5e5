"""Test a served model on a log that it has not absorbed yet. It stores no log for baselines to count."""

from collections.abc import Iterator

import numpy as np

from eges_c import defaults
from eges_c._util.arrays import Mask, Offsets
from eges_c._util.ragged import Ragged
from eges_c.counts.partners import LATELY, PartnerTable, widened
from eges_c.data.corpus import Sequences
from eges_c.data.vocabulary import Vocabulary
from eges_c.evaluation.baselines import BACKWARD, WINDOW, by_neighbours, by_popularity
from eges_c.evaluation.holdout import ids_of, padded_rows, score_lists
from eges_c.evaluation.matrices import Sparse, empty, shares, summed
from eges_c.evaluation.metrics import hit_ratio
from eges_c.evaluation.past import Past
from eges_c.evaluation.result import CHANCE, Evaluation
from eges_c.evaluation.split import Splitter
from eges_c.evaluation.subject import Subject
from eges_c.evaluation.votes import VoteRanker
from eges_c.ranking.recommender import Recommender
from eges_c.ranking.snapshot import Snapshot

LEAST_CASES, MOST_CASES = 100, 2000
MOST_PAIRS = 2e8  # of a case and an item, which is what ranking costs
COUNTED = 200_000  # of the log's earlier events
AFTER, BEFORE = 0, 1  # columns of the partners' values


def check_on(corpus: Sequences, model: Recommender, served: Snapshot) -> Evaluation | None:
    """Return None if the log has too few cases. `served` is the model's snapshot."""
    n_served, ranker = len(served.items), served.ranker
    if not (n_served and corpus.n_tokens):
        return None
    partners, rng = ranker and ranker.partners, np.random.default_rng(model.settings.seed)
    splitter = Splitter(0.5, int(np.clip(MOST_PAIRS / n_served, 2 * LEAST_CASES, MOST_CASES)), True, rng)
    # Ids that the model lacks stay in the cases, as misses: a log may be full of them.
    items = served.items.union(corpus.vocabulary)
    split = None if partners else splitter.split(corpus, "auto")
    cases = (split.cases if split else splitter.every_event(corpus)).renumbered(items.rows(corpus.vocabulary))
    if len(cases) < LEAST_CASES:
        return None
    # In a tiny catalogue, a list of the usual length would hit by chance.
    topn = int(np.clip(n_served // 10, 1, defaults.TOPN))
    votes = VoteRanker(len(items), n_served, topn, True, model.workers)
    traffics = [served.catalogue.traffic, *([ranker.trends.trending()] if ranker else [])]
    charts = [np.argsort(-each[:n_served], kind="stable").astype(np.int32) for each in traffics]
    needed = votes.history(cases, 1).sum(axis=0) > 0
    if partners:
        tables = _stored_counts(partners, np.flatnonzero(needed[:n_served]), n_served, len(items))
        source = "count with the model's own trends and partners"
    else:
        assert split is not None
        assert isinstance(split.train, Sequences)
        tables = _earlier_counts(split.train, items, needed, n_served)
        source = "count with the model's traffic and the log's earlier part"
    baselines = {"popularity": votes.best_lists(cases, by_popularity(votes, charts))}
    for name, table in tables:
        baselines[name] = votes.best_lists(cases, by_neighbours(votes, shares(table), charts[-1]))
    best = max(baselines, key=lambda name: cases.hits(baselines[name]).sum())
    lists = padded_rows(ids_of(model.recommend_many(cases.keys(items), topn)), items, topn)
    summary = model.summary
    others = np.roll(lists, 1, axis=0)  # the cases are in random order
    methods = {summary.kind: lists, **baselines, CHANCE: others}
    everything = np.ones(len(items), np.bool_)
    return Evaluation(
        model=summary.kind,
        best_baseline=best,
        hit_ratio=hit_ratio(cases.hits(lists), cases.hits(baselines[best]), cases.owners),
        topn=topn,
        split=f"by update: the new log, before the model absorbed it. The baselines {source}",
        train_events=summary.events,
        items=n_served,
        cases={"all": len(cases)},
        scores={"all": score_lists(methods, cases, everything, n_served, topn, "next")},
        links=0,
        link_auc={},
        subject=Subject.of(model, corpus, ()),
    )


def _stored_counts(
    partners: PartnerTable, rows: Offsets, n_served: int, n_items: int
) -> Iterator[tuple[str, Sparse]]:
    """Yield each baseline's table, with only these rows filled."""
    entries = Ragged.ranges(partners.offsets[rows], partners.offsets[rows + 1])
    entries = entries.keep(partners.partners[entries.values] < n_served)
    values = widened(partners.values[entries.values])
    cells = rows[entries.owners], partners.partners[entries.values], (n_items, n_items)
    yield "transitions", summed(values[:, AFTER] + BACKWARD * values[:, BEFORE], *cells)
    yield "recent transitions", summed(values[:, LATELY], *cells)


def _earlier_counts(
    earlier: Sequences, items: Vocabulary, needed: Mask, n_served: int
) -> Iterator[tuple[str, Sparse]]:
    latest = earlier.keep(np.arange(earlier.n_tokens) >= earlier.n_tokens - COUNTED)
    counts: Sparse = sum(
        Past(latest, items).meetings(needed, WINDOW, BACKWARD), empty(len(items), len(items))
    )
    counts.data[counts.indices >= n_served] = 0
    yield "transitions", counts
