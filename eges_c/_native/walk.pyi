from typing import Any

from numpy.typing import NDArray

from eges_c._util.arrays import Offsets, Rows

def walk(
    adjacency: object, first: int, count: int, length: int, p: float, q: float, seed: int
) -> tuple[Rows, Offsets]: ...
def hash_edges(adjacency: object) -> NDArray[Any]: ...
