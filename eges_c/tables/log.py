"""Hold a log's encoded rows, on disk when they are many, and sort them by owner and time."""

from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from eges_c._native.events import scatter, sort_by_time
from eges_c._native.ids import IdIndex, PackedIds, pack_integers
from eges_c._util.arrays import Mask, Offsets, Rows
from eges_c._util.ragged import offsets_of
from eges_c.tables.sessions import SortedEvents


class EventBatch(NamedTuple):
    """Rows as codes, where 0 is a missing user. The array of a column that the log lacks is empty."""

    items: Rows
    users: Rows
    sessions: Rows
    times: Offsets

    def only(self, keep: Mask) -> "EventBatch":
        kept: Iterator[Any] = (column[keep] if len(column) else column for column in self)
        return self if keep.all() else EventBatch(*kept)


class Log:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._n_batches = self._n_users = self._n_sessions = 0
        self._timed = False
        self._wanted_users: Mask | None = None

    def append(self, batch: EventBatch) -> None:
        if len(batch.items):
            for column in batch:
                np.save(self._file, column)
            self._n_batches += 1
            self._n_users = max(self._n_users, int(batch.users.max(initial=-1)) + 1)
            self._n_sessions = max(self._n_sessions, int(batch.sessions.max(initial=-1)) + 1)
            self._timed = len(batch.times) > 0

    def __iter__(self) -> Iterator[EventBatch]:
        self._file.seek(0)
        for _ in range(self._n_batches):
            batch = EventBatch(*(np.load(self._file) for _ in EventBatch._fields))
            yield batch if self._wanted_users is None else batch.only(self._wanted_users[batch.users])

    def drop_users_over(self, limit: int) -> int:
        counts = self._count(lambda batch: batch.users, self._n_users)
        counts[:1] = 0  # Anonymous visitors are not one user.
        self._wanted_users = counts <= limit
        return int(counts[~self._wanted_users].sum())

    def sorted(self) -> SortedEvents:
        """Group by session, or else by user, in order of first appearance."""
        owners_of, n_owners = self._owners()
        cursors = offsets_of(self._count(owners_of, n_owners))
        size = int(cursors[-1])
        starts = np.zeros(size + 1, np.bool_)
        starts[cursors] = True
        tokens, times = np.empty(size, np.int32), np.empty(size * self._timed, np.int64)
        for batch in self:
            scatter(owners_of(batch), batch.items, batch.times, cursors, tokens, times)
        if self._timed:
            sort_by_time(np.flatnonzero(starts), tokens, times)
        return SortedEvents(tokens, times, starts)

    def _count(self, owners_of: Callable[[EventBatch], Rows], n_owners: int) -> Offsets:
        counts = np.zeros(n_owners, np.int64)
        for batch in self:
            np.add.at(counts, owners_of(batch), 1)
        return counts

    def _owners(self) -> tuple[Callable[[EventBatch], Rows], int]:
        if not self._n_sessions:
            return lambda batch: batch.users, self._n_users
        if not self._n_users or not self._users_share_sessions():
            return lambda batch: batch.sessions, self._n_sessions
        pairs = IdIndex(PackedIds())

        def owners_of(batch: EventBatch) -> Rows:
            return pairs.find(pack_integers(batch.users.astype(np.int64) << 32 | batch.sessions), add=True)

        for batch in self:
            owners_of(batch)
        return owners_of, len(pairs.ids)

    def _users_share_sessions(self) -> bool:
        """Tell whether two users have one session id. Anonymous rows do not count: users sign in midway."""
        holders = np.zeros(self._n_sessions, np.int32)
        for batch in self:
            _, users, sessions, _ = batch.only(batch.users > 0)
            unseen = holders[sessions] == 0
            holders[sessions[unseen]] = users[unseen]
            if (holders[sessions] != users).any():
                return True
        return False
