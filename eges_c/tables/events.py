"""Turn a raw event log into sessions."""

import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eges_c import defaults
from eges_c._util.arrays import Mask, Rows
from eges_c.data import names
from eges_c.data.names import fold
from eges_c.data.vocabulary import Vocabulary
from eges_c.errors import BadRowError, MissingColumnError
from eges_c.tables.cells import NO_VALUE
from eges_c.tables.delimited import Dialect
from eges_c.tables.log import EventBatch, Log
from eges_c.tables.sessions import HOUR, LogSummary, Sessions, SortedEvents
from eges_c.tables.sources import read_table
from eges_c.tables.table import SAMPLE, Encoder, Table
from eges_c.tables.times import Clock, Duration, Moment, as_micros, as_seconds, read_clock, spell_seconds

SPILL_BYTES = 1 << 28
# Streamed columns hold no NULL, so these stand for a faulty time or dwell.
_MISSING, _UNREADABLE = -(2**63) + 1, -(2**63) + 2
_ALL = frozenset({"all"})
_UNDOING = re.compile(
    r"\b(cancel(l?ed|l?ation)?|return(ed)?|refund(ed)?|adjust(ed|ment)?|remove(d|from\w+)?|deleted?|void(ed)?"
    r"|chargeback|dislike|un(like|save|follow|favou?rite))s?\b"
)


def read_events(
    source: Any,
    *,
    user: str | None = None,
    item: str | None = None,
    time: str | None = None,
    session: str | None = None,
    action: str | None = None,
    dwell: str | None = None,
    gap: Duration | None = defaults.GAP,
    actions: str | Sequence[str] | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    drop_repeats: bool = False,
    min_dwell: Duration | None = None,
    max_user_events: int | None = None,
    time_format: str | None = None,
    header: Sequence[str] | None = None,
    delimiter: str | None = None,
    encoding: str = defaults.ENCODING,
    skip_bad_rows: bool = False,
) -> Sessions:
    """Read a log of events as sessions. The result's `summary` accounts for every row.

    Args:
        source: A CSV, Parquet or JSON Lines file, folder or glob, or a pandas, polars or Arrow table.
        user, item, time, session, action, dwell: Column names. Usual ones are found; "" means none.
        gap: The pause that ends a session, in seconds or as "30m". "auto" takes a session column, or else an
            hour, widened on sparse logs. None keeps a user's whole history.
        actions: The actions to keep, or "all". By default all but cancellations, returns and the like.
        since, until: Keep events from this time on, and before that one.
        drop_repeats: Drop an event that repeats the item just before it.
        min_dwell: Drop shorter stays, by the dwell column or else by the time to the next event.
        max_user_events: Drop the users who have more events than this.
        time_format: "day-first", "month-first", "s", "ms", "us", "ns", "order", or a strptime pattern.
        header: The column names of a text file that has none.
        delimiter, encoding: Those of a text file.
        skip_bad_rows: Drop and count ragged rows and unreadable times, which are otherwise an error.
    """
    if max_user_events is not None and not max_user_events >= 1:
        raise ValueError(f"max_user_events must be at least 1, not {max_user_events!r}")
    word = gap.lower() if isinstance(gap, str) else ""
    given = {"user": user, "item": item, "time": time, "session": session, "action": action, "dwell": dwell}
    options = _Options(
        given,
        automatic=word == "auto",
        gap=None if gap is None or word in ("auto", "none") else as_seconds(gap, "gap"),
        actions=None if actions is None else frozenset(map(_action_key, names.as_names(actions))),
        since=since,
        until=until,
        drop_repeats=drop_repeats,
        min_dwell=None if min_dwell is None else as_seconds(min_dwell, "min_dwell"),
        max_user_events=max_user_events,
        time_format=time_format,
        skip_bad_rows=skip_bad_rows,
    )
    known = names.usual(*given) | {fold(name) for name in given.values() if name}
    dialect = Dialect(known, names.as_names(header), delimiter, encoding, skip_bad_rows)
    return read_table(source, dialect, lambda table: _Reader(table, options).read())


@dataclass(frozen=True)
class _Options:
    columns: dict[str, str | None]
    automatic: bool
    gap: float | None
    actions: frozenset[str] | None
    since: Moment | None
    until: Moment | None
    drop_repeats: bool
    min_dwell: float | None
    max_user_events: int | None
    time_format: str | None
    skip_bad_rows: bool

    @property
    def chooses_actions(self) -> bool:
        return self.actions not in (None, _ALL)


def _action_key(action: object) -> str:
    return fold(unicodedata.normalize("NFKC", str(action)))


