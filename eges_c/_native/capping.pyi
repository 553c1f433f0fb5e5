from eges_c._util.arrays import Floats, Offsets, Rows

def extend(
    rows: Rows,
    scores: Floats,
    lengths: Rows,
    longest: int,
    lists: Offsets,
    found: Rows,
    found_scores: Floats,
    offsets: Offsets,
    codes: Rows,
    caps: Rows,
) -> None: ...
