"""Accept side information in any of its forms."""

from collections.abc import Mapping
from typing import Any

from eges_c.columns import Catalogue, from_mapping, from_pandas, is_pandas, with_index
from eges_c.fields import Field
from eges_c.side_info import SideInfo


def as_side_info(source: Any, like: SideInfo | None = None) -> SideInfo:
    """Encode side information. A field that `like` has keeps its name and its rule."""
    like = SideInfo.empty() if like is None else like
    if source is None:
        return SideInfo.empty()
    if isinstance(source, SideInfo):
        fields = [_known(like, field.name) or field for field in source.fields]
        if source.raw is None or tuple(fields) == source.fields:
            return source
        return SideInfo.build(source.raw, fields)
    catalogue = _catalogue(source, like)
    fields = [_known(like, c.name) or Field.inferred(c.name, c.cells, c.picks) for c in catalogue.columns]
    return SideInfo.build(catalogue, fields)


def _known(like: SideInfo, name: str) -> Field | None:
    at = like.find_field(name)
    return None if at is None else like.fields[at]


def _catalogue(source: Any, like: SideInfo) -> Catalogue:
    if isinstance(source, Mapping):
        return from_mapping(source, [field.name for field in like.fields])
    if is_pandas(source):
        frame = with_index(source)
        return from_pandas(frame, 0, {str(name): at for at, name in enumerate(frame.columns) if at})
    raise TypeError(f"side_info must be a dict, a table or a file's path, not {type(source).__name__}")
