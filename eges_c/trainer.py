"""Feed a corpus to the kernel, a chunk at a time, from several threads."""

import math
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from eges_c import native
from eges_c.arrays import Doubles, Rows
from eges_c.corpus import Corpus
from eges_c.settings import Settings
from eges_c.task import Task
from eges_c.threads import run_jobs
from eges_c.weights import Weights

CHUNK_WORK = 2**29  # multiply-adds in a chunk: some tens of milliseconds


class DivergenceError(FloatingPointError, ValueError):
    """The weights grew without bound."""

    @classmethod
    def blaming(cls, settings: Settings) -> "DivergenceError":
        return cls(f"training diverged: lower alpha, which is {settings.rates[0]:g}")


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
        self.frequencies = frequencies
        self.task = Task.plan(corpus, items, frequencies, weights, workers)
        self.epochs = settings.n_epochs(corpus.n_tokens, len(weights.items))
        window = min(settings.window, corpus.n_tokens / len(corpus))
        rows_read = 3 * (self.task.pool + window) + 5 * self._mean_members()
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
        draws = -(-self.chunk_size // self.task.tile) * self.task.pool
        first_draw = ((self.settings.seed << 40) + step * draws) % 2**64
        loss, mass = kernel.train(
            chunk, self._rate(step), self._rate(step + 1), int(seeds[place]), first_draw
        )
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
