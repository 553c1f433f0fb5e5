"""Combine a model's side information with a newer table's."""

from dataclasses import replace

import numpy as np

from eges_c._util.arrays import inserted, rows_or_zeros
from eges_c._util.ragged import Ragged, packed
from eges_c.data.codebook import SKETCH, Sketches
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Vocabulary


def merged(older: SideInfo, newer: SideInfo) -> SideInfo:
    """Let the cells that `newer` states replace the older ones. New items, fields and values come last."""
    wide, items = _widened(older, newer), older.items.union(newer.items)
    given, rows = coded_like(newer, wide), items.rows(newer.items)
    stated = np.zeros((len(newer), len(wide.fields)), np.bool_)
    places = [wide.field_position(field.name) for field in newer.fields]
    stated[:, places] = True if newer.stated is None else newer.stated
    old = wide.held.take(np.where(rows < len(older), rows, -1))
    old = old.keep(~stated[old.owners, wide.field_of[old.values]])
    # Sorting needs doing only for the newer items: the old codes keep their order.
    changed = Ragged.grouped([packed(held.owners, held.values) for held in (old, given.held)], len(newer))
    sources = np.arange(len(items), dtype=np.int32)
    sources[rows] = len(older) + np.arange(len(newer))
    held, sketches = wide.held.inserted(len(older), changed).take(sources), {}
    for name, table in wide.sketches.items():
        sketches[name] = np.pad(table, ((0, len(items) - len(older)), (0, 0)))
        replaced = stated[:, wide.field_position(name)]
        sketches[name][rows[replaced]] = given.sketches[name][replaced]
    return SideInfo(items, wide.fields, wide.values, *held, sketches)


def with_inserted(older: SideInfo, at: int, new: SideInfo, items: Vocabulary) -> SideInfo:
    """Put new items before row `at`, at little cost. `items` are all of them, in their new order."""
    wide = _widened(older, new)
    new = coded_like(new, wide)
    sketches = {name: inserted(table, at, new.sketches[name]) for name, table in wide.sketches.items()}
    side = SideInfo(items, wide.fields, wide.values, *wide.held.inserted(at, new.held), sketches)
    vars(side)["n_holders"] = holders = new.n_holders.copy()
    holders[older.codes_in(wide)] += older.n_holders
    return side


def coded_like(side: SideInfo, other: SideInfo) -> SideInfo:
    """Return the items of `side` in the codes of `other`, which has all their values."""
    held = Ragged.grouped([packed(side.held.owners, side.codes_in(other)[side.codes])], len(side))
    return SideInfo(side.items, other.fields, other.values, *held, _sketches_like(side, other))


def _widened(older: SideInfo, newer: SideInfo) -> SideInfo:
    """Return the older items, with the fields and values that only `newer` has after their own."""
    fields, values = list(older.fields), list(older.values)
    for field, vocabulary in zip(newer.fields, newer.values, strict=True):
        if (at := older.find_field(field.name)) is None:
            fields.append(field)
            values.append(vocabulary)
        elif not len(values[at]):  # An empty column has not settled its rule.
            fields[at], values[at] = replace(field, name=fields[at].name), vocabulary
        elif replace(field, name=fields[at].name) != fields[at]:
            raise ValueError(
                f"field {field.name!r} is split or binned in two different ways, "
                "or holds vectors of two tables"
            )
        elif (values[at].rows(vocabulary) < 0).any():
            values[at] = values[at].union(vocabulary)
    if (tuple(fields), tuple(values)) == (older.fields, older.values):
        return older
    wide = SideInfo(older.items, tuple(fields), tuple(values), older.offsets, older.codes)
    codes = rows_or_zeros(older.codes_in(wide), older.codes)
    return replace(wide, codes=codes, sketches=_sketches_like(older, wide))


def _sketches_like(side: SideInfo, other: SideInfo) -> dict[str, Sketches]:
    named = {other.fields[other.field_position(name)].name: table for name, table in side.sketches.items()}
    blank = np.zeros((len(side), SKETCH), np.int8)
    return {field.name: named.get(field.name, blank) for field in other.fields if field.codebook}
