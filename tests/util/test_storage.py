import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from eges_c._util import storage
from eges_c._util.storage import ModelFileError

ARRAYS = {
    "flags": np.array([True, False, True]),
    "empty": np.zeros((0, 4), np.int32),
    "scalar": np.array(7),
    "weights/table": np.arange(400_000, dtype=np.float32).reshape(-1, 8)[:, :7],
}
either_way = pytest.mark.parametrize("mmap", [False, True])


@pytest.fixture
def path(tmp_path):
    storage.write(tmp_path / "file", "model", {"name": "鞋"}, {"rows": np.arange(3)})
    return tmp_path / "file"


@either_way
def test_arrays_come_back_aligned_and_safetensors_reads_them(path, mmap):
    storage.write(path, "model", {"name": "鞋"}, ARRAYS)
    _, meta, arrays = storage.read(path, "model", mmap)
    assert (meta, arrays.keys()) == ({"name": "鞋"}, ARRAYS.keys())
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        np.testing.assert_array_equal(load_file(path)[name], array, strict=True)
        assert array.flags.writeable != mmap
        assert not array.size or array.ctypes.data % 64 == 0
    assert storage.nested("weights", storage.section("weights", arrays)).keys() == {"weights/table"}


@either_way
def test_every_cut_and_every_changed_byte_is_noticed(path, mmap):
    data = path.read_bytes()
    for i, byte in enumerate(data):
        for damaged in data[:i], data[:i] + bytes([byte ^ 1 << i % 8]) + data[i + 1 :]:
            path.unlink()
            path.write_bytes(damaged)
            with pytest.raises(ModelFileError):
                storage.read(path, "model", mmap)


@pytest.mark.parametrize("field", ["dtype", "shape", "data_offsets"])
@pytest.mark.parametrize("claim", [None, "F128", [-3], [2**62], [3.0], [0, 2**70], [2**70, 0], [[3]], {}])
def test_a_header_with_a_good_checksum_is_still_not_trusted(path, field, claim):
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    header["rows"][field] = claim
    del header["__metadata__"]["crc32"]
    header["__metadata__"]["crc32"] = storage._header_checksum(header)
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data[end:])
    with pytest.raises(ModelFileError, match="makes no sense"):
        storage.read(path, "model")


def test_other_files_are_named_for_what_they_are(path):
    with pytest.raises(ModelFileError, match="holds 'model', not 'vectors'"):
        storage.read(path, "vectors")
    path.write_bytes(path.read_bytes().replace(b'"version":"%d"' % storage.VERSION, b'"version":"9"'))
    with pytest.raises(ModelFileError, match="upgrade"):
        storage.read(path, "model")
    save_file({"a": np.ones(2)}, path)
    with pytest.raises(ModelFileError, match="not a file that eges-c saved"):
        storage.read(path, "model")
