"""`EGES`: the model as users meet it."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from eges_c import storage
from eges_c.arrays import Floats
from eges_c.atomic import PathLike
from eges_c.corpus_sources import Sentences, as_corpus
from eges_c.epochs import Checkpoint, Position, Runner, checked_callbacks, notify, run_epochs
from eges_c.inventory import Inventory
from eges_c.plan import Plan
from eges_c.ranking import History, Ranker, Ranking
from eges_c.serving import Serving
from eges_c.settings import Settings, whole_number, worker_count
from eges_c.side_sources import as_side_info
from eges_c.summary import Summary
from eges_c.trainer import Trainer
from eges_c.vector_table import KEY_TYPES
from eges_c.vectors import KeyedVectors
from eges_c.vocabulary import Key, as_list
from eges_c.walks import Walks

if TYPE_CHECKING:
    from eges_c import neighbors

KIND = "EGES"
Backend = Callable[[Trainer], AbstractContextManager[Runner]]


class EGES:
    """Item vectors from sequences of ids and, optionally, each item's attributes.

    >>> model = EGES(sentences, side_info).train()
    >>> model.recommend(["sku-1", "sku-2"])

    The constructor checks and encodes its input. docs/reference.md describes every argument.
    """

    def __init__(
        self,
        sentences: Sentences,
        side_info: Any = None,
        *,
        vector_size: int = 128,
        window: int = 5,
        shrink_windows: bool = True,
        sample: float = 1e-3,
        ns_exponent: float = 0.75,
        negative: int | None = None,
        epochs: int | None = None,
        alpha: float | None = None,
        min_alpha: float | None = None,
        min_count: int = 1,
        aggregation: str = "attention",
        objective: str = "cosine",
        seed: int = 1,
        workers: int | None = None,
        callbacks: Iterable[Any] = (),
        progress: bool | None = None,
    ) -> None:
        settings = Settings(
            *(vector_size, window, shrink_windows, sample, ns_exponent, seed, negative, epochs),
            *(alpha, min_alpha, min_count, aggregation, objective),
        )
        self._set_up(settings, workers, callbacks, progress)
        side, corpus = as_side_info(side_info), as_corpus(sentences)
        if len(side) and corpus.n_tokens and (corpus.vocabulary.rows(side.items) < 0).all():
            logged, listed = (ids.keys(range(min(3, len(ids)))) for ids in (corpus.vocabulary, side.items))
            raise ValueError(f"no id in side_info, such as {listed}, is in sentences, which has {logged}")
        settings = replace(settings, on_walks=isinstance(corpus, Walks))
        self._plan: Plan | None = Plan(corpus, Inventory.empty().seeing(corpus, side), settings, None)
        self.settings = self._plan.settings

    def _set_up(
        self, settings: Settings, workers: int | None, callbacks: Iterable[Any], progress: bool | None
    ) -> None:
        self.settings, self.workers, self.progress = settings, worker_count(workers), progress
        self.callbacks = checked_callbacks(callbacks)
        self.losses: list[float] = []
        self.keep_checkpoint = False  # for a caller who deletes it, once the model is safely saved
        self._plan = None
        # While training runs, this is the way to build a Serving, in case a callback asks.
        self._state: Serving | Callable[[], Serving] | None = None
        self._last_ranker: Ranker | None = None

    def train(
        self,
        *,
        checkpoint: PathLike | None = None,
        checkpoint_every: float = 600,
        backend: Backend | None = None,
    ) -> Self:
        """Train, and return the model. A second call trains on from the current weights.

        With `checkpoint`, the run is saved there every `checkpoint_every` seconds, and resumes from there.
        """
        if self._plan is None:
            raise ValueError("a loaded or updated model keeps no sentences: train on with update(sentences)")
        plan = self._plan
        if self._state is not None:
            plan = Plan(plan.corpus, self.serving.inventory, self.settings, self.serving.weights)
        return self._fit(plan, checkpoint, checkpoint_every, backend)

    def update(
        self,
        sentences: Sentences,
        side_info: Any = None,
        *,
        epochs: int | None = None,
        retire_after: int | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: float = 600,
    ) -> Self:
        """Train on from the current weights with a new log, and return the model.

        `retire_after=n` removes the items that were in no log and no side information of the last n updates.
        """
        serving = self.serving
        side, corpus = as_side_info(side_info, like=serving.inventory.side), as_corpus(sentences)
        inventory = serving.inventory.seeing(corpus, side)
        if retire_after is not None:
            inventory = inventory.take(inventory.idle < whole_number("retire_after", retire_after, 1))
        settings = self.settings if epochs is None else replace(self.settings, epochs=epochs)
        self._fit(Plan(corpus, inventory, settings, serving.weights), checkpoint, checkpoint_every, None)
        self._plan = None
        return self

    def _fit(self, plan: Plan, path: PathLike | None, seconds: float, backend: Backend | None) -> Self:
        trainer, position = plan.start(self.workers), Position()
        checkpoint = None if path is None else Checkpoint(path, seconds, trainer)
        if checkpoint:
            checkpoint.restore(position)

        def serve() -> Serving:
            return Serving.build(trainer.weights, plan.inventory, self.workers)

        before = self._state, self.losses
        try:
            with backend(trainer) if backend else nullcontext(trainer.run) as run:
                for event in run_epochs(trainer, position, self.progress, checkpoint, run):
                    if self.callbacks:
                        self._state, self.losses = serve, position.losses
                        notify(self.callbacks, event, self)
            self._state, self.losses = self.serving if self.callbacks else serve(), position.losses
        except BaseException:
            self._state, self.losses = before
            raise
        if checkpoint and not self.keep_checkpoint:
            checkpoint.path.unlink(missing_ok=True)
        return self

    @property
    def serving(self) -> Serving:
        state = self._state
        if state is None:
            raise ValueError("the model is not trained yet: call train() first")
        if not isinstance(state, Serving):
            state = self._state = state()
        return state

    @property
    def ranker(self) -> Ranker:
        serving, ranker = self.serving, self._last_ranker
        if ranker is None or ranker.serving is not serving:
            ranker = self._last_ranker = Ranker(serving)
        return ranker

    @property
    def wv(self) -> KeyedVectors:
        """The aggregated vectors, cold items included."""
        return self.serving.wv

    @property
    def summary(self) -> Summary:
        return Summary.of(self.serving, self.losses)

    def __repr__(self) -> str:
        return "<EGES model, not trained yet>" if self._state is None else str(self.summary)

    def attention(self, key: Key) -> dict[str, float]:
        """Return the weights of the item's own row and of each field, which sum to 1."""
        return self.serving.attention([key])[0]

    def infer_vector(self, fields: Mapping[str, Any] | tuple[Any, ...]) -> Floats:
        """Return the vector of an unseen item with these attributes. Unseen values are left out."""
        serving = self.serving
        side = as_side_info({"new": fields}, like=serving.inventory.side)
        if (vector := serving.infer(side)) is None:
            known = [field.name for field in serving.weights.side.fields]
            raise ValueError(
                f"the model has trained none of the values in {fields!r}; its fields are {known}"
            )
        return vector

    def recommend(
        self,
        history: History,
        topn: int = 10,
        *,
        candidates: History | None = None,
        exclude: History | None = None,
        exclude_seen: bool = True,
        where: Mapping[str, Any] | None = None,
    ) -> Ranking:
        """Return [(id, score), ...], best first, for what follows a history that is given oldest first."""
        return self.recommend_many(
            [history], topn, candidates=candidates, exclude=exclude, exclude_seen=exclude_seen, where=where
        )[0]

    def recommend_many(
        self,
        histories: Iterable[History],
        topn: int = 10,
        *,
        candidates: History | None = None,
        exclude: History | None = None,
        exclude_seen: bool = True,
        where: Mapping[str, Any] | None = None,
    ) -> list[Ranking]:
        """Return `recommend` for each history, at matrix-product speed."""
        if isinstance(histories, KEY_TYPES):
            raise TypeError(f"histories is a list of histories, not the single id {histories!r}")
        ranker = self.ranker
        allowed = ranker.allowed(candidates, exclude, where)
        return ranker.recommend(histories, whole_number("topn", topn, 0), allowed, exclude_seen, self.workers)

    def query_vectors(self, keys: Iterable[Key] | None = None) -> Floats:
        """Return vectors whose inner products with `item_vectors` are the one-item scores of `recommend`."""
        ranker = self.ranker
        rows = ranker.serving.rows(keys)
        return np.column_stack([ranker.queries(rows), np.ones(len(rows), np.float32)])

    def item_vectors(self, keys: Iterable[Key] | None = None) -> Floats:
        """Return the vectors to store in a vector database, by default in the order of `wv.index_to_key`."""
        ranker = self.ranker
        rows = ranker.serving.rows(keys)
        return np.column_stack([ranker.item_vectors(rows), ranker.serving.bias[rows]])

    def add_items(self, side_info: Any) -> list[Key]:
        """Serve new items, or old ones with new attributes. Return the ids that have no known value."""
        serving = self.serving
        side = as_side_info(side_info, like=serving.inventory.side)
        self._state = serving = Serving.build(serving.weights, serving.inventory.listing(side), self.workers)
        unserved = side.items.keys(np.flatnonzero(serving.items.rows(side.items) < 0))
        if unserved:
            message = f"{len(unserved):,} of the items have no known value and are not served: {unserved[:5]}"
            warnings.warn(message, stacklevel=2)
        return unserved

    def remove_items(self, keys: History) -> None:
        """Stop serving these items. If one is unknown, none is removed."""
        serving, listed = self.serving, [keys] if isinstance(keys, KEY_TYPES) else as_list(keys)
        kept = np.ones(len(serving.inventory), np.bool_)
        kept[[serving.inventory.items.row(key) for key in listed]] = False
        self._state = Serving.build(serving.weights, serving.inventory.take(kept), self.workers)

    def export_neighbors(
        self,
        path: PathLike,
        topn: int = 50,
        *,
        by: str = "recommend",
        items: Iterable[Key] | None = None,
        candidates: History | None = None,
        where: Mapping[str, Any] | None = None,
        same: str | Iterable[str] | None = None,
        different: str | Iterable[str] | None = None,
        method: str = "auto",
        recall: float = 0.95,
        backend: "neighbors.Backend | None" = None,
    ) -> "neighbors.Report":
        """Write each item's best neighbours as Parquet or CSV. docs/export.md describes every argument."""
        from eges_c import neighbors

        request = neighbors.Request(topn, by, items, candidates, where, same, different, method, recall)
        return neighbors.export(self.ranker, path, request, self.workers, self.progress, backend)

    def export_vectors(self, path: PathLike) -> None:
        """Write `wv` as Parquet, or in word2vec's text (.txt, .vec) or binary (.bin) format."""
        from eges_c.tables.export import write_vectors

        write_vectors(path, self.wv)

    def report(
        self, path: PathLike, *, color_by: str | None = None, titles: Any = None, evaluation: Any = None
    ) -> None:
        """Write one self-contained HTML page about the model. docs/report.md has the details."""
        from eges_c.report import write_report

        write_report(self, path, color_by=color_by, titles=titles, evaluation=evaluation)

    def _repr_html_(self) -> str:
        from eges_c.report import summary_html

        return summary_html(self)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically."""
        meta, arrays = self.serving.to_arrays()
        meta |= {"settings": vars(self.settings), "losses": self.losses}
        storage.write(path, KIND, meta, arrays)

    @classmethod
    def load(cls, path: PathLike, mmap: bool = False) -> Self:
        """Open a saved model. With `mmap`, processes share its pages, and it opens at once."""
        meta, arrays = storage.read(path, KIND, bool(mmap))
        model = cls.__new__(cls)
        try:
            serving = Serving.from_arrays(meta, arrays)
            model._set_up(serving.weights.settings, None, (), None)
            model._state, model.losses = serving, list(map(float, meta["losses"]))
        except (LookupError, TypeError, ValueError) as error:
            raise storage.ModelFileError(f"{path} is damaged: {error}") from error
        return model
