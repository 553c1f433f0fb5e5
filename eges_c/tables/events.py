"""Turn a raw event log into sessions."""

import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from eges_c import defaults
from eges_c._native.events import shuffle_ties
from eges_c._util.arrays import Mask, Rows
from eges_c._util.checks import one_of, real_number
from eges_c.data import names
from eges_c.data.corpus import Owners
from eges_c.data.files import source_name
from eges_c.data.vocabulary import Vocabulary
from eges_c.errors import BadRowError, MissingColumnError, NoEventsError
from eges_c.tables.actions import Actions, keeps_all
from eges_c.tables.cells import NO_VALUE
from eges_c.tables.delimited import Dialect
from eges_c.tables.log import EventBatch, Log, sort_keys
from eges_c.tables.roles import find_columns, likely_times, refuse_partial_order
from eges_c.tables.sessions import HOUR, LogSummary, Sessions, SortedEvents, noting_given
from eges_c.tables.sources import read_table
from eges_c.tables.table import Table, renumber
from eges_c.tables.times import (
    Clock,
    Duration,
    Moment,
    as_micros,
    as_seconds,
    plain_clock,
    read_clock,
    spell_seconds,
)

SPILL_BYTES = 1 << 28
_NO_ID = ("null", "none", "n/a", "undefined", "unknown", "(not set)", "(none)", "(null)")
MISSING_IDS = (
    *(spell(word) for word in _NO_ID for spell in (str.lower, str.upper, str.title)),
    *("NA", "<NA>", "#N/A", "NaN", "nan", "NAN", "NaT", "nil", "\\N"),  # "Nan" and "Na" are names
)
# Streamed columns hold no NULL, so these stand for a faulty time or dwell, and for a rounded id.
_MISSING, _UNREADABLE, _INEXACT = -(2**63) + 1, -(2**63) + 2, "\x01inexact"
_HEAVIEST = 1e15  # so that the product of two weights fits 32 bits
_REMEDIES = {
    "time": "Give its pattern with time_format=, write a zone as +01:00",
    "dwell": "Write it as plain seconds",
    "weight": "Write a plain, finite number that is not negative",
}


@noting_given
def read_events(
    source: Any,
    *,
    user: str | None = None,
    item: str | None = None,
    time: str | None = None,
    session: str | None = None,
    action: str | None = None,
    dwell: str | None = None,
    weight: str | None = None,
    gap: Duration | None = defaults.GAP,
    actions: str | Sequence[str] | None = None,
    action_weights: Mapping[str, float] | None = None,
    ties: str = "unordered",
    missing_ids: str | Sequence[str] | None = None,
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
    query: str | None = None,
) -> Sessions:
    """Read a log of events as sessions. The result's `summary` accounts for every row.

    Args:
        source: A CSV, Parquet or JSON Lines file, folder or glob, or a pandas, polars or Arrow table.
        user, item, time, session, action, dwell: Column names. Usual ones are found; "" means none.
        weight: The column that says how much each event counts. It is never guessed.
        gap: The pause that ends a session, in seconds or as "30m". "auto" takes a session column, or else an
            hour, widened on sparse logs. None keeps a user's whole history.
        actions: The actions to keep, or "all". By default all but impressions, returns and the like.
        action_weights: How much actions count, as in `{"purchase": 5}`. Others count 1.
        ties: "ordered" trusts the input's order for the events of one session and one real time.
        missing_ids: The ids that stand for none. By default "NULL", "NA", "(not set)" and the like.
        since, until: Keep events from this time on, and before that one.
        drop_repeats: Drop an event that repeats the item just before it.
        min_dwell: Drop shorter stays, by the dwell column or else by the time to the next event.
        max_user_events: Drop the users who have more events than this. By default, those who dominate.
        time_format: "day-first", "month-first", "s", "ms", "us", "ns", "order", or a strptime pattern.
        header: The column names of a text file that has none.
        delimiter, encoding: Those of a text file.
        skip_bad_rows: Drop and count ragged rows, rounded ids and unreadable cells, and do not stop.
        query: A DuckDB SELECT over the table `source`, whose result is read as the log.
    """
    if max_user_events is not None and not max_user_events >= 1:
        raise ValueError(f"max_user_events must be at least 1, not {max_user_events!r}")
    if not isinstance(action_weights, Mapping | None):
        raise TypeError(
            f"action_weights must be a dict such as {{'purchase': 5}}, not {action_weights!r:.80}"
        )
    word = gap.lower() if isinstance(gap, str) else ""
    given = {"user": user, "item": item, "time": time, "session": session, "action": action}
    given |= {"dwell": dwell, "weight": weight or ""}
    known = names.usual(*given.keys() - {"weight"}) | {names.fold(name) for name in given.values() if name}
    options = _Options(
        given,
        automatic=word == "auto",
        since=since,
        until=until,
        queried=query is not None,
        gap=None if gap is None or word in ("auto", "none") else as_seconds(gap, "gap"),
        actions=None if actions is None else names.as_names(actions),
        action_weights={
            str(name): real_number(f"action_weights[{name!r}]", value, 0, _HEAVIEST)
            for name, value in (action_weights or {}).items()
        },
        ties=one_of("ties", ties, ("unordered", "ordered")),
        missing_ids=None if missing_ids is None else names.as_names(missing_ids),
        drop_repeats=bool(drop_repeats),
        min_dwell=None if min_dwell is None else as_seconds(min_dwell, "min_dwell"),
        max_user_events=None if max_user_events is None else int(min(max_user_events, 2**62)),
        time_format=time_format,
        header=names.as_names(header),
        delimiter=delimiter,
        encoding=encoding,
        skip_bad_rows=bool(skip_bad_rows),
    )
    dialect = Dialect(known, options.header, delimiter, encoding, skip_bad_rows)
    sessions = read_table(source, dialect, lambda table: _read(table, options), query)
    sessions.source_name = source_name(source)
    return sessions


