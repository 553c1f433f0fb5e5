import datetime

import numpy as np
import polars as pl
import pytest

from eges_c.tables.items import read_items
from eges_c.tables.side_info import as_side_info

RECORDS = {
    n: {
        "brand": n % 30 or None,
        "price": n * 41.25,
        "stars": n % 9 / 2,
        "tags": [f"t{k}" for k in range(n % 4)],
        "title": f"Red shoe, size {n % 5}",
        "stocked": n % 2 == 0,
        "added": datetime.date(2024, 1, 1 + n % 3),
    }
    for n in range(60)
}


def texts(side):
    return side.fields, [list(map(str, ids)) for ids in (side.items, *side.values)], side.codes.tolist()


def test_every_form_gives_the_same_side_information(tmp_path):
    frame = pl.DataFrame([{"sku": item} | record for item, record in RECORDS.items()])
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_ndjson(tmp_path / "a.jsonl")
    expected = as_side_info(RECORDS)
    for source in (frame, frame.to_arrow(), frame.to_pandas(), tmp_path / "a.parquet", tmp_path / "a.jsonl"):
        assert texts(as_side_info(source)) == texts(expected)
    frame.to_pandas().assign(tags=frame["tags"].to_list()).to_csv(tmp_path / "a.csv")
    assert texts(as_side_info(tmp_path / "a.csv"))[1:] == texts(expected)[1:]


@pytest.mark.parametrize("prices", ["1299.5;3", "$1,299.50;$3", "1.299,50 €;3 €", "1\u00a0299,5;3,0"])
def test_spellings_of_prices(write, prices):
    high, low = prices.split(";")
    side = read_items(write(f"price;sku\n{high};a\n{low};b\nn/a;c\n"))
    assert [side.describe(row) for row in range(3)] == [{"price": "1299.5"}, {"price": 3}, {}]


def test_options_choose_fields_and_rules(write):
    path = write("Code,Year,Tags,Blurb,Title,Other\n007,1990,a/b,Big hat,A b,x\nNA,2020,b,hat,c,y\n")
    fields = ["year", "tags", "blurb", "title"]
    side = read_items(
        path, item="code", fields=fields, lists="tags", separator="/", words="blurb", numeric="year"
    )
    assert list(side.items) == ["007", "NA"]
    assert side.describe(0) == {
        "year": "under 2020",
        "tags": ["a", "b"],
        "blurb": ["big", "hat"],
        "title": "A b",
    }


def test_a_models_bins_replace_those_of_a_later_table():
    like = as_side_info(RECORDS)
    later = read_items(pl.DataFrame({"sku": np.arange(40), "price": np.arange(40) / 7}))
    assert len(later.values[0]) == 10
    assert list(as_side_info(later, like).values[0]) == [like.describe(0)["price"]]


@pytest.mark.parametrize("row", [",y", "Total,2"])
def test_a_row_that_is_no_item(write, row):
    path = write(f"sku,brand\na,x\n{row}\n")
    with pytest.raises(ValueError, match=r"line 3.*skip_bad_rows"):
        read_items(path)
    with pytest.warns(UserWarning, match="left out 1"):
        assert list(read_items(path, skip_bad_rows=True).items) == ["a"]


def test_a_nested_column_is_named():
    with pytest.raises(TypeError, match=r"'size' is nested.*fields="):
        read_items(pl.DataFrame({"sku": [1], "size": [{"w": 1}]}))
