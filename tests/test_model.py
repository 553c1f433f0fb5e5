import copy
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import planted
import pytest

from eges_c import EGES, DivergenceError, ModelFileError
from eges_c._util import storage
from eges_c.training import trainer

SESSIONS = planted.sessions()
SIDE = planted.side_info(range(220))  # the last twenty are cold
QUICK = {"vector_size": 24, "epochs": 5, "workers": 1, "sample": 0}


@pytest.fixture(scope="module", params=["cosine", "dot"])
def trained(request):
    return EGES(SESSIONS, SIDE, objective=request.param, **QUICK).train()


@pytest.fixture
def model(trained):
    return copy.deepcopy(trained)


def test_neighbours_are_in_the_planted_group_for_warm_and_cold_items(trained):
    assert min(planted.purity(trained.wv.most_similar(key), key) for key in range(0, 220, 7)) == 1
    assert (trained.summary.warm_items, trained.summary.cold_items) == (200, 20)
    assert len(trained.losses) == 5
    assert trained.losses[-1] < trained.losses[0]


def test_every_form_of_input_gives_the_same_bits(trained, tmp_path):
    (tmp_path / "log.txt").write_text("\n".join(" ".join(map(str, session)) for session in SESSIONS))
    table = pd.DataFrame([{"id": key, **fields} for key, fields in SIDE.items()])
    keys = list(range(220))
    for sentences, side in (iter(SESSIONS), table), (np.array(SESSIONS), SIDE), (tmp_path / "log.txt", SIDE):
        other = EGES(sentences, side, objective=trained.settings.objective, **QUICK).train()
        assert np.array_equal(other.wv[keys], trained.wv[keys])


def test_the_seed_matters():
    one, other = (EGES(SESSIONS, **QUICK, seed=seed).train().wv[0] for seed in (1, 2))
    assert not np.allclose(one, other, atol=0.01)


@pytest.mark.parametrize("workers", [-1, 3, 16])
@pytest.mark.parametrize("objective", ["cosine", "dot"])
def test_many_workers_learn_as_well_as_one(objective, workers):
    side = {item: {"half": item % 2} for item in range(200)}
    one, many = (
        EGES(SESSIONS, side, objective=objective, **QUICK | {"workers": n}).train() for n in (1, workers)
    )
    assert many.losses[-1] == pytest.approx(one.losses[-1], rel=0.1)
    assert planted.purity(many.wv.most_similar(3), 3) == 1


@pytest.mark.parametrize("objective", ["cosine", "dot"])
@pytest.mark.parametrize("n_items", [2, 5, 30])
def test_a_tiny_catalogue_stays_stable(objective, n_items):
    sessions = np.random.default_rng(0).integers(n_items, size=(300, 50))
    model = EGES(sessions, objective=objective, sample=0, window=20, negative=20, epochs=3).train()
    assert np.abs(model.wv.vectors).max() < 10


@pytest.mark.parametrize("objective", ["cosine", "dot"])
def test_a_window_wider_than_any_basket_trains(objective):
    rng = np.random.default_rng(0)
    baskets = [rng.integers(100, size=length) * 10 + length % 10 for length in rng.integers(2, 400, size=100)]
    model = EGES(baskets, objective=objective, **QUICK | {"window": 10**9}).train()
    assert planted.purity(model.wv.most_similar(3), 3) == 1


def test_the_loss_is_the_mean_over_pairs():
    # With a rate near zero the contexts stay zero, and each pair loses log 2 for itself and each negative.
    sessions = np.arange(40_000).reshape(-1, 4)
    model = EGES(
        sessions, objective="dot", vector_size=8, alpha=1e-12, epochs=2, negative=3, workers=2
    ).train()
    assert model.losses == pytest.approx([4 * np.log(2)] * 2, rel=1e-3)


def test_all_of_a_very_long_sequence_trains():
    sequence = [*np.random.default_rng(0).integers(100, 300, size=50_000).tolist(), *[1, 2] * 100]
    assert EGES([sequence], **QUICK | {"epochs": 2}).train().wv.most_similar(1)[0][0] == 2


def test_items_without_a_pair_are_served_only_through_known_values():
    side = SIDE | {"alone": {"group": "g3"}, "odd": {"group": "unseen"}, "rare": {"group": "g4"}}
    log = [*SESSIONS, ["alone"], ["lonely"], ["stuck", "stuck"], ["rare", 4], ["bare", 4]]
    model = EGES(log, side, min_count=2, **QUICK).train()
    served = [key for key in ["alone", "odd", "rare", "lonely", "stuck", "bare"] if key in model.wv]
    assert (served, model.summary.unserved_items) == (["alone", "rare"], 4)
    assert np.array_equal(model.wv["rare"], model.infer_vector({"group": "g4"}))


