import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import planted
import pytest

from eges_c import EGES

SESSIONS, SIDE = planted.sessions(), planted.side_info(range(210))
QUICK = {"vector_size": 24, "epochs": 5, "workers": 1, "sample": 0}


@pytest.fixture(scope="module", params=["cosine", "dot"])
def yesterday(request):
    return EGES(SESSIONS, SIDE, objective=request.param, **QUICK).train()


@pytest.fixture
def model(yesterday):
    return copy.deepcopy(yesterday)


def test_new_items_values_and_fields_join_an_aligned_space(yesterday, model):
    today = [[1000 + at % 5, 1000 + (at + 1) % 5, 203] for at in range(200)] + planted.sessions(
        count=200, seed=1
    )
    side = {key: {"group": "novel", "season": "winter"} for key in range(1000, 1006)}
    assert model.update(today, side) is model
    assert {key for key, _ in model.recommend(1000, topn=4)} <= {*range(1001, 1006), 203}
    assert model.wv.most_similar(1005)[0][0] in range(1000, 1005)
    assert yesterday.attention(203)["item"] == 0 < model.attention(203)["item"]
    before, after = (m.wv.get_normed_vectors()[m.wv.vocabulary.rows(range(200))] for m in (yesterday, model))
    assert np.median((before * after).sum(1)) > 0.95


def test_changed_attributes_take_effect_but_untrained_values_do_not(model):
    model.update([[0, 10]], {201: {"group": "g5", "tags": None}, 7: {"group": "never clicked", "tags": "t7"}})
    assert planted.purity(model.recommend(201), 5) == 1
    assert model.attention(7)["group"] == 0


def test_popularity_follows_recent_traffic_and_the_file_stops_growing(model, tmp_path):
    sizes = []
    for day in range(15):
        model.update([[199, 189]] * 30 + [[f"day {day:02}", 0]], retire_after=12, epochs=1, force=day == 11)
        model.save(tmp_path / "m.eges")
        sizes.append((tmp_path / "m.eges").stat().st_size)
        if day == 10:
            assert 5 in model.wv
            assert {key for key, _ in model.recommend([], topn=2)} == {199, 189}
    assert 5 not in model.wv
    assert "day 02" not in model.wv
    assert "day 03" in model.wv
    assert sizes[-1] <= sizes[-2] + 64 < sizes[0]


KILLED_RUN = """
import os, sys
sys.path.insert(0, ".")
import planted
from eges_c.training import trainer
from eges_c import EGES
rate = trainer.Trainer._rate
trainer.Trainer._rate = lambda self, step: os.kill(os.getpid(), 9) if step == 40 else rate(self, step)
model = EGES(planted.sessions(), planted.side_info(range(210)), objective=sys.argv[1], **{})
model.train(checkpoint=sys.argv[2], checkpoint_every=0)
"""


def test_a_killed_run_resumes_to_the_same_bits(yesterday, tmp_path):
    path, objective = tmp_path / "run.checkpoint", yesterday.settings.objective
    command = [sys.executable, "-c", KILLED_RUN.format(QUICK), objective, path]
    assert subprocess.run(command, cwd=Path(__file__).parent).returncode == -9
    other_side = SIDE | {0: {"group": "g1"}}
    for cause, arguments, options in [
        ("sentences", (SESSIONS[1:], SIDE), {}),
        ("side information", (SESSIONS, other_side), {}),
        ("window", (SESSIONS, SIDE), {"window": 3}),
    ]:
        with pytest.raises(ValueError, match=f"other {cause}"):
            EGES(*arguments, objective=objective, **QUICK, **options).train(checkpoint=path)

    class Counter:
        epochs = 0

        def on_epoch_end(self, model):
            self.epochs += 1

    resumed = EGES(SESSIONS, SIDE, objective=objective, **QUICK, callbacks=[Counter()]).train(checkpoint=path)
    assert 0 < resumed.callbacks[0].epochs < 5
    assert np.array_equal(resumed.wv.vectors, yesterday.wv.vectors)
    assert resumed.losses == pytest.approx(yesterday.losses, rel=1e-12)
    assert not path.exists()
