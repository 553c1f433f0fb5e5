from typing import Any

from eges_c.arrays import Floats, Rows

ROW_PADDING: int
PRIVATE_PLACES: int

class Bags:
    def __init__(self, weights: Any, members: Any) -> None: ...
    def aggregate(self, own: Rows, start: int, stop: int, out: Floats, norms: Floats) -> None: ...
    def attention(self, item: int, own: int) -> list[float]: ...

class Worker:
    def __init__(self, weights: Any, task: Any) -> None: ...
    def train(
        self, chunk: Any, start_rate: float, end_rate: float, seed: int, first_draw: int
    ) -> tuple[float, float]: ...
