"""Turn a column of times, however it is spelled, into microseconds."""

import datetime
import math
import re
from itertools import islice
from typing import NamedTuple

import numpy as np

from eges_c.data.names import fold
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


class Clock(NamedTuple):
    sql: str  # a BIGINT, or NULL where the cell is missing or unreadable
    real: bool  # False for numbers that only give an order
    scale: int = SECOND  # what one unit of such numbers becomes


def read_clock(table: Table, at: int, spelling: str | None) -> Clock:
    """Choose how to read column `at`. A time of day is joined to a date column."""
    if spelling and "%" not in spelling and spelling not in (*_UNITS, *_ORDERS, "order"):
        known = ", ".join(map(repr, (*_UNITS, *_ORDERS, "order")))
        raise ValueError(
            f"time_format must be {known} or a pattern such as '%d/%m/%Y %H:%M', not {spelling!r}"
        )
    column = f"c{at}"
    if table.types[at].startswith(("TIMESTAMP", "DATE")):
        return Clock(f"epoch_us({column})", spelling != "order")
    text = f"{column}::VARCHAR"
    if spelling and "%" in spelling:
        return Clock(f"epoch_us(try_strptime({text}, {literal(spelling)}))", True)
    sample = table.sample(column)
    dates = [other for other, name in enumerate(table.names) if fold(name).endswith("date") and other != at]
    if dates and sample and re.match(r"\d\d?:\d\d", sample[0]):
        text = f"c{dates[0]}::VARCHAR || ' ' || {text}"
    elif numbers := _mostly_numbers(table, at, sample):
        return _numeric(table, at, numbers, spelling)
    return Clock(_written(table, at, text, spelling), spelling != "order")


def _mostly_numbers(table: Table, at: int, sample: list[str]) -> list[float]:
    if sample and 2 * sum(bool(re.search(r"\d[:/]|\d-\d", text)) for text in sample[:50]) > len(sample[:50]):
        return []
    numbers = list(map(float, table.sample(table.numbers(at))))
    return numbers if 2 * len(numbers) >= len(sample) else []


def _numeric(table: Table, at: int, numbers: list[float], spelling: str | None) -> Clock:
    number = table.numbers(at)
    if spelling in _UNITS:
        return Clock(f"TRY_CAST({number} * {_UNITS[spelling]} AS BIGINT)", True)
    values = np.array([value for value in numbers if math.isfinite(value)] or [0.0])
    if spelling != "order":
        # Dates such as 2024031514. As seconds since 1970 they would lie after 2030, which is unlikely.
        compact = r"(19[7-9]|20[0-9])\d(0[1-9]|1[0-2])([0-2]\d|3[01])(([01]\d|2[0-3])([0-5]\d){0,2})?"
        if all(re.fullmatch(compact, f"{value:.0f}") for value in values):
            pattern = _COMPACT[len(f"{values[0]:.0f}")]
            return Clock(f"epoch_us(try_strptime(TRY_CAST({number} AS BIGINT)::VARCHAR, '{pattern}'))", True)
        if any(((values >= 1e14 / unit) & (values < 4.2e15 / unit)).any() for unit in _UNITS.values()):
            # The years 1973 to 2103 lie far apart in the four units, so each row tells its own.
            micros = (
                "n * CASE WHEN n < 1e11 THEN 1e6 WHEN n < 1e14 THEN 1e3 WHEN n < 1e17 THEN 1 ELSE 1e-3 END"
            )
            table.connection.execute(f"CREATE OR REPLACE MACRO micros(n) AS TRY_CAST({micros} AS BIGINT)")
            return Clock(f"micros({number})", True)
        if values.min() >= 32_874 and values.max() < 55_000 and (values % 1).any():
            # A spreadsheet's days since 1899, here 1990 to 2050, which are exact to about a second.
            return Clock(f"TRY_CAST(round(({number} - 25569) * 86400) * 1e6 AS BIGINT)", True)
    if abs(values).max() < 1e11:
        return Clock(f"TRY_CAST({number} * 1e6 AS BIGINT)", False)
    return Clock(f"TRY_CAST(c{at} AS BIGINT)", False, 1)


def _written(table: Table, at: int, text: str, spelling: str | None) -> str:
    """Return SQL for ISO times, and for any known date followed by any known time of day.

    DuckDB's cast reads only the former. Whole patterns are about twice as fast as parsing the parts apart.
    """
    dates = list(_DATES)
    if order := spelling if spelling in _ORDERS else _day_or_month(table, at, text):
        dates[:0] = [_ORDERS[order].format(mark) + year for mark in "/.-" for year in ("%y", "%Y")]
    patterns = [
        date + clock for date in dates for clock in ("", *(j + c for j in (" ", ", ", "T") for c in _CLOCKS))
    ]
    # Patterns are tried in turn, so those that fit the first spellings go to the front.
    shapes = {re.sub(r"\d+", "0", value): value for value in table.sample(text)}
    patterns.sort(key=lambda pattern: not any(_fits(value, pattern) for value in islice(shapes.values(), 3)))
    zoned_first = "%z" in patterns[0]
    groups = (
        [literal(p) for p in patterns if ("%z" in p) == zoned] for zoned in (zoned_first, not zoned_first)
    )
    tries = [f"epoch_us(try_strptime({text}, [{', '.join(group)}]))" for group in groups]
    # Left alone, DuckDB takes 01/02/24 for the year 1, and with time zones rolls 30 February over into March.
    other = f"nullif(greatest(coalesce({', '.join(tries)}), -{2**52}), -{2**52})"
    iso = f"TRY_CAST({text} AS TIMESTAMPTZ)"
    is_iso = f"{text} LIKE '____-__-__%' AND TRY_CAST(left({text}, 10) AS DATE) IS NOT NULL"
    # Only CASE keeps DuckDB from trying every pattern on every row: it hoists what coalesce() repeats.
    return f"CASE WHEN {is_iso} AND {iso} IS NOT NULL THEN epoch_us({iso}) ELSE {other} END"


def _fits(text: str, pattern: str) -> bool:
    try:
        datetime.datetime.strptime(text, pattern)
    except ValueError:
        return False
    return True


def _day_or_month(table: Table, at: int, text: str) -> str | None:
    """Settle dates such as 01/02/2024 by looking through the whole column for a day past the 12th."""
    local = [value for value in table.sample(text) if re.match(_LOCAL, value)]
    if not local:
        return None
    parts = (
        f"coalesce(TRY_CAST(regexp_extract({text}, '{_LOCAL}', {part}) AS BIGINT), 0)" for part in (1, 2)
    )
    day_first = month_first = differ = False
    for first, second in table.stream(*parts):
        day_first, month_first = (first > 12).any(), (second > 12).any()
        differ |= (first != second).any()
        if day_first or month_first:
            break
    if month_first and not day_first:
        return "month-first"
    long_years = re.match(_LOCAL + r"\d\d", local[0])  # 24/03/15 may as well start with the year
    if long_years and not month_first and (day_first or not differ):
        return "day-first"
    cause = "has dates in two orders, such as" if month_first else "does not show which number is the day in"
    raise ValueError(
        f"{table.where(at, local[0])}: the column {cause} {local[0]!r}. "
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
