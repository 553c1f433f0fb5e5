"""Share independent jobs among workers."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Any

from eges_c.distributed.pool import Crew, WorkerLost

QUEUED = 2  # jobs for each worker, so that none waits for the driver


def farm(crew: Crew, jobs: Iterable[Any]) -> Iterator[Any]:
    """Call the workers' object with each job, and yield the results in order, holding only a few."""
    pending, turns = iter(jobs), count()

    def start(job: Any) -> tuple[Any, Any]:
        return job, crew.call(next(turns) % len(crew), "__call__", job)

    running = deque(map(start, islice(pending, QUEUED * len(crew))))
    while running:
        try:
            [result] = crew.get([running[0][1]])
        except WorkerLost as lost:
            crew.mend(lost)
            running = deque(start(job) for job, _ in running)
            continue
        crew.setbacks = 0
        running.popleft()
        running.extend(map(start, islice(pending, 1)))
        yield result
