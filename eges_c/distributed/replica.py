"""One worker's part in a training run. It knows nothing of Ray."""

import copy
from typing import Any, NamedTuple

import numpy as np

from eges_c._native import builds
from eges_c._util.arrays import Floats, Rows
from eges_c._util.memory import require_memory
from eges_c._util.threads import run_jobs
from eges_c.data.corpus import Sequences
from eges_c.data.weights import Weights
from eges_c.training.trainer import Trainer


class Changes(NamedTuple):
    rows: Rows
    deltas: Floats


def portable(trainer: Trainer) -> Trainer:
    """Return the trainer with a blank table that is not allocated yet. The real one travels in blocks."""
    light = trainer.using(Weights(trainer.weights.side, trainer.weights.settings), trainer.config, 1)
    if isinstance(trainer.corpus, Sequences):
        # Only plain arrays go through the object store uncopied, and a memmap is a subclass.
        light.corpus = corpus = copy.copy(trainer.corpus)
        corpus.tokens, corpus.offsets = np.asarray(corpus.tokens), np.asarray(corpus.offsets)
        # A chunk needs no users, and times only to find its sets.
        corpus.users, corpus.times = None, corpus.times if corpus.unordered else None
    return light


class Replica:
    """Trains on `table`, and keeps in `base` the last merge, which is the same on every worker.

    Of n workers, number i merges the rows i, i + n, ..., which spreads popular items and side values evenly.
    """

    def __init__(self, trainer: Trainer, threads: int) -> None:
        self.trainer, self.threads = portable(trainer), threads
        self.loops = builds.load("eges_c._native.merge")
        weights = self.trainer.weights
        n_bytes = weights.n_bytes
        require_memory({"a worker's weights": n_bytes, "its last merge": n_bytes, "its changes": n_bytes})
        self.table, self.base = weights.table, np.empty(weights.shape, np.float32)
        # Kept between merges, because fresh pages cost more than filling them does.
        self.outbox = Changes(np.empty(len(self.base), np.int32), np.empty_like(self.base))
        self.sums = np.empty_like(self.base)  # only a worker's share of these pages is ever used
        self.merges = -1  # how many `base` has seen; -1 while it holds no whole table

    def train(self, steps: list[int], worker: int, n_workers: int) -> tuple[Any, ...]:
        """Take the steps. Return their (loss, mass), then the changes that each other worker is to merge."""
        result = self.trainer.run(steps)
        parts = list(map(Changes, *(np.array_split(array, n_workers) for array in self.outbox)))

        def find(_: int, owner: int) -> None:
            count = self.loops.find_changes(self.table, self.base, owner, n_workers, *parts[owner])
            parts[owner] = Changes(parts[owner].rows[:count], parts[owner].deltas[:count])

        run_jobs(find, range(n_workers), min(self.threads, n_workers))
        self.own_part = parts[worker]
        return result, *parts[:worker], None, *parts[worker + 1 :]

    def merge(self, *sent: Changes | None) -> Changes:
        """Return what the workers' changes to this worker's rows come to."""
        parts = [part or self.own_part for part in sent]
        weights, touched = self.trainer.weights, np.zeros(len(self.base), np.bool_)
        for part in parts:
            touched[part.rows] = True
        rows = np.flatnonzero(touched).astype(np.int32)
        sums = self.sums[: len(rows)]
        totals = sums, np.zeros(len(rows), np.float32), np.zeros(len(rows), np.int32)
        for part in parts:
            places = rows.searchsorted(part.rows).astype(np.int32)
            self.loops.add_changes(*totals, places, part.deltas, weights.layout.width)
        accumulators = self.base[rows, weights.layout.accumulator] if weights.objective.adagrad else None
        self.loops.damp(*totals, accumulators, weights.layout.width)
        return Changes(rows, sums)

    def apply(self, *merged: Changes) -> None:
        run_jobs(
            lambda _, part: self.loops.apply_changes(self.table, self.base, *part),
            merged,
            min(self.threads, len(merged)),
        )
        self.merges += 1

    def last_merge(self) -> int:
        return self.merges

    def read(self, block: slice) -> Floats:
        return self.base[block]

    def write(self, block: slice, rows: Floats) -> None:
        self.base[block], self.merges = rows, -1

    def restart(self, merges: int) -> None:
        """Forget what was trained since `base`, which is now the table after so many merges."""
        self.table[:], self.merges = self.base, merges
        # Planned anew, because the driver planned for its own number of threads.
        old = self.trainer
        self.trainer = Trainer(old.corpus, old.weights, self.threads, old.frequencies, old.config.item_of)
