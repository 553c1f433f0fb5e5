from eges_c._util.arrays import Floats, Offsets, Rows

STRIP_ROWS: int
PANEL_QUERIES: int
SCREENS: int

class Candidates:
    def __init__(
        self,
        vectors: Floats,
        scale: Floats | None,
        bias: Floats | None,
        normalize: bool,
        allowed: Rows | None,
    ) -> None: ...
    def tabulate(self, queries: Floats, start: int, stop: int, scores: Floats) -> None: ...

class TopLists:
    def __init__(self, first: int, count: int, k: int, excluded: tuple[Offsets, Rows] | None) -> None: ...
    def scan(self, candidates: Candidates, queries: Floats, start: int, stop: int) -> None: ...
    def screen(self, candidates: Candidates, queries: Floats, start: int, stop: int) -> None: ...
    def mix(
        self, candidates: Candidates, queries: Floats, shifts: Floats, groups: Offsets, start: int, stop: int
    ) -> None: ...
    def drain(self, parts: list[TopLists], rows: Rows, scores: Floats) -> None: ...
