"""Read a log and an item table for training, and say what was found."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import eges_c
from eges_c.cli.files import column_roles, is_plain_text
from eges_c.cli.mistakes import MistakeError, explained, respell
from eges_c.cli.options import LOG, PATH, TABLE, WALKS
from eges_c.cli.output import note
from eges_c.cli.program import Function, Given
from eges_c.data import names
from eges_c.data.files import find_files, open_bytes
from eges_c.errors import MissingColumnError

if TYPE_CHECKING:
    from eges_c.data.side_info import SideInfo


class Inputs(NamedTuple):
    corpus: Any  # a Corpus
    side: "SideInfo | None"
    account: Given | None  # of a log's rows


def reads_inputs(function: Function) -> Function:
    """Add the argument and options that `read_inputs` takes."""
    decorators: list[Callable[[Function], Function]] = [
        WALKS,
        TABLE,
        LOG,
        click.option(
            "--format",
            "form",
            type=click.Choice(["log", "sequences", "edges", "undirected-edges"]),
            help="What EVENTS holds. Otherwise a log, or sequences for a .txt file with no header.",
        ),
        click.argument("events", type=PATH),
    ]
    for decorate in decorators:
        function = decorate(function)
    return function


def read_inputs(
    events: str,
    form: str | None,
    log: Given,
    table: Given,
    walks: Given | None = None,
    seed: int | None = None,
) -> Inputs:
    """Read both files. The corpus is walks for edges, and wherever `walks` is given."""
    from eges_c.data.sentences import as_corpus

    if table and "source" not in table:
        raise click.UsageError(f"{TABLE.flags[next(iter(table))]} needs --items.")
    if log and form not in (None, "log"):
        raise click.UsageError(f"{LOG.flags[next(iter(log))]} is for a log, not for --format {form}.")
    find_files(events)
    with explained(TABLE.flags):
        side = eges_c.read_items(**table) if table else None
    if side is not None:
        note(f"{table['source']}: {len(side):,} items; {_rules(side)}")
    source: Any
    account = None
    if is_graph(form):
        source = eges_c.ItemGraph.from_edges(events, directed=form == "edges")
        note(f"{events}: {source.n_nodes:,} items and {source.n_edges:,} edges")
    elif form == "sequences" or (form is None and not log and _holds_sequences(events)):
        source = as_corpus(events)
        note(f"{events}: {len(source):,} sequences, one a line (for one event a line, give --format log)")
    else:
        source = _read_log(events, log)
        summary = source.summary if side is None else source.summary_with(side)
        note(f"{events}: {_indented(summary)}")
        account = summary.as_dict()
    if walks is not None or is_graph(form):
        graph = source if is_graph(form) else eges_c.ItemGraph.from_sessions(source)
        source = graph.walks(**(walks or {}), **({} if seed is None else {"seed": seed}))
    return Inputs(source, side, account)


def _read_log(path: str, log: Given) -> Any:
    try:
        return eges_c.read_events(path, **log)
    except MissingColumnError as error:
        if column_roles(path) & {"source", "target", "item"} == {"source", "target"} and not log.get("item"):
            raise MistakeError(f"{path} holds edges: give --format edges or undirected-edges") from error
        raise


def is_graph(form: str | None) -> bool:
    return form in ("edges", "undirected-edges")


def walk_arguments(walking: Given) -> Given | None:
    """Return the arguments of `ItemGraph.walks`, or None where no walks were asked for."""
    return {name: value for name, value in walking.items() if name != "walks"} if walking else None


def _holds_sequences(path: str) -> bool:
    """Tell a .txt file of sequences from a log, whose header names the items and their owners."""
    if not is_plain_text(path):
        return False
    with open_bytes(find_files(path)[0]) as file:
        head = file.read(1 << 12).decode(errors="replace").replace("\0", "")
    rows = (set(map(names.fold, re.split("[,;|\t]", line))) for line in head.splitlines())
    return not any(row & names.usual("item", "user", "session", "time") for row in rows if len(row) > 1)


def _indented(summary: object) -> str:
    return respell(str(summary), LOG.only("time_format").flags).replace("\n", "\n  ")


def _rules(side: "SideInfo") -> str:
    def rule(field: Any) -> str:
        if field.splits:
            return "words" if field.words else "list values"
        return "bins" if field.edges else "values"

    pairs = zip(side.fields, side.values, strict=True)
    return ", ".join(f"{f.name} ({len(values):,} {rule(f)})" for f, values in pairs) or "no fields"
