"""The code of docs/recipes.md runs as it stands, and each recipe does its job."""

import re
from collections import Counter
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pandas as pd
import pytest

from eges_c.cli.demo_shop import BESTSELLER, write_shop

PAGE = Path(__file__).parents[1] / "docs" / "recipes.md"
BEANS = [f"{brand}-beans-classic" for brand in ("cremalo", "brewick", "tazzino")]
RISER, REGULARS = "velora-pump-plus", 150


def planted_events():
    """Regulars buy their beans every three days, and a pump takes off on the last evening."""
    for user in range(REGULARS):
        for day in range(1 + user % 3, 29, 3):
            time = f"2024-03-{day:02} {8 + user % 12:02}:{user % 60:02}:00"
            yield f"{time},regular-{user},{BEANS[user % 3]},buy\n"
    for user in range(40):
        yield f"2024-03-28 22:{user:02}:00,passer-{user},{RISER},view\n"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The page's variables and tables."""
    folder, names = tmp_path_factory.mktemp("shop"), {}
    write_shop(folder)
    with (folder / "clicks.csv").open("a") as file:
        file.writelines(planted_events())
    with chdir(folder), patch("eges_c._util.checks.usable_cores", return_value=1):  # so that runs repeat
        exec("".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)), names)
    tables = {path.stem: pd.read_parquet(path) for path in folder.glob("*.parquet")}
    products, clicks = pd.read_csv(folder / "products.csv", index_col=0), pd.read_csv(folder / "clicks.csv")
    return SimpleNamespace(**names, tables=tables, products=products, clicks=clicks)


def ids(ranking):
    return [item for item, _ in ranking]


def most_of_one(page, ranking, field):
    return max(Counter(page.products[field][ids(ranking)]).values())


def agreement(page, table, field):
    """The share of a table's rows whose two items have one value."""
    values = page.products[field]
    return (table.item.map(values) == table.neighbor.map(values)).mean()


def test_substitutes(page):
    table = page.tables["substitutes"]
    assert len(page.substitutes) == 5 and most_of_one(page, page.substitutes, "brand") == 2
    assert table.neighbor[table.item == BESTSELLER].tolist() == ids(page.substitutes)
    assert agreement(page, table, "category") == 1 and set(table.neighbor) <= set(page.in_stock)


def test_bought_together(page):
    table = page.tables["complements"]
    assert page.products.category[page.complements[0][0]] == "sleeping bag"
    assert table.neighbor[table.item == BESTSELLER].tolist() == ids(page.complements)
    assert agreement(page, table, "category") == 0 and agreement(page, table, "department") > 0.9
    assert table.neighbor.value_counts().max() < 0.15 * table.item.nunique()


def test_a_home_page(page):
    table = page.tables["home"]
    assert (page.products.department[ids(page.home)] == "camping").mean() >= 0.8
    assert len(page.home) == 10 and most_of_one(page, page.home, "category") == 3
    assert table.groupby("user").size().to_dict() == dict.fromkeys(page.clicks.user_id, 10)
    assert table.merge(page.clicks, left_on=["user", "item"], right_on=["user_id", "sku"]).empty
    assert set(table.item) <= set(page.in_stock)


def test_buy_it_again(page):
    firsts = page.tables["again"].query("rank == 1").set_index("user").item
    assert [firsts[f"regular-{user}"] for user in range(REGULARS)] == BEANS * (REGULARS // 3)
    assert sorted(ids(page.again)) == sorted(page.bought)


def test_trending(page):
    assert page.trending[0][0] == RISER
    assert RISER not in page.clicks.sku.value_counts().index[:10]
    assert page.products.department[ids(page.trending_in_camping)].tolist() == ["camping"] * 10


def test_new_arrivals(page):
    cold, plain = set(page.model.cold_items), page.model.recommend(["fjell-stove-classic"])
    assert len(cold & set(ids(page.with_new))) == 2 > len(cold & set(ids(plain)))
    assert "fjell-stove-ultra" in ids(page.just_in) and set(ids(page.just_in)) <= cold


def test_a_vector_database(page):
    assert page.found == ids(page.by_vectors.recommend(BESTSELLER))


def test_why(page):
    assert page.why.score == pytest.approx(dict(page.model.recommend(BESTSELLER, 50))[page.why.item])
