from pathlib import Path

import pytest

from eges_c import EGES
from eges_c.cli.demo_shop import BESTSELLER, COMPANION, NEWCOMER


def pairs(entries):
    return [(entry["item"], entry["score"]) for entry in entries]


def test_info(eges, shop):
    model, shown = EGES.load("shop.eges"), eges.json("info shop.eges --mmap")
    assert shown["losses"] == model.losses and shown["settings"]["window"] == model.settings.window
    assert eges("info shop.eges").stdout.startswith(str(model.summary))


def test_similar(eges, shop):
    expected = EGES.load("shop.eges").wv.most_similar(BESTSELLER, topn=3)
    assert pairs(eges.json(f"similar shop.eges {BESTSELLER} --topn 3")) == expected
    header, first, *_ = eges(f"similar shop.eges {BESTSELLER}").stdout.splitlines()
    assert "category" in header and first.startswith(expected[0][0]) and " tent " in first
    titled = eges.json(f"similar shop.eges {BESTSELLER} --topn 1 --titles products.csv")
    assert titled[0]["title"].lower().split() == expected[0][0].split("-")


def test_recommend_with_every_filter(eges, shop):
    filters = "--where category=tent --where category=stove --where brand=Fjell --candidates in-stock.txt"
    shown = eges.json(
        f"recommend shop.eges {BESTSELLER} {COMPANION} {filters} --exclude fjell-tent-pro --no-exclude-seen"
    )
    expected = EGES.load("shop.eges").recommend(
        [BESTSELLER, COMPANION],
        where={"category": ["tent", "stove"], "brand": "Fjell"},
        candidates=Path("in-stock.txt").read_text().split(),
        exclude=["fjell-tent-pro"],
        exclude_seen=False,
    )
    assert pairs(shown) == expected and BESTSELLER in dict(expected)


def test_recommend_explains_odd_lists(eges, shop):
    assert "most popular" in eges("recommend shop.eges nothing").stderr
    empty = eges(f"recommend shop.eges {NEWCOMER} --where brand=nobody")
    assert not empty.stdout and "No item passes" in empty.stderr


def test_integer_ids_come_back_as_given(eges, shop):
    EGES([[7, "007", -1], ["alone"]], epochs=1).train().save("m")
    assert set(dict(pairs(eges.json("similar m 007")))) == {7, -1}
    assert eges("similar m -- -1").stdout.count("\n") == 3
    assert "only alone" in eges.error("similar m alone")


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("info nothing.eges", 1, "eges train"),
        ("info clicks.csv", 1, "clicks.csv"),
        ("info .", 1, "directory"),
        ("similar shop.eges tent", 1, "ids look like"),
        ("similar shop.eges tent --topn 0", 2, "--topn"),
        ("recommend shop.eges", 2, "ITEM"),
        ("recommend shop.eges tent --where brand", 2, "FIELD=VALUE"),
        ("recommend shop.eges tent --where colour=red", 1, "'brand'"),
        ("recommend shop.eges tent --candidates README.txt", 1, "no id in README.txt"),
    ],
)
def test_mistakes(eges, shop, line, status, cause):
    assert cause in eges.error(line, status)
