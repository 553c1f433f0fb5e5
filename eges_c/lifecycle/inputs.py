"""Check and encode what `update` and `add_items` are given."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from eges_c._util.arrays import Mask
from eges_c._util.checks import whole_number
from eges_c.data.columns import factorise
from eges_c.data.corpus import Corpus
from eges_c.data.files import is_path, is_table
from eges_c.data.log_marks import unabsorbed
from eges_c.data.provenance import Provenance, Reading
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Keys, Vocabulary, as_keys
from eges_c.errors import OVERRIDE, NoItemsError
from eges_c.graph.item_graph import ItemGraph
from eges_c.graph.origin import origin_of
from eges_c.graph.walks import Walks
from eges_c.lifecycle.changes import Update
from eges_c.lifecycle.rereading import check_read_alike, read_log, table_options
from eges_c.ranking.snapshot import Snapshot
from eges_c.tables.items import read_items
from eges_c.tables.side_info import as_side_info


def read_update(
    old: Snapshot,
    sentences: Any,
    side_info: Any,
    retire: Keys,
    restore: Keys,
    retire_after: int | None,
    force: bool,
) -> Update:
    if retire_after is not None:
        whole_number("retire_after", retire_after, 1)
    retired, restored = (Vocabulary.encode(as_keys(keys))[0] for keys in (retire, restore))
    if len(both := np.flatnonzero(retired.rows(restored) >= 0)):
        raise ValueError(f"the id {restored[both[0]]!r} cannot be both retired and restored")
    before = old.provenance
    side, corpus = later_side(old, side_info, force), read_log(sentences, before, force)
    origin = origin_of(corpus, side)
    unseen = unabsorbed(corpus, origin.absorbed, before)
    if not force:
        check_read_alike(before.log, origin.log)
        corpus = unseen
    provenance = before.adopting(origin if old.weights.settings.on_walks else replace(origin, walks=None))
    provenance = provenance.restoring(restored).retiring(retired)
    if corpus.n_tokens:
        provenance = provenance.absorbing(origin.absorbed).followed_by(origin)
    update = Update(_walked(corpus, before), side, provenance, retire_after, force, unseen)
    if not force:
        update.check(old)
    return update


def _walked(corpus: Corpus, provenance: Provenance) -> Corpus:
    if provenance.walks is None or isinstance(corpus, Walks) or not corpus.n_tokens:
        return corpus
    return ItemGraph.from_sessions(corpus).walks(**provenance.walks)


def later_side(old: Snapshot, source: Any, force: bool) -> SideInfo:
    """Encode side information by the model's rules, without the columns that its first table left out."""
    known, first = old.catalogue.side, old.provenance.table
    try:
        if first and (is_path(source) or is_table(source)):
            options = table_options(first, known, source, {}, force)
            source = read_items(source, **options) if is_path(source) or "item" in options else source
        side = as_side_info(source, like=known)
    except NoItemsError:  # a list of changes may be empty
        return SideInfo.empty()
    if isinstance(source, Mapping):
        side = _as_stated(side, source)
    is_known = np.array([known.find_field(field.name) is not None for field in side.fields], np.bool_)
    if not force:
        _check_columns(side, is_known, known, first)
    is_chosen = side.raw is not None and (side.raw.queried or "fields" in side.raw.options)
    if first and (first.queried or "fields" in first.options) and not is_chosen:
        return side.with_fields(is_known)
    return side


def _check_columns(side: SideInfo, is_known: Mask, known: SideInfo, first: Reading | None) -> None:
    if side.fields and known.fields and not is_known.any():
        theirs, ours = ([field.name for field in each.fields] for each in (side, known))
        raise ValueError(f"side_info has the fields {theirs}, and none of the model's, {ours}. {OVERRIDE}")
    ids = first and first.options["item"]
    if ids and side.raw and side.find_field(ids) is not None and known.find_field(ids) is None:
        raise ValueError(
            f"the ids of side_info were read from {side.raw.options['item']!r}, and the model's from "
            f"{ids!r}: name that column with read_items(item=...). {OVERRIDE}"
        )


def _as_stated(side: SideInfo, records: Mapping[Any, Any]) -> SideInfo:
    """Tell a key that a record lacks, which keeps its value, from an empty one, which clears it."""
    shapes, picks = factorise(
        tuple(record) if isinstance(record, Mapping) else () if record is None else None
        for record in records.values()
    )
    stated = np.zeros((len(shapes), len(side.fields)), np.bool_)
    for row, keys in zip(stated, shapes, strict=True):
        row[slice(None) if keys is None else [side.field_position(key) for key in keys]] = True
    by_item = np.empty((len(side), len(side.fields)), np.bool_)
    by_item[side.items.rows(list(records))] = stated[picks]
    return replace(side, stated=by_item)
