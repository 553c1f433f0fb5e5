"""How far the workers go between two merges, and how boldly."""

import math
from typing import NamedTuple

from eges_c.training.trainer import Trainer

MERGES, MERGES_BY_SGD = 20, 32  # in a run of two workers
GROWTH = 0.75  # the merges grow by this power of the number of other workers
MISSED_VISITS = 16  # the most of the others' visits to the average item that a worker may miss in a round
LEAST_STEPS = 4  # of a worker in a round, so that the workers' shares are about equal
LEAST_TOKENS = 128  # of a step
MOST_BOOST = 3  # times the default learning rate


class Pace(NamedTuple):
    parts: int  # each step of the run is cut into so many smaller ones
    steps: int  # of those, for one worker in one round
    boost: float  # a worker's learning rate is so many times the run's; _native/merge.pyx says why

    @classmethod
    def of(cls, trainer: Trainer, n_workers: int, merges: int | None) -> "Pace":
        """Cut each epoch into rounds of about one length."""
        objective = trainer.weights.objective
        visits = trainer.epochs * trainer.corpus.n_tokens / len(trainer.weights.items)
        least = (MERGES if objective.adagrad else MERGES_BY_SGD) * (n_workers - 1) ** GROWTH
        needed = max(least, (1 - 1 / n_workers) * visits / MISSED_VISITS)
        shares = n_workers * max(1, math.ceil((merges or needed) / trainer.epochs))  # of an epoch
        parts = math.ceil(LEAST_STEPS * shares / trainer.n_chunks)
        parts = max(1, min(parts, trainer.chunk_size // LEAST_TOKENS))
        boost = min(math.sqrt(n_workers), MOST_BOOST * objective.alpha / trainer.settings.rates[0])
        return cls(
            parts, math.ceil(parts * trainer.n_chunks / shares), 1 if objective.adagrad else max(boost, 1)
        )
