"""The few rows that some steps of a run touch, as a small model of their own."""

import copy
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from eges_c._native import builds
from eges_c._util.arrays import Offsets, Rows, scrambled
from eges_c._util.ragged import Ragged
from eges_c._util.threads import run_jobs
from eges_c.data.corpus import Chunk, Corpus, Sequences, survival
from eges_c.data.fields import Field
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Vocabulary
from eges_c.data.weights import Weights
from eges_c.distributed.pace import Pace
from eges_c.settings import Settings
from eges_c.training.kernel_config import KernelConfig, item_shares
from eges_c.training.trainer import Trainer

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
# How often the kernel draws a row that was fetched only to be a negative. Under plain SGD it is once, since
# repeats cost several points of hit rate there.
NEGATIVE_REUSE = 8


@dataclass(frozen=True)
class CodedSide:
    """What training reads of a `SideInfo`. It has no ids, which each worker would have to index anew."""

    fields: tuple[Field, ...]
    held: Ragged
    field_of: Rows

    def __len__(self) -> int:
        return self.held.n_lists

    @property
    def codes(self) -> Rows:
        return self.held.values

    @property
    def n_values(self) -> int:
        return len(self.field_of)

    def weights(self, settings: Settings) -> Weights:
        return Weights(cast(SideInfo, self), settings)


class WorkingSet(NamedTuple):
    rows: Offsets  # of the whole table, ascending
    trainer: Trainer  # whose weights are to be filled with those rows
    chunks: dict[int, Chunk]  # by step, with the tokens that this trainer knows


class Planner:
    """Makes working sets. It holds only plain arrays, so the workers of one machine share a single copy.

    Its steps are the small ones of its `pace`.
    """

    def __init__(self, trainer: Trainer, pace: Pace) -> None:
        side, corpus, frequencies = trainer.weights.side, trainer.corpus, trainer.frequencies
        alpha, min_alpha = (pace.boost * rate for rate in trainer.settings.rates)
        settings = replace(trainer.settings, alpha=alpha, min_alpha=min_alpha)
        self.pace, self.side = pace, CodedSide(side.fields, side.held, side.field_of)
        self.whole, config = self.side.weights(settings), trainer.config  # its table is never allocated
        if pace.boost != 1:  # a higher rate needs shorter tiles
            config = KernelConfig.of(corpus, config.item_of, frequencies, self.whole, 1)
            config = replace(config, loss=trainer.config.loss)

        self._uncut = trainer.using(self.whole, config, 1)
        self._uncut.corpus, self._uncut.settings = _only_chunks(corpus), settings
        del self._uncut.frequencies
        self._trainer = cut = copy.copy(self._uncut)
        cut.n_chunks, cut.n_steps = pace.parts * cut.n_chunks, pace.parts * cut.n_steps
        cut.chunk_size = math.ceil(cut.chunk_size / pace.parts)

        tokens, self._noise = item_shares(frequencies, settings)
        self._tokens = tokens.astype(np.float32)
        kept = cut.chunk_size * np.average(survival(frequencies, settings.sample), weights=frequencies)
        reuse = NEGATIVE_REUSE if self.whole.objective.adagrad else 1
        self._samples_a_step = math.ceil(kept * config.shape.pool / config.shape.centres / reuse)

    def working_set(self, steps: list[int], threads: int) -> WorkingSet:
        whole, config = self.whole, self._trainer.config
        renumber = builds.load("eges_c._native.merge").renumber
        chunks = self._chunks(steps, threads)
        ids, tokens = renumber(np.concatenate([chunk.tokens for chunk in chunks]), len(config.item_of))
        parts = np.split(tokens, np.cumsum([len(chunk.tokens) for chunk in chunks[:-1]], dtype=int))
        chunks = [chunk._replace(tokens=part) for chunk, part in zip(chunks, parts, strict=True)]

        met, sample = config.item_of[ids], self._sample_negatives(steps)
        items, places = renumber(np.concatenate([met, sample]), len(self.side))
        item_of = places[: len(ids)]
        # An item of the chunks keeps its own chance to be a negative. The sample stands for all the others.
        noise = np.bincount(places[len(ids) :], minlength=len(items)) / len(sample)
        exact = item_of[met >= 0] if len(items) < len(self.side) else slice(None)
        noise[exact] = self._noise[items[exact]]

        offsets, codes = self.side.held.take(items)
        values, codes = renumber(codes, self.side.n_values)
        side = CodedSide(self.side.fields, Ragged(offsets, codes), self.side.field_of[values])
        weights = side.weights(whole.settings)
        config = replace(config, keep=None if config.keep is None else config.keep[ids])
        config = config.for_part(weights, item_of, self._tokens[items].astype(float), noise, threads)
        sections = [
            (0, items),
            (whole.first_value, values),
            (whole.first_context, items if whole.objective.has_contexts else items[:0]),
            (whole.shape[0] - 1, np.zeros(1, np.int32)),
        ]
        rows = np.concatenate([first + some.astype(np.int64) for first, some in sections])
        trainer = self._trainer.using(weights, config, min(threads, len(steps)))
        return WorkingSet(rows, trainer, dict(zip(steps, chunks, strict=True)))

    def _chunks(self, steps: list[int], threads: int) -> list[Chunk]:
        parts, margin = self.pace.parts, len(self._uncut.config.by_distance) - 1
        uncut: dict[int, Chunk] = {}
        run_jobs(
            lambda _, at: uncut.update({at: self._uncut.chunk(at)}), {s // parts for s in steps}, threads
        )
        return [_part(uncut[step // parts], step % parts, parts, margin) for step in steps]

    def _sample_negatives(self, steps: list[int]) -> Rows:
        """Take these steps' stretches of one long sequence, in which an item comes up at even intervals."""
        config, count = self._trainer.config, self._samples_a_step
        draws = (count * np.array(steps)[:, None] + np.arange(count)).ravel().view(np.uint64)
        start = scrambled(np.array([self.whole.settings.seed % 2**64], np.uint64))
        # A point's whole part picks a place in the alias table, and its fraction one of the two items there.
        fractions, places = np.modf(
            ((start + draws * GOLDEN) >> np.uint64(12)) * (len(config.accept) / 2**52)
        )
        places = places.astype(np.int32)
        return np.where(fractions < config.accept[places], places, config.alias[places])


def _part(chunk: Chunk, number: int, parts: int, margin: int) -> Chunk:
    """Return one of a chunk's equal parts, with `margin` tokens of context at each cut."""
    if parts == 1:
        return chunk
    first, last = (chunk.first + (chunk.last - chunk.first) * at // parts for at in (number, number + 1))
    start, stop = max(first - margin, 0), min(last + margin, len(chunk.tokens))
    offsets = np.unique(chunk.offsets.clip(start, stop)) - start
    strengths = None if chunk.strengths is None else chunk.strengths[start:stop]
    return Chunk(chunk.tokens[start:stop], offsets, first - start, last - start, strengths)


def _only_chunks(corpus: Corpus) -> Corpus:
    """Return the corpus without what a chunk does not need: its ids, its users and its private counts."""
    light = copy.copy(corpus)
    light.__dict__ = {name: value for name, value in vars(corpus).items() if not name.startswith("_")}
    light.vocabulary = cast(Vocabulary, range(len(corpus.vocabulary)))
    if isinstance(light, Sequences):
        light.users, light.times = None, light.times if light.unordered else None  # times only find the sets
    return light
