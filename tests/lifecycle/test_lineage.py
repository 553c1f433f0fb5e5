from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from saved_models import SESSIONS, orders

from eges_c import EGES, ItemGraph, read_events
from eges_c.data.provenance import Lineage

QUICK = {"vector_size": 8, "epochs": 1, "workers": 1, "ranking": "vectors"}
FIRST, LATER = orders(30, 24, 4, range(10)), orders(30, 24, 4, range(10, 12))


def micros(log):
    return log["time"].to_numpy().astype("datetime64[us]").astype(np.int64)


@pytest.mark.parametrize("walks", [False, True])
def test_a_model_keeps_its_sources_dates_and_updates(tmp_path, walks):
    (folder := tmp_path / "private" / "january").mkdir(parents=True)
    pq.write_table(FIRST, folder / "a.parquet")
    pq.write_table(LATER, later := tmp_path / "private" / "later.parquet")
    sessions = read_events(folder / "*.parquet")
    model = EGES(ItemGraph.from_sessions(sessions).walks() if walks else sessions, **QUICK).train()
    assert model.provenance.lineage == Lineage("january", micros(FIRST).min(), micros(FIRST).max())
    model.update(later).update(later).save(path := tmp_path / "model.eges")  # the repeat brings nothing
    expected = Lineage("january", micros(FIRST).min(), micros(LATER).max(), 1, "later.parquet")
    assert EGES.load(path).provenance.lineage == expected
    assert b"private" not in path.read_bytes()


def test_text_files_are_named(tmp_path):
    (path := tmp_path / "pairs.txt").write_text("a b\nb c\n")
    assert EGES(ItemGraph.from_edges(path).walks(), **QUICK).train().provenance.lineage.source == "pairs.txt"
    path.write_text("a b c\nb c\nc a b d\n")
    assert EGES(path, **QUICK).train().provenance.lineage == Lineage("pairs.txt")


def test_an_update_does_not_pass_for_the_start():
    untimed = EGES(SESSIONS, **QUICK).train().update(read_events(LATER))
    assert untimed.provenance.lineage == Lineage(None, None, micros(LATER).max(), 1)
    old = EGES.load(Path(__file__).parents[1] / "fixtures/format-1/mean.eges")
    assert old.update(read_events(LATER)).provenance.lineage is None
