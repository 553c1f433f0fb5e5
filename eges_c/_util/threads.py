"""Share jobs among Python threads. The jobs call native loops that release the GIL."""

import _thread
import math
import os
import threading
from collections.abc import Callable, Iterable
from functools import cache
from itertools import islice
from typing import TypeVar

Job = TypeVar("Job")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, math.ceil(_cpu_quota() or cores))


@cache
def _cpu_quota() -> float | None:
    import proclimits  # here, so that a run with no work for threads does not wait for it

    return proclimits.get_cpu_limit()


def run_jobs(work: Callable[[int, Job], object], jobs: Iterable[Job], workers: int) -> None:
    """Call `work(worker, job)` for every job. An error or Ctrl-C lets only the running jobs finish.

    The caller is worker 0, and no job outlives the call, so forking afterwards is safe.
    """
    pending, lock = iter(jobs), threading.Lock()
    errors: list[BaseException] = []

    def drain(worker: int) -> None:
        try:
            while not errors:
                with lock:
                    taken = list(islice(pending, 1))
                if not taken:
                    return
                work(worker, taken[0])
        except BaseException as error:
            errors.append(error)

    def assist(worker: int, running: threading.Lock) -> None:
        drain(worker)
        running.release()

    assistants = []
    try:
        for worker in range(1, workers):
            running = threading.Lock()
            running.acquire()
            # `Thread.start` waits for the thread, which takes as long as a search of 10,000 rows.
            try:
                _thread.start_new_thread(assist, (worker, running))
            except RuntimeError as error:
                raise OSError(
                    f"the system allows only {worker} of {workers} threads: lower workers, "
                    "or raise its limit on processes or memory"
                ) from error
            assistants.append(running)
        drain(0)
    except BaseException as error:
        errors.append(error)
    for running in assistants:
        running.acquire()
    if errors:
        raise errors[0]
