"""Read a product table as side information."""

import datetime
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eges_c import defaults
from eges_c._util.arrays import Rows
from eges_c._util.ragged import offsets_of, owners_of
from eges_c.data import names
from eges_c.data.columns import (
    FieldColumn,
    ItemTable,
    column_of,
    from_pandas,
    is_pandas,
    lacks_id,
    with_index,
)
from eges_c.data.fields import Field
from eges_c.data.names import fold
from eges_c.data.side_info import SideInfo
from eges_c.errors import BadRowError, NoItemsError
from eges_c.tables.cells import as_numbers, unmarked
from eges_c.tables.delimited import Dialect
from eges_c.tables.sources import read_table
from eges_c.tables.table import FRACTION, INTEGER, Encoder, Table

Names = str | Sequence[str] | None
_DECIMAL = re.compile(r"\d[.,\uff0e]\d")


def read_items(
    source: Any,
    *,
    item: str | None = None,
    fields: Names = None,
    lists: Names = None,
    separator: str = defaults.SEPARATOR,
    words: Names = None,
    numeric: Names = None,
    bins: int = defaults.BINS,
    header: Sequence[str] | None = None,
    delimiter: str | None = None,
    encoding: str = defaults.ENCODING,
    skip_bad_rows: bool = False,
    query: str | None = None,
) -> SideInfo:
    """Read a table with one row an item.

    Args:
        source: A CSV, Parquet or JSON Lines file, folder or glob, or a pandas, polars or Arrow table.
        item: The column of ids. By default one with a usual name, or else the first.
        fields: The columns to use. By default all the others.
        lists: The fields to split on `separator`. By default those in which it occurs.
        words: The fields to split into words. By default a title, a name and a description.
        numeric: The fields to cut into `bins` quantiles. By default those with many fractional numbers.
        header: The column names of a text file that has none.
        delimiter, encoding: Those of a text file.
        skip_bad_rows: Leave out ragged rows and rows with no id, with a warning. They are otherwise an error.
        query: A DuckDB SELECT over the table `source`, for a nested, long or otherwise unusual layout.
    """
    if not isinstance(separator, str) or not separator:
        raise ValueError(f"separator must be some text, such as '|', not {separator!r}")
    if not isinstance(bins, int | np.integer) or not 2 <= bins <= 10_000:
        raise ValueError(f"bins must be a whole number from 2 to 10,000, not {bins!r}")
    rules = {"lists": lists, "words": words, "numeric": numeric}
    mentioned = [name for given in (item, fields, *rules.values()) for name in names.as_names(given)]
    known = names.usual("item") | {"id", *map(fold, mentioned)}
    dialect = Dialect(known, names.as_names(header), delimiter, encoding, skip_bad_rows)

    listed = {"fields": fields, "header": header, **rules}
    options: dict[str, Any] = {
        key: names.as_names(given) for key, given in listed.items() if given is not None
    }
    for key, given, default in (
        ("separator", separator, defaults.SEPARATOR),
        ("bins", int(bins), defaults.BINS),
        ("delimiter", delimiter, None),
        ("encoding", encoding, defaults.ENCODING),
        ("skip_bad_rows", bool(skip_bad_rows), False),
    ):
        options |= {} if given == default else {key: given}

    def finish(item_table: ItemTable, ids: str, text_delimiter: str | None = None) -> SideInfo:
        titles = [column.name for column in item_table.columns]
        chosen: dict[int, str] = {}
        for option, given in rules.items():
            for name in names.as_names(given):
                if chosen.setdefault(names.named(titles, name, option), option) != option:
                    raise ValueError(f"field {name!r} is named in more than one of lists, words and numeric")
        columns, built = [], []
        for at, column in enumerate(item_table.columns):
            cells = [unmarked(cell, separator) for cell in column.cells] if text_delimiter else column.cells
            if chosen.get(at) == "numeric":
                cells = as_numbers(cells, decimal_comma=True) or cells
            elif text_delimiter and at not in chosen and any(_DECIMAL.search(str(cell)) for cell in cells):
                cells = as_numbers(cells, decimal_comma=text_delimiter != ",") or cells
            columns.append(column._replace(cells=cells))
            picks = item_table.sample(column)
            built.append(_field(columns[-1], picks, chosen.get(at), rules, separator, bins))
        item_table = replace(
            item_table, columns=columns, options={"item": ids, **options}, queried=bool(query)
        )
        return replace(SideInfo.build(item_table, built), raw=item_table)

    if (
        is_pandas(source) and query is None
    ):  # Its cells may be any Python objects, which DuckDB would turn into text.
        frame = with_index(source)
        titles = list(map(str, frame.columns))
        at, kept = _find_columns(titles, item, fields)
        if skip_bad_rows:
            _report(int((unnamed := lacks_id(frame.iloc[:, at])).sum()), "the table")
            frame = frame[~unnamed]
        return finish(from_pandas(frame, at, kept), titles[at])

    def read(table: Table) -> SideInfo:
        at, kept = _find_columns(table.names, item, fields)
        return finish(_item_table(table, at, kept, skip_bad_rows), table.names[at], table.delimiter)

    return read_table(source, dialect, read, query)


