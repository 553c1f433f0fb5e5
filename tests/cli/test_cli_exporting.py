from pathlib import Path

import numpy as np
import pytest

from eges_c import EGES, KeyedVectors, distributed
from eges_c.cli.demo_shop import BESTSELLER, NEWCOMER
from eges_c.distributed.actors import ClusterOptions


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
    Path("few.txt").write_text(f"{BESTSELLER} {NEWCOMER}\n")
    eges("train few.txt --items products.csv --fields brand -o m")
    eges("report m --titles products.csv --color-by brand --evaluation e.json -o r.html")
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


def test_ray_options_reach_the_distributed_calls(eges, shop, monkeypatch):
    """No cluster starts here: the distributed package has the tests on real Ray."""
    requests = []

    def refuse(request, *_):
        requests.append(request)
        raise distributed.ClusterError("no room")

    monkeypatch.setattr(ClusterOptions, "pool", refuse)
    ray = "--ray-workers 3 --ray-address local --ray-threads-per-worker 2 --ray-timeout 5"
    for line in "train next-day.csv --ray-merges 4 -o m", "export shop.eges --topn 3 -o n.csv":
        assert eges.error(f"{line} {ray}") == "Error: no room\n"
    assert requests == [ClusterOptions(3, "local", 2, 5)] * 2
