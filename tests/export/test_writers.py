import csv
import errno
import gzip
import os
import signal
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eges_c import EGES, KeyedVectors
from eges_c.data.vocabulary import Vocabulary
from eges_c.export import writers
from eges_c.export.writers import write_lists

TEXT = ["007", "NA", "red shoe", "鞋", 'a,"b"', "two\nlines", "#1", "it's", "'quoted", "a=b", "-5"]
FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\tx", "\rx", " =1", "'=1+1", "\uff1d1", "-5\n"]


def ring(path, keys, escape=False):
    """Write the next id as each id's only neighbour."""
    rows = np.arange(len(keys), dtype=np.int32)
    lists = np.column_stack([np.roll(rows, -1), np.full_like(rows, -1)])
    write_lists(path, Vocabulary(keys), [(rows, lists, np.full(lists.shape, -0.1, np.float32))], escape)


@pytest.mark.parametrize(
    ("keys", "kind"),
    [
        ([0, -3, 2**63 - 1], pa.int64()),
        ([1, 2**64 - 1], pa.uint64()),
        ([-1, 2**64 - 1], pa.string()),
        ([7, "007"], pa.string()),
        (["1", "2"], pa.string()),
        (TEXT + FORMULAS, pa.string()),
    ],
)
def test_parquet_gives_ids_back(tmp_path, keys, kind):
    ring(tmp_path / "it's [a] *.PARQUET", keys)
    with (tmp_path / "it's [a] *.PARQUET").open("rb") as file:
        table = pq.read_table(file)
    assert table.schema.types == [kind, kind, pa.int32(), pa.float32()]
    keys = list(map(str, keys)) if kind == pa.string() else keys
    assert (table["item"].to_pylist(), table["neighbor"].to_pylist()) == (keys, keys[1:] + keys[:1])


@pytest.mark.parametrize(("name", "opener"), [("t.csv", open), ("t.csv.gz", gzip.open)])
@pytest.mark.parametrize(
    ("keys", "cells"),
    [
        ([-12, 3], ["-12", "3"]),
        ([-12, *TEXT, *FORMULAS], ["-12", *TEXT, *(f"'{key}" for key in FORMULAS)]),
        (["a;=1", "a;'=1", "a\t+1", "a\n@b", "a;b"], ["a;'=1", "a;''=1", "a\t'+1", "a\n'@b", "a;b"]),
    ],
)
def test_csv_keeps_formulas_text_and_numbers_numbers(tmp_path, name, opener, keys, cells):
    ring(tmp_path / name, keys, escape=True)
    with opener(tmp_path / name, "rt", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["item", "neighbor", "rank", "score"]
    assert rows == [[*pair, "1", "-0.1"] for pair in zip(cells, cells[1:] + cells[:1], strict=True)]


def test_csv_has_no_needless_quotes_and_exact_scores(tmp_path):
    scores = np.random.default_rng(0).integers(0x7F800000, size=(1, 5000), dtype=np.int32).view(np.float32)
    block = np.zeros(1, np.int32), np.ones(scores.shape, np.int32), scores
    write_lists(tmp_path / "t.csv", Vocabulary(["red shoe", "007"]), [block])
    header, *lines = (tmp_path / "t.csv").read_text().splitlines()
    assert header == "item,neighbor,rank,score"
    assert lines[0].startswith("red shoe,007,1,")
    assert [np.float32(line.split(",")[3]) for line in lines] == list(scores[0])


def test_no_rows_is_still_a_table(tmp_path):
    write_lists(tmp_path / "t.parquet", Vocabulary(["a"]), [])
    assert pq.read_table(tmp_path / "t.parquet").shape == (0, 4)


def test_vectors_in_every_format(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "BATCH_VALUES", 10)
    model = EGES([[5, -1, 30, 4, 9]] * 9, vector_size=4, epochs=1).train()
    model.export_vectors(tmp_path / "v.parquet")
    table = pq.read_table(tmp_path / "v.parquet")
    assert table.to_pydict() == {"item": list(model.wv.index_to_key), "vector": model.wv.vectors.tolist()}
    for name in "v.txt", "v.vec", "v.bin", "v.bin.gz":
        model.export_vectors(tmp_path / name)
        loaded = KeyedVectors.load_word2vec_format(tmp_path / name, binary=".bin" in name)
        np.testing.assert_array_equal(loaded[model.wv.index_to_key], model.wv.vectors)
    with pytest.raises(ValueError, match=r"end its name with one of \.parquet, \.txt"):
        model.export_vectors(tmp_path / "v.xlsx")


def test_written_blocks_are_let_go(tmp_path):
    lists = np.zeros((1000, 20), np.int32)
    blocks = [(lists[:, 0], lists, lists.astype(np.float32))]
    write_lists(tmp_path / "t.parquet", Vocabulary(["a"]), blocks)
    tracemalloc.start()
    write_lists(tmp_path / "t.parquet", Vocabulary(["a"]), blocks * 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pq.read_metadata(tmp_path / "t.parquet").num_rows == 2_000_000
    assert peak < 15e6  # all the blocks take 52 MB


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_failed_search_leaves_the_last_table_and_no_thread(tmp_path, error):
    def blocks():
        yield np.zeros(1, np.int32), np.zeros((1, 1), np.int32), np.zeros((1, 1), np.float32)
        raise error

    path, threads = tmp_path / "t.csv", threading.active_count()
    path.write_text("yesterday")
    with pytest.raises(error):
        write_lists(path, Vocabulary(["a"]), blocks())
    assert (path.read_text(), list(tmp_path.iterdir())) == ("yesterday", [path])
    assert threading.active_count() == threads


ENDLESS_EXPORT = """
import os, resource, signal, sys
from pathlib import Path
sys.modules["pandas"] = None  # not a dependency
import numpy as np
from eges_c.export.writers import write_lists
from eges_c.data.vocabulary import Vocabulary

path, ending = Path(sys.argv[1]), sys.argv[2]
if ending == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

def blocks():
    for _ in range(500):
        rows = np.random.randint(1000, size=(1000, 50), dtype=np.int32)
        yield rows[:, 0], rows, rows.astype(np.float32)
        if ending == "kill" and any(draft.stat().st_size > 9999 for draft in path.parent.glob("*/t.*")):
            os.kill(os.getpid(), signal.SIGKILL)

try:
    write_lists(path, Vocabulary(map(str, range(1000))), blocks())
except OSError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("name", "ending"),
    [("t.parquet", "kill"), ("t.parquet", "full"), ("t.csv", "full"), ("t.csv.gz", "full")],
)
def test_a_kill_or_a_full_disk_leaves_the_last_table(tmp_path, name, ending):
    path = tmp_path / name
    path.write_text("yesterday")
    command = [sys.executable, "-c", ENDLESS_EXPORT, path, ending]
    child = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=60)
    if ending == "kill":
        assert child.returncode == -signal.SIGKILL
    else:
        assert f"{os.strerror(errno.EFBIG)}: '{path}'" in child.stdout
    assert path.read_text() == "yesterday"
    ring(path, [1, 2])
    assert list(tmp_path.iterdir()) == [path]
