"""The queries of a trained model. `EGES` adds training and files; reports and evaluation need only this."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np

from eges_c import defaults
from eges_c._util.arrays import Floats
from eges_c._util.checks import one_of, worker_count
from eges_c.data.catalogue import Catalogue
from eges_c.data.corpus import Corpus, Owners, Sequences
from eges_c.data.files import is_table
from eges_c.data.provenance import Provenance
from eges_c.data.vocabulary import KEY_TYPES, Key, Keys, Ranking
from eges_c.ranking.explainer import explained
from eges_c.ranking.explanation import Explanation
from eges_c.ranking.lists import WAYS, Lister
from eges_c.ranking.rules import RuleOptions, Rules, indexed_rules
from eges_c.ranking.snapshot import Snapshot
from eges_c.ranking.summary import ModelSummary
from eges_c.settings import Settings
from eges_c.tables.side_info import as_side_info
from eges_c.vectors.keyed_vectors import KeyedVectors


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

    @abstractmethod
    def _later_log(self, source: Any) -> Corpus:
        """Read a path or a table as the model's first log was read."""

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

    def rules(self, **options: Unpack[RuleOptions]) -> Rules:
        """Check and index rules once, to pass as `rules=` to many queries. docs/rules.md has the keywords."""
        rules = Rules.of(options)
        rules.indexed(self._snapshot)
        return rules

    def recommend(
        self,
        history: Keys,
        topn: int = defaults.TOPN,
        *,
        by: str = defaults.BY,
        exclude_seen: bool = True,
        rules: Rules | None = None,
        **options: Unpack[RuleOptions],
    ) -> Ranking:
        """Return [(id, score), ...], best first, for what follows a history that is given oldest first."""
        return self._lister(by, topn, exclude_seen, rules, options).after([history])[0]

    def recommend_many(
        self,
        histories: Iterable[Keys],
        topn: int = defaults.TOPN,
        *,
        by: str = defaults.BY,
        exclude_seen: bool = True,
        rules: Rules | None = None,
        **options: Unpack[RuleOptions],
    ) -> list[Ranking]:
        """Return `recommend` for each history, at matrix-product speed."""
        if isinstance(histories, KEY_TYPES):
            raise TypeError(f"histories is a list of histories, not the single id {histories!r}")
        if isinstance(histories, Mapping) or is_table(histories):
            raise TypeError(
                f"histories is a list of histories, not a {type(histories).__name__}: "
                "pass its values(), or its column of histories. The lists come back in that order"
            )
        return self._lister(by, topn, exclude_seen, rules, options).after(histories)

    def recommend_users(
        self,
        sessions: Any,
        topn: int = defaults.TOPN,
        *,
        by: str = defaults.BY,
        exclude_seen: bool = True,
        rules: Rules | None = None,
        **options: Unpack[RuleOptions],
    ) -> dict[Key, Ranking]:
        """Return a list for each user of a log, from the user's whole history with its times and weights."""
        lister = self._lister(by, topn, exclude_seen, rules, options)
        corpus, owners = self._users_log(sessions)
        lists: dict[Key, Ranking] = {}
        for users, rows, scores in lister.for_users(corpus, owners):
            lists.update(zip(owners.ids.keys(users), lister.rankings(rows, scores), strict=True))
        return lists

    def similar(
        self,
        key: Key,
        topn: int = defaults.TOPN,
        *,
        rules: Rules | None = None,
        **options: Unpack[RuleOptions],
    ) -> Ranking:
        """Return `wv.most_similar(key)` under rules."""
        snapshot = self._snapshot
        snapshot.items.row(key)  # refuses an unknown id
        lister = Lister(
            snapshot, "similarity", topn, indexed_rules(snapshot, rules, options), True, self._workers
        )
        return lister.after([key])[0]

    def explain(self, history: Keys, item: Key, *, by: str = defaults.BY) -> Explanation:
        """Return the score that `recommend(history, by=by)` gives the item, in parts that add up to it."""
        return explained(self._snapshot, history, item, one_of("by", by, WAYS))

    def _lister(
        self, by: str, topn: int, exclude_seen: bool, rules: Rules | None, options: RuleOptions
    ) -> Lister:
        snapshot, by = self._snapshot, one_of("by", by, WAYS)
        return Lister(
            snapshot, by, topn, indexed_rules(snapshot, rules, options), exclude_seen, self._workers
        )

    def _users_log(self, sessions: Any) -> tuple[Sequences, Owners]:
        corpus = self._later_log(sessions)
        if not isinstance(corpus, Sequences) or corpus.users is None:
            raise ValueError(
                "lists for users need a log with a user column, as read_events(..., user=...) gives. "
                "For plain histories, call recommend_many"
            )
        return corpus, corpus.users

    def embeddings(self, keys: Keys | None = None) -> Floats:
        """Return H as it was learned: `wv` without the coordinate that tells how well known an item is."""
        snapshot = self._snapshot
        return snapshot.vectors[snapshot.rows(keys), : snapshot.weights.n_learned]

    def query_vectors(self, keys: Keys | None = None) -> Floats:
        """Return vectors whose inner products with `item_vectors` are the scores under ranking="vectors"."""
        snapshot = self._snapshot
        rows = snapshot.rows(keys)
        return np.column_stack([snapshot.scorer.queries(rows), np.ones(len(rows), np.float32)])

    def item_vectors(self, keys: Keys | None = None) -> Floats:
        """Return the vectors to store in a vector database, by default in the order of `wv.index_to_key`."""
        snapshot = self._snapshot
        rows = snapshot.rows(keys)
        return np.column_stack([snapshot.scorer.targets(rows), snapshot.bias[rows]])
