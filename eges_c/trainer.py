"""Feed a corpus to the kernel, a chunk at a time, from several threads."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from eges_c import native
from eges_c._alias import build_alias
from eges_c.arrays import Doubles, Floats, Offsets, Rows
from eges_c.corpus import Corpus
from eges_c.settings import Settings
from eges_c.threads import run_jobs
from eges_c.weights import Weights

TEMPERATURE = 10.0
BUSY = 0.01  # writes to a row in a tile
MISSED_WRITES = 64
CHUNK_WORK = 2**29  # multiply-adds in a chunk: some tens of milliseconds


class DivergenceError(FloatingPointError, ValueError):
    """The weights grew without bound."""

    @classmethod
    def blaming(cls, settings: Settings) -> "DivergenceError":
        return cls(f"training diverged: lower alpha, which is {settings.rates[0]:g}")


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
    pool: int
    tile: int
    slope: float
    bias: float
    cbow: bool
    cbow_mean: bool
    own_dropout: float  # the chance that an occurrence trains as a cold item
    value_dropout: float  # otherwise, the chance that each of its values is left out
    logit_rate: float  # as a share of the learning rate
    private: Offsets  # with `due`, the result of `busiest_rows`
    due: Offsets

    @classmethod
    def plan(cls, corpus: Corpus, items: Rows, frequencies: Doubles, weights: Weights, workers: int) -> "Task":
        settings = weights.settings
        negative, cosine = settings.n_negatives(corpus.n_tokens), settings.cosine
        keep = np.append(survival(frequencies, settings.sample), 0)[items].astype(np.float32)
        by_distance = np.ones(min(settings.window, corpus.n_tokens) + 1, np.float32)
        by_distance[0] = 0
        if cosine:
            by_distance[1:] /= np.arange(1, len(by_distance))
        noise = negative_weights(frequencies, settings.ns_exponent)
        pool = int(os.environ.get("POOL", 8 if negative < 10 else 16 if negative < 40 else 32))
        tile = int(os.environ.get("TILE", 36 if cosine else 18))
        kept = frequencies * survival(frequencies, settings.sample)
        private, due = busiest_rows(weights, tile * kept / kept.sum(), pool * noise / noise.sum(), workers)
        return cls(
            items,
            keep if settings.sample else None,
            *build_alias(noise, np.array([0, len(noise)])),
            by_distance,
            settings.shrink_windows,
            negative,
            pool=pool,
            tile=tile,
            slope=TEMPERATURE if cosine else 1,
            bias=-2 - 1.3 * math.log(negative) if cosine else 0,
            cbow=settings.window_as is not None,
            cbow_mean=settings.window_as == "mean",
            # Side information that says nothing cannot stand in for an item.
            own_dropout=0.1 * cosine * (math.exp(weights.field_logits.max()) if weights.attends else 1),
            value_dropout=0.3 * cosine,
            logit_rate=0.1 if cosine else 1,
            private=private,
            due=due,
        )


def busiest_rows(weights: Weights, as_token: Doubles, as_negative: Doubles, workers: int) -> tuple[Offsets, Offsets]:
    """Choose the rows that each thread copies, given how often a tile holds each item in either role.

    Returns them, busiest first, and how many to trade every 1, 2, 4, ... tiles.
    """
    if workers == 1:
        return np.empty(0, np.int64), np.zeros(1, np.int64)
    side, as_target = weights.side, as_token + as_negative
    as_bag = as_target if weights.settings.cosine else as_token
    values = np.bincount(side.codes, np.repeat(as_bag, np.diff(side.offsets)), side.n_values)
    writes = np.concatenate([as_bag, values, as_target[: len(weights.contexts)]])
    rows = np.flatnonzero(writes > float(os.environ.get("BUSY", BUSY)))
    rows = rows[np.argsort(-writes[rows])]
    rows = rows[np.sort(np.unique(rows % native.load("_train").PRIVATE_PLACES, return_index=True)[1])]
    # A copy misses about the same number of the other threads' writes, however many they are.
    periods = float(os.environ.get("MISS", MISSED_WRITES)) / (workers - 1) / writes[rows]
    return rows, np.append(np.searchsorted(periods, 2.0 ** np.arange(1, 16)), len(rows))


def survival(frequencies: Doubles, sample: float) -> Doubles:
    """Return word2vec's chance that an occurrence is kept. A `sample` of 1 or more is a count."""
    if not sample:
        return np.ones(len(frequencies))
    threshold = sample * frequencies.sum() if sample < 1 else sample * (3 + math.sqrt(5)) / 2
    ratio = threshold / np.maximum(frequencies, 1e-30)
    kept: Doubles = np.minimum(np.sqrt(ratio) + ratio, 1)
    return kept


