"""Reshape a table with the user's own SELECT, which can read that table and nothing else."""

import glob
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eges_c.tables.table import Table, literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_ROW_MAKERS = {"unnest", "range", "generate_series", "json_each", "json_tree"}
_PRYING = {"current_setting", "getenv", "json_serialize_plan", "write_log"}


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def run_query(table: Table, query: str, readable: list[Path], scratch: Path) -> str:
    """Run `query` and return the name of its result. From then on, only `readable` files can be opened."""
    import duckdb

    connection = table.connection
    _check(connection, query)
    names = ", ".join(identifier(name or f"column {at + 1}") for at, name in enumerate(table.names))
    paths = [spell(str(path.absolute())) for path in readable for spell in (str, glob.escape)]
    connection.execute(
        f"""ALTER VIEW source RENAME TO cells;
        CREATE VIEW source AS FROM cells AS t({names});
        ATTACH {literal(scratch / "result.duckdb")} AS kept;
        SET allowed_paths = [{", ".join(map(literal, paths))}];
        SET enable_external_access = false"""
    )
    try:
        relation = connection.sql(query)
    except (duckdb.BinderException, duckdb.CatalogException) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"query= fails: {cause:.300} The columns of source are: {names:.1000}") from None
    # Stored, since a table is read in several passes, and a join or a grouping has no fixed order.
    relation.to_table("kept.result")
    return "kept.result"


def _check(connection: "DuckDBPyConnection", query: str) -> None:
    if not isinstance(query, str):
        raise TypeError(f"query must be the text of a SELECT, not {type(query).__name__}")
    tree = json.loads(connection.sql(f"SELECT json_serialize_sql({literal(query)})").fetchall()[0][0])
    if tree.get("error_type") == "parser":
        raise ValueError(f"query= is not valid SQL: {tree['error_message']:.300}")
    if tree["error"] or len(tree["statements"]) != 1:
        pivot = ". A PIVOT must list its values with IN (...)" * ("pivot" in query.lower())
        raise ValueError(f"query= must be one SELECT over the table source{pivot}")
    nodes = list(_nodes(tree))
    steps = [step["key"] for node in nodes for step in node.get("cte_map", {}).get("map", [])]
    tables = {"source", *(step.lower() for step in steps if not re.search(r"[./]", step))}  # no file names
    for node in nodes:
        if node.get("type") == "BASE_TABLE":
            name, allowed = ".".join(node["qualified_name"]["path"]), tables
        elif node.get("type") == "TABLE_FUNCTION":
            name, allowed = node["function"]["function_name"], _ROW_MAKERS
        elif node.get("type") == "SHOW_REF" or node.get("function_name") in _PRYING:
            name, allowed = node.get("function_name", "SHOW"), set()
        else:
            continue
        if name.lower() not in allowed:
            raise ValueError(f"query= can read only the table source, not {name!r:.80}")


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(branch)
