import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Vocabulary
from eges_c.tables.items import read_items
from eges_c.tables.side_info import as_side_info
from eges_c.tables.titles import Titles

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


def test_a_value_like_a_name_does_not_move_the_header(write):
    side = read_items(
        write("code,brand,type\na1,X,Toy\na2,Y,Toy\na3,Acme,Aid\na4,Product,Video\na5,Z,Item ID\n")
    )
    assert list(side.items) == ["a1", "a2", "a3", "a4", "a5"]


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("ID,SKU,Name\n1,a,x\n", "'ID' or 'SKU'.*item="),
        ("100|Film|0\n101|Other|1\n", "header="),
        ("hat,red\ncap,red\n", "header="),
        ("{'asin': 'a', 'n': 1}\n", "Python's dicts"),
        ("itemid,property,value\n1,a,x\n1,b,y\n", "query="),
    ],
)
def test_a_table_with_two_readings_is_refused(write, text, remedy):
    with pytest.raises(ValueError, match=remedy):
        read_items(write(text))


@pytest.mark.parametrize("n", [10, 30])
def test_codes_with_a_point_are_not_numbers(write, n):
    like = read_items(write("sku,section\n" + "".join(f"{at},1.{at}\n" for at in range(1, n + 1))))
    assert (len(like.values[0]), like.describe(9)) == (n, {"section": "1.10"})
    assert as_side_info(write("sku,section\nnew,1.10\n"), like).describe(0) == {"section": "1.10"}


@pytest.mark.parametrize("form", ["csv", "ndjson", "dict"])
def test_an_odd_cell_among_prices_is_counted(tmp_path, form):
    def read(prices):
        if form == "dict":
            return as_side_info({n: {"price": price} for n, price in enumerate(prices)})
        getattr(pl.DataFrame({"sku": range(len(prices)), "price": prices}), f"write_{form}")(tmp_path / "a")
        return read_items(tmp_path / "a")

    prices = [f"${n}.99" for n in range(40)]
    with pytest.warns(UserWarning, match=r"'about 9.50' is none \(1 such cell\)"):
        side = read([*prices, "about 9.50"])
    assert (side.describe(0), side.describe(40)) == ({"price": "under 4.99"}, {})
    with pytest.raises(ValueError, match="numeric="):
        read(prices + ["ask"] * 20)


def test_a_word_among_real_numbers_is_counted():
    with pytest.warns(UserWarning, match="'ask' is none"):
        side = as_side_info({n: {"price": n + 0.5 if n else "ask"} for n in range(41)})
    assert len(side.values[0]) == 10


def test_vectors_are_refused_in_every_form(tmp_path):
    vectors = [[0.1, -0.5, 1.0], [0.25, 0.0, 2e-3]]
    frame = pl.DataFrame({"sku": [1, 2], "text": vectors})
    frame.write_ndjson(tmp_path / "a.jsonl")
    frame.to_pandas().to_csv(tmp_path / "numpy.csv")
    pl.DataFrame({"sku": [1, 2], "text": map(str, vectors)}).write_csv(tmp_path / "a.csv")
    fixed = frame.cast({"text": pl.Array(pl.Float32, 3)})
    for source in ({1: {"text": np.array(vectors[0])}}, frame, fixed, frame.to_pandas(), *tmp_path.iterdir()):
        with pytest.raises(ValueError, match=r"'text' holds vectors of 3.*fields="):
            as_side_info(source)
    assert len(read_items(frame, lists="text").describe(0)["text"]) == 3
    assert as_side_info({1: {"size": [7.5, 8]}, 2: {"size": [8]}}).describe(1) == {"size": 8}


def test_lists_of_lists_are_flattened(write):
    paths = [["Kit", "Tent"], ["Kit", "Camp"]]
    csv = write(f'sku,paths\n1,"{paths}"\n')
    for source in ({1: {"paths": paths}}, pl.DataFrame({"sku": [1], "paths": [paths]}), csv):
        assert as_side_info(source).describe(0) == {"paths": ["Camp", "Kit", "Tent"]}


def test_blank_variant_rows_share_their_products_values(write):
    path = write("Handle,Vendor,Size\nhat,Acme,S\nhat,,M\ncap,,S\n")
    side = read_items(path, fields="Vendor")
    assert [side.describe(0), side.describe(1)] == [{"Vendor": "Acme"}, {}]
    with pytest.raises(ValueError, match=r"(?s)'Size'.*'Handle'.*fields="):
        read_items(path)


def test_recboles_sequences_are_lists(write):
    side = read_items(write("item_id:token\tclass:token_seq\n1\tDrama War\n"))
    assert side.describe(0) == {"class:token_seq": ["Drama", "War"]}


def test_unspaced_titles_share_pairs_and_a_saved_rule_keeps_its_words():
    side = as_side_info({1: {"title": "红色跑鞋 Nike鞋"}, 2: {"title": "男士跑鞋"}, 3: {"title": "帽子"}})
    assert side.describe(0) == {"title": ["nike", "红色", "色跑", "跑鞋", "鞋"]}
    assert side.having("title", "跑鞋").tolist() == [True, True, False]
    meta, arrays = side.to_arrays()
    assert SideInfo.from_arrays(meta, arrays).fields == side.fields
    meta["fields"] = [{"name": "title", "separator": None, "words": True, "edges": None}]
    later = as_side_info({4: {"title": "男士跑鞋"}}, SideInfo.from_arrays(meta, arrays))
    assert later.describe(0) == {"title": "男士跑鞋"}


def test_a_long_text_gives_its_first_words():
    side = as_side_info({1: {"description": " ".join(f"w{n // 2}" for n in range(2000))}})
    assert set(side.values[0]) == {f"w{n}" for n in range(64)}


def test_periods_intervals_and_halves_are_values():
    frame = pd.DataFrame({"sku": [1], "month": pd.Period("2024-01"), "band": pd.cut([1], [0, 2])})
    side = read_items(frame.assign(size=np.float16(4.1)))
    assert side.describe(0) == {"month": "2024-01", "band": "(0, 2]", "size": "4.1"}


def test_the_model_settles_which_column_holds_the_titles_ids(write):
    path = write("id,sku,title\n1,a,Hat\n")
    assert Titles(path, Vocabulary([1])).get(1) == Titles(path, Vocabulary(["a"])).get("a") == "Hat"
    with pytest.raises(ValueError, match="'id' or 'sku'"):
        Titles(path, Vocabulary([1, "a"]))


@pytest.mark.parametrize("currency", ["EUR ", "R$ ", "US$", "Rs. "])
def test_a_price_may_follow_the_name_of_its_currency(write, currency):
    path = write("sku,price\n" + "".join(f"a{at},{currency}{at}.25\n" for at in range(40)))
    assert read_items(path, bins=2).fields[0].edges == (20.25,)


def test_a_saved_field_keeps_its_rule_for_words(write):
    text = "红色裙 " + " ".join(f"w{at}" for at in range(100))
    meta, arrays = read_items(write(f"sku,title\na,{text}\n")).to_arrays()
    [field] = SideInfo.from_arrays(meta, arrays).fields
    assert field.parts(text) == ["红色", "色裙", *text.split()[1:63]]
    del meta["fields"][0]["every_word"]  # as in format 1
    resaved = SideInfo.from_arrays(meta, arrays).to_arrays()
    assert SideInfo.from_arrays(*resaved).fields[0].parts(text) == text.split()
