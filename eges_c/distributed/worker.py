"""One worker's part in a training run. It knows nothing of Ray."""

from typing import Any

import numpy as np

from eges_c._native import builds
from eges_c._util.arrays import Floats, Offsets, pieces
from eges_c._util.memory import require_memory
from eges_c._util.threads import run_jobs
from eges_c.distributed.working_set import Planner


class Worker:
    """Of n workers, number i owns the shard `table[i::n]`, which spreads busy items and values evenly.

    A round is `request`, `lend`, `train` and `merge`. Each call returns one value for each worker, and the
    next takes one from each. A worker's own rows do not travel, so None stands in their place.
    """

    def __init__(self, planner: Planner, threads: int) -> None:
        self.planner, self.threads, self.whole = planner, threads, planner.whole
        self.loops = builds.load("eges_c._native.merge")
        self._rooms: dict[str, Floats] = {}

    def own(self, number: int, n_workers: int) -> None:
        """Start again with an empty shard."""
        self.number, self.n_workers = number, n_workers
        self.shard = self.whole.zeros(0, 0)  # frees the old one first
        n_rows = len(range(number, self.whole.shape[0], n_workers))
        try:
            require_memory({"a worker's share of the weights": 4 * n_rows * self.whole.shape[1]})
        except MemoryError as error:
            raise MemoryError(f"{error}, or use more workers on more machines") from None
        self.shard = self.whole.zeros(n_rows, self.whole.shape[1])

    def write(self, first: int, rows: Floats) -> None:
        self.shard[first : first + len(rows)] = rows

    def read(self, first: int, count: int) -> Floats:
        return self.shard[first : first + count]

    def request(self, steps: list[int]) -> tuple[Offsets, ...]:
        """Return the rows of each shard that these steps need."""
        self.set = self.planner.working_set(steps, self.threads) if steps else None
        rows, owners = np.divmod(self.set.rows if self.set else np.empty(0, np.int64), self.n_workers)
        order = owners.astype(np.min_scalar_type(self.n_workers)).argsort(kind="stable")
        self.places = np.split(order, np.bincount(owners, minlength=self.n_workers).cumsum()[:-1])
        return tuple(rows[places] for places in self.places)

    def lend(self, *requests: Offsets) -> tuple[Floats | None, ...]:
        """Return the rows that each worker asked for."""
        self.lent = [rows.copy() for rows in requests]
        return self._parcels(self.shard, self.lent)

    def train(self, *parcels: Floats | None) -> tuple[Any, ...]:
        """Take the steps. Return their (loss, mass), and then the rows that each worker lent."""
        self.table, result = self._room("working set", sum(map(len, self.places))), (0.0, 0.0)
        for places, parcel in zip(self.places, parcels, strict=True):
            if parcel is None:
                self._copy(self.table, places, self.shard, self.lent[self.number])
            else:
                self._copy(self.table, places, parcel, np.arange(len(parcel)))
        if self.set:
            _, trainer, chunks = self.set
            trainer.weights.table = self.table
            result = trainer.run(chunks, chunks.__getitem__)
        self.set = None
        return result, *self._parcels(self.table, self.places)

    def merge(self, *parcels: Floats | None) -> None:
        """Take back the rows that were lent."""
        parts = [
            (rows, self.table, self.places[self.number])
            if parcel is None
            else (rows, parcel, np.arange(len(rows)))
            for rows, parcel in zip(self.lent, parcels, strict=True)
        ]
        width, adagrad = self.whole.layout.width, self.whole.objective.adagrad
        bounds = np.linspace(0, len(self.shard), self.threads + 1).astype(np.int64)

        def merge_between(_: int, at: int) -> None:
            spans = [slice(*rows.searchsorted(bounds[at : at + 2])) for rows in self.lent]
            some = [
                (rows[s], table, places[s]) for s, (rows, table, places) in zip(spans, parts, strict=True)
            ]
            self.loops.merge(self.shard, some, width, adagrad, self.planner.pace.boost)

        run_jobs(merge_between, range(self.threads), self.threads)

    def _parcels(self, table: Floats, wanted: list[Offsets]) -> tuple[Floats | None, ...]:
        """Copy out each other worker's rows. The pool sends them before the next call overwrites them."""
        sizes = [len(rows) * (worker != self.number) for worker, rows in enumerate(wanted)]
        parcels: list[Any] = np.split(self._room("parcels", sum(sizes)), np.cumsum(sizes)[:-1])
        for parcel, rows in zip(parcels, wanted, strict=True):
            self._copy(parcel, np.arange(len(parcel)), table, rows[: len(parcel)])
        parcels[self.number] = None
        return tuple(parcels)

    def _copy(self, to: Floats, places: Offsets, table: Floats, rows: Offsets) -> None:
        size = len(rows) // self.threads + 1
        jobs = zip(pieces(places, size), pieces(rows, size), strict=True)
        run_jobs(lambda _, job: self.loops.copy_rows(to, job[0], table, job[1]), jobs, self.threads)

    def _room(self, name: str, n_rows: int) -> Floats:
        """Return rows that are kept between rounds, because fresh pages cost more than filling them does."""
        if name not in self._rooms or len(self._rooms[name]) < n_rows:
            self._rooms[name] = self.whole.zeros(n_rows + n_rows // 8, self.whole.shape[1])
        return self._rooms[name][:n_rows]
