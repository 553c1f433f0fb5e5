"""The command that shows what would be read, without training."""

from itertools import islice
from typing import Any

import click

from eges_c.cli.inputs import describe_side, describe_source, form_option, read_side, read_source
from eges_c.cli.options import LOG, PATH, TABLE, json_option
from eges_c.cli.output import result, some
from eges_c.cli.program import Command, Given

SHOWN_SESSIONS, SHOWN_ITEMS = 5, 10


@click.command(cls=Command)
@click.argument("events", metavar="FILE", type=PATH)
@form_option
@json_option
@LOG
@TABLE
def inspect(events: str, form: str | None, as_json: bool, log: Given, table: Given) -> None:
    """Show what would be read: columns and their roles, counts, and a few sessions.

    \b
    Examples:
      eges inspect clicks.csv
      eges inspect clicks.csv --gap 30m --items products.csv --json
    """
    side = read_side(table)
    form, source = read_source(events, form, log)
    text, account = describe_source(source, form, side)
    lines = [f"{events}: {text}"]
    plain: Given = {"format": form, "log": account}
    if account is not None and account["other_columns"]:
        lines.append("  columns not used: " + ", ".join(f"{name!r:.60}" for name in account["other_columns"]))
    if form in ("log", "sequences"):
        sessions = list(islice((items for items in source if len(items) > 1), SHOWN_SESSIONS))
        plain["some_sessions"] = [items[:SHOWN_ITEMS] for items in sessions]
        lines += ["some sessions:", *(f"  {_spelled(items)}" for items in sessions)] * bool(sessions)
    if side is not None:
        ids = source.vocabulary
        unknown = ids.take((side.items.rows(ids) < 0).nonzero()[0])
        matched = len(ids) - len(unknown)
        lines.append(f"{table['source']}: {describe_side(side)}")
        lines.append(f"  has {matched:,} of the {len(ids):,} ids in {events}")
        if len(unknown):
            lines.append(f"  lacks {some(unknown.examples(4))}; its own are {some(side.items.examples(4))}")
        fields = {field.name: len(values) for field, values in zip(side.fields, side.values, strict=True)}
        plain["items"] = {"items": len(side), "fields": fields, "matched": matched, "unmatched": len(unknown)}
    result("\n".join(lines), plain, as_json)


def _spelled(items: list[Any]) -> str:
    return ", ".join(f"{item!r:.60}" for item in items[:SHOWN_ITEMS]) + ", ..." * (len(items) > SHOWN_ITEMS)
