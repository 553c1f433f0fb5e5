"""Put the report together as one page that needs nothing from outside."""

from collections.abc import Mapping
from typing import Any

from eges_c._util.atomic import PathLike, check_writable, replacing
from eges_c._util.extras import require
from eges_c.data.vocabulary import Key, Ranking
from eges_c.evaluation import Evaluation
from eges_c.ranking.recommender import Recommender
from eges_c.report.charts import attention_charts, loss_chart, map_chart
from eges_c.report.markup import plural, short, summary_html, text
from eges_c.report.samples import Example, ItemMap, Sampler
from eges_c.report.titles import Titles

HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Model report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1d2430; background: #fff;
       max-width: 1080px; margin: 2em auto; padding: 0 1em }
h2 { margin: 1.2em 0 .4em; border-bottom: 1px solid #d9dde3 }
section { overflow-x: auto }
svg { width: 100%; height: auto }
table { border-collapse: collapse; width: 100%; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .25em .6em; border-bottom: 1px solid #eceef1; text-align: left; vertical-align: top }
th[colspan] { background: #f1f3f6 }
small, .note { color: #5d6675 }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(320px, 1fr)); gap: 2em }
.legend { display: flex; flex-wrap: wrap; gap: .2em 1.2em; padding: 0; list-style: none; font-size: 14px }
.legend i { display: inline-block; width: .8em; height: .8em; border-radius: 50%; margin-right: .35em }
.examples { table-layout: fixed; min-width: 640px; overflow-wrap: anywhere; font-size: 13px }
.examples thead th:first-child { width: 24% }
.examples ol { margin: 0; padding-left: 1.4em }
</style></head><body>
"""
SEGMENTS = {
    "Head": "the most popular fifth",
    "Tail": "the other warm items",
    "Cold": "known by side information alone",
}


def write_report(
    model: Recommender,
    path: PathLike,
    *,
    color_by: str | None = None,
    titles: Any = None,
    evaluation: Evaluation | Mapping[str, Any] | None = None,
) -> None:
    """Write one self-contained HTML page about a model, atomically.

    Args:
        color_by: The field that colours the map. By default the one that its clusters follow best.
        titles: Readable names: a mapping from ids, or a table or file of ids and titles.
        evaluation: The result of `evaluate`, or its `to_dict()`.
    """
    require("matplotlib", "report")
    check_writable(path)
    serving = model._snapshot
    if color_by is not None:
        serving.catalogue.side.having(color_by, [])  # refuses an unknown field
    if evaluation is not None and not isinstance(evaluation, Evaluation):
        evaluation = Evaluation.from_dict(evaluation)
    names, sampler = Titles(titles, serving.items), Sampler(model)
    loss = loss_chart(model.losses) if model.losses else ""
    sections = {
        "Data and training": f'<div class="pair"><div>{summary_html(model)}</div><div>{loss}</div></div>',
        "Evaluation": evaluation._repr_html_() if evaluation else "",
        "Attention": _attention(sampler) if serving.weights.side.fields and len(serving.items) else "",
        "Map of the items": _map(model, item_map, names) if (item_map := sampler.item_map(color_by)) else "",
        "Neighbours": _examples(model, sampler.examples(), names),
    }
    body = "".join(f"<section><h2>{name}</h2>{html}</section>\n" for name, html in sections.items() if html)
    with replacing(path) as draft:
        draft.write_text(f"{HEAD}<h1>{model.summary.kind} model report</h1>\n{body}</body></html>\n", "utf-8")


def _attention(sampler: Sampler) -> str:
    note = "How much of an item's vector comes from its own events, and how much from each field."
    note += " Both charts use the same colours."
    if not sampler.serving.weights.attends:
        note += " This model takes a plain mean, so the weights only show which fields the items have."
    by_field, by_band = attention_charts(sampler.attention())
    return f'<p class="note">{note}</p><div class="pair"><div>{by_field}</div><div>{by_band}</div></div>'


def _map(model: Recommender, item_map: ItemMap, titles: Titles) -> str:
    items, rows, field = model.wv.vocabulary, item_map.rows, item_map.colouring.field
    warm = model._snapshot.warm[rows]
    shown = f"All {len(items):,} items."
    if len(rows) < len(items):
        shown = f"{len(rows):,} of the {len(items):,} items: the most popular, and a sample of the others."
    colours = (
        "the number of events"
        if field is None
        else f"the values of <b>{text(field)}</b> that neighbours share most"
    )
    note = (
        f"{shown} Close points have similar vectors; long distances and directions mean little. "
        f"Colours show {colours}.{'' if warm.all() else ' Triangles are cold items.'}"
    )
    names = [str(titles.get(key) or key) for key in items.keys(rows)]
    return f'<p class="note">{note}</p>' + map_chart(item_map, warm, names)


def _examples(model: Recommender, examples: dict[str, list[Example]], titles: Titles) -> str:
    def name(key: Key) -> str:
        title = titles.get(key)
        return (
            f"<bdi>{text(title)}</bdi> <small><bdi>{text(key, 40)}</bdi></small>"
            if title
            else f"<bdi>{text(key)}</bdi>"
        )

    def listed(ranking: Ranking) -> str:
        return "<ol>" + "".join(f"<li>{name(key)}</li>" for key, _ in ranking) + "</ol>"

    def row(example: Example) -> str:
        facts = [plural(example.events, "event")]
        for field, value in model.catalogue.side.describe(model.wv.vocabulary.row(example.key)).items():
            facts.append(
                f"{short(field, 24)}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
            )
        about = f"<b>{name(example.key)}</b><br><small>{'<br>'.join(map(text, facts[:6]))}</small>"
        return (
            f"<tr><td>{about}</td><td>{listed(example.similar)}</td><td>{listed(example.following)}</td></tr>"
        )

    groups = (
        f'<tr><th colspan="3">{segment}: {SEGMENTS[segment]}</th></tr>' + "".join(map(row, chosen))
        for segment, chosen in examples.items()
    )
    header = "<tr><th>Item</th><th>Similar (most_similar)</th><th>Next (recommend)</th></tr>"
    return f'<table class="examples"><thead>{header}</thead>{"".join(groups)}</table>' if examples else ""
