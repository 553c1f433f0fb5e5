import os
import pickle

import numpy as np
import pytest

from eges_c import EGES, KeyedVectors, Word2Vec
from eges_c._util import checksums, storage
from eges_c.errors import ModelFileError

SESSIONS = np.arange(3000).reshape(-1, 10)
MAKERS = {
    EGES: lambda: EGES(SESSIONS, epochs=1).train(),
    Word2Vec: lambda: Word2Vec(SESSIONS, min_count=1, epochs=1),
    KeyedVectors: lambda: Word2Vec(SESSIONS, min_count=1, epochs=1).wv,
}


def damage(path, share):
    """Change a byte in place, and put the file's modification time back."""
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # file times are coarse
        os.utime(path)
    data = np.memmap(path, np.uint8, "r+")
    data[int(share * len(data))] ^= 1
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("share", [0.3, 0.8])
@pytest.mark.parametrize("kind", MAKERS)
def test_damage_is_neither_served_nor_passed_on(tmp_path, kind, share):
    MAKERS[kind]().save(tmp_path / "m")
    mapped = kind.load(tmp_path / "m", mmap=True)
    wv = getattr(mapped, "wv", mapped)
    damage(tmp_path / "m", share)
    for use in (
        lambda: kind.load(tmp_path / "m", mmap=True),
        lambda: mapped.save(tmp_path / "copy"),
        lambda: wv.save_word2vec_format(tmp_path / "copy"),
        lambda: pickle.dumps(wv),
        lambda: wv.most_similar(7),
        lambda: mapped.recommend(7) if kind is EGES else wv[7],
    ):
        with pytest.raises(ModelFileError):
            use()
    assert not (tmp_path / "copy").exists()


def test_a_mapping_outlives_a_replaced_file_but_not_a_cut_one(tmp_path):
    MAKERS[EGES]().save(tmp_path / "m")
    first = EGES.load(tmp_path / "m", mmap=True)
    expected = first.recommend(7)
    first.save(tmp_path / "m")
    second = EGES.load(tmp_path / "m", mmap=True)
    os.truncate(tmp_path / "m", 0)
    assert first.recommend(7) == expected
    with pytest.raises(ModelFileError, match="changed while it was mapped"):
        second.recommend(7)


@pytest.mark.parametrize("mmap", [False, True])
def test_an_array_is_checked_in_parts(tmp_path, monkeypatch, mmap):
    monkeypatch.setattr(checksums, "JOB_BYTES", 300_001)
    storage.write(tmp_path / "m", "model", {}, {"rows": (rows := np.arange(200_000))})
    assert np.array_equal(storage.read(tmp_path / "m", "model", mmap).arrays["rows"], rows)