def _find_columns(table: Table, options: _Options) -> dict[str, int]:
    given = options.columns
    found = {
        role: names.named(table.names, name, role) for role, name in given.items() if name not in (None, "")
    }
    wanted = {"session": options.automatic, "dwell": options.min_dwell is not None}
    for role in given:
        if given[role] is None and wanted.get(role, True):
            fits = names.candidates(table.names, role, list(found.values()))
            if role == "action" and not options.chooses_actions:  # too minor to refuse a log over
                fits = fits[:1]
            at = names.only(table.names, role, fits)
            if at is not None and not (role == "session" and "user" in found and _groups_badly(table, at)):
                found[role] = at
    if "user" not in found and "session" not in found and given["session"] is None:
        at = names.only(table.names, "session", names.candidates(table.names, "session", [*found.values()]))
        found |= {} if at is None else {"session": at}
    needs = {
        "a log": ["item"],
        "making sessions": ["user", "session"],
        "actions=": ["action"] * options.chooses_actions,
        "since= or until=": ["time"] * (options.since is not None or options.until is not None),
        "gap=": ["time"] * (options.gap is not None),
        "min_dwell=": ["dwell", "time"] * (options.min_dwell is not None),
        "max_user_events=": ["user"] * (options.max_user_events is not None),
    }
    for need, roles in needs.items():
        if roles and not found.keys() & roles:
            raise MissingColumnError(
                f"{need} needs the {' or '.join(roles)} column of {table.label}: name it with "
                f"{' or '.join(f'{role}=' for role in roles)}. The columns are: {names.listing(table.names)}"
                + (". If those are data, name the columns with header=" if table.delimiter else "")
            )
    return {role: found[role] for role in given if role in found}


def _groups_badly(table: Table, at: int) -> bool:
    """Tell whether a column that is named like a basket's is mostly empty, or a mere serial number."""
    head = f"SELECT nullif({table.ids(at)}, '') v FROM source LIMIT {SAMPLE}"
    query = f"SELECT count(*), count(v), count(DISTINCT v) FROM ({head})"
    rows, filled, distinct = table.query(query).fetchall()[0]
    return bool(
        2 * filled < rows or (distinct == filled and fold(table.names[at]) not in names.surest("session"))
    )


