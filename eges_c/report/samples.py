"""Choose what the report shows of a model, at a cost that hardly grows with the catalogue."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from eges_c._util.arrays import Doubles, Floats, Mask, Rows, unit
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Key
from eges_c.ranking.recommender import Recommender
from eges_c.report.layout import nearest, place

MAPPED_POPULAR, MAPPED_OTHERS, MAPPED_COLD = 1500, 1200, 300
ATTENDED = 300  # items in each band of popularity
BANDS = (0, 3, 10, 30, 100, 300, 1000, 10_000)  # events
COLOURS = 10
LEAST_AGREEMENT = 0.1  # a field explains the map if neighbours share its colours this far beyond chance
CLOSE_MERIT = 0.75


class Colouring(NamedTuple):
    field: str | None  # None: popularity
    labels: list[Key]
    groups: Rows  # each item's label, or -1
    agreement: float = 0  # the share of a coloured item's neighbours that have its value too, beyond chance
    merit: float = 0  # grows with the size and the purity of the coloured clusters


class ItemMap(NamedTuple):
    rows: Rows  # by falling popularity, and the cold last
    warm: Mask
    points: Floats
    colouring: Colouring


class Attention(NamedTuple):
    names: list[str]
    overall: Doubles
    by_band: dict[str, Doubles]


class Showcase:
    """Draws the items for each part of the report, the same ones at every run."""

    def __init__(self, model: Recommender) -> None:
        self.model, self.items, self.rng = model, model.wv.vocabulary, np.random.default_rng(0)
        self.events = model.catalogue.counts[: len(self.items)]
        self.is_warm = np.ones(len(self.items), np.bool_)
        self.is_warm[self.items.rows(model.cold_items)] = False
        order = np.argsort(-self.events, kind="stable").astype(np.int32)
        self.warm, self.cold = order[self.is_warm[order]], order[~self.is_warm[order]]

    def item_map(self, color_by: str | None) -> ItemMap | None:
        """Return None for fewer than two items."""
        popular, others = np.split(self.warm, [MAPPED_POPULAR])
        rows = np.concatenate([popular, self.some(others, MAPPED_OTHERS), self.some(self.cold, MAPPED_COLD)])
        if len(rows) < 2:
            return None
        vectors = unit(self.model.embeddings(self.items.keys(rows)))
        neighbours = nearest(vectors, self.model.workers)
        side = self.model.catalogue.side.select(self.items.take(rows))
        fields = [at for at, field in enumerate(side.fields) if not field.codebook]
        fields = [side.value_position(color_by)] if color_by else fields
        colourings = [_by_field(side, at, neighbours, self.is_warm[rows]) for at in fields]
        colouring = (colourings[0] if color_by else _most_telling(colourings)) or self._by_popularity(rows)
        return ItemMap(rows, self.is_warm[rows], place(vectors, neighbours, self.rng), colouring)

    def attention(self) -> Attention:
        """Return the mean weights of the item's own row and of each field."""
        rows = np.arange(len(self.events), dtype=np.int32)
        _, labels, groups, *_ = self._by_popularity(rows)
        by_band = {}
        for group, label in enumerate(labels):
            keys = self.items.keys(self.some(rows[groups == group], ATTENDED))
            weights = list(map(self.model.attention, keys))
            by_band[str(label)] = np.mean([list(one.values()) for one in weights], axis=0)
        overall = np.average(list(by_band.values()), axis=0, weights=np.bincount(groups))
        return Attention(list(weights[0]), overall, by_band)

    def some(self, rows: Rows, count: int) -> Rows:
        return rows[np.sort(self.rng.choice(len(rows), min(count, len(rows)), replace=False))]

    def _by_popularity(self, rows: Rows) -> Colouring:
        names = [
            "cold",
            *(f"{max(low, 1):,} to {high - 1:,}" for low, high in pairwise(BANDS)),
            f"{BANDS[-1]:,}+",
        ]
        bands = np.searchsorted(BANDS, self.events[rows].round(), "right") * self.is_warm[rows]
        used, groups = np.unique(bands, return_inverse=True)
        return Colouring(None, [names[band] for band in used], groups.astype(np.int32))


def _most_telling(colourings: list[Colouring]) -> Colouring | None:
    """Of the fields that explain about as much of the map as any, take the one with the purest clusters."""
    telling = [one for one in colourings if one.agreement >= LEAST_AGREEMENT]
    best = max((one.merit for one in telling), default=0)
    rivals = [one for one in telling if one.merit >= CLOSE_MERIT * best]
    return max(rivals, key=lambda one: one.agreement, default=None)


def _by_field(side: SideInfo, at: int, neighbours: Rows, warm: Mask) -> Colouring:
    """Colour the values that neighbours share most. The commonest would be words such as "of"."""
    owners, values = side.held.owners, side.codes - side.field_starts[at]
    inside = (values >= 0) & (values < len(side.values[at]))
    owners, values = owners[inside], values[inside]
    sizes = np.bincount(values, minlength=len(side.values[at]))
    # For each item and value: the share of its neighbours that have the value too, beyond chance.
    pairs = values[:, None] * len(side) + neighbours[owners]
    shared = np.isin(pairs, values * len(side) + owners).mean(1) - (sizes[values] - 1) / (len(side) - 1)
    # A cold item is placed by its values, so it is no evidence for them.
    agreement = np.bincount(values, shared * warm[owners], len(sizes))
    merit = agreement * (agreement / sizes) ** 2  # tight clusters count for more than large, loose ones
    chosen = np.lexsort((-sizes, -merit))[:COLOURS]
    chosen = chosen[np.argsort(-sizes[chosen], kind="stable")]
    groups = np.full(len(side), -1, np.int32)
    for group, value in enumerate(chosen):  # in a list, the rarest value is the most telling, and comes last
        groups[owners[values == value]] = group
    shown = np.isin(np.arange(len(chosen)), groups)
    groups = np.where(groups < 0, -1, np.append(shown.cumsum() - 1, 0)[groups]).astype(np.int32)
    mean = agreement[chosen].sum() / max(np.isin(values[warm[owners]], chosen).sum(), 1)
    labels = side.values[at].keys(chosen[shown])
    return Colouring(side.fields[at].name, labels, groups, float(mean), float(merit[chosen].sum()))
