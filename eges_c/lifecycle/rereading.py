"""Read a trained model's later logs and item tables as its first ones were read."""

import warnings
from pathlib import Path
from typing import Any

from eges_c.data import names
from eges_c.data.columns import is_pandas, with_index
from eges_c.data.corpus import Corpus
from eges_c.data.files import form_of, is_path, is_table
from eges_c.data.provenance import Provenance, Reading
from eges_c.data.sentences import as_corpus, read_sequences
from eges_c.data.side_info import SideInfo
from eges_c.errors import NoEventsError
from eges_c.graph.item_graph import ItemGraph
from eges_c.tables.delimited import Dialect
from eges_c.tables.sources import read_table

Options = dict[str, Any]
# These say how a file is spelled, and not which events it holds.
SPELLING = {"header", "delimiter", "encoding", "skip_bad_rows", "time_format"}
# What the reader chose for the second option no longer holds once the first is given.
DEPENDENT = {"gap": "session", "session": "gap", "time": "time_format"}
FIELD_LISTS = ("lists", "words", "numeric", "vectors")


def log_options(first: Reading | None, given: Options, force: bool) -> Options:
    """Return the arguments of `read_events` for a later log."""
    if first is None or first.form != "log":
        return given
    _require_query(first, given, force, "log", "read_events")
    stale = {DEPENDENT[name] for name in given.keys() & DEPENDENT} - set(first.given)
    return {name: value for name, value in first.options.items() if name not in stale} | given


def table_options(
    first: Reading | None, known: SideInfo, source: Any, given: Options, force: bool
) -> Options:
    """Return the arguments of `read_items` for a later table, which may lack any column."""
    given = given | {"like": known}
    if first is None:
        return given
    _require_query(first, given, force, "item table", "read_items")
    options = dict(first.options)
    present = set(map(names.fold, _headings(source, options | given, known)))

    def found(wanted: list[str]) -> list[str]:
        return [name for name in wanted if names.fold(name) in present]

    if not found([options["item"]]):
        del options["item"]
    if options.pop("fields", None) is not None and (fields := found([field.name for field in known.fields])):
        options["fields"] = fields
    if "fields" in given:
        present &= set(map(names.fold, given["fields"]))
    return options | {name: found(options[name]) for name in FIELD_LISTS if name in options} | given


def _headings(source: Any, options: Options, known: SideInfo) -> list[str]:
    if is_pandas(source) and "query" not in options:
        return list(map(str, with_index(source).columns))
    usual = names.usual("item") | {"id", *map(names.fold, [options["item"], *(f.name for f in known.fields)])}
    spelling = {name: options[name] for name in options.keys() & SPELLING}
    return list(
        read_table(source, Dialect(usual, **spelling), lambda table: table.names, options.get("query"))
    )


def _require_query(first: Reading, given: Options, force: bool, noun: str, reader: str) -> None:
    if first.queried and not given.get("query") and not force:
        raise ValueError(
            f"the model's first {noun} was read through a query, which a model never stores: repeat it "
            f"with {reader}(query=...). If this one needs none, give force=True"
        )


def read_log(source: Any, provenance: Provenance, force: bool) -> Corpus:
    """Return a later log as a corpus. A day without events gives an empty one."""
    if not is_path(source) and not is_table(source):
        return as_corpus(source)
    from eges_c.tables.events import read_events

    first = provenance.log
    if is_empty_file(source):
        return as_corpus([])
    if first and (is_path(source) or first.form != "sequences"):
        form = first.form
    elif is_path(source) and form_of(source) != "log":
        return as_corpus(source)
    else:
        form = "log"
    if form == "sequences":
        return read_sequences(source)
    try:
        if form == "log":
            return read_events(source, **log_options(first, {}, force))
        return ItemGraph.from_edges(source, directed=form == "edges").walks(**provenance.walks or {})
    except NoEventsError as error:
        warnings.warn(str(error), stacklevel=4)
        return as_corpus([])


def is_empty_file(source: Any) -> bool:
    return is_path(source) and (path := Path(source).expanduser()).is_file() and not path.stat().st_size


def check_read_alike(first: Reading | None, later: Reading | None) -> None:
    """Refuse sessions that were read without an option of the first log. One that is given overrides."""
    if not first or not later or not first.form == later.form == "log":
        return
    _require_query(first, {"query": later.queried}, False, "log", "read_events")
    differing = {
        name: value
        for name, value in first.options.items()
        if name not in SPELLING | set(later.given) and (value or None) != (later.options.get(name) or None)
    }
    remedy = "pass update the path or the table itself, which it reads as the first log was read"
    if omitted := ", ".join(f"{name}={differing[name]!r}" for name in first.given if name in differing):
        raise ValueError(
            f"the model's first log was read with {omitted}, and this one was not: {remedy}, "
            "or name that option in read_events with the value that you mean"
        )
    if "gap" in differing and "session" not in later.given:
        gaps = f"gap={later.options['gap']} for this log, and gap={differing['gap']} for the model's first"
        warnings.warn(f"read_events chose {gaps}: {remedy}", stacklevel=4)
