"""The commands that write a model out: export and report."""

import json
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import click

import eges_c
from eges_c import defaults
from eges_c.cli import options
from eges_c.cli.files import check_output, load_model, read_rules, served_ids
from eges_c.cli.later_inputs import read_later_inputs
from eges_c.cli.mistakes import MistakeError
from eges_c.cli.options import (
    LOG,
    MACHINE,
    RAY,
    RULES,
    json_option,
    mmap_option,
    model_argument,
    output_option,
)
from eges_c.cli.output import result
from eges_c.cli.program import Command, Family, Given

if TYPE_CHECKING:
    from eges_c.export.neighbors import ExportReport
    from eges_c.export.users import UsersReport

VECTORS = "similarity", "recommend"
LISTS = Family(
    "lists",
    "Lists",
    {
        "topn": options.whole(
            f"The length of each list; with --users, {defaults.TOPN} by default.", shown=defaults.EXPORT_TOPN
        ),
        "by": options.choice(
            "recommend next together similarity",
            "Rank by what comes next (the first two), by what goes with an item, or by what is alike.",
            shown=defaults.EXPORT_BY,
        ),
        "formulas": options.choice(
            "refuse keep escape",
            "What a CSV file does with ids that a spreadsheet would run, such as =1+1.",
            shown=defaults.EXPORT_FORMULAS,
        ),
    },
)
USERS = Family("for_users", "Users", {"exclude_seen": options.EXCLUDE_SEEN})
NEIGHBORS = Family(
    "search",
    "Neighbours",
    {
        "items": options.valued(options.PATH, "FILE", "Write lists only for the ids in this file."),
        "method": options.choice(
            "auto exact approximate",
            "'auto' is approximate on large catalogues.",
            shown=defaults.EXPORT_METHOD,
        ),
        "recall": options.real(
            "The share of the exact lists that approximate ones must hold.", shown=defaults.EXPORT_RECALL
        ),
    },
)
GUARDS = Family(
    "guards",
    "Options",
    {"force": options.switch("Write an empty or far poorer table, or replace a file that is no export.")},
)
PAGE = Family(
    "page",
    "Options",
    {
        "color_by": options.text("FIELD", "The field that colours the map."),
        "evaluation": options.valued(options.PATH, "FILE", "Include this output of 'eges evaluate --json'."),
    },
)


class ExportCommand(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Give a bare --vectors its value, or click would take a MODEL after it for one."""
        spelled = [
            f"--vectors={VECTORS[0]}" if word == "--vectors" and following not in VECTORS else word
            for word, following in pairwise([*args, ""])
        ]
        return super().parse_args(ctx, spelled)


@click.command(cls=ExportCommand)
@model_argument
@output_option("FILE", "A .parquet, .csv or .csv.gz file; for vectors, .parquet, .txt, .vec or .bin.")
@click.option("--users", type=options.PATH, metavar="LOG", help="Write a list for each user of this log.")
@click.option(
    "--vectors",
    type=click.Choice(VECTORS),
    metavar="[=recommend]",
    help="Write the vectors; with =recommend, those that a vector database stores and searches with.",
)
@mmap_option
@json_option
@GUARDS
@LISTS
@RULES
@NEIGHBORS
@USERS
@LOG
@MACHINE
@RAY.only("num_workers", "address", "threads_per_worker", "timeout")
def export(
    model_file: str,
    output: str,
    users: str | None,
    vectors: str | None,
    mmap: bool,
    as_json: bool,
    guards: Given,
    lists: Given,
    rules: Given,
    search: Given,
    for_users: Given,
    log: Given,
    machine: Given,
    ray: Given,
) -> None:
    """Write each item's neighbours, each user's list, or the vectors.

    Neighbours have the columns item, neighbor, rank and score, and users' lists user, item, rank and score.

    \b
    Examples:
      eges export shop.eges -o neighbors.parquet
      eges export shop.eges --by similarity --same category --candidates in-stock.txt -o substitutes.csv
      eges export shop.eges --by together -o complements.csv
      eges export shop.eges --users orders.csv --no-exclude-seen -o buy-again.parquet
      eges export shop.eges --vectors -o vectors.parquet
      eges export shop.eges --vectors=recommend -o vectors.parquet
    """
    if users is None:
        _refuse("is for --users", (USERS, for_users), (LOG, log))
    elif vectors:
        raise click.UsageError("give --users or --vectors, not both.")
    else:
        _refuse("is for neighbours, not for --users", (NEIGHBORS, search), (RAY, ray))
    if vectors:
        unused = (LISTS, lists), (RULES, rules), (NEIGHBORS, search), (RAY, ray)
        _refuse("is for neighbours, not for --vectors", *unused)
    check_output(output, [model_file, users, search.get("items"), rules.get("candidates")], exports=True)
    options.check_ray(ray)
    model = load_model(model_file, mmap or bool(ray), machine)  # it may be larger than this machine's memory
    if vectors:
        model.export_vectors(output, by=vectors, **guards)
        result(f"{output}: {len(model.wv):,} vectors", {"output": output, "items": len(model.wv)}, as_json)
        return
    request = lists | guards | read_rules(rules, model, **guards)
    if "items" in search:
        search["items"] = served_ids(search["items"], model, **guards)
    written: UsersReport | ExportReport
    if users is not None:
        sessions = read_later_inputs(model, users, "log", log, {}, {}, "force" in guards).corpus
        written = model.export_users(sessions, output, **request, **for_users)
    elif ray:
        written = eges_c.distributed.export_neighbors(model, output, **request, **search, **ray)
    else:
        written = model.export_neighbors(output, **request, **search)
    result(f"{output}: {written}", {"output": output, **asdict(written)}, as_json)


def _refuse(reason: str, *families: tuple[Family, Given]) -> None:
    """Refuse an option that this kind of export would ignore."""
    if stray := [family.flags[name] for family, given in families for name in given]:
        raise click.UsageError(f"{stray[0]} {reason}.")


@click.command(cls=Command)
@model_argument
@output_option("FILE", "The HTML file to write.")
@options.titles_option
@PAGE
@mmap_option
@json_option
def report(model_file: str, output: str, titles: str | None, page: Given, mmap: bool, as_json: bool) -> None:
    """Write an HTML page that shows what a model learned.

    \b
    Examples:
      eges report shop.eges -o report.html
      eges report shop.eges --titles products.csv --evaluation evaluation.json -o report.html
    """
    check_output(output, [model_file, titles, path := page.get("evaluation")])
    if path is not None:
        try:
            page["evaluation"] = json.loads(Path(path).read_bytes())
        except (ValueError, RecursionError) as error:
            raise MistakeError(f"{path} is not JSON: write it with 'eges evaluate --json'") from error
    load_model(model_file, mmap).report(output, titles=titles, **page)
    result(f"Wrote {output}", {"output": output}, as_json)
