"""Let one job at a time work towards a file."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from eges_c._util.atomic import PathLike


@contextmanager
def claimed(path: PathLike, on_busy: Callable[[], None]) -> Iterator[None]:
    """Hold the claim on `path`. If another job has it, call `on_busy`, and wait unless that raises.

    The lock is on a file beside it, since saving replaces `path` itself. A killed job's lock ends with it.
    """
    target = Path(os.path.realpath(path))
    name = target.with_name(f".{target.name}.lock")
    while True:
        with name.open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_busy()
                fcntl.flock(lock, fcntl.LOCK_EX)
            if os.fstat(lock.fileno()).st_nlink:  # or else the last holder deleted it: take the next one
                try:
                    yield
                    return
                finally:
                    with suppress(OSError):
                        name.unlink()
