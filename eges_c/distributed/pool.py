"""What training and export need from a set of workers."""

from collections import deque
from collections.abc import Iterable, Iterator, Sized
from itertools import count, islice
from typing import Any, Protocol

QUEUED = 2  # jobs for each worker, so that none waits for the driver


class ClusterError(ConnectionError):
    """The cluster cannot be reached, has no room for the workers, or keeps losing them."""


class WorkerLost(Exception):
    """A worker died, or took a result with it."""


class WorkerPool(Sized, Protocol):
    """Workers that each hold one object, and take calls to it in order."""

    failures: int  # lost workers in a row; the caller resets it whenever its work advances
    threads: int  # of each worker

    def call(self, worker: int, method: str, *arguments: Any) -> Any:
        """Start a call, and return a handle to its result. Handles may be arguments."""

    def call_for_many(self, worker: int, method: str, *arguments: Any, returns: int) -> list[Any]:
        """Start a call that returns a tuple of this length, and return a handle to each part."""

    def get(self, handles: list[Any]) -> list[Any]:
        """Wait for the values, or raise `WorkerLost`."""

    def recover(self, loss: WorkerLost) -> None:
        """Replace the dead workers with new ones, or raise `ClusterError`."""


def ordered_map(pool: WorkerPool, jobs: Iterable[Any]) -> Iterator[Any]:
    """Call the workers' object with each job, and yield the results in order, holding only a few."""
    pending, turns = iter(jobs), count()

    def start(job: Any) -> tuple[Any, Any]:
        return job, pool.call(next(turns) % len(pool), "__call__", job)

    running = deque(map(start, islice(pending, QUEUED * len(pool))))
    while running:
        try:
            [result] = pool.get([running[0][1]])
        except WorkerLost as lost:
            pool.recover(lost)
            running = deque(start(job) for job, _ in running)
            continue
        pool.failures = 0
        running.popleft()
        running.extend(map(start, islice(pending, 1)))
        yield result