class _Reader:
    def __init__(self, table: Table, options: _Options) -> None:
        self.table, self.options = table, options
        self.columns = _find_columns(table, options)
        self.owner = "session" if "session" in self.columns else "user"
        self.rows = table.skipped
        self.dropped = Counter({"broken line": table.skipped})
        self.causes: list[str | None] = []  # for each action seen, why it is dropped
        self.clock = Clock("NULL", False)
        if (at := self.columns.get("time")) is not None:
            self.clock = read_clock(table, at, options.time_format)

    def read(self) -> Sessions:
        options = self.options
        with tempfile.SpooledTemporaryFile(SPILL_BYTES) as file:
            log = Log(file)
            items = self._scan(log)
            if options.max_user_events is not None:
                self.dropped["over-active user"] += log.drop_users_over(options.max_user_events)
            events = log.sorted()
        dropped = self.dropped
        if not len(events.tokens):
            causes = "".join(f"; {cause}: {count:,}" for cause, count in (+dropped).items())
            raise ValueError(f"no events are left of the {self.rows:,} rows of {self.table.label}{causes}")
        if options.min_dwell is not None and "dwell" not in self.columns:
            if not self.clock.real:
                raise ValueError("min_dwell needs a dwell column or real times: see time_format")
            dropped["short dwell"] += events.drop_hasty(options.min_dwell)
        gap, grouping = self._cut(events)
        if options.drop_repeats:
            dropped["immediate repeat"] += events.drop_repeats()
        vocabulary, offsets = items.renumber(events.tokens), np.flatnonzero(events.starts)
        columns = {role: self.table.names[at] for role, at in self.columns.items()}
        sizes = self.rows, len(events.tokens), len(offsets) - 1, len(vocabulary), events.alone()
        summary = LogSummary(*sizes, dict(+dropped), columns, gap, grouping)
        times = events.times if self.clock.real else None
        return Sessions(vocabulary, events.tokens, offsets, times, summary)

    def _cut(self, events: SortedEvents) -> tuple[float | None, str]:
        """Cut at the gap. Return it, and an account of what a session is."""
        gap, reason = self.options.gap, ""
        if self.options.automatic and self.owner == "user":
            if self.clock.real:
                gap, stranded = events.automatic_gap()
                if gap != HOUR:
                    reason = f", since a gap of 1 hour would leave {stranded:.0%} of events alone"
            elif "time" in self.columns:
                reason = ", since the time column only gives an order (if it is seconds, set time_format='s')"
            else:
                reason = " in the input's order, since there is no time column"
        if gap is None and self.owner == "session":
            return None, "as the session column gives them"
        if gap is None:
            return None, f"each user's whole history{reason}"
        events.cut(gap * self.clock.scale / 1e6)
        return gap, f"each {self.owner}'s events, cut at pauses of over {spell_seconds(gap)}{reason}"

    def _scan(self, log: Log) -> Encoder:
        """Stream the table into the log, and return the items."""
        table, columns = self.table, self.columns
        sql = {role: table.ids(at) for role, at in columns.items() if role in ("item", "user", "session")}
        encoders = {role: table.encoder(columns[role]) for role in sql}
        if "action" in columns and self.options.actions != _ALL:
            sql["action"], encoders["action"] = table.text(columns["action"]), Encoder()
        if "time" in columns:
            sql["time"] = f"coalesce({self.clock.sql}, {self._fault('time', _MISSING, _UNREADABLE)})::BIGINT"
        if "dwell" in columns and self.options.min_dwell is not None:
            infinite = self._fault("dwell", "'inf'::DOUBLE", _UNREADABLE)
            sql["dwell"] = f"coalesce({table.numbers(columns['dwell'])}, {infinite})::DOUBLE"
        nobody, never = np.empty(0, np.int32), np.empty(0, np.int64)
        got: dict[str, Any]
        for arrays in table.stream(*sql.values()):
            got = {
                role: encoders.get(role, np.asarray)(array) for role, array in zip(sql, arrays, strict=True)
            }
            self.rows += len(got["item"])
            keep = np.ones(len(got["item"]), np.bool_)
            for role in ("item", self.owner):
                self._drop(keep, got[role] == 0, f"no {role}")
            if "action" in got:
                self._drop_actions(keep, got["action"], encoders["action"].vocabulary)
            for role in ("time", "dwell"):
                if role in got and self._drop(keep, got[role] == _UNREADABLE, f"unreadable {role}"):
                    self._refuse(role, f"{sql[role]} = {_UNREADABLE} AND {sql['item']} <> ''")
            self._drop_by_time(keep, got)
            batch = EventBatch(
                got["item"], got.get("user", nobody), got.get("session", nobody), got.get("time", never)
            )
            log.append(batch.only(keep))
        return encoders["item"]

    def _fault(self, role: str, missing: object, unreadable: object) -> str:
        blank = f"lower(trim({self.table.text(self.columns[role])})) IN {('', 'nat', *NO_VALUE)}"
        return f"CASE WHEN {blank} THEN {missing} ELSE {unreadable} END"

    def _refuse(self, role: str, condition: str) -> None:
        if not self.options.skip_bad_rows:
            text = self.table.first(self.columns[role], condition)
            remedy = "Give its pattern with time_format=" if role == "time" else "Write it as plain seconds"
            place = self.table.where(self.columns[role], text)
            raise BadRowError(f"{place}: cannot read {text!r:.80} as a {role}. {remedy}")

    def _drop(self, keep: Mask, unwanted: Mask, cause: str) -> int:
        count = int(np.count_nonzero(unwanted & keep))
        keep &= ~unwanted
        self.dropped[cause] += count
        return count

    def _drop_by_time(self, keep: Mask, got: dict[str, Any]) -> None:
        options = self.options
        if "time" in got:
            self._drop(keep, got["time"] == _MISSING, "no time")
        if options.since is not None:
            self._drop(keep, got["time"] < as_micros(options.since, self.clock, "since"), "before since")
        if options.until is not None:
            self._drop(keep, got["time"] >= as_micros(options.until, self.clock, "until"), "from until on")
        if "dwell" in got:
            self._drop(keep, got["dwell"] < options.min_dwell, "short dwell")

    def _drop_actions(self, keep: Mask, codes: Rows, actions: Vocabulary) -> None:
        chosen = self.options.actions
        for row in range(len(self.causes), len(actions)):
            action = str(actions[row])
            words = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", action)).lower()
            unwanted = _UNDOING.search(words) if chosen is None else _action_key(action) not in chosen
            label = f"action {action!r:.40}" if row <= 30 else "other actions"
            self.causes.append(label if unwanted else None)
        for cause in dict.fromkeys(self.causes):
            if cause:
                self._drop(keep, np.array([own == cause for own in self.causes])[codes], cause)
