from typing import Any

from numpy.typing import NDArray

from eges_c._util.arrays import Floats, Offsets, Rows

def id_keys(text: NDArray[Any], offsets: Offsets) -> NDArray[Any]: ...
def scatter(
    owners: Rows,
    items: Rows,
    moments: Offsets,
    amounts: Floats,
    cursors: Offsets,
    tokens: Rows,
    times: Offsets,
    weights: Floats,
) -> None: ...
def sort_by_time(offsets: Offsets, tokens: Rows, times: Offsets, weights: Floats) -> None: ...
def shuffle_ties(
    offsets: Offsets, tokens: Rows, times: Offsets, weights: Floats, keys: NDArray[Any]
) -> None: ...
def gather(values: NDArray[Any], offsets: Offsets, order: Offsets, target: NDArray[Any]) -> None: ...