@dataclass(frozen=True)
class _Options:
    columns: dict[str, str | None]
    automatic: bool
    since: Moment | None
    until: Moment | None
    queried: bool
    # The rest are plain values, and hold for a later log too.
    gap: float | None
    actions: list[str] | None
    action_weights: dict[str, float]
    ties: str
    missing_ids: list[str] | None
    drop_repeats: bool
    min_dwell: float | None
    max_user_events: int | None
    time_format: str | None
    header: list[str]
    delimiter: str | None
    encoding: str
    skip_bad_rows: bool

    @property
    def lasting(self) -> dict[str, Any]:
        passing = ("columns", "automatic", "since", "until", "queried")
        return {name: value for name, value in vars(self).items() if name not in passing}

    @property
    def missing(self) -> list[str]:
        words = MISSING_IDS if self.missing_ids is None else self.missing_ids
        return list(dict.fromkeys(filter(None, words)))

    @property
    def needs(self) -> dict[str, list[str]]:
        """For each purpose, the roles of which it needs one."""
        return {
            "a log": ["item"],
            "making sessions": ["user", "session"],
            "actions=": ["action"] * (self.actions is not None and not keeps_all(self.actions)),
            "action_weights=": ["action"] * bool(self.action_weights),
            "since= or until=": ["time"] * (self.since is not None or self.until is not None),
            "gap=": ["time"] * (self.gap is not None),
            "min_dwell=": ["dwell", "time"] * (self.min_dwell is not None),
        }


class _OddTimeError(Exception):
    """A time is not plain, so its column has to be surveyed."""


def _read(table: Table, options: _Options) -> Sessions:
    given = options.columns | ({"dwell": options.columns["dwell"] or ""} if options.min_dwell is None else {})
    columns = find_columns(table, given, options.needs, options.missing, not options.automatic)
    if (at := columns.get("time")) is None:
        return _Reader(table, options, columns, Clock("NULL", False)).read()
    if not options.time_format and table.types[at] in ("VARCHAR", "BIGINT", "DOUBLE"):
        with suppress(_OddTimeError):
            return _Reader(table, options, columns, plain_clock(table, at)).read()
    clock = read_clock(table, at, options.time_format)
    if not (clock.real or options.columns["time"] or options.time_format):
        refuse_partial_order(table, at)
    return _Reader(table, options, columns, clock).read()


