import gzip
import json
import subprocess
import sys

import polars as pl
import pytest

from eges_c.tables import scans, sources
from eges_c.tables.delimited import Dialect
from eges_c.tables.events import read_events

COLUMNS = {"user_id": ["u", "v", "u", "v"], "sku": ["007", "7", "Na", "é, 1"], "ts": [1, 2, 3, 4]}
CLEAN = 'user_id,sku,ts\nu,007,1\nv,7,2\nu,Na,3\nv,"é, 1",4\n'
EXPECTED = [["007", "Na"], ["7", "é, 1"]]


def cells_of(path, **options):
    dialect = Dialect(frozenset({"sku"}), **options)
    return sources.read_table(path, dialect, lambda table: table.connection.sql("FROM source").fetchall())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        gzip.compress(CLEAN.encode(), mtime=0),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        "sep=;\n" + CLEAN.replace(",", ";").replace("é;", "é,"),
        "Clicks,,\n\nUser,ann\n" + CLEAN.replace("user_id,sku", " User ID ,SKU"),
        CLEAN.replace("\nv,7", "\n\n  \n,,\nuser_id,sku,ts\nv,7"),
        CLEAN.replace(",", ", ").replace("é, ", "é,"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",,\n").replace("ts,,", "ts").replace("\nv,7", "\nuser_id,sku,ts\nv,7"),
        CLEAN.replace("ts\n", "ts,\n"),
        CLEAN + "\\N,\\N,\\N\n",
        "".join(json.dumps(row) + "\n" for row in pl.DataFrame(COLUMNS).to_dicts()),
    ],
)
def test_files_as_people_save_them(write, content):
    sessions = read_events(write(content, "log"))
    assert (list(sessions), sessions.summary.rows) == (EXPECTED, 4)


def test_tables_and_parquet(tmp_path):
    frame = pl.DataFrame(COLUMNS)
    frame.write_parquet(tmp_path / "log.parquet")
    arrow = frame.to_arrow()
    pandas = frame.to_pandas().set_index("user_id")
    for source in (tmp_path / "log.parquet", frame, frame.lazy(), arrow, arrow.to_reader(), pandas):
        assert list(read_events(source)) == EXPECTED


def test_folders_and_globs_keep_the_order_of_parts(write, tmp_path):
    write("item;user\nb;u\n", "log/part-10.csv")
    write("user,item\nu,a\n", "log/part-2.csv")
    write("done", "log/_SUCCESS")
    assert list(read_events(tmp_path / "log")) == list(read_events(f"{tmp_path}/log/p*")) == [["a", "b"]]
    with pytest.raises(FileNotFoundError):
        read_events(tmp_path / "nothing*")


def test_paths_and_names_stay_text(write):
    write("user,item\nu,other\n", "item=x/it's1.csv")
    path = write('user,"x""\'); --"\nu,a\n', "item=x/it's[1].csv")
    assert list(read_events(path, item="x\"'); --")) == [["a"]]


def test_a_file_without_a_header(write):
    assert list(read_events(write('u\t"5 inch\nu\tb\n'), header=["user", "item"])) == [['"5 inch', "b"]]


@pytest.mark.parametrize("row", ["u,a", "u,a,5,6", "u,a,5,", 'u,"a,5'])
def test_a_broken_row_names_its_line_or_is_counted(write, row):
    path = write(CLEAN + "w,a,1\n" * 300 + row + "\n")
    with pytest.raises(ValueError, match=r"line 306.*skip_bad_rows"):
        read_events(path)
    assert read_events(path, skip_bad_rows=True).summary.dropped == {"broken line": 1}


@pytest.mark.parametrize(("before", "after"), [(1, ""), (1, "\n"), (3000, "\n9,Blue,x{}\n")])
@pytest.mark.parametrize(
    ("end", "row"),
    [("", f"2,Red, big,{last}") for last in ("", " ", '""', "\\N", ",")]
    + [(",", "2,Red, big,,"), (",", "2,Red, big,x"), (",,", "2,Red, big,,,")],
)
def test_an_unquoted_separator_never_shifts_values(write, before, after, end, row):
    path = write("sku,colour,brand\n" + f"1,Blue,x{end}\n" * before + row + after.format(end))
    with pytest.raises(ValueError, match=f"line {before + 2}: the row has"):
        cells_of(path)


def test_a_trailing_separator_does_not_hide_a_missing_cell(write):
    with pytest.raises(ValueError, match=r"line 3: .* end with ','"):
        cells_of(write("sku,colour,brand,\n1,Blue,x,\n2,y,\n3,Red,x,\n"))


@pytest.mark.parametrize("end", ["", ",", ",,"])
def test_even_rows_are_read_without_a_copy(write, monkeypatch, end):
    monkeypatch.delattr(scans, "tidy")
    rows = ["sku,colour,brand", "1,,x", '2,"",', "3,\\N, y "]
    expected = [("1", None, "x"), ("2", None, None), ("3", None, "y")]
    assert cells_of(write("".join(f"{row}{end}\n" for row in rows))) == expected


def test_spaces_may_end_any_line_of_an_edge_list(write):
    assert cells_of(write("1 2\n2 3 \n3 4\n"), bare=True) == [("1", "2"), ("2", "3"), ("3", "4")]


