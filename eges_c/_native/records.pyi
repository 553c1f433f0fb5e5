from typing import Any

from numpy.typing import NDArray

from eges_c._util.arrays import Floats, Offsets

def read_text(data: bytes, out: Floats, line: int) -> tuple[bytearray, int, int]: ...
def read_binary(data: bytes, out: Floats) -> tuple[bytearray, int]: ...
def write(
    prefix: bytes, text: NDArray[Any], offsets: Offsets, vectors: Floats, binary: bool
) -> memoryview: ...
