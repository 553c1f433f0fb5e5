"""Readable names for items, from a mapping, a table or a file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eges_c.data.fields import plain
from eges_c.data.vocabulary import Key, Vocabulary
from eges_c.tables.titles import read_titles


class Titles:
    """Ids match as they do everywhere: 7 is "7", and never "007"."""

    def __init__(self, source: Any, served: Vocabulary) -> None:
        if hasattr(source, "items") and not hasattr(source, "columns"):  # a pandas Series too
            source = dict(source.items())
        self._texts: Vocabulary | list[Any]
        if source is None or isinstance(source, Mapping):
            self._ids, rows = Vocabulary.encode(list(source or ()))
            self._texts, self._picks = list((source or {}).values()), np.unique(rows, return_index=True)[1]
        else:
            self._ids, self._texts, self._picks = read_titles(source)
        if len(self._ids) and len(served) and (served.rows(self._ids) < 0).all():
            given, known = (ids.keys(range(min(3, len(ids)))) for ids in (self._ids, served))
            raise ValueError(f"no id in titles, such as {given}, is in the model, which has {known}")

    def get(self, key: Key) -> object:
        """Return None where the title is missing."""
        return plain(self._texts[self._picks[self._ids.row(key)]]) if key in self._ids else None
