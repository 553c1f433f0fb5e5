"""An array of unknown length that moves to a temporary file when it grows large."""

import tempfile
from typing import IO, Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

SPILL_BYTES = 1 << 29


class Spool:
    """Append within a `with` block, and call `array` before it ends. The file has no name, so never stays."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = np.dtype(dtype)
        self._pending = bytearray()  # grows by realloc, which remaps large blocks without copying them
        self._file: IO[bytes] | None = None
        self.size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()

    def append(self, values: NDArray[Any]) -> None:
        self._pending += np.ascontiguousarray(values, self._dtype).data
        self.size += len(values)
        if self._file or len(self._pending) > SPILL_BYTES:
            self._spill()

    def _spill(self) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            while self._pending:
                del self._pending[: self._file.write(self._pending)]
        except OSError as error:
            message = (
                f"{error.strerror}: a large corpus is kept in {tempfile.gettempdir()}, at 4 bytes a token. "
                "Set TMPDIR to a folder with more room"
            )
            raise OSError(error.errno, message) from error

    def array(self) -> NDArray[Any]:
        return np.memmap(self._file, self._dtype) if self._file else np.frombuffer(self._pending, self._dtype)
