"""Put the report together as one page that needs nothing from outside."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np

from eges_c import defaults
from eges_c._util.atomic import PathLike, check_writable, replacing
from eges_c._util.extras import require
from eges_c._util.templates import render
from eges_c.evaluation import Evaluation
from eges_c.evaluation.metrics import Estimate
from eges_c.evaluation.result import METRICS
from eges_c.ranking.recommender import Recommender
from eges_c.report.charts import attention_charts, loss_chart, map_chart
from eges_c.report.samples import Showcase
from eges_c.report.shelves import SHOWN, Shelves
from eges_c.tables.titles import Titles


def summary_html(model: Recommender) -> str:
    """Return a table of what the model holds. It needs no plotting library."""
    try:
        summary = model.summary
    except ValueError:
        return "<p>The model is not trained yet.</p>"
    return render("report/summary.html", summary=summary)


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
        evaluation: The result of `evaluate`, or its `to_dict()`, for this model's log and settings.
    """
    require("matplotlib", "report")
    check_writable(path)
    summary, items = model.summary, model.wv.vocabulary
    if color_by is not None:
        model.catalogue.side.value_position(color_by)  # refuses an unknown field
    if evaluation is not None and not isinstance(evaluation, Evaluation):
        evaluation = Evaluation.from_dict(evaluation)
    if evaluation is not None:
        evaluation.require_about(model)
    names, showcase = Titles(titles, items), Showcase(model)
    item_map, shelves, lineage = showcase.item_map(color_by), Shelves(showcase), model.provenance.lineage
    script = files(__package__).joinpath("search.js").read_text("utf-8")
    page = render(
        "report/page.html",
        summary=summary,
        evaluation=evaluation,
        scores=evaluation and _headline_scores(evaluation),
        lineage=lineage,
        date=lambda micros: np.datetime64(micros, "us").astype("datetime64[D]"),
        titles=names,
        topn=defaults.TOPN,
        shown=SHOWN,
        examples=shelves.examples(),
        searchable=shelves.searchable(names.get),
        counted=len(shelves.busiest),
        most_recommended=shelves.most_recommended(),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        loss_chart=loss_chart(summary.losses) if summary.losses else "",
        attention_charts=attention_charts(showcase.attention()) if summary.fields and len(items) else (),
        item_map=item_map,
        map_chart=item_map and map_chart(item_map, [names.get(k) or k for k in items.keys(item_map.rows)]),
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


def _headline_scores(evaluation: Evaluation) -> list[tuple[str, Estimate]]:
    """Return each method's figure for the measure of the verdict, best first."""
    metric = next(iter(METRICS[evaluation.task]))
    scores = {method: row[metric] for method, row in evaluation.scores["all"].items()}
    return sorted(scores.items(), key=lambda pair: -pair[1].value)
