"""Weighted edges in CSR form, built a block at a time to keep memory near the result's size."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eges_c._native.alias import build_alias
from eges_c._native.tokens import claim_places
from eges_c._native.walk import hash_edges
from eges_c._util.arrays import Doubles, Mask, Offsets, Rows
from eges_c._util.lazy import lazy
from eges_c._util.ragged import owners_of, runs

Edges = tuple[Rows, Rows, Doubles | None]  # sources, targets, and weights unless all are 1
BLOCK = 1 << 18
CHOICE = np.dtype([("accept", np.float32), ("target", np.int32), ("alias", np.int32)])


class Adjacency:
    """Node v has the distinct, ascending `targets[offsets[v]:offsets[v + 1]]`, with positive `weights`.

    `totals` is the weight that leaves each node.
    """

    def __init__(self, n_nodes: int, blocks: Callable[[], Iterator[Edges]]) -> None:
        """Read the blocks twice, and add up the weights of repeated edges."""
        self.offsets: Offsets = np.zeros(n_nodes + 1, np.int64)
        for sources, _, _ in blocks():
            np.add.at(self.offsets[1:], sources, 1)
        np.cumsum(self.offsets, out=self.offsets)
        self.targets: Rows = np.empty(self.offsets[-1], np.int32)
        self.weights: Doubles = np.empty(self.offsets[-1])
        self.totals: Doubles = np.zeros(n_nodes)
        cursors, weighted = self.offsets.copy(), False
        for sources, targets, weights in blocks():
            places = claim_places(sources, cursors)
            self.targets[places] = targets
            if weights is not None:
                self.weights[places], weighted = weights, True
        with np.errstate(over="ignore"):
            self._merge_repeats(weighted)
        if not np.isfinite(self.totals).all():
            raise ValueError("the edges' weights are too large to add up: scale them down")

    def _runs(self) -> Iterator[tuple[slice, slice, Offsets]]:
        """Yield runs of nodes, the span of their edges, and the source of each of those."""
        for nodes in runs(self.offsets, BLOCK):
            bounds = self.offsets[nodes.start : nodes.stop + 1]
            sources = owners_of(bounds).astype(np.int64) + nodes.start
            yield nodes, slice(bounds[0], bounds[-1]), sources

    def _merge_repeats(self, weighted: bool) -> None:
        offsets, size = np.zeros_like(self.offsets), 0
        for _, edges, sources in self._runs():
            keys = sources << 32 | self.targets[edges]
            if weighted:
                order = np.argsort(keys)
                keys = keys[order]
            else:
                keys.sort()
            starts = np.flatnonzero(np.diff(keys, prepend=-1))
            merged = slice(size, size := size + len(starts))
            if weighted:
                self.weights[merged] = np.add.reduceat(self.weights[edges][order], starts)
            else:
                self.weights[merged] = np.diff(starts, append=len(keys))
            self.targets[merged], sources = keys[starts] & 0xFFFFFFFF, sources[starts]
            np.add.at(offsets[1:], sources, 1)
            np.add.at(self.totals, sources, self.weights[merged])
        self.offsets = np.cumsum(offsets)
        self.targets.resize(size, refcheck=False)
        self.weights.resize(size, refcheck=False)

    @lazy
    def choices(self) -> NDArray[Any]:
        """Each node's alias table, or nothing where all weights are equal."""
        if not len(self.weights) or self.weights.min() == self.weights.max():
            return np.empty(0, CHOICE)
        choices = np.empty(len(self.targets), CHOICE)
        for nodes, edges, sources in self._runs():
            bounds = self.offsets[nodes.start : nodes.stop + 1]
            choices["accept"][edges], alias = build_alias(self.weights[edges], bounds - edges.start)
            choices["target"][edges] = self.targets[edges]
            choices["alias"][edges] = self.targets[self.offsets[sources] + alias]
        return choices

    @lazy
    def slots(self) -> NDArray[Any]:
        """Each node's edges by their targets, for node2vec."""
        return hash_edges(self)

    def incoming(self) -> Doubles:
        """Return the weight that reaches each node."""
        totals = np.zeros_like(self.totals)
        for _, edges, _ in self._runs():
            np.add.at(totals, self.targets[edges], self.weights[edges])
        return totals

    def linked(self) -> Mask:
        """Return the nodes that have an edge to or from another node."""
        linked = np.zeros(len(self.totals), np.bool_)
        for _, edges, sources in self._runs():
            proper = sources != self.targets[edges]
            linked[sources[proper]] = linked[self.targets[edges][proper]] = True
        return linked
