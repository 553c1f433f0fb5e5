from pathlib import Path

import pandas as pd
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


def test_recommend_with_no_item_is_trending(eges, shop):
    assert pairs(eges.json("recommend shop.eges")) == EGES.load("shop.eges").recommend([])
    assert not eges("recommend shop.eges").stderr


@pytest.mark.parametrize(
    ("flags", "rules"),
    [
        ("--same department --different category", {"same": "department", "different": "category"}),
        ("--max-per brand=2,category=3", {"max_per": {"brand": 2, "category": 3}}),
        ("--min-events 200 --new-slots 2", {"min_events": 200, "new_slots": 2}),
        (f"--where brand=Fjell --exclude {COMPANION}", {"where": {"brand": "Fjell"}, "exclude": COMPANION}),
    ],
)
def test_every_command_takes_the_rules(eges, shop, flags, rules):
    model, flags = EGES.load("shop.eges"), f"{flags} --candidates in-stock.txt"
    rules = rules | {"candidates": Path("in-stock.txt").read_text().split()}
    assert pairs(eges.json(f"similar shop.eges {BESTSELLER} {flags}")) == model.similar(BESTSELLER, **rules)
    together = model.recommend(BESTSELLER, by="together", **rules)
    assert (
        together and pairs(eges.json(f"recommend shop.eges {BESTSELLER} --by together {flags}")) == together
    )
    eges(f"export shop.eges --by together --topn 10 {flags} -o n.parquet")
    table = pd.read_parquet("n.parquet").query("item == @BESTSELLER")
    assert list(zip(table.neighbor, table.score, strict=True)) == together


@pytest.mark.parametrize("history", [[], [BESTSELLER, "unknown"]])
def test_explain(eges, shop, history):
    model, line = EGES.load("shop.eges"), f"recommend shop.eges {' '.join(history)} --by together --explain"
    reasons = [
        model.explain(history, key, by="together") for key, _ in model.recommend(history, by="together")
    ]
    assert [entry["explanation"] for entry in eges.json(line)] == [why.as_dict() for why in reasons]
    assert eges(line).stdout.strip().split("\n\n")[1:] == list(map(str, reasons))
    [first] = eges.json(f"{line} --titles products.csv --topn 1")
    assert f"\n{first['title']} scores" in eges(f"{line} --titles products.csv").stdout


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
        ("recommend shop.eges --max-per brand", 2, "FIELD=N"),
        ("recommend shop.eges --max-per brand=few", 2, "--max-per"),
        ("recommend shop.eges --max-per brand=0", 1, "--max-per"),
        ("recommend shop.eges --min-events -1", 1, "--min-events must be"),
        ("recommend shop.eges tent --where brand", 2, "FIELD=VALUE"),
        ("recommend shop.eges tent --where colour=red", 1, "'brand'"),
        ("recommend shop.eges tent --candidates README.txt", 1, "no id in README.txt"),
    ],
)
def test_mistakes(eges, shop, line, status, cause):
    assert cause in eges.error(line, status)
