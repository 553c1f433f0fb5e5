"""Turn a column of times, however it is spelled, into microseconds."""

import datetime
import math
import re
from typing import NamedTuple

import numpy as np

from eges_c.data.names import fold, usual
from eges_c.tables.table import Table, literal

SECOND = 1_000_000
Moment = str | float | datetime.date
Duration = str | float | datetime.timedelta
_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_ORDERS = {"day-first": "%d{0}%m{0}", "month-first": "%m{0}%d{0}"}
_SPANS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%d-%b-%y",
          "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%a, %d %b %Y")  # fmt: skip
_CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%H:%M:%S,%f", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S %z",
           "%H:%M:%S.%f %z", "%H:%M%z")  # fmt: skip
_LOCAL = r"^(\d\d?)[./-](\d\d?)[./-]\d\d"
_ISO = "'____-__-__%'"
# The years 1973 to 2103 lie far apart in the four units, so each row tells its own.
_SINCE_1970 = "n * CASE WHEN n < 1e11 THEN 1e6 WHEN n < 1e14 THEN 1e3 WHEN n < 1e17 THEN 1 ELSE 1e-3 END"
_DIGITS = (  # as in 2024031514
    "CASE "
    + " ".join(
        f"WHEN n BETWEEN 1.97e{size - 1} AND 2.1e{size - 1} "
        f"THEN epoch_us(try_strptime(n::BIGINT::VARCHAR, '{pattern}'))"
        for size, pattern in _COMPACT.items()
    )
    + " END"
)
# SQL for the microseconds of a number n, by its kind. A spreadsheet's days are exact to about a second.
_NUMBERS = {
    "order": "NULL",
    "digits": _DIGITS,
    "epoch": _SINCE_1970,
    "days": "round((n - 25569) * 86400) * 1e6",
}
# A number's place in `_NUMBERS`, or 4 for a whole number among the days of 1990 to 2050.
_KIND = f"""CASE WHEN n IS NULL THEN NULL WHEN n BETWEEN 1e8 AND 1.97e9 THEN 2
    WHEN {_DIGITS} IS NOT NULL THEN 1
    WHEN {_SINCE_1970} BETWEEN 1e14 AND 4.2e15 THEN 2
    WHEN n BETWEEN 32874 AND 55000 THEN 3 + (n % 1 = 0)::INT ELSE 0 END"""


class Clock(NamedTuple):
    sql: str  # a BIGINT, or NULL where the cell is missing or unreadable
    real: bool  # False for numbers that only give an order
    scale: int = SECOND  # what one unit of such numbers becomes
    spelling: str | None = None  # the `time_format` that was given or settled
    tentative: bool = False  # a cell that it cannot read may yet be a time


def plain_clock(table: Table, at: int) -> Clock:
    """Read only the cells that mean the same in any column: ISO times, and the numbers since 1970.

    Most logs hold no others, and so need no pass of `read_clock` over their rows.
    """
    number = f"TRY_CAST(c{at} AS DOUBLE)"
    plain = f"""CASE WHEN n BETWEEN 1e8 AND 1.97e9 THEN (n * 1e6)::BIGINT
        WHEN {_KIND} = 2 THEN ({_SINCE_1970})::BIGINT END"""
    table.define("plain(n)", plain)
    sql = f"plain({number})"
    return Clock(_iso_or(f"c{at}", sql) if table.types[at] == "VARCHAR" else sql, True, tentative=True)


def read_clock(table: Table, at: int, spelling: str | None) -> Clock:
    """Choose how to read column `at`, from counts over all its rows."""
    if spelling and "%" not in spelling and spelling not in (*_UNITS, *_ORDERS, "order"):
        known = ", ".join(map(repr, (*_UNITS, *_ORDERS, "order")))
        raise ValueError(
            f"time_format must be {known} or a pattern such as '%d/%m/%Y %H:%M', not {spelling!r}"
        )
    column, number, real = f"c{at}", table.numbers(at), spelling != "order"
    if table.types[at].startswith(("TIMESTAMP", "DATE")):
        return Clock(f"epoch_us({column})", real, spelling=spelling)
    if spelling and "%" in spelling:
        return Clock(
            f"epoch_us(try_strptime({column}::VARCHAR, {literal(spelling)}))", True, SECOND, spelling
        )
    n_texts, n_numbers, kind = _survey(table, at)
    if n_numbers >= n_texts and (not real or (kind == "order" and spelling not in _UNITS)):
        if table.aggregate(f"max(abs({number})) >= 1e11")[0][0]:
            return Clock(f"TRY_CAST({column} AS BIGINT)", False, 1, "order")
        return Clock(f"TRY_CAST({number} * 1e6 AS BIGINT)", False, SECOND, "order")
    micros = f"n * {_UNITS[spelling]}" if spelling in _UNITS else _NUMBERS[kind]
    table.define("micros(n)", f"TRY_CAST({micros} AS BIGINT)")
    if not n_texts:
        return Clock(f"micros({number})", True, SECOND, spelling)
    written, spelling = _written(table, at, spelling)
    if n_numbers:
        written = f"CASE WHEN {number} IS NULL THEN {written} ELSE micros({number}) END"
    return Clock(written, real, SECOND, spelling)