def negative_weights(frequencies: Doubles, exponent: float) -> Doubles:
    logs = exponent * np.log(np.maximum(frequencies, 1e-30))
    weights: Doubles = np.exp(logs - logs.max())
    return weights


class Trainer:
    """A run is `n_steps` steps of one chunk each. A step is a function of its number and the seed."""

    def __init__(
        self,
        corpus: Corpus,
        weights: Weights,
        workers: int,
        frequencies: Doubles,
        items: Rows | None = None,
    ) -> None:
        """`frequencies` has one entry for each item of `weights`; `items` is `Task.item_of`."""
        settings = weights.settings
        items = weights.items.rows(corpus.vocabulary) if items is None else items
        self.corpus, self.weights, self.settings, self.workers = corpus, weights, settings, workers
        self.task = Task.plan(corpus, items, frequencies, weights, workers)
        self.epochs = settings.n_epochs(corpus.n_tokens, len(weights.items))
        rows_read = 3 * (self.task.pool + len(self.task.by_distance)) + 5 * self._mean_members()
        # At least 32 chunks an epoch, so that a small corpus is shuffled and shared among workers too.
        by_work = CHUNK_WORK / (rows_read * max(weights.width, 64))
        self.chunk_size = int(max(min(by_work, max(corpus.n_tokens / 32, 1024)), self.task.tile))
        self.n_chunks = corpus.n_chunks(self.chunk_size)
        self.n_steps = self.epochs * self.n_chunks

    def _mean_members(self) -> float:
        return 1 + len(self.weights.side.codes) / max(len(self.weights.items), 1)

    @cached_property
    def _kernels(self) -> list[Any]:
        kernel = native.load("_train")
        return [kernel.Worker(self.weights, self.task) for _ in range(min(self.workers, self.n_chunks))]

    def run(self, steps: Iterable[int]) -> tuple[float, float]:
        """Take these steps, and return their summed loss and the summed weight of their pairs."""
        kernels, results = self._kernels, []
        run_jobs(lambda worker, step: results.append(self._step(kernels[worker], step)), steps, len(kernels))
        return math.fsum(loss for loss, _ in results), math.fsum(mass for _, mass in results)

    def _step(self, kernel: Any, step: int) -> tuple[float, float]:
        epoch, place = divmod(step, self.n_chunks)
        order, seeds = _epoch_plan(self.settings.seed, epoch, self.n_chunks)
        chunk = self.corpus.chunk(int(order[place]), self.chunk_size, len(self.task.by_distance) - 1, epoch)
        loss, mass = kernel.train(chunk, self._rate(step), self._rate(step + 1), int(seeds[place]))
        # A pair that knows nothing loses under 1 for itself and for each negative.
        if not loss <= 100 * (1 + self.task.negative) * mass:
            raise DivergenceError.blaming(self.settings)
        return loss, mass

    def _rate(self, step: int) -> float:
        first, last = self.settings.rates
        return first + (last - first) * step / self.n_steps


@lru_cache(maxsize=2)
def _epoch_plan(seed: int, epoch: int, n_chunks: int) -> tuple[Any, Any]:
    """Return the order of an epoch's chunks, and a seed for each."""
    generator = np.random.default_rng([seed, epoch])
    return generator.permutation(n_chunks), generator.integers(2**63, size=n_chunks)
