"""Read a product table as side information."""

import datetime
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from eges_c import defaults
from eges_c._util.arrays import Rows
from eges_c._util.ragged import offsets_of, owners_of
from eges_c.data import names
from eges_c.data.codebook import BLOCK_NUMBERS, Codebook
from eges_c.data.columns import (
    FieldColumn,
    ItemTable,
    any_column,
    column_of,
    from_pandas,
    is_pandas,
    lacks_id,
    with_index,
)
from eges_c.data.fields import Field
from eges_c.data.names import fold
from eges_c.data.side_info import SideInfo
from eges_c.data.vector_cells import NumberLists, VectorFields
from eges_c.errors import BadRowError, NoItemsError
from eges_c.tables.cells import unmarked, with_numbers
from eges_c.tables.delimited import Dialect
from eges_c.tables.sources import read_table
from eges_c.tables.table import FRACTION, INTEGER, Encoder, Table, renumber

Names = str | Sequence[str] | None


def read_items(
    source: Any,
    *,
    item: str | None = None,
    fields: Names = None,
    lists: Names = None,
    separator: str = defaults.SEPARATOR,
    words: Names = None,
    numeric: Names = None,
    vectors: Names = None,
    bins: int = defaults.BINS,
    header: Sequence[str] | None = None,
    delimiter: str | None = None,
    encoding: str = defaults.ENCODING,
    skip_bad_rows: bool = False,
    query: str | None = None,
    like: SideInfo | None = None,
) -> SideInfo:
    """Read a table with one row an item.

    Args:
        source: A CSV, Parquet or JSON Lines file, folder or glob, or a pandas, polars or Arrow table.
        item: The column of ids. By default the one with a usual name, or else the first.
        fields: The columns to use. By default all the others.
        lists: The fields to split on `separator`. By default those in which it occurs.
        words: The fields to split into words. By default a title, a name and a description.
        numeric: The fields to cut into `bins` quantiles. By default those with many fractional numbers.
        vectors: The fields that hold vectors. By default those with equally long lists of fractions.
        header: The column names of a text file that has none.
        delimiter, encoding: Those of a text file.
        skip_bad_rows: Leave out ragged rows and rows with no id, with a warning. They are otherwise an error.
        query: A DuckDB SELECT over the table `source`, for a nested, long or otherwise unusual layout.
        like: A model's `catalogue.side`, whose vector fields are to be read as it read them.
    """
    if not isinstance(separator, str) or not separator:
        raise ValueError(f"separator must be some text, such as '|', not {separator!r}")
    if not isinstance(bins, int | np.integer) or not 2 <= bins <= 10_000:
        raise ValueError(f"bins must be a whole number from 2 to 10,000, not {bins!r}")
    rules = {"lists": lists, "words": words, "numeric": numeric, "vectors": vectors}
    like = SideInfo.empty() if like is None else like
    wanted = _vector_fields(rules, like)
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
                    raise ValueError(f"field {name!r} is named in more than one of {', '.join(rules)}")
        columns = []
        for at, column in enumerate(item_table.columns):
            if text_delimiter:
                column = column._replace(cells=[unmarked(cell, separator) for cell in column.cells])
            if chosen.get(at) == "numeric" or (at not in chosen and (numeric is None or text_delimiter)):
                column = with_numbers(column, text_delimiter, asked=at in chosen)
            columns.append(column)
        item_table = replace(
            item_table, columns=columns, options={"item": ids, **options}, queried=bool(query)
        )
        item_table = item_table.filled()
        built = [
            vector_rule(column, like.rule(column.name))
            or _field(column, item_table.sample(column), chosen.get(at), rules, separator, bins)
            for at, column in enumerate(item_table.columns)
        ]
        try:
            return replace(SideInfo.build(item_table, built), raw=item_table)
        except ValueError as error:
            if len(item_table.owners) > len(item_table.items):
                error.args = (
                    f"{error}. The ids were read from {ids!r}. fields= leaves out the columns of variants, "
                    "and query= can PIVOT a table with one property a row",
                )
            raise

    # A pandas table's cells may be any Python objects, which DuckDB would turn into text.
    if is_pandas(source) and query is None:
        frame = with_index(source)
        titles = list(map(str, frame.columns))
        at, kept = _find_columns(titles, item, fields)
        if skip_bad_rows:
            _report(int((unnamed := lacks_id(frame.iloc[:, at])).sum()), "the table")
            frame = frame[~unnamed]
        return finish(from_pandas(frame, at, kept, wanted), titles[at])

    def read(table: Table) -> SideInfo:
        at, kept = _find_columns(table.names, item, fields)
        item_table = _item_table(table, at, kept, skip_bad_rows, wanted)
        if table.delimiter and not (header or item or query) and fold(table.names[at]) not in known:
            _require_header(table, at, item_table)
        return finish(item_table, table.names[at], table.delimiter)

    return read_table(source, dialect, read, query)


def _vector_fields(rules: dict[str, Names], like: SideInfo) -> VectorFields:
    known, named = like.vector_fields(), {key: set(map(fold, names.as_names(rules[key]))) for key in rules}
    asked = dict.fromkeys(named.pop("vectors")) | known.asked
    return VectorFields(
        asked, set(known.barred or ()).union(*named.values()) if rules["vectors"] is None else None
    )


