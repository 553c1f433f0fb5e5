"""Small pieces of HTML, which need no plotting library."""

import re
from html import escape

from eges_c.ranking.recommender import Recommender
from eges_c.ranking.summary import ModelSummary

# Control characters, halves of surrogate pairs, and marks that would reverse the text that follows.
_UNSHOWABLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def short(value: object, limit: int = 80) -> str:
    """Return a user's text as one line of bounded length."""
    line = _UNSHOWABLE.sub("\ufffd", " ".join(str(value).split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def text(value: object, limit: int = 80) -> str:
    """Return a user's text as HTML."""
    return escape(short(value, limit))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def summary_html(model: Recommender) -> str:
    """Return a table of what the model holds."""
    try:
        summary = model.summary
    except ValueError:  # not trained yet
        return f"<p>{text(repr(model))}</p>"
    rows = (
        f'<tr><th style="text-align:left">{name}</th><td style="text-align:left">{fact}</td></tr>'
        for name, fact in _facts(summary).items()
    )
    return f"<table>{''.join(rows)}</table>"


def _facts(summary: ModelSummary) -> dict[str, str]:
    fields = ", ".join(f"{text(name)} ({plural(count, 'value')})" for name, count in summary.fields.items())
    facts = {
        "Model": f"{summary.kind}, {summary.objective} objective, {plural(summary.vector_size, 'dimension')}",
        "Events": f"{summary.events:,}",
        "Warm items": f"{summary.warm_items:,} with a trained vector of their own",
        "Cold items": f"{summary.cold_items:,} served from side information alone",
        "Not served": f"{summary.unserved_items:,} with no pair and no known value",
        "Side information": f"{plural(summary.items_with_side_info, 'item')}: {fields}" if fields else "none",
    }
    if losses := summary.losses:
        facts["Loss"] = f"{losses[0]:.3f} to {losses[-1]:.3f} in {plural(len(losses), 'epoch')}"
    return facts
