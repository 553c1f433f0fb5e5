from eges_c._util.arrays import Doubles, Offsets, Rows

def count_agreement(
    offsets: Offsets,
    codes: Rows,
    field_starts: Offsets,
    one: Rows,
    other: Rows,
    shared: Doubles,
    pairs: Doubles,
) -> None: ...
