"""`EGES`: the model as users meet it. Its queries are those of `Recommender`."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from eges_c import defaults
from eges_c._util.atomic import PathLike
from eges_c._util.checks import whole_number
from eges_c._util.checksums import require_intact
from eges_c.data.catalogue import Catalogue
from eges_c.data.sentences import Sentences, as_corpus
from eges_c.data.vocabulary import Key, Keys
from eges_c.export import neighbors
from eges_c.export.writers import write_vectors
from eges_c.graph.walks import Walks
from eges_c.ranking import model_file
from eges_c.ranking.recommender import Recommender
from eges_c.ranking.snapshot import Snapshot
from eges_c.settings import Settings
from eges_c.tables.side_info import as_side_info
from eges_c.training.checkpoint import Checkpoint, Position
from eges_c.training.epochs import TrainingBackend, checked_callbacks, notify, run_epochs
from eges_c.training.training_set import TrainingSet


class EGES(Recommender):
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
        vector_size: int = Settings.vector_size,
        window: int = Settings.window,
        shrink_windows: bool = Settings.shrink_windows,
        sample: float = Settings.sample,
        ns_exponent: float = Settings.ns_exponent,
        negative: int | None = None,
        epochs: int | None = None,
        alpha: float | None = None,
        min_alpha: float | None = None,
        min_count: int = Settings.min_count,
        aggregation: str = Settings.aggregation,
        objective: str = Settings.objective,
        seed: int = Settings.seed,
        workers: int | None = None,
        callbacks: Iterable[Any] = (),
        progress: bool | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in Settings.__dataclass_fields__}
        self._set_up(Settings(**given, on_walks=isinstance(sentences, Walks)), workers, callbacks, progress)
        side, corpus = as_side_info(side_info), as_corpus(sentences)
        if len(side) and corpus.n_tokens and (corpus.vocabulary.rows(side.items) < 0).all():
            listed, logged = side.items.examples(), corpus.vocabulary.examples()
            raise ValueError(f"no id in side_info, such as {listed}, is in sentences, which has {logged}")
        self._training_set: TrainingSet | None = TrainingSet(
            corpus, Catalogue.of(corpus, side), self.settings
        )
        self.settings = self._training_set.settings

    def _set_up(
        self, settings: Settings, workers: int | None, callbacks: Iterable[Any], progress: bool | None
    ) -> None:
        self.settings, self.workers, self.progress = settings, workers, progress
        self.callbacks = checked_callbacks(callbacks)
        self.losses = []
        self.keep_checkpoint = False  # for a caller who deletes it, once the model is safely saved
        self._training_set = None
        # While training runs, this is a function that takes a snapshot, in case a callback asks for one.
        self._state: Snapshot | Callable[[], Snapshot] | None = None

    @property
    def _snapshot(self) -> Snapshot:
        state = self._state
        if state is None:
            raise ValueError("the model is not trained yet: call train() first")
        if not isinstance(state, Snapshot):
            state = self._state = state()
        require_intact(state.vectors, trust_times=True)
        return state

    def __repr__(self) -> str:
        return "<EGES model, not trained yet>" if self._state is None else str(self.summary)

    def _repr_html_(self) -> str | None:
        from eges_c.report import summary_html

        return None if self._state is None else summary_html(self)

    def train(
        self,
        *,
        checkpoint: PathLike | None = None,
        checkpoint_every: float = defaults.CHECKPOINT_SECONDS,
        backend: TrainingBackend | None = None,
    ) -> Self:
        """Train, and return the model. A second call trains on from the current weights.

        With `checkpoint`, the run is saved there every `checkpoint_every` seconds, and resumes from there.
        """
        if (data := self._training_set) is None:
            raise ValueError("a loaded or updated model keeps no sentences: train on with update(sentences)")
        if self._state is not None:
            data = TrainingSet(data.corpus, self.catalogue, self.settings, self._snapshot.weights)
        self._fit(data, checkpoint, checkpoint_every, backend)
        return self

    def update(
        self,
        sentences: Sentences,
        side_info: Any = None,
        *,
        epochs: int | None = None,
        retire_after: int | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: float = defaults.CHECKPOINT_SECONDS,
    ) -> Self:
        """Train on from the current weights with a new log, and return the model.

        `retire_after=n` removes the items that were in no log and no side information of the last n updates.
        """
        snapshot = self._snapshot
        side, corpus = as_side_info(side_info, like=snapshot.catalogue.side), as_corpus(sentences)
        catalogue = snapshot.catalogue.with_log(corpus, side, self.settings.scoring.traffic_kept)
        if retire_after is not None:
            catalogue = catalogue.take(catalogue.idle < whole_number("retire_after", retire_after, 1))
        settings = self.settings if epochs is None else replace(self.settings, epochs=epochs)
        self._fit(TrainingSet(corpus, catalogue, settings, snapshot.weights), checkpoint, checkpoint_every)
        self._training_set = None
        return self

    def _fit(
        self, data: TrainingSet, path: PathLike | None, seconds: float, backend: TrainingBackend | None = None
    ) -> None:
        trainer, before = data.start(self.workers), (self._state, self.losses)
        checkpoint = None if path is None else Checkpoint(path, seconds, trainer)

        def snapshot() -> Snapshot:
            return Snapshot.build(trainer.weights, data.catalogue, self.workers)

        def on_event(event: str, position: Position) -> None:
            if self.callbacks:
                self._state, self.losses = snapshot, position.losses
                notify(self.callbacks, event, self)

        try:
            losses = run_epochs(trainer, on_event, self.progress, checkpoint, backend)
            self._state, self.losses = self._snapshot if self.callbacks else snapshot(), losses
        except BaseException:
            self._state, self.losses = before
            raise
        if checkpoint and not self.keep_checkpoint:
            checkpoint.path.unlink(missing_ok=True)

    def add_items(self, side_info: Any) -> list[Key]:
        """Serve new items, or old ones with new attributes. Return the ids that have no known value."""
        old = self._snapshot
        side = as_side_info(side_info, like=old.catalogue.side)
        self._state = new = Snapshot.build(old.weights, old.catalogue.with_items(side), self.workers)
        if unserved := side.items.keys(np.flatnonzero(new.items.rows(side.items) < 0)):
            message = f"{len(unserved):,} of the items have no known value and are not served: {unserved[:5]}"
            warnings.warn(message, stacklevel=2)
        return unserved

    def remove_items(self, keys: Keys) -> None:
        """Stop serving these items. If one is unknown, none is removed."""
        old = self._snapshot
        kept = np.ones(len(old.catalogue), np.bool_)
        kept[old.catalogue.items.known_rows(keys)] = False
        self._state = Snapshot.build(old.weights, old.catalogue.take(kept), self.workers)

    def export_neighbors(
        self,
        path: PathLike,
        topn: int = defaults.EXPORT_TOPN,
        *,
        by: str = defaults.EXPORT_BY,
        items: Keys | None = None,
        candidates: Keys | None = None,
        where: Mapping[str, Any] | None = None,
        same: str | Iterable[str] | None = None,
        different: str | Iterable[str] | None = None,
        method: str = defaults.EXPORT_METHOD,
        recall: float = defaults.EXPORT_RECALL,
        formulas: str = defaults.EXPORT_FORMULAS,
        force: bool = False,
        backend: neighbors.SearchBackend | None = None,
    ) -> neighbors.ExportReport:
        """Write each item's best neighbours as Parquet or CSV. docs/export.md describes every argument."""
        options = neighbors.ExportOptions(
            topn, by, items, candidates, where, same, different, method, recall, formulas, force
        )
        return neighbors.export(self._snapshot, path, options, self.workers, self.progress, backend)

    def export_vectors(self, path: PathLike, *, force: bool = False) -> None:
        """Write `wv` as Parquet, or in word2vec's text (.txt, .vec) or binary (.bin) format."""
        write_vectors(path, self.wv, force)

    def report(
        self, path: PathLike, *, color_by: str | None = None, titles: Any = None, evaluation: Any = None
    ) -> None:
        """Write one self-contained HTML page about the model. docs/report.md has the details."""
        from eges_c.report import write_report

        write_report(self, path, color_by=color_by, titles=titles, evaluation=evaluation)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically."""
        model_file.save(path, self._snapshot, self.settings, self.losses)

    @classmethod
    def load(cls, path: PathLike, mmap: bool = False) -> Self:
        """Open a saved model. With `mmap`, processes share its pages, and it opens at once."""
        snapshot, losses = model_file.load(path, bool(mmap))
        model = cls.__new__(cls)
        model._set_up(snapshot.weights.settings, None, (), None)
        model._state, model.losses = snapshot, losses
        return model