def _survey(table: Table, at: int) -> tuple[int, int, str]:
    """Count the cells that are text and those that are numbers, and say what most of the numbers are."""
    table.define("kind(n)", _KIND)
    kind = f"kind({table.numbers(at)})"
    counts = dict(table.aggregate(kind, f"count(c{at})", by="1"))
    n_texts = counts.pop(None, 0)
    by_name = {name: counts.get(code, 0) for code, name in enumerate(_NUMBERS)}
    if by_name["days"]:  # Whole numbers in their range are days only beside fractional ones.
        by_name["days"] += counts.get(len(_NUMBERS), 0)
    else:
        by_name["order"] += counts.get(len(_NUMBERS), 0)
    return n_texts, sum(counts.values()), max(by_name, key=by_name.__getitem__)


def _written(table: Table, at: int, spelling: str | None) -> tuple[str, str | None]:
    """Return SQL for ISO times and for any known date and time of day, and the spelling as settled.

    DuckDB's cast reads only the former. Whole patterns are about twice as fast as parsing the parts apart.
    """
    text = f"c{at}::VARCHAR"
    examples = _examples(table, text)
    if examples and re.match(r"\d\d?:\d\d", examples[0]):
        text = f"c{_date_column(table, at)}::VARCHAR || ' ' || {text}"
        examples = _examples(table, text)
    dates = list(_DATES)
    order = _day_or_month(table, at, text) if examples and spelling not in _ORDERS else spelling
    if order in (*_ORDERS, "either"):  # as in 03/03/2024, which settles nothing for a later log
        dates[:0] = [
            _ORDERS.get(order or "", "%d{0}%m{0}").format(mark) + year
            for mark in "/.-"
            for year in ("%y", "%Y")
        ]
    patterns = [
        date + clock for date in dates for clock in ("", *(j + c for j in (" ", ", ", "T") for c in _CLOCKS))
    ]
    # Patterns are tried in turn, so those that fit the commonest spellings go to the front.
    patterns.sort(key=lambda pattern: not any(_fits(example, pattern) for example in examples))
    zoned_first = "%z" in patterns[0]
    groups = (
        [literal(p) for p in patterns if ("%z" in p) == zoned] for zoned in (zoned_first, not zoned_first)
    )
    tries = [f"epoch_us(try_strptime({text}, [{', '.join(group)}]))" for group in groups]
    # Left alone, DuckDB takes 01/02/24 for the year 1, and with time zones rolls 30 February over into March.
    other = f"nullif(greatest(coalesce({', '.join(tries)}), -{2**52}), -{2**52})"
    return _iso_or(text, other), spelling or (order if order in _ORDERS else None)


def _iso_or(text: str, other: str) -> str:
    # After a space, DuckDB looks an offset up among the names of zones, which is a hundred times slower.
    iso = f"TRY_CAST(replace(replace({text}, ' +', '+'), ' -', '-') AS TIMESTAMPTZ)"
    is_iso = f"{text} LIKE {_ISO} AND TRY_CAST(left({text}, 10) AS DATE) IS NOT NULL"
    # An abbreviation may stand for several zones: BST is London's summer, and Dhaka.
    is_plain = f"(({text})[-2] < 'A' OR regexp_matches({text}, '(UTC|GMT|/[\\w-]+)$'))"
    # Only CASE keeps DuckDB from trying every pattern on every row: it hoists what coalesce() repeats.
    return f"CASE WHEN {is_iso} AND {is_plain} AND {iso} IS NOT NULL THEN epoch_us({iso}) ELSE {other} END"


