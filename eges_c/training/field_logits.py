"""Measure how much each field says about an item's neighbours.

Gradients cannot tell: a field of random values helps to memorise the training pairs as well as a real one.
This test looks only at pairs of different items, so there is nothing to memorise.
"""

import numpy as np

from eges_c._native.agreement import count_agreement
from eges_c._util.arrays import Doubles, Rows
from eges_c.data.corpus import Corpus
from eges_c.data.side_info import SideInfo
from eges_c.settings import Settings
from eges_c.tuning import Learning


def field_logits(corpus: Corpus, item_of: Rows, side: SideInfo, settings: Settings) -> Doubles:
    """Return a logit for each field: near 0 if it is useful, and far below if it is noise."""
    learning, generator = settings.learning, np.random.default_rng(settings.seed)
    items, neighbours = _neighbours(corpus, item_of, learning, generator)
    # Items that are neighbours, and items with a neighbour in common, as two phone cases have the phone.
    siblings = np.flatnonzero(items[1:] == items[:-1])
    kinds_of_pairs = (items, neighbours), (neighbours[siblings], neighbours[siblings + 1])
    gains = np.maximum(*(_gains(side, one, other, generator) for one, other in kinds_of_pairs))
    weights = gains / (gains + learning.half_weight_gain * gains.max() + learning.noise_gain)
    logits: Doubles = np.log(np.maximum(weights, learning.least_field_weight))
    return logits


def _neighbours(
    corpus: Corpus, item_of: Rows, learning: Learning, generator: np.random.Generator
) -> tuple[Rows, Rows]:
    """Return distinct pairs of adjacent items, both ways round, sorted by the first and then at random."""
    n_chunks, pairs = corpus.n_chunks(learning.sampled_chunk_tokens), []
    for index in generator.choice(n_chunks, min(n_chunks, learning.sampled_chunks), replace=False).tolist():
        chunk = corpus.chunk(index, learning.sampled_chunk_tokens, 0, 0)
        rows = np.insert(item_of[chunk.tokens].astype(np.int64), chunk.offsets, -1)
        adjacent = (rows[1:] != rows[:-1]) & (np.minimum(rows[1:], rows[:-1]) >= 0)
        earlier, later = rows[:-1][adjacent], rows[1:][adjacent]
        pairs += [earlier << 32 | later, later << 32 | earlier]
    packed = np.sort(np.concatenate(pairs))
    packed = packed[np.diff(packed, prepend=-1) > 0]
    items = packed >> 32
    order = np.argsort(items + generator.random(len(items)) / 2)
    return items.astype(np.int32), packed[order].astype(np.int32)


def _gains(side: SideInfo, one: Rows, other: Rows, generator: np.random.Generator) -> Doubles:
    """Return, for each field, how far paired items' agreement is from chance, as a KL divergence."""
    seen, n_seen = _agreement(side, one, other)
    chance, _ = _agreement(side, one, generator.permutation(other))
    gains: Doubles = seen * np.log(seen / chance) + (1 - seen) * np.log((1 - seen) / (1 - chance))
    # With few pairs to go by, a field gets the benefit of the doubt.
    return gains + 1 / (n_seen + 1)


def _agreement(side: SideInfo, one: Rows, other: Rows) -> tuple[Doubles, Doubles]:
    """Return each field's share of values that the other item has too, and the pairs behind it."""
    shared, pairs = np.zeros((2, len(side.fields)))
    count_agreement(side.offsets, side.codes, side.field_starts, one, other, shared, pairs)
    return (shared + 1) / (pairs + 2), pairs
