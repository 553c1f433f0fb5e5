"""Keep a model that was loaded and changed from being saved over another job's changes to the same file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from eges_c._util import storage
from eges_c._util.atomic import PathLike
from eges_c._util.file_lock import claimed
from eges_c.errors import OVERRIDE


class SourceFile:
    """The file that a model came from, as the model last saw it. Make it before reading the file."""

    def __init__(self, path: PathLike) -> None:
        self._path = _resolved(path)
        self._signature = storage.signature(self._path)

    @contextmanager
    def saving(self, path: PathLike, guarded: bool) -> Iterator[None]:
        if _resolved(path) != self._path:
            yield
            return
        with claimed(self._path, lambda: None) if guarded else nullcontext():
            if guarded and storage.signature(self._path) not in (self._signature, None):
                raise ValueError(
                    f"{path} was replaced after this model was loaded from it, and saving would undo that: "
                    f"load it again, and repeat the change. {OVERRIDE}"
                )
            yield
            self._signature = storage.signature(self._path)


def _resolved(path: PathLike) -> str:
    return os.path.realpath(Path(path).expanduser())
