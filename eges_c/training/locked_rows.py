"""gensim's `vectors_lockf`: each word's vector takes only its share of what training would change."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np

from eges_c._util.arrays import Floats
from eges_c.training.epochs import Runner
from eges_c.training.trainer import Trainer


@contextmanager
def with_locks(shares: Floats, trainer: Trainer) -> Iterator[Runner]:
    """A training backend that draws locked rows back between chunks, so that the kernel pays nothing."""
    vectors, locked = trainer.weights.own_rows, np.flatnonzero(shares != 1)
    # Drawing a row back costs less than training a token, so this many steps outweigh it.
    n_steps = max(trainer.workers, len(locked) // trainer.chunk_size)

    def run(steps: Iterable[int]) -> tuple[float, float]:
        pending, totals = iter(steps), np.zeros(2)
        while some := list(islice(pending, n_steps)):
            before = vectors[locked]
            try:
                totals += trainer.run(some)
            finally:
                vectors[locked] = before + shares[locked, None] * (vectors[locked] - before)
        return float(totals[0]), float(totals[1])

    yield run if len(locked) else trainer.run
