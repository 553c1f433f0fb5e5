"""Accept side information in any of its forms."""

import operator
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from eges_c.data.columns import FieldColumn, from_mapping, is_pandas, with_index
from eges_c.data.fields import Field
from eges_c.data.files import is_path, is_table
from eges_c.data.side_info import SideInfo
from eges_c.tables.cells import with_numbers
from eges_c.tables.items import read_items, vector_rule


def as_side_info(source: Any, like: SideInfo | None = None) -> SideInfo:
    """Encode side information. A field that `like` has keeps its name and its rule."""
    like = SideInfo.empty() if like is None else like
    if source is None:
        return SideInfo.empty()
    if isinstance(source, Mapping):
        table = from_mapping(source, [field.name for field in like.fields], like.vector_fields())
        columns = [_from_dict(column, like.rule(column.name)) for column in table.columns]
        table = replace(table, columns=columns).filled()
        rules = [
            like.rule(column.name)
            or vector_rule(column)
            or Field.inferred(column.name, column.cells, table.sample(column))
            for column in table.columns
        ]
        return SideInfo.build(table, rules)
    side = source if isinstance(source, SideInfo) else _read(source, like)
    if side.raw is None:
        return side
    fields = tuple(like.rule(field.name) or field for field in side.fields)
    columns = [_as_known(column, like) for column in side.raw.columns]
    if fields == side.fields and all(map(operator.is_, columns, side.raw.columns)):
        return side
    table = replace(side.raw, columns=columns)
    return replace(SideInfo.build(table, fields), raw=table)


def _from_dict(column: FieldColumn, known: Field | None) -> FieldColumn:
    if known:
        return column if known.edges is None else with_numbers(column, None, asked=True)
    return with_numbers(column, None)


def _as_known(column: FieldColumn, like: SideInfo) -> FieldColumn:
    """Read text as numbers or as codes as the model does, whatever today's few cells suggest."""
    if (at := like.find_field(column.name)) is None:
        return column
    if like.fields[at].edges is not None:
        return with_numbers(column, None, asked=True)
    if column.texts and any(re.fullmatch(r"\d+\.\d+0", str(value)) for value in like.values[at]):
        return column._replace(cells=column.texts)
    return column


def _read(source: Any, like: SideInfo) -> SideInfo:
    if is_path(source):
        return read_items(source, like=like)
    if not is_table(source):
        raise TypeError(f"side_info must be a dict, a table or a file's path, not {type(source).__name__}")
    source = with_index(source) if is_pandas(source) else source
    headings = getattr(source, "column_names", source.columns)
    return read_items(source, item=next(map(str, headings), None), like=like)
