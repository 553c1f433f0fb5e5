"""The snapshot that a model serves, and whose turn it is to replace it. Readers take no lock."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from eges_c._util.atomic import PathLike
from eges_c.lifecycle.source_file import SourceFile
from eges_c.ranking.snapshot import Snapshot

Preview = Callable[[], Snapshot]  # the model as a run has trained it so far, built only if somebody asks
PATIENCE = 10.0  # seconds that a writer waits for one callback, which may in turn be waiting for that writer


class ModelState:
    def __init__(self, served: Snapshot | None = None) -> None:
        self.served = served  # only the writer whose turn it is sets this
        self.source: SourceFile | None = None
        self.has_changed = False  # or tried to, since it was loaded
        self._preview: Preview | None = None
        self._callback: object | None = None  # stands for the one that is running
        self._locks: dict[int, threading.Lock] = {}  # by process, since a fork may copy a held lock
        self._thread = threading.local()

    @property
    def _is_writer(self) -> bool:
        return getattr(self._thread, "writes", False)

    def current(self) -> Snapshot | None:
        """A run's callbacks see its progress. Other threads do so only if there is nothing else to serve."""
        preview, served = self._preview, self.served
        return preview() if preview and (served is None or self._is_writer) else served

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait for other writers. A change reads `served` and replaces it within one turn."""
        refusal = "a callback cannot change the model that is being trained: do it when the run has ended"
        if self._is_writer:
            raise RuntimeError(refusal)
        lock, callback = self._locks.setdefault(os.getpid(), threading.Lock()), self._callback
        while not lock.acquire(timeout=PATIENCE):
            if callback is not None and callback is self._callback:
                raise RuntimeError(refusal)
            callback = self._callback
        try:
            self._thread.writes = self.has_changed = True
            yield
        finally:
            self._thread.writes, self._preview = False, None
            lock.release()

    def saving(self, path: PathLike, force: bool) -> AbstractContextManager[None]:
        """A model without changes of its own may replace any file, which is how one goes back a day."""
        return self.source.saving(path, self.has_changed and not force) if self.source else nullcontext()

    @contextmanager
    def calling_back(self, preview: Preview) -> Iterator[None]:
        self._preview, self._callback = preview, object()
        try:
            yield
        finally:
            self._callback = None
