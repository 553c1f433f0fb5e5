from collections.abc import Iterable

from eges_c._util.arrays import Floats, Offsets, Rows

def best_agreeing(
    tables: Iterable[tuple[Rows, Floats]],
    items: Rows,
    k: int,
    offsets: Offsets,
    codes: Rows,
    fields: Rows,
    n_same: int,
) -> tuple[Rows, Floats]: ...
