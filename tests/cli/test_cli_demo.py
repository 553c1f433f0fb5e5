import sys
import tempfile
from pathlib import Path

import pandas as pd

from eges_c import EGES
from eges_c.cli.demo import STEPS
from eges_c.cli.demo_shop import ABOUT, BESTSELLER, NEWCOMER, write_shop


def test_the_demo_is_labelled_and_prints_neighbours(demo):
    shown = demo[1].stdout
    assert "generated" in shown.splitlines()[0] and shown.count("$ eges ") == len(STEPS)
    assert EGES.load(demo[0] / "shop.eges").wv.most_similar(BESTSELLER)[0][0] in shown


def test_the_shop_is_always_the_same(demo, tmp_path):
    write_shop(tmp_path)
    for path in tmp_path.iterdir():
        assert path.read_bytes() == (demo[0] / path.name).read_bytes()
        assert path.name in ABOUT or path.name == "README.txt"


def test_the_clicks_alone_show_the_categories(shop, eges):
    eges("train clicks.csv --epochs 10 -o m")
    wv, categories = EGES.load("m").wv, pd.read_csv("products.csv", index_col="sku").category
    alike = [categories[wv.most_similar(sku, topn=1)[0][0]] == categories[sku] for sku in wv.index_to_key]
    assert sum(alike) > 0.7 * len(alike)
    assert NEWCOMER not in wv and NEWCOMER in EGES.load("shop.eges").wv


def test_the_demo_leaves_nothing_behind(eges, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys.modules["eges_c.cli.demo"], "STEPS", {"": "train next-day.csv --epochs 1 -o m"})
    assert "side information: 0 items; no fields" in eges("demo").stdout
    assert Path.cwd() == tmp_path and not list(tmp_path.iterdir())


def test_the_demo_overwrites_nothing(eges, shop):
    for name in ".", "''", "clicks.csv":
        assert "new or empty folder" in eges.error(f"demo -o {name}")
