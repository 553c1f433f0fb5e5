"""Take a trainer through its epochs, with losses, callbacks, a progress bar and checkpoints."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from eges_c._util.progress import progress_bar
from eges_c.training.checkpoint import Checkpoint, Position
from eges_c.training.trainer import Trainer

EVENTS = ("on_train_begin", "on_epoch_begin", "on_epoch_end", "on_train_end")
BAR = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"

# Takes steps of a run, and returns their summed loss and pair weight.
# One that trains elsewhere sets `Trainer.collect`.
Runner = Callable[[Iterable[int]], tuple[float, float]]
TrainingBackend = Callable[[Trainer], AbstractContextManager[Runner]]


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
    on_event: Callable[[str, Position], None],
    progress: bool | None = False,
    checkpoint: Checkpoint | None = None,
    backend: TrainingBackend | None = None,
) -> list[float]:
    """Train, report each of `EVENTS` as it happens, and return each epoch's mean loss."""
    position = checkpoint.restore() if checkpoint else Position()

    def steps_until(stop: int) -> Iterator[int]:
        while position.step < stop:
            position.step += 1
            yield position.step - 1
            bar.update()
            if checkpoint and checkpoint.due:
                return

    def finish_epoch(run: Runner, stop: int) -> None:
        while position.step < stop:
            loss, mass = run(steps_until(stop))
            position.loss += loss
            position.mass += mass
            position.total_loss += loss
            if checkpoint and checkpoint.due:
                checkpoint.save(position)
        # Subsampling may leave an epoch of a tiny corpus no pair. It then takes the nearest measured loss.
        earlier = position.losses or [0.0]
        loss = position.loss / position.mass if position.mass else earlier[-1]
        position.losses = [*(measured or loss for measured in position.losses), loss]
        position.loss = position.mass = 0

    with backend(trainer) if backend else nullcontext(trainer.run) as run:
        on_event("on_train_begin", position)
        with progress_bar(
            progress, trainer.n_steps, "training", initial=position.step, bar_format=BAR
        ) as bar:
            for epoch in range(len(position.losses) + 1, trainer.epochs + 1):
                on_event("on_epoch_begin", position)
                finish_epoch(run, epoch * trainer.n_chunks)
                bar.set_postfix_str(f"epoch {epoch}/{trainer.epochs}, loss {position.losses[-1]:.3f}", False)
                on_event("on_epoch_end", position)
        trainer.current_weights()  # while the backend still has them
        on_event("on_train_end", position)
    return position.losses
