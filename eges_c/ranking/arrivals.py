"""Serve new items in a time that hardly grows with the catalogue, by appending to what a snapshot holds."""

import numpy as np

from eges_c._util.arrays import appended, freeze
from eges_c.data.merging import coded_like
from eges_c.data.provenance import Provenance
from eges_c.data.side_info import SideInfo
from eges_c.ranking.scorer import Scorer
from eges_c.ranking.served import served_vectors, targets_of
from eges_c.ranking.snapshot import Snapshot
from eges_c.search import Index


def are_arrivals(old: Snapshot, side: SideInfo) -> bool:
    """Tell whether all the items are new and can be served, so that nothing else changes."""
    own, held = old.weights.locate(side)
    known = (old.catalogue.items.rows(side.items) >= 0) | (own >= 0)
    return bool(len(old.vectors) and len(side) and not known.any() and held.lengths.all())


def with_arrivals(old: Snapshot, side: SideInfo, provenance: Provenance, workers: int) -> Snapshot:
    """Give the result of `Snapshot.serving`. The arrivals follow the served items, before any others."""
    weights, known, n_served = old.weights, old.catalogue, len(old.vectors)
    served = old.items.union(known.typed_ids(side.items))
    items = served.union(known.items.take(np.arange(n_served, len(known))))
    catalogue = known.inserted(n_served, side, items)
    ranker = old.ranker and old.ranker.inserted(n_served, items)

    side = coded_like(side, catalogue.side)
    vectors = served_vectors(weights, *weights.locate(side), np.zeros(len(side), np.float32), workers)
    vectors, warm = appended(old.vectors, vectors), appended(old.warm, np.zeros(len(side), np.bool_))
    guess = old.cold_guess._replace(effects=np.zeros(side.n_values))
    guess.effects[known.side.codes_in(side)] = old.cold_guess.effects
    freeze(bias := appended(old.bias, guess.bias(side, weights)))

    new = Snapshot(weights, catalogue, provenance, ranker, old.losses, vectors, warm)
    new.knowing(items=served, cold_guess=guess, bias=bias, rounded=old.rounded.extended(vectors))
    if old.known("scorer"):
        new.knowing(scorer=_longer_scorer(old.scorer, new, side))
    if old.known("reranker") and old.reranker and ranker:
        usefulness = weights.usefulness(side)
        new.knowing(reranker=old.reranker.with_arrivals(ranker, new.scorer, catalogue.side, usefulness))
    return new


def _longer_scorer(old: Scorer, new: Snapshot, side: SideInfo) -> Scorer:
    n_old, nothing = len(old.warm), np.zeros(len(side), np.float32)
    before, added = (
        old.index,
        targets_of(new.weights, side, new.vectors[n_old:], nothing, new.warm[n_old:], None),
    )
    if before.scale is not None and added.scale is not None:
        index = Index(new.vectors, appended(before.scale, added.scale), normalize=True, rounded=new.rounded)
    else:
        contexts = appended(before.vectors, added.vectors)
        index = Index(contexts, rounded=before.rounded and before.rounded.extended(contexts))
    return Scorer(new.weights, new.vectors, new.warm, new.bias, appended(old.traffic, nothing), index)