class _Reader:
    def __init__(self, table: Table, options: _Options, columns: dict[str, int], clock: Clock) -> None:
        self.table, self.options, self.columns, self.clock = table, options, columns, clock
        self.reserved = [_INEXACT, *options.missing]  # the ids with the codes from 1 on
        self.names = {role: table.names[at] for role, at in self.columns.items()}
        self.owner = "session" if "session" in self.columns else "user"
        self.actions = Actions(options.actions, options.action_weights)
        self.rows = table.skipped
        self.dropped = Counter({"broken line": table.skipped})
        self.lacking: Counter[str] = Counter()  # the rows that were dropped for want of each role

    def read(self) -> Sessions:
        with tempfile.TemporaryFile() as file:
            log = Log(file, SPILL_BYTES)
            ids = self._scan(log)
            self._check_losses()
            events = log.sorted(ids.get("user"), ids.get("session"))
        self._drop_over_active(events, ids)
        options, dropped = self.options, self.dropped
        if self.clock.real and options.ties == "unordered":
            events.unordered = True
            shuffle_ties(events.bounds, events.tokens, events.times, events.weights, sort_keys(ids["item"]))
        if options.min_dwell is not None and "dwell" not in self.columns:
            if not self.clock.real:
                raise ValueError("min_dwell needs a dwell column or real times: see time_format")
            dropped["short dwell"] += events.drop_hasty(options.min_dwell)
        gap, grouping = self._cut(events)
        if options.drop_repeats:
            dropped["immediate repeat"] += events.drop_repeats()
        alone, unordered = events.alone(), bool(events.tied().any())
        offsets, users = events.order_sessions()
        vocabulary = renumber(ids["item"], events.tokens)
        if unordered:
            grouping += "; events with one time are unordered"
        self.actions.warn_of_idle_weights()
        sizes = self.rows, len(events.tokens), len(offsets) - 1, len(vocabulary), alone
        others = [name for at, name in enumerate(self.table.names) if at not in self.columns.values()]
        actions = self.actions.counts(True)
        summary = LogSummary(*sizes, dict(+dropped), self.names, gap, grouping, actions, others)
        # A later log may not bring a session column in, but its times and refunds still count.
        columns = options.columns | {"session": ""} | self.names
        return Sessions(
            vocabulary,
            events.tokens,
            offsets,
            summary,
            options.lasting | columns | {"gap": gap, "time_format": self.clock.spelling},
            options.queried,
            times=events.times if self.clock.real else None,
            unordered=unordered,
            weights=events.weights if len(events.weights) else None,
            users=_owners(ids["user"], users)._replace(cut="session" not in ids) if "user" in ids else None,
        )

    def _check_losses(self) -> None:
        """Refuse a log of which nothing is left, or of which columns that nobody named lose much."""
        self.dropped.update({f"action {name!r:.40}": n for name, n in self.actions.counts(False).items()})
        guessed = Counter({role: n for role, n in self.lacking.items() if not self.options.columns[role]})
        if guessed.total() > max(self.rows / 3, 10):
            [(role, count)] = guessed.most_common(1)
            others = "user= or session=" if role == self.owner else f"{role}="
            raise MissingColumnError(
                f"{self.names[role]!r} was taken for the {role}, but {count:,} of {self.rows:,} rows lack "
                f"one. Name another column with {others}, or this one to drop those rows. "
                f"The columns are: {names.listing(self.table.names)}"
            )
        self._check_any_left()

    def _check_any_left(self) -> None:
        if self.dropped.total() == self.rows:
            causes = "".join(f"; {cause}: {count:,}" for cause, count in (+self.dropped).items())
            remedy = ". Choose with actions=" if self.actions.counts(False) else ""
            raise NoEventsError(
                f"no events are left of the {self.rows:,} rows of {self.table.label}{causes}{remedy}"
            )

    def _drop_over_active(self, events: SortedEvents, ids: dict[str, Vocabulary]) -> None:
        limit = self.options.max_user_events
        for user, session, count in events.drop_over_active(limit):
            owner = f"user {ids['user'][user]!r:.60}" if user else f"session {ids['session'][session]!r:.60}"
            cause = "over-active user" if limit else f"dominant {owner} (max_user_events= sets the limit)"
            self.dropped[cause] += count
        self._check_any_left()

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
        if "time" not in self.columns:
            reason = ", in the input's order, since no time column was found"
            likely = likely_times(self.table, [*self.columns.values()])
            if likely and self.options.columns["time"] is None:
                reason += f". If it is {' or '.join(f'{name!r:.60}' for name in likely[:4])}, set time="
        if gap is None and self.owner == "session":
            return None, f"as the session column gives them{reason}"
        if gap is None:
            return None, f"each user's whole history{reason}"
        events.cut(gap * self.clock.scale / 1e6)
        return gap, f"each {self.owner}'s events, cut at pauses of over {spell_seconds(gap)}{reason}"

    def _scan(self, log: Log) -> dict[str, Vocabulary]:
        """Stream the table into the log, and return the ids of each role."""
        table, columns = self.table, self.columns
        roles: list[str] = [role for role in ("item", "user", "session") if role in columns]
        sql = {role: table.ids(columns[role], _INEXACT) for role in roles}
        encoders = {role: table.encoder(columns[role], self.reserved) for role in roles}
        if "action" in columns:
            sql["action"], encoders["action"] = table.text(columns["action"]), self.actions.encoder
        if "time" in columns:
            sql["time"] = f"coalesce({self.clock.sql}, {self._fault('time', _MISSING, _UNREADABLE)})::BIGINT"
        if "dwell" in columns and self.options.min_dwell is not None:
            infinite = self._fault("dwell", "'inf'::DOUBLE", _UNREADABLE)
            sql["dwell"] = f"coalesce({table.amounts(columns['dwell'])}, {infinite})::DOUBLE"
        if "weight" in columns:
            weight = table.amounts(columns["weight"])
            sql["weight"] = (
                f"CASE WHEN {weight} BETWEEN 0 AND {_HEAVIEST} THEN {weight} ELSE {_UNREADABLE} END"
            )
        for arrays in table.stream(*sql.values()):
            got = {
                role: encoders.get(role, np.asarray)(array) for role, array in zip(sql, arrays, strict=True)
            }
            log.append(self._filter(got, sql))
        return {role: encoders[role].vocabulary for role in roles}

    def _filter(self, got: dict[str, Any], sql: dict[str, str]) -> EventBatch:
        options, keep = self.options, np.ones(len(got["item"]), np.bool_)
        self.rows += len(keep)
        for role in ("item", "user", "session"):
            if role in got:
                self._drop_without_id(keep, role, got[role], sql[role])
        if "time" in got:
            if self.clock.tentative and (got["time"] == _UNREADABLE).any():
                raise _OddTimeError
            self.lacking["time"] += self._drop(keep, got["time"] == _MISSING, "no time")
            self._drop_unreadable(keep, "time", got, sql)
        if options.since is not None:
            self._drop(keep, got["time"] < as_micros(options.since, self.clock, "since"), "before since")
        if options.until is not None:
            self._drop(keep, got["time"] >= as_micros(options.until, self.clock, "until"), "from until on")
        if "action" in got:
            wanted, weights = self.actions.judge(got["action"], keep)
            keep &= wanted
        if "dwell" in got:
            self._drop_unreadable(keep, "dwell", got, sql)
            self._drop(keep, got["dwell"] < options.min_dwell, "short dwell")
        if "weight" in got:
            self._drop_unreadable(keep, "weight", got, sql)
            got["weight"] = got["weight"].astype(np.float32)
        if options.action_weights:
            got["weight"] = got.get("weight", 1) * weights
        if "weight" in got:
            self._drop(keep, got["weight"] == 0, "weight 0")
        return EventBatch(**{role: got[role] for role in EventBatch._fields if role in got}).only(keep)

    def _drop_without_id(self, keep: Mask, role: str, codes: Rows, sql: str) -> None:
        """Drop the rows that need this id and lack it. In the others, make a missing one 0."""
        if codes.min() > len(self.reserved):
            return
        if self._drop(keep, codes == 1, f"rounded {role} id") and not self.options.skip_bad_rows:
            at = self.columns[role]
            raise self.table.inexact_id(at, self.table.first(at, f"{sql} = '{_INEXACT}'"))
        absent = codes <= len(self.reserved)
        if role in ("item", self.owner):
            for code in np.unique(codes[absent & keep]):
                word = f" ({self.reserved[code - 1]!r} is one of missing_ids=)" if code else ""
                self.lacking[role] += self._drop(keep, codes == code, f"no {role}{word}")
        codes[absent] = 0

    def _fault(self, role: str, missing: object, unreadable: object) -> str:
        blank = f"lower(trim({self.table.text(self.columns[role])})) IN {('', 'nat', *NO_VALUE)}"
        return f"CASE WHEN {blank} THEN {missing} ELSE {unreadable} END"

    def _drop_unreadable(self, keep: Mask, role: str, got: dict[str, Any], sql: dict[str, str]) -> None:
        if (
            self._drop(keep, got[role] == _UNREADABLE, f"unreadable {role}")
            and not self.options.skip_bad_rows
        ):
            text = self.table.first(
                self.columns[role], f"{sql[role]} = {_UNREADABLE} AND {sql['item']} <> ''"
            )
            place = self.table.where(self.columns[role], text)
            raise BadRowError(f"{place}: cannot read {text!r:.80} as a {role}. {_REMEDIES[role]}")

    def _drop(self, keep: Mask, unwanted: Mask, cause: str) -> int:
        count = int(np.count_nonzero(unwanted & keep))
        keep &= ~unwanted
        self.dropped[cause] += count
        return count


def _owners(ids: Vocabulary, users: Rows) -> Owners:
    known = users > 0
    rows, own = np.full(len(users), -1, np.int32), users[known]
    ids = renumber(ids, own)
    rows[known] = own
    return Owners(ids, rows)
