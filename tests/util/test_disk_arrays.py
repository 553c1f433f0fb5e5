import errno
import os
import tempfile

import pytest

from eges_c._util.disk_arrays import zeros_on_disk


@pytest.mark.parametrize("n_bytes", [0, 1, 10_000])
def test_the_array_is_writable_zeros_and_its_file_has_no_name(n_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    array = zeros_on_disk(n_bytes)
    array += 2
    assert array.tolist() == [2] * n_bytes
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_an_error_that_names_the_remedy(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    with pytest.raises(OSError, match=r"No space left on device: 0\.02 GB .* Set TMPDIR"):
        zeros_on_disk(20_000_000)
