"""Accept side information in any of its forms."""

import os
from collections.abc import Mapping
from typing import Any

from eges_c.data.columns import ItemTable, from_mapping, from_pandas, is_pandas, with_index
from eges_c.data.fields import Field
from eges_c.data.side_info import SideInfo


def as_side_info(source: Any, like: SideInfo | None = None) -> SideInfo:
    """Encode side information. A field that `like` has keeps its name and its rule."""
    like = SideInfo.empty() if like is None else like
    if source is None:
        return SideInfo.empty()
    if isinstance(source, Mapping):
        return _built(from_mapping(source, [field.name for field in like.fields]), like)
    if is_pandas(source):
        frame = with_index(source)
        return _built(from_pandas(frame, 0, [(str(name), at) for at, name in enumerate(frame)][1:]), like)
    side = source if isinstance(source, SideInfo) else _read(source)
    fields = tuple(_known(like, field.name) or field for field in side.fields)
    return side if side.raw is None or fields == side.fields else SideInfo.build(side.raw, fields)


def _known(like: SideInfo, name: str) -> Field | None:
    at = like.find_field(name)
    return None if at is None else like.fields[at]


def _built(item_table: ItemTable, like: SideInfo) -> SideInfo:
    fields = [
        _known(like, column.name) or Field.inferred(column.name, column.cells, item_table.sample(column))
        for column in item_table.columns
    ]
    return SideInfo.build(item_table, fields)


def _read(source: Any) -> SideInfo:
    from eges_c.tables.items import read_items

    if isinstance(source, str | os.PathLike):
        return read_items(source)
    if not hasattr(type(source), "columns"):
        raise TypeError(f"side_info must be a dict, a table or a file's path, not {type(source).__name__}")
    titles = getattr(source, "column_names", None) or source.columns
    return read_items(source, item=next(iter(titles), None))
