"""Which items a list may hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eges_c._util.arrays import Rows
from eges_c.data.vocabulary import Keys, as_keys
from eges_c.ranking.snapshot import Snapshot


def allowed_rows(
    snapshot: Snapshot, candidates: Keys | None, exclude: Keys | None, where: Mapping[str, Any] | None
) -> Rows | None:
    """Return the rows that pass the filters, or None for all. Unknown ids are skipped."""
    if candidates is None and exclude is None and not where:
        return None
    if not isinstance(where, Mapping | None):
        raise TypeError(f"where is a dict such as {{'category': 'shoes'}}, not {where!r}")
    items = snapshot.items
    passes = np.full(len(items) + 1, candidates is None)  # unknown ids land in the last place
    for keys, verdict in (candidates, True), (exclude, False):
        if keys is not None:
            passes[items.rows(as_keys(keys))] = verdict
    for field, value in (where or {}).items():
        passes[:-1] &= snapshot.catalogue.side.having(field, value)[: len(items)]
    return np.flatnonzero(passes[:-1]).astype(np.int32)
