import bz2
import gzip
import lzma
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eges_c.tables import scans, sources
from eges_c.tables.delimited import Dialect
from eges_c.tables.events import read_events

FORMATS = ["csv", "ndjson", "parquet"]
PACKERS = [bytes, gzip.compress, bz2.compress, lzma.compress, lambda data: pa.compress(data, "zstd", True)]


def save(path, kind, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    getattr(pl.DataFrame(columns), f"write_{kind}")(path)


def rows_of(source):
    def read(table):
        rows = table.connection.sql("FROM source").fetchall()
        return [dict(zip(table.names, row, strict=True)) for row in rows]

    return sources.read_table(source, Dialect(frozenset({"user", "item"})), read)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(("seed", "most_runs"), [(0, 64), (1, 64), (2, 1)])
def test_any_split_into_files_gives_the_same_rows(tmp_path, monkeypatch, kind, seed, most_runs):
    monkeypatch.setattr(scans, "_MOST_RUNS", most_runs)
    rng = random.Random(seed)
    log = {"user": [f"u{rng.randrange(5)}" for _ in range(60)], "item": [f"i{n}" for n in range(60)]}
    cuts = [0, *sorted(rng.sample(range(1, 60), 11)), 60]
    for at in range(12):
        path = tmp_path / f"part-{at}{rng.choice(['.csv.1', '.log', '.bz2', ''])}"
        save(path, kind, **{name: log[name][cuts[at] : cuts[at + 1]] for name in rng.sample(list(log), 2)})
        path.write_bytes(rng.choice(PACKERS)(path.read_bytes()))
    assert rows_of(tmp_path) == pl.DataFrame(log).to_dicts()


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_of_another_table_is_refused(tmp_path, kind):
    save(tmp_path / "clicks", kind, user=["u"], item=["a"])
    save(tmp_path / "products", kind, item=["a"], brand=["x"])
    with pytest.raises(ValueError, match=r"products lacks the column 'user'.*glob"):
        rows_of(tmp_path)


@pytest.mark.parametrize("kind", FORMATS)
def test_partitions_below_the_given_path_fill_absent_columns(tmp_path, kind):
    log = tmp_path / "shop=x" / "log"
    save(log / "item=no" / "type=a%20b" / "0", kind, item=["a"])
    assert rows_of(log) == [{"item": "a", "type": "a b"}]
    save(log / "item=no" / "type=c" / "0", kind, item=["b"])
    assert rows_of(f"{log}/*/*/0") == [{"item": "a", "type": "a b"}, {"item": "b", "type": "c"}]
    assert rows_of(f"{log}/item=no/type=c/*") == [{"item": "b", "type": "c"}]


@pytest.mark.parametrize("ledger", ["_delta_log/0.json", ".hoodie/a", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("given", ["", "/*.parquet"])
def test_a_versioned_table_is_refused(write, tmp_path, ledger, given):
    save(tmp_path / "t" / "0.parquet", "parquet", item=["a"])
    write("{}", f"t/{ledger}")
    with pytest.raises(ValueError, match="versioned"):
        rows_of(f"{tmp_path}/t{given}")


def test_parquet_files_may_store_ids_in_different_types(tmp_path):
    for at, ids in enumerate([["12", "café"], [12.0, np.nan], [12], [b"12", "café".encode()]]):
        pq.write_table(pa.table({"item": ids}), tmp_path / f"{at}.parquet")
    assert [row["item"] for row in rows_of(tmp_path)] == ["12", "café", "12", None, "12", "12", "café"]
    assert rows_of(tmp_path / "3.parquet")[1] == {"item": "café"}


def test_a_changed_byte_in_a_gzip_file_is_noticed(write):
    data = gzip.compress(b"user,item\n" + b"u,a\n" * 50_000 + b"u,last\n", 0)
    with pytest.raises(ValueError, match="not a whole gzip"):
        read_events(write(data.replace(b"last", b"lost")))


def test_a_cut_json_line_is_named_or_counted(write):
    path = write('{"user": 1, "item": "a"}\n{"user": 1, "it\n{"user": 1, "item": "b"}\n')
    with pytest.raises(ValueError, match=r"line 2.*skip_bad_rows"):
        read_events(path)
    sessions = read_events(path, skip_bad_rows=True)
    assert (list(sessions), sessions.summary.dropped) == ([["a", "b"]], {"broken line": 1})


def test_unusual_column_types_do_not_stop_a_read(tmp_path):
    times = pd.to_datetime([1_700_000_060, 1_700_000_000], unit="s", utc=True).as_unit("ns")
    frame = pd.DataFrame({"user": "u", "item": ["b", "a"], "ts": times, "half": np.float16([1, 2])})
    frame.to_parquet(tmp_path / "a.parquet")
    odd = frame.assign(month=pd.period_range("2024-01", periods=2, freq="M"), band=pd.cut([1, 5], 2))
    wide = pl.from_pandas(frame).with_columns(big=pl.lit(1, pl.Int128))
    for source in (tmp_path / "a.parquet", pa.table(frame), odd, wide):
        assert list(read_events(source)) == [["a", "b"]]


def test_a_lack_of_memory_is_a_memory_error(write, monkeypatch):
    monkeypatch.setitem(sources._CONFIG, "memory_limit", "1MB")
    with pytest.raises(MemoryError, match="too little memory"):
        read_events(
            write("user,item\nu,a\n"), query="SELECT 1 AS user, list(range) AS item FROM range(9000000)"
        )
