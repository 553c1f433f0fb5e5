"""Hold a log's encoded rows, on disk when they are many, and group them by owner."""

from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eges_c._native.events import id_keys, scatter, sort_by_time
from eges_c._native.ids import IdIndex, PackedIds, pack_integers
from eges_c._util.arrays import Floats, Mask, Offsets, Rows
from eges_c._util.ragged import offsets_of, packed, runs
from eges_c._util.threads import run_jobs, usable_cores
from eges_c.data.corpus import count_rows
from eges_c.data.vocabulary import Vocabulary
from eges_c.tables.sessions import JOB, SortedEvents


class EventBatch(NamedTuple):
    """Rows as codes, where 0 is a missing user. The array of a column that the log lacks is empty."""

    item: Rows
    user: Rows = np.empty(0, np.int32)
    session: Rows = np.empty(0, np.int32)
    time: Offsets = np.empty(0, np.int64)
    weight: Floats = np.empty(0, np.float32)

    def only(self, keep: Mask) -> "EventBatch":
        kept: Iterator[Any] = (column[keep] if len(column) else column for column in self)
        return self if keep.all() else EventBatch(*kept)


def sort_keys(ids: Vocabulary) -> NDArray[np.uint64]:
    arrays = ids.to_arrays()
    return id_keys(arrays["text"], arrays["offsets"])


class Log:
    """Holds batches in memory up to `room` bytes, and later ones in `file`."""

    def __init__(self, file: IO[bytes], room: int) -> None:
        self._file, self._room = file, room
        self._held: list[EventBatch] = []
        self._n_spilled = 0
        self._timed = self._weighted = False

    def append(self, batch: EventBatch) -> None:
        if not len(batch.item):
            return
        self._timed, self._weighted = len(batch.time) > 0, len(batch.weight) > 0
        self._room -= sum(column.nbytes for column in batch)
        if self._room >= 0:  # The times are a view, which would keep all of DuckDB's batch alive.
            self._held.append(batch._replace(time=batch.time.copy()))
        else:
            for column in batch:
                np.save(self._file, column)
            self._n_spilled += 1

    def __iter__(self) -> Iterator[EventBatch]:
        yield from self._held
        self._file.seek(0)
        for _ in range(self._n_spilled):
            yield EventBatch(*(np.load(self._file) for _ in EventBatch._fields))

    def sorted(self, user_ids: Vocabulary | None, session_ids: Vocabulary | None) -> SortedEvents:
        """Group by session, or else by user: in the order of their ids, or the input's if it has no times."""
        owners_of, users, sessions = self._owners(user_ids, session_ids)
        counts = np.zeros(len(users), np.int64)
        for batch in self:
            np.add.at(counts, owners_of(batch), 1)
        order = np.flatnonzero(counts)
        if self._timed:
            named = [(user_ids, users), (session_ids, sessions)]
            keys = [sort_keys(ids)[codes[order]] for ids, codes in named if ids is not None]
            order = order[np.lexsort(keys) if len(keys) > 1 else keys[0].argsort()]
        else:
            order = count_rows(map(owners_of, self), len(counts))[1][: len(order)].astype(np.int64)
        bounds, cursors = offsets_of(counts[order]), counts
        cursors[order] = bounds[:-1]
        size = int(bounds[-1])
        tokens, times = np.empty(size, np.int32), np.empty(size * self._timed, np.int64)
        weights = np.empty(size * self._weighted, np.float32)
        targets: dict[str, NDArray[Any]] = {"item": tokens, "time": times, "weight": weights}
        # Each column has cursors of its own, so that they can move side by side.
        columns = [(name, cursors.copy(), target) for name, target in targets.items() if len(target)]
        for batch in self:
            owners = owners_of(batch)
            jobs = ((owners, getattr(batch, name), own, target) for name, own, target in columns)
            run_jobs(lambda _, job: scatter(*job), jobs, usable_cores())
        self._held.clear()
        if self._timed:
            parts = (bounds[part.start : part.stop + 1] for part in runs(bounds, JOB))
            run_jobs(lambda _, part: sort_by_time(part, tokens, times, weights), parts, usable_cores())
        return SortedEvents(tokens, times, weights, bounds, users[order], sessions[order])

    def _owners(
        self, user_ids: Vocabulary | None, session_ids: Vocabulary | None
    ) -> tuple[Callable[[EventBatch], Rows], Rows, Rows]:
        """Return what gives a batch's owners, and the user and the session of each owner."""
        codes = np.arange(len(session_ids or user_ids or ()), dtype=np.int32)
        nobody = np.zeros(len(codes), np.int32)
        if session_ids is None:
            return lambda batch: batch.user, codes, nobody
        if user_ids is None:
            return lambda batch: batch.session, nobody, codes
        # A session belongs to the one user who signs in during it. An id that several users have is split.
        holders, shared = nobody, np.zeros(len(codes), np.bool_)
        for batch in self:
            _, users, sessions, *_ = batch.only(batch.user > 0)
            unseen = holders[sessions] == 0
            holders[sessions[unseen]] = users[unseen]
            shared[sessions[holders[sessions] != users]] = True
        if not shared.any():
            return lambda batch: batch.session, holders, codes
        pairs = IdIndex(PackedIds())

        def owners_of(batch: EventBatch) -> Rows:
            owners, split = batch.session.copy(), shared[batch.session]
            both = packed(batch.user[split], batch.session[split])
            owners[split] = len(codes) + pairs.find(pack_integers(both), add=True)
            return owners

        for batch in self:
            owners_of(batch)
        users, sessions = (np.pad(known, (0, len(pairs.ids))) for known in (holders, codes))
        for batch in self:
            split = batch.only(shared[batch.session])
            owners = owners_of(split)
            users[owners], sessions[owners] = split.user, split.session
        return owners_of, users, sessions
