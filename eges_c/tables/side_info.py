"""Accept side information in any of its forms."""

from collections.abc import Mapping
from typing import Any

from eges_c.data.columns import from_mapping, is_pandas, with_index
from eges_c.data.fields import Field
from eges_c.data.files import is_path, is_table
from eges_c.data.side_info import SideInfo
from eges_c.tables.items import read_items


def as_side_info(source: Any, like: SideInfo | None = None) -> SideInfo:
    """Encode side information. A field that `like` has keeps its name and its rule."""
    like = SideInfo.empty() if like is None else like
    if source is None:
        return SideInfo.empty()
    if isinstance(source, Mapping):
        table = from_mapping(source, [field.name for field in like.fields])
        rules = [
            _known(like, column.name) or Field.inferred(column.name, column.cells, table.sample(column))
            for column in table.columns
        ]
        return SideInfo.build(table, rules)
    side = source if isinstance(source, SideInfo) else _read(source)
    fields = tuple(_known(like, field.name) or field for field in side.fields)
    return side if side.raw is None or fields == side.fields else SideInfo.build(side.raw, fields)


def _known(like: SideInfo, name: str) -> Field | None:
    at = like.find_field(name)
    return None if at is None else like.fields[at]


def _read(source: Any) -> SideInfo:
    if is_path(source):
        return read_items(source)
    if not is_table(source):
        raise TypeError(f"side_info must be a dict, a table or a file's path, not {type(source).__name__}")
    source = with_index(source) if is_pandas(source) else source
    headings = getattr(source, "column_names", source.columns)
    return read_items(source, item=next(map(str, headings), None))
