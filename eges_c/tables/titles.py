"""Readable names for items, from a mapping, a table or a file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eges_c._util.arrays import Offsets
from eges_c.data import names
from eges_c.data.fields import plain
from eges_c.data.names import fold
from eges_c.data.vocabulary import Key, Vocabulary
from eges_c.tables.delimited import Dialect
from eges_c.tables.items import id_columns
from eges_c.tables.sources import read_table
from eges_c.tables.table import Encoder, Table

_TITLES = ("title", "producttitle", "itemtitle", "productname", "itemname", "name", "label", "description")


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
            dialect = Dialect(names.usual("item") | {"id", *_TITLES})
            self._ids, self._texts, self._picks = read_table(
                source, dialect, lambda table: _read(table, served)
            )
        if len(self._ids) and len(served) and (served.rows(self._ids) < 0).all():
            given, known = (ids.keys(range(min(3, len(ids)))) for ids in (self._ids, served))
            raise ValueError(f"no id in titles, such as {given}, is in the model, which has {known}")

    def get(self, key: Key) -> object:
        """Return None where the title is missing."""
        return plain(self._texts[self._picks[self._ids.row(key)]]) if key in self._ids else None


def _find_columns(table: Table, served: Vocabulary) -> tuple[int, int]:
    folded = {fold(name): at for at, name in enumerate(table.names) if name}
    title = next((folded[name] for name in _TITLES if name in folded), None)
    others = [at for at in folded.values() if at != title]
    fits = id_columns(table.names) or names.candidates(table.names, "item") or others[:1]
    if len(fits) > 1:  # The model's own ids settle it.
        fits = [at for at in fits if _holds_any(table, at, served)] or fits[:1]
    if len(fits) > 1:
        either = " or ".join(repr(table.names[at]) for at in fits)
        raise ValueError(f"the ids of the titles in {table.label} may be {either}: keep one of those columns")
    item = fits[0] if fits else None
    if title is None and len(others) == 2:
        (title,) = set(others) - {item}
    if item is None or title is None:
        raise ValueError(
            "titles need a column of ids and one of titles, named such as title or name, but "
            f"{table.label} has: {names.listing(table.names)}"
        )
    return item, title


def _holds_any(table: Table, at: int, served: Vocabulary) -> bool:
    table.collect((table.ids(at), ids := table.encoder(at)))
    return bool((served.rows(ids.vocabulary) >= 0).any())


def _read(table: Table, served: Vocabulary) -> tuple[Vocabulary, Vocabulary, Offsets]:
    """Return the ids, the distinct titles, and each id's first title among those."""
    item, title = _find_columns(table, served)
    ids, texts = table.encoder(item), Encoder()
    pairs = np.column_stack(table.collect((table.ids(item), ids), (f"trim({table.text(title)})", texts)))
    pairs = pairs[pairs.all(1)]
    if not len(pairs):
        raise ValueError(f"{table.label} holds no title in column {table.names[title]!r}")
    rows, firsts = np.unique(pairs[:, 0], return_index=True)
    return ids.vocabulary.take(rows), texts.vocabulary, pairs[firsts, 1].astype(np.int64)
