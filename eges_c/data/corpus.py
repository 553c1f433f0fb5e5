"""Sequences of ids, as the trainer sees them: chunks of rows."""

import copy
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eges_c._native.tokens import mark_paired, shuffle_sets, tally
from eges_c._util.arrays import Doubles, Floats, Mask, Offsets, Rows, pieces, spans
from eges_c._util.lazy import lazy
from eges_c._util.ragged import Ragged, are_offsets, runs
from eges_c.data.vocabulary import Key, Vocabulary

BLOCK = 1 << 22  # elements handled between chances for Ctrl-C
LIGHTEST, HEAVIEST = 1e-6, 100  # an event's weight beside the mean: one outlier must not be the whole log
LISTED = 1 << 14  # tokens turned into Python objects at a time


class Chunk(NamedTuple):
    """`tokens[first:last]` are trained. The rest is context, where a long sequence was cut."""

    tokens: Rows
    offsets: Offsets
    first: int
    last: int
    strengths: Floats | None = None  # a pair's weight is multiplied by those of its two tokens


class Corpus(ABC):
    """Sequences whose tokens are rows of `vocabulary`. Iterating gives them as lists of ids."""

    vocabulary: Vocabulary

    @property
    @abstractmethod
    def n_tokens(self) -> int:
        """The tokens in an epoch."""

    @property
    @abstractmethod
    def _tally(self) -> tuple[Doubles, Rows]:
        """The counts, and all rows in order of first appearance."""

    @property
    def counts(self) -> Doubles:
        """The occurrences of each id in an epoch."""
        return self._tally[0]

    @property
    def traffic(self) -> Doubles:
        """How popular each id really is."""
        return self.counts

    @property
    def visits(self) -> Doubles:
        """How much an epoch trains each id."""
        return self.counts

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __iter__(self) -> Iterator[list[Key]]: ...

    def ranked(self) -> Rows:
        """Return all rows by falling count, ties by first appearance."""
        return rank_rows(*self._tally)

    @abstractmethod
    def paired(self, keep: Mask) -> Mask:
        """Return the kept ids that share a sequence with a different kept id."""

    @abstractmethod
    def n_chunks(self, size: int) -> int: ...

    @abstractmethod
    def chunk(self, index: int, size: int, margin: int, epoch: int) -> Chunk:
        """Return about `size` tokens, with `margin` more at each cut. Pure, and safe from any thread."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Return a digest that differs when the data differ."""

    def _lists(self, tokens: Rows, offsets: Offsets) -> Iterator[list[Key]]:
        keys = self.vocabulary.keys(tokens[offsets[0] : offsets[-1]])
        return (keys[start:stop] for start, stop in pairwise((offsets - offsets[0]).tolist()))

    def _checked(self, keep: Mask) -> Mask:
        if keep.shape != (len(self.vocabulary),):
            raise ValueError(f"expected a mask over {len(self.vocabulary)} ids, not shape {keep.shape}")
        return np.ascontiguousarray(keep, np.bool_)


class Owners(NamedTuple):
    """Sequence i belongs to the user `ids[rows[i]]`, or to no known user where that row is -1."""

    ids: Vocabulary
    rows: Rows
    cut: bool = False  # only pauses part a user's sequences, and no session column


