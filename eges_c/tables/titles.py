"""Read a table of ids and titles."""

from typing import Any

import numpy as np

from eges_c._util.arrays import Offsets
from eges_c.data.fields import fold
from eges_c.data.vocabulary import Vocabulary
from eges_c.tables import names
from eges_c.tables.delimited import Dialect
from eges_c.tables.sources import read_table
from eges_c.tables.table import Encoder, Table

_TITLES = ("title", "producttitle", "itemtitle", "productname", "itemname", "name", "label", "description")


def read_titles(source: Any) -> tuple[Vocabulary, Vocabulary, Offsets]:
    """Return the ids, the distinct titles, and each id's first title among those."""
    return read_table(source, Dialect(names.usual("item") | {"id", *_TITLES}), _read)


def _find_columns(table: Table) -> tuple[int, int]:
    folded = {fold(name): at for at, name in enumerate(table.names) if name}
    title = next((folded[name] for name in _TITLES if name in folded), None)
    others = [at for at in folded.values() if at != title]
    named = [folded[name] for name in (*names.surest("item"), "id") if name in folded]
    item = next(iter(named or names.candidates(table.names, "item") or others), None)
    if title is None and len(others) == 2:
        (title,) = set(others) - {item}
    if item is None or title is None:
        raise ValueError(
            "titles need a column of ids and one of titles, named such as title or name, but "
            f"{table.label} has: {names.listing(table.names)}"
        )
    return item, title


def _read(table: Table) -> tuple[Vocabulary, Vocabulary, Offsets]:
    item, title = _find_columns(table)
    ids, texts, blocks = table.encoder(item), Encoder(), [np.empty((0, 2), np.int32)]
    for keys, titles in table.stream(table.ids(item), f"trim(coalesce(c{title}::VARCHAR, ''))"):
        blocks.append(np.column_stack([ids(keys), texts(titles)]))
    pairs = np.concatenate(blocks)
    pairs = pairs[pairs.all(1)]
    if not len(pairs):
        raise ValueError(f"{table.label} holds no title in column {table.names[title]!r}")
    rows, firsts = np.unique(pairs[:, 0], return_index=True)
    return ids.vocabulary.take(rows), texts.vocabulary, pairs[firsts, 1].astype(np.int64)
