"""Read a log and an item table for training, and say what was found."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import eges_c
from eges_c.cli.mistakes import MistakeError, explained, respell
from eges_c.cli.options import LOG, PATH, TABLE, WALKS
from eges_c.cli.output import note
from eges_c.cli.program import Function, Given
from eges_c.data.files import find_files, form_of

if TYPE_CHECKING:
    from eges_c.data.side_info import SideInfo


class Inputs(NamedTuple):
    corpus: Any  # a Corpus
    side: "SideInfo | None"
    account: Given | None  # of a log's rows


form_option = click.option(
    "--format",
    "form",
    type=click.Choice(["log", "sequences", "edges", "undirected-edges"]),
    help="What the file holds. Otherwise a log, or sequences for headerless text, if .txt or undelimited.",
)


def reads_inputs(function: Function) -> Function:
    """Add the argument and options that `read_inputs` takes."""
    decorators: list[Callable[[Function], Function]] = [
        WALKS,
        TABLE,
        LOG,
        form_option,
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
    side = read_side(table)
    if side is not None:
        note(f"{table['source']}: {describe_side(side)}")
    form, source = read_source(events, form, log)
    text, account = describe_source(source, form, side)
    note(f"{events}: {text}")
    if walks is not None or is_graph(form):
        graph = source if is_graph(form) else eges_c.ItemGraph.from_sessions(source)
        source = graph.walks(**(walks or {}), **({} if seed is None else {"seed": seed}))
    return Inputs(source, side, account)


def read_source(events: str, form: str | None, log: Given) -> tuple[str, Any]:
    """Return what a file holds, and its graph or corpus. An option for logs makes it a log."""
    from eges_c.data.sentences import as_corpus, read_sequences

    if log and form not in (None, "log"):
        raise click.UsageError(f"{LOG.flags[next(iter(log))]} is for a log, not for --format {form}.")
    find_files(events)
    found = form or ("log" if log else form_of(events))
    if found == "log":
        return found, eges_c.read_events(events, **log)
    if found == "sequences":  # `as_corpus` refuses lines that could as well be a log or edges.
        return found, read_sequences(events) if form else as_corpus(events)
    if not form:  # Nothing shows whether they are directed.
        raise MistakeError(f"{events} holds edges: give --format edges or undirected-edges")
    return found, eges_c.ItemGraph.from_edges(events, directed=form == "edges")


def read_side(table: Given) -> "SideInfo | None":
    if table and "source" not in table:
        raise click.UsageError(f"{TABLE.flags[next(iter(table))]} needs --items.")
    with explained(TABLE.flags):
        return eges_c.read_items(**table) if table else None


def is_graph(form: str | None) -> bool:
    return form in ("edges", "undirected-edges")


def walk_arguments(walking: Given) -> Given | None:
    """Return the arguments of `ItemGraph.walks`, or None where no walks were asked for."""
    return {name: value for name, value in walking.items() if name != "walks"} if walking else None


def describe_source(source: Any, form: str, side: "SideInfo | None") -> tuple[str, Given | None]:
    """Say what `read_source` found: for people, and of a log also for programs."""
    if is_graph(form):
        return f"{source.n_nodes:,} items and {source.n_edges:,} edges", None
    if form == "sequences":
        return f"{len(source):,} sequences, one a line (for one event a line, give --format log)", None
    summary = source.summary if side is None else source.summary_with(side)
    first, columns, *others = str(summary).split("\n")
    return "\n  ".join([first, columns, *(respell(line, LOG.flags) for line in others)]), summary.as_dict()


def describe_side(side: "SideInfo") -> str:
    def rule(field: Any) -> str:
        if field.codebook:
            return f"clusters of vectors of {field.codebook.n_dimensions:,} numbers"
        if field.splits:
            return "words" if field.words else "list values"
        return "bins" if field.edges else "values"

    pairs = zip(side.fields, side.values, strict=True)
    fields = ", ".join(f"{f.name} ({len(values):,} {rule(f)})" for f, values in pairs)
    return f"{len(side):,} items; {fields or 'no fields'}"
