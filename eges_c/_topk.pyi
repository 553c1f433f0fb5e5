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
    def tabulate(self, queries: Floats, start: int, stop: int, scores: Floats) -> None: ...

class Lists:
    def __init__(self, first: int, count: int, k: int, excluded: tuple[Offsets, Rows] | None) -> None: ...
    def scan(self, catalogue: Catalogue, queries: Floats, start: int, stop: int) -> None: ...
    def screen(self, catalogue: Catalogue, queries: Floats, start: int, stop: int) -> None: ...
    def mix(
        self, catalogue: Catalogue, queries: Floats, shifts: Floats, groups: Offsets, start: int, stop: int
    ) -> None: ...
    def drain(self, parts: list[Lists], rows: Rows, scores: Floats) -> None: ...
