"""A worker pool in one process, to measure what merging does to quality without a cluster."""

from contextlib import nullcontext
from typing import Any

from eges_c.distributed.pool import WorkerLost
from eges_c.distributed.replica import Replica
from eges_c.distributed.rounds import Rounds
from eges_c.training.epochs import TrainingBackend


class Simulation:
    """A `WorkerPool` whose calls run at once, so that a handle is the value itself."""

    def __init__(self, held: list[Any]) -> None:
        self.held, self.failures = held, 0

    def __len__(self) -> int:
        return len(self.held)

    def call(self, worker: int, method: str, *arguments: Any, returns: int = 1) -> Any:
        return getattr(self.held[worker], method)(*arguments)

    def put(self, value: Any) -> Any:
        return value

    def get(self, handles: list[Any]) -> list[Any]:
        return handles

    def recover(self, loss: WorkerLost) -> None:
        raise loss


def simulated(
    num_workers: int, merges: int | None = None, replica: type[Replica] = Replica
) -> TrainingBackend:
    """Return a backend for `EGES.train` that gives the same bits as so many one-thread Ray workers."""
    return lambda trainer: nullcontext(
        Rounds(trainer, Simulation([replica(trainer, 1) for _ in range(num_workers)]), merges)
    )
