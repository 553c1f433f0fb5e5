"""A table in DuckDB, streamed out as NumPy arrays."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from eges_c._native.ids import IdIndex, PackedIds
from eges_c._native.tokens import tally
from eges_c._util.arrays import Floats, Offsets, Rows, pieces
from eges_c.data.corpus import BLOCK
from eges_c.data.vocabulary import Vocabulary
from eges_c.errors import BadRowError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

INTEGER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")
FRACTION = re.compile(r"FLOAT|DOUBLE|DECIMAL\([\d, ]*\)")
Text = tuple[NDArray[np.uint8], Offsets]  # UTF-8 bytes, and where each cell starts


class StreamError(Exception):
    """DuckDB failed while a result was being streamed."""


def literal(text: object) -> str:
    """Write text into SQL so that it stays text."""
    return "'" + str(text).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def _as_numpy(array: Any) -> Text | NDArray[Any]:
    """View the buffers of an Arrow array that has no nulls. Its own `to_numpy` may import pandas."""
    _, values, *text = array.buffers()
    if not text:
        return np.frombuffer(values, str(array.type), len(array), 8 * array.offset)
    offsets = np.frombuffer(values, np.int64, len(array) + 1, 8 * array.offset)
    return np.frombuffer(text[0], np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


class Encoder:
    """Numbers the texts of a streamed column by first appearance, after "" and the `reserved` ones."""

    def __init__(self, integral: bool = False, reserved: Sequence[str] = ()) -> None:
        self._integral = integral
        self._index = IdIndex(PackedIds(*Vocabulary(["", *reserved]).to_arrays().values()))

    def __call__(self, text: Text) -> Rows:
        return self._index.find(
            PackedIds(*text, np.full(len(text[1]) - 1, self._integral, np.uint8)), add=True
        )

    @property
    def vocabulary(self) -> Vocabulary:
        """The texts so far, with "" in row 0."""
        return Vocabulary.wrap(self._index.ids)


def renumber(vocabulary: Vocabulary, tokens: Rows) -> Vocabulary:
    """Return the ids that `tokens` holds, in order of first appearance, and rewrite it to match."""
    arrivals = np.empty(len(vocabulary), np.int32)
    used = arrivals[: tally(tokens, np.zeros(len(vocabulary)), arrivals, 0)]
    rows = np.empty(len(vocabulary), np.int32)
    rows[used] = np.arange(len(used))
    for piece in pieces(tokens, BLOCK):
        piece[:] = rows[piece]
    return vocabulary.take(used)


@dataclass
class Table:
    """The view `source`, whose columns are c0, c1 and so on, so that queries hold no name of the user's."""

    connection: "DuckDBPyConnection"
    label: str
    names: list[str]
    types: list[str]
    delimiter: str | None = None  # of a text file, whose cells are all text
    skipped: int = 0  # bad lines that were left out
    locate: Callable[[int, str], str | None] = lambda column, text: None
    _rows: str = "source"
    _streaming: ExitStack = field(default_factory=ExitStack)

    def is_number(self, at: int) -> bool:
        return bool(INTEGER.fullmatch(self.types[at]) or FRACTION.fullmatch(self.types[at]))

    def is_nested(self, at: int) -> bool:
        return self.types[at].endswith("]") or self.types[at].startswith(("STRUCT", "MAP", "UNION"))

    def where(self, at: int, text: str) -> str:
        """Say where a cell is, for a message."""
        return f"{self.locate(at, text) or self.label}, column {self.names[at]!r}"

    def query(self, sql: str) -> Any:
        """Start a query. That ends the last stream, since a connection serves one result at a time."""
        self._streaming.close()
        return self.connection.sql(sql)

    def define(self, call: str, expression: str) -> None:
        """Give later queries a macro, such as `twice(n)` for `2 * n`."""
        self.query(f"CREATE OR REPLACE MACRO {call} AS {expression}")

    def aggregate(self, *expressions: str, by: str = "()") -> list[tuple[Any, ...]]:
        """Return aggregates over all rows, for each group."""
        return list(self.query(f"SELECT {', '.join(expressions)} FROM {self._rows} GROUP BY {by}").fetchall())

    def unnest(self, lists: Sequence[int]) -> None:
        """Give the values of these list columns a row each, side by side. An empty list keeps its row."""
        values = (f"unnest(CASE WHEN len(c{at}) > 0 THEN c{at} ELSE [NULL] END) AS c{at}" for at in lists)
        self._rows = f"(SELECT * REPLACE ({', '.join(values)}) FROM {self._rows})"
        for at in lists:
            self.types[at] = self.types[at].rpartition("[")[0]

    def stream(self, *expressions: str, where: str = "true") -> Iterator[list[Any]]:
        """Yield batches in the table's order. An expression is a BIGINT, DOUBLE or VARCHAR, never NULL."""
        import pyarrow as pa

        relation = self.query(f"SELECT {', '.join(expressions)} FROM {self._rows} WHERE {where}")
        for batch in self._batches(lambda: pa.RecordBatchReader.from_stream(relation)):
            if len(batch):
                yield list(map(_as_numpy, batch.columns))

    def _batches(self, open_reader: Callable[[], Any]) -> Iterator[Any]:
        try:
            yield from self._streaming.enter_context(open_reader())
        except OSError as error:
            raise StreamError(error) from None

    def collect(self, *columns: tuple[str, Callable[[Any], Any]], where: str = "true") -> list[NDArray[Any]]:
        """Return whole columns, given each one's expression and what to apply to its batches."""
        parts = [[np.empty(0, np.int32)] for _ in columns]
        for arrays in self.stream(*(expression for expression, _ in columns), where=where):
            for part, (_, convert), array in zip(parts, columns, arrays, strict=True):
                part.append(convert(array))
        return [np.concatenate(part) for part in parts]

    def floats(self, lists: str, n_rows: int, where: str) -> Iterator[Floats]:
        """Yield the numbers in a column of lists, for so many rows at a time. Anything else is NaN."""
        relation = self.query(f"SELECT TRY_CAST({lists} AS FLOAT[]) FROM {self._rows} WHERE {where}")
        for batch in self._batches(lambda: relation.to_arrow_reader(n_rows)):
            yield batch.column(0).flatten().to_numpy(zero_copy_only=False)

    def text(self, at: int) -> str:
        """Return SQL for a column as text; a missing cell is ""."""
        return f"coalesce(c{at}::VARCHAR, '')"

    def encoder(self, at: int, reserved: Sequence[str] = ()) -> Encoder:
        return Encoder(self.is_number(at), reserved)

    def ids(self, at: int, inexact: str | None = None) -> str:
        """Return SQL for a column of ids, as text. A missing one is "", and 12.0 is 12.

        An id that has lost digits as a float is an error, unless `inexact` gives the text to put instead.
        """
        column, text = f"c{at}", self.text(at)
        if self.is_nested(at):
            raise TypeError(
                f"column {self.names[at]!r} holds {self.types[at]:.80}, but an id is a string or an integer: "
                "unpack it with query="
            )
        if INTEGER.fullmatch(self.types[at]):
            return text
        if self.is_number(at):  # pandas turns integers to floats if one is missing
            plain = "false"  # true for the rows that need no closer look
            limit = {"FLOAT": 2**24, "DOUBLE": 2**53}.get(self.types[at], 10**37)
            lost = f"NOT isnan({column}) AND ({column} <> round({column}) OR abs({column}) >= {limit})"
            exact = f"coalesce(TRY_CAST({column} AS HUGEINT)::VARCHAR, '')"
        else:  # Such floats may have been saved as text.
            whole = rf"suffix({text}, '0') AND regexp_full_match({text}, '-?(0|[1-9]\d*)\.0+')"
            lost = rf"""(contains({text}, '+') AND regexp_full_match({text}, '\d([.,]\d+)?[eE]\+\d\d'))
                OR ({whole} AND abs(TRY_CAST({text} AS DOUBLE)) >= {2**53})"""
            exact = f"CASE WHEN {whole} THEN split_part({text}, '.', 1) ELSE {text} END"
            plain = f"NOT contains({column}::VARCHAR, '+') AND NOT contains({column}::VARCHAR, '.')"
        if inexact is None and (cell := self.first(at, f"CASE WHEN {plain} THEN false ELSE {lost} END")):
            raise self.inexact_id(at, cell)
        instead = literal(inexact or "")
        return f"CASE WHEN {plain} THEN {column}::VARCHAR WHEN {lost} THEN {instead} ELSE {exact} END"

    def inexact_id(self, at: int, cell: str) -> BadRowError:
        return BadRowError(
            f"{self.where(at, cell)} holds {cell}, which is not an exact id: a spreadsheet or a float type "
            "may have rounded it. Export the column as text"
        )

    def numbers(self, at: int) -> str:
        """Return SQL for a column as DOUBLE; NULL where it is missing or no number."""
        if self.is_number(at):
            return f"c{at}::DOUBLE"
        if self.types[at] == "INTERVAL":
            return f"epoch(c{at})"
        # A comma is a decimal mark, except where it could as well mark thousands.
        text = f"c{at}::VARCHAR"
        pointed = rf"regexp_replace({text}, '^(-?0),(\d+)$|^(-?\d+),(\d\d?|\d{{4,}})$', '\1\3.\2\4')"
        return f"TRY_CAST(CASE WHEN contains({text}, ',') THEN {pointed} ELSE {text} END AS DOUBLE)"

    def amounts(self, at: int) -> str:
        """Like `numbers`, but in a column that has commas, 1.200 may mark thousands and so is no number."""
        if self.types[at] != "VARCHAR" or not self.first(at, f"contains(c{at}, ',')"):
            return self.numbers(at)
        return rf"CASE WHEN NOT regexp_full_match(c{at}, '[1-9]\d?\d?\.\d{{3}}') THEN {self.numbers(at)} END"

    def first(self, at: int, condition: str) -> str:
        """Return the first cell of a column in a row that meets a condition, or ""."""
        found = self.query(f"SELECT {self.text(at)} FROM {self._rows} WHERE {condition} LIMIT 1").fetchall()
        return str(found[0][0]) if found else ""
