"""Read a trained model's later inputs as its first ones were read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from eges_c._util.checks import whole_number
from eges_c.data.columns import factorise
from eges_c.data.corpus import Corpus
from eges_c.data.log_marks import unabsorbed
from eges_c.data.provenance import Provenance
from eges_c.data.sentences import as_corpus
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Keys, Vocabulary, as_keys
from eges_c.graph.item_graph import ItemGraph
from eges_c.graph.origin import origin_of
from eges_c.graph.walks import Walks
from eges_c.lifecycle.changes import OVERRIDE, Update
from eges_c.ranking.snapshot import Snapshot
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
    side, corpus, before = later_side(old, side_info, force), as_corpus(sentences), old.provenance
    origin = origin_of(corpus)
    if not force:
        corpus = unabsorbed(corpus, origin.absorbed, before.absorbed)
    provenance = before.absorbing(origin.absorbed).restoring(restored).retiring(retired)
    update = Update(_walked(corpus, before), side, provenance, retire_after)
    if not force:
        update.check(old)
    return update


def _walked(corpus: Corpus, provenance: Provenance) -> Corpus:
    if provenance.walks is None or isinstance(corpus, Walks) or not corpus.n_tokens:
        return corpus
    return ItemGraph.from_sessions(corpus).walks(**provenance.walks)


def later_side(old: Snapshot, source: Any, force: bool) -> SideInfo:
    """Encode side information by the model's rules, and refuse a table that has none of its fields."""
    known = old.catalogue.side
    side = as_side_info(source, like=known)
    if isinstance(source, Mapping):
        side = _as_stated(side, source)
    names = [field.name for field in side.fields]
    if names and known.fields and not force and all(known.find_field(name) is None for name in names):
        ours = [field.name for field in known.fields]
        raise ValueError(f"side_info has the fields {names}, and none of the model's, {ours}. {OVERRIDE}")
    return side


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
