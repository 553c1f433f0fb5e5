"""Share jobs among Python threads. The jobs call native loops that release the GIL."""

import _thread
import os
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

Job = TypeVar("Job")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
                    job = next(pending)
                work(worker, job)
        except StopIteration:
            pass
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
            _thread.start_new_thread(assist, (worker, running))
            assistants.append(running)
        drain(0)
    except BaseException as error:
        errors.append(error)
    for running in assistants:
        running.acquire()
    if errors:
        raise errors[0]