def vector_rule(column: FieldColumn, known: Field | None = None) -> Field | None:
    """Return None for a column that holds no vectors."""
    if column.vectors is None or not len(column.vectors):
        return None
    return Field(column.name, codebook=(known and known.codebook) or Codebook.fit(column.vectors))


def _field(
    column: FieldColumn, picks: Rows, option: str | None, rules: dict[str, Names], separator: str, bins: int
) -> Field:
    """Return the rule that was asked for, or else the default, unless its option names other fields."""
    if option == "numeric":
        return Field.binned(column.name, column.cells, picks, bins)
    if option in ("lists", "words"):
        return Field(column.name, separator) if option == "lists" else Field(column.name, words=True)
    if column.name.endswith(":token_seq"):  # RecBole's mark for values between spaces
        return Field(column.name, " ")
    field = Field.inferred(column.name, column.cells, picks, bins, separator)
    kind = "words" if field.words else "lists" if field.separator else "numeric"
    return field if rules[kind] is None else Field(column.name)


def id_columns(titles: list[str]) -> list[int]:
    """Return the columns that are named like ids. "product" or "movie" is more often a title."""
    return [at for at, title in enumerate(titles) if fold(title) in (*names.surest("item"), "item", "id")]


def _require_header(table: Table, item: int, item_table: ItemTable) -> None:
    """Refuse a first row that may be an item: it starts with the like of an id, or its values recur."""
    name = table.names[item]
    alike = re.search(r"\d", name) and re.sub(r"\d+", "0", name) in {
        re.sub(r"\d+", "0", str(key)) for key in item_table.items
    }
    columns = item_table.columns
    if alike or name.isdigit() or 2 * sum(column.name in column.cells for column in columns) > len(columns):
        raise ValueError(
            f"the first row of {table.label} ({names.listing(table.names[:5])}) seems to be an item. "
            "Name the columns with header=, or, if that row is the header, name its ids with item="
        )


def _find_columns(titles: list[str], item: str | None, fields: Names) -> tuple[int, list[tuple[str, int]]]:
    """Return the position of the ids, and the name and position of each field."""
    if item is not None:
        at = names.named(titles, item, "item")
    elif not titles:
        raise ValueError("the item table has no columns")
    else:
        at = names.only(titles, "item", id_columns(titles)) or 0
    if fields is None:
        others = ((title, other) for other, title in enumerate(titles) if other != at)
        return at, [(title, other) for title, other in others if not names.ROW_NUMBERS.fullmatch(title)]
    return at, [(name, names.named(titles, name, "fields")) for name in names.as_names(fields)]


def _report(skipped: int, label: str) -> None:
    if skipped:
        warnings.warn(f"left out {skipped:,} bad rows of {label}", stacklevel=2)


def _item_table(
    table: Table, item: int, fields: list[tuple[str, int]], skip_bad_rows: bool, vectors: VectorFields
) -> ItemTable:
    ids = table.ids(item, "" if skip_bad_rows else None)
    if nested := [
        table.names[at] for _, at in fields if table.types[at].startswith(("STRUCT", "MAP", "UNION"))
    ]:
        raise TypeError(
            f"column {nested[0]!r} is nested: leave out {names.listing(nested)} with fields=, "
            "or unpack with query="
        )
    good = f"{ids} <> ''"
    if table.delimiter:
        good += f" AND lower({ids}) NOT IN ('total', 'totals', 'grand total')"
    lists = {at: _flattened(table, at) for _, at in fields if table.is_nested(at)}
    parsers = [_parser(table, at) for _, at in fields]
    # A column of lists gives their lengths here, and their values in a pass of its own.
    reads: list[tuple[str, Any]] = [
        (f"coalesce(len({lists[at]}), 0)", np.asarray) if at in lists else (table.text(at), Encoder())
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
    item_table, columns = ItemTable(renumber(items.vocabulary, owners), owners, []), []
    for (name, at), (_, encode), parse in zip(fields, reads, parsers, strict=True):
        picks, rows = arrays.pop(0)[wanted], None
        if at in lists and (parse in (int, float) or fold(name) in vectors.asked):
            size = BLOCK_NUMBERS // int(picks.max() or 1) + 1
            numbers = NumberLists(picks, partial(table.floats, lists[at], size, good))
            if found := vectors.read(name, numbers, lambda row: item_table.items[owners[row]]):
                columns.append(FieldColumn.of_vectors(name, found))
                continue
        if at in lists:
            rows, encode = owners_of(offsets_of(picks)), Encoder()
            (picks,) = table.collect((f"coalesce(unnest({lists[at]})::VARCHAR, '')", encode), where=good)
        cells = [parse(str(text)) if text else None for text in encode.vocabulary]
        columns.append(
            any_column(name, cells, picks, item_table, vectors)
            if rows is None
            else column_of(name, cells, picks, rows)
        )
    return replace(item_table, columns=columns)


def _flattened(table: Table, at: int) -> str:
    depth = table.types[at].count("[") - 1
    return f"{'flatten(' * depth}c{at}{')' * depth}"


def _parser(table: Table, at: int) -> Callable[[str], object]:
    """Return what turns DuckDB's text for a column's values, or for those in its lists, back into values."""
    kind = table.types[at].partition("[")[0]
    if INTEGER.fullmatch(kind):
        return int
    if FRACTION.fullmatch(kind):
        return float
    return datetime.datetime.fromisoformat if kind.startswith("TIMESTAMP") else str
