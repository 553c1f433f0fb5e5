import gzip
import random
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from eges_c._util import spool
from eges_c.data.files import form_of
from eges_c.data.sentences import MAX_ID_CHARACTERS, as_corpus, read_sequences

LISTS = [["007", "7", "NA"], ["鞋", "7"]]


@pytest.mark.parametrize(
    "form", [iter, pd.Series, pl.Series, pa.array, lambda v: [[], *map(np.array, v)], lambda v: map(iter, v)]
)
def test_forms_in_memory(form):
    assert list(as_corpus(form(LISTS))) == LISTS


@pytest.mark.parametrize("shape", [(2, 70_000), (30_000, 3), (3, 16_384), (0, 4)])
def test_arrays_lists_and_files_agree_across_blocks(shape, tmp_path):
    array = np.asfortranarray(np.random.default_rng(0).integers(-9, 5000, shape, np.int16))
    np.savetxt(tmp_path / "ids.txt", array, "%d")
    assert list(as_corpus(array)) == array.tolist()
    assert len({as_corpus(form).fingerprint() for form in (array, array.tolist(), tmp_path / "ids.txt")}) == 1


@pytest.mark.parametrize(
    "text",
    ["007 7 NA\n鞋 7", "\ufeff007 7 NA\r\n\ufeff鞋 7\r\n", "007 7 NA\r鞋 7\r", "\n 007\t7  NA \n \n鞋 7\n\n"],
)
@pytest.mark.parametrize(("name", "compress"), [("a[1].txt", bytes), ("a.txt.gz", gzip.compress)])
def test_files_as_people_save_them(text, name, compress, tmp_path):
    (tmp_path / name).write_bytes(compress(text.encode()))
    assert list(as_corpus(str(tmp_path / name))) == LISTS


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.txt", b"a b\n" * 40_000 + b"caf\xe9", "line 40001: .* UTF-8"),
        ("a.txt", "a b".encode("utf-16-le"), "line 1: .* UTF-8"),
        ("a.txt", b"a\n" + b"x" * (MAX_ID_CHARACTERS + 1), "line 2: an id is longer"),
        ("a.gz", gzip.compress(b"a b")[:-5], "not a whole gzip"),
        ("a.CSV", b"user,item\n", "read_events"),
    ],
    ids=["latin-1", "utf-16", "long id", "cut", "table"],
)
def test_bad_files_name_the_cause(name, data, cause, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=cause):
        as_corpus(tmp_path / name)


@pytest.mark.parametrize(
    ("top", "line", "form"),
    [
        ("", "{user} {item}", "sequences"),
        ("", "{user},{item},{time}", "sequences"),
        ("", "{user}\t{item}\t4\t{time}", "sequences"),
        ("", "{user} {item} 0.5", "sequences"),
        ("% a graph\n", "{user} {item}", "sequences"),
        ("Clicks\nUser ID\tsku\n", "{user}\t{item}", "log"),
        ("user item\n", "{user} {item}", "log"),
        ("src,dst\n", "{user},{item}", "edges"),
    ],
)
def test_a_table_named_txt_is_not_taken_for_sequences(top, line, form, tmp_path):
    path = tmp_path / "a.txt"
    path.write_text(top + "\n".join(line.format(user=n % 7, item=n % 11, time=900 + n) for n in range(50)))
    assert form_of(path) == form
    with pytest.raises(ValueError, match="--format log, edges or sequences"):
        as_corpus(path)
    assert len(read_sequences(path)) == 50 + top.count("\n")


def test_random_files_are_read_as_python_would_or_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("eges_c.data.sentences.MAX_ID_CHARACTERS", 16)
    rng, path = random.Random(0), tmp_path / "ids.txt"
    pieces = [b"a", b"07", b" ", b"\t", b"\n", b"\r", "鞋".encode(), b"\xff", b"\0"]
    for _ in range(200):
        path.write_bytes(data := b"".join(rng.choices(pieces, [50] * 7 + [1, 1], k=rng.randrange(99))))
        if b"\xff" in data or b"\0" in data or any(len(word.decode()) > 16 for word in data.split()):
            with pytest.raises(ValueError, match="line"):
                read_sequences(path)
        else:
            assert list(read_sequences(path)) == list(
                filter(None, map(str.split, data.decode().splitlines()))
            )


@pytest.mark.parametrize(
    "mistake",
    [["ab", "cd"], [1, 2], np.arange(3), {"u": [1]}, [{"item": 1}], [{1, 2}], None, pd.DataFrame({"a": [1]})],
)
def test_mistaken_shapes_show_the_expected_one(mistake):
    with pytest.raises(TypeError, match=r"such as \[\['a'"):
        as_corpus(mistake)


def test_a_large_corpus_moves_to_an_unnamed_file(tmp_path, monkeypatch):
    array = np.random.default_rng(0).integers(99, size=(50_000, 3))
    expected = as_corpus(array).fingerprint()
    monkeypatch.setattr(spool, "SPILL_BYTES", 300_000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    corpus = as_corpus(array)
    assert isinstance(corpus.tokens, np.memmap)
    assert isinstance(corpus.offsets, np.memmap)
    assert corpus.fingerprint() == expected
    assert corpus.counts.sum() == array.size
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("row", ["u{0} p{1}\n", "u{0}\tp{1}\t170000{2}\n"])
def test_a_title_and_a_cut_line_do_not_make_a_table_sequences(tmp_path, row):
    rows = "".join(row.format(at // 4, at % 30, at) for at in range(200))
    (path := tmp_path / "log.txt").write_text(f"Exported on Monday by the shop\n{rows}u9")
    with pytest.raises(ValueError, match="has columns"):
        as_corpus(path)


@pytest.mark.parametrize("before", [("# " + "x" * 70 + "\n") * 100, "feature," * 1000])
def test_a_header_is_found_far_into_a_text_file(tmp_path, before):
    (path := tmp_path / "log.txt").write_text(before + "user,item\n")
    assert form_of(path) == "log"
