"""Turn settings and item frequencies into the kernel's instructions."""

import math
from dataclasses import dataclass, replace

import numpy as np

from eges_c._native import builds
from eges_c._native.alias import build_alias
from eges_c._util.arrays import Doubles, Floats, Offsets, Rows
from eges_c.data.corpus import Corpus, survival
from eges_c.data.weights import Weights
from eges_c.objectives import Load, Loss, TileShape
from eges_c.settings import Settings

PAYING_WRITES = 3


@dataclass(frozen=True)
class KernelConfig:
    """What the kernel needs beside the weights and a chunk."""

    item_of: Rows  # for each id of the corpus, its row in the weights or -1
    keep: Floats | None  # for each id of the corpus, its chance to survive subsampling
    accept: Floats  # with `alias`, the distribution of negatives
    alias: Rows
    by_distance: Floats  # the weight of a pair, for each distance up to the window
    negative: int
    shape: TileShape
    loss: Loss
    private: Offsets  # the rows that each thread copies, busiest first
    due: Offsets  # how many of them to synchronise every 1, 2, 4, ... tiles

    @classmethod
    def of(
        cls, corpus: Corpus, item_of: Rows, frequencies: Doubles, weights: Weights, workers: int
    ) -> "KernelConfig":
        """`frequencies` has one entry for each item of `weights`."""
        settings, objective = weights.settings, weights.objective
        negative, keep = settings.n_negatives(corpus.n_tokens), survival(frequencies, settings.sample)
        tokens, noise = item_shares(frequencies, settings)
        pairs = settings.window + 1 if settings.shrink_windows else 2 * settings.window
        pairs_a_centre, top_share = min(pairs, corpus.n_tokens / len(corpus)), max(tokens.max(), noise.max())
        values = len(weights.side.codes) / len(noise)
        load = Load(
            settings.rates[0], negative, pairs_a_centre, top_share, len(noise), settings.on_walks, values
        )
        shape = objective.tile_shape(load)
        best_field = math.exp(weights.field_logits.max()) if weights.attends else 1
        distances = range(1, min(settings.window, corpus.n_tokens) + 1)
        accept, alias = build_alias(noise, np.array([0, len(noise)]))
        private, due = _busiest_rows(weights, shape, tokens, noise, workers)
        return cls(
            item_of=item_of,
            keep=np.append(keep, 0)[item_of].astype(np.float32) if settings.sample else None,
            accept=accept,
            alias=alias,
            by_distance=np.array([0, *map(objective.pair_weight, distances)], np.float32),
            negative=negative,
            shape=shape,
            loss=objective.loss(load, best_field),
            private=private,
            due=due,
        )

    def for_part(
        self, weights: Weights, item_of: Rows, tokens: Doubles, noise: Doubles, workers: int
    ) -> "KernelConfig":
        """Return these instructions for weights that hold only some items, with these `item_shares`."""
        accept, alias = build_alias(noise, np.array([0, len(noise)]))
        private, due = _busiest_rows(weights, self.shape, tokens, noise, workers)
        return replace(self, item_of=item_of, accept=accept, alias=alias, private=private, due=due)


def item_shares(frequencies: Doubles, settings: Settings) -> tuple[Doubles, Doubles]:
    """Return each item's share of the tokens that train, and of the negatives."""
    logs = settings.ns_exponent * np.log(np.maximum(frequencies, 1e-30))
    return _shares(frequencies * survival(frequencies, settings.sample)), _shares(np.exp(logs - logs.max()))


def _shares(weights: Doubles) -> Doubles:
    return weights / float(weights.sum())


def _busiest_rows(
    weights: Weights, shape: TileShape, tokens: Doubles, noise: Doubles, workers: int
) -> tuple[Offsets, Offsets]:
    """Return `private` and `due`, by how often a tile writes to each item in either role."""
    if workers == 1:
        return np.empty(0, np.int64), np.zeros(1, np.int64)
    as_token, as_negative = shape.centres * tokens, shape.negative_writes * noise
    side, learning, as_target = weights.side, weights.settings.learning, as_token + as_negative
    as_bag = as_token if weights.objective.has_contexts else as_target
    values = np.bincount(side.codes, as_bag[side.held.owners], side.n_values)
    writes = np.concatenate([as_bag, values, as_target[: len(weights.contexts)]])
    slots = builds.load("eges_c._train").PRIVATE_SLOTS
    # A copy pays only if its thread writes to it several times between two synchronisations. Among many
    # threads these must be frequent, and then that holds only for rows that one tile writes so often.
    own_writes = learning.missed_writes / (workers - 1)
    rows = np.flatnonzero(writes > (learning.busy_writes if own_writes > PAYING_WRITES else PAYING_WRITES))
    rows = rows[np.argsort(-writes[rows])[: slots // 2]]
    rows = rows[np.sort(np.unique(rows % slots, return_index=True)[1])]  # the busier row wins a slot
    periods = own_writes / writes[rows]
    return rows, np.append(np.searchsorted(periods, 2.0 ** np.arange(1, 16)), len(rows))
