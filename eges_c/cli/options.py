"""The options that several commands share. None has a default here: see `Family`."""

import csv
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from eges_c import defaults
from eges_c._util.checks import whole_number
from eges_c._util.extras import require
from eges_c.cli.program import Family, Function, Given
from eges_c.settings import Settings


class _Path(click.Path):
    """Expands `~` once and for all. As in a shell, `~name` is a plain name where there is no such user."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        path: str = os.path.expanduser(value)  # noqa: PTH111 (Path's own raises for an unknown user)
        return str(Path(path).absolute()) if path.startswith("~") else path


PATH = _Path()


def valued(kind: Any, metavar: str | None, help: str, **details: Any) -> Given:
    return {"type": kind, "metavar": metavar, "help": help, **details}


def whole(help: str, **details: Any) -> Given:
    return valued(int, "N", help, **details)


def real(help: str, **details: Any) -> Given:
    return valued(float, "X", help, **details)


def text(metavar: str, help: str, **details: Any) -> Given:
    return valued(str, metavar, help, **details)


def choice(choices: str, help: str, **details: Any) -> Given:
    return valued(click.Choice(choices.split()), None, help, **details)


def switch(help: str, **details: Any) -> Given:
    return {"is_flag": True, "help": help, **details}


def names(help: str, **details: Any) -> Given:
    """A list, given with commas or by repeating the option. '' is the empty list."""
    return text("A,B", help, multiple=True, callback=_split, **details)


def _split(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    rows = (csv.reader(value.splitlines(), skipinitialspace=True) for value in values)
    return [name.strip() for lines in rows for row in lines for name in row if name.strip()]


def _conditions(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> Given:
    wanted: dict[str, list[str]] = {}
    for condition in values:
        field, _, value = condition.partition("=")
        if not field or not value:
            raise click.BadParameter(f"write FIELD=VALUE, such as category=shoes, not {condition!r}")
        wanted.setdefault(field, []).append(value)
    return wanted


def _caps(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Given:
    pairs = _pairs(context, option, values, "FIELD=N, such as brand=2")
    return {field: click.INT(cap, option, context) for field, cap in pairs}


def _weights(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Given:
    pairs = _pairs(context, option, values, "ACTION=WEIGHT, such as purchase=5,cart=2")
    return {action: click.FLOAT(weight, option, context) for action, weight in pairs}


def _pairs(
    context: click.Context, option: click.Parameter, values: tuple[str, ...], form: str
) -> list[tuple[str, str]]:
    pairs = [pair.rpartition("=")[::2] for pair in _split(context, option, values)]
    if not all(name for name, _ in pairs):
        raise click.BadParameter(f"write {form}")
    return pairs


def output_option(metavar: str, help: str) -> Callable[[Function], Function]:
    return click.option("-o", "--output", required=True, type=PATH, metavar=metavar, help=help)


model_argument = click.argument("model_file", metavar="MODEL", type=PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
mmap_option = click.option(
    "--mmap", is_flag=True, help="Map the model, which takes less memory than reading it."
)
titles_option = click.option("--titles", type=PATH, metavar="FILE", help="A table of ids and readable names.")

EXCLUDE_SEEN = switch(
    "Leave out the items that are in the history.", flag="--exclude-seen/--no-exclude-seen", shown=True
)

RULES = Family(
    "rules",
    "Rules",
    {
        "candidates": valued(PATH, "FILE", "List only the ids in this file, such as what is in stock."),
        "exclude": text("ITEM", "Leave this item out. Repeat it for more.", multiple=True),
        "where": text(
            "FIELD=VALUE",
            "List only items with this value. Repeat it for other values or fields.",
            multiple=True,
            callback=_conditions,
        ),
        "same": names("List only items that share a value of these fields with the last item."),
        "different": names("List only items that share no value of these fields with the last item."),
        "max_per": text(
            "FIELD=N",
            "List at most so many items with one value, as in brand=2.",
            multiple=True,
            callback=_caps,
        ),
        "min_events": whole("List only items with at least so many events."),
        "new_slots": whole("Keep so many places for items that have no events yet."),
    },
)

LOG = Family(
    "log",
    "Reading the log",
    {
        "user": text("COLUMN", "The users. Columns with usual names are found, and '' means none."),
        "item": text("COLUMN", "The item ids."),
        "time": text("COLUMN", "The times, or an order."),
        "session": text("COLUMN", "The session or basket ids."),
        "action": text("COLUMN", "The kinds of event."),
        "dwell": text("COLUMN", "The seconds spent on each item."),
        "weight": text("COLUMN", "How much each event counts. It is never guessed."),
        "gap": text(
            "DURATION",
            "The pause that ends a session, such as 30m; 'none' keeps whole histories.",
            shown=defaults.GAP,
        ),
        "actions": names("The actions to keep, or 'all'. Otherwise impressions, refunds and the like go."),
        "action_weights": text(
            "A=X,B=Y",
            "How much actions count, such as purchase=5. Others count 1.",
            multiple=True,
            callback=_weights,
        ),
        "ties": choice(
            "unordered ordered", "Whether events with one time keep the file's order.", shown="unordered"
        ),
        "missing_ids": names("The ids that stand for none. Otherwise NULL, NA, (not set) and the like."),
        "since": text("TIME", "Keep events from this time on, such as 2024-03-01."),
        "until": text("TIME", "Keep events before this time."),
        "drop_repeats": switch("Drop an event that repeats the item just before it."),
        "min_dwell": text("DURATION", "Drop shorter stays, such as 1s."),
        "max_user_events": whole("Drop the users who have more events. Otherwise only those who dominate."),
        "time_format": text("FORMAT", "day-first, month-first, s, ms, us, ns, order, or a strptime pattern."),
        "header": names("The column names of a file that has none."),
        "delimiter": text("CHARACTER", "The separator, if it is not a comma, tab, semicolon or bar."),
        "encoding": text("NAME", "The text encoding.", shown=defaults.ENCODING),
        "skip_bad_rows": switch("Leave out and count broken rows, which are otherwise an error."),
        "query": text(
            "SQL", "A DuckDB SELECT over the table 'source', for nested and other unusual layouts."
        ),
    },
)

TABLE = Family(
    "table",
    "Reading the item table",
    {
        "source": valued(PATH, "ITEMS", "A table of attributes, one row an item.", flag="--items"),
        "item": text("COLUMN", "The ids. Otherwise a usual name, or the first.", flag="--items-item"),
        "fields": names("The columns to use. Otherwise all."),
        "lists": names("The fields that hold lists. Otherwise those with the separator in them."),
        "separator": text("TEXT", "What separates the values of a list.", shown=defaults.SEPARATOR),
        "words": names("The fields to split into words. Otherwise title, name and description."),
        "numeric": names("The fields to cut into bins. Otherwise those with many fractional numbers."),
        "vectors": names(
            "The fields that hold a vector. Otherwise those with equally long lists of fractions."
        ),
        "bins": whole("The number of quantile bins.", shown=defaults.BINS),
        **{
            name: LOG.options[name] | {"flag": flag.replace("--", "--items-"), "help": f"As {flag}."}
            for name, flag in LOG.only(
                "header", "delimiter", "encoding", "skip_bad_rows", "query"
            ).flags.items()
        },
    },
)

WALKS = Family(
    "walking",
    "Random walks",
    {
        "walks": switch("Train on walks of the item graph, as the paper does. The next four imply it."),
        "num_walks": whole("The walks from each item.", shown=defaults.NUM_WALKS),
        "walk_length": whole("The items in a walk.", shown=defaults.WALK_LENGTH),
        "p": real("node2vec's p: below 1 favours going back.", shown=defaults.WALK_BIAS),
        "q": real("node2vec's q: below 1 favours moving away.", shown=defaults.WALK_BIAS),
    },
)

SETTINGS = Family(
    "settings",
    "Training",
    {
        "objective": choice(
            "cosine dot", "The score to learn; 'dot' is the paper's.", shown=Settings.objective
        ),
        "aggregation": choice(
            "attention mean", "How fields are weighted: EGES or GES.", shown=Settings.aggregation
        ),
        "ranking": choice(
            "learned vectors",
            "Rank by a ranker that is fitted to the log, or by vectors alone.",
            shown=Settings.ranking,
        ),
        "vector_size": whole("The dimensions of a vector.", shown=Settings.vector_size),
        "window": whole("How far apart two items of a pair may be.", shown=Settings.window),
        "shrink_windows": switch(
            "Favour near pairs.", flag="--shrink-windows/--no-shrink-windows", shown=Settings.shrink_windows
        ),
        "epochs": whole("The passes over the data. Otherwise chosen from its size."),
        "negative": whole("The negatives for each pair. Otherwise chosen from the objective and the size."),
        "alpha": real("The first learning rate. Otherwise chosen from the objective."),
        "min_alpha": real("The last learning rate."),
        "sample": real("The threshold for subsampling frequent items; 0 keeps all.", shown=Settings.sample),
        "ns_exponent": real(
            "The power of popularity by which negatives are drawn.", shown=Settings.ns_exponent
        ),
        "min_count": whole("Rarer items train no vector of their own.", shown=Settings.min_count),
        "seed": whole("The random seed. With --workers 1, a run repeats exactly.", shown=Settings.seed),
    },
)

MACHINE = Family(
    "machine",
    "Running",
    {
        "workers": whole("The threads to use. Otherwise every core."),
        "progress": switch("Show a progress bar. Otherwise on terminals.", flag="--progress/--no-progress"),
    },
)

CHECKPOINT = Family(
    "saving",
    "Running",
    {
        "checkpoint": valued(PATH, "FILE", "Save the run here at intervals, and resume from here."),
        "checkpoint_every": valued(
            float, "SECONDS", "The time between checkpoints.", shown=defaults.CHECKPOINT_SECONDS
        ),
    },
)

RAY = Family(
    "ray",
    "Running",
    {
        "num_workers": whole("Spread the work over this many Ray workers.", flag="--ray-workers"),
        "address": text(
            "ADDRESS",
            "ray://HOST:PORT, HOST:PORT (only from a node of the cluster), auto or local.",
            flag="--ray-address",
        ),
        "threads_per_worker": whole("The threads of each Ray worker.", flag="--ray-threads-per-worker"),
        "merges": whole("About how often the workers merge in the whole run.", flag="--ray-merges"),
        "timeout": valued(
            float,
            "SECONDS",
            "How long to wait for the cluster.",
            flag="--ray-timeout",
            shown=defaults.RAY_TIMEOUT,
        ),
    },
)


def check_ray(ray: Given) -> None:
    """Refuse before long work what would fail after it."""
    if ray:
        if "num_workers" not in ray:
            raise click.UsageError(f"{RAY.flags[next(iter(ray))]} needs --ray-workers.")
        whole_number("num_workers", ray["num_workers"], 1)
        require("ray", "ray")