def test_attention_sums_to_one_over_the_fields_that_an_item_has(model):
    model.add_items({"partial": {"group": "g1", "tags": None}})
    assert list(model.attention(0)) == ["item", "group", "tags"]
    assert sum(model.attention(0).values()) == pytest.approx(1)
    assert model.attention(210)["item"] == 0
    assert model.attention("partial") == {"item": 0, "group": pytest.approx(1), "tags": 0}
    with pytest.raises(KeyError):
        model.attention("absent")


def test_mean_aggregation_and_no_side_information():
    assert EGES(SESSIONS, **QUICK).train().attention(0) == {"item": 1}
    mean = EGES(SESSIONS, SIDE, aggregation="mean", **QUICK).train()
    assert list(mean.attention(0).values()) == pytest.approx([1 / 3] * 3)


def test_a_cold_vector_weighs_its_fields_and_averages_its_lists(trained):
    infer, alpha = trained.infer_vector, trained.attention(203)
    tags = (infer({"tags": "t3"}) + infer({"tags": "all"})) / 2
    assert trained.wv[203] == pytest.approx(
        alpha["group"] * infer({"group": "g3"}) + alpha["tags"] * tags, abs=1e-6
    )
    assert np.array_equal(infer({"group": "g3", "tags": ["new"], "colour": "red"}), infer({"group": "g3"}))
    with pytest.raises(ValueError, match="none of the values"):
        infer({"group": "new"})


def test_added_items_serve_at_once_and_removed_ones_vanish(model):
    before = model.wv[5].copy()
    with pytest.warns(UserWarning, match="mystery"):
        assert model.add_items({"new": {"group": "g3"}, "mystery": {"group": "?"}}) == ["mystery"]
    assert "mystery" not in model.wv
    assert planted.purity(model.recommend("new", exclude_seen=True), 3) == 1
    with pytest.raises(KeyError):
        model.remove_items([3, "absent"])
    model.remove_items([3, "new", "mystery"])
    assert {3, "new"}.isdisjoint(dict(model.recommend(13, topn=500) + model.wv.most_similar(13, topn=500)))
    assert np.array_equal(model.wv[5], before)


def test_a_model_with_no_warm_item_or_no_item_still_answers(model, tmp_path):
    model.remove_items(range(200))
    assert model.recommend(203)[0][0] == 213
    model.remove_items(range(200, 220))
    model.save(tmp_path / "m.eges")
    assert EGES.load(tmp_path / "m.eges").recommend(203) == []


@pytest.mark.parametrize("mmap", [False, True])
def test_a_saved_model_answers_and_trains_on_as_the_original(model, tmp_path, mmap):
    model.add_items({key: {"group": "g1"} for key in [2**63 - 1, "007", "NA", "red shoe", "鞋"]})
    model.save(tmp_path / "m.eges")
    loaded = EGES.load(tmp_path / "m.eges", mmap=mmap)
    loaded.workers = 1
    assert (loaded.wv.index_to_key, loaded.summary) == (model.wv.index_to_key, model.summary)
    assert loaded.recommend([1, "鞋"], 50) == model.recommend([1, "鞋"], 50)
    assert np.array_equal(loaded.update(SESSIONS[:50]).wv.vectors, model.update(SESSIONS[:50]).wv.vectors)


@pytest.mark.parametrize("name", ["table", "vectors", "bias", "warm", "inventory/traffic", "trained/codes"])
def test_a_file_whose_parts_disagree_is_refused(trained, tmp_path, name):
    trained.save(tmp_path / "m.eges")
    _, meta, arrays = storage.read(tmp_path / "m.eges", "EGES")
    storage.write(tmp_path / "m.eges", "EGES", meta, arrays | {name: arrays[name][:-1]})
    with pytest.raises(ModelFileError, match="damaged"):
        EGES.load(tmp_path / "m.eges")


def test_queries_agree_across_threads_a_fork_and_pickling(trained):
    expected = [trained.recommend([key, key + 1]) for key in range(100)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda key: trained.recommend([key, key + 1]), range(100))) == expected
    assert pickle.loads(pickle.dumps(trained)).recommend([0, 1]) == expected[0]
    if (child := os.fork()) == 0:
        EGES(SESSIONS, **QUICK | {"workers": 2}).train()
        os._exit(trained.recommend([0, 1]) != expected[0])
    assert os.waitpid(child, 0)[1] == 0


