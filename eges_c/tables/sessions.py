"""Sessions, the account of how they were made, and the steps that cut sorted events into them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
from numpy.typing import NDArray

from eges_c._native.events import gather
from eges_c._util.arrays import Floats, Mask, Offsets, Rows
from eges_c._util.ragged import offsets_of, runs
from eges_c._util.threads import run_jobs, usable_cores
from eges_c.data.corpus import Sequences
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Vocabulary
from eges_c.tables.times import SECOND

Arguments = ParamSpec("Arguments")

JOB = 1 << 16  # events that are handled at a time, and so stay in the cache
HOUR = 3600.0
_WIDER = (24 * HOUR, 7 * 24 * HOUR, 30 * 24 * HOUR)
_TOLERABLE_CUTS = 0.03
_FEW_OWNERS, _UNUSUAL, _HARMFUL_SHARE = 10, 100, 0.1


@dataclass(frozen=True)
class LogSummary:
    """What became of a log's rows: `rows` is `events` plus all that was `dropped`."""

    rows: int
    events: int
    sessions: int
    items: int
    alone: int  # events in sessions of one
    dropped: dict[str, int]
    columns: dict[str, str]
    gap: float | None  # seconds
    grouping: str
    actions: dict[str, int]  # the rows of each that passed the filters on rows
    other_columns: list[str]
    items_with_side_info: int | None = None

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        kept = ", ".join(f"{action!r:.40} ({count:,})" for action, count in self.actions.items())
        lines = [
            f"{self.rows:,} rows gave {self.events:,} events of {self.items:,} items "
            f"in {self.sessions:,} sessions",
            "columns: " + ", ".join(f"{role}={name!r}" for role, name in self.columns.items()),
            f"sessions: {self.grouping}",
            *([f"actions kept: {kept}"] if kept else []),
            f"alone in a session: {self.alone:,} events ({self.alone / self.events:.1%})",
            *(f"dropped, {cause}: {count:,} rows" for cause, count in self.dropped.items()),
        ]
        if (known := self.items_with_side_info) is not None:
            lines.append(f"with side information: {known:,} items ({known / self.items:.1%})")
        return "\n".join(lines)


