"""Sessions, the account of how they were made, and the steps that cut sorted events into them."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from eges_c._util.arrays import Mask, Offsets, Rows
from eges_c.data.corpus import BLOCK, Sequences
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Vocabulary
from eges_c.tables.times import SECOND

HOUR = 3600.0
_WIDER = (24 * HOUR, 7 * 24 * HOUR, 30 * 24 * HOUR)
_TOLERABLE_CUTS = 0.03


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
    items_with_side_info: int | None = None

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [
            f"{self.rows:,} rows gave {self.events:,} events of {self.items:,} items "
            f"in {self.sessions:,} sessions",
            "columns: " + ", ".join(f"{role}={name!r}" for role, name in self.columns.items()),
            f"sessions: {self.grouping}",
            f"alone in a session: {self.alone:,} events ({self.alone / self.events:.1%})",
            *(f"dropped, {cause}: {count:,} rows" for cause, count in self.dropped.items()),
        ]
        if (known := self.items_with_side_info) is not None:
            lines.append(f"with side information: {known:,} items ({known / self.items:.1%})")
        return "\n".join(lines)


class Sessions(Sequences):
    """The result of `read_events`. `times` has each token's microseconds since 1970, given a real clock."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        tokens: Rows,
        offsets: Offsets,
        times: Offsets | None,
        summary: LogSummary,
    ) -> None:
        super().__init__(vocabulary, tokens, offsets, times=times)
        self.summary = summary

    def summary_with(self, side_info: SideInfo) -> LogSummary:
        """Return the summary, with how many of the items have any side information."""
        rows = side_info.items.rows(self.vocabulary)
        described = np.count_nonzero(side_info.held.lengths[rows[rows >= 0]])
        return replace(self.summary, items_with_side_info=int(described))


@dataclass
class SortedEvents:
    """Events in order within each group. `starts` marks each group's first, and has one more for the end."""

    tokens: Rows
    times: Offsets  # empty where there is no time column
    starts: Mask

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

    def drop_hasty(self, seconds: float) -> int:
        """Drop the events that the next one follows in less than `seconds`."""
        return self._drop(~(self.starts | self._after_pause(seconds * SECOND - 1))[1:])

    def drop_repeats(self) -> int:
        return self._drop(np.append(False, self.tokens[1:] == self.tokens[:-1]) & ~self.starts[:-1])

    def _after_pause(self, micros: float) -> Mask:
        paused = np.zeros(len(self.starts), np.bool_)
        for start in range(0, len(self.times), BLOCK):
            steps = np.diff(self.times[start : start + BLOCK + 1])
            np.greater(steps, round(micros), out=paused[start + 1 : start + 1 + len(steps)])
        return paused

    def _drop(self, unwanted: Mask) -> int:
        places, offsets = np.flatnonzero(unwanted), np.flatnonzero(self.starts)
        offsets -= np.searchsorted(places, offsets)
        self.tokens = self.tokens[~unwanted]
        self.times = self.times[~unwanted] if len(self.times) else self.times
        self.starts = np.zeros(len(self.tokens) + 1, np.bool_)
        self.starts[offsets] = True
        return len(places)
