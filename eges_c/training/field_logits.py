"""Measure how much each field says about an item's neighbours.

Gradients cannot tell: a field of random values helps to memorise the training pairs as well as a real one.
This test looks only at pairs of different items, so there is nothing to memorise.

The evidence is an array of counts, [kind of pair, seen or by chance, values shared or pairs, field].
Counts add up over a model's logs, so a day has as much say as it has pairs.
"""

import numpy as np

from eges_c._native.agreement import count_agreement
from eges_c._util.arrays import Doubles, Rows
from eges_c._util.ragged import packed
from eges_c._util.threads import run_jobs
from eges_c.data.corpus import Corpus
from eges_c.data.side_info import SideInfo
from eges_c.settings import Settings
from eges_c.tuning import Learning

ENOUGH_PAIRS = 20  # a field with fewer, and with far fewer than another field, loses weight
EVIDENCE_KEPT = 0.9  # at each update, unless the new log is too small to make up for the rest


def measure(corpus: Corpus, item_of: Rows, side: SideInfo, settings: Settings, workers: int) -> Doubles:
    """Return one log's evidence."""
    generator = np.random.default_rng(settings.seed)
    items, neighbours = _neighbours(corpus, item_of, settings.learning, generator)
    # Items that are neighbours, and items with a neighbour in common, as two phone cases have the phone.
    siblings = np.flatnonzero(items[1:] == items[:-1])
    kinds_of_pairs = (items, neighbours), (neighbours[siblings], neighbours[siblings + 1])
    pairs = [(one, ends) for one, other in kinds_of_pairs for ends in (other, generator.permutation(other))]
    counts = np.zeros((len(pairs), 2, len(side.fields)))

    def count(_: int, at: int) -> None:
        counts[at] = _agreement(side, *pairs[at])

    run_jobs(count, range(len(pairs)), min(workers, len(pairs)))
    return counts.reshape(2, 2, 2, -1)


def pairs_behind(evidence: Doubles) -> Doubles:
    """Return how many pairs each field is judged by."""
    pairs: Doubles = evidence[:, 0, 1].max(0)
    return pairs


def pooled(old: Doubles, old_side: SideInfo, new: Doubles, side: SideInfo) -> Doubles:
    """Add older evidence to newer. It fades, and says nothing about values that have since been replaced."""
    n_old = old.shape[-1]  # new fields follow the old
    kept = np.maximum(EVIDENCE_KEPT, 1 - pairs_behind(new)[:n_old] / np.maximum(pairs_behind(old), 1))
    total = new.copy()
    total[..., :n_old] += old * kept * _unchanged(old_side, side) ** 2  # a pair has two items
    return total


def field_logits(evidence: Doubles, learning: Learning) -> Doubles:
    """Return a logit for each field: near 0 if it is useful, and far below if it is noise or untested."""
    seen, chance = ((evidence[:, :, 0] + 1) / (evidence[:, :, 1] + 2)).swapaxes(0, 1)
    # How far agreement is from chance, as a KL divergence. Few pairs get the benefit of the doubt.
    gains = seen * np.log(seen / chance) + (1 - seen) * np.log((1 - seen) / (1 - chance))
    gains, pairs = (gains + 1 / (evidence[:, 0, 1] + 1)).max(0), pairs_behind(evidence)
    trust = np.minimum(pairs / np.clip(pairs.max() / 4, 1, ENOUGH_PAIRS), 1) ** 2
    weights = (
        trust * gains / (gains + learning.half_weight_gain * (trust * gains).max() + learning.noise_gain)
    )
    logits: Doubles = np.log(np.maximum(weights, learning.least_field_weight))
    return logits


def _unchanged(old: SideInfo, new: SideInfo) -> Doubles:
    """Return, for each old field, the share of its values that the items which are still here still have."""
    owners, codes = new.items.rows(old.items).astype(np.int64)[old.held.owners], old.codes_in(new)[old.codes]
    held = np.append(packed(new.held.owners, new.codes), np.iinfo(np.int64).max)
    wanted, fields, n_fields = owners << 32 | codes, old.field_of[old.codes], len(old.fields)
    same = np.bincount(fields, held[held.searchsorted(wanted)] == wanted, n_fields)
    return np.asarray(same / np.maximum(np.bincount(fields, owners >= 0, n_fields), 1))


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
    both = np.sort(np.concatenate(pairs))
    both = both[np.diff(both, prepend=-1) > 0]
    items = both >> 32
    order = np.argsort(items + generator.random(len(items)) / 2)
    return items.astype(np.int32), both[order].astype(np.int32)


def _agreement(side: SideInfo, one: Rows, other: Rows) -> Doubles:
    """Return, for each field, the summed share of values that the other item has too, and the pairs."""
    counts = np.zeros((2, len(side.fields)))
    count_agreement(side.offsets, side.codes, side.field_starts, one, other, *counts)
    return counts
