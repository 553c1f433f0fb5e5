"""Adding new items takes a short cut, whose twin is a snapshot that is built anew."""

import copy

import numpy as np
import planted
import pytest

from eges_c import EGES, search
from eges_c.errors import ModelFileError
from eges_c.ranking.snapshot import Snapshot

TEXT = np.random.default_rng(0).normal(size=(9, 12))
ARRIVALS = [
    {"1000": {"group": "g1"}},
    {1001: {"group": "g2", "tags": ["unseen", "all"], "text": TEXT[1]}, 1002: {"text": TEXT[2]}},
    {1003: {"group": "g3", "colour": "red", "photo": TEXT[3]}},
]


def answers(model):
    histories = [[], [1], [1003], [1001, 2, 1000]]
    lists = [model.recommend(history, 300, by=by) for history in histories for by in ("next", "together")]
    return [*lists, model.recommend([1], 1), model.similar(1002), model.wv.most_similar(1000, topn=1)]


@pytest.mark.parametrize("unserved", [[], [["alone"], ["apart"]]])
@pytest.mark.parametrize("objective", ["cosine", "dot"])
@pytest.mark.parametrize("queried", [False, True])
def test_the_short_cut_gives_what_a_new_snapshot_would(objective, unserved, queried, monkeypatch):
    monkeypatch.setattr(search, "_SKIM_VALUES", 0)
    side = {item: fields | {"text": TEXT[item % 9]} for item, fields in planted.side_info(range(310)).items()}
    sessions = planted.sessions(300, 10, 1500) + unserved
    model = EGES(sessions, side, objective=objective, vector_size=16, epochs=2, workers=1).train()
    twin, before = copy.deepcopy(model), EGES._serving(model._snapshot)
    earlier = before.recommend([1], 400)
    with monkeypatch.context() as patched:
        patched.delattr(Snapshot, "build")
        for arrivals in ARRIVALS:
            for _ in range(4 * queried):
                model.recommend([1], 1), model.wv.most_similar(1, topn=1)
            model.add_items(arrivals)
    monkeypatch.setattr("eges_c.lifecycle.changes.are_arrivals", lambda *_: False)
    for arrivals in ARRIVALS:
        twin.add_items(arrivals)
    assert model.wv.index_to_key == twin.wv.index_to_key and model.catalogue.items == twin.catalogue.items
    np.testing.assert_array_equal(model.wv.vectors, twin.wv.vectors)
    for found, expected in zip(answers(model), answers(twin), strict=True):
        assert dict(found) == pytest.approx(dict(expected), abs=1e-4)
    assert before.recommend([1], 400) == earlier and 1000 not in before.wv


def test_two_models_that_share_a_state_grow_apart():
    one = EGES(planted.sessions(), planted.side_info(range(200)), vector_size=16, epochs=2).train()
    one.add_items({"both": {"group": "g0"}})
    other = EGES._serving(one._snapshot)
    one.add_items({"first": {"group": "g1"}})
    other.add_items({"second": {"group": "g2"}})
    assert (one.wv.index_to_key[-2:], other.wv.index_to_key[-2:]) == (["both", "first"], ["both", "second"])
    assert "second" not in one.wv and "first" not in other.wv
    np.testing.assert_array_equal(one.wv["first"], one.infer_vector({"group": "g1"}))
    np.testing.assert_array_equal(other.wv["second"], one.infer_vector({"group": "g2"}))


def test_a_mapped_file_is_still_watched_after_an_arrival(tmp_path):
    EGES(planted.sessions(), planted.side_info(range(200)), epochs=1).train().save(path := tmp_path / "model")
    model = EGES.load(path, mmap=True)
    model.add_items({"new": {"group": "g1"}})
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"damage" * 1000)
    with pytest.raises(ModelFileError, match="changed while it was mapped"):
        model.recommend("new")
