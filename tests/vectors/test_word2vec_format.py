import gzip
import random
import warnings

import numpy as np
import pytest
from gensim.models import KeyedVectors as GensimVectors
from numpy.testing import assert_array_equal

from eges_c.vectors import word2vec_format
from eges_c.vectors.keyed_vectors import KeyedVectors

KEYS = ["007", "7", "NA", "鞋", "no\xa0break", "", *(f"k{row}" for row in range(94))]
VECTORS = np.random.default_rng(0).standard_normal((100, 7), np.float32)
CLEAN = "2 2\na 1.0 -0.25\né 3e-2 4\n"


def filled(kind):
    table = kind(7)
    table.add_vectors(KEYS, VECTORS)
    for row, key in enumerate(KEYS):
        table.set_vecattr(key, "count", row % 5)
    return table


@pytest.fixture
def load(tmp_path):
    def load_bytes(data, name="vectors", **options):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return KeyedVectors.load_word2vec_format(tmp_path / name, **options)

    return load_bytes


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz"])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(("writer", "reader"), [(KeyedVectors, GensimVectors), (GensimVectors, KeyedVectors)])
def test_files_pass_both_ways(tmp_path, monkeypatch, writer, reader, binary, suffix):
    monkeypatch.setattr(word2vec_format, "BLOCK_BYTES", 61)
    path = str(tmp_path / f"vectors{suffix}")
    filled(writer).save_word2vec_format(path, binary=binary)
    order = sorted(range(100), key=lambda row: -(row % 5))
    for limit in None, 30:
        loaded = reader.load_word2vec_format(path, binary=binary, limit=limit)
        assert loaded.index_to_key == [KEYS[row] for row in order[:limit]]
        assert_array_equal(loaded.vectors, VECTORS[order[:limit]])
        assert loaded.get_vecattr("k3", "count") == len(loaded) - 1


def test_text_and_counts_are_written_as_gensim_writes_them(tmp_path):
    for kind, name in (KeyedVectors, "ours"), (GensimVectors, "theirs"):
        paths = str(tmp_path / name), str(tmp_path / f"{name}.counts")
        filled(kind).save_word2vec_format(*paths, total_vec=200)
        filled(kind).save_word2vec_format(*paths, prefix="*", append=True, write_header=False)
    for suffix in "", ".counts":
        assert (tmp_path / f"ours{suffix}").read_bytes() == (tmp_path / f"theirs{suffix}").read_bytes()
    assert KeyedVectors.load_word2vec_format(*paths).get_vecattr("*鞋", "count") == 3


def test_every_kind_of_float_survives_text(tmp_path):
    patterns = np.random.default_rng(0).integers(2**32, size=60_000, dtype=np.uint32).view(np.float32)
    tens = np.float32(10.0 ** np.arange(-45, 39))
    edges = [
        0,
        -0.0,
        np.inf,
        -np.inf,
        3.4028235e38,
        *tens,
        *np.nextafter(tens, 0),
        *2.0 ** np.arange(-149, 128),
    ]
    values = np.concatenate([patterns[np.isfinite(patterns)], np.float32(edges)])
    table = KeyedVectors(len(values))
    table["a"] = values
    table.save_word2vec_format(tmp_path / "v")
    assert np.float32((tmp_path / "v").read_text().split()[3:]).tobytes() == values.tobytes()
    assert KeyedVectors.load_word2vec_format(tmp_path / "v").vectors.tobytes() == values.tobytes()


def test_numbers_are_read_as_python_reads_them(load):
    low = np.random.default_rng(0).standard_normal(2000, np.float32)
    midpoints = (low.astype(float) + np.nextafter(low, 9)) / 2
    words = [form % value for form in ("%.17g", "%.15g", "%.18e", "%.25f", "%+.6E") for value in midpoints]
    words += [".5", "5.", "1e5", "nan", "-inf", "1e-999", "0e+999999999999999999999", "9" * 25]
    assert_array_equal(load(f"a {' '.join(words)}", no_header=True)["a"], np.float32([*map(float, words)]))


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace("\n", " \n\n"), {}),
        (CLEAN.replace(" ", "\t"), {}),
        ("\ufeff" + CLEAN.rstrip(), {}),
        ("\ufeff" + CLEAN[4:], {"no_header": True}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    ],
)
def test_text_as_people_save_it(load, data, options):
    loaded = load(data, **options)
    assert loaded.index_to_key == ["a", "é"]
    assert_array_equal(loaded.vectors, np.float32([[1, -0.25], [0.03, 4]]))


def test_a_file_that_compresses_well_outgrows_the_first_reservation(load):
    text = "".join(f"{row}{' 0' * 499} {row}\n" for row in range(300))
    loaded = load(gzip.compress(text.encode()), "zeros.gz", no_header=True)
    assert loaded.vectors.sum(axis=1).tolist() == list(range(300))


def test_the_first_of_two_vectors_counts(load):
    with pytest.warns(UserWarning, match="repeat an id"):
        assert load("3 1\na 1\na 2\nb 3\n").vectors.tolist() == [[1], [3]]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("", {}, "line 1"),
        (CLEAN[4:], {}, "no_header=True"),
        ("1 2\nred shoe 1 2\n", {}, "line 2: 'shoe' is not a number"),
        ("2 2\na 1 2\n\nb 1\n", {}, "line 4: expected an id and 2 numbers"),
        ("1 2\na 1 2 3\n", {}, "found 3"),
        ("1 1\na 1\nb 2\n", {}, "goes on after"),
        ("2000000000 65536\n", {"binary": True}, "cut short"),
        ("1 99999999999\n", {}, "up to"),
        pytest.param("1 1\n" + "a" * 5_000_000, {}, "more than", id="long line"),
        ("2 2\na 1.000001 -0.25000\nb 1.000001 -0.25000\n", {"binary": True}, "binary=False"),
        (b"1 1\na \x00\x00\x80\xbf", {}, "binary="),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {"name": "v.gz"}, "cut short"),
        (CLEAN, {"name": "v.bz2"}, "v.bz2"),
    ],
)
def test_bad_files_get_a_message(load, data, options, message):
    with pytest.raises(ValueError, match=message):
        load(data, **options)


@pytest.mark.parametrize("key", ["red shoe", "a\nb", "a\tb"])
def test_an_id_that_would_not_read_back_is_refused_before_writing(tmp_path, key):
    table = KeyedVectors(1)
    table[["fine", key]] = [[1], [2]]
    with pytest.raises(ValueError, match="cannot hold"):
        table.save_word2vec_format(tmp_path / "v")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("binary", [False, True])
def test_damaged_files_load_or_fail_cleanly(tmp_path, load, binary):
    filled(KeyedVectors).vectors_for_all(KEYS[:6]).save_word2vec_format(tmp_path / "v", binary=binary)
    whole, rng, refused = (tmp_path / "v").read_bytes(), random.Random(0), 0
    for _ in range(500):
        at = rng.randrange(len(whole))
        junk = bytes(rng.choices(b"09e-+. \n\0\xff", k=rng.randrange(6)))
        try:
            with warnings.catch_warnings(action="ignore"):
                loaded = load(whole[:at] + junk + whole[at + rng.choice([0, 1, 9, 999]) :], binary=binary)
            assert len(loaded) == len(loaded.vectors)
        except ValueError:
            refused += 1
    assert 100 < refused < 500