def _field(
    column: FieldColumn, picks: Rows, option: str | None, rules: dict[str, Names], separator: str, bins: int
) -> Field:
    """Return the rule that was asked for, or else the default, unless its option names other fields."""
    if option == "numeric":
        return Field.binned(column.name, column.cells, picks, bins)
    if option:
        return Field(column.name, separator if option == "lists" else None, option == "words")
    field = Field.inferred(column.name, column.cells, picks, bins, separator)
    kind = "words" if field.words else "lists" if field.separator else "numeric"
    return field if rules[kind] is None else Field(column.name)


def _find_columns(titles: list[str], item: str | None, fields: Names) -> tuple[int, list[tuple[str, int]]]:
    """Return the position of the ids, and the name and position of each field."""
    if item is not None:
        at = names.named(titles, item, "item")
    elif not titles:
        raise ValueError("the item table has no columns")
    else:
        at = names.only(titles, "item", names.id_columns(titles, "item")) or 0
    if fields is None:
        others = ((title, other) for other, title in enumerate(titles) if other != at)
        return at, [(title, other) for title, other in others if not names.ROW_NUMBERS.fullmatch(title)]
    return at, [(name, names.named(titles, name, "fields")) for name in names.as_names(fields)]


def _report(skipped: int, label: str) -> None:
    if skipped:
        warnings.warn(f"left out {skipped:,} bad rows of {label}", stacklevel=2)


def _item_table(table: Table, item: int, fields: list[tuple[str, int]], skip_bad_rows: bool) -> ItemTable:
    ids = table.ids(item, "" if skip_bad_rows else None)
    good = f"{ids} <> ''"
    if table.delimiter:
        good += f" AND lower({ids}) NOT IN ('total', 'totals', 'grand total')"
    lists = [at for _, at in fields if table.is_nested(at)]
    parsers = [_parser(table, at) for _, at in fields]
    # A column of lists gives their lengths here, and their values in a pass of its own.
    reads: list[tuple[str, Any]] = [
        (f"coalesce(len(c{at}), 0)", np.asarray) if at in lists else (table.text(at), Encoder())
        for _, at in fields
    ]
    items = table.encoder(item)
    wanted, owners, *arrays = table.collect((f"({good})::BIGINT", np.asarray), (ids, items), *reads)
    wanted = wanted > 0
    if not wanted.all() and not skip_bad_rows:
        text = table.first(item, f"NOT ({good})")
        cause = f"{text!r} marks a row of totals, not an item" if text else "a row has no id"
        raise BadRowError(f"{table.where(item, text)}: {cause}. Remove it")
    _report(int((~wanted).sum()) + table.skipped, table.label)
    if not len(owners := owners[wanted]):
        raise NoItemsError(f"{table.label} holds no items")
    columns = []
    for (name, at), (_, encode), parse in zip(fields, reads, parsers, strict=True):
        picks, rows = arrays.pop(0)[wanted], None
        if at in lists:
            rows, encode = owners_of(offsets_of(picks)), Encoder()
            (picks,) = table.collect((f"coalesce(unnest(c{at})::VARCHAR, '')", encode), where=good)
        cells = (parse(str(text)) if text else None for text in encode.vocabulary)
        columns.append(column_of(name, cells, picks, rows))
    return ItemTable(items.renumber(owners), owners, columns)


def _parser(table: Table, at: int) -> Callable[[str], object]:
    """Return what turns DuckDB's text for a column's values, or for those in its lists, back into values."""
    kind = re.sub(r"\[\d*\]$", "", table.types[at])
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION")):
        raise TypeError(
            f"column {table.names[at]!r} is nested ({kind:.60}): flatten it, or leave it out with fields="
        )
    if INTEGER.fullmatch(kind):
        return int
    if FRACTION.fullmatch(kind):
        return float
    return datetime.datetime.fromisoformat if kind.startswith("TIMESTAMP") else str
