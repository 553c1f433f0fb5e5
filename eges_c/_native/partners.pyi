from typing import Any

from eges_c._util.arrays import Floats, Offsets, Rows

class Counter:
    def __init__(
        self,
        items: Rows,
        steps: Rows,
        strengths: Floats,
        freshness: Floats,
        damping: Floats,
        window: int,
        reach: int,
    ) -> None: ...
    def merge(
        self, occurrences: Any, older: Any, fade: float, newer: Any, totals: Floats, first: int, stop: int
    ) -> None: ...

def copy_lists(table: Any, rows: Rows, renumbered: Rows, to: Any) -> int: ...
def step_direct(
    set_offsets: Offsets,
    members: Rows,
    offsets: Offsets,
    partners: Rows,
    weights: Floats,
    rates: Floats,
    state: Floats,
) -> None: ...
def read_direct(values: Any, weights: Floats) -> None: ...
def write_direct(values: Any, weights: Floats) -> None: ...