@pytest.mark.parametrize("row", ["u,a", 'u,"a,5', "u,a,soon", "u,a,5,"])
def test_a_fault_deep_in_a_large_file_names_its_line(write, row):
    with pytest.raises(ValueError, match="line 30006"):
        read_events(write(CLEAN + "w,a,1\n" * 30_000 + row + "\n" + "w,a,1\n" * 9))


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 5), ("utf-16", 1)])
def test_another_encoding_must_be_named(write, encoding, line):
    path = write(CLEAN.encode(encoding))
    with pytest.raises(ValueError, match=f"line {line}.*encoding="):
        read_events(path)
    assert list(read_events(path, encoding=encoding)) == EXPECTED


@pytest.mark.parametrize("cut", [4, 5000])
@pytest.mark.parametrize(("top", "row"), [("user,item\n", "u,%d\n"), ("", '{"user": 1, "item": %d}\n')])
def test_a_cut_gzip_file_is_refused(write, cut, top, row):
    text = top + "".join(row % n for n in range(50_000))
    with pytest.raises(ValueError, match=r"(?i)gzip|cannot read"):
        read_events(write(gzip.compress(text.encode(), 1)[:-cut]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("user,item\n", "no events"),
        (b"PK\x03\x04", "spreadsheet"),
        (b"PAR1\x15", "cannot read"),
    ],
)
def test_files_that_hold_no_log(write, content, message):
    with pytest.raises(ValueError, match=message):
        read_events(write(content))


def test_duckdb_is_imported_late_and_reading_imports_no_pandas(write):
    code = """import sys
from eges_c.tables import events, items
assert not {"duckdb", "pyarrow"} & set(sys.modules)
import polars
assert len(events.read_events(sys.argv[1])) == len(items.read_items(polars.DataFrame({"a": [1, 2]}))) == 2
assert "pandas" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code, write(CLEAN)], check=True)


@pytest.mark.parametrize("delimiter", ["\t", "::"])
@pytest.mark.parametrize("before", [0, 300])
def test_stray_quotes_in_unquoted_text_are_characters(write, delimiter, before):
    rows = [("0", "x")] * before + [("1", '"Open'), ("2", "y"), ("3", 'Single 7"'), ("4", "z")]
    assert cells_of(write("\n".join(map(delimiter.join, [("sku", "title"), *rows])))) == rows


def test_stray_quotes_in_a_csv_file_are_told_from_a_cell_of_several_lines(write):
    with pytest.raises(ValueError, match="line 2: a quote is misplaced"):
        cells_of(write('sku,title\n1,"Open\n2,y\n3,Single 7"\n4,z\n'))
    assert cells_of(write('sku,title\n1,"Soft\nWarm, red"\n')) == [("1", "Soft\nWarm, red")]


def test_quotes_may_be_escaped_as_spark_does(write):
    path = write('sku,title\n1,"A \\"big\\", red hat"\n2,"12\\""\n3,"a, b"\n4,C:\\x\n')
    assert cells_of(path) == [("1", 'A "big", red hat'), ("2", '12"'), ("3", "a, b"), ("4", "C:\\x")]


def test_a_note_in_a_spare_column(write):
    assert cells_of(write("sku,n,,\n1,a,,\n2,b,,note\n3,c,,\n")) == [("1", "a"), ("2", "b"), ("3", "c")]
    path = write("sku,n,\n1,a,\n2,b,note\n3,c,\n")
    with pytest.raises(ValueError, match=r"line 3.*header="):
        cells_of(path)
    assert cells_of(path, header=["sku", "n", "note"])[1] == ("2", "b", "note")


@pytest.mark.parametrize("delimiter", [",", ";", ", "])
@pytest.mark.parametrize("last", ['Single 7"', "Single"])
def test_a_stray_quote_spoils_only_its_own_line(write, delimiter, last):
    rows = [(f"{at:x}", "A song") for at in range(400)]
    rows[300], rows[350] = ("open", '"Heroes'), ("shut", last)
    path = write("\n".join(map(delimiter.join, [("sku", "title"), *rows])))
    with pytest.raises(ValueError, match="line 302: a quote is misplaced"):
        cells_of(path)
    assert cells_of(path, skip_bad_rows=True) == rows[:300] + rows[301:]


@pytest.mark.parametrize("text", ["a\nb", "Soft, warm\nWash, dry\nRed, big", "1,5 kg\n\nnet"])
@pytest.mark.parametrize("at", [0, 1, 2])
def test_a_cell_of_several_lines_may_be_in_any_column(write, text, at):
    row = [text if column == at else "x" for column in range(3)]
    line = ",".join(f'"{cell}"' if cell == text else cell for cell in row)
    assert cells_of(write(f"sku,b,c\n{line}\n")) == [tuple(row)]


@pytest.mark.parametrize("space", [" ", "\t", "\u00a0", "\u3000"])
def test_a_late_cell_is_trimmed_and_a_late_header_left_out(write, space):
    path = write("sku,n\n" + "1,a\n" * 70_000 + f"\ufeffsku,n\n{space}2,b{space}\n{space},\n3,\\N\n")
    assert cells_of(path)[69_999:] == [("1", "a"), ("2", "b"), ("3", None)]