class Sessions(Sequences):
    """The result of `read_events`.

    Attributes:
        summary: What became of each row.
        options: The arguments of `read_events` that read a later log in the same way, as plain JSON values.
            They hold neither `since`, `until` nor the query.
        queried: Whether the log was read through a query.
        given: The options that the caller named. The rest are defaults, or were chosen from the data.
        source_name: The name of the file or folder, without its path.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        tokens: Rows,
        offsets: Offsets,
        summary: LogSummary,
        options: dict[str, Any],
        queried: bool,
        **columns: Any,
    ) -> None:
        super().__init__(vocabulary, tokens, offsets, **columns)
        self.summary, self.options, self.queried = summary, options, queried
        self.given: list[str] = []
        self.source_name: str | None = None

    def summary_with(self, side_info: SideInfo) -> LogSummary:
        """Return the summary, with how many of the items have any side information."""
        rows = side_info.items.rows(self.vocabulary)
        described = np.count_nonzero(side_info.held.lengths[rows[rows >= 0]])
        return replace(self.summary, items_with_side_info=int(described))


def noting_given(read: Callable[Arguments, Sessions]) -> Callable[Arguments, Sessions]:
    """Fill in `Sessions.given`: inside a function, an argument that names its default looks like none."""

    @wraps(read)
    def noting(*arguments: Arguments.args, **options: Arguments.kwargs) -> Sessions:
        sessions = read(*arguments, **options)
        sessions.given = sorted(options.keys() & sessions.options)
        return sessions

    return noting


@dataclass
class SortedEvents:
    """Events in order of time within each owner's group. A column that the log lacks is empty."""

    tokens: Rows
    times: Offsets
    weights: Floats
    bounds: Offsets  # of the groups
    users: Rows  # each group's, or 0
    sessions: Rows  # likewise
    unordered: bool = False  # events with one time are a set
    starts: Mask = field(init=False)  # marks each session's first event, and has one more for the end

    def __post_init__(self) -> None:
        self._mark(self.bounds)

    def alone(self, gap: float | None = None) -> int:
        starts = self.starts if gap is None else self.starts | self._after_pause(gap * SECOND)
        return int(np.count_nonzero(starts[:-1] & starts[1:]))

    def automatic_gap(self) -> tuple[float | None, float]:
        """Return the gap, and the share of events that an hour leaves alone.

        Users with a single event are not counted, since no gap helps them. Where an hour fails, the gap is
        widened until it parts hardly any neighbours: a sparse log has none to spare.
        """
        hopeless = self.alone()
        stranded = (self.alone(HOUR) - hopeless) / max(len(self.tokens) - hopeless, 1)
        if stranded <= 0.5:
            return HOUR, stranded
        joined = ~self.starts
        for gap in _WIDER:
            cuts = np.count_nonzero(self._after_pause(gap * SECOND) & joined)
            if cuts <= _TOLERABLE_CUTS * np.count_nonzero(joined):
                return gap, stranded
        return None, stranded

    def cut(self, gap: float) -> None:
        self.starts |= self._after_pause(gap * SECOND)

    def drop_over_active(self, limit: int | None) -> list[tuple[int, int, int]]:
        """Drop the owners with more events than `limit`, or else those who dominate the log.

        An owner is a user, or a session that has none. Return each one's user, session and events.
        """
        sizes, n_users = np.diff(self.bounds), self.users.max() + 1
        owners = np.where(self.users > 0, self.users, n_users + np.arange(len(sizes)))
        counts = np.bincount(owners, sizes)
        over = (counts > (limit or _most_events(counts[counts > 0])))[owners]
        if not over.any():
            return []
        groups = np.flatnonzero(over)[np.unique(owners[over], return_index=True)[1]]
        self._drop(over.repeat(sizes))
        return [(self.users[at], self.sessions[at], int(counts[owners[at]])) for at in groups]

    def drop_hasty(self, seconds: float) -> int:
        """Drop the events that the next one follows in less than `seconds`. A set goes or stays whole."""
        hasty = ~(self.starts | self._after_pause(seconds * SECOND - 1))[1:]
        steps = np.flatnonzero(~self.tied())
        return self._drop(hasty[steps[1:] - 1].repeat(np.diff(steps)))

    def drop_repeats(self) -> int:
        """Drop an item's copies within a set, and its repeats where each stands alone at its time."""
        count = self._merge(self.tied()[:-1])
        tied = self.tied()
        in_set = tied[:-1] | tied[1:]
        return count + self._merge(~(self.starts[:-1] | in_set | np.roll(in_set, 1)))

    def tied(self) -> Mask:
        """Mark, as `starts` does, the events that are in one set with the event before."""
        return ~(self.starts | self._after_pause(0)) if self.unordered else np.zeros_like(self.starts)

    def order_sessions(self) -> tuple[Offsets, Rows]:
        """Sort the sessions by their first time, which ends the groups. Return their offsets and users."""
        offsets = np.flatnonzero(self.starts)
        users = self.users.repeat(np.diff(offsets.searchsorted(self.bounds)))
        if not len(self.times):
            return offsets, users
        order = _stable_order(self.times[offsets[:-1]])
        moved = offsets_of(np.diff(offsets)[order])

        def reordered(values: NDArray[Any]) -> NDArray[Any]:
            target = np.empty_like(values)
            run_jobs(
                lambda _, part: gather(values, offsets, order[part], target[moved[part.start] :]),
                runs(moved, JOB) if len(values) else (),
                usable_cores(),
            )
            return target

        self.tokens = reordered(self.tokens)
        self.times = reordered(self.times)
        self.weights = reordered(self.weights)
        return moved, users[order]

    def _merge(self, eligible: Mask) -> int:
        """Merge eligible events into the same item just before them, which takes the greatest weight."""
        repeats = eligible & (self.tokens == np.roll(self.tokens, 1))
        if len(self.weights):
            kept = np.flatnonzero(~repeats)
            self.weights[kept] = np.maximum.reduceat(self.weights, kept)
        return self._drop(repeats)

    def _after_pause(self, micros: float) -> Mask:
        paused = np.zeros(len(self.starts), np.bool_)
        for start in range(0, len(self.times), JOB):
            steps = np.diff(self.times[start : start + JOB + 1])
            np.greater(steps, round(micros), out=paused[start + 1 : start + 1 + len(steps)])
        return paused

    def _drop(self, unwanted: Mask) -> int:
        places, offsets = np.flatnonzero(unwanted), np.flatnonzero(self.starts)
        self.tokens = self.tokens[~unwanted]
        self.times = self.times[~unwanted] if len(self.times) else self.times
        self.weights = self.weights[~unwanted] if len(self.weights) else self.weights
        self.bounds -= places.searchsorted(self.bounds)
        self._mark(offsets - places.searchsorted(offsets))
        return len(places)

    def _mark(self, offsets: Offsets) -> None:
        self.starts = np.zeros(len(self.tokens) + 1, np.bool_)
        self.starts[offsets] = True


def _most_events(counts: Offsets) -> float:
    """Return the count above which an owner is both far from usual, and large enough to bend the model."""
    if len(counts) < _FEW_OWNERS:
        return np.inf
    usual = max(min(_UNUSUAL * np.median(counts), counts.sum() / 2), _UNUSUAL)
    return float(max(usual, _HARMFUL_SHARE * counts[counts <= usual].sum()))


def _stable_order(times: Offsets) -> Offsets:
    """Return a stable argsort, and overwrite `times`. NumPy's own is several times slower than two sorts."""
    order = times.argsort()
    times.sort()
    times[1:], times[0] = times[1:] != times[:-1], 0
    times.cumsum(out=times)
    times <<= 32
    order |= times
    order.sort()
    order &= 2**32 - 1
    return order
