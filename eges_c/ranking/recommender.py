"""The queries of a trained model. `EGES` adds training and files; reports and evaluation need only this."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from eges_c import defaults
from eges_c._util.arrays import Floats
from eges_c._util.checks import whole_number, worker_count
from eges_c._util.ragged import Ragged
from eges_c.data.catalogue import Catalogue
from eges_c.data.files import is_table
from eges_c.data.provenance import Provenance
from eges_c.data.vocabulary import KEY_TYPES, Key, Keys, Ranking, Vocabulary, as_keys
from eges_c.ranking.rules import allowed_rows
from eges_c.ranking.snapshot import Snapshot
from eges_c.ranking.summary import ModelSummary
from eges_c.settings import Settings
from eges_c.tables.side_info import as_side_info
from eges_c.vectors.keyed_vectors import KeyedVectors

BATCH = 4096  # histories whose queries are held at once


class Recommender(ABC):
    """Each query reads `_snapshot` once, so that its answer comes from one state of the model."""

    settings: Settings
    _workers: int | None  # None stands for every core, which a small query never needs to count

    @property
    def workers(self) -> int:
        return worker_count(self._workers)

    @workers.setter
    def workers(self, workers: int | None) -> None:
        self._workers = None if workers is None else worker_count(workers)

    @property
    @abstractmethod
    def _snapshot(self) -> Snapshot: ...

    @property
    def wv(self) -> KeyedVectors:
        """The vectors of all served items, cold ones included."""
        return self._snapshot.wv

    @property
    def catalogue(self) -> Catalogue:
        """All known items with their attributes and events. Those of `wv` come first, in its order."""
        return self._snapshot.catalogue

    @property
    def provenance(self) -> Provenance:
        """How the model's inputs were read, which logs it has absorbed, and which items are `retired`."""
        return self._snapshot.provenance

    @property
    def cold_items(self) -> list[Key]:
        """The ids that are served from side information alone."""
        snapshot = self._snapshot
        return snapshot.items.keys(np.flatnonzero(~snapshot.warm))

    @property
    def summary(self) -> ModelSummary:
        return ModelSummary.of(self._snapshot)

    def attention(self, key: Key) -> dict[str, float]:
        """Return the weights of the item's own row and of each field, which sum to 1."""
        return self._snapshot.attention(key)

    def infer_vector(self, fields: Mapping[str, Any] | tuple[Any, ...]) -> Floats:
        """Return the vector of an unseen item with these attributes. Unseen values are left out."""
        snapshot = self._snapshot
        vector = snapshot.infer(as_side_info({"new": fields}, like=snapshot.catalogue.side))
        if vector is None:
            known = [field.name for field in snapshot.weights.side.fields]
            raise ValueError(
                f"the model has trained none of the values in {fields!r}; its fields are {known}"
            )
        return vector

    def recommend(
        self,
        history: Keys,
        topn: int = defaults.TOPN,
        *,
        candidates: Keys | None = None,
        exclude: Keys | None = None,
        exclude_seen: bool = True,
        where: Mapping[str, Any] | None = None,
    ) -> Ranking:
        """Return [(id, score), ...], best first, for what follows a history that is given oldest first."""
        return self.recommend_many(
            [history], topn, candidates=candidates, exclude=exclude, exclude_seen=exclude_seen, where=where
        )[0]

    def recommend_many(
        self,
        histories: Iterable[Keys],
        topn: int = defaults.TOPN,
        *,
        candidates: Keys | None = None,
        exclude: Keys | None = None,
        exclude_seen: bool = True,
        where: Mapping[str, Any] | None = None,
    ) -> list[Ranking]:
        """Return `recommend` for each history, at matrix-product speed."""
        if isinstance(histories, KEY_TYPES):
            raise TypeError(f"histories is a list of histories, not the single id {histories!r}")
        if isinstance(histories, Mapping) or is_table(histories):
            raise TypeError(
                f"histories is a list of histories, not a {type(histories).__name__}: "
                "pass its values(), or its column of histories. The lists come back in that order"
            )
        snapshot, pending, rankings = self._snapshot, iter(histories), []
        items, allowed = snapshot.items, allowed_rows(snapshot, candidates, exclude, where)
        topn = min(whole_number("topn", topn, 0), len(items if allowed is None else allowed))
        while batch := list(map(as_keys, islice(pending, BATCH))):
            rows, scores = snapshot.scorer.top(
                _known(batch, items), topn, allowed, exclude_seen, self._workers
            )
            listed = rows >= 0
            pairs = zip(items.keys(rows[listed]), scores[listed].tolist(), strict=True)
            rankings += [list(islice(pairs, count)) for count in listed.sum(1).tolist()]
        return rankings

    def embeddings(self, keys: Keys | None = None) -> Floats:
        """Return H as it was learned: `wv` without the coordinate that tells how well known an item is."""
        snapshot = self._snapshot
        return snapshot.vectors[snapshot.rows(keys), : snapshot.weights.n_learned]

    def query_vectors(self, keys: Keys | None = None) -> Floats:
        """Return vectors whose inner products with `item_vectors` are the one-item scores of `recommend`."""
        snapshot = self._snapshot
        rows = snapshot.rows(keys)
        return np.column_stack([snapshot.scorer.queries(rows), np.ones(len(rows), np.float32)])

    def item_vectors(self, keys: Keys | None = None) -> Floats:
        """Return the vectors to store in a vector database, by default in the order of `wv.index_to_key`."""
        snapshot = self._snapshot
        rows = snapshot.rows(keys)
        return np.column_stack([snapshot.scorer.targets(rows), snapshot.bias[rows]])


def _known(histories: list[list[Key]], items: Vocabulary) -> Ragged:
    """Return the rows of the ids that the model serves."""
    rows = items.rows(list(chain.from_iterable(histories)))
    ragged, known = Ragged(np.array([0, *map(len, histories)]).cumsum(), rows), rows >= 0
    return ragged if np.count_nonzero(known) == len(rows) else ragged.keep(known)
