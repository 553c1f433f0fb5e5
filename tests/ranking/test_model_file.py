from dataclasses import fields, replace

import numpy as np
import pytest
import saved_models

from eges_c import EGES, ModelFileError
from eges_c._util import storage
from eges_c.settings import Settings


def retuned(record):
    return replace(
        record, **{f.name: f.default + 4 if f.type is int else f.default * 0.9 for f in fields(record)}
    )


@pytest.fixture
def path(tmp_path):
    EGES(saved_models.SESSIONS, saved_models.SIDE, vector_size=16, epochs=2, workers=1).train().save(
        tmp_path / "m"
    )
    return tmp_path / "m"


def test_retuning_changes_new_models_and_no_saved_one(path, monkeypatch):
    def behaviour(model):
        return saved_models.answers(model), model.update(saved_models.NEXT_DAY).wv.vectors.tolist()

    before = behaviour(EGES.load(path))
    for name in "learning", "scoring":
        defaults = Settings.__init__.__kwdefaults__
        monkeypatch.setitem(defaults, name, retuned(defaults[name]))
    assert behaviour(EGES.load(path)) == before
    new = EGES(saved_models.SESSIONS, saved_models.SIDE, vector_size=16, epochs=2, workers=1).train()
    assert not np.allclose(new.wv.vectors, EGES.load(path).wv.vectors)


def test_a_constant_that_the_file_lacks_is_not_filled_in(path):
    _, meta, arrays = storage.read(path, "EGES")
    del meta["settings"]["scoring"]["temperature"]
    storage.write(path, "EGES", meta, arrays)
    with pytest.raises(ModelFileError, match=r"damaged.*temperature"):
        EGES.load(path)


def test_a_section_from_a_newer_version_is_refused(path):
    _, meta, arrays = storage.read(path, "EGES")
    meta["sections"]["reviews"] = {}
    storage.write(path, "EGES", meta, arrays)
    with pytest.raises(ModelFileError, match=r"'reviews'.*upgrade"):
        EGES.load(path)
