"""Take a trainer through its epochs, with losses, callbacks, a progress bar and checkpoints."""

import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from eges_c import storage
from eges_c.atomic import PathLike, check_writable
from eges_c.corpus import digest
from eges_c.progress import progress_bar
from eges_c.settings import real_number
from eges_c.trainer import Trainer

EVENTS = ("on_train_begin", "on_epoch_begin", "on_epoch_end", "on_train_end")
BAR = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"

# Takes steps of a run, and returns their summed loss and pair weight with the weights up to date.
Runner = Callable[[Iterable[int]], tuple[float, float]]


@dataclass
class Position:
    """How far a run has come. `loss` and `mass` are sums over the unfinished epoch."""

    step: int = 0
    loss: float = 0.0
    mass: float = 0.0
    losses: list[float] = field(default_factory=list)


class Checkpoint:
    """A run's weights and position in a file, saved every so many seconds."""

    KIND = "checkpoint"

    def __init__(self, path: PathLike, seconds: float, trainer: Trainer) -> None:
        check_writable(path)
        self.path, self.trainer = Path(path).expanduser(), trainer
        self.seconds = real_number("checkpoint_every", seconds, 0)
        self.due = time.monotonic() + self.seconds
        weights = trainer.weights
        # The starting weights stand for the model that an update continues.
        start = weights.table[:: len(weights.table) // 4096 + 1].ravel()
        self.identity = {
            **asdict(trainer.settings),
            "sentences": trainer.corpus.fingerprint(),
            "side information": digest(weights.items, *weights.side.to_arrays()[1].values()),
            "starting weights": digest(weights.items, start, trainer.task.accept),
        }

    def restore(self, position: Position) -> None:
        if not self.path.exists():
            return
        meta, arrays = storage.read(self.path, self.KIND)
        if changed := [
            k for k, v in json.loads(json.dumps(self.identity)).items() if meta["run"].get(k) != v
        ]:
            raise ValueError(
                f"the checkpoint {self.path} is from a run with other {changed[0]}: "
                "repeat that run's input and settings, or delete the file to start again"
            )
        self.trainer.weights.table[:] = arrays["table"]
        position.step, position.loss, position.mass, position.losses[:] = meta["position"].values()

    def save(self, position: Position) -> None:
        meta = {"run": self.identity, "position": asdict(position)}
        storage.write(self.path, self.KIND, meta, {"table": self.trainer.weights.table})
        self.due = time.monotonic() + self.seconds


def checked_callbacks(callbacks: Iterable[Any] | None) -> list[Any]:
    if callbacks is not None and not isinstance(callbacks, Iterable):
        raise TypeError(f"callbacks must be a list, not {callbacks!r}")
    listed = list(callbacks or ())
    for callback in listed:
        if isinstance(callback, type) or not any(hasattr(callback, event) for event in EVENTS):
            raise TypeError(f"a callback is an object with one of {', '.join(EVENTS)}, unlike {callback!r}")
    return listed


def notify(callbacks: Sequence[Any], event: str, model: object) -> None:
    for callback in callbacks:
        if hasattr(callback, event):
            getattr(callback, event)(model)


def run_epochs(
    trainer: Trainer,
    position: Position,
    progress: bool | None = None,
    checkpoint: Checkpoint | None = None,
    runner: Runner | None = None,
) -> Iterator[str]:
    """Train, and yield the name of each callback event as it happens."""

    def steps_until(stop: int) -> Iterator[int]:
        while position.step < stop:
            position.step += 1
            yield position.step - 1
            bar.update()
            if checkpoint and time.monotonic() >= checkpoint.due:
                return

    yield "on_train_begin"
    with progress_bar(progress, trainer.n_steps, "training", initial=position.step, bar_format=BAR) as bar:
        for epoch in range(len(position.losses), trainer.epochs):
            yield "on_epoch_begin"
            while position.step < (stop := (epoch + 1) * trainer.n_chunks):
                loss, mass = (runner or trainer.run)(steps_until(stop))
                position.loss += loss
                position.mass += mass
                if checkpoint and time.monotonic() >= checkpoint.due:
                    checkpoint.save(position)
            position.losses.append(position.loss / position.mass if position.mass else math.nan)
            position.loss = position.mass = 0
            bar.set_postfix_str(f"epoch {epoch + 1}/{trainer.epochs}, loss {position.losses[-1]:.3f}", False)
            yield "on_epoch_end"
    yield "on_train_end"
