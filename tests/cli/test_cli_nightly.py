"""The nightly script, as the manual has it, and the options that guard it."""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from eges_c import EGES
from eges_c.cli import main

PAGE = Path(__file__).parents[2] / "docs/nightly.md"
(SCRIPT,) = re.findall(r"```sh\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
FILES = ("shop.eges", "yesterday.eges", "neighbors.parquet")


def night(log):
    """Run the script's lines until one fails, and return its status. `eges` runs in this process."""
    for line in SCRIPT.replace("\\\n", "").replace('"$1"', log).splitlines():
        if line.startswith("eges "):
            status = CliRunner().invoke(main, shlex.split(line)[1:], catch_exceptions=False).exit_code
        else:
            status = subprocess.run(line, shell=True).returncode
        if status:
            return status
    return 0


def published():
    return [Path(name).read_bytes() for name in FILES]


def write_ids(path, items):
    Path(path).write_text("".join(f"sku-{item}\n" for item in items))


def log_of(day, live, rng, n_users=150):
    """A user looks at four items of one of ten aisles, more often at the older ones."""
    appeal = np.where(live % 10 == rng.integers(10, size=(n_users, 1)), 1 / (live + 50), 1e-9)
    items = live[np.argsort(rng.exponential(size=appeal.shape) / appeal)[:, :4]]
    users, steps = np.indices(items.shape).reshape(2, -1)
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(1440 * day + users + steps, "min")
    return pd.DataFrame({"time": times, "user": 10_000 * day + users, "item": items.ravel()}).assign(
        item=lambda log: "sku-" + log["item"].astype(str)
    )


def test_a_month_with_faults(eges, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for day in range(31):
        live = np.arange(2 * day, 200 + 3 * day)  # each day, two items go and three come
        stock, log = (
            rng.choice(live, len(live) * 9 // 10, replace=False),
            log_of(day, live, rng, 150 if day else 1000),
        )
        products = pd.DataFrame([{"item": f"sku-{n}", "aisle": f"a{n % 10}"} for n in range(live[-1] + 1)])
        products.to_csv("products.csv", index=False)
        log.to_csv("day.csv", index=False)
        if not day:
            eges("train day.csv --items products.csv --vector-size 16 --epochs 3 --workers 1 -o shop.eges")
            continue
        write_ids("in-stock.txt", stock)
        write_ids("discontinued.txt", range(2 * day))
        if day in (8, 15, 22):
            name = {8: "in-stock.txt", 15: "discontinued.txt", 22: "day.csv"}[day]
            before, sound = published(), Path(name).read_bytes()
            if name == "day.csv":
                log.assign(item=rng.permutation(log["item"])).to_csv(name, index=False)
            else:
                write_ids(name, stock[:40] if name == "in-stock.txt" else stock)
            assert night("day.csv") == (3 if name == "day.csv" else 1)
            assert published() == before
            Path(name).write_bytes(sound)
        yesterday = Path("shop.eges").read_bytes()
        assert night("day.csv") == 0
        assert published()[1] == yesterday != published()[0]
        if day % 10 == 1:
            before = published()
            assert night("day.csv") == 0
            assert published() == before
    table = pd.read_parquet("neighbors.parquet")
    assert set(table["item"]) == set(EGES.load("shop.eges").wv.index_to_key) == set(products["item"][live])
    assert set(table.neighbor) <= {f"sku-{item}" for item in stock}
    best = table[table["rank"] <= 5]
    assert (best["item"].str[-1] == best.neighbor.str[-1]).mean() > 0.9


def test_the_gate_saves_nothing_unless_forced(eges, shop):
    line = "update shop.eges next-day.csv --items products.csv --epochs 1 --min-ratio 9 -o next.eges"
    assert re.search("below --min-ratio 9.*--force", eges(line, 3).stderr)
    check = eges.json(line, 3)["last_check"]
    assert not Path("next.eges").exists()
    assert eges.json(f"{line} --force")["last_check"] == check


def test_the_report_shows_an_updates_check(eges, shop):
    line = "update shop.eges next-day.csv --items products.csv --epochs 1 --json -o shop.eges"
    report = "report shop.eges --evaluation update.json -o report.html"
    Path("update.json").write_text(eges(line).stdout)
    eges(report)
    assert "before the model absorbed it" in Path("report.html").read_text("utf-8")
    Path("update.json").write_text(eges(line).stdout)
    assert "too few new cases" in eges.error(report)


def test_an_export_is_a_rival(eges, shop):
    eges("export shop.eges -o ours.parquet")
    found = eges.json("evaluate clicks.csv --epochs 1 --ranking vectors --rival ours=ours.parquet")
    own, ours = (found["scores"]["all"][name]["hit_rate"]["value"] for name in ("BGE", "ours"))
    assert ours > 0.3 and found["rivals"]["ours"]["value"] == pytest.approx(own / ours)
    assert "ours=neighbors.csv" in eges.error("evaluate clicks.csv --rival ours.parquet", 2)
