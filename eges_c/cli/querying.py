"""The commands that ask a saved model: info, similar and recommend."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from eges_c import defaults
from eges_c.cli import options
from eges_c.cli.files import among, examples, load_model, read_rules
from eges_c.cli.mistakes import MistakeError
from eges_c.cli.options import RULES, json_option, mmap_option, model_argument, titles_option
from eges_c.cli.output import note, result, table
from eges_c.cli.program import Command, Family, Given

if TYPE_CHECKING:
    from eges_c.data.vocabulary import Key, Ranking
    from eges_c.model import EGES
    from eges_c.ranking.explanation import Explanation

TOPN = options.valued(click.IntRange(min=1), "N", "The length of the list.", shown=defaults.TOPN)
SIMILAR = Family("query", "Options", {"topn": TOPN})
RECOMMEND = Family(
    "query",
    "Options",
    {
        "topn": TOPN,
        "by": options.choice(
            "next together", "Rank by what comes next, or by what goes with the items.", shown=defaults.BY
        ),
        "exclude_seen": options.EXCLUDE_SEEN,
    },
)
SHOWN_FIELDS, SHOWN_CHARACTERS = 4, 30


@click.command(cls=Command)
@model_argument
@mmap_option
@json_option
def info(model_file: str, mmap: bool, as_json: bool) -> None:
    """Describe a model, and check its file.

    \b
    Examples:
      eges info shop.eges
      eges info shop.eges --json
    """
    model = load_model(model_file, mmap)
    summary, served = model.summary, model.wv.vocabulary
    settings = {name: getattr(model.settings, name) for name in options.SETTINGS.options}
    ids = served.keys(range(min(5, len(served))))
    lines = [
        str(summary),
        textwrap.fill("settings: " + ", ".join(f"{name}={value}" for name, value in settings.items()), 100),
        "some ids: " + ", ".join(map(repr, ids)),
    ]
    result("\n".join(lines), asdict(summary) | {"settings": settings, "some_ids": ids}, as_json)


@click.command(cls=Command)
@model_argument
@click.argument("item")
@SIMILAR
@titles_option
@json_option
@RULES
def similar(
    model_file: str, item: str, query: Given, rules: Given, titles: str | None, as_json: bool
) -> None:
    """List the items that are most like an item.

    \b
    Examples:
      eges similar shop.eges sku-1
      eges similar shop.eges sku-1 --topn 20 --titles products.csv
      eges similar shop.eges sku-1 --same category --max-per brand=2 --candidates in-stock.txt
    """
    model = load_model(model_file, mmap=True)
    if item not in model.catalogue.items:
        raise MistakeError(f"{item!r} is not in the model, {examples(model)}")
    if item not in model.wv.vocabulary:
        raise MistakeError(
            f"{item!r} has no vector, since it was seen only alone or too rarely: "
            "give its attributes with --items when you train or update"
        )
    _show(model, model.similar(item, **query, **read_rules(rules, model)), titles, as_json)


@click.command(cls=Command)
@model_argument
@click.argument("history", metavar="[ITEM]...", nargs=-1)
@RECOMMEND
@click.option("--explain", is_flag=True, help="Split each score into its parts.")
@titles_option
@json_option
@RULES
def recommend(
    model_file: str,
    history: tuple[str, ...],
    query: Given,
    rules: Given,
    explain: bool,
    titles: str | None,
    as_json: bool,
) -> None:
    """List what comes next after some items.

    Give the items oldest first. With none that the model knows, the list is of what is trending.

    \b
    Examples:
      eges recommend shop.eges
      eges recommend shop.eges sku-1 sku-2
      eges recommend shop.eges sku-1 --by together --topn 3 --explain
      eges recommend shop.eges sku-1 --where category=shoes --candidates in-stock.txt --json
    """
    model = load_model(model_file, mmap=True)
    ranking = model.recommend(history, **query, **read_rules(rules, model))
    if history and not among(list(history), model.wv.vocabulary, "the history"):
        note("With no known item to go by, these are the most popular")
    by = query.get("by", defaults.BY)
    reasons = [model.explain(history, key, by=by) for key, _ in ranking] if explain else []
    _show(model, ranking, titles, as_json, reasons)


def _show(
    model: "EGES",
    ranking: "Ranking",
    titles: str | None,
    as_json: bool,
    reasons: "Sequence[Explanation]" = (),
) -> None:
    if not ranking:
        note("No item passes the filters")
    entries: list[Given] = [{"item": key, "score": score} for key, score in ranking]
    title: Callable[[Key], object] = str
    if titles is not None:
        from eges_c.tables.titles import Titles

        title = Titles(titles, model.wv.vocabulary).get
        entries = [entry | {"title": title(entry["item"])} for entry in entries]
    for entry, reason in zip(entries, reasons, strict=False):
        entry["explanation"] = reason.as_dict()
    parts = (
        [] if as_json or not entries else [_listing(model, entries), *(why.text(title) for why in reasons)]
    )
    result("\n\n".join(parts), entries, as_json)


def _listing(model: "EGES", entries: list[Given]) -> str:
    """Show titles or else a few fields, so that a person can judge the list."""
    side = model.catalogue.side
    fields = [field.name for field in side.fields if not (field.words or field.codebook)][:SHOWN_FIELDS]
    titled = "title" in entries[0]
    rows = [["item", "score", *(["title"] if titled else fields)]]
    for entry in entries:
        values = side.describe(side.items.row(entry["item"]))
        about = [entry["title"] or ""] if titled else [_cell(values.get(name, "")) for name in fields]
        rows.append([entry["item"], f"{entry['score']:.3f}", *about])
    return table(rows)


def _cell(value: object) -> str:
    text = "|".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= SHOWN_CHARACTERS else text[: SHOWN_CHARACTERS - 3] + "..."
