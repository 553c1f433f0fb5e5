"""A worker pool in one process, to measure what merging does to quality without a cluster."""

from copy import deepcopy
from typing import Any

from eges_c.distributed.pace import Pace
from eges_c.distributed.pool import WorkerLost
from eges_c.distributed.rounds import Rounds
from eges_c.distributed.worker import Worker
from eges_c.distributed.working_set import Planner
from eges_c.training.epochs import TrainingBackend


class Simulation:
    """A `WorkerPool` whose calls run at once, so that a handle is a copy of the value itself."""

    def __init__(self, held: list[Any]) -> None:
        self.held, self.failures, self.threads = held, 0, 1

    def __len__(self) -> int:
        return len(self.held)

    def call(self, worker: int, method: str, *arguments: Any) -> Any:
        return deepcopy(getattr(self.held[worker], method)(*arguments))

    def call_for_many(self, worker: int, method: str, *arguments: Any, returns: int) -> list[Any]:
        return list(self.call(worker, method, *arguments))

    def get(self, handles: list[Any]) -> list[Any]:
        return handles

    def recover(self, loss: WorkerLost) -> None:
        raise loss


def simulated(num_workers: int, merges: int | None = None, worker: type[Worker] = Worker) -> TrainingBackend:
    """Return a backend for `EGES.train` that gives the same bits as so many one-thread Ray workers."""

    def backend(trainer):
        planner = Planner(trainer, Pace.of(trainer, num_workers, merges))
        return Rounds(trainer, planner, Simulation([worker(planner, 1) for _ in range(num_workers)]))

    return backend
