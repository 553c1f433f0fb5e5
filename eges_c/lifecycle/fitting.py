"""One training run, from a training set to the snapshot that it ends in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from eges_c._util.atomic import PathLike
from eges_c.data.provenance import Provenance
from eges_c.data.weights import Weights
from eges_c.errors import NothingToLearnError
from eges_c.lifecycle.ranker_fitting import start_from_counts
from eges_c.lifecycle.state import Preview
from eges_c.ranking.ranker import Ranker
from eges_c.ranking.snapshot import Snapshot
from eges_c.training.checkpoint import Checkpoint, Position
from eges_c.training.epochs import TrainingBackend, run_epochs
from eges_c.training.training_set import TrainingSet


@dataclass(frozen=True)
class Run:
    """How a run is carried out, which has no bearing on what it learns."""

    workers: int
    progress: bool | None
    callbacks: Sequence[Any]
    call_back: Callable[[str, Preview], None]
    checkpoint: PathLike | None
    checkpoint_every: float
    keep_checkpoint: bool
    backend: TrainingBackend | None = None

    @property
    def on_disk(self) -> bool:
        """A backend trains elsewhere, so the weights and the partners need not fit in memory here."""
        return self.backend is not None

    def fit(self, data: TrainingSet, provenance: Provenance, ranker: Callable[[], Ranker | None]) -> Snapshot:
        """`ranker` is called once the run is known to fit in memory."""
        trainer = data.start(self.workers, 2 * bool(self.callbacks), self.on_disk)
        provenance = replace(provenance, field_evidence=data.field_evidence)
        checkpoint = None
        if self.checkpoint is not None:
            checkpoint = Checkpoint(self.checkpoint, self.checkpoint_every, trainer)
        fitted = ranker()
        resumes = checkpoint is not None and checkpoint.path.exists()
        if not resumes and data.older is None and data.settings.starts_from_counts(data.corpus.n_tokens):
            start_from_counts(trainer.weights, fitted, self.workers)
        latest: tuple[int, Preview] | None = None

        def snapshot(weights: Weights, losses: Sequence[float]) -> Snapshot:
            return Snapshot.build(weights, data.catalogue, provenance, fitted, losses, self.workers)

        def on_event(event: str, position: Position) -> None:
            nonlocal latest
            if event == "on_train_end" and not position.total_loss:
                raise NothingToLearnError(
                    f"nothing was trained, since sample={data.settings.sample:g} left no pair of items: "
                    "raise sample, or keep every event with sample=0"
                )
            if any(hasattr(callback, event) for callback in self.callbacks):
                # A copy, because a query may outlast the callback, and training then goes on.
                if latest is None or latest[0] != position.step:
                    build = partial(snapshot, trainer.current_weights().copy(), tuple(position.losses))
                    latest = position.step, cache(build)
                self.call_back(event, latest[1])

        trained = snapshot(
            trainer.weights, run_epochs(trainer, on_event, self.progress, checkpoint, self.backend)
        )
        if checkpoint and not self.keep_checkpoint:
            checkpoint.path.unlink(missing_ok=True)
        return trained
