from pathlib import Path

import numpy as np
import pytest

from eges_c import EGES, KeyedVectors
from eges_c.demo import BESTSELLER, NEWCOMER


def test_export_with_every_filter(eges, shop):
    Path("some.csv").write_text(f"sku\n{BESTSELLER}\nunknown\n{NEWCOMER}\n")
    shown = eges.json(
        "export shop.eges --topn 4 --by similarity --items some.csv --candidates in-stock.txt --mmap"
        " --same department,brand --different category --where title=pro --method exact -o neighbors.csv"
    )
    written = EGES.load("shop.eges").export_neighbors(
        "expected.csv",
        4,
        by="similarity",
        items=[BESTSELLER, NEWCOMER],
        candidates=Path("in-stock.txt").read_text().split(),
        same=["department", "brand"],
        different="category",
        where={"title": "pro"},
    )
    assert Path("neighbors.csv").read_text() == Path("expected.csv").read_text()
    assert shown["rows"] == written.rows > 0


def test_export_vectors(eges, shop):
    assert eges.json("export shop.eges --vectors -o v.bin") == {"output": "v.bin", "items": 300}
    vectors = KeyedVectors.load_word2vec_format("v.bin", binary=True)
    assert np.array_equal(vectors[NEWCOMER], EGES.load("shop.eges").wv[NEWCOMER])


def test_report_takes_a_saved_evaluation(eges, shop):
    Path("e.json").write_text(eges("evaluate next-day.csv --epochs 1 --json").stdout)
    eges("report shop.eges --titles products.csv --color-by brand --evaluation e.json -o r.html")
    page = Path("r.html").read_text("utf-8")
    assert "Fjell Tent Classic" in page and "hit rate@10" in page


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("export shop.eges -o n.xlsx", 1, ".parquet"),
        ("export shop.eges -o n.csv --topn 0", 1, "--topn must be"),
        ("export shop.eges -o n.csv --same colour", 1, "'brand'"),
        ("export shop.eges -o v.bin --vectors --topn 5", 2, "--topn is for neighbours"),
        ("report shop.eges -o r.html --evaluation clicks.csv", 1, "evaluate --json"),
    ],
)
def test_mistakes(eges, shop, line, status, cause):
    assert cause in eges.error(line, status)
