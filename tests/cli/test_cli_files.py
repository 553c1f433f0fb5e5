import gzip
import os
from pathlib import Path

import pandas as pd
import pytest

from eges_c.cli.files import read_ids


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train clicks.csv -o ./clicks.csv", "overwrite the input"),
        ("train clicks.csv -o link", "overwrite the input"),
        ("train logs -o logs/day", "overwrite the input"),
        ("train 'logs/*' -o logs/day", "overwrite the input"),
        ("train clicks.csv --items products.csv -o products.csv", "overwrite the input"),
        ("train clicks.csv --checkpoint clicks.csv -o m", "overwrite the input"),
        ("train -o clicks.csv next-day.csv", "a log or a table"),
        ("train clicks.csv --checkpoint m -o ./m", "both"),
        ("update shop.eges next-day.csv --checkpoint shop.eges -o m", "shop.eges"),
        ("update shop.eges next-day.csv --retire in-stock.txt -o in-stock.txt", "overwrite the input"),
        ("export shop.eges --candidates products.csv -o products.csv", "overwrite the input"),
        ("export shop.eges -o clicks.csv", "a log or a table"),
        ("export shop.eges -o products.csv", "a log or a table"),
        ("export shop.eges --vectors -o in-stock.txt", "a log or a table"),
        ("report shop.eges -o shop.eges", "overwrite the input"),
        ("train nothing.csv -o missing/m", "no folder"),
        ("train nothing.csv -o logs", "it is a folder"),
        ("train nothing.csv -o ''", "empty"),
        ("export nothing.eges -o missing/n.csv", "no folder"),
    ],
)
def test_outputs_are_checked_first_and_spare_the_inputs(eges, shop, line, cause):
    def contents():
        return {path: path.read_bytes() for path in shop.rglob("*") if path.is_file()}

    Path("link").symlink_to("clicks.csv")
    Path("logs").mkdir()
    os.link("next-day.csv", "logs/day")
    before = contents()
    assert cause in eges.error(line)
    assert contents() == before


@pytest.mark.parametrize("end", ["n.csv", "n.csv.gz", "n.parquet", "v.parquet --vectors", "v.txt --vectors"])
def test_an_export_replaces_an_earlier_one(eges, shop, end):
    assert eges(f"export shop.eges -o {end}").stdout == eges(f"export shop.eges -o {end}").stdout


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "007\nNA\nred shoe\n"),
        ("a.txt", "\ufeff007 \r\n\r\nNA\r\nred shoe"),
        ("a.txt", "SKU\n007\nNA\nred shoe\n"),
        ("a.txt", "stock\tsku\n1\t007\n2\tNA\n3\tred shoe\n"),
        ("a.txt.gz", "007\nNA\nred shoe\n"),
        ("a.csv", '007\nNA\n"red shoe"\n'),
        ("a.csv", "007,1\nNA,2\nred shoe,3\n"),
        ("a.csv", "SKU\n007\nNA\nred shoe\n007\n"),
        ("a.csv", "In stock today\n\nstock;Product ID\n1;007\n2;NA\n3;red shoe\n"),
        ("a.jsonl", '{"id": "007"}\n{"id": "NA"}\n{"id": "red shoe"}\n'),
    ],
)
def test_lists_of_ids_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    assert read_ids(str(tmp_path / name)) == ["007", "NA", "red shoe"]


def test_empty_lists(tmp_path):
    for name, text in {"a.txt": "", "b.csv": "\n", "c.csv": "sku\n"}.items():
        (tmp_path / name).write_text(text)
    pd.DataFrame({"sku": [1]})[:0].to_parquet(tmp_path / "d.parquet")
    assert [read_ids(str(path)) for path in tmp_path.iterdir()] == [[]] * 4


def test_a_broken_list_names_its_line(eges, shop):
    Path("a.csv").write_text("sku,stock\na,1\n,2\n")
    message = eges.error("update shop.eges next-day.csv --retire a.csv -o m")
    assert "a.csv, line 3" in message and "skip" not in message
