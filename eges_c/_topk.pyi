import numpy as np
from numpy.typing import NDArray

from eges_c.arrays import Floats, Offsets, Rows

TILE_ROWS: int
PANEL_QUERIES: int
SCREENS: int

class Catalogue:
    def __init__(
        self,
        vectors: Floats,
        scale: Floats | None,
        bias: Floats | None,
        normalize: bool,
        allowed: Rows | None,
    ) -> None: ...
    def tabulate(
        self, queries: Floats, start: int, stop: int, scores: Floats, log_sums: Floats | None
    ) -> None: ...

class Lists:
    def __init__(self, first: int, count: int, k: int, excluded: tuple[Offsets, Rows] | None) -> None: ...
    def scan(self, catalogue: Catalogue, queries: Floats, start: int, stop: int) -> None: ...
    def screen(self, catalogue: Catalogue, queries: Floats, start: int, stop: int) -> None: ...
    def mix(
        self,
        scores: Floats,
        log_sums: Floats,
        weights: Floats,
        groups: Offsets,
        allowed: NDArray[np.uint8] | None,
    ) -> None: ...
    def drain(self, parts: list[Lists], rows: Rows, scores: Floats) -> None: ...
