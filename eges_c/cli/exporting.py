"""The commands that write a model out: export and report."""

import json
from dataclasses import asdict
from pathlib import Path

import click

import eges_c
from eges_c import defaults
from eges_c.cli import options
from eges_c.cli.files import check_output, load_model, served_ids
from eges_c.cli.mistakes import MistakeError
from eges_c.cli.options import MACHINE, RAY, json_option, mmap_option, model_argument, output_option
from eges_c.cli.output import result
from eges_c.cli.program import Command, Family, Given

NEIGHBORS = Family(
    "request",
    "Neighbours",
    {
        "topn": options.whole("The neighbours of each item.", shown=defaults.EXPORT_TOPN),
        "by": options.choice(
            "recommend similarity", "Rank by what comes next, or by what is alike.", shown=defaults.EXPORT_BY
        ),
        "items": options.valued(options.PATH, "FILE", "Write lists only for the ids in this file."),
        "candidates": options.CANDIDATES,
        "where": options.WHERE,
        "same": options.names("List only items that share a value of these fields: substitutes."),
        "different": options.names("List only items that share no value of these fields: complements."),
        "method": options.choice(
            "auto exact approximate",
            "'auto' is approximate on large catalogues.",
            shown=defaults.EXPORT_METHOD,
        ),
        "recall": options.real(
            "The share of the exact lists that approximate ones must hold.", shown=defaults.EXPORT_RECALL
        ),
        "formulas": options.choice(
            "refuse keep escape",
            "What a CSV file does with ids that a spreadsheet would run, such as =1+1.",
            shown=defaults.EXPORT_FORMULAS,
        ),
    },
)
GUARDS = Family(
    "guards",
    "Options",
    {"force": {"is_flag": True, "help": "Write a table of no rows, or replace a file that is no export."}},
)
PAGE = Family(
    "page",
    "Options",
    {
        "color_by": options.text("FIELD", "The field that colours the map."),
        "evaluation": options.valued(options.PATH, "FILE", "Include this output of 'eges evaluate --json'."),
    },
)


@click.command(cls=Command)
@model_argument
@output_option("FILE", "A .parquet, .csv or .csv.gz file; for vectors, .parquet, .txt, .vec or .bin.")
@click.option("--vectors", is_flag=True, help="Write the vectors in place of neighbours.")
@mmap_option
@json_option
@GUARDS
@NEIGHBORS
@MACHINE
@RAY.only("num_workers", "address", "threads_per_worker", "timeout")
def export(
    model_file: str,
    output: str,
    vectors: bool,
    mmap: bool,
    as_json: bool,
    guards: Given,
    request: Given,
    machine: Given,
    ray: Given,
) -> None:
    """Write each item's neighbours, or the vectors.

    The table has the columns item, neighbor, rank and score.

    \b
    Examples:
      eges export shop.eges -o neighbors.parquet
      eges export shop.eges --by similarity --same category --candidates in-stock.txt -o substitutes.csv
      eges export shop.eges --vectors -o vectors.parquet
    """
    if vectors and (stray := [*map(NEIGHBORS.flags.get, request), *map(RAY.flags.get, ray)]):
        raise click.UsageError(f"{stray[0]} is for neighbours, not for --vectors.")
    lists = {name: request[name] for name in ("items", "candidates") if name in request}
    check_output(output, [model_file, *lists.values()], exports=True)
    options.check_ray(ray)
    model = load_model(model_file, mmap, machine)
    if vectors:
        model.export_vectors(output, **guards)
        result(f"{output}: {len(model.wv):,} vectors", {"output": output, "items": len(model.wv)}, as_json)
        return
    request |= guards | {name: served_ids(path, model, **guards) for name, path in lists.items()}
    if ray:
        written = eges_c.distributed.export_neighbors(model, output, **request, **ray)
    else:
        written = model.export_neighbors(output, **request)
    result(f"{output}: {written}", {"output": output, **asdict(written)}, as_json)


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
