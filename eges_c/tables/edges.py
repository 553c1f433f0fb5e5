"""Read a graph's edges from a file or a table."""

from typing import Any

import numpy as np

from eges_c._util.arrays import Doubles, Rows
from eges_c.data import names
from eges_c.data.vocabulary import Vocabulary
from eges_c.tables.delimited import Dialect
from eges_c.tables.sources import read_table
from eges_c.tables.table import Encoder, Table, renumber

_ROLES = ("source", "target", "weight")


def read_edges(source: Any) -> tuple[Vocabulary, Rows, Rows, Doubles | None]:
    """Return the nodes, each edge's source and target among them, and the weights if there are any."""
    return read_table(source, Dialect(names.usual(*_ROLES), bare=True), _read)


def _find_columns(table: Table) -> list[int]:
    """Take columns by their usual names, and the others by position."""
    found = [names.candidates(table.names, role)[:1] for role in _ROLES]
    if found[0] and found[1]:
        return [at for role in found for at in role]
    others = [at for at, name in enumerate(table.names) if name and [at] != found[2]]
    if len(others) < 2 or (len(others) > 3 and not found[2]):
        raise ValueError(
            f"edges need the columns source, target and perhaps weight, by name or in that order, but "
            f"{table.label} has: {names.listing(table.names)}"
        )
    return others[:2] + (found[2] or others[2:])


def _read(table: Table) -> tuple[Vocabulary, Rows, Rows, Doubles | None]:
    source, target, *weight = _find_columns(table)
    encode = Encoder(all(map(table.is_number, (source, target))))
    numbers = [f"coalesce({table.numbers(at)}, 'nan')" for at in weight]
    ends = [(table.ids(at), encode) for at in (source, target)]
    sources, targets, *weights = table.collect(*ends, *((number, np.asarray) for number in numbers))
    codes, values = np.column_stack([sources, targets]), weights[0].astype(float) if weights else None
    if not codes.all():
        edge, end = np.argwhere(codes == 0)[0]
        raise ValueError(f"{table.where((source, target)[end], '')}: edge {edge + 1} has no {_ROLES[end]}")
    if values is not None and np.isnan(values).any():
        text = table.first(weight[0], f"isnan({numbers[0]})")
        raise ValueError(f"{table.where(weight[0], text)}: the weight {text!r:.80} is not a plain number")
    vocabulary = renumber(encode.vocabulary, codes.reshape(-1))
    return vocabulary, codes[:, 0].copy(), codes[:, 1].copy(), values