def test_callbacks_see_the_model_as_it_trains(capsys):
    class Watcher:
        def __getattr__(self, event):
            return lambda model: seen.append((event, len(model.losses), float(model.wv[0][0])))

    seen = []
    model = EGES(SESSIONS, **QUICK | {"epochs": 2}, callbacks=[Watcher()], progress=True).train()
    events = ["train_begin", "epoch_begin", "epoch_end", "epoch_begin", "epoch_end", "train_end"]
    assert [row[:2] for row in seen] == [
        (f"on_{e}", n) for e, n in zip(events, [0, 0, 1, 1, 2, 2], strict=True)
    ]
    assert seen[0][2] != seen[2][2] != seen[4][2] == model.wv[0][0]
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("objective", ["cosine", "dot"])
def test_a_second_training_goes_on_from_the_first(objective):
    model = EGES(SESSIONS, SIDE, objective=objective, vector_size=24, epochs=5, workers=1, sample=0).train()
    first = model.losses
    assert model.train().losses[0] < first[0]


@pytest.mark.parametrize(("objective", "alpha"), [("dot", 50), ("dot", 1e30), ("cosine", 1e30)])
def test_divergence_names_the_setting(objective, alpha):
    with pytest.raises(DivergenceError, match="alpha"):
        EGES(SESSIONS, SIDE, objective=objective, alpha=alpha, **QUICK | {"workers": 2}).train()


def test_ctrl_c_stops_every_worker(monkeypatch, request):
    # A suite that was started in the background inherits an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    class Interrupter:
        def on_train_begin(self, model):
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()

    steps, step = [], trainer.Trainer._step
    monkeypatch.setattr(trainer.Trainer, "_step", lambda *arguments: steps.append(0) or step(*arguments))
    model = EGES(SESSIONS, epochs=10**4, workers=3, callbacks=[Interrupter()])
    with pytest.raises(KeyboardInterrupt):
        model.train()
    taken = len(steps)
    time.sleep(0.1)
    assert len(steps) == taken
    with pytest.raises(ValueError, match="not trained"):
        model.recommend(0)


def test_a_workers_error_reaches_the_caller_and_leaves_the_model_whole(model, monkeypatch):
    before, model.workers = model.wv.vectors.copy(), 2
    monkeypatch.setattr(trainer.Trainer, "_rate", lambda self, step: 1 / (5 - step))
    with pytest.raises((ZeroDivisionError, DivergenceError)):
        model.update(SESSIONS[1:])
    assert np.array_equal(model.wv.vectors, before)


def test_a_run_that_cannot_fit_is_refused_with_the_figures(monkeypatch):
    with pytest.raises(MemoryError, match=r"[\d,.]+ GB for the weights.*GB are free"):
        EGES(SESSIONS, vector_size=10**10).train()
    monkeypatch.setattr("proclimits.get_memory_budget", lambda: SimpleNamespace(limit=1_000_000))
    with pytest.raises(MemoryError):
        EGES(SESSIONS).train()


@pytest.mark.parametrize(
    "option",
    [
        *({name: 0} for name in ["vector_size", "window", "negative", "epochs", "alpha", "workers"]),
        *({name: -2} for name in ["sample", "min_count", "seed", "min_alpha", "workers"]),
        *({name: "x"} for name in ["vector_size", "alpha", "objective", "aggregation", "callbacks"]),
        *[{"window": 2.5}, {"epochs": True}, {"ns_exponent": np.nan}, {"min_alpha": 1}, {"window": None}],
    ],
    ids=str,
)
def test_a_bad_setting_is_named(option):
    with pytest.raises((ValueError, TypeError), match=next(iter(option)).removesuffix("s")):
        EGES(SESSIONS, **option)


@pytest.mark.parametrize(
    ("sentences", "side", "message"),
    [
        ([], None, "empty"),
        ([["a"], ["b", "b"], []], None, "no pair"),
        ([["a", "b"]], {"A": {"brand": 1}}, r"\['A'\].*\['a', 'b'\]"),
    ],
)
def test_input_with_nothing_to_learn_is_refused(sentences, side, message):
    with pytest.raises(ValueError, match=message):
        EGES(sentences, side)
