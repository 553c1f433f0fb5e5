"""Lead workers through rounds of training and merging. Only step numbers and losses pass through here."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from eges_c._util.arrays import spans
from eges_c.distributed.pool import WorkerLost, WorkerPool
from eges_c.training.trainer import Trainer

# The most of the others' work that a worker may miss between two merges:
MISSED_SHARE = 1 / 32  # of the whole run
MISSED_VISITS = 16  # to the average item
BLOCK_BYTES = 1 << 24  # of a table that is being copied


def steps_per_round(trainer: Trainer, n_workers: int, merges: int | None) -> int:
    """Cut an epoch into rounds of about one length, in which the workers take equally many steps."""
    visits = trainer.epochs * trainer.corpus.n_tokens / len(trainer.weights.items)
    needed = (1 - 1 / n_workers) * max(1 / MISSED_SHARE, visits / MISSED_VISITS)
    rounds = max(1, math.ceil((merges or needed) / trainer.epochs))
    return n_workers * math.ceil(trainer.n_chunks / (rounds * n_workers))


class Rounds:
    """A `Runner` whose pool holds replicas of the trainer."""

    def __init__(self, trainer: Trainer, pool: WorkerPool, merges: int | None = None) -> None:
        self.table, self.pool = trainer.weights.table, pool
        self.length = steps_per_round(trainer, len(pool), merges)
        self.blocks = list(spans(len(self.table), max(1, BLOCK_BYTES // self.table[0].nbytes)))
        self.collected = 0  # the merges that `table` has seen
        self.aligned = False  # whether every worker is known to stand at the same merge

    def __call__(self, steps: Iterable[int]) -> tuple[float, float]:
        pending = iter(steps)
        rounds: list[list[int]] = []
        results: list[list[tuple[float, float]]] = []

        def new_rounds() -> Iterator[list[int]]:
            while batch := list(islice(pending, self.length)):
                rounds.append(batch)
                self.pool.failures = 0
                yield batch

        while True:
            try:
                if not self.aligned:
                    del results[self._align() - self.collected :]
                for batch in chain(rounds[len(results) :], new_rounds()):
                    self._round(batch, results)
                self._collect()
                break
            except WorkerLost as lost:
                self.aligned = False
                self.pool.recover(lost)
        self.collected += len(rounds)
        loss, mass = map(math.fsum, zip((0, 0), *chain.from_iterable(results), strict=True))
        return loss, mass

    def _round(self, steps: list[int], results: list[list[tuple[float, float]]]) -> None:
        pool, n = self.pool, len(self.pool)
        trained = [pool.call(at, "train", steps[at::n], at, n, returns=1 + n) for at in range(n)]
        losses, *parts = zip(*trained, strict=True)
        # Recorded first: once any worker has applied the merge, a recovery will not repeat this round.
        results.append(pool.get(list(losses)))
        merged = [pool.call(worker, "merge", *parts[worker]) for worker in range(n)]
        del trained, parts  # the object store frees them once they are merged
        pool.get([pool.call(worker, "apply", *merged) for worker in range(n)])

    def _align(self) -> int:
        """Bring all workers to the newest merge that one of them, or else the driver, has. Return it."""
        pool, workers = self.pool, range(len(self.pool))
        reached: list[int] = pool.get([pool.call(worker, "last_merge") for worker in workers])
        newest = max(self.collected, *reached)
        behind = [worker for worker in workers if reached[worker] < newest]
        for block in self.blocks if behind else ():
            if newest in reached:
                rows = pool.call(reached.index(newest), "read", block)
            else:
                rows = pool.put(self.table[block])
            pool.get([pool.call(worker, "write", block, rows) for worker in behind])
        pool.get([pool.call(worker, "restart", newest) for worker in workers])
        self.aligned = True
        return newest

    def _collect(self) -> None:
        """Copy the last merge to the driver's table, a block from each worker at a time.

        Should every worker die half-way, the rounds are repeated with some blocks trained already.
        """
        pool = self.pool
        for first in range(0, len(self.blocks), len(pool)):
            blocks = self.blocks[first : first + len(pool)]
            copies = pool.get([pool.call(worker, "read", block) for worker, block in enumerate(blocks)])
            for block, rows in zip(blocks, copies, strict=True):
                self.table[block] = rows
