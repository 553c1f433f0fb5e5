import sys
from pathlib import Path

import numpy as np
import pytest

from eges_c import EGES, ItemGraph, evaluate, read_events, read_items
from eges_c.cli.demo_shop import BESTSELLER, NEWCOMER
from eges_c.training.epochs import Checkpoint

QUICK = "--epochs 2 --workers 1"


def assert_same(path, model):
    saved = EGES.load(path)
    assert saved.wv.index_to_key == model.wv.index_to_key
    assert np.array_equal(saved.wv.vectors, model.wv.vectors)


def quick(*inputs, **settings):
    return EGES(*inputs, epochs=2, workers=1, **settings).train()


def test_defaults_are_those_of_python(eges, shop):
    shown = eges.json(f"train next-day.csv --items products.csv {QUICK} -o m")
    sessions, items = read_events("next-day.csv"), read_items("products.csv")
    assert_same("m", quick(sessions, items))
    assert shown["log"] == sessions.summary_with(items).as_dict() and shown["model"]["kind"] == "EGES"


def test_options_reach_python(eges, shop):
    eges(
        "train next-day.csv --gap 2m --actions view --items products.csv --fields 'brand, title' --words ''"
        f" --fields price --bins 3 --objective dot --no-shrink-windows --seed 0 --num-walks 3 --q 2 {QUICK}"
        " -o m"
    )
    graph = ItemGraph.from_sessions(read_events("next-day.csv", gap="2m", actions=["view"]))
    items = read_items("products.csv", fields=["brand", "title", "price"], words=[], bins=3)
    walks = graph.walks(num_walks=3, q=2, seed=0)
    assert_same("m", quick(walks, items, objective="dot", shrink_windows=False, seed=0))


def test_sequences_edges_and_a_log_named_txt(eges, shop):
    Path("lines.txt").write_text("a b user\nb item\n")
    eges(f"train lines.txt {QUICK} -o m")
    assert_same("m", quick([["a", "b", "user"], ["b", "item"]]))
    Path("log.txt").write_text("User ID\tItem ID\n1\ta\n1\tb\n")
    eges(f"train log.txt {QUICK} -o m")
    assert_same("m", quick([["a", "b"]]))
    Path("edges.csv").write_text("src,dst\na,b\nb,c\n")
    assert "--format edges" in eges.error("train edges.csv -o m")
    for form in "edges", "undirected-edges":
        eges(f"train edges.csv --format {form} {QUICK} -o m")
        assert_same("m", quick(ItemGraph.from_edges("edges.csv", directed=form == "edges").walks()))


def test_each_file_has_its_own_reading_options(eges, shop):
    Path("old.csv").write_text(f"sku,brand\n{BESTSELLER},Café\n,x\n", "cp1252")
    line = f"train next-day.csv --items old.csv {QUICK} -o m"
    assert "--items-encoding 'cp1252'" in eges.error(line)
    assert "--items-skip-bad-rows" in eges.error(f"{line} --items-encoding cp1252")
    assert "Warning: left out 1" in eges(f"{line} --items-encoding cp1252 --items-skip-bad-rows").stderr


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("train nothing.csv -o m", 1, "nothing.csv"),
        ("train clicks.csv next-day.csv -o m", 2, "glob in quotes"),
        ("train clicks.csv -o ~nobody-here/m", 1, "no folder"),
        ("train clicks.csv", 2, "--output"),
        ("train clicks.csv -o m --windw 3", 2, "--window"),
        ("train nothing.csv -o m --vector-size 0", 1, "--vector-size must be at least 1"),
        ("train nothing.csv -o m --workers 0", 1, "--workers"),
        ("train clicks.csv -o m --item article", 1, "'sku'"),
        ("train products.csv -o m", 1, "--user or --session"),
        ("train next-day.csv -o m --items products.csv --items-item title", 1, "no id in the item table"),
        ("train next-day.csv -o m --min-count 999", 1, "--min-count 999"),
        ("train next-day.csv -o m --objective dot --alpha 1e30", 1, "lower --alpha"),
        ("train next-day.csv -o m --vector-size 2000000000", 1, "--vector-size"),
        ("train clicks.csv -o m --fields brand", 2, "--fields needs --items"),
        ("train clicks.csv -o m --format edges --gap 1h", 2, "--gap is for a log"),
        ("train clicks.csv -o m --checkpoint-every 5", 2, "needs --checkpoint"),
        ("train clicks.csv -o m --ray-timeout 5", 2, "needs --ray-workers"),
        ("train nothing.csv -o m --ray-workers 0", 1, "--ray-workers must be"),
        ("update clicks.csv shop.eges -o m", 1, "clicks.csv"),
        ("update shop.eges nothing.csv -o m --retire-after 0", 1, "--retire-after must be"),
        ("update shop.eges next-day.csv -o m --retire nothing.txt", 1, "nothing.txt"),
        ("evaluate clicks.csv --min-ratio nan", 2, "--min-ratio"),
        ("evaluate clicks.csv --compare", 2, "needs --items"),
    ],
)
def test_mistakes(eges, shop, line, status, cause):
    assert cause in eges.error(line, status)
    assert not Path("m").exists()


