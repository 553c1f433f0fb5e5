import json

import pandas as pd
import pytest

from eges_c.tables.items import read_items

LONG = "itemid,property,value\n1,kind,hat\n1,brand,acme\n2,kind,cap\n"
PIVOT = "PIVOT source ON property IN ('kind', 'brand') USING first(value) GROUP BY itemid ORDER BY itemid;"


@pytest.mark.parametrize("form", ["plain", "untidy", "pandas"])
def test_a_long_table_is_pivoted(write, form):
    path = write(LONG.replace("\n", "\r\n", 2 * (form == "untidy")), "it's[1].csv")
    side = read_items(pd.read_csv(path) if form == "pandas" else path, query=PIVOT)
    assert [side.describe(0), side.describe(1)] == [{"kind": "hat", "brand": "acme"}, {"kind": "cap"}]
    assert (side.raw.options, side.raw.queried) == ({"item": "itemid"}, True)


def test_a_query_sees_nested_types_and_may_have_steps(write):
    path = write('{"shop": "s", "stock": [{"sku": "a", "size": 1}, {"sku": "b", "size": 2}]}', "a.json")
    query = "WITH flat AS (SELECT shop, unnest(stock, recursive := true) FROM source) FROM flat -- all"
    assert read_items(path, query=query).describe(1) == {"shop": "s", "size": 2}


@pytest.mark.parametrize(
    "query",
    [
        "FROM '{other}'",
        "FROM read_csv('{other}')",
        "SELECT (SELECT content FROM read_text('{other}')) FROM source",
        'WITH "{other}" AS (FROM "{other}") FROM "{other}"',
        "FROM duckdb_settings()",
        "SELECT current_setting('threads')",
        "FROM source; FROM source",
        "COPY source TO '{other}'",
        "SET threads = 1",
        "SELECT nothing FROM source",
        "SELEC 1",
        "",
    ],
)
def test_a_query_is_one_select_over_source(write, query):
    other = write("sku\nz\n", "other.csv")
    with pytest.raises(ValueError, match="query="):
        read_items(write(LONG), query=query.format(other=other))
    assert other.read_text() == "sku\nz\n"


def test_the_options_read_the_next_table_alike(write):
    path = write("a:x/y:1\n")
    side = read_items(path, header=["sku", "tags", "n"], fields="tags", delimiter=":", separator="/")
    again = read_items(path, **json.loads(json.dumps(side.raw.options)))
    assert (again.describe(0), again.raw.queried) == ({"tags": ["x", "y"]}, False)
