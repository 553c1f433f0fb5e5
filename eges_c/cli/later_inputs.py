"""Read the inputs of `eges update` as the model's first ones were read, unless options say otherwise."""

from typing import TYPE_CHECKING

import eges_c
from eges_c.cli.inputs import Inputs, is_graph, read_inputs, walk_arguments
from eges_c.cli.mistakes import MistakeError, explained
from eges_c.cli.options import TABLE
from eges_c.cli.output import note
from eges_c.cli.program import Given
from eges_c.errors import NoEventsError, NoItemsError

if TYPE_CHECKING:
    from eges_c.model import EGES


def read_later_inputs(
    model: "EGES", events: str, form: str | None, log: Given, table: Given, walking: Given, force: bool
) -> Inputs:
    from eges_c.data.sentences import as_corpus
    from eges_c.lifecycle import rereading

    first = model.provenance
    if form is None and first.log:
        form = "log" if log else first.log.form
    if form == "log":
        log = rereading.log_options(first.log, log, force)
    if "source" in table:
        with explained(TABLE.flags | {"force": "--force"}):
            table = rereading.table_options(first.table, model.catalogue.side, table["source"], table, force)
    # Otherwise the model walks the log itself, once it has left out the events that it knows.
    walks = (first.walks or {}) | (walk_arguments(walking) or {}) if walking or is_graph(form) else None
    seed = (walks or {}).pop("seed", model.settings.seed)

    def read(table: Given) -> Inputs:
        try:
            if not rereading.is_empty_file(events):
                return read_inputs(events, form, log, table, walks, seed)
            note(f"Warning: {events} is empty")
        except NoEventsError as error:
            note(f"Warning: {error}")
        with explained(TABLE.flags):
            return Inputs(as_corpus([]), eges_c.read_items(**table) if table else None, None)

    try:
        return read(table)
    except MistakeError as error:
        if not isinstance(error.__cause__, NoItemsError):  # a list of changes may be empty
            raise
        note(f"Warning: {error.message}")
        return read({})
