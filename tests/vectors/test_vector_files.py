import numpy as np
import pytest

from eges_c._util.storage import ModelFileError
from eges_c.vectors.keyed_vectors import KeyedVectors

KEYS = [0, 2**63 - 1, "007", "NA", "red shoe", "鞋"]


@pytest.fixture
def table():
    table = KeyedVectors(2)
    table[KEYS] = np.arange(12).reshape(6, 2)
    return table


@pytest.mark.parametrize("mmap", [None, "r"])
def test_everything_survives_and_the_loaded_table_can_change(tmp_path, table, mmap):
    table.set_vecattr("NA", "count", 3)
    table.set_vecattr("鞋", "tags", ["new", np.int64(2)])
    table.save(tmp_path / "v")
    loaded = KeyedVectors.load(tmp_path / "v", mmap=mmap)
    assert loaded.index_to_key == KEYS
    assert loaded.most_similar("NA") == table.most_similar("NA")
    assert (loaded.get_vecattr("NA", "count"), loaded.get_vecattr("鞋", "tags")) == (3, ["new", 2])
    assert loaded.vectors.flags.writeable == (mmap is None)
    loaded["NA"] = [9, 9]
    assert KeyedVectors.load(tmp_path / "v")["NA"].tolist() == [6, 7]


def test_an_empty_table_survives(tmp_path):
    KeyedVectors(3).save(tmp_path / "v")
    KeyedVectors(3).save_word2vec_format(tmp_path / "v.txt")
    for loaded in KeyedVectors.load(tmp_path / "v"), KeyedVectors.load_word2vec_format(tmp_path / "v.txt"):
        assert loaded.vectors.shape == (0, 3)
        assert loaded.most_similar(np.ones(3)) == []


def test_an_attribute_that_needs_pickle_is_refused(tmp_path, table):
    table.set_vecattr(0, "model", object())
    with pytest.raises(TypeError, match="cannot save"):
        table.save(tmp_path / "v")


def test_pickles_are_not_loaded(tmp_path, table):
    table.to_gensim().save(str(tmp_path / "v"))
    with pytest.raises(ModelFileError):
        KeyedVectors.load(tmp_path / "v")
