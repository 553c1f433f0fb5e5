"""Read a table of each item's neighbours, such as an export or another system's."""

from typing import Any

import numpy as np

from eges_c._util.ragged import Ragged, offsets_of
from eges_c.data import names
from eges_c.data.vocabulary import Vocabulary
from eges_c.tables.delimited import Dialect
from eges_c.tables.sources import read_table
from eges_c.tables.table import Encoder, Table

COLUMNS = frozenset({"item", "neighbor", "neighbour", "rank", "score"})


def read_neighbors(source: Any) -> tuple[Vocabulary, Ragged]:
    """Return the table's ids, and for each its neighbours among them, best first."""
    return read_table(source, Dialect(COLUMNS), _read)


def _read(table: Table) -> tuple[Vocabulary, Ragged]:
    places = {names.fold(name).replace("neighbour", "neighbor"): at for at, name in enumerate(table.names)}
    order = "rank" if "rank" in places else "score"
    if not {"item", "neighbor", order} <= places.keys():
        raise ValueError(
            "a neighbour table needs the columns item, neighbor, and rank or score, "
            f"but {table.label} has: {names.listing(table.names)}"
        )
    encode, number = Encoder(), f"coalesce({table.numbers(places[order])}, 'nan')"
    ends = [(table.ids(places[name]), encode) for name in ("item", "neighbor")]
    items, neighbors, values = table.collect(*ends, (number, np.asarray))
    if len(bad := np.flatnonzero((items == 0) | (neighbors == 0) | np.isnan(values))):
        raise ValueError(
            f"row {bad[0] + 1:,} of {table.label} lacks its item, its neighbor, or a number as its {order}"
        )
    ids, best_first = encode.vocabulary, np.lexsort((values if order == "rank" else -values, items))
    return ids, Ragged(offsets_of(np.bincount(items, minlength=len(ids))), neighbors[best_first])
