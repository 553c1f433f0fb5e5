from pathlib import Path
from unittest.mock import Mock

import duckdb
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


@pytest.mark.parametrize(
    ("words", "by"),
    [
        ("--vectors shop.eges", "similarity"),
        ("--vectors=recommend shop.eges", "recommend"),
        ("shop.eges --vectors recommend", "recommend"),
    ],
)
def test_vectors_takes_a_value_or_none(eges, shop, words, by):
    eges(f"export {words} -o v.parquet")
    EGES.load("shop.eges").export_vectors("expected.parquet", by=by)
    assert Path("v.parquet").read_bytes() == Path("expected.parquet").read_bytes()


def test_export_users(eges, shop):
    shown = eges.json("export shop.eges --users clicks.csv --no-exclude-seen --max-per brand=3 -o u.csv")
    written = EGES.load("shop.eges").export_users(
        "clicks.csv", "expected.csv", exclude_seen=False, max_per={"brand": 3}
    )
    assert Path("u.csv").read_text() == Path("expected.csv").read_text()
    assert shown == {"output": "u.csv", **vars(written)} and written.rows == 10 * written.users > 0


def test_the_users_log_is_read_as_the_first_unless_options_say_otherwise(eges, shop):
    Path("log.csv").write_text("who,what\n" + "ann,a\nann,b\nbo,b\nbo,c\n" * 5)
    Path("other.csv").write_text("member,what\ncy,a\ncy,c\n")
    eges("train log.csv --user who --item what --epochs 1 -o m")
    assert eges.json("export m --users log.csv --by recommend -o u.csv")["users"] == 2
    eges("export m --users other.csv --user member -o cy.csv")
    assert Path("cy.csv").read_text().startswith("user,item,rank,score\ncy,b,1,")


def test_report_takes_a_saved_evaluation(eges, shop):
    Path("e.json").write_text(eges("evaluate clicks.csv --items products.csv --epochs 1 --json").stdout)
    assert "another model" in eges.error("report shop.eges --evaluation e.json -o r.html")
    eges("train clicks.csv --items products.csv --epochs 1 -o m")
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
        ("export shop.eges -o v.bin --vectors --same brand", 2, "--same is for neighbours"),
        ("export shop.eges -o v.bin --vectors=recommend", 1, ".parquet"),
        ("export shop.eges -o u.csv --users clicks.csv --vectors", 2, "not both"),
        ("export shop.eges -o u.csv --users clicks.csv --method exact", 2, "--method is for neighbours"),
        ("export shop.eges -o u.csv --users clicks.csv --by similarity", 1, "--by must be"),
        ("export shop.eges -o clicks.csv --users clicks.csv --force", 1, "overwrite the input"),
        ("export shop.eges -o n.csv --no-exclude-seen", 2, "is for --users"),
        ("evaluate nothing.csv --topn 1000000000", 1, "--topn must be"),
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


def test_the_guards_name_their_options(eges, shop):
    Path("stock.csv").write_text("article_no,price\n1,2\n")
    Path("none.txt").write_text("")
    assert "--force" in eges.error("export shop.eges -o stock.csv")
    assert eges.json("export shop.eges --candidates none.txt -o stock.csv --force")["rows"] == 0
    EGES([["-NxA1b", "b"]] * 9, epochs=1).train().save("m")
    assert "--formulas 'keep'" in eges.error("export m -o n.csv")
    eges("export m -o n.csv --formulas keep")
    assert "\n-NxA1b,b,1," in Path("n.csv").read_text()


@pytest.mark.parametrize(
    ("error", "cause"),
    [(duckdb.OutOfMemoryException("8 GiB"), "memory"), (RuntimeError("can't start new thread"), "threads")],
)
def test_a_shortage_gets_a_message(eges, shop, monkeypatch, error, cause):
    monkeypatch.setattr(EGES, "export_neighbors", Mock(side_effect=error))
    assert cause in eges.error("export shop.eges -o n.csv")