def _examples(table: Table, text: str) -> list[str]:
    """Return a time of each of the commonest lengths, among those that are not plain ISO."""
    odd = f"CASE WHEN NOT ({text} LIKE {_ISO} AND ({text})[-2] < 'A') THEN {text} END"
    found = table.aggregate(f"count({odd})", f"min({odd})", by=f"length({text})")
    return [example for _, example in sorted((row for row in found if row[0]), reverse=True)[:3]]


def _date_column(table: Table, at: int) -> int:
    others = [other for other, name in enumerate(table.names) if fold(name).endswith("date") and other != at]
    dates = [other for other in others if fold(table.names[other]) in usual("time")] or others
    if len(dates) != 1:
        raise ValueError(
            f"column {table.names[at]!r} holds times of day, but no one column holds their dates: "
            "join the two with query=, or choose another with time="
        )
    return dates[0]


def _fits(text: str, pattern: str) -> bool:
    try:
        datetime.datetime.strptime(text, pattern)
    except ValueError:
        return False
    return True


def _day_or_month(table: Table, at: int, text: str) -> str | None:
    """Settle dates such as 01/02/2024 by looking through the whole column for a day past the 12th."""
    first, second = (f"TRY_CAST(regexp_extract({text}, '{_LOCAL}', {part}) AS INT)" for part in (1, 2))
    [(example, day_first, month_first, differ, short_years)] = table.aggregate(
        f"min({text}) FILTER ({first} IS NOT NULL)",
        f"max({first}) > 12",
        f"max({second}) > 12",
        f"bool_or({first} <> {second})",
        rf"bool_or(regexp_matches({text}, '{_LOCAL}(\D|$)'))",  # 24/03/15 may as well start with the year
    )
    if example is None:
        return None
    if month_first and not day_first:
        return "month-first"
    if not short_years and not month_first and (day_first or not differ):
        return "day-first" if day_first else "either"
    cause = "has dates in two orders, such as" if month_first else "does not show which number is the day in"
    raise ValueError(
        f"{table.where(at, example)}: the column {cause} {example!r}. "
        "Say which with time_format='day-first' or time_format='month-first'"
    )


def as_micros(moment: Moment, clock: Clock, option: str) -> int:
    """Place a bound on the clock. A number is seconds since 1970, or a value of an order column."""
    try:
        if isinstance(moment, str | np.datetime64):
            text = str(moment)
            is_number = re.fullmatch(r"-?[\d.]+", text) and not (clock.real and len(text) == 8)
            moment = float(text) if is_number else datetime.datetime.fromisoformat(text)
        if not isinstance(moment, datetime.date):
            if clock.real and moment >= 1e11:
                raise ValueError
            return round(moment * clock.scale)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(
            f"{option} must be a date such as '2024-03-01', or seconds since 1970, not {moment!r}"
        ) from None
    if not clock.real:
        raise ValueError(f"{option} is a date, but the time column only gives an order: see time_format")
    if not isinstance(moment, datetime.datetime):
        moment = datetime.datetime.combine(moment, datetime.time())
    return round(moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() * SECOND)


def as_seconds(duration: Duration, option: str) -> float:
    """Read seconds, a timedelta, or text such as "30m", "1h" or "2 days"."""
    seconds = math.nan
    if isinstance(duration, str):
        pattern = r"(\d+\.?\d*) *(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)?"
        if match := re.fullmatch(pattern, duration.strip().lower()):
            seconds = float(match[1]) * _SPANS[(match[2] or "s")[0]]
    elif isinstance(duration, datetime.timedelta | np.timedelta64):
        seconds = float(np.timedelta64(duration) / np.timedelta64(1, "s"))
    elif isinstance(duration, int | float | np.number) and not isinstance(duration, bool):
        seconds = float(duration)
    if not 0 <= seconds < 1e12:
        raise ValueError(f"{option} must be a number of seconds or a span such as '30m', not {duration!r}")
    return seconds


def spell_seconds(seconds: float) -> str:
    for name in ("day", "hour", "minute"):
        if seconds and seconds % _SPANS[name[0]] == 0:
            return f"{seconds / _SPANS[name[0]]:g} {name}{'s' * (seconds != _SPANS[name[0]])}"
    return f"{seconds:g} s"
