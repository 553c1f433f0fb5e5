"""Recognise events that a model has absorbed, without keeping them.

A mark is a sum of 64-bit hashes, so it does not depend on the order of rows or on how they were split into
files. A log without times has one in all. A log with times has three for each hour: of all its events, of
those at its first instant, and of those at its last. Models store marks: never change how they are computed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eges_c._util.arrays import Mask, Offsets, Rows, pieces, scrambled, spans
from eges_c._util.ragged import Ragged, runs
from eges_c.data.corpus import Corpus, Sequences
from eges_c.data.provenance import Provenance
from eges_c.data.vocabulary import Vocabulary

HOUR = 3_600_000_000  # microseconds
BLOCK = 1 << 16  # events hashed at a time, which stay in cache
FIRST, LAST = 1, 2
Hashes = NDArray[np.uint64]


def marks_of(corpus: Corpus) -> Offsets:
    if not isinstance(corpus, Sequences) or not corpus.n_tokens:
        return np.empty(0, np.int64)
    if corpus.times is not None:
        _, (wholes, firsts, lasts) = _hourly(corpus, corpus.times)
        # A log that was copied as it grew may lack some events of its very last instant.
        marks = [wholes, _edge(firsts, FIRST), _edge(lasts, LAST), wholes[-1:] - lasts[-1:]]
        return np.concatenate(marks).view(np.int64)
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


def unabsorbed(corpus: Corpus, marks: Offsets, before: Provenance) -> Corpus:
    """Return the part of a corpus, which has these marks, that is new."""
    absorbed = before.absorbed.view(np.uint64)
    if len(marks) and np.isin(marks, before.absorbed).all():
        return Sequences(corpus.vocabulary, np.empty(0, np.int32), np.zeros(1, np.int64))
    if not isinstance(corpus, Sequences) or (times := corpus.times) is None or not corpus.n_tokens:
        return corpus
    until = before.lineage.last_time if before.lineage else None
    if until is not None and times.min() > until:
        return corpus
    hours, sums = _hourly(corpus, times)
    new = np.isin(times // HOUR, hours[~np.isin(sums[0], absorbed)])
    doubtful = np.flatnonzero(new if until is None else new & (times <= until))
    if len(doubtful := doubtful[times[doubtful].argsort()]):
        hashes = _event_hashes(_id_hashes(corpus.vocabulary), corpus.tokens[doubtful], times[doubtful])
        new[doubtful] = ~_in_cut_hours(times[doubtful], hashes, absorbed, times.min(), times.max(), until)
    return corpus if new.all() else corpus.keep(new)


def _in_cut_hours(
    times: Offsets, hashes: Hashes, absorbed: Hashes, start: int, end: int, until: int | None
) -> Mask:
    """Mark the absorbed ones among some events, in time order, of a log that runs from `start` to `end`.

    `until` is the latest time that was absorbed.
    """
    instants, offsets, sizes = np.unique(times, return_index=True, return_counts=True)
    sums, hours = np.add.reduceat(hashes, offsets), instants // HOUR
    hour_starts = hours.searchsorted(hours)
    opens, closes = (np.isin(_edge(sums, edge), absorbed) for edge in (FIRST, LAST))
    known = np.zeros(len(sums), np.bool_)
    # A log that starts within an absorbed stretch has its last instant, but not its first.
    ends = np.flatnonzero(closes & (hour_starts == 0) & (opens.cumsum() == 0))
    if instants[0] == start and len(ends):
        known[: ends[-1] + 1] = True
    # One that ends within a stretch has its first instant, but not its last.
    if instants[-1] == end != until and opens[last := hour_starts[-1]] and not closes[last:].any():
        known[last:] = True
    # Where an earlier log ended, the sum of the hour's other events so far is one of its marks.
    while True:
        running = np.append(np.uint64(0), (sums * ~known).cumsum())
        ends = np.flatnonzero(np.isin(running[1:] - running[hour_starts], absorbed) & ~known)
        if not len(ends):
            return known.repeat(sizes)
        known[Ragged.ranges(hour_starts[ends], ends + 1).values] = True


def _hourly(corpus: Sequences, times: Offsets) -> tuple[Offsets, Hashes]:
    """Return the hours with events, and their sums: of all events, the FIRST instant's and the LAST's."""
    ids, first = _id_hashes(corpus.vocabulary), int(times.min()) // HOUR
    sums = np.zeros((3, int(times.max()) // HOUR - first + 1), np.uint64)
    edges = {FIRST: np.full(sums.shape[1], times.max()), LAST: np.full(sums.shape[1], times.min())}
    for some in pieces(times, BLOCK):
        np.minimum.at(edges[FIRST], places := some // HOUR - first, some)
        np.maximum.at(edges[LAST], places, some)
    for span in spans(len(times), BLOCK):
        hashes, places = _event_hashes(ids, corpus.tokens[span], times[span]), times[span] // HOUR - first
        np.add.at(sums[0], places, hashes)
        for edge, instants in edges.items():
            there = np.flatnonzero(times[span] == instants[places])
            np.add.at(sums[edge], places[there], hashes[there])
    hours = np.flatnonzero(sums[0])
    return first + hours, sums[:, hours]


def _event_hashes(ids: Hashes, tokens: Rows, times: Offsets) -> Hashes:
    return scrambled(ids[tokens] + times.view(np.uint64))


def _edge(sums: Hashes, edge: int) -> Hashes:
    return scrambled(sums + np.uint64(edge))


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
