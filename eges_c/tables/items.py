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
from eges_c.data.columns import Column, ItemTable, column_of, from_pandas, is_pandas, lacks_id, with_index
from eges_c.data.fields import Field, fold
from eges_c.data.side_info import SideInfo
from eges_c.tables import names
from eges_c.tables.cells import as_numbers, unmarked
from eges_c.tables.delimited import SKIPPING, Dialect
from eges_c.tables.sources import read_table
from eges_c.tables.table import FRACTION, INTEGER, Encoder, Table

Names = str | Sequence[str] | None
_DECIMAL = re.compile(r"\d[.,\uff0e]\d")
_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # as pandas leaves them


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
    """
    if not isinstance(separator, str) or not separator:
        raise ValueError(f"separator must be some text, such as '|', not {separator!r}")
    if not isinstance(bins, int | np.integer) or not 2 <= bins <= 10_000:
        raise ValueError(f"bins must be a whole number from 2 to 10,000, not {bins!r}")
    rules = {"lists": lists, "words": words, "numeric": numeric}
    mentioned = [name for given in (item, fields, *rules.values()) for name in names.as_names(given)]
    known = names.usual("item") | {"id", *map(fold, mentioned)}
    dialect = Dialect(known, names.as_names(header), delimiter, encoding, skip_bad_rows)

    def finish(item_table: ItemTable, text_delimiter: str | None = None) -> SideInfo:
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
            built.append(
                _field(columns[-1], item_table.sample(column), chosen.get(at), rules, separator, bins)
            )
        item_table = item_table._replace(columns=columns)
        return replace(SideInfo.build(item_table, built), raw=item_table)

    if is_pandas(source):
        frame = with_index(source)
        titles = list(map(str, frame.columns))
        at, kept = _find_columns(titles, item, fields)
        if skip_bad_rows:
            _report(int((unnamed := lacks_id(frame.iloc[:, at])).sum()), "the table")
            frame = frame[~unnamed]
        return finish(from_pandas(frame, at, kept))

    def read(table: Table) -> SideInfo:
        return finish(
            _catalogue(table, *_find_columns(table.names, item, fields), skip_bad_rows), table.delimiter
        )

    return read_table(source, dialect, read)


def _field(
    column: Column, picks: Rows, option: str | None, rules: dict[str, Names], separator: str, bins: int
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
    real = [at for at, title in enumerate(titles) if not _ROW_NUMBERS.fullmatch(title)]
    if item is not None:
        at = names.named(titles, item, "item")
    elif not titles:
        raise ValueError("the item table has no columns")
    elif real and fold(titles[real[0]]) in (*names.surest("item"), "item"):
        at = real[0]
    else:
        found = names.guessed(titles, "item")
        plain_id = next((at for at in real if fold(titles[at]) == "id"), None)
        # A column named "product" or "movie" more often holds a title than an id.
        sure = found is not None and fold(titles[found]) in (*names.surest("item"), "item")
        at = next(at for at in (found if sure else None, plain_id, 0) if at is not None)
    if fields is None:
        return at, [(titles[other], other) for other in real if other != at]
    return at, [(name, names.named(titles, name, "fields")) for name in names.as_names(fields)]


def _report(skipped: int, label: str) -> None:
    if skipped:
        warnings.warn(f"left out {skipped:,} bad rows of {label}", stacklevel=2)


def _catalogue(table: Table, item: int, fields: list[tuple[str, int]], skip_bad_rows: bool) -> ItemTable:
    ids = table.ids(item)
    good = f"{ids} <> ''" + f" AND lower({ids}) NOT IN ('total', 'totals', 'grand total')" * bool(
        table.delimiter
    )
    lists = [at for _, at in fields if _element(table, at) != table.types[at]]
    sql = [f"coalesce(len(c{at}), 0)" if at in lists else f"coalesce(c{at}::VARCHAR, '')" for _, at in fields]
    encoders = [table.encoder(item), *(Encoder() for _ in fields)]
    parts: list[list[Rows]] = [[np.empty(0, np.int32)] for _ in encoders]
    bad = 0
    for wanted, *arrays in table.stream(f"({good})::BIGINT", ids, *sql):
        if (bad := bad + int(len(wanted) - wanted.sum())) and not skip_bad_rows:
            text = table.first(item, f"NOT ({good})")
            cause = f"{text!r} marks a row of totals, not an item" if text else "a row has no id"
            raise ValueError(f"{table.where(item, text)}: {cause}. Remove it, {SKIPPING}")
        for encode, part, array in zip(encoders, parts, arrays, strict=True):
            part.append((encode(array) if isinstance(array, tuple) else array.astype(np.int32))[wanted > 0])
    _report(bad + table.skipped, table.label)
    owners = np.concatenate(parts.pop(0))
    if not len(owners):
        raise ValueError(f"{table.label} holds no items")
    columns = []
    for (name, at), encode in zip(fields, encoders[1:], strict=True):
        picks, rows = np.concatenate(parts.pop(0)), None
        if at in lists:
            rows = np.repeat(np.arange(len(picks), dtype=np.int32), picks)
            elements = table.stream(f"coalesce(unnest(c{at})::VARCHAR, '')", where=good)
            picks = np.concatenate([np.empty(0, np.int32), *(encode(text) for (text,) in elements)])
        parse = _parser(_element(table, at))
        columns.append(
            column_of(name, (parse(str(text)) if text else None for text in encode.vocabulary), picks, rows)
        )
    return ItemTable(encoders[0].renumber(owners), owners, columns)


def _element(table: Table, at: int) -> str:
    kind = re.sub(r"\[\d*\]$", "", table.types[at])
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION")):
        raise TypeError(
            f"column {table.names[at]!r} is nested ({kind:.60}): flatten it, or leave it out with fields="
        )
    return kind


def _parser(kind: str) -> Callable[[str], object]:
    """Return what turns DuckDB's text for a type back into a value."""
    if INTEGER.fullmatch(kind):
        return int
    if FRACTION.fullmatch(kind):
        return float
    return datetime.datetime.fromisoformat if kind.startswith("TIMESTAMP") else str