def test_missing_ray_is_named_before_reading(eges, shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "eges-c[ray]" in eges.error("train nothing.csv -o m --ray-workers 2")


@pytest.mark.parametrize("command", ["train", "update shop.eges"])
def test_an_interrupted_run_resumes(eges, shop, monkeypatch, command):
    line, save = f"{command} next-day.csv {QUICK}", Checkpoint.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_stop)
        eges(f"{line} --checkpoint run --checkpoint-every 0 -o m", 130)
    assert "other" in eges.error(f"{line} --actions view --checkpoint run -o m")
    assert "Resuming" in eges(f"{line} --checkpoint run -o m").stderr
    eges(f"{line} -o unbroken")
    assert_same("m", EGES.load("unbroken"))
    assert not Path("run").exists()


def test_update_in_place(eges, shop):
    model = EGES.load("shop.eges")
    model.workers = 1
    eges(f"update shop.eges next-day.csv --items products.csv {QUICK} -o shop.eges")
    assert_same("shop.eges", model.update(read_events("next-day.csv"), "products.csv", epochs=2))


def test_retired_items_go_although_the_inputs_have_them(eges, shop):
    Path("gone.txt").write_text(f"{BESTSELLER}\n{NEWCOMER}\nnever-known\n")
    notes = eges(f"update shop.eges next-day.csv --items products.csv --retire gone.txt {QUICK} -o m").stderr
    before, after = (set(EGES.load(name).wv.index_to_key) for name in ("shop.eges", "m"))
    assert before - after == {BESTSELLER, NEWCOMER} and "'never-known'" in notes


def test_update_refuses_a_foreign_log_unless_forced(eges, shop):
    Path("other.txt").write_text("a b c\n")
    line = f"update shop.eges other.txt --format sequences {QUICK} -o m"
    assert "no id in the log" in eges.error(line) and "--force" in eges.error(line)
    eges(f"{line} --force")
    assert "a" in EGES.load("m").wv


def test_retire_after(eges, shop):
    Path("none.txt").touch()
    eges(f"update shop.eges next-day.csv --retire-after 1 --retire none.txt {QUICK} -o m")
    assert set(EGES.load("m").wv.index_to_key) == set(read_events("next-day.csv").vocabulary)


@pytest.mark.parametrize(("flags", "walks"), [("", False), ("--walks", True), ("--p 2", {"p": 2})])
def test_evaluate_is_the_python_call(eges, shop, flags, walks):
    shown = eges.json(f"evaluate next-day.csv --items products.csv --compare --topn 5 {flags} {QUICK}")
    settings = {"compare": True, "topn": 5, "walks": walks, "epochs": 2, "workers": 1}
    assert shown == evaluate("next-day.csv", "products.csv", **settings).to_dict()


def test_users_are_evaluated_and_gated(eges, shop):
    line = f"evaluate clicks.csv --task user --no-exclude-seen {QUICK}"
    expected = evaluate("clicks.csv", task="user", exclude_seen=False, epochs=2, workers=1)
    assert eges.json(line) == expected.to_dict()
    assert "the precision is" in eges(f"{line} --min-ratio 1000", status=3).stderr


def test_the_gate_fails_just_above_the_ratio(eges, shop):
    line = f"evaluate next-day.csv --items products.csv {QUICK}"
    shown = eges.json(line)
    ratio = shown["hit_ratio"]["value"]
    assert "hit rate" in eges(f"{line} --min-ratio {ratio}").stdout
    assert eges.json(f"{line} --min-ratio {ratio + 1e-6}", status=3) == shown
