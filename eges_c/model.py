"""`EGES`: the model as users meet it. Its queries are those of `Recommender`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

from eges_c import defaults
from eges_c._util import storage
from eges_c._util.atomic import PathLike
from eges_c._util.checks import one_of, real_number
from eges_c._util.checksums import require_intact
from eges_c.data.corpus import Corpus
from eges_c.data.provenance import Provenance
from eges_c.data.sentences import Sentences, as_corpus
from eges_c.data.vocabulary import Key, Keys
from eges_c.export import neighbors, users
from eges_c.export.list_file import ListFile
from eges_c.export.writers import write_vector_columns, write_vectors
from eges_c.graph.origin import origin_of
from eges_c.graph.walks import Walks
from eges_c.lifecycle import changes, inputs
from eges_c.lifecycle.fitting import Run
from eges_c.lifecycle.ranker_fitting import first_ranker
from eges_c.lifecycle.rereading import read_log
from eges_c.lifecycle.source_file import SourceFile
from eges_c.lifecycle.state import ModelState, Preview
from eges_c.ranking import model_file
from eges_c.ranking.lists import WAYS, Lister
from eges_c.ranking.recommender import Recommender
from eges_c.ranking.rules import RuleOptions, Rules, indexed_rules
from eges_c.ranking.snapshot import Snapshot
from eges_c.settings import Settings
from eges_c.tables.side_info import as_side_info
from eges_c.training.epochs import TrainingBackend, checked_callbacks, notify
from eges_c.training.training_set import TrainingSet

if TYPE_CHECKING:
    from eges_c.evaluation import Evaluation


class EGES(Recommender):
    """Item vectors from sequences of ids and, optionally, each item's attributes.

    >>> model = EGES(sentences, side_info).train()
    >>> model.recommend(["sku-1", "sku-2"])

    The constructor checks and encodes its input. docs/reference.md describes every argument.
    """

    last_check: "Evaluation | None" = None  # how the model did on the last update's log, before absorbing it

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
        ranking: str = Settings.ranking,
        seed: int = Settings.seed,
        workers: int | None = None,
        callbacks: Iterable[Any] = (),
        progress: bool | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in Settings.__dataclass_fields__}
        self._set_up(Settings(**given, on_walks=isinstance(sentences, Walks)), workers, callbacks, progress)
        side, corpus = as_side_info(side_info), as_corpus(sentences)
        data = changes.first_training_set(corpus, side, self.settings)
        self._training_set: TrainingSet | None = data
        self._origin, self.settings = origin_of(corpus, side), data.settings

    def _set_up(
        self, settings: Settings, workers: int | None, callbacks: Iterable[Any], progress: bool | None
    ) -> None:
        self.settings, self.workers, self.progress = settings, workers, progress
        self.callbacks = checked_callbacks(callbacks)
        self.keep_checkpoint = False  # for a caller who deletes it, once the model is safely saved
        self._training_set = None
        self._origin = Provenance()  # of the training set
        self._state = ModelState()

    @property
    def _snapshot(self) -> Snapshot:
        if (snapshot := self._state.current()) is None:
            raise ValueError("the model is not trained yet: call train() first")
        require_intact(snapshot.vectors, snapshot.weights.table, trust_times=True)
        return snapshot

    def _later_log(self, source: Any) -> Corpus:
        return read_log(source, self.provenance, force=False)

    @property
    def losses(self) -> list[float]:
        """The last run's mean loss, by epoch."""
        snapshot = self._state.current()
        return [] if snapshot is None else list(snapshot.losses)

    def __repr__(self) -> str:
        return "<EGES model, not trained yet>" if self._state.current() is None else str(self.summary)

    def _repr_html_(self) -> str | None:
        from eges_c.report import summary_html

        return None if self._state.current() is None else summary_html(self)

    def __getstate__(self) -> dict[str, Any]:
        """A trained model travels as `save` would write it: without its sentences and its callbacks."""
        if (snapshot := self._state.current()) is None:
            return vars(self) | {"_state": None}
        require_intact(snapshot.vectors, snapshot.weights.table)
        saved = storage.VERSION, *model_file.contents(snapshot, self.settings)
        return vars(self) | {"_state": saved, "_training_set": None, "_origin": Provenance(), "callbacks": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = state["_state"]
        vars(self).update(state, _state=ModelState(saved and model_file.from_contents("the pickle", *saved)))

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
        with self._state.turn():
            if (data := self._training_set) is None:
                raise ValueError(
                    "a loaded, copied or updated model keeps no sentences: "
                    "train on with update(sentences), and force=True if it has seen them"
                )
            if old := self._state.served:
                data = TrainingSet(data.corpus, old.catalogue, self.settings, old.weights)
            run = self._run(checkpoint, checkpoint_every, backend)
            if old:
                self._state.served = run.fit(data, old.provenance, lambda: old.ranker)
            else:
                ranker = partial(first_ranker, data, self.workers, run.on_disk)
                self._state.served = run.fit(data, self._origin, ranker)
        return self

    def update(
        self,
        sentences: Any,
        side_info: Any = None,
        *,
        epochs: int | None = None,
        retire: Keys = (),
        restore: Keys = (),
        retire_after: int | None = None,
        min_ratio: float | None = None,
        force: bool = False,
        checkpoint: PathLike | None = None,
        checkpoint_every: float = defaults.CHECKPOINT_SECONDS,
    ) -> Self:
        """Train on from the current weights with a new log, and return the model. See docs/nightly.md.

        A path or a table is read as the first one was. Events that the model has absorbed are skipped.

        Args:
            retire, restore: Ids to remove for good, and retired ids that may come back.
            retire_after: Remove the items that were in no log and no side information of so many updates.
            min_ratio: Raise GateError if the model's hit rate on the new log, as `last_check` would show it,
                is below so many times the best baseline's.
            force: Override `min_ratio` and the guards, and absorb a known log again.
        """
        from eges_c.lifecycle import gate  # which imports SciPy

        if min_ratio is not None:
            real_number("min_ratio", min_ratio, 0)
        settings = self.settings if epochs is None else replace(self.settings, epochs=epochs)
        with self._state.turn():
            old = self._snapshot
            update = inputs.read_update(old, sentences, side_info, retire, restore, retire_after, force)
            check = gate.checked(self, old, update.unseen, None if force else min_ratio)
            self._state.served = update.applied(old, settings, self._run(checkpoint, checkpoint_every))
            self._training_set, self.last_check = None, check
        return self

    def _run(
        self, checkpoint: PathLike | None, seconds: float, backend: TrainingBackend | None = None
    ) -> Run:
        def call_back(event: str, preview: Preview) -> None:
            with self._state.calling_back(preview):
                notify(self.callbacks, event, self)

        return Run(
            self.workers,
            self.progress,
            self.callbacks,
            call_back,
            checkpoint,
            seconds,
            self.keep_checkpoint,
            backend,
        )

    def add_items(self, side_info: Any, *, force: bool = False) -> list[Key]:
        """Serve new or retired items, or change some attributes. Return the ids that have no known value."""
        with self._state.turn():
            side = inputs.later_side(self._snapshot, side_info, force)
            self._state.served, unserved = changes.with_items(self._snapshot, side, self.workers)
        return unserved

    def remove_items(self, keys: Keys) -> None:
        """Retire these items, until `add_items` brings them back. If one is unknown, none is removed."""
        with self._state.turn():
            self._state.served = changes.without_items(self._snapshot, keys, self.workers)

    def export_neighbors(
        self,
        path: PathLike,
        topn: int = defaults.EXPORT_TOPN,
        *,
        by: str = defaults.EXPORT_BY,
        items: Keys | None = None,
        rules: Rules | None = None,
        method: str = defaults.EXPORT_METHOD,
        recall: float = defaults.EXPORT_RECALL,
        formulas: str = defaults.EXPORT_FORMULAS,
        force: bool = False,
        backend: neighbors.SearchBackend | None = None,
        **options: Unpack[RuleOptions],
    ) -> neighbors.ExportReport:
        """Write each item's best neighbours as Parquet or CSV. docs/export.md describes every argument."""
        by = "next" if by == "recommend" else one_of("by", by, ("recommend", *WAYS, "similarity"))
        snapshot, request = self._snapshot, neighbors.ExportOptions(items, method, recall)
        lister = Lister(snapshot, by, topn, indexed_rules(snapshot, rules, options), True, self.workers)
        file = ListFile(lister, path, formulas, force, self.progress)
        return neighbors.export(file, request, self.workers, backend)

    def export_users(
        self,
        sessions: Any,
        path: PathLike,
        topn: int = defaults.TOPN,
        *,
        by: str = defaults.BY,
        exclude_seen: bool = True,
        rules: Rules | None = None,
        formulas: str = defaults.EXPORT_FORMULAS,
        force: bool = False,
        **options: Unpack[RuleOptions],
    ) -> users.UsersReport:
        """Write `recommend_users` as Parquet or CSV. docs/export.md describes every argument."""
        lister = self._lister("next" if by == "recommend" else by, topn, exclude_seen, rules, options)
        file = ListFile(lister, path, formulas, force, self.progress)
        log = read_log(sessions, self.provenance, force)
        return users.export(file, *self._users_log(log)) if log.n_tokens else users.export_nobody(file)

    def export_vectors(self, path: PathLike, *, by: str = "similarity", force: bool = False) -> None:
        """Write `wv` as Parquet, or in word2vec's text (.txt, .vec) or binary (.bin) format.

        With by="recommend", write `item_vectors` and `query_vectors`, as the columns vector and query.
        """
        fixed = self._serving(self._snapshot)  # an update in another thread must not mix two states
        if one_of("by", by, ("similarity", "recommend")) == "similarity":
            write_vectors(path, fixed.wv, force)
        else:
            write_vector_columns(path, fixed.wv, force, vector=fixed.item_vectors, query=fixed.query_vectors)

    def report(
        self, path: PathLike, *, color_by: str | None = None, titles: Any = None, evaluation: Any = None
    ) -> None:
        """Write one self-contained HTML page about the model. docs/report.md has the details."""
        from eges_c.report import write_report

        write_report(self, path, color_by=color_by, titles=titles, evaluation=evaluation)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the model to one file, atomically. `force` overwrites another job's changes to it."""
        with self._state.saving(path, force):
            model_file.save(path, self._snapshot, self.settings)

    @classmethod
    def load(cls, path: PathLike, mmap: bool = False) -> Self:
        """Open a saved model. With `mmap`, processes share its pages, and it opens at once."""
        source = SourceFile(path)
        model = cls._serving(model_file.load(path, bool(mmap)))
        model._state.source = source
        return model

    @classmethod
    def _serving(cls, snapshot: Snapshot) -> Self:
        model = cls.__new__(cls)
        model._set_up(snapshot.weights.settings, None, (), None)
        model._state.served = snapshot
        return model
