"""Turn each form that edges come in into arrays."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eges_c._util.arrays import Doubles, Rows
from eges_c.data.files import is_path, is_table
from eges_c.data.vocabulary import Key, Vocabulary, as_list
from eges_c.graph.adjacency import Edges
from eges_c.tables.edges import read_edges

EXPECTED = "edges are (source, target) or (source, target, weight) rows, a table or a file"


def as_edges(edges: Any) -> tuple[Vocabulary, Edges]:
    """Return the nodes, and the edges between their rows. Weights are finite and not negative."""
    if is_path(edges) or is_table(edges):
        vocabulary, sources, targets, weights = read_edges(edges)
    else:
        numeric = isinstance(edges, np.ndarray) and edges.dtype.kind in "iuf"
        vocabulary, ends, weights = _from_array(edges) if numeric else _from_rows(edges)
        sources, targets = ends[0::2], ends[1::2]
    if weights is not None and not (valid := (weights >= 0) & (weights < np.inf)).all():
        edge = np.argmin(valid)
        raise ValueError(
            f"the edge from {vocabulary[sources[edge]]!r} to {vocabulary[targets[edge]]!r} has the weight "
            f"{weights[edge]}: weights must be finite and not negative"
        )
    return vocabulary, (sources, targets, weights)


def _from_array(edges: NDArray[Any]) -> tuple[Vocabulary, Rows, Doubles | None]:
    if edges.ndim != 2 or edges.shape[1] not in (2, 3):
        raise ValueError(f"{EXPECTED}, not an array of shape {edges.shape}")
    ends = np.asarray(edges)[:, :2].reshape(-1)
    if ends.dtype.kind == "f":  # fractional weights make the whole array float
        exact = (ends == np.rint(ends)) & (np.abs(ends) < 2 ** (np.finfo(ends.dtype).nmant + 1))
        if not exact.all():
            raise ValueError(f"the id {ends[np.argmin(exact)]} is no integer that {ends.dtype} holds exactly")
        ends = ends.astype(np.int64)
    return *Vocabulary.encode(ends), np.asarray(edges[:, 2], np.float64) if edges.shape[1] == 3 else None


def _from_rows(edges: Any) -> tuple[Vocabulary, Rows, Doubles]:
    if isinstance(edges, dict) or not isinstance(edges, Iterable):
        raise TypeError(f"{EXPECTED}, not {type(edges).__name__}")
    weights = array("d")

    def ends() -> Iterator[Key]:
        for row in edges:
            if type(row) is not tuple and type(row) is not list:
                if isinstance(row, str | bytes | Mapping | Set) or not isinstance(row, Iterable):
                    raise TypeError(f"{EXPECTED}, but one row is {row!r:.80}")
                row = as_list(row)
            if not 2 <= len(row) <= 3:
                raise ValueError(f"{EXPECTED}, but one row is {row!r:.80}")
            try:
                weights.append(float(row[2]) if len(row) == 3 else 1)
            except (TypeError, ValueError, OverflowError):
                raise ValueError(f"the weight of the edge {row!r:.80} is not a number") from None
            yield row[0]
            yield row[1]

    return *Vocabulary.encode(ends()), np.frombuffer(weights)
