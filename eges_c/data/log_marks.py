"""Recognise events that a model has absorbed, without keeping them.

A mark is a sum of 64-bit hashes, so it does not depend on the order of rows or on how they were split into
files. A log with times has one for each hour, and any other has one in all. Models store marks: never change
how they are computed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eges_c._util.arrays import Offsets, Rows, scrambled, spans
from eges_c._util.ragged import runs
from eges_c.data.corpus import Corpus, Sequences
from eges_c.data.vocabulary import Vocabulary

HOUR = 3_600_000_000  # microseconds
BLOCK = 1 << 16  # events hashed at a time, which stay in cache
Hashes = NDArray[np.uint64]


def marks_of(corpus: Corpus) -> Offsets:
    if not isinstance(corpus, Sequences) or not corpus.n_tokens:
        return np.empty(0, np.int64)
    if corpus.times is not None:
        return _hourly(corpus, corpus.times)[1]
    hashes = _list_hashes(corpus.offsets, corpus.tokens, _id_hashes(corpus.vocabulary))
    return np.array([hashes.sum()]).view(np.int64)


def edge_marks(vocabulary: Vocabulary, sources: Rows, targets: Rows, weights: NDArray[Any] | None) -> Offsets:
    ids, total = _id_hashes(vocabulary), np.zeros(1, np.uint64)
    for span in spans(len(sources), BLOCK):
        hashes = scrambled(scrambled(ids[sources[span]]) + ids[targets[span]])
        if weights is not None:
            hashes = scrambled(hashes + weights[span].astype(np.float64).view(np.uint64))
        total += hashes.sum()
    return total.view(np.int64)


def unabsorbed(corpus: Corpus, marks: Offsets, absorbed: Offsets) -> Corpus:
    """Return the part of a corpus, which has these marks, that is new."""
    known = np.isin(marks, absorbed)
    if len(marks) and known.all():
        return Sequences(corpus.vocabulary, np.empty(0, np.int32), np.zeros(1, np.int64))
    if not known.any() or not isinstance(corpus, Sequences) or corpus.times is None:
        return corpus
    return corpus.keep(np.isin(corpus.times // HOUR, _hourly(corpus, corpus.times)[0][~known]))


def _hourly(corpus: Sequences, times: Offsets) -> tuple[Offsets, Offsets]:
    """Return the hours that have events, and the mark of each."""
    ids, first = _id_hashes(corpus.vocabulary), int(times.min()) // HOUR
    sums = np.zeros(int(times.max()) // HOUR - first + 1, np.uint64)
    for span in spans(len(times), BLOCK):
        hashes = scrambled(ids[corpus.tokens[span]] + times[span].view(np.uint64))
        np.add.at(sums, times[span] // HOUR - first, hashes)
    hours = np.flatnonzero(sums)
    return first + hours, sums[hours].view(np.int64)


def _id_hashes(vocabulary: Vocabulary) -> Hashes:
    ids = vocabulary.to_arrays()
    return _list_hashes(ids["offsets"], ids["text"], scrambled(np.arange(256, dtype=np.uint64)))


def _list_hashes(offsets: Offsets, values: NDArray[Any], value_hashes: Hashes) -> Hashes:
    """Hash each list of a ragged array, by its values and their places."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for lists in runs(offsets, BLOCK):
        bounds = offsets[lists.start : lists.stop + 1]
        places = np.arange(bounds[0], bounds[-1]) - bounds[:-1].repeat(np.diff(bounds))
        sums = np.zeros(len(places) + 1, np.uint64)
        scrambled(value_hashes[values[bounds[0] : bounds[-1]]] + places.view(np.uint64)).cumsum(out=sums[1:])
        hashes[lists] = scrambled(np.diff(sums[bounds - bounds[0]]))
    return hashes
