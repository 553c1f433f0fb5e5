"""Measure how much each field says about an item's neighbours.

Gradients cannot tell: a field of random values helps to memorise the training pairs as well as a real one.
This test looks only at pairs of different items, so there is nothing to memorise.
"""

import numpy as np

from eges_c._agreement import count_agreement
from eges_c.arrays import Doubles, Rows
from eges_c.corpus import Corpus
from eges_c.side_info import SideInfo

CHUNKS, CHUNK_TOKENS = 64, 1024  # the sample of the corpus
NOISE_GAIN = 3e-4  # nats; random fields stay well below this
SHARE_OF_BEST = 0.02  # a field with this share of the best field's gain gets half weight
LEAST_WEIGHT = 0.01


def field_logits(corpus: Corpus, item_of: Rows, side: SideInfo, seed: int) -> Doubles:
    """Return a logit for each field: near 0 if it is useful, and log(LEAST_WEIGHT) if it is noise."""
    generator = np.random.default_rng(seed)
    hubs, spokes = _neighbours(corpus, item_of, generator)
    # Items that are neighbours, and items with a neighbour in common, as all cases have a phone.
    siblings = np.flatnonzero(hubs[1:] == hubs[:-1])
    pairings = (hubs, spokes), (spokes[siblings], spokes[siblings + 1])
    gains = np.maximum(*(_gains(side, one, other, generator) for one, other in pairings))
    weights = gains / (gains + SHARE_OF_BEST * gains.max() + NOISE_GAIN)
    logits: Doubles = np.log(np.maximum(weights, LEAST_WEIGHT))
    return logits


def _neighbours(corpus: Corpus, item_of: Rows, generator: np.random.Generator) -> tuple[Rows, Rows]:
    """Return distinct pairs of adjacent items, both ways round, sorted by the first and then at random."""
    n_chunks, pairs = corpus.n_chunks(CHUNK_TOKENS), []
    for index in generator.choice(n_chunks, min(n_chunks, CHUNKS), replace=False).tolist():
        chunk = corpus.chunk(index, CHUNK_TOKENS, 0, 0)
        items = np.insert(item_of[chunk.tokens].astype(np.int64), chunk.offsets, -1)
        adjacent = (items[1:] != items[:-1]) & (np.minimum(items[1:], items[:-1]) >= 0)
        earlier, later = items[:-1][adjacent], items[1:][adjacent]
        pairs += [earlier << 32 | later, later << 32 | earlier]
    packed = np.sort(np.concatenate(pairs))
    packed = packed[np.diff(packed, prepend=-1) > 0]
    hubs = packed >> 32
    order = np.argsort(hubs + generator.random(len(hubs)) / 2)
    return hubs.astype(np.int32), packed[order].astype(np.int32)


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
