"""Turn settings and item frequencies into the kernel's instructions."""

import math
from dataclasses import dataclass, replace

import numpy as np

from eges_c import native
from eges_c._alias import build_alias
from eges_c.arrays import Doubles, Floats, Offsets, Rows
from eges_c.corpus import Corpus
from eges_c.settings import DOT_RATE, Settings
from eges_c.weights import Weights

TEMPERATURE = 10.0  # tau
OWN_DROPOUT, VALUE_DROPOUT = 0.1, 0.3
SAFE_LOAD = 2.0  # the learning rate times the weight of the pairs that move one row in one step
MOST_PAIRS = 20
BUSY = 0.01  # writes a tile, above which threads copy a row
MISSED_WRITES = 32  # how far a copy falls behind the other threads, however many they are


@dataclass(frozen=True)
class Task:
    """What the kernel needs beside the weights and a chunk."""

    item_of: Rows  # for each id of the corpus, its row in the weights or -1
    keep: Floats | None  # for each id of the corpus, its chance to survive subsampling
    accept: Floats  # with `alias`, the distribution of negatives
    alias: Rows
    by_distance: Floats  # the weight of a pair, for each distance up to the window
    shrink_windows: bool
    negative: int
    tile: int  # the centres in one step
    pool: int  # the negatives that they share
    most_pairs: float  # a centre with more takes a step no longer than these would give
    private: Offsets  # the rows that each thread copies, busiest first
    due: Offsets  # how many of them to trade every 1, 2, 4, ... tiles
    cbow: bool
    cbow_mean: bool
    slope: float = 1
    bias: float = 0
    own_dropout: float = 0  # the chance that an occurrence trains as a cold item
    value_dropout: float = 0  # otherwise, the chance that each of its values is left out
    logit_rate: float = 1  # as a share of the learning rate

    @classmethod
    def plan(
        cls, corpus: Corpus, items: Rows, frequencies: Doubles, weights: Weights, workers: int
    ) -> "Task":
        settings = weights.settings
        negative, keep = settings.n_negatives(corpus.n_tokens), survival(frequencies, settings.sample)
        by_distance = np.ones(min(settings.window, corpus.n_tokens) + 1, np.float32)
        by_distance[0] = 0
        logs = settings.ns_exponent * np.log(np.maximum(frequencies, 1e-30))
        tokens, noise = _shares(frequencies * keep), _shares(np.exp(logs - logs.max()))
        if settings.cosine:
            by_distance[1:] /= np.arange(1, len(by_distance))
            tile, pool, most_pairs = 36, _pool(negative * 0.64), 1e30  # Adagrad bounds its own steps
        else:
            tile, pool, most_pairs = _stable_step(
                corpus, settings, max(tokens.max(), noise.max()), len(noise)
            )
        accept, alias = build_alias(noise, np.array([0, len(noise)]))
        # Adagrad makes all writes alike; plain SGD moves a negative by the weight of its pairs.
        negative_writes = pool if settings.cosine else tile * negative
        private, due = _busiest_rows(weights, tile * tokens, negative_writes * noise, workers)
        task = cls(
            item_of=items,
            keep=np.append(keep, 0)[items].astype(np.float32) if settings.sample else None,
            accept=accept,
            alias=alias,
            by_distance=by_distance,
            shrink_windows=settings.shrink_windows,
            negative=negative,
            tile=tile,
            pool=pool,
            most_pairs=most_pairs,
            private=private,
            due=due,
            cbow=settings.window_as is not None,
            cbow_mean=settings.window_as == "mean",
        )
        if not settings.cosine:
            return task
        # Side information that says nothing cannot stand in for an item.
        best_field = math.exp(weights.field_logits.max()) if weights.attends else 1
        return replace(
            task,
            slope=TEMPERATURE,
            bias=-2 - 1.3 * math.log(negative),
            own_dropout=OWN_DROPOUT * best_field,
            value_dropout=VALUE_DROPOUT,
            logit_rate=0.1,
        )


def survival(frequencies: Doubles, sample: float) -> Doubles:
    """Return word2vec's chance that an occurrence is kept. A `sample` of 1 or more is a count."""
    if not sample:
        return np.ones(len(frequencies))
    threshold = sample * frequencies.sum() if sample < 1 else sample * (3 + math.sqrt(5)) / 2
    ratio = threshold / np.maximum(frequencies, 1e-30)
    kept: Doubles = np.minimum(np.sqrt(ratio) + ratio, 1)
    return kept


def _shares(weights: Doubles) -> Doubles:
    return weights / float(weights.sum())


def _pool(wanted: float) -> int:
    return min(max(4 * math.ceil(wanted / 4), 8), 32)


def _stable_step(
    corpus: Corpus, settings: Settings, top_share: float, n_items: int
) -> tuple[int, int, float]:
    """Return `tile`, `pool` and `most_pairs` for SGD, which overshoots if many pairs move a row at once."""
    negative = settings.n_negatives(corpus.n_tokens)
    crowding = 4 * top_share  # the top item may come up several times in a tile and its pool
    most_pairs = max(min(MOST_PAIRS, SAFE_LOAD / (DOT_RATE * negative * crowding)), 1)
    if settings.window_as:
        # Neighbouring windows overlap, so they all push a negative the same way: fewer must share one.
        pairs, pool, longest = 1.0, 32 if n_items < 2000 else _pool(3 * negative), 12
    else:
        pairs = settings.window + 1 if settings.shrink_windows else 2 * settings.window
        pairs = min(pairs, corpus.n_tokens / len(corpus), most_pairs)
        pool, longest = _pool(0.6 * pairs * negative - 10), 18
    load = settings.rates[0] * pairs * negative * max(1 / pool, crowding)
    tile = int(min(max(SAFE_LOAD / load, 1), longest))
    return tile - tile % 3 or tile, pool, most_pairs  # the kernel is fastest in threes


def _busiest_rows(
    weights: Weights, as_token: Doubles, as_negative: Doubles, workers: int
) -> tuple[Offsets, Offsets]:
    """Return `Task.private` and `Task.due`, given each item's writes a tile in either role."""
    if workers == 1:
        return np.empty(0, np.int64), np.zeros(1, np.int64)
    side, as_target = weights.side, as_token + as_negative
    as_bag = as_target if weights.settings.cosine else as_token
    values = np.bincount(side.codes, np.repeat(as_bag, np.diff(side.offsets)), side.n_values)
    writes = np.concatenate([as_bag, values, as_target[: len(weights.contexts)]])
    places = native.load("_train").PRIVATE_PLACES
    rows = np.flatnonzero(writes > BUSY)
    rows = rows[np.argsort(-writes[rows])[: places // 2]]
    rows = rows[np.sort(np.unique(rows % places, return_index=True)[1])]
    periods = MISSED_WRITES / (workers - 1) / writes[rows]
    return rows, np.append(np.searchsorted(periods, 2.0 ** np.arange(1, 16)), len(rows))
