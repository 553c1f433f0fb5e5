"""A trained model at one moment. Changes make a new one, so queries from other threads never see half."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from eges_c.arrays import Floats, Mask, Rows
from eges_c.inventory import Inventory
from eges_c.popularity import popularity_bias
from eges_c.settings import Settings
from eges_c.side_info import SideInfo
from eges_c.storage import Arrays, nested, section
from eges_c.trainer import DivergenceError
from eges_c.vector_table import KEY_TYPES
from eges_c.vectors import KeyedVectors
from eges_c.vocabulary import Key, Vocabulary, as_list
from eges_c.weights import Weights

# The evidence coordinate of a warm item, as a share of |H|: at no events, at many, and the events half-way.
LEAST_EVIDENCE, MOST_EVIDENCE, HALF_EVIDENCE = 0.6, 1.0, 20
COLD_AFTER_WALKS = -0.7


class Serving:
    """The served items are the first of the inventory. The rest have neither a row nor a trained value."""

    def __init__(self, weights: Weights, inventory: Inventory, vectors: Floats, warm: Mask) -> None:
        self.weights, self.inventory, self.vectors, self.warm = weights, inventory, vectors, warm
        everything = len(vectors) == len(inventory)
        self.items = inventory.items if everything else inventory.items.take(np.arange(len(vectors)))
        self.wv = KeyedVectors.wrap(
            self.items, vectors, inventory.counts[: len(vectors)].round().astype(np.int64)
        )

    @classmethod
    def build(cls, weights: Weights, inventory: Inventory, workers: int) -> "Serving":
        own, members = weights.locate(inventory.side)
        served = (own >= 0) | (np.diff(members.offsets) > 0)
        n_served = int(served.sum())
        if not served[:n_served].all():
            inventory = inventory.take(np.argsort(~served, kind="stable").astype(np.int32))
            own, members = weights.locate(inventory.side)
        own = own[:n_served]
        vectors, norms = weights.aggregate(own, members, workers)
        if not np.isfinite(norms).all():
            raise DivergenceError.blaming(weights.settings)
        serving = cls(weights, inventory, vectors, own >= 0)
        vectors[:, -1] += norms * serving.evidence
        return serving

    @cached_property
    def evidence(self) -> Floats:
        return _evidence(self.weights, self.inventory.counts[: len(self.warm)], self.warm)

    @cached_property
    def bias(self) -> Floats:
        warm = np.pad(self.warm, (0, len(self.inventory) - len(self.warm)))
        return popularity_bias(self.inventory, warm, self.weights)[: len(self.warm)]

    @cached_property
    def contexts(self) -> Floats:
        """Z for each served item, under "dot". A cold item's is the mean over its values' mean Z."""
        own, members = self.weights.locate(self.inventory.side)
        return self.weights.contexts_of(own[: len(self.warm)], members)

    def attention(self, keys: list[Key]) -> list[dict[str, float]]:
        self.rows(keys)
        names = ["item", *(field.name for field in self.inventory.side.fields)]
        rows = self.weights.attention(*self.weights.locate(self.inventory.side.select(Vocabulary(keys))))
        return [dict.fromkeys(names, 0.0) | dict(zip(names, row, strict=False)) for row in rows]

    def infer(self, side: SideInfo) -> Floats | None:
        """Return the vector of the one item of `side` as a cold item, or None if it has no trained value."""
        _, members = self.weights.locate(side)
        if not len(members.codes):
            return None
        vectors, norms = self.weights.aggregate(np.full(1, -1, np.int32), members, 1)
        vectors[:, -1] += norms * _evidence(self.weights, np.zeros(1, np.float32), np.zeros(1, np.bool_))
        return vectors.ravel()

    def rows(self, keys: Iterable[Key] | None) -> Rows:
        """Return the rows of served ids, or all rows for None."""
        if keys is None:
            return np.arange(len(self.items), dtype=np.int32)
        listed = [keys] if isinstance(keys, KEY_TYPES) else as_list(keys)
        rows = self.items.rows(listed)
        if (rows < 0).any():
            raise KeyError(f"unknown id {listed[int(rows.argmin())]!r}")
        return rows

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        inventory, inventory_arrays = self.inventory.to_arrays()
        meta = {"inventory": inventory}
        arrays = {"vectors": self.vectors, "warm": self.warm, "bias": self.bias, "table": self.weights.table}
        if self.weights.side is not self.inventory.side:
            meta["trained"], trained_arrays = self.weights.side.to_arrays()
            arrays |= nested("trained", trained_arrays)
        return meta, arrays | nested("inventory", inventory_arrays)

    @classmethod
    def from_arrays(cls, meta: dict[str, Any], arrays: Arrays) -> "Serving":
        """Undo `to_arrays`, given "settings" in `meta` too. Checks the shapes that native loops trust."""
        inventory = Inventory.from_arrays(meta["inventory"], section("inventory", arrays))
        side = inventory.side
        if "trained" in meta:
            side = SideInfo.from_arrays(meta["trained"], section("trained", arrays))
        weights = Weights(side, Settings(**meta["settings"]), arrays["table"])
        vectors, warm, bias = arrays["vectors"], arrays["warm"], arrays["bias"]
        n_served = min(len(vectors), len(inventory))
        shapes = (n_served, weights.settings.vector_size), (n_served,), (n_served,)
        found: list[Any] = [(array.shape, array.dtype) for array in (vectors, warm, bias)]
        if found != list(zip(shapes, (np.float32, np.bool_, np.float32), strict=True)):
            raise ValueError("the served vectors do not match the items")
        serving = cls(weights, inventory, vectors, warm)
        serving.bias = bias
        return serving


def _evidence(weights: Weights, counts: Floats, warm: Mask) -> Floats:
    """Return each vector's last coordinate, as a share of |H|.

    It draws well-known items together, so that unclicked or barely seen twins do not fill `most_similar`.
    Walks leave no warm item barely trained, so there it only sets the cold ones apart.
    """
    familiarity = LEAST_EVIDENCE + (MOST_EVIDENCE - LEAST_EVIDENCE) * counts / (counts + HALF_EVIDENCE)
    share = np.where(warm, 0, COLD_AFTER_WALKS) if weights.settings.on_walks else warm * familiarity
    return np.asarray(share * weights.has_evidence_axis, np.float32)
