"""Feed a corpus to the kernel, a chunk at a time, from several threads."""

import copy
import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from eges_c._native import builds
from eges_c._util.arrays import Doubles, Rows, round_up
from eges_c._util.lazy import lazy
from eges_c._util.threads import run_jobs, usable_cores
from eges_c.data.corpus import Chunk, Corpus
from eges_c.data.weights import Weights
from eges_c.errors import DivergenceError
from eges_c.training.kernel_config import KernelConfig

CHUNK_WORK = 2**29  # multiply-adds in a chunk: some tens of milliseconds


class Trainer:
    """A run is `n_steps` steps of one chunk each. A step is a function of its number and the seed."""

    collect: Callable[[], None] | None = None  # brings `weights` up to date, where they train elsewhere

    def __init__(
        self, corpus: Corpus, weights: Weights, workers: int, frequencies: Doubles, item_of: Rows
    ) -> None:
        """`KernelConfig` explains the last two arguments."""
        self.corpus, self.weights, self.settings = corpus, weights, weights.settings
        # More threads than cores would only take turns, and push each other's rows out of the caches.
        self.workers, self.frequencies = min(workers, usable_cores()) if workers > 1 else 1, frequencies
        self.config = KernelConfig.of(corpus, item_of, frequencies, weights, self.workers)
        self.epochs = self.settings.n_epochs(corpus.n_tokens, len(weights.items))
        self.chunk_size = self._chunk_size()
        self.n_chunks = corpus.n_chunks(self.chunk_size)
        self.n_steps = self.epochs * self.n_chunks

    def _chunk_size(self) -> int:
        corpus, weights, shape = self.corpus, self.weights, self.config.shape
        window = min(self.settings.window, corpus.n_tokens / len(corpus))
        rows_a_bag = 1 + len(weights.side.codes) / max(len(weights.items), 1)
        rows_a_token = 3 * (shape.pool + window) + 5 * rows_a_bag
        by_work = CHUNK_WORK / (rows_a_token * max(weights.layout.width, 64))
        # At least 32 chunks an epoch, so that a small corpus is shuffled and shared among workers too.
        return int(max(min(by_work, max(corpus.n_tokens / 32, 1024)), shape.centres))

    @lazy
    def _kernels(self) -> list[Any]:
        kernel = getattr(builds.load("eges_c._train"), type(self.weights.objective).__name__)
        return [kernel(self.weights, self.config) for _ in range(min(self.workers, self.n_chunks))]

    def current_weights(self) -> Weights:
        if self.collect:
            self.collect()
        return self.weights

    def using(self, weights: Weights, config: KernelConfig, workers: int) -> "Trainer":
        """Return a trainer that takes the same steps on other weights."""
        other = copy.copy(self)
        vars(other).pop("_kernels", None)
        other.weights, other.config, other.workers, other.collect = weights, config, workers, None
        return other

    def chunk(self, step: int) -> Chunk:
        epoch, place = divmod(step, self.n_chunks)
        order, _ = _shuffled_epoch(self.settings.seed, epoch, self.n_chunks)
        return self.corpus.chunk(int(order[place]), self.chunk_size, len(self.config.by_distance) - 1, epoch)

    def run(
        self, steps: Iterable[int], chunk_of: Callable[[int], Chunk] | None = None
    ) -> tuple[float, float]:
        """Take these steps, and return their summed loss and the summed weight of their pairs."""
        kernels, results, chunk = self._kernels, [], chunk_of or self.chunk
        run_jobs(
            lambda at, step: results.append(self._step(kernels[at], step, chunk(step))), steps, len(kernels)
        )
        return math.fsum(loss for loss, _ in results), math.fsum(mass for _, mass in results)

    def _step(self, kernel: Any, step: int, chunk: Chunk) -> tuple[float, float]:
        config, (epoch, place) = self.config, divmod(step, self.n_chunks)
        _, seeds = _shuffled_epoch(self.settings.seed, epoch, self.n_chunks)
        # Negatives follow one long sequence, of which each step takes its own stretch.
        draws = round_up(self.chunk_size, config.shape.centres) // config.shape.centres * config.shape.pool
        first_draw = (_first_draw(self.settings.seed) + step * draws) % 2**64
        rates = self._rate(step), self._rate(step + 1)
        loss, mass = kernel.train(chunk, *rates, int(seeds[place]), first_draw)
        # A pair that knows nothing loses under 1 for itself and for each negative.
        if not loss <= 100 * (1 + config.negative) * mass:
            raise DivergenceError.at(self.settings.rates[0])
        return loss, mass

    def _rate(self, step: int) -> float:
        first, last = self.settings.rates
        return first + (last - first) * step / self.n_steps


def _first_draw(seed: int) -> int:
    """Start each seed far from the others. The shift loses all but 24 bits, so the rest are mixed back in."""
    return (seed << 40) + (seed >> 24) * 0xD1B54A32D192ED03


@lru_cache(maxsize=2)
def _shuffled_epoch(seed: int, epoch: int, n_chunks: int) -> tuple[Any, Any]:
    """Return the order of an epoch's chunks, and a seed for each."""
    generator = np.random.default_rng([seed, epoch])
    return generator.permutation(n_chunks), generator.integers(2**63, size=n_chunks)