class Sequences(Corpus):
    """Stored sequences: number i is `tokens[offsets[i]:offsets[i + 1]]`. The arrays may be memory-mapped.

    A log may say more than plain lists do. What it does not say is None.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        tokens: Rows,
        offsets: Offsets,
        *,
        times: Offsets | None = None,
        unordered: bool = False,
        weights: Floats | None = None,
        users: Owners | None = None,
    ) -> None:
        if tokens.ndim != 1 or not are_offsets(offsets, len(offsets) - 1, len(tokens)):
            raise ValueError("offsets must rise from 0 to the number of tokens")
        if any(block.min() < 0 or block.max() >= len(vocabulary) for block in pieces(tokens, BLOCK)):
            raise ValueError(f"tokens must be rows of the vocabulary, which has {len(vocabulary)}")
        self.vocabulary = vocabulary
        self.tokens: Rows = np.require(tokens, np.int32, "C")
        self.offsets: Offsets = np.require(offsets, np.int64, "C")
        self.times = times  # each event's microseconds since 1970, which never fall within a sequence
        self.unordered = unordered  # some events of a sequence share a time, and are then a set
        self.weights = weights  # each event's, finite and not negative
        self.users = users

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[list[Key]]:
        for parts in runs(self.offsets, LISTED):
            yield from self._lists(self.tokens, self.offsets[parts.start : parts.stop + 1])

    def __repr__(self) -> str:
        return f"<{len(self):,} sequences: {self.n_tokens:,} tokens of {len(self.vocabulary):,} ids>"

    @property
    def n_tokens(self) -> int:
        return len(self.tokens)

    @lazy
    def _tally(self) -> tuple[Doubles, Rows]:
        return count_rows([self.tokens], len(self.vocabulary))

    @lazy
    def _weighted_counts(self) -> Doubles:
        counts = np.zeros(len(self.vocabulary))
        for span in spans(self.n_tokens, BLOCK):
            counts += np.bincount(self.tokens[span], self.relative_weights(span), len(counts))
        return counts

    @property
    def traffic(self) -> Doubles:
        return self.counts if self.weights is None else self._weighted_counts

    @property
    def visits(self) -> Doubles:
        return self.traffic

    @lazy
    def mean_weight(self) -> float:
        return 1 if self.weights is None else float(self.weights.mean(dtype=float)) or 1

    def with_mean_weight(self, mean: float) -> "Sequences":
        """Return these sequences with `relative_weights` taken against another log's mean."""
        other = copy.copy(self)
        vars(other)["mean_weight"] = mean
        return other

    def relative_weights(self, events: slice | Offsets) -> Floats:
        """Return these events' weights as multiples of the mean, so that their unit does not matter."""
        if self.weights is None:
            return np.ones(len(self.tokens[events]), np.float32)
        return np.asarray(np.clip(self.weights[events] / self.mean_weight, LIGHTEST, HEAVIEST), np.float32)

    def keep(self, events: Mask) -> "Sequences":
        """Return the marked events with all their columns. A sequence that loses every event is dropped."""
        offsets, tokens = Ragged(self.offsets, self.tokens).keep(events)
        return Sequences(
            self.vocabulary,
            tokens,
            np.unique(offsets),
            times=None if self.times is None else self.times[events],
            unordered=self.unordered,
            weights=None if self.weights is None else self.weights[events],
            users=self.users and self.users._replace(rows=self.users.rows[np.diff(offsets) > 0]),
        )

    def paired(self, keep: Mask) -> Mask:
        paired = np.zeros(len(self.vocabulary), np.bool_)
        mark_paired(self.tokens, self.offsets, self._checked(keep), paired)
        return paired

    def n_chunks(self, size: int) -> int:
        return -(-self.n_tokens // size)

    def chunk(self, index: int, size: int, margin: int, epoch: int) -> Chunk:
        first, floor, _ = self._cut(index * size, size)
        last, begins, ceiling = self._cut((index + 1) * size, size)
        start = max(first - margin, floor)
        stop = last if last == begins else min(last + margin, ceiling)
        inside = slice(np.searchsorted(self.offsets, start, "right"), np.searchsorted(self.offsets, stop))
        offsets = np.concatenate([[start], self.offsets[inside], [stop]]) - start
        events: slice | Offsets = slice(start, stop)
        if self.unordered and self.times is not None:
            # A window over a shuffled set pairs each item with a few others, and with new ones each epoch.
            events = start + shuffle_sets(self.times[events], offsets, epoch << 32 | index)
        strengths = None if self.weights is None else np.sqrt(self.relative_weights(events))
        return Chunk(np.asarray(self.tokens[events]), offsets, first - start, last - start, strengths)

    def _cut(self, position: int, size: int) -> tuple[int, int, int]:
        """Return where to cut near `position`, and the bounds of the sequence there."""
        if position >= self.n_tokens:
            return (self.n_tokens,) * 3
        following = np.searchsorted(self.offsets, position, "right")
        start, stop = int(self.offsets[following - 1]), int(self.offsets[following])
        return position if stop - start > size else start, start, stop

    def fingerprint(self) -> str:
        columns = (column for column in (self.times, self.weights) if column is not None)
        return digest(self.vocabulary, self.tokens, self.offsets, np.array([self.unordered]), *columns)


def count_rows(blocks: Iterable[Rows], n_rows: int) -> tuple[Doubles, Rows]:
    """Return each row's count, and all rows in order of first appearance, absent ones last."""
    counts, arrivals, n_seen = np.zeros(n_rows), np.empty(n_rows, np.int32), 0
    for tokens in blocks:
        n_seen = tally(tokens, counts, arrivals, n_seen)
    arrivals[n_seen:] = np.flatnonzero(counts == 0)
    return counts, arrivals


def rank_rows(counts: Doubles, arrivals: Rows) -> Rows:
    return arrivals[np.argsort(-counts[arrivals], kind="stable")]


def survival(frequencies: Doubles, sample: float) -> Doubles:
    """Return word2vec's chance that an occurrence is kept. A `sample` of 1 or more is a count."""
    if not sample:
        return np.ones(len(frequencies))
    threshold = sample * frequencies.sum() if sample < 1 else sample * (3 + math.sqrt(5)) / 2
    ratio = threshold / np.maximum(frequencies, 1e-30)
    kept: Doubles = np.minimum(np.sqrt(ratio) + ratio, 1)
    return kept


def digest(vocabulary: Vocabulary, *arrays: NDArray[Any]) -> str:
    """Return a hash of the ids' text and of flat arrays."""
    state, ids = hashlib.sha256(), vocabulary.to_arrays()
    for array in (ids["text"], ids["offsets"], *arrays):
        state.update(len(array).to_bytes(8))
        for block in pieces(array, BLOCK):
            state.update(block.data)
    return state.hexdigest()
