"""Lead workers through rounds of training and merging. Only steps and losses pass through here."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar

import numpy as np

from eges_c._util.arrays import spans
from eges_c.distributed.pool import WorkerLost, WorkerPool
from eges_c.distributed.working_set import Planner
from eges_c.training.trainer import Trainer

BLOCK_BYTES = 1 << 24  # of a shard that is being copied
# The driver renews its copy of the table this often, unless that would take over this share of the time.
COPY_SECONDS, COPY_SHARE = 600, 1 / 20
# A longer round moves fewer rows for each event. All copies of a round's rows may take this share of the
# table, or so many bytes together, or so many for each worker.
TABLE_SHARE, BYTES_TOGETHER, BYTES_EACH = 1 / 4, 1 << 30, 1 << 28

Result = TypeVar("Result")


class Rounds:
    """A `Runner` whose pool holds a `Worker` for each shard.

    A worker that dies takes its shard with it. All then go back to the driver's copy of the table, and
    repeat the rounds since, which are functions of their steps.
    """

    def __init__(self, trainer: Trainer, planner: Planner, pool: WorkerPool) -> None:
        self.trainer, self.weights, self.planner, self.pool = trainer, trainer.weights, planner, pool
        self.length = self._length()
        self.uncopied: list[list[int]] = []  # the rounds that the driver's table has not seen
        self.dealt = False  # whether the shards hold that table, with those rounds
        self.copy_due = time.monotonic() + COPY_SECONDS

    def __enter__(self) -> Self:
        self.trainer.collect = self.collect
        return self

    def __exit__(self, *_: object) -> None:
        self.trainer.collect = None

    def __call__(self, steps: Iterable[int]) -> tuple[float, float]:
        parts, results = self.planner.pace.parts, []
        pending = (parts * step + part for step in steps for part in range(parts))
        while batch := list(islice(pending, self.length)):
            results += self._despite_deaths(partial(self._train, batch))
            self.uncopied.append(batch)
            if time.monotonic() >= self.copy_due:
                self.collect()
        return math.fsum(loss for loss, _ in results), math.fsum(mass for _, mass in results)

    def collect(self) -> None:
        """Bring the driver's table up to date."""
        if self.uncopied:
            start = time.monotonic()
            self._despite_deaths(self._copy_shards)
            self.uncopied, now = [], time.monotonic()
            self.copy_due = now + max(COPY_SECONDS, (now - start) / COPY_SHARE)

    def _despite_deaths(self, work: Callable[[], Result]) -> Result:
        while True:
            try:
                if not self.dealt:
                    self._deal()
                    for batch in self.uncopied:
                        self._train(batch)
                    self.dealt = True
                result = work()
            except WorkerLost as lost:
                self.pool.recover(lost)
                # Copied at once, so that a second death does not repeat the same rounds again.
                self.length, self.dealt, self.copy_due = self._length(), False, 0
            else:
                self.pool.failures = 0
                return result

    def _length(self) -> int:
        """Return the steps of a round: the pace's, or as many as a trial shows the workers have room for."""
        n, threads, wanted = len(self.pool), self.pool.threads, self.planner.pace.steps
        # A borrowed row is also in a parcel, and in the object store on its way out and on its way back.
        copies = n + 3 * (n - 1)
        room = max(TABLE_SHARE * self.weights.n_bytes, BYTES_TOGETHER, n * BYTES_EACH) / copies
        steps = wanted if self.weights.n_bytes <= room else min(threads, wanted)
        while steps < wanted:
            more = min(steps + threads * math.ceil(steps / threads / 4), wanted)
            if self.planner.working_set(list(range(more)), 1).trainer.weights.n_bytes > room:
                break
            steps = more
        return n * steps

    def _train(self, steps: list[int]) -> list[tuple[float, float]]:
        """Take one round, or several if there are fewer workers than it was cut for."""
        return [result for span in spans(len(steps), self.length) for result in self._round(steps[span])]

    def _round(self, steps: list[int]) -> list[tuple[float, float]]:
        pool, n = self.pool, len(self.pool)

        def exchange(method: str, given: list[Any], returns: int) -> list[Any]:
            """Call each worker with its arguments, and regroup what they return by whom it is for."""
            handles = [pool.call_for_many(at, method, *given[at], returns=returns) for at in range(n)]
            return list(zip(*handles, strict=True))

        mail = exchange("request", [[share.tolist()] for share in np.array_split(steps, n)], n)
        mail = exchange("lend", mail, n)
        results, *mail = exchange("train", mail, 1 + n)
        merged = [pool.call(at, "merge", *mail[at]) for at in range(n)]
        del mail  # the object store frees the rows once they are merged
        return pool.get([*results, *merged])[:n]

    def _blocks(self) -> Iterator[slice]:
        """Cut the table so that each block starts with a row of the first shard."""
        n_rows, stride = self.weights.shape
        return spans(n_rows, len(self.pool) * max(1, BLOCK_BYTES // (4 * stride)))

    def _deal(self) -> None:
        pool, n, table = self.pool, len(self.pool), self.weights.table
        pool.get([pool.call(at, "own", at, n) for at in range(n)])
        for block in self._blocks():
            parts = (np.ascontiguousarray(table[block][at::n]) for at in range(n))
            pool.get([pool.call(at, "write", block.start // n, part) for at, part in enumerate(parts)])

    def _copy_shards(self) -> None:
        """Fill a new table, because the old one must stay whole in case a worker dies half-way."""
        pool, n, table = self.pool, len(self.pool), self.weights.zeros(*self.weights.shape)
        for block in self._blocks():
            count = -(-len(table[block]) // n)
            parts = pool.get([pool.call(at, "read", block.start // n, count) for at in range(n)])
            for at, part in enumerate(parts):
                table[block][at::n] = part
        self.weights.table = table
